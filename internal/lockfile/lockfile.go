// Package lockfile reads and writes .terraform.lock.hcl, byte for byte as
// Terraform and OpenTofu do.
package lockfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
)

// Name is the lock file's name in a root module, for both clients.
const Name = ".terraform.lock.hcl"

// File is the content of a lock file.
type File struct {
	// Client is the command that the header names: "terraform" or "tofu". It is
	// empty if there is no such header, and is then written as "terraform".
	Client string
	// Entries has no address twice.
	Entries []Entry
}

// Entry is one provider block.
type Entry struct {
	Address    provider.Address
	Version    provider.Version
	Constraint provider.Constraint
	Hashes     []hashing.Hash
	// Line is where the block starts, if it was read from a file.
	Line int
}

// Find returns the entry for a provider.
func (f *File) Find(address provider.Address) (Entry, bool) {
	i := slices.IndexFunc(f.Entries, func(e Entry) bool { return e.Address == address })
	if i < 0 {
		return Entry{}, false
	}
	return f.Entries[i], true
}

const (
	headerStart = `# This file is maintained automatically by "`
	headerEnd   = " init\".\n# Manual edits may be lost in future updates.\n"
)

// Bytes is the file as a client writes it, with blocks and hashes in order.
func (f *File) Bytes() []byte {
	var b bytes.Buffer
	client := f.Client
	if client == "" {
		client = "terraform"
	}
	b.WriteString(headerStart + client + headerEnd)
	byAddress := func(a, b Entry) int { return a.Address.Compare(b.Address) }
	for _, e := range slices.SortedFunc(slices.Values(f.Entries), byAddress) {
		b.WriteString("\nprovider " + quote(e.Address.String()) + " {\n")
		if constraint := e.Constraint.String(); constraint == "" {
			b.WriteString("  version = " + quote(e.Version.String()) + "\n")
		} else {
			b.WriteString("  version     = " + quote(e.Version.String()) + "\n  constraints = " + quote(constraint) + "\n")
		}
		if len(e.Hashes) > 0 {
			b.WriteString("  hashes = [\n")
			for _, h := range slices.Compact(slices.Sorted(slices.Values(e.Hashes))) {
				b.WriteString("    " + quote(string(h)) + ",\n")
			}
			b.WriteString("  ]\n")
		}
		b.WriteString("}\n")
	}
	return b.Bytes()
}

// quote makes an HCL string. Hashes come from outside and may hold anything.
func quote(s string) string {
	if isPlain(s) {
		return `"` + s + `"`
	}
	return string(hclwrite.TokensForValue(cty.StringVal(s)).Bytes())
}

// isPlain reports whether s stands for itself between quotes.
func isPlain(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool {
		return r < ' ' || r > '~' || r == '"' || r == '\\' || r == '$' || r == '%'
	})
}

// Write replaces the file at path in one step, keeping its permissions: a
// reader, or a crash, finds the old content or the new and never a part.
func (f *File) Write(path string) error {
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	temp, err := os.CreateTemp(filepath.Dir(path), Name+".*.tmp")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	_, err = temp.Write(f.Bytes())
	if err = errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
