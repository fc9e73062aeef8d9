package site

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
)

// Provider is the page in a provider's folder.
type Provider struct {
	Address provider.Address
	// Releases are the versions that clients can install, newest first.
	Releases []Release
}

// Release is one version.
type Release struct {
	Version provider.Version
	AddedAt time.Time
	// Signature is nil if the release has none.
	Signature *Signature
	Packages  []Package
}

// Signature is that of a release's SHA256SUMS.
type Signature struct {
	Signer hashing.Fingerprint
	// Name is what the key calls itself, and KeyFile its file beside the page.
	Name, KeyFile string
	At            time.Time
}

// Trust is how far a package has been checked, from best to worst.
type Trust int

const (
	// Signed packages are in the release's signed sums.
	Signed Trust = iota + 1
	// Unsigned packages were hashed, and no signature vouches for them.
	Unsigned
	// Adopted packages are another tool's entries, which nothing has checked.
	Adopted
)

// Package is one zip.
type Package struct {
	Platform provider.Platform
	Trust    Trust
	// Size is 0 if unknown.
	Size   int64
	Hashes []hashing.Hash
	// BaseURL is the mirror that holds the zip, if this one does not.
	BaseURL string
	// AdoptedURL is where another tool's entry points. It is never a link.
	AdoptedURL string
}

// pageBudget keeps a page below what a mirror may read back and a host may
// serve. It holds about 25,000 packages.
const pageBudget = 8 << 20

// tally sums up releases.
type tally struct {
	platforms []provider.Platform
	packages  int
	size      int64
	// versions counts the releases by the trust of their worst package.
	versions [Adopted + 1]int
}

func (v Provider) tally() (t tally) {
	for _, r := range v.Releases {
		t.versions[r.trust()]++
		t.size += r.size()
		t.packages += len(r.Packages)
		for _, pkg := range r.Packages {
			if !slices.Contains(t.platforms, pkg.Platform) {
				t.platforms = append(t.platforms, pkg.Platform)
			}
		}
	}
	return t
}

func (r Release) trust() (worst Trust) {
	for _, pkg := range r.Packages {
		worst = max(worst, pkg.Trust)
	}
	return worst
}

func (r Release) size() (size int64) {
	for _, pkg := range r.Packages {
		size += pkg.Size
	}
	return size
}

// Render returns the page.
func (v Provider) Render() []byte {
	a, t := v.Address, v.tally()
	p := newPage(a.Namespace+"/"+a.Type+" · Provider mirror", min(900*len(v.Releases)+360*t.packages, pageBudget))
	p.add(`<header><div class="wide"><a class="brand" href="../../../`+PageName+`">`+logo+`Provider mirror</a>
<div class="intro"><div><p class="host">{}</p><h1><span>{}/</span><wbr>{}</h1>
`, a.Host.ForDisplay(), a.Namespace, a.Type)
	if len(v.Releases) == 0 {
		p.add(`<p class="lead">This mirror offers no version of this provider.</p></div></div></div></header>` + "\n")
		return p.end()
	}
	newest := v.newest()
	p.add(`<dl class="facts"><div><dt>Newest</dt><dd>{}</dd></div><div><dt>Versions</dt><dd>{}</dd></div><div><dt>Platforms</dt><dd>{}</dd></div><div><dt>Size</dt><dd>{}</dd></div></dl></div>
`, newest.String(), strconv.Itoa(len(v.Releases)), strconv.Itoa(len(t.platforms)), size(t.size))
	p.beginCode("versions.tf")
	p.add("terraform {\n  required_providers {\n    {} = {\n      source  = <i>\"{}\"</i>\n      version = <i>\"{}\"</i>\n    }\n  }\n}\n",
		localName(a), a.String(), newest.String())
	p.endCode()
	p.add(`</div></div></header>` + "\n" + `<main class="wide">` + "\n")
	t.verdict(p)
	v.versions(p)
	p.add("</main>\n")
	return p.end()
}

// newest passes over prereleases, as clients do, unless there is nothing else.
func (v Provider) newest() provider.Version {
	return v.Releases[max(0, slices.IndexFunc(v.Releases, func(r Release) bool { return r.Version.Pre == "" }))].Version
}

// localName is the provider's type, made into an identifier.
func localName(a provider.Address) string {
	if strings.IndexFunc(a.Type, unicode.IsLetter) != 0 {
		return "provider-" + a.Type
	}
	return a.Type
}

func (t tally) verdict(p *page) {
	if n := t.versions[Unsigned]; n > 0 {
		p.add(`<p class="verdict">`+unsignedMark+" <span>No signature vouches for packages of {}.</span></p>\n", english.Plural(n, "version", ""))
	}
	if n := t.versions[Adopted]; n > 0 {
		p.add(`<p class="verdict">`+adoptedMark+" <span>Another tool added packages of {}, and nothing has checked them.</span></p>\n", english.Plural(n, "version", ""))
	}
}

func (v Provider) versions(p *page) {
	p.add("<h2>Versions</h2>\n")
	p.search("versions", "Version, platform or “unsigned”")
	p.add(`<div class="list"><div class="columns" aria-hidden="true"><span>Version</span><span>Trust</span><span>Signer</span><span>Platforms</span><span>Size</span><span>Added</span></div><div id="versions">` + "\n")
	shown := 0
	for ; shown < len(v.Releases) && len(p.html) < pageBudget; shown++ {
		v.release(p, v.Releases[shown], shown == 0)
	}
	p.add("</div></div>\n")
	if rest := len(v.Releases) - shown; rest > 0 {
		p.add(`<p class="hint">This page has no room for {}; <a href="./mirrorform.json">the record</a> has them all.</p>`+"\n", english.Plural(rest, "older version", ""))
	}
}

func size(bytes int64) string {
	if bytes <= 0 {
		return "unknown"
	}
	return humanize.IBytes(uint64(bytes))
}

func date(t time.Time) string {
	if t.IsZero() {
		return "unknown"
	}
	return t.UTC().Format(time.DateOnly)
}
