package live

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
)

// Follow opens the zip that the document at key refers to. Unless whole is set
// the body may be only its start; the size is always that of the file.
func (s *Site) Follow(ctx context.Context, key, reference string, whole bool) (*mirror.Object, error) {
	doc := httpx.Document{URL: at(s.base, key)}
	s.mu.Lock()
	if moved := s.moved[key]; moved != nil {
		doc.URL = moved
	}
	// Servers compress only whole replies, so one zip of each provider is asked for whole.
	whole = whole || !s.sampled[path.Dir(key)]
	s.sampled[path.Dir(key)] = true
	s.mu.Unlock()
	u, err := doc.Resolve(reference)
	if err != nil {
		return nil, err
	}
	object, err := s.openArchive(ctx, s.archives, u, whole)
	if escaped := withPlusEscaped(u); isRefusal(err) && escaped != nil && s.opens(ctx, s.archives, escaped) {
		s.note(plusMisread, u, "")
		return s.openArchive(ctx, s.archives, escaped, whole)
	}
	denied := httpx.HasStatus(err, http.StatusUnauthorized, http.StatusForbidden)
	switch {
	case denied && s.opens(ctx, s.documents, u), denied && !httpx.HasStatus(err, s.absent.status):
		s.note(guardedArchive, u, "")
		return nil, ErrNoted
	case isRefusal(err) && (httpx.MayBeMissing(err) || httpx.HasStatus(err, s.absent.status)):
		return nil, fmt.Errorf("%w: %w", mirror.ErrNotFound, err)
	}
	return object, err
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*httpx.StatusError](err)
	return refused || errors.Is(err, httpx.ErrHTML)
}

func (s *Site) opens(ctx context.Context, client *httpx.Client, u *url.URL) bool {
	object, err := s.openArchive(ctx, client, u, false)
	return err == nil && object.Body.Close() == nil
}

func (s *Site) openArchive(ctx context.Context, client *httpx.Client, u *url.URL, whole bool) (*mirror.Object, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	// Clients offer gzip too. Offering it by hand keeps the reply as it was sent.
	request.Header.Set("Accept-Encoding", "gzip")
	if !whole {
		request.Header.Set("Range", "bytes=0-0")
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	switch encoding := response.Header.Get("Content-Encoding"); {
	case response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent:
		return nil, httpx.Refuse(response)
	case s.absent.status == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		err = httpx.ErrHTML
	case encoding != "" && encoding != "identity":
		s.note(encodedArchive, u, fmt.Sprintf("%.60q", encoding))
		err = ErrNoted
	default:
		return &mirror.Object{Body: response.Body, Size: httpx.FileSize(response)}, nil
	}
	_ = response.Body.Close() // it was only read
	return nil, err
}
