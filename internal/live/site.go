// Package live reads a mirror over HTTPS exactly as the clients do, and names
// what is wrong with the way in which it is served. What it holds is for
// package audit to judge.
package live

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"golang.org/x/net/idna"

	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/publish/web"
)

// ErrNoted means that a file could not be had for a reason that Problems gives.
var ErrNoted = errors.New("a fault of the host keeps clients from this file")

// Site is a read-only mirror.Store that sees no more than a client would. Call
// Probe before anything else.
type Site struct {
	*web.Store
	base *url.URL
	// Clients send the host's token for JSON, and only a netrc login for zips.
	documents, archives *httpx.Client
	// absent is how the host answers for a file that it lacks.
	absent reply

	mu     sync.Mutex
	faults map[fault]*sighting
	// moved holds where the documents that were redirected came from, by key.
	moved map[string]*url.URL
	// sampled holds the providers' folders from which a zip has been asked for.
	sampled map[string]bool
}

// Open returns the mirror at base. It makes no request.
func Open(client *httpx.Client, credentials httpx.Credentials, base *url.URL) *Site {
	s := &Site{
		Store: web.Open(client, base), base: base, faults: map[fault]*sighting{}, moved: map[string]*url.URL{}, sampled: map[string]bool{},
		documents: client.WithCredentials(tokensOnly{credentials}), archives: ForArchives(client, credentials),
	}
	if !strings.HasSuffix(base.Path, "/") && base.Path != "" {
		s.note(noSlash, base, "")
	}
	s.base = base.ResolveReference(&url.URL{Path: strings.TrimSuffix(base.Path, "/") + "/"})
	return s
}

// ForArchives returns a client that asks for zips as the clients do, with no token.
func ForArchives(client *httpx.Client, credentials httpx.Credentials) *httpx.Client {
	return client.WithCredentials(loginsOnly{credentials})
}

type tokensOnly struct{ httpx.Credentials }

func (tokensOnly) Login(string) (user, password string, ok bool) { return "", "", false }

type loginsOnly struct{ httpx.Credentials }

func (loginsOnly) Token(context.Context, provider.Host) (string, error) { return "", nil }

// at is the URL of a file as a client writes it: a provider's host in punycode,
// and "+" as it is.
func at(base *url.URL, key string) *url.URL {
	if host, rest, nested := strings.Cut(key, "/"); nested && mirror.IsProtocolDocument(key) {
		if ascii, err := idna.ToASCII(host); err == nil {
			key = ascii + "/" + rest
		}
	}
	return base.ResolveReference(&url.URL{Path: key})
}

// withPlusEscaped returns nil if u has no bare "+" in its path.
func withPlusEscaped(u *url.URL) *url.URL {
	if !strings.Contains(u.EscapedPath(), "+") {
		return nil
	}
	escaped := *u
	escaped.RawPath = strings.ReplaceAll(u.EscapedPath(), "+", "%2B")
	return &escaped
}

// reply is the answer to a request for a small file.
type reply struct {
	status int
	kind   string
	body   []byte
	// url is where it came from, after redirects.
	url *url.URL
}

func (s *Site) ask(ctx context.Context, u *url.URL) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return reply{}, err
	}
	response, err := s.documents.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	r := reply{status: response.StatusCode, kind: response.Header.Get("Content-Type"), url: response.Request.URL}
	if r.body, err = io.ReadAll(io.LimitReader(response.Body, mirror.MaxDocumentSize+1)); err != nil {
		return reply{}, fmt.Errorf("reading %s: %w", httpx.Redact(u), err)
	}
	if len(r.body) > mirror.MaxDocumentSize {
		return reply{}, fmt.Errorf("%s is larger than the limit of 32 MiB", httpx.Redact(u))
	}
	return r, nil
}

// lacks reports whether a reply is this host's way of saying that it has no such file.
func (s *Site) lacks(r reply) bool {
	switch r.status {
	case http.StatusNotFound, http.StatusGone:
		return true
	case http.StatusOK:
		return s.absent.status == http.StatusOK && (mirror.IsHTML(r.body) || bytes.Equal(r.body, s.absent.body))
	}
	return r.status == s.absent.status
}

// Get implements mirror.Store for all but zips, which Follow opens.
func (s *Site) Get(ctx context.Context, key string) (*mirror.Object, error) {
	u, forClients := at(s.base, key), mirror.IsProtocolDocument(key)
	r, err := s.ask(ctx, u)
	if escaped := withPlusEscaped(u); err == nil && escaped != nil && (r.status != http.StatusOK || s.lacks(r)) {
		if r, err = s.ask(ctx, escaped); err == nil && r.status == http.StatusOK && !s.lacks(r) && forClients {
			s.note(plusMisread, u, "")
		}
	}
	switch {
	case err != nil:
		return nil, err
	// A host may keep from the public what clients do not need.
	case s.lacks(r), r.status == http.StatusForbidden && !forClients:
		return nil, fmt.Errorf("%s: %w", httpx.Redact(u), mirror.ErrNotFound)
	case r.status != http.StatusOK:
		return nil, fmt.Errorf("%s answers %s", httpx.Redact(u), status(r.status))
	}
	if kind, _, _ := mime.ParseMediaType(r.kind); forClients && kind != "application/json" {
		s.note(wrongType, u, fmt.Sprintf("%.60q", r.kind))
	}
	if forClients && r.url.String() != u.String() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.moved[key] = r.url
	}
	return mirror.ObjectOf(r.body), nil
}

func status(code int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", code, http.StatusText(code)))
}
