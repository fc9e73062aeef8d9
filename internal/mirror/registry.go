package mirror

import (
	"cmp"
	"strings"

	"github.com/mirrorform/mirrorform/internal/provider"
)

// With the registry_protocol setting, each host's folder is also a static
// provider registry. It offers only signed packages, with the publisher's own
// sums, signature and key, so that clients check the signature themselves.

// VersionsName is the registry protocol's list of a provider's versions.
const VersionsName = "versions"

// DownloadName is the registry protocol's document on one package.
func DownloadName(v provider.Version, p provider.Platform) string {
	return v.String() + "/download/" + p.OS + "/" + p.Arch
}

type registryVersions struct {
	Versions []registryVersion `json:"versions"`
}

type registryVersion struct {
	Version   provider.Version   `json:"version"`
	Protocols []string           `json:"protocols,omitempty"`
	Platforms []registryPlatform `json:"platforms"`
}

type registryPlatform struct {
	OS   string `json:"os"`
	Arch string `json:"arch"`
}

type registryDownload struct {
	Protocols []string `json:"protocols,omitempty"`
	registryPlatform
	Filename     string `json:"filename"`
	DownloadURL  string `json:"download_url"`
	SumsURL      string `json:"shasums_url"`
	SignatureURL string `json:"shasums_signature_url"`
	SHA256       string `json:"shasum"`
	SigningKeys  struct {
		Keys []registryKey `json:"gpg_public_keys"`
	} `json:"signing_keys"`
}

type registryKey struct {
	ID    string `json:"key_id"`
	Armor string `json:"ascii_armor"`
}

// Registrable reports whether clients can install the release through the
// registry documents: all its packages are signed, in sums that clients can read.
// They crash on a blank line, and do not find a name that follows a "*".
func (r Release) Registrable() bool {
	if !r.Signed() || strings.HasPrefix(r.Evidence.Sums, "\ufeff") {
		return false
	}
	for line := range strings.Lines(r.Evidence.Sums) {
		if fields := strings.Fields(line); len(fields) != 2 || strings.HasPrefix(fields[1], "*") {
			return false
		}
	}
	return true
}

// registryList returns the provider's list of versions. Once written it is kept
// current even with the setting off, as clients may still be pointed at it.
func (e *Editor) registryList() []derivedFile {
	key := Key(e.address, VersionsName)
	if _, exists, _ := e.listed(key); !exists && !e.settings.HasRegistry() && !e.m.root.found.Settings.HasRegistry() {
		return nil
	}
	record, enabled := e.record, e.settings.HasRegistry()
	return []derivedFile{{key: key, phase: listPhase, costly: true, render: func() []byte {
		doc := registryVersions{Versions: []registryVersion{}}
		for _, v := range record.Versions(Listed) {
			release := record.Releases[v]
			if !enabled || !release.Registrable() {
				continue
			}
			entry := registryVersion{Version: v, Protocols: release.Protocols}
			for _, p := range release.Platforms() {
				entry.Platforms = append(entry.Platforms, registryPlatform(p))
			}
			doc.Versions = append(doc.Versions, entry)
		}
		return encodeJSON(doc)
	}}}
}

// registryDownloads returns the documents on the packages of one release.
func (e *Editor) registryDownloads(v provider.Version, release Release) []derivedFile {
	if !e.settings.HasRegistry() || !release.Registrable() {
		return nil
	}
	a, evidence := e.address, release.Evidence
	var files []derivedFile
	for p, pkg := range release.Packages {
		for _, key := range e.m.aliases(a, DownloadName(v, p)) {
			files = append(files, derivedFile{key: key, phase: versionPhase, costly: true, render: func() []byte {
				doc := registryDownload{
					Protocols: release.Protocols, registryPlatform: registryPlatform(p),
					Filename: cmp.Or(pkg.Name, a.ArchiveName(v, p)), SHA256: pkg.SHA256.String(), DownloadURL: e.archiveURL(key, v, p, pkg),
					SumsURL: relativeURL(a, key, a.SumsName(v)), SignatureURL: relativeURL(a, key, a.SignatureName(v)),
				}
				doc.SigningKeys.Keys = []registryKey{{ID: string(evidence.Signer[max(len(evidence.Signer)-16, 0):]), Armor: evidence.Armor}}
				return encodeJSON(doc)
			}})
		}
	}
	return files
}

// registryKeys returns the registry documents that a deleted release may have.
func (e *Editor) registryKeys(v provider.Version, release Release) []string {
	var keys []string
	for p := range release.Tombstones {
		if _, exists, _ := e.listed(Key(e.address, DownloadName(v, p))); exists || e.settings.HasRegistry() {
			keys = append(keys, e.m.aliases(e.address, DownloadName(v, p))...)
		}
	}
	return keys
}
