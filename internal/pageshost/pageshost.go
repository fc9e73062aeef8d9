// Package pageshost knows the Pages-style hosts: the files that each needs at the
// root of a site, and how much each accepts.
package pageshost

import (
	"bytes"

	"github.com/mirrorform/mirrorform/internal/site"
)

// Host is one kind of Pages host. The zero Host needs nothing and has no limits.
type Host struct {
	Name string
	// FileSize, SiteSize and FileCount are what the host accepts; 0 is no limit.
	FileSize, SiteSize int64
	FileCount          int
	// FreeFileCount is the lower limit of the host's free plan, if it has one.
	FreeFileCount int
	Files         []File
}

// File is a file that a host needs at the root.
type File struct {
	Name   string
	Render func() []byte
	// IsForeign reports whether the file found in its place is the user's own.
	IsForeign func(existing []byte) bool
}

// Named returns the host that the manifest's `pages` calls name.
func Named(name string) Host {
	notFound := File{Name: "404.html", Render: notFoundPage, IsForeign: site.IsForeign}
	switch name {
	case "github":
		noJekyll := File{Name: ".nojekyll", Render: func() []byte { return []byte("# This file turns Jekyll off.\n") }, IsForeign: func([]byte) bool { return true }}
		return Host{Name: "GitHub Pages", FileSize: 100 << 20, SiteSize: 1e9, Files: []File{noJekyll, notFound}}
	case "gitlab":
		return Host{Name: "GitLab Pages", SiteSize: 1e9, FileCount: 200_000, Files: []File{notFound}}
	case "cloudflare":
		// Without a 404.html, Cloudflare answers every unknown path with the root
		// page and status 200, which a client takes for a broken mirror.
		headers := File{Name: "_headers", Render: func() []byte { return []byte(cloudflareHeaders) }, IsForeign: lacksMarker}
		return Host{Name: "Cloudflare Pages", FileSize: 25 << 20, FileCount: 100_000, FreeFileCount: 20_000, Files: []File{headers, notFound}}
	}
	return Host{}
}

func notFoundPage() []byte { return site.Notice("Not found", "This provider mirror has no such file.") }

// headersMarker begins our _headers. Stored mirrors hold it, so it never changes.
const headersMarker = "# Written by mirrorform. Remove this line to keep changes of your own.\n"

func lacksMarker(existing []byte) bool {
	return len(existing) > 0 && !bytes.Contains(existing, bytes.TrimSpace([]byte(headersMarker)))
}

// No path matches two rules with the same header, since Cloudflare would join the values.
const cloudflareHeaders = headersMarker + `/*.json
  Cache-Control: max-age=60
/*.zip
  Cache-Control: max-age=31536000
/:host/:namespace/:type/versions
  Content-Type: application/json
/:host/:namespace/:type/:version/download/:os/:arch
  Content-Type: application/json
`
