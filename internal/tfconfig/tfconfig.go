// Package tfconfig finds the providers that a root module requires, by the rules
// of Terraform and OpenTofu, without running either. It reads files only, so it
// also says what it could not see.
package tfconfig

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Client is a client's command. The two read different files, and give a short
// address different hosts.
type Client string

// The clients.
const (
	Terraform Client = "terraform"
	OpenTofu  Client = "tofu"
)

// ParseClient parses the value of a --client flag, where "" is no choice.
func ParseClient(s string) (Client, error) {
	switch name := Client(strings.ToLower(strings.TrimSpace(s))); name {
	case "", Terraform, OpenTofu:
		return name, nil
	case "opentofu":
		return OpenTofu, nil
	}
	return "", report.Errorf(report.Mistake, "write --client terraform or --client tofu", "unknown client %q", s)
}

// Host is the registry that a short address stands for.
func (c Client) Host() provider.Host {
	if c == OpenTofu {
		return provider.OpenTofuHost
	}
	return provider.TerraformHost
}

// Requirement is one provider that a root module needs.
type Requirement struct {
	Address provider.Address
	// Constraint joins those of all modules.
	Constraint provider.Constraint
	// Short means that the address has its host from the client.
	Short bool
	// Implied means that no required_providers entry gives the source.
	Implied bool
	// At is the first place that needs the provider.
	At report.Position
}

// Result is what a root module requires.
type Result struct {
	// Providers is sorted by address, and leaves out the built-in provider.
	Providers []Requirement
	// Unseen has a warning for each module, or other code, that could not be
	// read. That code may require more providers and add constraints.
	Unseen report.Problems
	// HiddenState means that the state is not in a local file that can be read.
	// It may need providers that the code no longer names.
	HiddenState bool
}

// Finder reads each file and module once, however many root modules share it.
// The zero Finder is ready, and safe for concurrent use.
type Finder struct {
	files   parallel.Memo[string, *file]
	folders parallel.Memo[string, *folder]
	modules parallel.Memo[moduleKey, *module]
	units   parallel.Memo[string, *unit]
}

type moduleKey struct {
	dir    string
	client Client
}

// Requirements reads the root module or Terragrunt unit in dir, with its child
// modules, tests and local state. Code that a client would refuse gives a
// *report.Problem with the file and line.
func (f *Finder) Requirements(dir string, client Client) (*Result, error) {
	w := &walk{finder: f, client: client, required: map[provider.Address]Requirement{}, done: map[string]bool{}}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, unreadable(err)
	}
	w.root = dir
	folder, err := f.folder(dir)
	if err != nil {
		return nil, err
	}
	if folder.unit != "" {
		err = w.unit(folder)
	} else {
		err = w.rootModule(dir)
	}
	if err != nil {
		return nil, err
	}
	w.result.Providers = slices.SortedFunc(maps.Values(w.required), func(a, b Requirement) int { return a.Address.Compare(b.Address) })
	return &w.result, nil
}

func mistake(at report.Position, remedy, format string, args ...any) error {
	return &report.Problem{Severity: report.Mistake, At: at, Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

func unreadable(err error) error {
	return report.Errorf(report.Mistake, "check the path and its permissions", "cannot read the Terraform code: %v", err)
}
