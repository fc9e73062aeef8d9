package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"runtime"
	"slices"
	"sort"
	"strings"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
)

// input is the bytes of a bundle: one file, or its parts end to end.
type input struct {
	parts []part
	size  int64
	// listed is the digest that each part should have, and nil for one file.
	listed []hashing.Digest
}

type part struct {
	file         *os.File
	offset, size int64
}

var partSuffix = regexp.MustCompile(`\.(\d{4}|parts)$`)

// locate takes the name of a bundle, of its list or of one of its parts, and
// returns the bundle's name and whether it is in parts. A file that is merely
// named like a part, and is on no list, is a bundle of its own.
func locate(path string) (name string, split bool) {
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	if !exists(path) && (exists(path+listSuffix) || exists(partPath(path, 0))) {
		return path, true
	}
	stem := partSuffix.ReplaceAllString(path, "")
	if stem == path || !exists(stem+listSuffix) {
		return path, false
	}
	// Numbers of one width sort as text does.
	if digests, err := readList(stem); err != nil || path == stem+listSuffix || path <= partPath(stem, len(digests)-1) {
		return stem, true
	}
	return path, false
}

const bringList = "put the .parts file beside the parts, or join them in order into one file with `cat`"

// readList returns the digests of a bundle's parts. Their names follow from the
// list's own, so a bundle may be renamed and a list can point nowhere else.
func readList(name string) ([]hashing.Digest, error) {
	file, err := os.Open(name + listSuffix)
	if err != nil {
		return nil, report.Errorf(report.Failure, bringList, "the list of parts: %v", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, 4<<20))
	if err != nil {
		return nil, err
	}
	var digests []hashing.Digest
	for line := range strings.Lines(strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))) {
		text, _, _ := strings.Cut(line, " ")
		digest, err := hashing.ParseDigest(text)
		if err != nil || len(digests) == maxParts || !strings.HasSuffix(strings.TrimSpace(line), partPath("", len(digests))) {
			return nil, damaged("line %d of %s is not that of part %[1]d", len(digests)+1, file.Name())
		}
		digests = append(digests, digest)
	}
	if digests == nil {
		return nil, damaged("%s is empty", file.Name())
	}
	return digests, nil
}

func openInput(path string) (*input, error) {
	in := &input{}
	name, split := locate(path)
	if !split {
		if err := in.add(path); err != nil {
			return nil, report.Errorf(report.Failure, "name a file that `mirrorform export` wrote", "%v", err)
		}
		return in, nil
	}
	var err error
	in.listed, err = readList(name)
	var missing []string
	for i := 0; i < len(in.listed) && err == nil; i++ {
		if err = in.add(partPath(name, i)); errors.Is(err, fs.ErrNotExist) {
			missing, err = append(missing, partPath(name, i)), nil
		}
	}
	if err == nil && missing != nil {
		err = report.Errorf(report.Failure, "copy all the parts into one folder; nothing was imported", "missing, of its %d parts: %s", len(in.listed), some(missing))
	}
	if err != nil {
		_ = in.Close() // only read
		return nil, err
	}
	return in, nil
}

// some joins the first few of many.
func some(items []string) string {
	const most = 8
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

func (in *input) add(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is no ordinary file", path)
	}
	file, err := os.Open(path)
	if err == nil {
		in.parts, in.size = append(in.parts, part{file, in.size, info.Size()}), in.size+info.Size()
	}
	return err
}

// checkParts names every part that is not the one listed.
func (in *input) checkParts(ctx context.Context) error {
	faults := parallel.Map(runtime.GOMAXPROCS(0), in.parts[:len(in.listed)], func(p part) string {
		i := slices.Index(in.parts, p)
		digest, _, err := hashing.SumReader(spool.Interruptible(ctx, io.NewSectionReader(p.file, 0, p.size)))
		switch other := slices.Index(in.listed, digest); {
		case err != nil:
			return err.Error()
		case digest == in.listed[i]:
			return ""
		case other >= 0:
			return fmt.Sprintf("%s is out of order: it holds part %d", p.file.Name(), other+1)
		case i+1 < len(in.parts) && p.size < max(in.parts[0].size, in.parts[i+1].size):
			return p.file.Name() + " is cut short"
		}
		return p.file.Name() + " is damaged, or is a part of another bundle"
	})
	if faults = slices.DeleteFunc(faults, func(fault string) bool { return fault == "" }); len(faults) > 0 {
		return damaged("%s", some(faults))
	}
	return nil
}

func (in *input) whole() *io.SectionReader { return io.NewSectionReader(in, 0, in.size) }

func (in *input) ReadAt(p []byte, offset int64) (n int, err error) {
	first := sort.Search(len(in.parts), func(i int) bool { return offset < in.parts[i].offset+in.parts[i].size })
	for _, part := range in.parts[first:] {
		at := offset + int64(n) - part.offset
		more, err := part.file.ReadAt(p[n:][:min(int64(len(p)-n), part.size-at)], at)
		if n += more; err != nil || n == len(p) {
			return n, err
		}
	}
	return n, io.EOF
}

func (in *input) Close() (err error) {
	for _, p := range in.parts {
		err = errors.Join(err, p.file.Close())
	}
	return err
}
