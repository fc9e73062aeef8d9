package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
)

// State is where a version is in its life.
type State string

const (
	// Listed versions are in the index.
	Listed State = "listed"
	// Retired versions are out of the index, with all their files in place.
	Retired State = "retired"
	// Deleting versions may have lost some files.
	Deleting State = "deleting"
	// Deleted versions are tombstones: only their hashes remain.
	Deleted State = "deleted"
)

// Release is one version of a provider.
type Release struct {
	State     State     `json:"state"`
	AddedAt   time.Time `json:"added_at,omitzero"`
	RetiredAt time.Time `json:"retired_at,omitzero"`
	// Protocols are the plugin protocols that the registry gave, if known.
	Protocols []string `json:"protocols,omitempty"`
	// Evidence is nil for a release with no trusted signature.
	Evidence *Evidence                     `json:"evidence,omitempty"`
	Packages map[provider.Platform]Package `json:"packages,omitempty"`
	// Tombstones holds the hashes of deleted packages, so that they can only
	// come back with the same bytes.
	Tombstones map[provider.Platform][]hashing.Hash `json:"tombstones,omitempty"`
}

// SourceKind says what kind of place supplied a package. The record is public,
// so it never says which.
type SourceKind string

// Package is one zip.
type Package struct {
	Size   int64          `json:"size,omitempty"`
	SHA256 hashing.Digest `json:"sha256,omitzero"`
	// H1 is the directory form of h1:, and ZipH1 the zip form where it differs.
	H1    hashing.Hash `json:"h1,omitempty"`
	ZipH1 hashing.Hash `json:"zip_h1,omitempty"`
	// Signed is set when a line of the release's evidence gives SHA256. Name is
	// the file name on that line, where it is not the usual one.
	Signed bool       `json:"signed"`
	Name   string     `json:"name,omitempty"`
	Source SourceKind `json:"source,omitempty"`
	// BaseURL is the mirror that holds the zip, if this one does not. It follows
	// the setting only through a commit, once the zip is known to be there.
	BaseURL string `json:"archive_base_url,omitempty"`
	// Adopted is another tool's entry, kept as found. Nothing has checked it,
	// and every other field is empty.
	Adopted *Archive `json:"adopted,omitempty"`
}

// Platforms returns the platforms of the release's packages, sorted.
func (r Release) Platforms() []provider.Platform {
	return slices.SortedFunc(maps.Keys(r.Packages), provider.Platform.Compare)
}

// Signed reports whether the release has packages and all are signed.
func (r Release) Signed() bool {
	for _, pkg := range r.Packages {
		if !pkg.Signed {
			return false
		}
	}
	return len(r.Packages) > 0
}

// HasAdopted reports whether any package is another tool's entry.
func (r Release) HasAdopted() bool {
	return slices.ContainsFunc(r.Platforms(), func(p provider.Platform) bool { return r.Packages[p].Adopted != nil })
}

// Stored reports whether the release's files are in the store.
func (r Release) Stored() bool { return r.State == Listed || r.State == Retired }

// KnownHashes returns what the mirror holds or once held for a platform.
func (r Release) KnownHashes(p provider.Platform) []hashing.Hash {
	if pkg, ok := r.Packages[p]; ok {
		return pkg.Hashes()
	}
	return r.Tombstones[p]
}

func (r Release) clone() Release {
	packages, tombstones := map[provider.Platform]Package{}, map[provider.Platform][]hashing.Hash{}
	maps.Copy(packages, r.Packages)
	maps.Copy(tombstones, r.Tombstones)
	r.Packages, r.Tombstones = packages, tombstones
	return r
}

func (r Release) validate() error {
	if !slices.Contains([]State{Listed, Retired, Deleting, Deleted}, r.State) {
		return fmt.Errorf("unknown state %q", r.State)
	}
	if r.Stored() != (len(r.Packages) > 0) {
		return errors.New("its packages do not fit its state")
	}
	for p, pkg := range r.Packages {
		complete := pkg.Size > 0 && !pkg.SHA256.IsZero() && pkg.H1.IsH1() && (pkg.ZipH1 == "" || pkg.ZipH1.IsH1())
		if pkg.Adopted == nil && !complete {
			return fmt.Errorf("%s lacks its size or a hash", p)
		}
		if pkg.Signed && (r.Evidence == nil || pkg.Adopted != nil) {
			return fmt.Errorf("%s is marked signed without evidence", p)
		}
	}
	return nil
}

// NewPackage describes a zip that has been read.
func NewPackage(size int64, digest hashing.Digest, contents hashing.Contents) Package {
	pkg := Package{Size: size, SHA256: digest, H1: contents.DirH1}
	if contents.ZipH1 != contents.DirH1 {
		pkg.ZipH1 = contents.ZipH1
	}
	return pkg
}

// Hashes returns every hash of the package: both forms of h1: and zh:, or what
// another tool listed.
func (p Package) Hashes() []hashing.Hash {
	switch {
	case p.Adopted != nil:
		return p.Adopted.Hashes
	case p.ZipH1 != "":
		return []hashing.Hash{p.H1, p.ZipH1, p.SHA256.ZH()}
	}
	return []hashing.Hash{p.H1, p.SHA256.ZH()}
}

// ListedHashes returns the hashes that the package has in VERSION.json.
func (p Package) ListedHashes() []hashing.Hash {
	if p.Adopted != nil {
		return p.Adopted.Hashes
	}
	return []hashing.Hash{cmp.Or(p.ZipH1, p.H1), p.SHA256.ZH()}
}

// Fits reports whether the package can be the one that claimed describes: for
// each of the schemes h1: and zh: in claimed, one hash is the package's. Clients
// are content with any one match, which lets a wrong hash hide beside a right one.
func (p Package) Fits(claimed []hashing.Hash) bool {
	own := p.Hashes()
	for _, scheme := range []string{"h1:", "zh:"} {
		inScheme := func(h hashing.Hash) bool { return strings.HasPrefix(string(h), scheme) }
		if slices.ContainsFunc(claimed, inScheme) &&
			!slices.ContainsFunc(claimed, func(h hashing.Hash) bool { return inScheme(h) && slices.Contains(own, h) }) {
			return false
		}
	}
	return true
}

// ArchiveURL is the URL of a zip in the mirror at base.
func ArchiveURL(base string, a provider.Address, v provider.Version, p provider.Platform) string {
	return base + EscapePath(ArchiveKey(a, v, p))
}

// PackageKey returns the key of a package's zip, which is at its BaseURL if it
// has one. It fails for an adopted entry whose URL leads out of the mirror.
func PackageKey(a provider.Address, v provider.Version, p provider.Platform, pkg Package) (string, bool) {
	if pkg.Adopted == nil {
		return ArchiveKey(a, v, p), true
	}
	u, err := url.Parse(pkg.Adopted.URL)
	if err != nil || u.IsAbs() || u.Host != "" || path.IsAbs(u.Path) {
		return "", false
	}
	key := path.Join(a.String(), u.Path)
	return key, fs.ValidPath(key)
}
