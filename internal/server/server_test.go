package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/mirrorform/mirrorform/internal/mirror"
)

const zipKey = "registry.terraform.io/hashicorp/null/terraform-provider-null_1.0.0_linux_amd64.zip"

// streams is a store that gives only whole objects, as streams.
type streams struct {
	mirror.Store
	get func(context.Context) (*mirror.Object, error)
}

func (s streams) Get(ctx context.Context, _ string) (*mirror.Object, error) { return s.get(ctx) }

func streaming(size int64, body func() io.Reader) streams {
	return streams{get: func(context.Context) (*mirror.Object, error) {
		return &mirror.Object{Body: io.NopCloser(body()), Size: size}, nil
	}}
}

// pipes is a listener in memory, so that time-outs can be tested on a fake clock.
type pipes struct {
	net.Listener
	conns chan net.Conn
	close func()
}

func (p pipes) Accept() (net.Conn, error) {
	if c, open := <-p.conns; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error {
	p.close()
	return nil
}

// start serves a store in memory until the test ends, and returns a way to get the zip.
func start(t *testing.T, store mirror.Store) (get func(ranges string) (*http.Response, error), log <-chan Access) {
	certificate, _, err := KeepCertificate(t.TempDir(), []string{"mirror.test"}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	conns, accesses, ended := make(chan net.Conn), make(chan Access, 1000), make(chan error)
	go func() {
		ended <- Serve(t.Context(), pipes{conns: conns, close: sync.OnceFunc(func() { close(conns) })}, Options{
			Store: store, Certificate: certificate.Get, Grace: time.Second, Notice: func(string) {},
			Log: func(batch []Access) {
				for _, access := range batch {
					accesses <- access
				}
			},
		})
	}()
	roots := x509.NewCertPool()
	roots.AddCert(certificate.Leaf())
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DialContext: func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		conns <- theirs
		return ours, nil
	}}
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
		transport.CloseIdleConnections()
	})
	return func(ranges string) (*http.Response, error) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://mirror.test/"+zipKey, nil)
		if ranges != "" {
			request.Header.Set("Range", ranges)
		}
		return transport.RoundTrip(request)
	}, accesses
}

func TestASlowDownloadLivesAndAStalledOneEnds(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		data := bytes.Repeat([]byte("0123456789"), 100_000)
		var request context.Context
		get, log := start(t, streams{get: func(ctx context.Context) (*mirror.Object, error) {
			request = ctx
			return mirror.ObjectOf(data), nil
		}})
		slow, err := get("")
		if err != nil {
			t.Fatal(err)
		}
		var got bytes.Buffer
		for err == nil {
			if got.Len() < len(data)/2 && request.Err() != nil {
				t.Fatal("the store's request was cancelled")
			}
			time.Sleep(patience / 4)
			_, err = io.CopyN(&got, slow.Body, 15_000)
		}
		if access := <-log; !bytes.Equal(got.Bytes(), data) || access.Error != "" || access.Seconds < 10*patience.Seconds() {
			t.Errorf("got %d bytes; logged %+v", got.Len(), access)
		}

		stalled, err := get("")
		if err != nil {
			t.Fatal(err)
		}
		defer stalled.Body.Close()
		if access := <-log; !strings.Contains(access.Error, "timeout") || access.Seconds > 2*patience.Seconds() {
			t.Errorf("logged %+v", access)
		}
	})
}

func TestStoresThatOnlyStream(t *testing.T) {
	t.Parallel()
	digits := func() io.Reader { return strings.NewReader("0123456789") }
	breaking := func() io.Reader { return io.MultiReader(digits(), iotest.ErrReader(errors.New("secret detail"))) }
	for name, c := range map[string]struct {
		store        streams
		ranges, want string
		cut          bool
	}{
		"range":                {store: streaming(10, digits), ranges: "bytes=3-5", want: "345"},
		"several ranges":       {store: streaming(10, digits), ranges: "bytes=5-6,0-1", want: "0123456789"},
		"unknown size":         {store: streaming(-1, digits), ranges: "bytes=3-5", want: "0123456789"},
		"cut":                  {store: streaming(20, breaking), cut: true},
		"cut, of unknown size": {store: streaming(-1, breaking), cut: true},
		"denied": {
			store: streams{get: func(context.Context) (*mirror.Object, error) { return nil, errors.New("secret detail") }},
			want:  "Service Unavailable\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				get, _ := start(t, c.store)
				var body []byte
				response, err := get(c.ranges)
				if err == nil {
					defer response.Body.Close()
					body, err = io.ReadAll(response.Body)
				}
				if (err != nil) != c.cut || !c.cut && string(body) != c.want {
					t.Errorf("got %q, %v", body, err)
				}
			})
		})
	}
}

func TestTheCertificateIsRenewedOnlyWhenDue(t *testing.T) {
	t.Parallel()
	dir, now := t.TempDir(), time.Now()
	var last *Certificate
	keep := func(wantNew bool, now time.Time, names ...string) {
		t.Helper()
		c, why, err := KeepCertificate(dir, names, now)
		if err != nil {
			t.Fatal(err)
		}
		if isNew := last == nil || !c.Leaf().Equal(last.Leaf()); isNew != wantNew || isNew != (why != "") || c.Leaf().IsCA {
			t.Errorf("for %q: new is %t, because %q", names, isNew, why)
		}
		last = c
	}
	keep(true, now, "a.test", "127.0.0.1")
	keep(false, now.Add(lifetime-2*RenewBefore), "127.0.0.1", "a.test", "a.test")
	keep(true, now, "a.test")
	keep(true, now.Add(lifetime-RenewBefore/2), "a.test")
	keep(true, now, "a.test")
	if err := os.WriteFile(last.KeyFile, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	keep(true, now, "a.test")
}

func TestAReplacedCertificateIsTakenUp(t *testing.T) {
	t.Parallel()
	c, _, err := KeepCertificate(t.TempDir(), []string{"old.test"}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	given, err := LoadCertificate(c.File, c.KeyFile)
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := KeepCertificate(filepath.Dir(c.File), []string{"new.test"}, time.Now()); err != nil {
		t.Fatal(err)
	}
	later := time.Now().Add(2 * time.Minute)
	if got := given.at(later).Leaf.DNSNames[0]; got != "new.test" {
		t.Errorf("the given certificate is for %s", got)
	}
	if got := c.at(later).Leaf.DNSNames[0]; got != "old.test" {
		t.Errorf("another server's start changed the generated certificate to %s", got)
	}
}
