package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
)

// file is an open file of the mirror.
type file struct {
	io.ReadSeeker
	io.Closer
	// size is -1 if the store does not tell; such a file cannot seek.
	size int64
	// etag is unquoted, and empty if there is none.
	etag string
}

// hashedSize is the size up to which a document in a folder has its digest as
// its ETag. Size and time do not always change with the content: tar sets the time.
const hashedSize = 256 << 10

// openInFolder opens a file, following no link out of dir. The folder is looked
// up anew each time, so it may be replaced while it is served.
func openInFolder(dir, key string, keep *recent) (*file, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	name, err := filepath.Localize(key)
	if err != nil {
		return nil, mirror.ErrNotFound
	}
	// Without O_NONBLOCK a named pipe would hold the request for ever.
	opened, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		// A link that leads out is the one failure that does not come from the system.
		errno, ofSystem := errors.AsType[syscall.Errno](err)
		if !ofSystem || errors.Is(err, fs.ErrNotExist) || errno == syscall.ENOTDIR || errno == syscall.ELOOP || errno == syscall.ENAMETOOLONG {
			err = mirror.ErrNotFound
		}
		return nil, err
	}
	info, err := opened.Stat()
	if err == nil && info.Mode().IsRegular() && (info.Size() > hashedSize || mirror.IsImmutable(key)) {
		return &file{opened, opened, info.Size(), fmt.Sprintf("%x-%x", info.ModTime().UnixNano(), info.Size())}, nil
	}
	defer opened.Close()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, mirror.ErrNotFound
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(opened, data); err != nil {
		return nil, err
	}
	doc := &document{data: data, etag: hashing.Sum(data).String()[:32], info: info}
	keep.put(key, doc)
	return doc.open(), nil
}

func (d *document) open() *file {
	return &file{bytes.NewReader(d.data), io.NopCloser(nil), int64(len(d.data)), d.etag}
}

func openInStore(ctx context.Context, store mirror.Store, key string) (*file, error) {
	object, err := store.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	s := &seeker{size: object.Size, body: object.Body}
	s.reopen = func(offset int64) (io.ReadCloser, error) {
		if ranged, ok := store.(mirror.RangeReader); ok {
			return ranged.GetFrom(ctx, key, object.ETag, offset)
		}
		return nil, errors.ErrUnsupported
	}
	etag := strings.Trim(string(object.ETag), `"`)
	if strings.ContainsFunc(etag, func(r rune) bool { return r <= ' ' || r == '"' || r > '~' }) {
		etag = hashing.Sum([]byte(etag)).String()[:32]
	}
	if etag == "" && mirror.IsImmutable(key) && object.Size >= 0 {
		etag = fmt.Sprintf("%x", object.Size)
	}
	return &file{s, s, object.Size, etag}, nil
}

// seeker lets one range be served from an object's stream: it can move forward
// before it reads. Where the store cannot start in the middle, it reads up to there.
type seeker struct {
	body   io.ReadCloser
	reopen func(offset int64) (io.ReadCloser, error)
	// at is where body is, and want where the next Read is to start.
	size, at, want int64
}

func (s *seeker) Seek(offset int64, whence int) (int64, error) {
	s.want = offset + [...]int64{io.SeekStart: 0, io.SeekCurrent: s.want, io.SeekEnd: s.size}[whence]
	return s.want, nil
}

func (s *seeker) Read(p []byte) (int, error) {
	if err := s.catchUp(); err != nil {
		return 0, err
	}
	n, err := s.body.Read(p)
	s.at += int64(n)
	s.want = s.at
	return n, err
}

func (s *seeker) catchUp() error {
	if s.at == s.want {
		return nil
	}
	rest, err := s.reopen(s.want)
	if err == nil {
		_ = s.body.Close() // only read
		s.body = rest
	} else if errors.Is(err, errors.ErrUnsupported) && s.want > s.at {
		_, err = io.CopyN(io.Discard, s.body, s.want-s.at)
	}
	s.at = s.want
	return err
}

func (s *seeker) Close() error { return s.body.Close() }
