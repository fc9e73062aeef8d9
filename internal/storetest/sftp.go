package storetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
)

// SFTP runs StartSFTP's server until the test ends.
func SFTP(t testing.TB) *Server {
	t.Helper()
	return forTest(t, findSFTPServer(), StartSFTP)
}

// findSFTPServer looks where OpenSSH's packages put it, which is not on PATH.
func findSFTPServer() string {
	if sshd, err := exec.LookPath("sshd"); err == nil {
		for _, dir := range []string{"libexec", "libexec/openssh", "lib/openssh", "lib/ssh"} {
			if program, err := exec.LookPath(filepath.Join(filepath.Dir(sshd), "..", dir, "sftp-server")); err == nil {
				return program
			}
		}
	}
	return "sftp-server"
}

// StartSFTP is like StartSSHD, but speaks SSH in this process and leaves only SFTP
// to OpenSSH's sftp-server. It admits one new key, and runs nothing else.
func StartSFTP(dir string) (*Server, error) {
	keys, err := prepareSSH(dir)
	if err != nil {
		return nil, err
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), keys.client.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(keys.hostECDSA)
	config.AddHostKey(keys.hostEd25519)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() { serveSSH(ctx, conn, config, filepath.Join(dir, "files")) })
		}
	})
	return describeSSH(dir, "mirrorform", listener.Addr().String(), keys, func() {
		cancel()
		_ = listener.Close()
		running.Wait()
	})
}

// serveSSH serves a connection's first channel. The client sees any failure as its end.
func serveSSH(ctx context.Context, conn net.Conn, config *ssh.ServerConfig, home string) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, channels, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	offered, ok := <-channels
	if !ok {
		return
	}
	channel, requests, err := offered.Accept()
	if err != nil {
		return
	}
	go func() {
		for request := range requests {
			_ = request.Reply(request.Type == "subsystem", nil)
		}
	}()
	cmd := exec.CommandContext(ctx, findSFTPServer(), "-d", home)
	cmd.Stdout = channel
	stdin, err := cmd.StdinPipe() // its end also ends sftp-server, should this process be killed
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	_ = cmd.Run()
}
