package server

import (
	"cmp"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// chunkSize is how much of a file is read, encrypted and sent at a time.
const chunkSize = 96 << 10

// batchSize holds a chunk, the reply's head, and what TLS adds to both.
const batchSize = chunkSize + 8<<10

var (
	chunks  = sync.Pool{New: func() any { return new([chunkSize]byte) }}
	batches = sync.Pool{New: func() any { return new([batchSize]byte) }}
)

// conn lies under TLS. It times out on a client that takes nothing, however long
// one that keeps reading needs; and it can gather TLS records, each of which
// would otherwise be a system call of its own.
type conn struct {
	net.Conn

	mu sync.Mutex
	// held is not nil while records are gathered.
	held []byte
	err  error
}

type connKey struct{}

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c}, nil
}

func (c *conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held != nil {
		c.held = append(c.held, p...)
	} else {
		c.send(p)
	}
	if c.err != nil {
		return 0, c.err
	}
	return len(p), nil
}

func (c *conn) send(p []byte) {
	for len(p) > 0 && c.err == nil {
		_ = c.SetWriteDeadline(time.Now().Add(patience)) // Write reports a closed connection
		n, err := c.Conn.Write(p)
		if p = p[n:]; n == 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			c.err = err
		}
	}
}

// batch sends all that write produces in one go.
func (c *conn) batch(write func() error) error {
	buffer := batches.Get().(*[batchSize]byte)
	defer batches.Put(buffer)
	c.mu.Lock()
	c.held = buffer[:0]
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.send(c.held)
	c.held = nil
	return cmp.Or(err, c.err)
}

// reply notes what is sent, and sends bodies in batches.
type reply struct {
	http.ResponseWriter
	conn   *conn
	status int
	bytes  int64
	err    error
}

func (w *reply) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *reply) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	w.bytes += int64(n)
	return n, err
}

// ReadFrom is what http.ServeContent copies a body with.
func (w *reply) ReadFrom(body io.Reader) (int64, error) {
	for more := true; more && w.err == nil; {
		w.err = w.conn.batch(func() (err error) {
			more, err = w.copyChunk(body)
			return err
		})
	}
	return w.bytes, w.err
}

// copyChunk lets go of its buffer before the wait for the client, so that all
// downloads share a few that stay in the processor's cache.
func (w *reply) copyChunk(body io.Reader) (more bool, err error) {
	chunk := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(chunk)
	n, readErr := 0, error(nil)
	for n < chunkSize && readErr == nil {
		var read int
		read, readErr = body.Read(chunk[n:])
		n += read
	}
	if _, err = w.Write(chunk[:n]); errors.Is(readErr, io.EOF) {
		return false, err
	}
	return true, cmp.Or(err, readErr)
}
