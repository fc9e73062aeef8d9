package site

import (
	"strconv"
	"strings"

	"github.com/mirrorform/mirrorform/internal/provider"
)

// Each mark differs from the others in its word, its sign and its shape.
const (
	signedMark   = `<span class="mark signed">Signed</span>`
	unsignedMark = `<strong class="mark unsigned">Unsigned</strong>`
	adoptedMark  = `<strong class="mark adopted">Adopted</strong>`
)

// marks holds each trust's mark, and the words that a search finds it by.
var marks = [...]struct {
	html  markup
	words string
}{Signed: {signedMark, ""}, Unsigned: {unsignedMark, " unsigned"}, Adopted: {adoptedMark, " adopted unsigned"}}

// maxHashes bounds what is shown of another tool's entry.
const maxHashes = 8

// release adds a version's row, which opens to its packages and signature.
func (v Provider) release(p *page, r Release, open bool) {
	version, mark := r.Version.String(), marks[r.trust()]
	p.add(`<details id="v{}" data-find="{}{}`, version, version, mark.words)
	for _, pkg := range r.Packages {
		p.add(" {}_{}", pkg.Platform.OS, pkg.Platform.Arch)
	}
	if p.add(`"`); open {
		p.add(" open")
	}
	p.add(`><summary><b>{}</b> <span>`, version)
	p.raw(mark.html)
	signer := ""
	if s := r.Signature; s != nil && r.trust() == Signed {
		signer = outside(s.Name)
	}
	p.add(`</span> <bdi>{}</bdi> <span>{}<i> `, signer, strconv.Itoa(len(r.Packages)))
	if p.add("platform"); len(r.Packages) > 1 {
		p.add("s")
	}
	p.add(`</i></span> <span>{}</span> <span><i>added </i>{}</span></summary>`+"\n<ul>\n", size(r.size()), date(r.AddedAt))
	for _, pkg := range r.Packages {
		v.pkg(p, r.Version, pkg)
	}
	p.add("</ul>")
	if r.Signature != nil {
		v.signature(p, r.Version, r.Signature)
	}
	p.add("</details>\n")
}

func (v Provider) pkg(p *page, version provider.Version, pkg Package) {
	if link := v.archiveLink(version, pkg); link != "" {
		p.add(`<li><span><a href="{}">{}_{}</a>`, link, pkg.Platform.OS, pkg.Platform.Arch)
	} else {
		p.add(`<li><span>{}_{}`, pkg.Platform.OS, pkg.Platform.Arch)
	}
	if pkg.Trust != Signed {
		p.add(" ")
		p.raw(marks[pkg.Trust].html)
	}
	p.add("</span> <span>{}</span> <div>", size(pkg.Size))
	for _, h := range pkg.Hashes[:min(len(pkg.Hashes), maxHashes)] {
		text := string(h)
		if pkg.Trust == Adopted {
			text = outside(text)
		}
		p.add("<code>{}</code> ", text)
	}
	if pkg.Trust == Adopted {
		p.add("<small>Listed at <bdi>{}</bdi></small>", outside(pkg.AdoptedURL))
	}
	p.add("</div></li>\n")
}

func (v Provider) archiveLink(version provider.Version, pkg Package) string {
	name := v.Address.ArchiveName(version, pkg.Platform)
	switch {
	case pkg.Trust == Adopted:
		return ""
	case pkg.BaseURL != "":
		return absolute(pkg.BaseURL, v.Address.String()+"/"+name)
	}
	return relative(name)
}

func (v Provider) signature(p *page, version provider.Version, s *Signature) {
	p.add(`<p><span>Sums signed {} by <bdi>{}</bdi></span> <code>{}</code> <span><a href="{}">SHA256SUMS</a> <a href="{}">Signature</a> <a href="{}">Public key</a></span></p>`,
		date(s.At), outside(s.Name), strings.ToUpper(outside(string(s.Signer))),
		relative(v.Address.SumsName(version)), relative(v.Address.SignatureName(version)), relative(s.KeyFile))
}
