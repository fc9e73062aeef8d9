package provider

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	goversion "github.com/hashicorp/go-version"
)

// Version is a provider version. It is comparable, so it can key a map; two
// versions that differ only in Meta are different versions.
type Version struct {
	Major, Minor, Patch int64
	// Pre is the prerelease and Meta the build metadata, in their given case.
	Pre, Meta string
}

// maxVersionLength keeps the file names made from a version within what file
// systems accept.
const maxVersionLength = 100

// versionSyntax is the part of go-version's syntax that the clients accept too.
var versionSyntax = regexp.MustCompile(`^\d+(\.\d+){0,2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$`)

// ParseVersion parses a version as the clients do: missing numbers are zero,
// and a "v" prefix or a fourth number is an error.
func ParseVersion(s string) (Version, error) {
	// The numbers left out count, or a version could be stored and not read back.
	missing := max(0, 2-strings.Count(s[:strings.IndexAny(s+"-", "-+")], "."))
	if len(s)+missing*len(".0") > maxVersionLength {
		return Version{}, fmt.Errorf("invalid version %.20q…: longer than %d characters", s, maxVersionLength)
	}
	if !versionSyntax.MatchString(s) {
		if bare := strings.TrimLeft(s, "vV"); versionSyntax.MatchString(bare) {
			return Version{}, fmt.Errorf("invalid version %q: clients refuse a \"v\" prefix, so write %s", s, bare)
		}
		return Version{}, fmt.Errorf("invalid version %q: write up to three numbers, such as 1.2.3 or 1.2.3-rc1", s)
	}
	parsed, err := goversion.NewSemver(s)
	if err != nil {
		return Version{}, fmt.Errorf("invalid version %q: %w", s, err)
	}
	n := parsed.Segments64()
	return Version{Major: n[0], Minor: n[1], Patch: n[2], Pre: parsed.Prerelease(), Meta: parsed.Metadata()}, nil
}

// MustVersion parses a version that is known to be valid.
func MustVersion(s string) Version { return must(ParseVersion(s)) }

// String is the normalised form: three numbers with no leading zeros.
func (v Version) String() string {
	return strconv.FormatInt(v.Major, 10) + "." + strconv.FormatInt(v.Minor, 10) + "." + strconv.FormatInt(v.Patch, 10) + v.suffix()
}

func (v Version) suffix() string {
	var s string
	if v.Pre != "" {
		s = "-" + v.Pre
	}
	if v.Meta != "" {
		s += "+" + v.Meta
	}
	return s
}

// Compare orders versions oldest first. Metadata only breaks ties.
func (v Version) Compare(w Version) int { return cmp.Or(v.precedence(w), cmp.Compare(v.Meta, w.Meta)) }

// NewestFirst orders versions for slices.SortFunc.
func NewestFirst(v, w Version) int { return w.Compare(v) }

// precedence is the clients' order, which ignores metadata.
func (v Version) precedence(w Version) int {
	if c := cmp.Or(cmp.Compare(v.Major, w.Major), cmp.Compare(v.Minor, w.Minor), cmp.Compare(v.Patch, w.Patch)); c != 0 {
		return c
	}
	switch {
	case v.Pre == w.Pre:
		return 0
	case v.Pre == "":
		return 1
	case w.Pre == "":
		return -1
	}
	return comparePrerelease(v.Pre, w.Pre)
}

// comparePrerelease departs from SemVer as the clients do: the side that is on
// its last part while the other has more is lower, whatever the parts say.
func comparePrerelease(a, b string) int {
	for {
		partA, restA, moreA := strings.Cut(a, ".")
		partB, restB, moreB := strings.Cut(b, ".")
		switch {
		case moreB && !moreA:
			return -1
		case moreA && !moreB:
			return 1
		case partA != partB || !moreA:
			return comparePart(partA, partB)
		}
		a, b = restA, restB
	}
}

func comparePart(a, b string) int {
	numeric := func(s string) bool { return strings.Trim(s, "0123456789") == "" }
	switch {
	case numeric(a) && numeric(b):
		return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	case numeric(a):
		return -1
	case numeric(b):
		return 1
	}
	return cmp.Compare(a, b)
}

// MarshalText implements encoding.TextMarshaler.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Version) UnmarshalText(text []byte) (err error) {
	*v, err = ParseVersion(string(text))
	return err
}
