// Package folder is the store in a local folder.
package folder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Store is a mirror in a folder. Files are written out of sight, flushed, and
// renamed into place under a file lock, which is what makes conditions hold
// between processes. Nothing is created before the first write.
type Store struct {
	dir string

	setup    sync.Once
	setupErr error
	scratch  string
	// alive is held for as long as scratch is in use; turn while renaming.
	alive, turn *flock.Flock
	mu          sync.Mutex
}

// Open returns the store in dir, which need not exist.
func Open(dir string) *Store { return &Store{dir: dir} }

// Info implements mirror.Store.
func (s *Store) Info() mirror.Info { return mirror.Info{Location: s.dir} }

// Dir returns the store's folder.
func (s *Store) Dir() string { return s.dir }

func (s *Store) path(ctx context.Context, key string) (string, error) {
	if err := mirror.CheckKey(key); err != nil {
		return "", err
	}
	local, err := filepath.Localize(key)
	if err != nil {
		return "", fmt.Errorf("%q cannot be a file name on this system", key)
	}
	return filepath.Join(s.dir, local), ctx.Err()
}

// Get implements mirror.Store. The ETag of a small file is its SHA-256, since
// times and inode numbers repeat too easily to guard a swap.
func (s *Store) Get(ctx context.Context, key string) (*mirror.Object, error) {
	name, err := s.path(ctx, key)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(name)
	if err == nil && !info.Mode().IsRegular() {
		err = fs.ErrNotExist
	}
	var file *os.File
	if err == nil {
		file, err = os.Open(name)
	}
	if isMissing(err) {
		return nil, fmt.Errorf("%s: %w", name, mirror.ErrNotFound)
	}
	if err != nil {
		return nil, explain(err)
	}
	if info, err = file.Stat(); err == nil && (mirror.IsArchive(key) || info.Size() > mirror.MaxDocumentSize) {
		return &mirror.Object{Body: file, Size: info.Size()}, nil
	}
	defer file.Close()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return mirror.ObjectOf(data), nil
}

// Put implements mirror.Store.
func (s *Store) Put(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error {
	file, err := s.Stage(ctx, key, content, when)
	if err != nil {
		return err
	}
	defer file.Discard()
	return s.Reveal(ctx, []mirror.Staged{file})
}

// Delete implements mirror.Store. Folders that become empty go too.
func (s *Store) Delete(ctx context.Context, key string) error {
	name, err := s.path(ctx, key)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(name); isMissing(err) {
		return nil
	}
	return s.locked(ctx, func() error {
		if err := os.Remove(name); err != nil && !isMissing(err) {
			return explain(err)
		}
		for dir := path.Dir(key); dir != "."; dir = path.Dir(dir) {
			if syscall.Rmdir(filepath.Join(s.dir, dir)) != nil {
				break
			}
		}
		return nil
	})
}

// List implements mirror.Store. Links to files count as files, and links to
// folders are not entered, as with the clients.
func (s *Store) List(ctx context.Context, dir string, depth mirror.Depth) ([]mirror.Entry, error) {
	name, err := s.dir, ctx.Err()
	if dir != "" {
		name, err = s.path(ctx, dir)
	}
	if err != nil {
		return nil, err
	}
	children, err := os.ReadDir(name)
	if err != nil && (dir == "" && !errors.Is(err, fs.ErrNotExist) || !isMissing(err)) {
		return nil, explain(err)
	}
	var entries []mirror.Entry
	for _, child := range children {
		key := path.Join(dir, child.Name())
		switch {
		case key == mirror.WorkDir:
		case child.IsDir() && depth == mirror.Children:
			entries = append(entries, mirror.Entry{Key: key, IsDir: true})
		case child.IsDir():
			below, err := s.List(ctx, key, depth)
			if err != nil {
				return nil, err
			}
			entries = append(entries, below...)
		default:
			info, err := os.Stat(filepath.Join(name, child.Name()))
			if err != nil && !isMissing(err) {
				return nil, explain(err)
			}
			if err == nil && info.Mode().IsRegular() {
				entries = append(entries, mirror.Entry{Key: key, Size: info.Size()})
			}
		}
	}
	return entries, nil
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// explain adds the way forward to the failures that users can mend.
func explain(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return report.Errorf(report.Failure, "give this user read and write access to the folder, or name another", "%v", err)
	case errors.Is(err, syscall.ENOTDIR):
		return report.Errorf(report.Failure, "name a folder, or move that file away", "%v", err)
	}
	return report.DiskFull(err)
}
