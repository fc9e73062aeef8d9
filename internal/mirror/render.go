package mirror

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
)

// stamp is a digest of all that a release's own derived files are made from.
type stamp hashing.Digest

// stamps covers the releases whose files are in the store.
func (e *Editor) stamps() map[provider.Version]stamp {
	stamps := make(map[provider.Version]stamp, len(e.record.Releases))
	var text []byte
	for v, release := range e.record.Releases {
		if !release.Stored() {
			continue
		}
		text = fmt.Appendln(text[:0], v, release.Protocols, release.AddedAt.Unix())
		if release.Evidence != nil {
			text = append(append(text, release.Evidence.KeyFile...), release.Evidence.Signature...)
		}
		for _, p := range release.Platforms() {
			pkg := release.Packages[p]
			text = fmt.Appendln(append(text, pkg.SHA256[:]...), p.OS, p.Arch, pkg.H1, pkg.Signed, pkg.Adopted != nil, pkg.BaseURL)
		}
		stamps[v] = stamp(hashing.Sum(text))
	}
	return stamps
}

// revision is a digest of all that the provider's derived files are made from.
// It covers the count of sweeps so that a prune always replaces the index before
// it deletes, which makes a slower writer's swap of an older index fail.
func (e *Editor) revision(stamps map[provider.Version]stamp) string {
	s := e.settings
	text := fmt.Appendln(nil, e.record.Sweeps, s.HasSite(), s.HasRegistry(), pagesRevision())
	for _, v := range slices.SortedFunc(maps.Keys(stamps), provider.NewestFirst) {
		digest := stamps[v]
		text = append(append(text, digest[:]...), e.record.Releases[v].State...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}

// renderIndex returns nil for a provider that has never had a version.
func (e *Editor) renderIndex(stamps map[provider.Version]stamp) []byte {
	if len(stamps) == 0 && e.record.Sweeps == 0 {
		return nil
	}
	doc := indexDocument{Versions: map[string]struct{}{}, Revision: map[string]struct{}{e.revision(stamps): {}}}
	for _, v := range e.record.Versions(Listed) {
		doc.Versions[v.String()] = struct{}{}
	}
	return encodeJSON(doc)
}

// providerFiles returns the derived files that span releases.
func (e *Editor) providerFiles(stamps map[provider.Version]stamp) []derivedFile {
	index := e.renderIndex(stamps)
	if index == nil {
		return nil
	}
	keys := map[string]string{}
	for v := range stamps {
		if evidence := e.record.Releases[v].Evidence; evidence != nil {
			keys[evidence.KeyFile] = evidence.Armor
		}
	}
	files := append(e.registryList(), e.providerPages()...)
	for name, armor := range keys {
		files = append(files, fixedFile(Key(e.address, name), evidencePhase, []byte(armor)))
	}
	for _, key := range e.m.aliases(e.address, IndexName) {
		files = append(files, fixedFile(key, listPhase, index))
	}
	files[len(files)-1].phase = indexPhase
	return files
}

// releaseFiles returns the derived files of one release.
func (e *Editor) releaseFiles(v provider.Version) []derivedFile {
	a, release := e.address, e.record.Releases[v]
	files := e.registryDownloads(v, release)
	if evidence := release.Evidence; evidence != nil {
		files = append(files,
			fixedFile(Key(a, a.SumsName(v)), evidencePhase, []byte(evidence.Sums)),
			fixedFile(Key(a, a.SignatureName(v)), evidencePhase, evidence.Signature))
	}
	for _, key := range e.m.aliases(a, VersionName(v)) {
		file := derivedFile{key: key, phase: versionPhase, render: func() []byte { return e.renderVersion(key, v, release) }}
		if !slices.ContainsFunc(release.Platforms(), func(p provider.Platform) bool { return release.Packages[p].Adopted == nil }) {
			file.yields = func(existing []byte) bool {
				_, err := ParseVersionDocument(existing)
				return err == nil
			}
		}
		files = append(files, file)
	}
	return files
}

func fixedFile(key string, when phase, data []byte) derivedFile {
	return derivedFile{key: key, phase: when, render: func() []byte { return data }}
}

func (e *Editor) renderVersion(key string, v provider.Version, release Release) []byte {
	doc := versionDocument{Archives: make(map[string]Archive, len(release.Packages))}
	for p, pkg := range release.Packages {
		archive := Archive{URL: e.archiveURL(key, v, p, pkg), Hashes: pkg.ListedHashes()}
		if pkg.Adopted != nil {
			archive = *pkg.Adopted
		}
		doc.Archives[p.String()] = archive
	}
	return encodeJSON(doc)
}

// archiveURL is the URL of a zip as the document at key gives it.
func (e *Editor) archiveURL(key string, v provider.Version, p provider.Platform, pkg Package) string {
	if pkg.BaseURL != "" {
		return ArchiveURL(pkg.BaseURL, e.address, v, p)
	}
	return relativeURL(e.address, key, e.address.ArchiveName(v, p))
}
