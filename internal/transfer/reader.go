package transfer

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/spool"
)

// Reader takes packages out of a mirror that the user trusts.
type Reader struct {
	*mirror.Mirror
	// Client fetches the zips that the mirror keeps elsewhere.
	Client *httpx.Client
}

// Package says what a recorded package must hash to and where its zip is: in the
// mirror, at its archive_base_url, or wherever another tool's entry points.
// Known is set unless the package is adopted.
func (r Reader) Package(a provider.Address, v provider.Version, p provider.Platform, pkg mirror.Package) Package {
	want := Package{SHA256: pkg.SHA256, Signed: pkg.Signed, Name: pkg.Name, Claims: [][]hashing.Hash{pkg.Hashes()}}
	if pkg.Adopted == nil {
		want.Known = &pkg
	}
	key, local := mirror.PackageKey(a, v, p, pkg)
	origin := FromStore(r.Store(), key)
	switch {
	case !local:
		origin = r.fromURL(mirror.Key(a, mirror.VersionName(v)), pkg.Adopted.URL)
	case pkg.BaseURL != "":
		origin = r.fromURL(key, mirror.ArchiveURL(pkg.BaseURL, a, v, p))
	}
	origin.Kind, origin.Size = "mirror", pkg.Size
	want.Origins = []Origin{origin}
	return want
}

// fromURL is the origin of a URL found in the document at key.
func (r Reader) fromURL(key, reference string) Origin {
	doc := httpx.Document{URL: &url.URL{Path: key}}
	if web, ok := r.Store().(interface{ URL(key string) *url.URL }); ok {
		doc.URL = web.URL(key)
	}
	u, err := doc.Resolve(reference)
	if err != nil {
		return Origin{Name: r.Location(), Refusal: fmt.Errorf("%s points outside the mirror, at no HTTP URL", key)}
	}
	return Origin{Name: r.Location(), Download: func(ctx context.Context, file *spool.File) error { return r.Client.Download(ctx, u, nil, file) }}
}

// Take fetches a recorded package and checks it, with its contents too if how
// says to inflate. The caller closes the blob.
func (r Reader) Take(ctx context.Context, a provider.Address, v provider.Version, p provider.Platform, pkg mirror.Package, how Fetching) (Blob, mirror.Package, error) {
	want := r.Package(a, v, p, pkg)
	if how.Inflate = how.Inflate || want.Known == nil; how.Inflate {
		want = want.Rehashed()
	}
	if err := want.Origins[0].Refusal; err != nil {
		return Blob{}, mirror.Package{}, err
	}
	blob, err := Fetch(ctx, want.Origins[0], how)
	if err != nil {
		return Blob{}, mirror.Package{}, err
	}
	checked, err := want.Check(a, blob)
	if err != nil {
		_ = blob.Close()
		return Blob{}, mirror.Package{}, err
	}
	return blob, checked, nil
}

// Rehashed returns the package with its known hashes demoted to claims, each of
// which the inflated zip has to bear out.
func (want Package) Rehashed() Package {
	if want.Known != nil {
		want.Claims = slices.Clone(want.Claims)
		for _, h := range want.Known.Hashes() {
			want.Claims = append(want.Claims, []hashing.Hash{h})
		}
		want.Known = nil
	}
	return want
}
