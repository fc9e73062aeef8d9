package site

import (
	"html"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/mirrorform/mirrorform/internal/report"
)

// markup is HTML of our own. Only a constant becomes markup without a
// conversion, so the compiler keeps data out of it.
type markup string

// page is HTML being written. It stands in for html/template, which is too slow
// for a page that each commit renders anew.
type page struct{ html []byte }

// add appends markup with each {} replaced by the next text, escaped. A {}
// belongs between tags or in a double-quoted attribute, and one in an href takes
// only a text from relative or absolute.
func (p *page) add(format markup, texts ...string) {
	for _, text := range texts {
		before, after, found := strings.Cut(string(format), "{}")
		if !found {
			panic("site: more texts than places for them")
		}
		p.html = append(append(p.html, before...), escape(text)...)
		format = markup(after)
	}
	p.raw(format)
}

func (p *page) raw(code markup) { p.html = append(p.html, code...) }

// escape spares the many hashes and numbers the cost of a replacer.
func escape(text string) string {
	for i := range len(text) {
		switch text[i] {
		case '<', '>', '&', '"', '\'':
			return html.EscapeString(text)
		}
	}
	return text
}

// outside prepares text that a publisher or another tool chose: it can neither
// reorder what stands beside it nor swamp the page.
func outside(text string) string {
	const limit = 300
	if utf8.RuneCountInString(text) > limit {
		text = string([]rune(text)[:limit]) + "…"
	}
	return report.Plain(text)
}

// relative is the link to a path below the page's folder. Its "./" keeps a host
// with a port from being read as a scheme.
func relative(path string) string { return "./" + escapePath(path) }

// absolute is the link to a path below base, or empty if base is no web address.
func absolute(base, path string) string {
	if !strings.HasPrefix(base, "https://") && !strings.HasPrefix(base, "http://") {
		return ""
	}
	return base + escapePath(path)
}

// escapePath escapes "+" too, since S3 reads a bare one as a space.
func escapePath(path string) string {
	return strings.ReplaceAll((&url.URL{Path: path}).EscapedPath(), "+", "%2B")
}

// search adds the box that narrows the list with this id. The script shows it.
func (p *page) search(list, label string) {
	p.add(`<div class="search" role="search" hidden><input type="search" data-list="{}" aria-label="{}" placeholder="{}" autocomplete="off" autocapitalize="off" spellcheck="false"><kbd aria-hidden="true">/</kbd></div>
<p class="matches" role="status"></p>
`, list, label, label)
}

// beginCode opens a block of code with a button that copies it.
func (p *page) beginCode(name string) {
	p.add(`<div class="code"><div class="bar"><span>{}</span><button type="button" aria-live="polite" hidden>Copy</button></div><pre tabindex="0" role="region" aria-label="{}"><code>`, name, name)
}

func (p *page) endCode() { p.add("</code></pre></div>\n") }
