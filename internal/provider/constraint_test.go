package provider

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/apparentlymart/go-versions/versions/constraints"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// These are defaults: the command line is parsed later.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "3000")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func TestConstraintsWhereTheLibrariesDiffer(t *testing.T) {
	for _, c := range []struct{ constraint, allows, refuses string }{
		{"1.2", "1.2.0", "1.2.1"},
		{"> 1.2", "1.2.5", "1.2.0"},
		{"~> 1.2", "1.2.0 1.99.0", "1.1.9 2.0.0"},
		{"~> 1.2.3", "1.2.3 1.2.99", "1.2.2 1.3.0"},
		{"~> 1", "1.0.0 1.9.0", "0.9.0 2.0.0"},
		{">= 2.1.0-beta", "2.1.0", "2.1.0-beta 2.1.0-rc1"},
		{"~> 1.3.0-rc1", "1.3.0 1.3.4", "1.3.0-rc1 1.3.0-rc2 1.4.0"},
		{"1.3.0-rc1, >= 1.0", "1.3.0-rc1", "1.3.0 1.3.0-RC1"},
		{"!= 2.0", "1.0.0 2.0.1", "2.0.0 3.0.0-rc1"},
		{"1.0.0", "1.0.0", "1.0.0+b1"},
		{"!= 1.0.0", "1.0.0+b1", "1.0.0"},
		{">= 1.0.0+b2, <= 1.0.0", "1.0.0+b1", "1.0.1"},
		{"", "0.0.1 9.0.0", "0.0.0 1.0.0-rc1"},
		{">= 1.0,", "1.0.0", "0.9.0"},
		{"0.0.0", "", "0.0.0"},
		{"01.002.0", "1.2.0", ""},
	} {
		for texts, want := range map[string]bool{c.allows: true, c.refuses: false} {
			for v := range strings.FieldsSeq(texts) {
				if got := MustConstraint(c.constraint).Allows(MustVersion(v)); got != want {
					t.Errorf("%q allows %s: %v", c.constraint, v, got)
				}
			}
		}
	}
}

func TestBadConstraintsSayWhatToWrite(t *testing.T) {
	for text, want := range map[string]string{
		"v1.2.0": "write 1.2.0", "1.2.0.0": "three numbers", "1.0.0rc1": "1.2.3-rc1", "1.*": "wildcards", "1.x": "wildcards",
		"^1.0": "~>", "=> 1": "unknown operator", "1 || 2": "of its own", ">= 1 < 2": "comma", "1,,2": "invalid", ">=": "invalid",
		"99999999999999999999": "invalid", "1.0.0-" + strings.Repeat("a", 200): "longer",
	} {
		if _, err := ParseConstraint(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestConstraintsAreNormalisedAsInLockFiles(t *testing.T) {
	for text, want := range map[string]string{
		"<2,~>1,>=1.0,!=1.2.5":              ">= 1.0.0, ~> 1.0, != 1.2.5, < 2.0.0",
		"=1, 1.0.0, >=  1":                  ">= 1.0.0, 1.0.0",
		"!=1,<1,<=1,~>1.0,~>1.0.0,1,>=1,>1": "> 1.0.0, >= 1.0.0, 1.0.0, ~> 1.0.0, ~> 1.0, <= 1.0.0, < 1.0.0, != 1.0.0",
		"~>1.2.0-rc1+b":                     "~> 1.2.0-rc1+b",
	} {
		if got := MustConstraint(text).String(); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestVersionOrder(t *testing.T) {
	var ordered []Version
	for text := range strings.FieldsSeq("0.9.0 1.0.0-2 1.0.0-10 1.0.0-RC1 1.0.0-beta 1.0.0-alpha.1 1.0.0 1.0.0+b1 1.9.0 1.10.0") {
		ordered = append(ordered, MustVersion(text))
	}
	if !slices.IsSortedFunc(ordered, Version.Compare) {
		t.Errorf("sorted as %v", slices.SortedFunc(slices.Values(ordered), Version.Compare))
	}
}

// Few distinct parts, so that versions often meet their bounds.
var (
	anyVersion = rapid.StringMatching(`[012](\.(0|1|2|10)){0,2}(-(rc|RC|a|1|02|10|-)(\.(1|2|a)){0,2})?(\+b[12])?`)
	anyTerm    = rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "=", "= ", "!= ", ">", ">= ", "< ", "<=", "~> ", "~>"}).Draw(t, "operator") + anyVersion.Draw(t, "bound")
	})
)

func TestVersionsAgreeWithTheClientsLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := anyVersion.Draw(t, "a"), anyVersion.Draw(t, "b")
		theirA, theirB := versions.MustParseVersion(a), versions.MustParseVersion(b)
		if got := MustVersion(a).String(); got != theirA.String() {
			t.Fatalf("normalised to %s, want %s", got, theirA)
		}
		if got := MustVersion(a).precedence(MustVersion(b)) < 0; got != theirA.LessThan(theirB) {
			t.Fatalf("a < b: %v", got)
		}
	})
}

// disagreement compares a constraint that both parse on one version.
func disagreement(text, version string) error {
	spec, err := constraints.ParseRubyStyleMulti(text)
	if err != nil {
		return err
	}
	want := versions.MeetingConstraints(spec).Has(versions.MustParseVersion(version))
	if got := MustConstraint(text).Allows(MustVersion(version)); got != want {
		return fmt.Errorf("%q allows %s: we say %v, the clients %v", text, version, got, want)
	}
	return nil
}

func TestConstraintsAgreeWithTheClientsLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		terms := rapid.SliceOfN(anyTerm, 1, 3).Draw(t, "terms")
		candidates := rapid.SliceOfN(anyVersion, 5, 5).Draw(t, "versions")
		for _, term := range terms {
			candidates = append(candidates, strings.TrimLeft(term, "<>=!~ "))
		}
		for _, version := range candidates {
			if err := disagreement(strings.Join(terms, ", "), version); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func FuzzConstraint(f *testing.F) {
	f.Add("~> 1.2, != 1.3.0", "1.4.0")
	f.Add("1.0.0-rc.1+b", "1.0.0-rc.1+b")
	f.Add("~> 9223372036854775807.0", "9223372036854775807.1.0")
	f.Add("~> 1.9223372036854775807.0", "1.9223372036854775807.1")
	f.Fuzz(func(t *testing.T, text, version string) {
		c, err := ParseConstraint(text)
		if err != nil {
			return
		}
		normal := c.String()
		if again, err := ParseConstraint(normal); err != nil || again.String() != normal {
			t.Fatalf("%q became %q, and then %q, %v", text, normal, again, err)
		}
		if v, err := ParseVersion(version); err == nil && normal != "" {
			if err := disagreement(normal, v.String()); err != nil {
				t.Fatal(err)
			}
		}
	})
}
