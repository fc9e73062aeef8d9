// Package mirror is the stored format of a provider mirror, the Store interface
// that holds one, and the one commit procedure that changes it. docs/format.md
// describes the files, and docs/architecture.md why they are written in this order.
package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/mirrorform/mirrorform/hashing"
)

// Errors that a Store wraps. Any other error, a denied request or a missing
// bucket included, leaves it unknown whether the object exists.
var (
	// ErrNotFound means that the store answered and has no such object.
	ErrNotFound = errors.New("not found")
	// ErrMaybeHidden comes with ErrNotFound from a host that answers alike for a
	// file that it lacks and for one that it will not show.
	ErrMaybeHidden = errors.New("missing or hidden")
	// ErrConflict means that the condition of a Put did not hold.
	ErrConflict = errors.New("changed by another writer")
	// ErrCannotList means that the store has no way to list objects.
	ErrCannotList = errors.New("this store cannot list its files")
)

// Store holds the files of one mirror. Keys are slash-separated, relative to
// the mirror's root, and valid by fs.ValidPath; a store refuses others. Stores
// are safe for concurrent use, retry passing faults themselves, and never put a
// credential into an error.
type Store interface {
	// Get opens an object for reading.
	Get(ctx context.Context, key string) (*Object, error)
	// Put writes an object atomically, with the headers of HeadersFor(key):
	// a reader sees the old bytes or the new ones. It fails, storing nothing, if
	// the bytes do not match the size and digest of content. When a reply is
	// lost, a retried Put may report ErrConflict for its own write.
	Put(ctx context.Context, key string, content Content, when Condition) error
	// Delete removes an object. A missing object is no error.
	Delete(ctx context.Context, key string) error
	// List returns what is below the folder dir ("" for the root), in any order.
	// A missing folder is empty. A store's own working files are left out.
	List(ctx context.Context, dir string, depth Depth) ([]Entry, error)
	// Info describes the store.
	Info() Info
}

// CheckKey refuses a key that could lead out of a mirror.
func CheckKey(key string) error {
	if key == "." || !fs.ValidPath(key) {
		return fmt.Errorf("%q cannot be a file of the mirror", key)
	}
	return nil
}

// Info describes a store.
type Info struct {
	// Location names the store in messages. It holds no secret.
	Location string
	// PlusReadsAsSpace is set where the store's own HTTP endpoint reads a "+"
	// in a path as a space, as S3 does. Clients send "+" unescaped.
	PlusReadsAsSpace bool
}

// Object is an open object. The caller closes Body.
type Object struct {
	// Body also implements io.ReaderAt when the object is a local file.
	Body io.ReadCloser
	// Size is -1 when the store does not tell.
	Size int64
	// ETag names this state of the object, for Condition. A store may leave it
	// empty for archives, which are never swapped.
	ETag ETag
}

// ObjectOf returns an object that reads data. Its ETag is the SHA-256 of data.
func ObjectOf(data []byte) *Object {
	return &Object{Body: memory{bytes.NewReader(data)}, Size: int64(len(data)), ETag: ETag(hashing.Sum(data).String())}
}

type memory struct{ *bytes.Reader }

func (memory) Close() error { return nil }

// ETag is a store's token for one state of an object.
type ETag string

// Condition guards a Put. The zero Condition always holds.
type Condition struct {
	// Absent holds if there is no such object.
	Absent bool
	// Match holds if the object exists and has this ETag.
	Match ETag
}

// Content is the body of a Put. It can be read any number of times.
type Content struct {
	Data   io.ReaderAt
	Size   int64
	Digest hashing.Digest
	// Scratch names a local file that holds exactly Data, was checked against
	// Digest, and will not be written again, so that a folder may link it
	// instead of copying. It is usually empty.
	Scratch string
}

// Bytes is the Content of data.
func Bytes(data []byte) Content {
	return Content{Data: bytes.NewReader(data), Size: int64(len(data)), Digest: hashing.Sum(data)}
}

// Reader reads the content from its start.
func (c Content) Reader() *io.SectionReader { return io.NewSectionReader(c.Data, 0, c.Size) }

// Depth says how far List looks.
type Depth int

const (
	// Children lists the files and folders directly in a folder.
	Children Depth = iota
	// Descendants lists every file below a folder, and no folders.
	Descendants
)

// Entry is a listed file or folder.
type Entry struct {
	// Key is relative to the mirror's root, with no trailing slash.
	Key   string
	Size  int64
	IsDir bool
}

// Stager is a Store that clients read directly, ignoring the index: a folder.
// There a version's archives must appear together.
type Stager interface {
	// ScratchDir returns a folder, hidden from clients, from which Stage takes
	// files without copying them.
	ScratchDir() (string, error)
	// Stage makes content durable out of sight.
	Stage(ctx context.Context, key string, content Content, when Condition) (Staged, error)
	// Reveal moves staged files into place back to back, and none if the
	// condition of one does not hold.
	Reveal(ctx context.Context, files []Staged) error
}

// Staged is a file that waits for Reveal.
type Staged interface {
	// Discard drops the file. After Reveal it does nothing.
	Discard()
}

// Prober is a Store whose server may ignore or refuse conditional writes.
type Prober interface {
	// Probe finds out whether conditions are enforced, before the first write of
	// a run. It fails if they are not, unless the store was opened for a single
	// writer; then the store goes on without sending them.
	Probe(ctx context.Context) error
}

const brief, long = "max-age=60", "max-age=31536000"

// IsImmutable reports whether the file at key keeps its bytes for as long as it exists.
func IsImmutable(key string) bool { return HeadersFor(key).CacheControl == long }

// Headers are the HTTP headers that an object is served with.
type Headers struct{ ContentType, CacheControl string }

// HeadersFor gives the headers of a mirror's file. Files that never change are
// cached for a year, the rest for a minute. Nothing is ever content-encoded.
func HeadersFor(key string) Headers {
	has := func(suffix string) bool { return strings.HasSuffix(key, suffix) }
	switch {
	case IsArchive(key):
		return Headers{"application/zip", long}
	case has(".json"), has("/versions"), strings.Contains(key, "/download/") && strings.Count(key, "/") == 6:
		return Headers{"application/json", brief}
	case has(".html"):
		return Headers{"text/html; charset=utf-8", brief}
	case has(".sig"):
		return Headers{"application/pgp-signature", long}
	case has("SHA256SUMS"), has(".asc"):
		return Headers{"text/plain; charset=utf-8", long}
	}
	return Headers{"text/plain; charset=utf-8", brief}
}

// IsArchive reports whether key names a zip.
func IsArchive(key string) bool { return strings.HasSuffix(strings.ToLower(key), ".zip") }
