// Package spool is scratch space for packages in transit. A file can be read
// while it is still being written, in any order, which lets hashing overlap a
// download; and the files together stay within a budget of disk.
package spool

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/report"
)

// UnknownSize stands for a size that only the last byte will tell.
const UnknownSize = -1

// ErrTooLarge reports a package past the limit on one zip.
var ErrTooLarge = errors.New("the zip is larger than the limit of 4 GiB")

// Area is a place for scratch files.
type Area struct {
	dir    string
	budget int64
	free   *semaphore.Weighted
}

// Temporary returns an area in the system's temporary folder that holds at most
// budget bytes, or one file of any size. Its files vanish even if the process is
// killed, where the system allows that.
func Temporary(budget int64) *Area { return &Area{budget: budget, free: semaphore.NewWeighted(budget)} }

// In returns an area whose files have names in dir. It has no budget: it is for
// files that are to stay on that disk.
func In(dir string) *Area { return &Area{dir: dir} }

// File is a scratch file with one writing side and any number of readers.
type File struct {
	area *Area
	// Watch, if set before writing, is told the size once and each count of new bytes.
	Watch Watcher

	file     *os.File
	name     string
	reserved int64

	mu      sync.Mutex
	changed sync.Cond
	size    int64
	filled  []span // sorted, and apart from each other
	ended   bool
	err     error
}

// Watcher follows the progress of a file.
type Watcher interface {
	SetSize(size int64)
	Advance(n int)
}

type span struct{ from, to int64 }

// New returns an empty file. It takes no disk before Reserve.
func (a *Area) New() *File {
	f := &File{area: a, size: UnknownSize}
	f.changed.L = &f.mu
	return f
}

// Reserve makes room for size bytes, once. If it has to wait for room it calls
// beforeWait first, so that the caller can let go of what others may need.
func (f *File) Reserve(ctx context.Context, size int64, beforeWait func()) error {
	if size > hashing.MaxArchiveSize {
		return ErrTooLarge
	}
	if a := f.area; a.free != nil {
		share := min(size, a.budget)
		if size == UnknownSize {
			share = a.budget
		}
		if !a.free.TryAcquire(share) {
			beforeWait()
			if err := a.free.Acquire(ctx, share); err != nil {
				return err
			}
		}
		f.reserved = share
	}
	if err := f.create(); err != nil {
		return DiskError{report.DiskFull(err)}
	}
	if f.Watch != nil {
		f.Watch.SetSize(size)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.size = size
	f.changed.Broadcast()
	return nil
}

func (f *File) create() (err error) {
	dir, mode := os.TempDir(), os.FileMode(0o600)
	if f.area.dir != "" {
		dir, mode = f.area.dir, 0o666
	}
	name := filepath.Join(dir, "mirrorform-"+rand.Text())
	if f.file, err = os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode); err != nil {
		return err
	}
	if f.area.dir != "" || os.Remove(name) != nil {
		f.name = name
	}
	return nil
}

// DiskError is a failure of the scratch disk, for which no source is to blame.
type DiskError struct{ error }

func (e DiskError) Unwrap() error { return e.error }

// Name is the file's path, or "" if it has none.
func (f *File) Name() string { return f.name }

const (
	bufferSize = 256 << 10
	flushFrom  = 8 << 20
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// CopyAt writes what r holds from offset on, and returns how much that was, also
// when r fails. Copies to different parts of the file may run at once.
func (f *File) CopyAt(r io.Reader, offset int64) (int64, error) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for at := offset; ; {
		n := 0
		var readErr error
		for n < len(buffer) && readErr == nil {
			var more int
			more, readErr = r.Read(buffer[n:])
			n += more
		}
		if at+int64(n) > hashing.MaxArchiveSize {
			return at - offset, ErrTooLarge
		}
		if _, err := f.file.WriteAt(buffer[:n], at); err != nil {
			return at - offset, DiskError{report.DiskFull(err)}
		}
		f.fill(span{at, at + int64(n)})
		if at += int64(n); errors.Is(readErr, io.EOF) {
			return at - offset, nil
		} else if readErr != nil {
			return at - offset, readErr
		}
	}
}

// Fill reserves size bytes and copies all of r.
func (f *File) Fill(ctx context.Context, r io.Reader, size int64) error {
	if err := f.Reserve(ctx, size, func() {}); err != nil {
		return err
	}
	_, err := f.CopyAt(Interruptible(ctx, r), 0)
	return err
}

// Interruptible returns a reader that fails once ctx has ended.
func Interruptible(ctx context.Context, r io.Reader) io.Reader { return contextReader{ctx, r} }

type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}

func (f *File) fill(s span) {
	if s.from == s.to {
		return
	}
	if f.Watch != nil {
		f.Watch.Advance(int(s.to - s.from))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.filled = slices.DeleteFunc(f.filled, func(other span) bool {
		touches := other.from <= s.to && s.from <= other.to
		if touches {
			s = span{min(s.from, other.from), max(s.to, other.to)}
		}
		return touches
	})
	f.filled = append(f.filled, s)
	slices.SortFunc(f.filled, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	f.changed.Broadcast()
}

// End tells readers that writing is over, and returns why if it failed.
func (f *File) End(err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var whole span
	if len(f.filled) > 0 {
		whole = f.filled[0]
	}
	if err == nil && (len(f.filled) > 1 || whole.from != 0 || f.size != UnknownSize && f.size != whole.to) {
		err = errors.New("the file is not of the size that was announced")
	}
	f.ended, f.err, f.size = true, err, whole.to
	f.changed.Broadcast()
	return err
}

// Flush writes a large file to the disk that it is to stay on. Done while the file
// is still being hashed, that leaves the store nothing to wait for.
func (f *File) Flush() error {
	if size, _ := f.Size(); f.area.dir == "" || size < flushFrom {
		return nil
	}
	if err := f.file.Sync(); err != nil {
		return DiskError{report.DiskFull(err)}
	}
	return nil
}

// Size waits until the size is known.
func (f *File) Size() (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.size == UnknownSize && !f.ended {
		f.changed.Wait()
	}
	return f.size, f.err
}

// ReadAt waits for the bytes asked for.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	f.mu.Lock()
	end := offset + int64(len(p))
	for {
		if f.size != UnknownSize {
			end = min(end, f.size)
		}
		if f.ended || end <= offset || slices.ContainsFunc(f.filled, func(s span) bool { return s.from <= offset && end <= s.to }) {
			break
		}
		f.changed.Wait()
	}
	err := f.err
	f.mu.Unlock()
	if err != nil || end <= offset {
		return 0, cmp.Or(err, io.EOF)
	}
	n, err := f.file.ReadAt(p[:end-offset], offset)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// Close deletes the file and frees its share of the budget.
func (f *File) Close() error {
	var err error
	if f.file != nil {
		err = f.file.Close()
	}
	if f.name != "" {
		err = cmp.Or(err, os.Remove(f.name))
	}
	if f.reserved > 0 {
		f.area.free.Release(f.reserved)
	}
	return err
}
