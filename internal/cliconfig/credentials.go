package cliconfig

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// helperTimeout leaves time to unlock a keychain, yet ends an unattended run.
const helperTimeout = 2 * time.Minute

// helper is a credentials_helper block.
type helper struct {
	name, executable string
	args             []string
	at               report.Position
}

// answer is the outcome of one run of the helper, once done is closed.
type answer struct {
	done  chan struct{}
	token string
	err   error
}

// Token returns the bearer token for host, or "" if there is none. It comes from
// a TF_TOKEN_ variable, else a credentials block, else the credentials helper,
// which runs at most once for each host.
func (c *Config) Token(ctx context.Context, host provider.Host) (string, error) {
	if token, ok := c.tokens[host]; ok || c.helper == nil {
		return token, nil
	}
	a := c.ask(ctx, host)
	select {
	case <-a.done:
		return a.token, a.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (c *Config) ask(ctx context.Context, host provider.Host) *answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a, ok := c.answers[host]; ok {
		return a
	}
	if c.answers == nil {
		c.answers = map[provider.Host]*answer{}
	}
	a := &answer{done: make(chan struct{})}
	c.answers[host] = a
	go func() {
		defer close(a.done)
		// The answer is shared, so the first caller giving up must not spoil it.
		a.token, a.err = c.helper.run(context.WithoutCancel(ctx), host)
	}()
	return a
}

func (h *helper) run(ctx context.Context, host provider.Host) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, h.executable, slices.Concat(h.args, []string{"get", string(host)})...)
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	var reply struct{ Token string }
	var why string
	switch {
	case ctx.Err() != nil:
		why = "gave no answer within " + helperTimeout.String()
	case err != nil:
		why = "failed (" + err.Error() + ")"
	case json.Unmarshal(output, &reply) != nil:
		why = `printed something other than {"token":"…"} or {}`
	default:
		return strings.TrimSpace(reply.Token), nil
	}
	return "", &report.Problem{
		Severity: report.Failure, At: h.at,
		Message: fmt.Sprintf("the credentials helper %q, asked about %s, %s", h.name, host.ForDisplay(), why),
		Remedy:  fmt.Sprintf("run %s with its args and `get %s` to see its output, which may hold a secret", h.executable, string(host)),
	}
}

// findHelper looks for terraform-credentials-NAME, or the newest
// terraform-credentials-NAME_vVERSION, among the plugins.
func (c *Config) findHelper(folders []string) {
	if c.helper == nil {
		return
	}
	if xdg := os.Getenv("XDG_DATA_HOME"); xdg != "" {
		folders = append(slices.Clip(folders), filepath.Join(xdg, "opentofu"))
	}
	want := "terraform-credentials-" + c.helper.name
	var newest provider.Version
	for _, folder := range folders {
		for _, sub := range []string{"", runtime.GOOS + "_" + runtime.GOARCH} {
			dir := filepath.Join(folder, "plugins", sub)
			entries, _ := os.ReadDir(dir) // an absent helper is reported below
			for _, entry := range entries {
				name, suffix, _ := strings.Cut(strings.TrimSuffix(entry.Name(), ".exe"), "_v")
				suffix, _, _ = strings.Cut(suffix, "_x")
				version, _ := provider.ParseVersion(suffix) // no version counts as the oldest
				if strings.EqualFold(name, want) && !entry.IsDir() && (c.helper.executable == "" || version.Compare(newest) > 0) {
					c.helper.executable, newest = filepath.Join(dir, entry.Name()), version
				}
			}
		}
	}
	if c.helper.executable == "" {
		c.warn(c.helper.at, "the credentials helper "+want+" is not installed", "put it in the plugins folder of .terraform.d, or remove the block")
		c.helper = nil
	}
}

func (c *Config) readTokenVariables() {
	for _, variable := range os.Environ() {
		name, token, _ := strings.Cut(variable, "=")
		name, ok := strings.CutPrefix(name, "TF_TOKEN_")
		// CI systems set a secret that a job may not read to the empty string.
		if token = strings.TrimSpace(token); !ok || token == "" {
			continue
		}
		name = strings.ReplaceAll(strings.ReplaceAll(name, "__", "-"), "_", ".")
		if host, err := provider.ParseHost(svchost.ForDisplay(name)); err == nil {
			c.tokens[host] = token
		}
	}
}
