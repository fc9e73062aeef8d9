package sftp

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/mirrorform/mirrorform/internal/report"
)

// The variables that replace the files in ~/.ssh.
const (
	keyVariable        = "MIRRORFORM_SSH_KEY_FILE"
	knownHostsVariable = "MIRRORFORM_SSH_KNOWN_HOSTS_FILE"
)

// login is who connects where, and with which files.
type login struct {
	user, address string
	agent         string
	keys          []string
	// keyNamed is set if the user chose the one key, which must then be usable.
	keyNamed   bool
	knownHosts []string
}

func loginFromEnvironment(user, address string) login {
	l := login{user: user, address: address, agent: os.Getenv("SSH_AUTH_SOCK")}
	if home, err := os.UserHomeDir(); err == nil {
		in := func(name string) string { return filepath.Join(home, ".ssh", name) }
		l.keys, l.knownHosts = []string{in("id_ed25519"), in("id_ecdsa"), in("id_rsa")}, []string{in("known_hosts")}
	}
	l.knownHosts = append(l.knownHosts, "/etc/ssh/ssh_known_hosts")
	if file := os.Getenv(keyVariable); file != "" {
		l.keys, l.keyNamed, l.agent = []string{file}, true, ""
	}
	if file := os.Getenv(knownHostsVariable); file != "" {
		l.knownHosts = []string{file}
	}
	return l
}

// handshake logs in over conn. Failures that another attempt would repeat are report.Problems.
func (l login) handshake(ctx context.Context, conn net.Conn) (*ssh.Client, error) {
	check, algorithms, err := l.hostKeys()
	if err != nil {
		return nil, err
	}
	signers, err := l.keyFiles()
	if err != nil {
		return nil, err
	}
	if l.agent != "" {
		if socket, err := new(net.Dialer).DialContext(ctx, "unix", l.agent); err == nil {
			defer socket.Close()
			held, _ := agent.NewClient(socket).Signers() // the files may do without the agent
			signers = append(held, signers...)
		}
	}
	sshConn, channels, requests, err := ssh.NewClientConn(conn, l.address, &ssh.ClientConfig{
		User: l.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(signers...)}, HostKeyCallback: check, HostKeyAlgorithms: algorithms,
	})
	if err != nil && (strings.Contains(err.Error(), "unable to authenticate") || strings.Contains(err.Error(), "authentication failures")) {
		return nil, report.Errorf(report.Failure, "add an authorized key to ssh-agent, or name its file in "+keyVariable,
			"%s accepted none of the %d keys at hand for the user %s", l.address, len(signers), l.user)
	} else if err != nil {
		return nil, err
	}
	return ssh.NewClient(sshConn, channels, requests), nil
}

func (l login) keyFiles() ([]ssh.Signer, error) {
	var signers []ssh.Signer
	for _, file := range l.keys {
		var signer ssh.Signer
		pem, err := os.ReadFile(file)
		if err == nil {
			signer, err = ssh.ParsePrivateKey(pem)
		}
		if err == nil {
			signers = append(signers, signer)
		} else if l.keyNamed {
			return nil, report.Errorf(report.Failure, "name a private key that has no passphrase, or unset the variable and use ssh-agent",
				"the key in %s is unusable: %v", keyVariable, withoutPath(err))
		}
	}
	return signers, nil
}

// withoutPath drops a file's name, which is the key itself if that was put in the variable.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// hostKeys returns the check of the server's key, and the kinds of key to ask it
// for: a server has several, and known_hosts often only one of them.
func (l login) hostKeys() (ssh.HostKeyCallback, []string, error) {
	files := slices.DeleteFunc(slices.Clone(l.knownHosts), func(file string) bool {
		_, err := os.Stat(file)
		return errors.Is(err, fs.ErrNotExist)
	})
	known, err := knownhosts.New(files...)
	if err != nil {
		return nil, nil, report.Errorf(report.Failure, "mend the file", "cannot read the known hosts: %v", err)
	}
	check := func(host string, address net.Addr, key ssh.PublicKey) error {
		if err := known(host, address, key); err != nil {
			return l.refuseHost(key, err)
		}
		return nil
	}
	nobody, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if err != nil {
		return nil, nil, err
	}
	var algorithms []string
	if mismatch, ok := errors.AsType[*knownhosts.KeyError](known(l.address, &net.TCPAddr{}, nobody)); ok {
		for _, want := range mismatch.Want {
			algorithms = append(algorithms, algorithmsFor(want)...)
		}
	}
	if algorithms != nil { // the rest follow, so that a changed kind of key is reported as a changed key
		algorithms = append(algorithms, ssh.SupportedAlgorithms().HostKeys...)
	}
	return check, algorithms, nil
}

func algorithmsFor(known knownhosts.KnownKey) []string {
	text, _ := os.ReadFile(known.Filename) // was just parsed; the library does not pass the line's marker on
	if lines := strings.Split(string(text), "\n"); known.Line <= len(lines) && strings.Contains(lines[known.Line-1], "@cert-authority") {
		return slices.DeleteFunc(ssh.SupportedAlgorithms().HostKeys, func(name string) bool { return !strings.Contains(name, "-cert-") })
	}
	if known.Key.Type() == ssh.KeyAlgoRSA {
		return []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}
	return []string{known.Key.Type()}
}

func (l login) refuseHost(key ssh.PublicKey, err error) error {
	offered := key.Type() + " " + ssh.FingerprintSHA256(key)
	mismatch, ok := errors.AsType[*knownhosts.KeyError](err)
	switch {
	case !ok:
		return report.Errorf(report.Failure, "ask the server's owner for its current host key", "the host key of %s (%s) is refused: %v", l.address, offered, err)
	case len(mismatch.Want) > 0:
		return report.Errorf(report.Failure, "someone may be intercepting the connection; replace that line only once the server's owner confirms the fingerprint",
			"the host key of %s (%s) is not the one in %s:%d", l.address, offered, mismatch.Want[0].Filename, mismatch.Want[0].Line)
	}
	host, port, _ := net.SplitHostPort(l.address)
	return report.Errorf(report.Failure,
		fmt.Sprintf("confirm the fingerprint with the server's owner, then add the output of `ssh-keyscan -p %s %s` to %s", port, host, l.knownHosts[0]),
		"the host key of %s (%s) is not known", l.address, offered)
}
