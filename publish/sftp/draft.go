package sftp

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/pkg/sftp"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

const draftPrefix = "sftp-"

var errLockBroken = errors.New("another writer took over the lock")

// draft is a file's new content, under a unique name in a folder of its own.
// It is also the lock, since SFTP has none:
//
//   - To lock a key, rename the folder to the key's lock. That fails while another
//     draft is in it, as a rename replaces only an empty folder.
//   - To commit, rename the file from there into place. The same step unlocks.
//   - To break a lock, delete the draft in it. Its holder, if only slow and not
//     dead, then has nothing to rename, and starts over.
//
// So a wrong guess that a holder is dead costs time, and never an update.
type draft struct {
	c         *session
	dir, name string
	committed bool
}

func newDraft(c *session, work string) *draft {
	name := rand.Text()
	return &draft{c: c, dir: path.Join(work, draftPrefix+name), name: name}
}

func (d *draft) file() string { return path.Join(d.dir, d.name) }

func (d *draft) upload(ctx context.Context, content mirror.Content) error {
	if d.c.Mkdir(d.dir) != nil {
		if err := d.c.MkdirAll(d.dir); err != nil {
			return err
		}
	}
	file, err := d.c.OpenFile(d.file(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = file.ReadFromWithConcurrency(remote.Checked(ctx, content), int(content.Size>>15)+1)
	if _, ok := d.c.HasExtension("fsync@openssh.com"); ok && err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func (d *draft) moveTo(dir string) error {
	err := d.c.PosixRename(d.dir, dir)
	if err == nil {
		d.dir = dir
	}
	return err
}

// lock waits for a lock, and breaks it if one holder keeps it for longer than
// patience, by this machine's clock alone.
func (d *draft) lock(ctx context.Context, lock string, patience time.Duration) error {
	const unexplained = 50 // refusals in a row with no holder in sight
	holder, since, vacant := "", time.Now(), 0
	for {
		refusal := d.moveTo(lock)
		if _, ok := errors.AsType[*sftp.StatusError](refusal); !ok {
			return refusal
		}
		held, err := d.c.ReadDir(lock)
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		case len(held) == 0:
			if vacant++; vacant == unexplained {
				return refusal
			}
			_ = d.c.RemoveDirectory(lock) // for servers that replace no folder; it fails once the lock is taken
		case held[0].Name() != holder:
			holder, since, vacant = held[0].Name(), time.Now(), 0
		case time.Since(since) > patience:
			if err := d.c.Remove(path.Join(lock, holder)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if err := remote.Sleep(ctx, remote.Pause(1)/8); err != nil {
			return err
		}
	}
}

func (d *draft) commit(target string) error {
	err := d.c.PosixRename(d.file(), target)
	if errors.Is(err, fs.ErrNotExist) {
		if err := d.c.MkdirAll(path.Dir(target)); err != nil {
			return err
		}
		if err = d.c.PosixRename(d.file(), target); errors.Is(err, fs.ErrNotExist) {
			return errLockBroken
		}
	}
	d.committed = err == nil
	return err
}

// discard tidies up, and unlocks. If that fails the lock gets broken and the draft swept.
func (d *draft) discard() {
	if !d.committed {
		_ = d.c.Remove(d.file())
	}
	_ = d.c.RemoveDirectory(d.dir)
}
