package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// Silence is how long a connection may carry nothing either way before it is
// given up. A transfer that keeps moving has no time limit.
const Silence = time.Minute

// Dial opens a TCP connection that fails after Silence.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 15 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return watchedConn{conn}, nil
}

// watchedConn moves both deadlines at each read and write, since net/http is
// already waiting for the reply throughout a long upload.
type watchedConn struct {
	net.Conn
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(Silence)) // fails only where Read does
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(Silence)) // fails only where Write does
	return c.Conn.Write(p)
}

// ReadFrom is how net/http sends a body, bypassing its write buffer. The
// default would make a pair of system calls for every 32 KiB.
func (c watchedConn) ReadFrom(r io.Reader) (int64, error) { return Copy(c, r) }

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// Copy is io.Copy through a large pooled buffer.
func Copy(w io.Writer, r io.Reader) (int64, error) {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer[:])
}

// Tune sets a transport up for many transfers at once. Each gets a connection of
// its own, where HTTP/2 would squeeze all into one. Roots may be nil.
func Tune(transport *http.Transport, roots *x509.CertPool) {
	transport.DialContext = Dial
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 128, 128
	transport.IdleConnTimeout = Silence / 4 // S3 drops idle connections after about 20 seconds
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig == nil {
		transport.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	transport.TLSClientConfig.NextProtos = nil
	if transport.TLSClientConfig.RootCAs == nil {
		transport.TLSClientConfig.RootCAs = roots
	}
}

// NewTransport returns a tuned transport that follows the proxy variables.
func NewTransport(roots *x509.CertPool) *http.Transport {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSHandshakeTimeout: 15 * time.Second, ExpectContinueTimeout: time.Second}
	Tune(transport, roots)
	return transport
}

func untrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}
