package site

import (
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/mirrorform/mirrorform/internal/provider"
)

// PlaceholderURL stands for the mirror's address in Home.ClientConfig. The
// page's script replaces it with the address that the page was loaded from.
const PlaceholderURL = "https://YOUR-MIRROR-URL/"

// Home is the page at a mirror's root.
type Home struct {
	// Providers is sorted.
	Providers []provider.Address
	// ClientConfig is the CLI configuration for a mirror at PlaceholderURL.
	ClientConfig string
}

// Render returns the page.
func (h Home) Render() []byte {
	p := newPage("Provider mirror", 200*len(h.Providers)+len(h.ClientConfig))
	p.add(`<header><div class="wide"><span class="brand">`+logo+`Provider mirror</span>
<h1>Providers for Terraform and OpenTofu</h1>
<p class="lead">This mirror serves {}. Point your client at it once, and <code>init</code> installs from here.</p>
</div></header>
<main class="wide home">
`, english.Plural(len(h.Providers), "provider", ""))
	h.providers(p)
	h.setup(p)
	p.add("</main>\n")
	return p.end()
}

func (h Home) providers(p *page) {
	p.add(`<section><h2>Providers <a class="jump" href="#setup">Client configuration</a></h2>` + "\n")
	p.search("providers", "Search providers")
	p.add(`<ul id="providers" class="list">` + "\n")
	for _, a := range h.Providers {
		p.add(`<li data-find="{}"><a href="{}"><span class="initial" aria-hidden="true">{}</span><span class="name">{}/<b>{}</b></span> <span class="host">{}</span></a></li>`+"\n",
			a.String(), relative(a.String()+"/"+PageName), initial(a.Type), a.Namespace, a.Type, a.Host.ForDisplay())
	}
	p.add("</ul></section>\n")
}

func initial(name string) string {
	for _, first := range name {
		return string(first)
	}
	return ""
}

func (h Home) setup(p *page) {
	p.add(`<section id="setup"><h2>Use this mirror</h2>
<p>Put this in <code>~/.terraformrc</code> or <code>~/.tofurc</code>; on Windows, in <code>%APPDATA%\terraform.rc</code> or <code>tofu.rc</code>.</p>
`)
	p.beginCode("CLI configuration")
	for i, part := range strings.Split(h.ClientConfig, PlaceholderURL) {
		if i > 0 {
			p.add(`<mark class="url">` + PlaceholderURL + "</mark>")
		}
		p.add("{}", part)
	}
	p.endCode()
	p.add(`<p class="hint" id="placeholder">Replace <code>` + PlaceholderURL + `</code> with the HTTPS address of this page’s folder, ending in a slash.</p>
<p class="hint" id="insecure" hidden>Clients accept a mirror only over HTTPS, and this page came over HTTP.</p>
</section>
`)
}
