package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// Bundle is an open bundle, or tar of a mirror folder. It is a read-only
// mirror.Store that reads each file where it lies in the tar.
type Bundle struct {
	path    string
	in      *input
	entries []entry // sorted, and named by key
	// sealed is set for a tar that export wrote.
	sealed bool
}

// Open checks all of a bundle but the bytes of its zips, which whoever takes
// them checks. Unless pinned is zero, the whole must have that SHA-256.
func Open(ctx context.Context, path string, pinned hashing.Digest) (*Bundle, error) {
	in, err := openInput(path)
	if err != nil {
		return nil, new(report.From(err, report.Problem{Location: path}))
	}
	var b *Bundle
	var partsErr, readErr, pinErr error
	_ = parallel.All(
		func() error { partsErr = in.checkParts(ctx); return nil },
		func() error { b, readErr = read(ctx, path, in); return nil },
		func() error { pinErr = checkPin(ctx, in, pinned); return nil },
	)
	if readErr != nil && in.listed == nil && partSuffix.MatchString(path) {
		readErr = report.Errorf(report.Alarm, bringList, "%v; it is named like one part of a bundle, but there is no list of parts", readErr)
	}
	// A wrong part says better what is amiss than the tar that it spoils.
	var problems report.Problems
	for _, err := range []error{cmp.Or(partsErr, readErr), pinErr} {
		if err != nil {
			problems = append(problems, report.From(err, report.Problem{Location: path}))
		}
	}
	if problems != nil {
		_ = in.Close() // only read
		return nil, problems
	}
	return b, nil
}

func checkPin(ctx context.Context, in *input, pinned hashing.Digest) error {
	if pinned.IsZero() {
		return nil
	}
	digest, _, err := hashing.SumReader(spool.Interruptible(ctx, in.whole()))
	if err == nil && digest != pinned {
		return report.Errorf(report.Alarm, "it is damaged, altered or another bundle: "+copyAgain, "its SHA-256 is %s, not the %s of --sha256", digest, pinned)
	}
	return err
}

func read(ctx context.Context, path string, in *input) (*Bundle, error) {
	entries, sealed, err := scan(ctx, in.whole())
	if err == nil && !sealed {
		entries, err = underRoot(entries)
	}
	return &Bundle{path: path, in: in, entries: entries, sealed: sealed}, err
}

// underRoot finds the mirror in somebody's tar, which may hold the folder's own
// name or path, and returns its files named by key.
func underRoot(entries []entry) ([]entry, error) {
	roots := map[string]bool{}
	for _, e := range entries {
		parts := strings.Split(e.name, "/")
		at := max(len(parts)-4, 0)
		if key := path.Join(parts[at:]...); mirror.IsArchive(key) && mirror.IsLayoutKey(key) && !slices.Contains(parts, mirror.WorkDir) ||
			len(parts) >= 4 && path.Base(key) == mirror.IndexName && mirror.IsLayoutKey(key) {
			roots[strings.TrimSuffix(e.name, key)] = true
		}
	}
	found := slices.Sorted(maps.Keys(roots))
	if len(found) != 1 {
		return nil, report.Errorf(report.Failure, "make it with `mirrorform export`, or with `tar -cf FILE -C MIRROR .`",
			"it must hold one mirror, with files at HOST/NAMESPACE/TYPE/, and holds %d %.200q", len(found), found)
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !strings.HasPrefix(e.name, found[0]) })
	for i := range entries {
		entries[i].name = entries[i].name[len(found[0]):]
	}
	return entries, nil
}

// Close closes the bundle's files.
func (b *Bundle) Close() error { return b.in.Close() }

// Reader takes packages out of the bundle, and never from a URL that it names.
func (b *Bundle) Reader() transfer.Reader {
	offline := httpx.Offline(errors.New("this zip is not in the tar, and import uses no network"))
	return transfer.Reader{Mirror: mirror.Open(b, mirror.Options{}), Client: offline}
}

// IsEmpty reports whether the bundle is a delta with nothing new.
func (b *Bundle) IsEmpty() bool {
	return b.sealed && !slices.ContainsFunc(b.entries, func(e entry) bool { return strings.Count(e.name, "/") >= 3 })
}

// from returns the entries from the first whose name is not before name.
func (b *Bundle) from(name string) (rest []entry, exact bool) {
	i, exact := slices.BinarySearchFunc(b.entries, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
	return b.entries[i:], exact
}

func (b *Bundle) open(key string) (*io.SectionReader, error) {
	rest, exact := b.from(key)
	if !exact {
		return nil, fmt.Errorf("%s: %w", key, mirror.ErrNotFound)
	}
	return io.NewSectionReader(b.in, rest[0].offset, rest[0].size), nil
}

type body struct{ *io.SectionReader }

func (body) Close() error { return nil }

// Get implements mirror.Store.
func (b *Bundle) Get(ctx context.Context, key string) (*mirror.Object, error) {
	file, err := b.open(key)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	return &mirror.Object{Body: body{file}, Size: file.Size()}, nil
}

// List implements mirror.Store.
func (b *Bundle) List(ctx context.Context, dir string, depth mirror.Depth) ([]mirror.Entry, error) {
	prefix := strings.TrimPrefix(dir+"/", "/")
	var listed []mirror.Entry
	rest, _ := b.from(prefix)
	for len(rest) > 0 && strings.HasPrefix(rest[0].name, prefix) {
		child, _, isDir := strings.Cut(rest[0].name[len(prefix):], "/")
		if hidden := prefix+child == mirror.WorkDir; isDir && (hidden || depth == mirror.Children) {
			if !hidden {
				listed = append(listed, mirror.Entry{Key: prefix + child, IsDir: true})
			}
			rest, _ = b.from(prefix + child + string('/'+1))
			continue
		}
		listed, rest = append(listed, mirror.Entry{Key: rest[0].name, Size: rest[0].size}), rest[1:]
	}
	return listed, ctx.Err()
}

var errReadOnly = errors.New("a bundle is read-only")

// Put implements mirror.Store.
func (b *Bundle) Put(context.Context, string, mirror.Content, mirror.Condition) error {
	return errReadOnly
}

// Delete implements mirror.Store.
func (b *Bundle) Delete(context.Context, string) error { return errReadOnly }

// Info implements mirror.Store.
func (b *Bundle) Info() mirror.Info { return mirror.Info{Location: b.path} }

func (b *Bundle) inventory() (inventoryDocument, error) {
	file, err := b.open(inventoryName)
	if err != nil {
		return inventoryDocument{}, damaged("it has no inventory")
	}
	return decodeInventory(file)
}
