package unpack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/tree"
)

// stagePrefix starts the name of a run's working folder. It is no host name, so
// clients pass over it.
const stagePrefix = ".mirrorform-unpack-"

// workName is the folder for packages inside it. It appears once the lock is held.
const workName = "work"

// stage is a hidden folder beside the hosts' folders, in which packages are put
// together. Nothing is created before the first package needs it.
type stage struct {
	dir, name string
	open      func() error
	root      *os.Root
	// alive is held while the folder is in use, which tells it from a killed run's.
	alive *flock.Flock
}

func newStage(dir string) *stage {
	s := &stage{dir: dir, name: stagePrefix + rand.Text()}
	s.open = sync.OnceValue(func() (err error) {
		if err := os.MkdirAll(filepath.Join(dir, s.name), 0o755); err != nil {
			return err
		}
		if s.root, err = os.OpenRoot(dir); err != nil {
			return err
		}
		s.alive = flock.New(s.lockOf(s.name))
		if err := s.alive.Lock(); err != nil {
			return err
		}
		return s.root.Mkdir(path.Join(s.name, workName), 0o755)
	})
	return s
}

func (s *stage) lockOf(name string) string { return filepath.Join(s.dir, name, "lock") }

// clearAbandoned deletes the working folders of runs that were killed. What
// cannot be deleted does no harm.
func (s *stage) clearAbandoned() {
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), stagePrefix) {
			continue
		}
		if _, err := os.Stat(filepath.Join(s.dir, entry.Name(), workName)); err != nil {
			continue
		}
		lock := flock.New(s.lockOf(entry.Name()), flock.SetFlag(os.O_RDWR))
		if free, _ := lock.TryLock(); free {
			_ = lock.Unlock()
			_ = os.RemoveAll(filepath.Join(s.dir, entry.Name()))
		}
	}
}

func (s *stage) close() error {
	if s.root == nil {
		return nil
	}
	return errors.Join(s.alive.Unlock(), s.root.RemoveAll(s.name), s.root.Close())
}

// replace has fill extract and check a package out of sight, and only then gives
// it the place key.
func (s *stage) replace(ctx context.Context, key string, fill func(hashing.Extractor) (hashing.Contents, error)) error {
	if err := s.open(); err != nil {
		return err
	}
	fresh := path.Join(s.name, workName, rand.Text())
	if err := s.root.Mkdir(fresh, 0o755); err != nil {
		return err
	}
	defer s.discard(fresh)
	folder, err := s.root.OpenRoot(fresh)
	if err != nil {
		return err
	}
	contents, err := fill(func(name string, mode fs.FileMode) (io.WriteCloser, error) { return create(folder, name, mode) })
	if err = errors.Join(err, folder.Close()); err != nil {
		return err
	}
	if err := checkNames(filepath.Join(s.dir, fresh), contents.Files); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.swap(fresh, key)
}

// discard frees disk early. What it cannot delete, close reports.
func (s *stage) discard(name string) { _ = s.root.RemoveAll(name) }

// create makes a file with the zip's mode, whatever the umask, except that its
// owner can read it and strangers cannot write it.
func create(folder *os.Root, name string, mode fs.FileMode) (io.WriteCloser, error) {
	if err := folder.MkdirAll(path.Dir(name), 0o755); err != nil {
		return nil, err
	}
	// Of a name that comes twice the last counts, and the first may be read-only.
	if err := folder.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Chmod(mode&^0o002 | 0o400); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// checkNames catches a file system that folds or changes names, on which the
// folder would have another h1: than the package.
func checkNames(dir string, want []hashing.File) error {
	written, err := tree.Files(dir)
	if err != nil {
		return err
	}
	names := make(map[string]bool, len(written))
	for _, file := range written {
		names[file.Name] = true
	}
	for _, file := range want {
		if !names[file.Name] {
			return fmt.Errorf("this file system cannot hold the package's file %q under that name", file.Name)
		}
	}
	return nil
}

// swap renames fresh to key. What was there is moved aside first, so a link is
// replaced and never written through.
func (s *stage) swap(fresh, key string) error {
	if err := s.root.MkdirAll(path.Dir(key), 0o755); err != nil {
		return err
	}
	old := fresh + "-old"
	defer s.discard(old)
	for {
		if err := s.root.Rename(key, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		err := s.root.Rename(fresh, key)
		if err == nil {
			return nil
		}
		if !errors.Is(err, fs.ErrExist) {
			_ = s.root.Rename(old, key) // there may have been nothing
			return err
		}
		// Another run has just put its copy there.
		s.discard(old)
	}
}
