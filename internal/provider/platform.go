package provider

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// Platform is an operating system and architecture, written os_arch.
type Platform struct{ OS, Arch string }

var platformSyntax = regexp.MustCompile(`^[a-z0-9]{1,32}_[a-z0-9]{1,32}$`)

// ParsePlatform parses os_arch in any letter case. Platforms become file names,
// so only letters and digits are accepted.
func ParsePlatform(s string) (Platform, error) {
	lower := strings.ToLower(s)
	if !platformSyntax.MatchString(lower) {
		return Platform{}, fmt.Errorf("invalid platform %q: write OS_ARCH, such as linux_amd64", s)
	}
	os, arch, _ := strings.Cut(lower, "_")
	return Platform{OS: os, Arch: arch}, nil
}

// MustPlatform parses a platform that is known to be valid.
func MustPlatform(s string) Platform { return must(ParsePlatform(s)) }

func (p Platform) String() string { return p.OS + "_" + p.Arch }

// Compare orders platforms by name.
func (p Platform) Compare(q Platform) int {
	return cmp.Or(cmp.Compare(p.OS, q.OS), cmp.Compare(p.Arch, q.Arch))
}

// MarshalText implements encoding.TextMarshaler.
func (p Platform) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Platform) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePlatform(string(text))
	return err
}
