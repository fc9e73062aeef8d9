package testregistry

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Effect answers a request in place of the sound handler, next.
type Effect func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Fault applies an effect to some requests.
type Fault struct {
	// Kind and Path, a substring of the path, select requests. Empty selects all.
	Kind Kind
	Path string
	// Skip spares the first selected requests. Times limits how many are then hit; zero is for ever.
	Skip, Times int
	Effect      Effect
}

type injected struct {
	Fault
	seen int
}

// Inject turns a fault on until the returned function is called. Of several, the oldest that
// still applies is used.
func (s *Server) Inject(fault Fault) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := &injected{Fault: fault}
	s.faults = append(s.faults, added)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.faults = slices.DeleteFunc(s.faults, func(f *injected) bool { return f == added })
	}
}

// Heal turns every fault off.
func (s *Server) Heal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

func (s *Server) effectFor(r *http.Request) Effect {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.faults {
		if (f.Kind != "" && f.Kind != kindOf(r)) || !strings.Contains(r.URL.Path, f.Path) {
			continue
		}
		if f.seen++; f.seen > f.Skip && (f.Times == 0 || f.seen <= f.Skip+f.Times) {
			return f.Effect
		}
	}
	return nil
}

// Status answers with an error status: 404 for a file that is gone, a stray 403, a 5xx.
func Status(code int) Effect {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, http.StatusText(code), code)
	}
}

// Throttle answers 429 with a Retry-After of whole seconds.
func Throttle(seconds int) Effect {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
		http.Error(w, "slow down", http.StatusTooManyRequests)
	}
}

// Reply answers 200 with other content, such as another package's zip or sums.
func Reply(contentType string, body []byte) Effect {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", contentType)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
	}
}

// HTMLPage answers 200 with the page of a captive portal.
func HTMLPage() Effect {
	return Reply("text/html; charset=utf-8", []byte("<!DOCTYPE html>\n<html><title>Sign in</title><body>Sign in to continue.</body></html>\n"))
}

// RedirectTo answers 302 with the request's path under another root, which ends in a slash.
func RedirectTo(root string) Effect {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, root+r.URL.RequestURI()[1:], http.StatusFound)
	}
}

// WrongBytes changes one bit near the end of the reply. On a signature it makes a bad signature.
func WrongBytes() Effect {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		sound := httptest.NewRecorder()
		next.ServeHTTP(sound, r)
		body := sound.Body.Bytes()
		if len(body) > 8 {
			// In a zip this is within the size of the table of entries, in sums within the last name.
			body[len(body)-8] ^= 1
		}
		for name, values := range sound.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(sound.Code)
		_, _ = w.Write(body)
	}
}

// Drop breaks the connection, or the HTTP/2 stream, without a reply.
func Drop() Effect {
	return func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }
}

// Delay answers soundly after a pause.
func Delay(d time.Duration) Effect {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if pause(r, d) {
			next.ServeHTTP(w, r)
		}
	}
}

// Silence never answers.
func Silence() Effect {
	return func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }
}

// CutAfter breaks off a reply after n bytes of its body. Shorter replies are unharmed.
func CutAfter(n int64) Effect {
	return interruptAfter(n, func(*http.Request) { panic(http.ErrAbortHandler) })
}

// StallAfter falls silent after n bytes of the body, until the client gives up.
func StallAfter(n int64) Effect { return HoldAfter(n, nil, nil) }

// HoldAfter falls silent after n bytes of the body, calls reached if that is not nil, and goes on
// when resume is closed.
func HoldAfter(n int64, reached func(), resume <-chan struct{}) Effect {
	return interruptAfter(n, func(r *http.Request) {
		if reached != nil {
			reached()
		}
		select {
		case <-resume:
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		}
	})
}

func interruptAfter(n int64, interrupt func(*http.Request)) Effect {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(&interrupter{ResponseWriter: w, left: n, interrupt: func() { interrupt(r) }}, r)
	}
}

type interrupter struct {
	http.ResponseWriter
	left      int64
	interrupt func()
}

func (i *interrupter) Write(p []byte) (int, error) {
	left := i.left
	i.left -= int64(len(p))
	if left < 0 || i.left >= 0 {
		return i.ResponseWriter.Write(p)
	}
	head, _ := i.ResponseWriter.Write(p[:left])
	flush(i.ResponseWriter)
	i.interrupt()
	tail, err := i.ResponseWriter.Write(p[left:])
	return head + tail, err
}

// NoContentLength sends the sound reply without its length.
func NoContentLength() Effect {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(unsized{w}, r) }
}

type unsized struct{ http.ResponseWriter }

func (u unsized) WriteHeader(status int) {
	u.Header().Del("Content-Length")
	u.ResponseWriter.WriteHeader(status)
	flush(u.ResponseWriter)
}

// Endless answers 200 with prefix and then spaces for as long as the client reads.
func Endless(contentType, prefix string) Effect {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", contentType)
		spaces := bytes.Repeat([]byte(" "), 64<<10)
		for _, err := w.Write([]byte(prefix)); err == nil; {
			_, err = w.Write(spaces)
		}
	}
}

type expiredKey struct{}

// ExpiredLink makes a registry hand out signed URLs that have already expired. It acts on
// [KindRedirect] under [Options.Redirect] and on [KindDocument] under [Options.SignedURLs].
func ExpiredLink() Effect {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), expiredKey{}, true)))
	}
}

// Random hits that share of requests with one of the effects, by default with passing faults that
// a retry cures. The choice depends on the seed, the path and how often that path was asked for,
// not on the order in which concurrent requests arrive.
func Random(seed uint64, share float64, effects ...Effect) Effect {
	if len(effects) == 0 {
		effects = []Effect{
			Status(http.StatusInternalServerError), Status(http.StatusBadGateway), Status(http.StatusServiceUnavailable),
			Throttle(0), Drop(), CutAfter(100), NoContentLength(), ExpiredLink(),
		}
	}
	var mu sync.Mutex
	asked := map[string]int{}
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		asked[r.URL.Path]++
		dice := rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendf(nil, "%d %s %d", seed, r.URL.Path, asked[r.URL.Path]))))
		mu.Unlock()
		if dice.Float64() < share {
			effects[dice.IntN(len(effects))](w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}
