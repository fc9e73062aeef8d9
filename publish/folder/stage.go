package folder

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
)

const scratchPrefix = "run-"

// ScratchDir implements mirror.Stager. The first call also clears away what
// killed runs have left.
func (s *Store) ScratchDir() (string, error) {
	s.setup.Do(func() { s.setupErr = explain(s.prepare()) })
	return s.scratch, s.setupErr
}

func (s *Store) prepare() error {
	work := filepath.Join(s.dir, mirror.WorkDir)
	if err := os.MkdirAll(work, 0o777); err != nil {
		return err
	}
	s.turn = flock.New(filepath.Join(work, "lock"), flock.SetPermissions(0o666))
	if err := s.turn.Lock(); err != nil {
		return fmt.Errorf("locking %s: %w", s.turn.Path(), err)
	}
	defer s.turn.Close()
	others, _ := os.ReadDir(work)
	for _, other := range others {
		dir := filepath.Join(work, other.Name())
		if !strings.HasPrefix(other.Name(), scratchPrefix) {
			continue
		}
		owner := flock.New(filepath.Join(dir, "lock"))
		if dead, _ := owner.TryLock(); dead && owner.Close() == nil {
			_ = os.RemoveAll(dir) // litter only; a later run tries again
		}
	}
	scratch := filepath.Join(work, scratchPrefix+rand.Text())
	if err := os.Mkdir(scratch, 0o777); err != nil {
		return err
	}
	s.scratch, s.alive = scratch, flock.New(filepath.Join(scratch, "lock"))
	return s.alive.Lock()
}

// Close removes this run's scratch folder.
func (s *Store) Close() error {
	if s.scratch == "" {
		return nil
	}
	return cmp.Or(s.alive.Close(), os.RemoveAll(s.scratch))
}

// locked runs work while no other writer, in this process or another, renames.
func (s *Store) locked(ctx context.Context, work func() error) error {
	if _, err := s.ScratchDir(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.turn.TryLockContext(ctx, time.Millisecond); err != nil {
		return fmt.Errorf("locking %s: %w", s.turn.Path(), err)
	}
	return cmp.Or(work(), s.turn.Unlock())
}

type staged struct {
	key, from, to string
	when          mirror.Condition
}

func (f *staged) Discard() {
	if f.from != "" {
		_ = os.Remove(f.from) // Close takes the whole scratch folder
	}
}

// Stage implements mirror.Stager.
func (s *Store) Stage(ctx context.Context, key string, content mirror.Content, when mirror.Condition) (mirror.Staged, error) {
	to, err := s.path(ctx, key)
	if err != nil {
		return nil, err
	}
	scratch, err := s.ScratchDir()
	if err != nil {
		return nil, err
	}
	file := &staged{key: key, from: filepath.Join(scratch, rand.Text()), to: to, when: when}
	// Only a file in our own scratch folder is linked, so that two mirrors never share one.
	if filepath.Dir(content.Scratch) == scratch && os.Link(content.Scratch, file.from) == nil {
		err = flush(file.from, os.O_WRONLY)
	} else {
		err = write(file.from, content)
	}
	if err != nil {
		file.Discard()
		return nil, explain(err)
	}
	return file, nil
}

func write(name string, content mirror.Content) (err error) {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, file.Close()) }()
	digest, size, err := hashing.SumReader(io.TeeReader(content.Reader(), file))
	if err != nil {
		return err
	}
	if digest != content.Digest || size != content.Size {
		return errors.New("the bytes to be stored do not match their size and SHA-256")
	}
	return file.Sync()
}

func flush(name string, access int) error {
	file, err := os.OpenFile(name, access, 0)
	if err != nil {
		return err
	}
	return cmp.Or(file.Sync(), file.Close())
}

// Reveal implements mirror.Stager. It returns once the new names would survive
// a loss of power, so that nothing written later can outlive them.
func (s *Store) Reveal(ctx context.Context, files []mirror.Staged) error {
	changed := map[string]bool{}
	err := s.locked(ctx, func() error {
		for _, file := range files {
			if err := s.makeWay(ctx, file.(*staged), changed); err != nil {
				return err
			}
		}
		for _, file := range files {
			f := file.(*staged)
			if err := os.Rename(f.from, f.to); err != nil {
				return err
			}
			f.from = ""
		}
		return nil
	})
	// Windows cannot flush a folder; its journal keeps renames in order.
	for dir := range changed {
		if err == nil && runtime.GOOS != "windows" {
			err = flush(dir, os.O_RDONLY)
		}
	}
	return explain(err)
}

// makeWay checks the file's condition and creates its folder, noting in changed
// the folders that gain an entry.
func (s *Store) makeWay(ctx context.Context, f *staged, changed map[string]bool) error {
	if f.when != (mirror.Condition{}) {
		current, err := s.Get(ctx, f.key)
		if err == nil {
			_ = current.Body.Close()
		} else if !errors.Is(err, mirror.ErrNotFound) {
			return err
		}
		if exists := err == nil; exists == f.when.Absent || exists && current.ETag != f.when.Match {
			return fmt.Errorf("%s: %w", f.to, mirror.ErrConflict)
		}
	}
	for dir := filepath.Dir(f.to); !changed[dir]; dir = filepath.Dir(dir) {
		changed[dir] = true
		if _, err := os.Stat(dir); err == nil {
			break
		}
	}
	return os.MkdirAll(filepath.Dir(f.to), 0o777)
}
