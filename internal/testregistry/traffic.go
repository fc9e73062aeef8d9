package testregistry

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// Kind is what a request asks for, told by its path.
type Kind string

// The kinds of request.
const (
	KindDiscovery Kind = "discovery"
	// KindVersions is a registry's list of versions, or a mirror's index.json.
	KindVersions Kind = "versions"
	// KindDocument is a registry's download document, or any other JSON of a mirror.
	KindDocument  Kind = "document"
	KindSums      Kind = "sums"
	KindSignature Kind = "signature"
	KindZip       Kind = "zip"
	// KindRedirect is a registry's link to any file under [Options.Redirect].
	KindRedirect Kind = "redirect"
	KindOther    Kind = "other"
)

func kindOf(r *http.Request) Kind {
	path := r.URL.Path
	switch {
	case path == discoveryPath:
		return KindDiscovery
	case strings.HasPrefix(path, redirectPrefix):
		return KindRedirect
	case strings.HasSuffix(path, "/versions"), strings.HasSuffix(path, "/index.json"):
		return KindVersions
	case strings.HasSuffix(path, "SHA256SUMS"):
		return KindSums
	case strings.HasSuffix(path, ".sig"):
		return KindSignature
	case strings.HasSuffix(path, ".zip"), strings.HasPrefix(path, filesPrefix):
		return KindZip
	case strings.Contains(path, "/download/"), strings.HasSuffix(path, ".json"):
		return KindDocument
	}
	return KindOther
}

func (k Kind) isFile() bool {
	return k == KindSums || k == KindSignature || k == KindZip || k == KindRedirect
}

// Request is an entry of the log.
type Request struct {
	At   time.Time
	Kind Kind
	// Host is the origin as the client named it, and Proto is "HTTP/1.1" or "HTTP/2.0".
	Host, Proto          string
	Method, Path, Query  string
	Authorization, Range string
	// Status and Bytes, which counts the body, grow while the reply is under way.
	Status int
	Bytes  int64
}

type traffic struct {
	logMu        sync.Mutex
	log          []*Request
	inFlight     map[string]int
	peakInFlight int
}

func (t *traffic) begin(r *http.Request) *Request {
	logged := &Request{
		At: time.Now(), Kind: kindOf(r), Host: r.Host, Proto: r.Proto, Method: r.Method, Path: r.URL.Path, Query: r.URL.RawQuery,
		Authorization: r.Header.Get("Authorization"), Range: r.Header.Get("Range"),
	}
	t.logMu.Lock()
	defer t.logMu.Unlock()
	if t.inFlight == nil {
		t.inFlight = map[string]int{}
	}
	t.log = append(t.log, logged)
	t.inFlight[r.Host]++
	t.peakInFlight = max(t.peakInFlight, t.inFlight[r.Host])
	return logged
}

func (t *traffic) end(logged *Request) {
	t.logMu.Lock()
	defer t.logMu.Unlock()
	t.inFlight[logged.Host]--
}

// Requests returns the logged requests of the given kinds, or all, in order of arrival.
func (t *traffic) Requests(kinds ...Kind) []Request {
	t.logMu.Lock()
	defer t.logMu.Unlock()
	var requests []Request
	for _, logged := range t.log {
		if len(kinds) == 0 || slices.Contains(kinds, logged.Kind) {
			requests = append(requests, *logged)
		}
	}
	return requests
}

// Count is the number of logged requests of the given kinds, or of all.
func (t *traffic) Count(kinds ...Kind) int { return len(t.Requests(kinds...)) }

// ZipBytes is how many bytes of zips the logged requests were sent.
func (t *traffic) ZipBytes() int64 {
	var total int64
	for _, request := range t.Requests(KindZip) {
		if request.Status < http.StatusMultipleChoices {
			total += request.Bytes
		}
	}
	return total
}

// PeakInFlight is the most requests that one origin had under way at once.
func (t *traffic) PeakInFlight() int {
	t.logMu.Lock()
	defer t.logMu.Unlock()
	return t.peakInFlight
}

// ResetLog empties the log, and with it the counters.
func (t *traffic) ResetLog() {
	t.logMu.Lock()
	defer t.logMu.Unlock()
	t.log, t.peakInFlight = nil, 0
}

// meter logs a reply and holds it to the rate.
type meter struct {
	http.ResponseWriter
	request *http.Request
	options Options
	traffic *traffic
	logged  *Request
	start   time.Time
	sent    int64
}

func (m *meter) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func (m *meter) WriteHeader(status int) {
	if m.options.NoRanges {
		m.Header().Del("Accept-Ranges")
	}
	m.note(status)
	m.ResponseWriter.WriteHeader(status)
}

func (m *meter) note(status int) {
	m.traffic.logMu.Lock()
	defer m.traffic.logMu.Unlock()
	if m.logged.Status == 0 {
		m.logged.Status = status
	}
	m.logged.Bytes = m.sent
}

func (m *meter) Write(p []byte) (written int, _ error) {
	step := len(p)
	if m.options.Rate > 0 {
		step = int(m.options.Rate/20) + 1
	}
	for chunk := range slices.Chunk(p, max(step, 1)) {
		// Counting first keeps the log from lagging behind a client that already has the bytes.
		m.sent += int64(len(chunk))
		m.note(http.StatusOK)
		if m.options.Rate > 0 {
			due := time.Duration(float64(m.sent) / float64(m.options.Rate) * float64(time.Second))
			if !pause(m.request, due-time.Since(m.start)) {
				return written, m.request.Context().Err()
			}
		}
		n, err := m.ResponseWriter.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
		if step < len(p) {
			flush(m)
		}
	}
	return written, nil
}

var copyBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// ReadFrom sends files in large writes, to keep the server's share of a benchmark small.
func (m *meter) ReadFrom(r io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[256 << 10]byte)
	defer copyBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{m}, r, buffer[:])
}

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }
