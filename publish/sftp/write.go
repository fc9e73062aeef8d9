package sftp

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/pkg/sftp"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// Put implements mirror.Store. The bytes are checked on their way to a temporary
// file, which is renamed into place under the key's lock.
func (s *Store) Put(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error {
	if _, err := s.root.Object(key); err != nil {
		return err
	}
	return s.do(ctx, remote.Op{Root: s.root, Verb: remote.Write, Key: key}, func(c *session) error {
		if when.Absent && mirror.IsArchive(key) { // spares a large upload that cannot land
			if err := s.holds(c, key, when); err != nil {
				return err
			}
		}
		return s.locked(ctx, c, key, content, func(d *draft) error {
			if err := s.holds(c, key, when); err != nil {
				return err
			}
			return d.commit(s.path(key))
		})
	})
}

// Delete implements mirror.Store. It takes the lock, or a swap that has checked
// its condition could bring the file back.
func (s *Store) Delete(ctx context.Context, key string) error {
	if _, err := s.root.Object(key); err != nil {
		return err
	}
	return s.do(ctx, remote.Op{Root: s.root, Verb: remote.Delete, Key: key}, func(c *session) error {
		_, err := c.Lstat(s.path(key))
		if err == nil {
			err = s.locked(ctx, c, key, mirror.Bytes(nil), func(*draft) error { return c.Remove(s.path(key)) })
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// locked uploads content as a draft, and calls change while that holds the key's lock.
func (s *Store) locked(ctx context.Context, c *session, key string, content mirror.Content, change func(*draft) error) error {
	d := newDraft(c, s.path(remote.WorkDir))
	defer d.discard()
	if err := d.upload(ctx, content); err != nil {
		return err
	}
	defer s.keys.Lock(key)()
	if !s.noLocks.Load() {
		if err := d.lock(ctx, s.lockPath(key), s.patience); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return change(d)
}

func (s *Store) lockPath(key string) string {
	return s.path(remote.WorkDir + "/lock-" + hashing.Sum([]byte(key)).String()[:32])
}

func (s *Store) holds(c *session, key string, when mirror.Condition) error {
	if when.Absent {
		if _, err := c.Lstat(s.path(key)); err == nil {
			return mirror.ErrConflict
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if when.Match == "" {
		return nil
	}
	file, info, err := s.open(c, key)
	if errors.Is(err, mirror.ErrNotFound) {
		return mirror.ErrConflict
	} else if err != nil {
		return err
	}
	if !isDocument(key, info) {
		return errors.Join(mirror.ErrConflict, file.Close())
	}
	data, err := readDocument(file, info)
	if err == nil && mirror.ObjectOf(data).ETag != when.Match {
		return mirror.ErrConflict
	}
	return err
}

// Probe implements mirror.Prober: a server that is a front for something other
// than a file system may not rename as the lock needs. It also removes the drafts
// of runs that were killed a day ago or more.
func (s *Store) Probe(ctx context.Context) error {
	if s.probed.Load() {
		return nil
	}
	exclusive := false
	err := s.do(ctx, remote.Op{Root: s.root, Verb: remote.Write}, func(c *session) (err error) {
		if _, ok := c.HasExtension("posix-rename@openssh.com"); !ok {
			return report.Errorf(report.Failure, "use OpenSSH or another server with this extension, or the storage behind this one directly",
				"the server cannot replace a file atomically: it lacks posix-rename@openssh.com")
		}
		exclusive, err = s.locksExclude(ctx, c)
		return err
	})
	if err != nil {
		return err
	}
	if !exclusive && !s.singleWriter {
		return remote.NeedsSingleWriter(s, "this server does not rename folders as a file system does, which locks need")
	}
	s.noLocks.Store(!exclusive)
	s.probed.Store(true)
	return nil
}

func (s *Store) locksExclude(ctx context.Context, c *session) (bool, error) {
	work := s.path(remote.WorkDir)
	first, second := newDraft(c, work), newDraft(c, work)
	for _, d := range []*draft{first, second} {
		defer d.discard()
		if err := d.upload(ctx, mirror.Bytes(nil)); err != nil {
			return false, err
		}
	}
	if info, err := c.Stat(first.file()); err == nil {
		sweep(c, work, info.ModTime().Add(-24*time.Hour)) // by the server's clock
	}
	lock := first.dir + "-probe"
	taken := first.moveTo(lock)
	takenAgain := second.moveTo(lock)
	if err := errors.Join(taken, takenAgain); isLost(err) {
		return false, err
	}
	_, refused := errors.AsType[*sftp.StatusError](takenAgain)
	return taken == nil && refused, nil
}

// sweep does what it can: a draft that stays only takes up room.
func sweep(c *session, work string, before time.Time) {
	infos, _ := c.ReadDir(work)
	for _, info := range infos {
		if strings.HasPrefix(info.Name(), draftPrefix) && info.ModTime().Before(before) {
			_ = c.RemoveAll(path.Join(work, info.Name()))
		}
	}
}
