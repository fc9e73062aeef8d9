package hashing

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testenv"
)

var digestA, digestB = strings.Repeat("ab", 32), strings.Repeat("cd", 32)

func TestRealSumsAreWhatTerraformLocked(t *testing.T) {
	sums, err := ParseSums(testenv.ReadSharedData(t, "signatures/terraform-provider-null_3.1.0_SHA256SUMS"))
	_, block, _ := strings.Cut(string(testenv.ReadSharedData(t, "locks/terraform-multi-provider.lock.hcl")), `hashicorp/null"`)
	block, _, _ = strings.Cut(block, "}")
	var locked []Hash
	for text := range strings.SplitSeq(block, `"`) {
		if strings.HasPrefix(text, "zh:") {
			locked = append(locked, Hash(text))
		}
	}
	if err != nil || !slices.Equal(sums.Hashes(), locked) {
		t.Errorf("got %v, %v; want %v", sums.Hashes(), err, locked)
	}
}

func TestSumsAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		digestA + "  a.zip", digestA + " *a.zip\n", "\ufeff" + digestA + "  a.zip\r\n\r\n", strings.ToUpper(digestA) + "\ta.zip\n",
		digestB + "  xa.zip\n" + digestA + "  a.zip\n" + digestA + "  a.zip\n",
	} {
		sums, err := ParseSums([]byte(text))
		if digest, _ := sums.Lookup("a.zip"); err != nil || digest.String() != digestA {
			t.Errorf("%q: got %s, %v", text, digest, err)
		}
	}
}

func TestBadSumsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"\n": "empty", digestA: "line 1", "\nabc  a.zip": "line 2", "\xff": "UTF-8",
		digestA + "  a.zip\n" + digestB + "  a.zip": "second, different", strings.Repeat(" ", MaxEvidenceSize+1): "1 MiB",
		// The zero Digest stands for "not known", which would turn the check off.
		strings.Repeat("0", 64) + "  a.zip": "line 1",
	} {
		if _, err := ParseSums([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzSums(f *testing.F) {
	f.Add(digestA + "  a.zip\n" + digestB + " *b c.zip\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		sums, _ := ParseSums([]byte(text))
		for _, line := range sums {
			digest, _ := sums.Lookup(line.Name)
			if digest != line.Digest || digest.IsZero() || !strings.Contains(strings.ToLower(text), fmt.Sprint(digest)) || !strings.Contains(text, line.Name) {
				t.Errorf("%q gave %v, which is looked up as %s", text, line, digest)
			}
		}
	})
}
