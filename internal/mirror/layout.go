package mirror

import (
	"net/url"
	"path"
	"strings"

	"github.com/mirrorform/mirrorform/internal/provider"
)

// Names of files in a mirror.
const (
	// RecordName is the record in a provider's folder and the list of providers at the root.
	RecordName = "mirrorform.json"
	IndexName  = "index.json"
	// WorkDir is the folder at the root where a store keeps locks and staged files.
	WorkDir = ".mirrorform"
)

// MaxDocumentSize is the limit on any JSON document.
const MaxDocumentSize = 32 << 20

// Key is the key of a file in a provider's folder.
func Key(a provider.Address, name string) string { return a.String() + "/" + name }

// ArchiveKey is the key of a package's zip.
func ArchiveKey(a provider.Address, v provider.Version, p provider.Platform) string {
	return Key(a, a.ArchiveName(v, p))
}

// VersionName is the name of a version's document in the network mirror protocol.
func VersionName(v provider.Version) string { return v.String() + ".json" }

// EscapePath makes a key safe in a URL. A "+" is escaped too, since S3 reads a
// bare one as a space.
func EscapePath(key string) string {
	return strings.ReplaceAll((&url.URL{Path: key}).EscapedPath(), "+", "%2B")
}

// aliases returns every key under which clients may ask for a provider's
// document, ending with the plain one. Clients name a host in Unicode in a
// folder but in punycode in a URL, and send a "+" unescaped.
func (m *Mirror) aliases(a provider.Address, name string) []string {
	var keys []string
	if m.store.Info().PlusReadsAsSpace && strings.Contains(name, "+") {
		keys = append(keys, a.URLPath()+"/"+strings.ReplaceAll(name, "+", " "))
	}
	if a.URLPath() != a.String() && strings.HasSuffix(name, ".json") {
		keys = append(keys, a.URLPath()+"/"+name)
	}
	return append(keys, Key(a, name))
}

// relativeURL is the URL of a provider's file as seen from the document at key.
func relativeURL(a provider.Address, key, name string) string {
	if rest, inside := strings.CutPrefix(key, a.String()+"/"); inside {
		return strings.Repeat("../", strings.Count(rest, "/")) + EscapePath(name)
	}
	return strings.Repeat("../", strings.Count(key, "/")) + EscapePath(Key(a, name))
}

// IsProtocolDocument reports whether key is one of the JSON files that every
// network mirror has.
func IsProtocolDocument(key string) bool {
	return strings.HasSuffix(key, ".json") && path.Base(key) != RecordName
}
