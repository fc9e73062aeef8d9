// Package sftp keeps a mirror in a folder on an SSH server.
package sftp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os/user"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/sftp"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// Store is a folder on a server. It implements mirror.Store, mirror.Prober and
// io.Closer. The ETag of a file is the SHA-256 of its bytes.
type Store struct {
	root         remote.Root
	dir          string
	login        login
	singleWriter bool
	// patience is how long one holder may keep a lock that another wants.
	patience time.Duration
	keys     remote.KeyLocks
	// probed and noLocks are what Probe found.
	probed, noLocks atomic.Bool

	mu         sync.Mutex
	session    *session
	dialErr    error
	dialFailed time.Time
}

// Open opens sftp://USER@HOST:PORT/PATH, contacting nothing. The path is absolute,
// or below the user's home if it starts with /~/.
func Open(target config.Target) (*Store, error) {
	const form = "write it as sftp://USER@HOST/absolute/path or sftp://USER@HOST/~/path; log in with a key"
	u, err := url.Parse(target.URL)
	if err != nil || u.Hostname() == "" || u.Path == "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, remote.BadTarget(target, form, "this sftp:// location is not a host and a path")
	}
	if _, hasPassword := u.User.Password(); hasPassword {
		return nil, remote.BadTarget(target, form, "the location on %s has a password", u.Host)
	}
	name := u.User.Username()
	if name == "" {
		local, err := user.Current()
		if err != nil {
			return nil, remote.BadTarget(target, form, "the location on %s names no user", u.Host)
		}
		name = local.Username
	}
	dir := path.Clean(u.Path)
	if dir == "/~" || strings.HasPrefix(dir, "/~/") {
		dir = "." + dir[2:]
	}
	return &Store{
		root: remote.Root{Location: strings.TrimRight(u.String(), "/")}, dir: dir, singleWriter: target.SingleWriter, patience: 15 * time.Second,
		login: loginFromEnvironment(name, net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), "22"))),
	}, nil
}

// Info implements mirror.Store.
func (s *Store) Info() mirror.Info { return mirror.Info{Location: s.root.Location} }

func (s *Store) path(key string) string { return path.Join(s.dir, key) }

// Get implements mirror.Store. A download that is cut carries on where it was.
func (s *Store) Get(ctx context.Context, key string) (*mirror.Object, error) {
	if _, err := s.root.Object(key); err != nil {
		return nil, err
	}
	op := remote.Op{Root: s.root, Verb: remote.Read, Key: key}
	var object *mirror.Object
	err := s.do(ctx, op, func(c *session) error {
		file, info, err := s.open(c, key)
		if err != nil {
			return err
		}
		if isDocument(key, info) {
			data, err := readDocument(file, info)
			object = mirror.ObjectOf(data)
			return err
		}
		object = &mirror.Object{Size: info.Size(), Body: remote.Resume(ctx, op, stream(ctx, file), func(offset int64) (io.ReadCloser, error) {
			return s.reopen(ctx, op, info, offset)
		})}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return object, nil
}

func (s *Store) open(c *session, key string) (*sftp.File, fs.FileInfo, error) {
	file, err := c.Open(s.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, mirror.ErrNotFound
	} else if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil || info.IsDir() {
		_ = file.Close() // nothing was read
		return nil, nil, cmp.Or(err, mirror.ErrNotFound)
	}
	return file, info, nil
}

func (s *Store) reopen(ctx context.Context, op remote.Op, was fs.FileInfo, offset int64) (body io.ReadCloser, err error) {
	err = s.do(ctx, op, func(c *session) error {
		file, info, err := s.open(c, op.Key)
		if errors.Is(err, mirror.ErrNotFound) {
			return errReplaced
		} else if err != nil {
			return err
		}
		if _, err := file.Seek(offset, io.SeekStart); err != nil || info.Size() != was.Size() || !info.ModTime().Equal(was.ModTime()) {
			_ = file.Close() // nothing was read
			return cmp.Or(err, errReplaced)
		}
		body = stream(ctx, file)
		return nil
	})
	return body, err
}

var errReplaced = errors.New("it changed during the download")

// isDocument reports whether a file is read whole, and so has an ETag.
func isDocument(key string, info fs.FileInfo) bool {
	return !mirror.IsArchive(key) && info.Size() <= mirror.MaxDocumentSize
}

func readDocument(file *sftp.File, info fs.FileInfo) ([]byte, error) {
	data := make([]byte, info.Size())
	_, err := io.ReadFull(file, data)
	return data, errors.Join(err, file.Close())
}

// stream reads ahead with many requests in flight, which only WriteTo does.
func stream(ctx context.Context, file *sftp.File) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
		_, err := file.WriteTo(w)
		if errors.Is(err, io.EOF) { // of the connection, which a reader must not take for the file's
			err = io.ErrUnexpectedEOF
		}
		w.CloseWithError(err)
		_ = file.Close() // it was only read
	}()
	return r
}

// List implements mirror.Store.
func (s *Store) List(ctx context.Context, dir string, depth mirror.Depth) ([]mirror.Entry, error) {
	if _, err := s.root.Folder(dir); err != nil {
		return nil, err
	}
	return remote.Walk(ctx, dir, depth, func(ctx context.Context, dir string) (entries []mirror.Entry, err error) {
		err = s.do(ctx, remote.Op{Root: s.root, Verb: remote.List, Key: dir}, func(c *session) error {
			entries, err = s.children(ctx, c, dir)
			return err
		})
		return entries, err
	})
}

// children follows links to files, as Get does, but none to folders, which could loop.
func (s *Store) children(ctx context.Context, c *session, dir string) ([]mirror.Entry, error) {
	infos, err := c.ReadDirContext(ctx, s.path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listing := remote.Listing{Root: s.root}
	for _, info := range infos {
		key := strings.TrimPrefix(dir+"/", "/") + info.Name()
		if info.IsDir() {
			listing.AddFolder(key)
			continue
		}
		if info.Mode()&fs.ModeSymlink != 0 {
			if info, err = c.Stat(s.path(key)); errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		if info.Mode().IsRegular() {
			listing.AddFile(key, info.Size())
		}
	}
	return listing.Entries, nil
}
