package dav

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// Put implements mirror.Store. Few servers check a checksum and some keep what
// they got of an aborted upload, so the bytes are checked before any is sent.
func (s *Store) Put(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error {
	op := remote.Op{Root: s.root, Verb: remote.Write, Key: key}
	if err := op.Check(ctx, content, io.Discard); err != nil {
		return err
	}
	return s.guard.Put(ctx, s, s.put, op, content, when)
}

func (s *Store) put(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error {
	name, err := s.root.Object(key)
	if err != nil {
		return err
	}
	op := remote.Op{Root: s.root, Verb: remote.Write, Key: key}
	header := http.Header{
		"Content-Type":      {mirror.HeadersFor(key).ContentType},
		"X-Checksum-Sha256": {content.Digest.String()}, // Artifactory's
		"Content-Digest":    {"sha-256=:" + base64.StdEncoding.EncodeToString(content.Digest[:]) + ":"},
	}
	if when.Absent {
		header.Set("If-None-Match", "*")
	}
	if when.Match != "" {
		tag, _, _ := strings.Cut(string(when.Match), tagSeparator)
		if tag == "" {
			return op.Wrap(remote.ErrUnsupported)
		}
		header.Set("If-Match", tag)
	}
	err = s.change(ctx, http.MethodPut, name, header, &content)
	if lacksFolder(err) {
		s.makeFolder(ctx, path.Dir(name))
		err = s.change(ctx, http.MethodPut, name, header, &content)
	}
	switch {
	case err == nil:
		return nil
	case httpx.HasStatus(err, http.StatusPreconditionFailed):
		return op.Wrap(mirror.ErrConflict)
	case httpx.HasStatus(err, http.StatusNotImplemented) && when != (mirror.Condition{}):
		return op.Wrap(remote.ErrUnsupported)
	}
	return explain(ctx, op, err)
}

// lacksFolder knows the 409 of RFC 4918, and the 404 that some servers give instead.
func lacksFolder(err error) bool {
	return httpx.HasStatus(err, http.StatusConflict, http.StatusNotFound)
}

// makeFolder makes a folder and those above it. Servers refuse one that exists in
// many ways, so only the PUT that follows tells whether it worked.
func (s *Store) makeFolder(ctx context.Context, name string) {
	if name != "." && lacksFolder(s.change(ctx, "MKCOL", name+"/", nil, nil)) {
		s.makeFolder(ctx, path.Dir(name))
		_ = s.change(ctx, "MKCOL", name+"/", nil, nil)
	}
}

// Probe implements mirror.Prober.
func (s *Store) Probe(ctx context.Context) error {
	return s.guard.Probe(ctx, s, s.put, func(key string, found remote.Support) (remote.Support, error) {
		if found == remote.None {
			return found, nil
		}
		if both, err := s.bothSwapsWin(ctx, key); both || err != nil {
			return remote.None, err
		}
		return found, nil
	})
}

// bothSwapsWin lets one swap overtake another. A server that checks the condition
// when a request starts, and stores the file when it ends, accepts both.
func (s *Store) bothSwapsWin(ctx context.Context, key string) (bool, error) {
	const head = 150 * time.Millisecond
	object, err := s.Get(ctx, key)
	if err != nil {
		return false, err
	}
	_ = object.Body.Close() // it is in memory
	when := mirror.Condition{Match: object.ETag}
	// The wait has an end, since a sound server may hold the second swap back.
	overtaking, overtaken := context.WithTimeout(ctx, 6*head)
	defer overtaken()
	slow := mirror.Bytes([]byte("the slow swap"))
	slow.Data = heldBack{slow.Data, overtaking.Done()}
	slowErr := make(chan error, 1)
	go func() { slowErr <- s.put(ctx, key, slow, when) }()
	time.Sleep(head)
	fastErr := s.put(ctx, key, mirror.Bytes([]byte("fast")), when)
	overtaken()
	err = errors.Join(fastErr, <-slowErr)
	if errors.Is(err, mirror.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

type heldBack struct {
	data  io.ReaderAt
	until <-chan struct{}
}

func (h heldBack) ReadAt(p []byte, offset int64) (int, error) {
	<-h.until
	return h.data.ReadAt(p, offset)
}
