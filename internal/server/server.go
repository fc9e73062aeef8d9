// Package server serves a mirror over HTTPS, read-only, and nothing that is not
// a file of that mirror.
package server

import (
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/mirrorform/mirrorform/internal/mirror"
)

// DefaultGrace ends within the 30 seconds that Kubernetes allows by default.
const DefaultGrace = 25 * time.Second

// patience is how long a client may send or take nothing.
const patience = time.Minute

// Options configure Serve.
type Options struct {
	Store       mirror.Store
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// Log receives every request, in batches that it may not keep.
	Log func([]Access)
	// Notice receives what went wrong outside a request, such as a client that
	// does not trust the certificate. It is called from many goroutines.
	Notice func(string)
	// Grace is how long downloads under way may go on once the context has ended.
	Grace time.Duration
}

// Serve answers on l until ctx ends, and closes it.
func Serve(ctx context.Context, l net.Listener, options Options) error {
	accesses := startLog(options.Log)
	defer accesses.close()
	server := &http.Server{
		Handler: &handler{store: options.Store, log: accesses},
		// There is no WriteTimeout, which would cut a large download on a slow line.
		ReadTimeout: patience, IdleTimeout: patience, MaxHeaderBytes: 16 << 10,
		ErrorLog: log.New(noticeWriter(options.Notice), "", 0),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c.(*tls.Conn).NetConn())
		},
	}
	// HTTP/2 is not offered: it costs more CPU for each byte, and clients fetch a few large files.
	config := &tls.Config{GetCertificate: options.Certificate, MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, DynamicRecordSizingDisabled: true}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(tls.NewListener(listener{l}, config)) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), options.Grace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		options.Notice("cutting the downloads that have not ended")
		return server.Close()
	}
	return nil
}

type noticeWriter func(string)

func (notice noticeWriter) Write(line []byte) (int, error) {
	// A load balancer's probe connects and hangs up.
	if text := strings.TrimSpace(string(line)); !strings.HasSuffix(text, ": EOF") {
		notice(text)
	}
	return len(line), nil
}
