// Package httpx is the HTTP client for registries, mirrors and HTTP stores. It
// keeps credentials on their own host and out of errors, caps requests per
// host, times out on silence, retries passing faults, and gives up on a dead
// host once.
package httpx

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/mirrorform/mirrorform/internal/report"
)

// Defaults for Options.
const (
	DefaultConnections = 32
	DefaultTimeout     = 30 * time.Second
)

// Options configure a Client. The zero value is usable.
type Options struct {
	// CAFiles hold PEM certificates to trust besides the system's.
	CAFiles []string
	// Credentials may be nil.
	Credentials Credentials
	// Connections caps the requests in flight to one host.
	Connections int
	// Timeout is how long a host may stay silent.
	Timeout   time.Duration
	UserAgent string
}

// Client is safe for concurrent use, and is meant to last one run.
type Client struct {
	http  *http.Client
	hosts *transport
	// large is held while a document beyond smallDocument is read.
	large chan struct{}
}

// New returns a client that honours the proxy variables.
func New(options Options) (*Client, error) {
	options.Connections = cmp.Or(options.Connections, DefaultConnections)
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	roots, err := loadRoots(options.CAFiles)
	if err != nil {
		return nil, err
	}
	// HTTP/1.1 gives each transfer a connection of its own. HTTP/2 would put them
	// all on one, under one connection's speed limit, and costs more CPU.
	base := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		MaxIdleConnsPerHost: options.Connections,
		IdleConnTimeout:     time.Minute,
		TLSHandshakeTimeout: options.Timeout,
	}
	return newClient(base, options), nil
}

func newClient(base http.RoundTripper, options Options) *Client {
	hosts := &transport{base: base, options: options, hosts: map[string]*host{}}
	return &Client{http: &http.Client{Transport: hosts, CheckRedirect: checkRedirect}, hosts: hosts, large: make(chan struct{}, 1)}
}

func loadRoots(files []string) (*x509.CertPool, error) {
	if len(files) == 0 {
		return nil, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		pem, err := os.ReadFile(file)
		if err == nil && !roots.AppendCertsFromPEM(pem) {
			err = fmt.Errorf("%s holds no certificate", file)
		}
		if err != nil {
			return nil, report.Errorf(report.Mistake, "name a file of PEM certificates", "the CA file: %v", err)
		}
	}
	return roots, nil
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	// The previous URL may have a signed query, which is a credential.
	next.Header.Del("Referer")
	if len(earlier) >= 10 {
		return permanent{errors.New("more than 10 redirects")}
	}
	if earlier[len(earlier)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return permanent{fmt.Errorf("refusing a redirect from HTTPS to %s", Redact(next.URL))}
	}
	return nil
}

// Do sends a request, again if it meets a passing fault, and returns the reply
// for any status but those: 429 and 5xx end as a *StatusError. A request with a
// body needs GetBody.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	var response *http.Response
	err := c.retry(request.Context(), request.URL, func() (err error) {
		attempt := request.Clone(request.Context())
		if request.GetBody != nil {
			if attempt.Body, err = request.GetBody(); err != nil {
				return permanent{err}
			}
		}
		if response, err = c.http.Do(attempt); err == nil && isBusy(response.StatusCode) {
			return refuse(response)
		}
		return err
	})
	return response, err
}

// Document is a small reply, read whole.
type Document struct {
	Data []byte
	// URL is where it came from, after redirects.
	URL *url.URL
}

// Resolve turns a reference in the document into a URL that may be fetched.
func (d Document) Resolve(reference string) (*url.URL, error) {
	u, err := d.URL.Parse(reference)
	if err != nil || reference == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fmt.Errorf("%s gives a URL that is missing or not HTTP", Redact(d.URL))
	}
	return u, nil
}

// Get fetches a document of at most limit bytes. A status other than 200 is a
// *StatusError, and a web page is ErrHTML.
func (c *Client) Get(ctx context.Context, u *url.URL, limit int64) (Document, error) {
	var doc Document
	err := c.retry(ctx, u, func() error {
		response, err := c.get(ctx, u, "")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		doc = Document{URL: response.Request.URL}
		if response.ContentLength <= limit {
			doc.Data, err = c.readAll(ctx, io.LimitReader(response.Body, limit+1))
		}
		if max(response.ContentLength, int64(len(doc.Data))) > limit {
			return permanent{fmt.Errorf("the reply is larger than the limit of %d MiB", limit>>20)}
		}
		return cmp.Or(err, refuseHTML(doc.Data))
	})
	return doc, err
}

// smallDocument is more than nearly any real document.
const smallDocument = 1<<20 + 1

// readAll reads large documents one at a time, so that a host which answers every
// request without end costs the memory of one limit and not of one per request.
func (c *Client) readAll(ctx context.Context, body io.Reader) ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(body, smallDocument))
	if err != nil || len(start) < smallDocument {
		return start, err
	}
	select {
	case c.large <- struct{}{}:
		defer func() { <-c.large }()
		return io.ReadAll(io.MultiReader(bytes.NewReader(start), body))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Size returns the size of the file at u, asking for its first byte only.
func (c *Client) Size(ctx context.Context, u *url.URL) (size int64, err error) {
	err = c.retry(ctx, u, func() error {
		response, err := c.get(ctx, u, part{0, 1}.header())
		if err != nil {
			return err
		}
		_, size = contentRange(response)
		return response.Body.Close()
	})
	return size, err
}

// get makes one attempt, for the given Range if any.
func (c *Client) get(ctx context.Context, u *url.URL, byteRange string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, permanent{err}
	}
	if byteRange != "" {
		request.Header.Set("Range", byteRange)
	}
	response, err := c.http.Do(request)
	if err == nil && response.StatusCode != http.StatusOK && (byteRange == "" || response.StatusCode != http.StatusPartialContent) {
		return nil, refuse(response)
	}
	return response, err
}

func refuseHTML(start []byte) error {
	kind := http.DetectContentType(start)
	if strings.HasPrefix(kind, "text/html") || strings.HasPrefix(kind, "text/xml") {
		return ErrHTML
	}
	return nil
}
