package mirror

import (
	"github.com/mirrorform/mirrorform/internal/clientconfig"
	"github.com/mirrorform/mirrorform/internal/pageshost"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/site"
)

// pagesRevision is part of every provider's revision. It changes with the pages'
// layout, so that stored pages are made again.
func pagesRevision() string { return site.Revision }

// page is a page of the site. With the site off, one that we wrote earlier is
// blanked, since it would go on showing versions that are gone.
func page(key string, settings Settings, render func() []byte) derivedFile {
	file := derivedFile{key: key, phase: listPhase, costly: true, yields: site.IsForeign, render: render}
	if !settings.HasSite() {
		file.onlyReplaces = true
		file.render = func() []byte { return site.Notice("Provider mirror", "This mirror has no pages to browse.") }
	}
	return file
}

// providerPages returns the provider's page. It shows only what the revision covers.
func (e *Editor) providerPages() []derivedFile {
	key, record := Key(e.address, site.PageName), e.record
	if _, exists, known := e.listed(key); known && !exists && !e.settings.HasSite() {
		return nil
	}
	return []derivedFile{page(key, e.settings, func() []byte {
		view := site.Provider{Address: e.address}
		for _, v := range record.Versions(Listed) {
			view.Releases = append(view.Releases, record.Releases[v].view(v))
		}
		return view.Render()
	})}
}

func (r Release) view(v provider.Version) site.Release {
	view := site.Release{Version: v, AddedAt: r.AddedAt, Packages: make([]site.Package, 0, len(r.Packages))}
	if e := r.Evidence; e != nil {
		view.Signature = &site.Signature{Signer: e.Signer, Name: e.SignerName, KeyFile: e.KeyFile, At: e.SignedAt}
	}
	for _, p := range r.Platforms() {
		pkg := r.Packages[p]
		shown := site.Package{Platform: p, Trust: site.Unsigned, Size: pkg.Size, Hashes: pkg.Hashes(), BaseURL: pkg.BaseURL}
		if pkg.Adopted != nil {
			shown.Trust, shown.AdoptedURL = site.Adopted, pkg.Adopted.URL
		} else if pkg.Signed {
			shown.Trust = site.Signed
		}
		view.Packages = append(view.Packages, shown)
	}
	return view
}

// rootFiles returns the derived files at the root. They are rendered only after
// root has been read.
func rootFiles(root *Root, settings Settings) []derivedFile {
	files := []derivedFile{page(site.PageName, settings, func() []byte {
		return site.Home{Providers: root.Providers, ClientConfig: clientConfig(root.Providers)}.Render()
	})}
	for _, f := range pageshost.Named(settings.PagesHost).Files {
		files = append(files, derivedFile{key: f.Name, phase: listPhase, yields: f.IsForeign, render: f.Render})
	}
	return files
}

// clientConfig uses the mirror as a network mirror, as only the records tell
// which providers its registry documents can serve.
func clientConfig(providers []provider.Address) string {
	m := clientconfig.Mirror{URL: site.PlaceholderURL}
	for _, a := range providers {
		m.Providers = append(m.Providers, clientconfig.Provider{Address: a})
	}
	return clientconfig.For(m).Text
}

// Footprint returns the files other than the zip that a package brings into the
// mirror, each with a size that it is unlikely to pass. That of VERSION.json also
// covers the version's share of the record and the page.
func (e *Editor) Footprint(v provider.Version, p provider.Platform, evidence *Evidence) map[string]int64 {
	const small, large = 1 << 10, 16 << 10
	a := e.address
	files := map[string]int64{RecordName: small, Key(a, RecordName): small, Key(a, VersionName(v)): large}
	for _, f := range rootFiles(nil, e.settings) {
		files[f.key] = large
	}
	files[Key(a, IndexName)], files[Key(a, site.PageName)] = small, large
	if evidence == nil {
		return files
	}
	files[Key(a, a.SumsName(v))], files[Key(a, a.SignatureName(v))] = int64(len(evidence.Sums)), int64(len(evidence.Signature))
	files[Key(a, evidence.KeyFile)] = int64(len(evidence.Armor))
	if e.settings.HasRegistry() {
		files[Key(a, VersionsName)], files[Key(a, DownloadName(v, p))] = small, small+int64(len(evidence.Armor))
	}
	return files
}
