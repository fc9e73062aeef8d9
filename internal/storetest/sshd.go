package storetest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

const sshdConfig = `ListenAddress 127.0.0.1:%d
HostKey "%[2]s/host_ecdsa"
HostKey "%[2]s/host_ed25519"
AuthorizedKeysFile "%[2]s/authorized_keys"
PidFile none
StrictModes no
AuthenticationMethods publickey
PermitUserRC no
DisableForwarding yes
MaxStartups 100
Subsystem sftp internal-sftp
ForceCommand internal-sftp -d "%[2]s/files"
`

// SSHD runs StartSSHD's server until the test ends. Under root, sshd needs its
// account and /run/sshd; without them it counts as a missing tool.
func SSHD(t testing.TB) *Server {
	t.Helper()
	return forTest(t, "sshd", func(dir string) (*Server, error) {
		server, err := StartSSHD(dir)
		if err != nil && strings.Contains(strings.ToLower(err.Error()), "privilege separation") {
			t.Skipf("sshd is not set up for root on this machine, which .ci/run does: %v", err)
		}
		return server, err
	})
}

// StartSSHD starts the OpenSSH sshd on PATH for SFTP as the current user, with
// new keys and its files in dir. Each location is a folder in Dir that does not exist yet.
func StartSSHD(dir string) (*Server, error) {
	me, userErr := user.Current()
	sshd, pathErr := exec.LookPath("sshd") // it must be started by its full path
	keys, keyErr := prepareSSH(dir)
	if err := errors.Join(userErr, pathErr, keyErr); err != nil {
		return nil, err
	}
	address, stop, err := daemon{dir: dir, ready: accepts, command: func(port int) ([]string, error) {
		file := filepath.Join(dir, "sshd_config")
		return []string{sshd, "-D", "-e", "-f", file}, os.WriteFile(file, fmt.Appendf(nil, sshdConfig, port, dir), 0o600)
	}}.start()
	if err != nil {
		return nil, err
	}
	return describeSSH(dir, me.Username, address, keys, stop)
}

// sshKeys are a server's two host keys and its client's key.
type sshKeys struct{ hostECDSA, hostEd25519, client ssh.Signer }

// prepareSSH writes new keys to dir, and makes the folder to serve.
func prepareSSH(dir string) (keys sshKeys, err error) {
	write := func(name string, key crypto.Signer) ssh.Signer {
		signer, signerErr := ssh.NewSignerFromSigner(key)
		block, blockErr := ssh.MarshalPrivateKey(key, "")
		if err = errors.Join(err, signerErr, blockErr); err == nil {
			err = os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600)
		}
		return signer
	}
	other, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keys, err
	}
	if keys = (sshKeys{write("host_ecdsa", other), write("host_ed25519", newEd25519()), write("client", newEd25519())}); err != nil {
		return keys, err
	}
	return keys, errors.Join(os.MkdirAll(filepath.Join(dir, "files"), 0o755),
		os.WriteFile(filepath.Join(dir, "authorized_keys"), ssh.MarshalAuthorizedKey(keys.client.PublicKey()), 0o600))
}

// describeSSH lets the client know only one of the two host keys, as is common.
func describeSSH(dir, username, address string, keys sshKeys, stop func()) (*Server, error) {
	known, files := filepath.Join(dir, "known_hosts"), filepath.Join(dir, "files")
	if err := os.WriteFile(known, []byte(knownhosts.Line([]string{address}, keys.hostEd25519.PublicKey())+"\n"), 0o600); err != nil {
		stop()
		return nil, err
	}
	at := func(path string) string {
		return (&url.URL{Scheme: "sftp", User: url.User(username), Host: address, Path: filepath.ToSlash(path)}).String()
	}
	return &Server{
		URL: at(""), Dir: files, Close: stop,
		Env:    []string{"MIRRORFORM_SSH_KEY_FILE=" + filepath.Join(dir, "client"), "MIRRORFORM_SSH_KNOWN_HOSTS_FILE=" + known, "SSH_AUTH_SOCK="},
		Create: func(name string) (string, error) { return at(filepath.Join(files, name)), nil },
	}, nil
}

func newEd25519() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil) // the system's randomness does not fail
	return key
}
