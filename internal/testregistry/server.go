package testregistry

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"
)

// Options are a server's switches. The zero value is a fast, open, sound server.
type Options struct {
	// Latency passes before each reply.
	Latency time.Duration
	// Rate caps each reply, in bytes a second.
	Rate int64
	// HTTP1 turns HTTP/2 off, from the next start.
	HTTP1 bool
	// NoRanges ignores Range headers.
	NoRanges bool

	// Token is the bearer token that JSON documents need, discovery excepted.
	Token string
	// GuardFiles makes zips, sums and signatures need Token too. A registry then links to them on
	// its own origin.
	GuardFiles bool
	// BasicAuth is the "user:password" that zips, sums and signatures need, as netrc gives it.
	BasicAuth string

	// The rest is for registries, whose documents by default link straight to the files' origin.

	// Redirect links to the registry's own origin, which redirects to signed, expiring URLs.
	Redirect bool
	// SignedURLs puts signed, expiring URLs in the documents themselves.
	SignedURLs bool
	// RelativeURLs links to the registry's own origin with relative URLs.
	RelativeURLs bool
}

// Server is one or more HTTPS origins on loopback that share options, faults and a request log.
// All methods may be called while it serves.
type Server struct {
	mu      sync.Mutex
	options Options
	origins []*origin
	faults  []*injected
	traffic
}

type origin struct {
	address  string
	handler  http.Handler
	listener net.Listener
	running  *http.Server
}

// Serve starts a server for any handler, with shaping, faults and the log in front of it.
func Serve(handler http.Handler, options Options) (*Server, error) {
	s := &Server{options: options}
	return s, s.open(handler)
}

// ServeDir starts a static host for a folder, which makes a network mirror of a mirror tree.
func ServeDir(dir string, options Options) (*Server, error) {
	s := &Server{options: options}
	files := http.FileServer(http.Dir(dir))
	return s, s.open(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.admit(w, r) {
			files.ServeHTTP(w, r)
		}
	}))
}

// StartDir is [ServeDir] for the length of a test.
func StartDir(t testing.TB, dir string, options Options) *Server {
	t.Helper()
	s, err := ServeDir(dir, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

func (s *Server) open(handlers ...http.Handler) error {
	for _, handler := range handlers {
		s.origins = append(s.origins, &origin{address: "127.0.0.1:0", handler: handler})
	}
	return s.Start()
}

// Start serves again, on the same ports, after [Server.Stop].
func (s *Server) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var failure error
	for _, o := range s.origins {
		if o.running == nil {
			failure = errors.Join(failure, s.listen(o))
		}
	}
	return failure
}

func (s *Server) listen(o *origin) error {
	listener, err := net.Listen("tcp", o.address)
	if err != nil {
		return err
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(!s.options.HTTP1)
	server := &http.Server{
		Handler:   http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handle(w, r, o.handler) }),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{Certificate()}},
		Protocols: &protocols,
		ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	o.address, o.listener, o.running = listener.Addr().String(), listener, server
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return nil
}

// Stop drops every connection and refuses new ones.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.origins {
		if o.running != nil {
			// The server does not know its listener until its goroutine has run.
			_ = o.listener.Close()
			_ = o.running.Close()
			o.running = nil
		}
	}
}

// Host is the first origin's 127.0.0.1:PORT.
func (s *Server) Host() string { return s.host(0) }

// URL is the first origin's root, with the final slash.
func (s *Server) URL() string { return "https://" + s.Host() + "/" }

func (s *Server) host(origin int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.origins[origin].address
}

// Set replaces the options.
func (s *Server) Set(options Options) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options = options
}

// Options returns the current options.
func (s *Server) Options() Options {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.options
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request, next http.Handler) {
	options := s.Options()
	logged := s.begin(r)
	defer s.end(logged)
	if !pause(r, options.Latency) {
		return
	}
	if options.NoRanges {
		r.Header.Del("Range")
	}
	w = &meter{ResponseWriter: w, request: r, options: options, traffic: &s.traffic, logged: logged, start: time.Now()}
	if effect := s.effectFor(r); effect != nil {
		effect(w, r, next)
	} else {
		next.ServeHTTP(w, r)
	}
}

// admit answers 401 unless the request has the credential that the options demand.
func (s *Server) admit(w http.ResponseWriter, r *http.Request) bool {
	options, kind, ok := s.Options(), kindOf(r), true
	switch {
	case kind.isFile() && options.BasicAuth != "":
		user, password, _ := r.BasicAuth()
		ok = user+":"+password == options.BasicAuth
	case options.Token != "" && kind != KindDiscovery && (options.GuardFiles || !kind.isFile()):
		ok = r.Header.Get("Authorization") == "Bearer "+options.Token
	}
	if !ok {
		http.Error(w, "credentials required", http.StatusUnauthorized)
	}
	return ok
}

// pause waits, and reports whether the client is still there.
func pause(r *http.Request, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-r.Context().Done():
		return false
	}
}
