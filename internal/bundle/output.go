package bundle

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/report"
)

// A bundle FILE in parts is FILE.0001, FILE.0002, … and FILE.parts, which lists
// their digests as sha256sum does.
const (
	listSuffix = ".parts"
	maxParts   = 9999
)

func partPath(path string, index int) string { return fmt.Sprintf("%s.%04d", path, index+1) }

// Output writes a file under temporary names, in parts if it passes a size.
// Call Discard in any case.
type Output struct {
	path  string
	limit int64
	// temps are the files written so far; the last is open, with used bytes in it.
	temps   []string
	open    *os.File
	used    int64
	sum     hash.Hash
	digests []hashing.Digest
}

// Create starts an output. A limit of 0 is none. It refuses to replace one of inputs.
func Create(path string, limit int64, inputs []string) (*Output, error) {
	if info, err := os.Stat(path); path == "" || err == nil && !info.Mode().IsRegular() {
		return nil, report.Errorf(report.Mistake, "name a file, or - for standard output", "-o %s is no ordinary file", path)
	}
	if slices.ContainsFunc(inputs, func(input string) bool {
		input, _ = locate(input)
		return sameFile(input, path) || sameFile(input+listSuffix, path+listSuffix)
	}) {
		return nil, report.Errorf(report.Mistake, "give the delta a name of its own", "-o %s would replace what --since names", path)
	}
	o := &Output{path: path, limit: limit, sum: sha256.New()}
	return o, o.next()
}

func (o *Output) next() (err error) {
	name := filepath.Join(filepath.Dir(o.path), ".mirrorform-"+rand.Text()+".tmp")
	if o.open, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return report.Errorf(report.Failure, "name a file in a folder that exists and that this user may write to", "cannot create %s: %v", o.path, errors.Unwrap(err))
	}
	o.temps, o.used = append(o.temps, name), 0
	o.sum.Reset()
	return nil
}

func (o *Output) closePart() error {
	o.digests = append(o.digests, digestOf(o.sum))
	return cmp.Or(o.open.Sync(), o.open.Close())
}

func (o *Output) Write(p []byte) (written int, err error) {
	if o.limit == 0 {
		return o.open.Write(p)
	}
	for written < len(p) && err == nil {
		switch {
		case o.used < o.limit:
			var n int
			n, err = o.open.Write(p[written:][:min(int64(len(p)-written), o.limit-o.used)])
			o.sum.Write(p[written:][:n])
			written, o.used = written+n, o.used+int64(n)
		case len(o.temps) == maxParts:
			err = report.Errorf(report.Mistake, "raise --max-size", "it would have more than %d parts", maxParts)
		default:
			if err = o.closePart(); err == nil {
				err = o.next()
			}
		}
	}
	return written, err
}

// Commit gives the files their names and returns those. An earlier bundle of
// the same name goes, in whichever form it was.
func (o *Output) Commit() ([]string, error) {
	names, err := o.finish()
	stale := []string{o.path + listSuffix}
	if len(names) > 1 {
		stale = append(stale, o.path)
	}
	old, _ := readList(o.path) // without a list there are no parts of ours
	for i := range old {
		stale = append(stale, partPath(o.path, i))
	}
	for _, name := range stale {
		if err == nil && (name == o.path || old != nil) {
			if err = os.Remove(name); errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
		}
	}
	// The list is renamed last, so parts count as a bundle only once all are there.
	for i := 0; i < len(names) && err == nil; i++ {
		err = os.Rename(o.temps[i], names[i])
	}
	return names, report.DiskFull(err)
}

// finish completes the temporary files, and returns the name that each is to have.
func (o *Output) finish() (names []string, err error) {
	if err := o.closePart(); err != nil || len(o.temps) == 1 {
		return []string{o.path}, err
	}
	var list []byte
	for i, digest := range o.digests {
		names = append(names, partPath(o.path, i))
		list = fmt.Appendf(list, "%s  %s\n", digest, filepath.Base(names[i]))
	}
	if err := o.next(); err != nil {
		return nil, err
	}
	_, err = o.open.Write(list)
	return append(names, o.path+listSuffix), cmp.Or(err, o.closePart())
}

// Discard removes what has not been committed.
func (o *Output) Discard() {
	_ = o.open.Close() // Commit has reported what matters
	for _, name := range o.temps {
		_ = os.Remove(name) // gone already after Commit
	}
}

// sameFile reports whether two paths name one file that exists.
func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
