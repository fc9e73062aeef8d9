package provider

import (
	"fmt"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
)

const wildcard = "*"

// Pattern matches addresses, like an include or exclude entry of a client's
// provider_installation block.
type Pattern struct{ host, namespace, typ string }

// ParsePattern parses [HOST/]NAMESPACE/TYPE, where "*" replaces a whole segment
// and every later one. A pattern with no host covers only defaultHost; if that
// is empty the error is ErrShortAddress.
func ParsePattern(s string, defaultHost Host) (Pattern, error) {
	parts := strings.Split(s, "/")
	if len(parts) < 2 || len(parts) > 3 {
		return Pattern{}, fmt.Errorf("invalid pattern %q: write HOST/NAMESPACE/TYPE, with * for any", s)
	}
	first := slices.Index(parts, wildcard)
	if first >= 0 && slices.ContainsFunc(parts[first:], func(p string) bool { return p != wildcard }) {
		return Pattern{}, fmt.Errorf("invalid pattern %q: every segment after a * must be * too", s)
	}
	p := Pattern{host: string(defaultHost)}
	var err error
	if len(parts) == 3 {
		p.host, err = segment(parts[0], func(h string) (string, error) {
			host, err := ParseHost(h)
			return string(host), err
		})
	}
	if err == nil {
		p.namespace, err = segment(parts[len(parts)-2], tfaddr.ParseProviderNamespace)
	}
	if err == nil {
		p.typ, err = segment(parts[len(parts)-1], tfaddr.ParseProviderPart)
	}
	if err != nil {
		return Pattern{}, fmt.Errorf("invalid pattern %q (a * stands for a whole segment): %w", s, err)
	}
	if p.host == "" {
		return Pattern{}, fmt.Errorf("%q: %w", s, ErrShortAddress)
	}
	return p, nil
}

// ParseSelector parses a pattern given on a command line, where a pattern with
// no host means that namespace and type on every host.
func ParseSelector(s string) (Pattern, error) { return ParsePattern(s, wildcard) }

func segment(s string, parse func(string) (string, error)) (string, error) {
	if s == wildcard {
		return s, nil
	}
	return parse(s)
}

// Matches reports whether the pattern covers a.
func (p Pattern) Matches(a Address) bool {
	covers := func(pattern, name string) bool { return pattern == wildcard || pattern == name }
	return covers(p.host, string(a.Host)) && covers(p.namespace, a.Namespace) && covers(p.typ, a.Type)
}

func (p Pattern) String() string {
	return Address{Host: Host(p.host), Namespace: p.namespace, Type: p.typ}.String()
}

// Filter is a pair of include and exclude lists. The zero Filter matches all.
type Filter struct{ Include, Exclude []Pattern }

// Matches applies the clients' rule: exclude wins, and no include means everything.
func (f Filter) Matches(a Address) bool {
	covers := func(p Pattern) bool { return p.Matches(a) }
	return !slices.ContainsFunc(f.Exclude, covers) && (len(f.Include) == 0 || slices.ContainsFunc(f.Include, covers))
}

// Named returns the addresses that the include list spells out in full.
func (f Filter) Named() (addresses []Address) {
	for _, p := range f.Include {
		if !slices.Contains([]string{p.host, p.namespace, p.typ}, wildcard) {
			addresses = append(addresses, Address{Host: Host(p.host), Namespace: p.namespace, Type: p.typ})
		}
	}
	return addresses
}

// Unmatched returns the include patterns that cover none of the addresses.
func (f Filter) Unmatched(addresses []Address) []Pattern {
	return slices.DeleteFunc(slices.Clone(f.Include), func(p Pattern) bool { return slices.ContainsFunc(addresses, p.Matches) })
}
