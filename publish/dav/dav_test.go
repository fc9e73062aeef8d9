package dav

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/webdav"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/testenv"
)

type password string

func (password) Token(context.Context, provider.Host) (string, error) { return "", nil }
func (p password) Login(string) (string, string, bool)                { return storetest.DAVUser, string(p), true }

func open(t *testing.T, target config.Target, certFile string, secret password) *Store {
	t.Helper()
	client, err := httpx.New(httpx.Options{CAFiles: []string{certFile}, Credentials: secret})
	if err != nil {
		t.Fatal(err)
	}
	store, err := Open(target, client)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestNginx(t *testing.T) {
	t.Parallel()
	server := storetest.NginxDAV(t)
	for name, below := range map[string]string{"PROPFIND": "/", "Unlisted": "/unlisted/"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, storetest.Subject{SingleWriter: true, CannotList: name == "Unlisted", HidesDotFiles: name == "PROPFIND", New: func(t *testing.T) storetest.Opener {
				target := config.Target{URL: strings.Replace(server.Location(t), "/mirror-", below+"mirror-", 1), SingleWriter: true}
				return func() mirror.Store {
					return storetest.Ready(t, open(t, target, server.CertFile, storetest.DAVPassword), nil)
				}
			}})
		})
	}
	t.Run("RefusedWithoutSingleWriter", func(t *testing.T) {
		location, _ := server.Create("shared")
		err := open(t, config.Target{URL: location}, server.CertFile, storetest.DAVPassword).Probe(t.Context())
		storetest.WantProblem(t, err, "does not enforce conditional writes", "single_writer: true")
		if left, err := os.ReadDir(filepath.Join(server.Dir, "shared", ".mirrorform")); err != nil || len(left) > 0 {
			t.Errorf("the probe left %v, %v", left, err)
		}
	})
	t.Run("WrongPassword", func(t *testing.T) {
		err := open(t, config.Target{URL: server.Location(t)}, server.CertFile, "hunter2").Probe(t.Context())
		storetest.WantProblem(t, err, "netrc", "may write")
	})
}

// strict is a WebDAV server that needs MKCOL and enforces conditions: when it
// stores the file or, if early, only when the request starts.
type strict struct {
	files http.Handler
	early bool
	mu    sync.Mutex
}

func newStrict(early bool) *strict {
	return &strict{files: &webdav.Handler{FileSystem: webdav.NewMemFS(), LockSystem: webdav.NewMemLS()}, early: early}
}

func (s *strict) holds(r *http.Request) bool {
	current := httptest.NewRecorder()
	s.files.ServeHTTP(current, httptest.NewRequestWithContext(r.Context(), http.MethodHead, r.URL.String(), nil))
	match := r.Header.Get("If-Match")
	return (r.Header.Get("If-None-Match") == "" || current.Code == http.StatusNotFound) && (match == "" || match == current.Header().Get("ETag"))
}

func (s *strict) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	held := s.holds(r)
	s.mu.Unlock()
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil || r.Method == http.MethodPut && r.Header.Get("X-Checksum-Sha256") != hashing.Sum(body).String():
		w.WriteHeader(http.StatusUnprocessableEntity)
	case s.early && !held || !s.early && !s.holds(r):
		w.WriteHeader(http.StatusPreconditionFailed)
	default:
		s.files.ServeHTTP(w, r)
	}
}

// serve returns a function that opens a mirror two folders down on a mock.
func serve(t *testing.T, handler http.Handler) func() *Store {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	certFile := testenv.WriteFile(t, filepath.Join(t.TempDir(), "cert.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	target := config.Target{URL: strings.Replace(server.URL, "https", "davs", 1) + "/repository/my%20mirror/"}
	return func() *Store { return open(t, target, certFile, "") }
}

func TestServerWithConditions(t *testing.T) {
	t.Parallel()
	storetest.Run(t, storetest.Subject{New: func(t *testing.T) storetest.Opener {
		open := serve(t, newStrict(false))
		return func() mirror.Store { return storetest.Ready(t, open(), nil) }
	}})
}

func TestConditionsCheckedTooEarly(t *testing.T) {
	t.Parallel()
	storetest.WantProblem(t, serve(t, newStrict(true))().Probe(t.Context()), "does not enforce", "single_writer")
}

func TestRedirectToALoginPageIsNoSuccess(t *testing.T) {
	t.Parallel()
	errs := storetest.TryAll(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/login" {
			http.Redirect(w, r, "/login", http.StatusFound)
		}
	}))())
	for _, method := range []string{"Put", "Delete", "List"} {
		storetest.WantProblem(t, errs[method], "redirects", "login page")
	}
}

func TestNotFoundEverywhereIsNoEmptyListing(t *testing.T) {
	t.Parallel()
	if _, err := serve(t, http.NotFoundHandler())().List(t.Context(), "a", mirror.Descendants); !errors.Is(err, mirror.ErrCannotList) {
		t.Errorf("List = %v, want ErrCannotList", err)
	}
}

func TestCutDownloadResumes(t *testing.T) {
	t.Parallel()
	storetest.WantResumed(t, serve(t, storetest.CutsDownloads())())
}
