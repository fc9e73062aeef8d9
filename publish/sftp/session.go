package sftp

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

const (
	// cancelGrace is how long a cancelled operation may tidy up before its connection is cut.
	cancelGrace = 3 * time.Second
	// redialAfter spares every waiting operation its own wait for a server that is down.
	redialAfter = 30 * time.Second
)

// session is one SSH connection, which all operations share.
type session struct {
	*sftp.Client
	conn net.Conn
}

// connect returns the session, and opens one if there is none.
func (s *Store) connect(ctx context.Context) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session != nil {
		return s.session, nil
	}
	if time.Since(s.dialFailed) < redialAfter {
		return nil, s.dialErr
	}
	err := remote.Retry(ctx, isLost, func() (err error) {
		s.session, err = s.dial(ctx)
		return err
	})
	if err != nil && ctx.Err() == nil {
		s.dialErr, s.dialFailed = err, time.Now()
	}
	return s.session, err
}

func (s *Store) dial(ctx context.Context) (*session, error) {
	conn, err := remote.Dial(ctx, "tcp", s.login.address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var client *sftp.Client
	secure, err := s.login.handshake(ctx, conn)
	if err == nil {
		client, err = sftp.NewClient(secure)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	go keepAlive(secure)
	return &session{client, conn}, nil
}

// keepAlive keeps an idle connection from counting as silent. It waits for each
// reply, so a dead server still does.
func keepAlive(client *ssh.Client) {
	for err := error(nil); err == nil; {
		time.Sleep(remote.Silence / 4)
		_, _, err = client.SendRequest("keepalive@openssh.com", true, nil)
	}
}

func (s *Store) drop(old *session) error {
	err := old.conn.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session == old {
		s.session = nil
	}
	return err
}

// Close ends the connection, if there is one.
func (s *Store) Close() error {
	s.mu.Lock()
	current := s.session
	s.mu.Unlock()
	if current == nil {
		return nil
	}
	if err := s.drop(current); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

func isLost(err error) bool {
	_, isNetwork := errors.AsType[*net.OpError](err)
	return isNetwork || errors.Is(err, sftp.ErrSSHFxConnectionLost) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// do runs an operation, again on a new connection if its own is lost, and explains its failure.
func (s *Store) do(ctx context.Context, op remote.Op, run func(*session) error) error {
	connected := false
	passing := func(err error) bool { return connected && isLost(err) || errors.Is(err, errLockBroken) }
	err := remote.Retry(ctx, passing, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		current, err := s.connect(ctx)
		if connected = err == nil; !connected {
			return err
		}
		done := make(chan struct{})
		defer close(done)
		defer context.AfterFunc(ctx, func() {
			select {
			case <-done:
			case <-time.After(cancelGrace):
				_ = s.drop(current)
			}
		})()
		if err = run(current); isLost(err) {
			_ = s.drop(current)
		}
		return err
	})
	if err != nil {
		return s.explain(ctx, op, err)
	}
	return nil
}

func (s *Store) explain(ctx context.Context, op remote.Op, err error) error {
	if problem, ok := errors.AsType[*report.Problem](err); ok {
		return op.Fail(problem.Remedy, "%s", problem.Message)
	}
	_, refused := errors.AsType[*sftp.StatusError](err)
	switch {
	case errors.Is(err, mirror.ErrNotFound), errors.Is(err, mirror.ErrConflict):
		return op.Wrap(err)
	case errors.Is(err, remote.ErrMismatch):
		return op.Mismatch()
	case errors.Is(err, fs.ErrPermission) && !isLost(err):
		return op.Fail("let the user "+s.login.user+" "+string(op.Verb)+" files in "+s.path("")+" and the folders below it", "permission denied")
	case refused, errors.Is(err, fs.ErrNotExist):
		return op.Fail("check the location's path, and the server's free space, quota and log", "the server refused: %v", err)
	}
	return op.Unreachable(ctx, err)
}
