// Package cliconfig reads what Terraform and OpenTofu read before they contact a
// registry: their CLI configuration, TF_TOKEN_ variables and netrc. These hold
// secrets, so no error of this package quotes a file or a helper's output.
package cliconfig

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Config is the merged configuration of both clients. The zero Config is an
// empty one. It is safe for concurrent use.
type Config struct {
	// Installation holds the methods of the provider_installation block, in
	// order. It is nil when there is no such block.
	Installation []Method
	// Warnings are about things that are named but missing, which the clients
	// pass over too.
	Warnings report.Problems

	// services has a nil URL for a host block without providers.v1.
	services map[provider.Host]*url.URL
	tokens   map[provider.Host]string
	logins   map[string]login
	helper   *helper

	mu      sync.Mutex
	answers map[provider.Host]*answer
}

// Method is one block inside provider_installation.
type Method struct {
	// Kind is the block's name: direct, filesystem_mirror, network_mirror or oci_mirror.
	Kind string
	// Location is the path or URL as written. A URL may hold credentials.
	Location         string
	Include, Exclude []string
	At               report.Position
}

// Load reads the file that TF_CLI_CONFIG_FILE names or, without that, the files
// that either client would find. Where two disagree, OpenTofu's main file wins
// over Terraform's, and the configuration folder over both. The error is a
// *report.Problem.
func Load() (*Config, error) {
	c := newConfig()
	files, folders := searchPaths()
	named := cmp.Or(os.Getenv("TF_CLI_CONFIG_FILE"), os.Getenv("TERRAFORM_CONFIG"))
	if named != "" {
		files = []string{named}
	} else {
		files = append(files, filesIn(folders)...)
	}
	for _, path := range files {
		text, err := readText(path)
		switch {
		case err == nil:
			if err := c.parse(path, text); err != nil {
				return nil, err
			}
		case !errors.Is(err, fs.ErrNotExist):
			return nil, unreadable(path, "the CLI configuration", err)
		case named != "":
			c.warn(report.Position{File: path}, "the CLI configuration file does not exist", "correct or unset TF_CLI_CONFIG_FILE")
		}
	}
	c.findHelper(folders)
	c.readTokenVariables()
	if err := c.readNetrc(); err != nil {
		return nil, err
	}
	return c, nil
}

func newConfig() *Config {
	return &Config{services: map[provider.Host]*url.URL{}, tokens: map[provider.Host]string{}}
}

// ProvidersURL reports whether a host block replaces discovery for host, and if
// so the base URL of its provider registry, which is nil if the block has none.
func (c *Config) ProvidersURL(host provider.Host) (u *url.URL, overridden bool) {
	u, overridden = c.services[host]
	if u != nil {
		u = new(*u)
	}
	return u, overridden
}

// searchPaths returns the main files and the configuration folders of both clients.
func searchPaths() (files, folders []string) {
	if runtime.GOOS == "windows" {
		data, err := os.UserConfigDir()
		if err != nil {
			return nil, nil
		}
		return []string{filepath.Join(data, "terraform.rc"), filepath.Join(data, "tofu.rc")}, []string{filepath.Join(data, "terraform.d")}
	}
	if home, err := os.UserHomeDir(); err == nil {
		files = []string{filepath.Join(home, ".terraformrc"), filepath.Join(home, ".tofurc")}
		folders = []string{filepath.Join(home, ".terraform.d")}
	}
	if xdg := os.Getenv("XDG_CONFIG_HOME"); xdg != "" {
		if !slices.ContainsFunc(files, exists) {
			files = []string{filepath.Join(xdg, "opentofu", "tofurc")}
		}
		if !slices.ContainsFunc(folders, exists) {
			folders = []string{filepath.Join(xdg, "opentofu")}
		}
	}
	return files, folders
}

func filesIn(folders []string) (files []string) {
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder) // most people have no such folder
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && strings.HasSuffix(strings.TrimSuffix(name, ".json"), ".tfrc") {
				files = append(files, filepath.Join(folder, name))
			}
		}
	}
	return files
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func readText(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	return text, err
}

func unreadable(path, what string, err error) error {
	return report.Errorf(report.Mistake, "make "+path+" a readable file, or remove it", "cannot read %s: %v", what, err)
}

func (c *Config) warn(at report.Position, message, remedy string) {
	c.Warnings = append(c.Warnings, report.Problem{Severity: report.Warning, At: at, Message: message, Remedy: remedy})
}
