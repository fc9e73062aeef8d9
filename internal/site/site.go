// Package site renders the pages for browsing a mirror. It takes plain data and
// returns bytes: the same data always gives the same page. Each page stands
// alone, with its style and script inside it and only relative links.
package site

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"strings"
	"sync"
)

// PageName is the name of a page in its folder. Links spell it out, since not
// every host maps a folder to it.
const PageName = "index.html"

// Revision changes whenever the same data would give another provider page, so
// that stored pages are made again. A test says when, and to what.
const Revision = "2adad924"

// marker is in every page of ours. Stored mirrors hold it, so it never changes.
const marker = `<meta name="generator" content="mirrorform">`

// IsForeign reports whether a stored page is somebody else's. An empty file is
// taken for one of ours that was cut short.
func IsForeign(page []byte) bool { return len(page) > 0 && !bytes.Contains(page, []byte(marker)) }

var (
	//go:embed site.css
	styleFile string
	//go:embed site.js
	scriptFile string
)

// inline is a style or script, and its source expression in the page's policy.
type inline struct {
	code   markup
	source string
}

func newInline(file string) inline {
	// Browsers hash the text with LF endings, whatever the checkout had.
	code := strings.ReplaceAll(file, "\r\n", "\n")
	sum := sha256.Sum256([]byte(code))
	return inline{markup(code), "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"}
}

var assets = sync.OnceValues(func() (style, script inline) { return newInline(styleFile), newInline(scriptFile) })

// newPage begins a page of about this size, up to the start of its body.
func newPage(title string, size int) *page {
	style, script := assets()
	p := &page{html: make([]byte, 0, len(style.code)+len(script.code)+size+4096)}
	p.add("<!doctype html>\n"+`<html lang="en">
<head>
<meta charset="utf-8">
`+marker+`
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src {}; script-src {}; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="referrer" content="no-referrer">
<title>{}</title>
<link rel="icon" href="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24' fill='%235b4fe0'%3E%3Cpath d='M2 3l9 5v13l-9-5z'/%3E%3Cpath opacity='.5' d='M22 3l-9 5v13l9-5z'/%3E%3C/svg%3E">
<style>`, style.source, script.source, title)
	p.raw(style.code)
	p.add("</style>\n</head>\n<body>\n")
	return p
}

const logo = `<svg viewBox="0 0 24 24" aria-hidden="true"><path d="M2 3l9 5v13l-9-5z"/><path opacity=".5" d="M22 3l-9 5v13l9-5z"/></svg>`

func (p *page) end() []byte {
	_, script := assets()
	p.add("<footer>Kept current by mirrorform.</footer>\n<script>")
	p.raw(script.code)
	p.add("</script>\n</body>\n</html>\n")
	return p.html
}

// Notice returns a page that holds only a title and a sentence.
func Notice(title, sentence string) []byte {
	p := newPage(title, 0)
	p.add(`<main class="notice">`+logo+"<h1>{}</h1><p>{}</p></main>\n", title, sentence)
	return p.end()
}
