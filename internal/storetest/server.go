package storetest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/internal/testenv"
)

// Server is a store server on loopback.
type Server struct {
	// URL is the server's own address, with no trailing slash.
	URL string
	// Env holds the NAME=VALUE pairs with which a process reaches this server and nothing else.
	Env []string
	// Dir is the folder that the server keeps its files in, if it has one.
	Dir string
	// CertFile holds the certificate of a server that speaks HTTPS.
	CertFile string
	// Create makes an empty place with this name, and returns a LOCATION in it.
	Create func(name string) (string, error)
	// Close stops the server.
	Close func()

	created atomic.Int64
}

// NewLocation returns the LOCATION of a fresh, empty mirror.
func (s *Server) NewLocation() (string, error) {
	return s.Create("mirror-" + strconv.FormatInt(s.created.Add(1), 10))
}

// Location is NewLocation for a test.
func (s *Server) Location(t testing.TB) string {
	t.Helper()
	location, err := s.NewLocation()
	if err != nil {
		t.Fatal(err)
	}
	return location
}

// Setenv puts Env into this process until the test ends. The test cannot be
// parallel, but its subtests can.
func (s *Server) Setenv(t testing.TB) {
	for _, pair := range s.Env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// forTest runs a server until the test ends, and treats its program as testenv.Tool does.
func forTest(t testing.TB, program string, start func(dir string) (*Server, error)) *Server {
	t.Helper()
	testenv.Tool(t, program)
	server, err := start(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

// daemon is a server program.
type daemon struct {
	// dir is its home, and gets its log.
	dir string
	env []string
	// command returns the program and arguments for listening on a port.
	command func(port int) ([]string, error)
	// ready fails until the server answers.
	ready func(address string) error
}

var errExited = errors.New("the server exited")

// start tries again if the server exits, as it does when its port was taken meanwhile.
func (d daemon) start() (address string, stop func(), err error) {
	for range 3 {
		if address, stop, err = d.startOnce(); !errors.Is(err, errExited) {
			break
		}
	}
	return address, stop, err
}

func (d daemon) startOnce() (address string, stop func(), err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", nil, err
	}
	free := listener.Addr().(*net.TCPAddr)
	args, err := d.command(free.Port)
	if err := errors.Join(err, listener.Close()); err != nil {
		return "", nil, err
	}
	log, err := os.Create(filepath.Join(d.dir, "server.log"))
	if err != nil {
		return "", nil, err
	}
	ctx, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = d.dir, append(testenv.Environ(d.dir), d.env...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, diesWithParent()
	exited := make(chan struct{})
	var exit error
	go func() {
		runtime.LockOSThread() // the parent, to the kernel, is this thread
		exit = errors.Join(cmd.Run(), log.Close())
		close(exited)
	}()
	stop = func() { kill(); <-exited }
	if err = d.await(free.String(), exited); err != nil {
		stop()
		said, _ := os.ReadFile(log.Name())
		return "", nil, fmt.Errorf("starting %s: %w\n%s", args[0], errors.Join(err, exit), said)
	}
	return free.String(), stop, nil
}

func (d daemon) await(address string, exited <-chan struct{}) error {
	for deadline := time.Now().Add(2 * time.Minute); ; {
		select {
		case <-exited:
			return errExited
		case <-time.After(25 * time.Millisecond):
		}
		if err := d.ready(address); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func accepts(address string) error {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return err
	}
	return conn.Close()
}
