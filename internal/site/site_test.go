package site_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/site"
)

const oddText = `<u>"Tom" & 'Co'</u> {} </script><img src=x> <a href="https://elsewhere.example/">`

// odd is a provider with markup, or far too much, wherever others choose the text.
func odd() site.Provider {
	view := sample(6)
	view.Address = provider.MustAddress("registry.example.com:8443/" + strings.Repeat("long", 15) + "/1" + strings.Repeat("name", 15))
	view.Releases[0].Signature.Name = oddText
	view.Releases[0].Version = provider.MustVersion("9.0.0-" + strings.Repeat("rc", 30) + "+meta")
	view.Releases[1].Signature.Name = "\u202e" + strings.Repeat("W", 100_000)
	view.Releases[1].Signature.KeyFile = `//elsewhere.example/" onclick="`
	view.Releases[1].Packages[0].Trust = site.Unsigned
	adopted := view.Releases[4].Packages
	adopted[0].AdoptedURL, adopted[0].Hashes = oddText, []hashing.Hash{oddText}
	adopted[1].AdoptedURL, adopted[1].Hashes = "https://elsewhere.example/"+strings.Repeat("x", 100_000), make([]hashing.Hash, 100_000)
	return view
}

func zipsAt(base string) site.Provider {
	view := sample(1)
	for i := range view.Releases[0].Packages {
		view.Releases[0].Packages[i].BaseURL = base
	}
	return view
}

func TestRevisionFollowsTheLayout(t *testing.T) {
	t.Parallel()
	all := bytes.Join([][]byte{sample(6).Render(), odd().Render(), zipsAt("https://zips.example/").Render(), sample(0).Render(), site.Notice("a", "b")}, nil)
	if want := hashing.Sum(all).String()[:8]; site.Revision != want {
		t.Errorf("the pages have changed: set Revision to %q", want)
	}
}

func TestProviderPage(t *testing.T) {
	t.Parallel()
	prerelease := sample(2)
	prerelease.Releases[0].Version.Pre = "rc1"
	first := sample(1).Releases[0].Packages[0]
	for name, c := range map[string]struct {
		view        site.Provider
		has, hasNot []string
	}{
		"signed": {sample(1), []string{
			string(first.Hashes[0]), string(first.Hashes[1]), " MiB<", "2026-09-17", "2026-09-16", "Acme Releases &lt;releases@example.com&gt;",
			string(sample(1).Releases[0].Signature.Signer), `href="./terraform-provider-cloud_1.1.0_darwin_amd64.zip"`, "cloud = {",
		}, []string{">Unsigned<", ">Adopted<"}},
		"unsigned":       {sample(3), []string{">Unsigned<", "packages of 1 version."}, []string{">Adopted<"}},
		"adopted":        {sample(5), []string{">Adopted<", "Listed at"}, []string{`href="./terraform-provider-cloud_1.1.0_`}},
		"zips elsewhere": {zipsAt("https://zips.example/m/"), []string{`href="https://zips.example/m/registry.example.com/acme/cloud/terraform-provider-cloud_1.1.0_linux_amd64.zip"`}, nil},
		"no web address": {zipsAt("data:text/html,"), nil, []string{"data:text/html", ".zip"}},
		"prerelease":     {prerelease, []string{`version = <i>"1.1.0"`}, nil},
		"no versions":    {sample(0), []string{"offers no version"}, []string{"required_providers"}},
		"outside text": {odd(), []string{"provider-1name", "rc%2Bmeta_linux_amd64.zip", "WWW…"},
			[]string{"<u>", "<img", "\u202e", `href="https:`, `href="//`, `" onclick`, strings.Repeat("x", 301)}},
	} {
		page := string(c.view.Render())
		for _, text := range c.has {
			if !strings.Contains(page, text) {
				t.Errorf("%s: the page lacks %q", name, text)
			}
		}
		for _, text := range c.hasNot {
			if strings.Contains(page, text) {
				t.Errorf("%s: the page has %q", name, text)
			}
		}
		if len(page) > 40_000 {
			t.Errorf("%s: the page has %d bytes", name, len(page))
		}
	}
}

func TestOneUnsignedPackageMarksItsVersion(t *testing.T) {
	t.Parallel()
	view := sample(1)
	view.Releases[0].Packages[3].Trust = site.Unsigned
	_, row, _ := strings.Cut(string(view.Render()), "<summary>")
	row, packages, _ := strings.Cut(row, "</summary>")
	if !strings.Contains(row, ">Unsigned<") || strings.Contains(row, "Acme") || strings.Count(packages, ">Unsigned<") != 1 {
		t.Errorf("the row is %s\nand its packages are %s", row, packages)
	}
}

func TestHugeProviderStaysBounded(t *testing.T) {
	t.Parallel()
	if page := sample(5000).Render(); len(page) > 9<<20 || !bytes.Contains(page, []byte("older versions")) {
		t.Errorf("the page has %d bytes, or does not say what it leaves out", len(page))
	}
}

func TestIsForeign(t *testing.T) {
	t.Parallel()
	for _, ours := range [][]byte{nil, sample(1).Render(), sampleHome().Render(), site.Notice("a", "b"), sample(1).Render()[:200]} {
		if site.IsForeign(ours) {
			t.Errorf("%.200q is taken for somebody else's", ours)
		}
	}
	if !site.IsForeign([]byte("<h1>Our mirrorform mirror</h1>")) {
		t.Error("a page without the marker is taken for ours")
	}
}

func BenchmarkProviderWith500Versions(b *testing.B) {
	view := sample(500)
	for b.Loop() {
		b.SetBytes(int64(len(view.Render())))
	}
}
