package hashing

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxEvidenceSize is the limit on a SHA256SUMS file, a signature or a key.
const MaxEvidenceSize = 1 << 20

// Line is one line of a SHA256SUMS file.
type Line struct {
	Digest Digest
	Name   string
}

// Sums is a parsed SHA256SUMS file, in file order.
type Sums []Line

// ParseSums reads lines of "HEX  NAME". Blank lines, CRLF and the "*" that
// sha256sum writes in binary mode are accepted. A name given two different
// digests is an error, since readers could disagree on which one counts.
func ParseSums(text []byte) (Sums, error) {
	if len(text) > MaxEvidenceSize {
		return nil, errors.New("SHA256SUMS is larger than the limit of 1 MiB")
	}
	if !utf8.Valid(text) {
		return nil, errors.New("SHA256SUMS is not UTF-8 text")
	}
	var sums Sums
	seen := map[string]Digest{}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		gap := strings.IndexAny(line, " \t")
		if gap < 0 {
			return nil, fmt.Errorf("SHA256SUMS line %d is not a SHA-256 and a file name", i+1)
		}
		digest, err := ParseDigest(line[:gap])
		if err != nil {
			return nil, fmt.Errorf("SHA256SUMS line %d: %w", i+1, err)
		}
		if digest.IsZero() {
			// No file has it, and callers read it as "any bytes will do".
			return nil, fmt.Errorf("SHA256SUMS line %d has zeros in place of a SHA-256", i+1)
		}
		name := strings.TrimPrefix(strings.TrimSpace(line[gap:]), "*")
		if first, repeated := seen[name]; repeated && first != digest {
			return nil, fmt.Errorf("SHA256SUMS line %d gives %q a second, different SHA-256", i+1, name)
		}
		seen[name] = digest
		sums = append(sums, Line{Digest: digest, Name: name})
	}
	if len(sums) == 0 {
		return nil, errors.New("SHA256SUMS is empty")
	}
	return sums, nil
}

// Lookup returns the digest on the line for exactly this file name.
func (s Sums) Lookup(name string) (Digest, bool) {
	for _, line := range s {
		if line.Name == name {
			return line.Digest, true
		}
	}
	return Digest{}, false
}

// Hashes returns every line as a zh: hash, sorted and unique, which is what a
// client locks when it installs from a registry.
func (s Sums) Hashes() []Hash {
	hashes := make([]Hash, len(s))
	for i, line := range s {
		hashes[i] = line.Digest.ZH()
	}
	slices.Sort(hashes)
	return slices.Compact(hashes)
}
