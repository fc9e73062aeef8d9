// Package web is the read-only store behind an https:// URL.
package web

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
)

// Store reads a mirror as a client does.
type Store struct {
	client *httpx.Client
	base   *url.URL
}

// Open returns the store whose root is base.
func Open(client *httpx.Client, base *url.URL) *Store { return &Store{client: client, base: base} }

// Info implements mirror.Store.
func (s *Store) Info() mirror.Info { return mirror.Info{Location: httpx.Redact(s.base)} }

// URL returns where a file is.
func (s *Store) URL(key string) *url.URL { return s.base.JoinPath(mirror.EscapePath(key)) }

// Get implements mirror.Store. Many static hosts answer 403, or their front page,
// for a file that they lack. For the files that only our mirrors have, that
// counts as not found; otherwise another tool's mirror could not be read there.
func (s *Store) Get(ctx context.Context, key string) (*mirror.Object, error) {
	if err := mirror.CheckKey(key); err != nil {
		return nil, err
	}
	if mirror.IsArchive(key) {
		return s.stream(ctx, key)
	}
	doc, err := s.client.Get(ctx, s.URL(key), mirror.MaxDocumentSize)
	switch {
	case httpx.IsNotFound(err):
		return nil, fmt.Errorf("%w: %w", mirror.ErrNotFound, err)
	case !mirror.IsProtocolDocument(key) && httpx.MayBeMissing(err):
		return nil, fmt.Errorf("%w (%w): %w", mirror.ErrNotFound, mirror.ErrMaybeHidden, err)
	case err != nil:
		return nil, err
	}
	return mirror.ObjectOf(doc.Data), nil
}

func (s *Store) stream(ctx context.Context, key string) (*mirror.Object, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL(key).String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept-Encoding", "identity")
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return &mirror.Object{Body: response.Body, Size: response.ContentLength}, nil
	}
	if err = httpx.Refuse(response); httpx.IsNotFound(err) {
		return nil, fmt.Errorf("%w: %w", mirror.ErrNotFound, err)
	}
	return nil, err
}

// Download fetches a zip in parts, resuming where a transfer breaks.
func (s *Store) Download(ctx context.Context, key string, file *spool.File) error {
	err := s.client.Download(ctx, s.URL(key), nil, file)
	if httpx.IsNotFound(err) {
		return fmt.Errorf("%w: %w", mirror.ErrNotFound, err)
	}
	return err
}

// List implements mirror.Store.
func (s *Store) List(context.Context, string, mirror.Depth) ([]mirror.Entry, error) {
	return nil, mirror.ErrCannotList
}

// Put implements mirror.Store.
func (s *Store) Put(context.Context, string, mirror.Content, mirror.Condition) error {
	return ErrReadOnly
}

// Delete implements mirror.Store.
func (s *Store) Delete(context.Context, string) error { return ErrReadOnly }

// ErrReadOnly is the answer to any write.
var ErrReadOnly = report.Errorf(report.Mistake, "name the bucket or folder behind it, or davs:// if it takes HTTP PUT", "an https:// location is read-only")
