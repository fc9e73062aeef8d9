package sftp

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

func open(t *testing.T, location string) *Store {
	t.Helper()
	store, err := Open(config.Target{URL: location})
	return storetest.Ready(t, store, err).(*Store)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func put(t *testing.T, store *Store, key, text string) {
	t.Helper()
	if err := store.Put(t.Context(), key, mirror.Bytes([]byte(text)), mirror.Condition{}); err != nil {
		t.Fatal(err)
	}
}

func conform(t *testing.T, server *storetest.Server) {
	server.Setenv(t)
	storetest.Run(t, storetest.Subject{New: func(t *testing.T) storetest.Opener {
		location := server.Location(t)
		return func() mirror.Store { return open(t, location) }
	}})
}

func TestSSHD(t *testing.T) { conform(t, storetest.SSHD(t)) }

func TestSFTPServer(t *testing.T) {
	server := storetest.SFTP(t)
	conform(t, server)

	t.Run("AStalledHolderIsFencedOut", func(t *testing.T) {
		location := server.Location(t)
		stalled, waiter := open(t, location), open(t, location)
		waiter.patience = 200 * time.Millisecond
		d := newDraft(must(stalled.connect(t.Context())), stalled.path(remote.WorkDir))
		if err := errors.Join(d.upload(t.Context(), mirror.Bytes([]byte("late"))), d.lock(t.Context(), stalled.lockPath("a.json"), time.Hour)); err != nil {
			t.Fatal(err)
		}
		put(t, waiter, "a.json", "winner")
		if err := d.commit(stalled.path("a.json")); !errors.Is(err, errLockBroken) {
			t.Errorf("the stalled holder's commit = %v", err)
		}
		if got := must(os.ReadFile(waiter.path("a.json"))); string(got) != "winner" {
			t.Errorf("the file holds %q", got)
		}
		if left := must(os.ReadDir(waiter.path(remote.WorkDir))); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})

	t.Run("OldDraftsAreSwept", func(t *testing.T) {
		killed := open(t, server.URL+"/~/swept")
		abandon := func() string {
			d := newDraft(must(killed.connect(t.Context())), killed.path(remote.WorkDir))
			if err := d.upload(t.Context(), mirror.Bytes(nil)); err != nil {
				t.Fatal(err)
			}
			return filepath.Join(server.Dir, d.file())
		}
		old, recent := abandon(), abandon()
		if err := os.Chtimes(filepath.Dir(old), time.Time{}, time.Now().Add(-25*time.Hour)); err != nil {
			t.Fatal(err)
		}
		open(t, server.URL+"/~/swept")
		if _, err := os.Stat(old); err == nil {
			t.Error("the old draft is still there")
		}
		must(os.Stat(recent))
	})

	t.Run("LostConnections", func(t *testing.T) {
		store := open(t, server.Location(t))
		text := storetest.Noise(1, 12<<20)
		cut := func() { _ = must(store.connect(t.Context())).conn.Close() }
		cut()
		put(t, store, "a.zip", text)
		object := must(store.Get(t.Context(), "a.zip"))
		defer object.Body.Close()
		start := must(io.ReadAll(io.LimitReader(object.Body, 100_000)))
		cut()
		if rest, err := io.ReadAll(object.Body); err != nil || string(start)+string(rest) != text {
			t.Errorf("read %d bytes of %d: %v", len(start)+len(rest), len(text), err)
		}
	})

	t.Run("Logins", func(t *testing.T) { testLogins(t, server) })
}

func testLogins(t *testing.T, server *storetest.Server) {
	try := func(change func(*login)) error {
		store := must(Open(config.Target{URL: server.Location(t)}))
		defer store.Close()
		change(&store.login)
		return store.Probe(t.Context())
	}
	dir, keyFile := t.TempDir(), os.Getenv(keyVariable)
	pem := must(os.ReadFile(keyFile))
	knowing := func(text string) func(*login) {
		return func(l *login) { l.knownHosts = []string{testenv.WriteFile(t, filepath.Join(dir, "known"), text)} }
	}
	known := string(must(os.ReadFile(os.Getenv(knownHostsVariable))))
	host, _, _ := strings.Cut(known, " ")
	another := string(ssh.MarshalAuthorizedKey(must(ssh.ParsePrivateKey(pem)).PublicKey()))

	storetest.WantProblem(t, try(func(l *login) { l.knownHosts = []string{filepath.Join(dir, "none")} }), "is not known", "ssh-keyscan -p")
	storetest.WantProblem(t, try(knowing(host+" "+another)), "is not the one in", "confirms the fingerprint")
	storetest.WantProblem(t, try(knowing("@revoked "+known+known)), "is refused", "current host key")
	storetest.WantProblem(t, try(func(l *login) { l.keys = nil }), "accepted none of the 0 keys", keyVariable)
	err := try(func(l *login) { l.keys = []string{string(pem)} })
	if storetest.WantProblem(t, err, "is unusable", "ssh-agent"); strings.Contains(err.Error(), "PRIVATE KEY") {
		t.Errorf("the key is in %q", err)
	}

	keyring := agent.NewKeyring()
	if err := keyring.Add(agent.AddedKey{PrivateKey: must(ssh.ParseRawPrivateKey(pem))}); err != nil {
		t.Fatal(err)
	}
	socket := must(net.Listen("unix", filepath.Join(dir, "a")))
	defer socket.Close()
	go func() {
		if conn, err := socket.Accept(); err == nil {
			_ = agent.ServeAgent(keyring, conn)
		}
	}()
	if err := try(func(l *login) { l.keys, l.agent = nil, socket.Addr().String() }); err != nil {
		t.Errorf("with an agent: %v", err)
	}
}

func TestBadLocations(t *testing.T) {
	for _, location := range []string{"sftp://me:hunter2@host/srv", "sftp://me@host", "sftp://me@host:srv/mirror", "sftp://me@host/srv?hunter2"} {
		_, err := Open(config.Target{URL: location})
		if storetest.WantProblem(t, err, "location", "sftp://USER@HOST/"); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the secret is in %q", err)
		}
	}
}

func TestPermissionDenied(t *testing.T) {
	store := must(Open(config.Target{URL: "sftp://deploy@host/srv/mirror"}))
	err := store.explain(t.Context(), remote.Op{Verb: remote.Write, Key: "a.zip"}, &fs.PathError{Err: fs.ErrPermission})
	storetest.WantProblem(t, err, "cannot write a.zip: permission denied", "let the user deploy write files in /srv/mirror")
}
