// Package dav keeps a mirror on a server that takes HTTP PUT and DELETE, such
// as Artifactory, Nexus, nginx or any WebDAV server.
package dav

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// Store is a folder on a server. It implements mirror.Store and mirror.Prober.
type Store struct {
	client *httpx.Client
	host   string
	// root's Prefix is the folder's path, without the first slash.
	root  remote.Root
	guard remote.Guard
	// lists is set once the server has answered a PROPFIND.
	lists atomic.Bool
}

// Open opens davs://HOST/PATH, which is reached at https://HOST/PATH. It contacts nothing.
func Open(target config.Target, client *httpx.Client) (*Store, error) {
	u, err := url.Parse(target.URL)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, remote.BadTarget(target, "write it as davs://HOST/PATH, with the user and password in netrc", "this davs:// location is not just a host and a path")
	}
	s := &Store{client: client, host: u.Host, root: remote.Root{Location: strings.TrimRight(httpx.Redact(u), "/")}}
	s.guard.SingleWriter = target.SingleWriter
	if s.root.Prefix, err = s.root.Folder(strings.Trim(u.Path, "/")); err != nil {
		return nil, remote.BadTarget(target, "write the path plainly", `the path of %s has an empty, "." or ".." part`, s.root.Location)
	}
	return s, nil
}

// Info implements mirror.Store.
func (s *Store) Info() mirror.Info { return mirror.Info{Location: s.root.Location} }

// send makes a request for a path, given without its first slash. Body may be nil.
// A status outside 2xx is an error for httpx.HasStatus.
func (s *Store) send(ctx context.Context, method, name string, header http.Header, body *mirror.Content) (*http.Response, error) {
	u := url.URL{Scheme: "https", Host: s.host, Path: "/" + name}
	request, err := http.NewRequestWithContext(ctx, method, u.String(), nil)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	if body != nil && body.Size > 0 {
		request.ContentLength = body.Size
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(body.Reader()), nil }
	}
	response, err := s.client.Do(request)
	switch {
	case err != nil:
		return nil, err
	case response.Request.Method != method: // a redirect made it a GET, whose answer means nothing
		_ = response.Body.Close()
		return nil, errRedirected
	case response.StatusCode >= 300:
		return nil, httpx.Refuse(response)
	}
	return response, nil
}

var errRedirected = errors.New("the server redirects the request instead of carrying it out")

// change is send for a reply whose body does not matter.
func (s *Store) change(ctx context.Context, method, name string, header http.Header, body *mirror.Content) error {
	response, err := s.send(ctx, method, name, header, body)
	if err == nil {
		_, _ = io.CopyN(io.Discard, response.Body, 1<<16) // keeps the connection for reuse
		_ = response.Body.Close()
	}
	return err
}

// Get implements mirror.Store. A download that is cut carries on where it was.
func (s *Store) Get(ctx context.Context, key string) (*mirror.Object, error) {
	name, err := s.root.Object(key)
	if err != nil {
		return nil, err
	}
	op := remote.Op{Root: s.root, Verb: remote.Read, Key: key}
	header := http.Header{"Accept-Encoding": {"identity"}, "Cache-Control": {"no-cache"}}
	first, err := s.send(ctx, http.MethodGet, name, header, nil) //nolint:bodyclose // Resume's reader closes it
	if httpx.IsNotFound(err) {
		return nil, op.Wrap(mirror.ErrNotFound)
	} else if err != nil {
		return nil, explain(ctx, op, err)
	}
	body := remote.Resume(ctx, op, first.Body, func(offset int64) (io.ReadCloser, error) {
		header := header.Clone()
		header.Set("Range", remote.RangeFrom(offset))
		rest, err := s.send(ctx, http.MethodGet, name, header, nil)
		if err != nil {
			return nil, explain(ctx, op, err)
		}
		return op.Rest(rest.Body, offset, rest.Header.Get("Content-Range"), serverTag(first), serverTag(rest))
	})
	if mirror.IsArchive(key) {
		return &mirror.Object{Body: body, Size: first.ContentLength}, nil
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, mirror.MaxDocumentSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > mirror.MaxDocumentSize {
		return nil, op.Fail("check that the location is a mirror", "it is larger than the limit of %d MiB", mirror.MaxDocumentSize>>20)
	}
	object := mirror.ObjectOf(data)
	// The hash tells states apart where the server's tag is coarse or missing.
	object.ETag = mirror.ETag(serverTag(first)+tagSeparator) + object.ETag
	return object, nil
}

const tagSeparator = "\n"

// serverTag drops the mark of a weak ETag, which Apache sets for a file's first second.
func serverTag(response *http.Response) string {
	return strings.TrimPrefix(response.Header.Get("ETag"), "W/")
}

// Delete implements mirror.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	name, err := s.root.Object(key)
	if err != nil {
		return err
	}
	if err := s.change(ctx, http.MethodDelete, name, nil, nil); err != nil && !httpx.IsNotFound(err) {
		return explain(ctx, remote.Op{Root: s.root, Verb: remote.Delete, Key: key}, err)
	}
	return nil
}

func explain(ctx context.Context, op remote.Op, err error) error {
	status, answered := errors.AsType[*httpx.StatusError](err)
	switch {
	case errors.Is(err, errRedirected):
		return op.Fail("use the address that it redirects to; if that is a login page, set credentials in netrc or a TF_TOKEN_ variable", "%v", err)
	case !answered:
		return op.Unreachable(ctx, err)
	case status.Code == http.StatusUnauthorized, status.Code == http.StatusForbidden:
		return op.Fail("use an account that may "+string(op.Verb)+" files below this path; replacing one may count as deleting it", "access denied: %v", status)
	case status.Code == http.StatusMethodNotAllowed:
		return op.Fail("allow PUT and DELETE on this path (nginx: dav_methods PUT DELETE)", "the server answered %v", status)
	case status.Code == http.StatusRequestEntityTooLarge:
		return op.Fail("raise the limit on uploads in the server and any proxy (nginx: client_max_body_size 0)", "the server answered %v", status)
	case status.Code == http.StatusInsufficientStorage:
		return op.Fail("make room on the server, then run again", "the server answered %v", status)
	case op.Verb == remote.Write:
		return op.Fail("check the server's log, and that the path exists and allows replacing files (nginx: create_full_put_path on)", "the server answered %v", status)
	}
	return op.Fail("check the server's log, then run again", "the server answered %v", status)
}
