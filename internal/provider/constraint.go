package provider

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// operator values are in the order in which a lock file sorts them.
type operator int

const (
	opGreater operator = iota
	opAtLeast
	opExact
	opSameMinor // "~>" with three numbers
	opSameMajor // "~>" with one or two
	opAtMost
	opLess
	opNot
)

var operators = map[string]operator{
	">": opGreater, ">=": opAtLeast, "": opExact, "=": opExact, "~>": opSameMajor, "<=": opAtMost, "<": opLess, "!=": opNot,
}

type term struct {
	op    operator
	bound Version
}

// Constraint selects versions exactly as the clients do, which differs from
// go-version's constraints in prereleases, metadata and "~> 1". The zero
// Constraint allows every final release.
type Constraint struct{ terms []term }

// ParseConstraint parses comma-separated terms. Spaces around operators and
// commas do not matter, and the empty string is the zero Constraint.
func ParseConstraint(s string) (Constraint, error) {
	var c Constraint
	s = strings.TrimSuffix(strings.TrimSpace(s), ",")
	if s == "" {
		return c, nil
	}
	for text := range strings.SplitSeq(s, ",") {
		t, err := parseTerm(strings.TrimSpace(text))
		if err != nil {
			return Constraint{}, fmt.Errorf("invalid constraint %q: %w", s, err)
		}
		c.terms = append(c.terms, t)
	}
	return c.And(Constraint{}), nil
}

// MustConstraint parses a constraint that is known to be valid.
func MustConstraint(s string) Constraint { return must(ParseConstraint(s)) }

// Exactly is the constraint that allows only v.
func Exactly(v Version) Constraint { return Constraint{terms: []term{{opExact, v}}} }

func parseTerm(s string) (term, error) {
	rest := strings.TrimLeft(s, "<>=!~^")
	sign, rest := s[:len(s)-len(rest)], strings.TrimSpace(rest)
	op, ok := operators[sign]
	switch {
	case !ok:
		return term{}, fmt.Errorf("unknown operator %q: use =, !=, >, >=, <, <= or ~>", sign)
	case strings.Contains(rest, "||"):
		return term{}, fmt.Errorf("clients have no \"||\": give each alternative in %q as a constraint of its own", s)
	case strings.ContainsAny(rest, " \t"):
		return term{}, fmt.Errorf("put a comma between the terms of %q", s)
	}
	numbers := rest[:strings.IndexAny(rest+"-", "-+")]
	if strings.Contains(numbers, "*") || strings.Contains(strings.ToLower(numbers), ".x") {
		return term{}, fmt.Errorf("clients have no wildcards as in %q: write \"~> 1.2.0\" for 1.2.x and \"~> 1.0\" for 1.x", s)
	}
	bound, err := ParseVersion(rest)
	if op == opSameMajor && strings.Count(numbers, ".") == 2 {
		op = opSameMinor
	}
	return term{op, bound}, err
}

// And is the constraint that both c and d must meet.
func (c Constraint) And(d Constraint) Constraint {
	terms := slices.Concat(c.terms, d.terms)
	slices.SortFunc(terms, func(a, b term) int { return cmp.Or(a.bound.Compare(b.bound), cmp.Compare(a.op, b.op)) })
	return Constraint{terms: slices.Compact(terms)}
}

// Allows reports whether a client could select v. A prerelease is allowed only
// when an exact term names it, and 0.0.0 never is.
func (c Constraint) Allows(v Version) bool {
	if v == (Version{}) {
		return false
	}
	if _, exact := c.Exact(); v.Pre != "" && !exact {
		return false
	}
	return !slices.ContainsFunc(c.terms, func(t term) bool { return !t.admits(v) })
}

// Exact returns the one version that c can allow, if a term names one.
func (c Constraint) Exact() (Version, bool) {
	for _, t := range c.terms {
		if t.op == opExact {
			return t.bound, true
		}
	}
	return Version{}, false
}

func (t term) admits(v Version) bool {
	order := v.precedence(t.bound)
	switch t.op {
	case opExact:
		return v == t.bound
	case opNot:
		return v != t.bound
	case opGreater:
		return order > 0
	case opAtLeast:
		return order >= 0
	case opLess:
		return order < 0
	case opAtMost:
		return order <= 0
	// "~>" admits its own series, and the prereleases that open the next one.
	case opSameMinor:
		return order >= 0 && (v.Major == t.bound.Major && v.Minor == t.bound.Minor || v.precedence(Version{Major: t.bound.Major, Minor: t.bound.Minor + 1}) < 0)
	default:
		return order >= 0 && (v.Major == t.bound.Major || v.precedence(Version{Major: t.bound.Major + 1}) < 0)
	}
}

// String is the normalised form that lock files hold; "" for the zero Constraint.
func (c Constraint) String() string {
	signs := [...]string{"> ", ">= ", "", "~> ", "~> ", "<= ", "< ", "!= "}
	texts := make([]string, len(c.terms))
	for i, t := range c.terms {
		if t.op == opSameMajor {
			texts[i] = fmt.Sprintf("~> %d.%d%s", t.bound.Major, t.bound.Minor, t.bound.suffix())
		} else {
			texts[i] = signs[t.op] + t.bound.String()
		}
	}
	return strings.Join(texts, ", ")
}
