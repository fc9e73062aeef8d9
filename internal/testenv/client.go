package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Environ returns a whole environment for a child process that lives in home: of the caller's
// variables only those that locate programs survive, and update checks and metadata probes are off.
func Environ(home string) []string {
	env := []string{
		"HOME=" + home,
		"USERPROFILE=" + home,
		"APPDATA=" + home,
		"CHECKPOINT_DISABLE=1",
		"AWS_EC2_METADATA_DISABLED=true",
		"TF_IN_AUTOMATION=1",
		"TF_INPUT=0",
		"NO_COLOR=1",
	}
	for _, name := range []string{"PATH", "SYSTEMROOT", "TMPDIR", "TEMP"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// ClientKind is one of the two real clients.
type ClientKind struct {
	// Name is the program's name.
	Name string
	// Registry is the host that it gives a short provider address.
	Registry string
}

// The real clients.
var (
	Terraform = ClientKind{Name: "terraform", Registry: "registry.terraform.io"}
	OpenTofu  = ClientKind{Name: "tofu", Registry: "registry.opentofu.org"}
)

// EachClient runs test as a parallel subtest for Terraform and for OpenTofu.
func EachClient(t *testing.T, test func(t *testing.T, kind ClientKind)) {
	t.Helper()
	for _, kind := range []ClientKind{Terraform, OpenTofu} {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			test(t, kind)
		})
	}
}

// Client runs a real client with an empty home.
type Client struct {
	// Dir is the working directory, at first an empty one.
	Dir string
	// Env is the whole environment. Later entries win.
	Env []string

	t    testing.TB
	path string
}

// NewClient prepares a client whose only CLI configuration is cliConfig, which must keep it on
// loopback with host or provider_installation blocks. It trusts the PEM certificates in certFile,
// if that is not empty.
func NewClient(t testing.TB, kind ClientKind, cliConfig, certFile string) *Client {
	t.Helper()
	path := Tool(t, kind.Name)
	home := t.TempDir()
	env := append(Environ(home),
		"TF_CLI_CONFIG_FILE="+WriteFile(t, filepath.Join(home, "cli.tfrc"), cliConfig),
		"TF_CLI_ARGS_init=-no-color", "TF_CLI_ARGS_plan=-no-color", "TF_CLI_ARGS_apply=-no-color",
		// A loaded machine can outlast the default of ten seconds.
		"TF_REGISTRY_CLIENT_TIMEOUT=120")
	if certFile != "" {
		env = append(env, "SSL_CERT_FILE="+certFile)
	}
	return &Client{Dir: t.TempDir(), Env: env, t: t, path: path}
}

// WriteFile writes a file under the working directory.
func (c *Client) WriteFile(rel, content string) {
	c.t.Helper()
	WriteFile(c.t, filepath.Join(c.Dir, filepath.FromSlash(rel)), content)
}

// Try runs the client and returns its combined output.
func (c *Client) Try(args ...string) (string, error) {
	cmd := exec.CommandContext(c.t.Context(), c.path, args...)
	cmd.Dir, cmd.Env = c.Dir, c.Env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// Run is [Client.Try] that fails the test if the client fails.
func (c *Client) Run(args ...string) string {
	c.t.Helper()
	out, err := c.Try(args...)
	if err != nil {
		c.t.Fatalf("%s %q: %v\n%s", filepath.Base(c.path), args, err, out)
	}
	return out
}

// NetworkMirrorConfig is a CLI configuration that installs only from the mirror at url, which
// ends in a slash.
func NetworkMirrorConfig(url string) string {
	return fmt.Sprintf("provider_installation {\n  network_mirror {\n    url = %q\n  }\n}\n", url)
}

// FilesystemMirrorConfig is a CLI configuration that installs only from the folder dir.
func FilesystemMirrorConfig(dir string) string {
	return fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", dir)
}

// RequireProvider is a root module that requires one provider under the given local name.
func RequireProvider(name, source, constraint string) string {
	return fmt.Sprintf("terraform {\n  required_providers {\n    %s = {\n      source  = %q\n      version = %q\n    }\n  }\n}\n",
		name, source, constraint)
}
