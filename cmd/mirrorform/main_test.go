package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// beMirrorform in the environment makes the test binary run as the real command.
const beMirrorform = "MIRRORFORM_TEST_RUN_MAIN=1"

func TestMain(m *testing.M) {
	if name, value, _ := strings.Cut(beMirrorform, "="); os.Getenv(name) == value {
		main()
	}
	os.Exit(m.Run())
}

// world is one user's machine: a working directory, an empty home, and a registry on loopback
// that stands for both public ones. A request for any host off loopback fails the test.
type world struct {
	t         *testing.T
	dir, home string
	registry  *testregistry.Registry
	certFile  string
	// env is the command's whole environment, in which later entries win.
	env []string
	// cliConfig follows the registry's host blocks in the file that TF_CLI_CONFIG_FILE names.
	cliConfig string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{t: t, dir: t.TempDir(), home: t.TempDir(), registry: testregistry.Start(t, testregistry.Options{})}
	w.certFile = testenv.WriteFile(t, filepath.Join(w.home, "loopback.pem"), string(testregistry.CertPEM()))
	// Go sends everything but loopback to the proxy, so this one is a fence.
	fence := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		t.Errorf("the command tried to leave loopback for %s", r.Host)
		reply.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(fence.Close)
	w.env = append(testenv.Environ(w.home), beMirrorform, "GORACE=atexit_sleep_ms=0", "TMPDIR="+t.TempDir(),
		"HTTPS_PROXY="+fence.URL, "HTTP_PROXY="+fence.URL,
		"SSL_CERT_FILE="+w.certFile, "TF_CLI_CONFIG_FILE="+filepath.Join(w.home, "cli.tfrc"))
	return w
}

// setenv adds NAME=VALUE pairs to the command's environment.
func (w *world) setenv(pairs ...string) { w.env = append(w.env, pairs...) }

// path resolves a slash-separated path in the working directory.
func (w *world) path(rel string) string { return filepath.Join(w.dir, filepath.FromSlash(rel)) }

func (w *world) write(rel, content string) {
	w.t.Helper()
	testenv.WriteFile(w.t, w.path(rel), content)
}

func (w *world) read(rel string) string {
	w.t.Helper()
	data, err := os.ReadFile(w.path(rel))
	w.must(err)
	return string(data)
}

func (w *world) exists(rel string) bool {
	_, err := os.Lstat(w.path(rel))
	return err == nil
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// manifest writes mirror.yaml: two lines that ask for registry.terraform.io and for linux_amd64 and
// darwin_arm64, then rest.
func (w *world) manifest(rest string) {
	w.t.Helper()
	w.write("mirror.yaml", "registries: [registry.terraform.io]\nplatforms: [linux_amd64, darwin_arm64]\n"+strings.TrimPrefix(rest, "\n")+"\n")
}

// command prepares mirrorform, or a program such as a shell that goes on to run it. It is killed
// if it hangs or outlives the test.
func (w *world) command(program string, args ...string) *exec.Cmd {
	w.t.Helper()
	testenv.WriteFile(w.t, filepath.Join(w.home, "cli.tfrc"), w.registry.CLIConfig()+w.cliConfig)
	ctx, cancel := context.WithTimeout(w.t.Context(), 5*time.Minute)
	w.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.dir, w.env, 5*time.Second
	return cmd
}

// binary is the program that is mirrorform in the world's environment.
func (w *world) binary() string {
	w.t.Helper()
	path, err := os.Executable()
	w.must(err)
	return path
}

// run runs mirrorform to its end.
func (w *world) run(args ...string) *ran {
	w.t.Helper()
	return w.start(args...).wait()
}

// start runs mirrorform in the background.
func (w *world) start(args ...string) *running {
	w.t.Helper()
	return w.startCommand(w.command(w.binary(), args...))
}

func (w *world) startCommand(cmd *exec.Cmd) *running {
	w.t.Helper()
	p := &running{t: w.t, cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	w.must(cmd.Start())
	go func() {
		_ = cmd.Wait() // the exit code tells
		close(p.ended)
	}()
	w.t.Cleanup(func() { <-p.ended })
	return p
}

// running is a command under way. Its output may be read at any time.
type running struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr liveBuffer
	ended          chan struct{}
}

// signal sends os.Interrupt, os.Kill or any other signal, unless the command has ended.
func (p *running) signal(s os.Signal) *running {
	_ = p.cmd.Process.Signal(s)
	return p
}

// until waits for a condition, and fails the test if the command ends first.
func (p *running) until(what string, holds func() bool) {
	p.t.Helper()
	for !holds() {
		select {
		case <-p.ended:
			if !holds() {
				p.t.Fatalf("never saw %s: %s", what, p.wait())
			}
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (p *running) wait() *ran {
	p.t.Helper()
	<-p.ended
	r := &ran{t: p.t, args: p.cmd.Args[1:], stdout: p.stdout.String(), stderr: p.stderr.String(), code: p.cmd.ProcessState.ExitCode()}
	// A panic exits with 2, as bad usage does.
	if strings.Contains(r.stderr, "WARNING: DATA RACE") || strings.Contains(r.stderr, "\ngoroutine ") {
		p.t.Fatalf("the command crashed or raced: %.8000s", r)
	}
	return r
}

type liveBuffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *liveBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *liveBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

// ran is a command that has ended. Its checks chain: w.run("generate").exits(1).says("allow_unsigned").
type ran struct {
	t              *testing.T
	args           []string
	stdout, stderr string
	// code is -1 after a fatal signal.
	code int
}

func (r *ran) String() string {
	return "mirrorform " + strings.Join(r.args, " ") + "\n--- stdout\n" + cmp.Or(r.stdout, "\n") + "--- stderr\n" + r.stderr
}

// exits ends the test unless the exit code is this one.
func (r *ran) exits(code int) *ran {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("exit %d, want %d: %s", r.code, code, r)
	}
	return r
}

// says checks that each text is on stdout or stderr.
func (r *ran) says(texts ...string) *ran {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			r.t.Errorf("the output lacks %q: %s", text, r)
		}
	}
	return r
}

// omits checks that no text is on stdout or stderr.
func (r *ran) omits(texts ...string) *ran {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.stdout+r.stderr, text) {
			r.t.Errorf("the output has %q: %s", text, r)
		}
	}
	return r
}

// decodeJSON reads the stdout of a command that was given --json, which must hold nothing else.
func decodeJSON[T any](r *ran) T {
	r.t.Helper()
	var value T
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil {
		r.t.Fatalf("stdout is not JSON: %v: %s", err, r)
	}
	return value
}

// transferred is the --json result of generate, sync, publish or import.
func (r *ran) transferred() transfer.Result {
	r.t.Helper()
	return decodeJSON[transfer.Result](r)
}

// problems is the problems in any command's --json result.
func (r *ran) problems() report.Problems {
	r.t.Helper()
	return decodeJSON[struct{ Problems report.Problems }](r).Problems
}
