package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
)

// indexDocument is index.json of the network mirror protocol.
type indexDocument struct {
	Versions map[string]struct{} `json:"versions"`
	// Revision is ours, and clients ignore it. It is a digest of all that the
	// provider's derived files are made from. The index is written last, so an
	// index with the right revision vouches for the rest. The digest is the one
	// key of an object, for readers that expect the whole file to have that shape.
	Revision map[string]struct{} `json:"mirrorform_revision,omitempty"`
}

// versionDocument is VERSION.json of the network mirror protocol.
type versionDocument struct {
	Archives map[string]Archive `json:"archives"`
}

// Archive is one entry of a VERSION.json.
type Archive struct {
	// URL is absolute, or relative to the document.
	URL    string         `json:"url"`
	Hashes []hashing.Hash `json:"hashes,omitempty"`
}

// ParseIndex returns the versions of an index.json, newest first, and the keys
// that are no version, which clients skip.
func ParseIndex(data []byte) (versions []provider.Version, skipped []string, err error) {
	var doc struct {
		Versions map[string]json.RawMessage `json:"versions"`
	}
	if err := DecodeJSON(data, &doc); err != nil {
		return nil, nil, err
	}
	if doc.Versions == nil {
		return nil, nil, errors.New(`it has no "versions" object`)
	}
	for key := range doc.Versions {
		if v, err := provider.ParseVersion(key); err == nil {
			versions = append(versions, v)
		} else {
			skipped = append(skipped, key)
		}
	}
	slices.SortFunc(versions, provider.NewestFirst)
	slices.Sort(skipped)
	return slices.Compact(versions), skipped, nil
}

// ParseVersionDocument returns the archives of a VERSION.json.
func ParseVersionDocument(data []byte) (map[provider.Platform]Archive, error) {
	var doc versionDocument
	if err := DecodeJSON(data, &doc); err != nil {
		return nil, err
	}
	if doc.Archives == nil {
		return nil, errors.New(`it has no "archives" object`)
	}
	archives := make(map[provider.Platform]Archive, len(doc.Archives))
	for key, archive := range doc.Archives {
		if p, err := provider.ParsePlatform(key); err == nil && archive.URL != "" {
			archives[p] = archive
		}
	}
	return archives, nil
}

// IsHTML reports whether data starts like a web page: a login page, a proxy's
// notice, or the front page of a host that answers every path with it.
func IsHTML(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(data, " \t\r\n\ufeff"), []byte("<"))
}

// DecodeJSON decodes a protocol document.
func DecodeJSON[T any](data []byte, into *T) error {
	if IsHTML(data) {
		return errors.New("got an HTML page instead of JSON")
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), into); err != nil {
		return fmt.Errorf("it is not the JSON expected: %w", err)
	}
	return nil
}

// encodeJSON encodes one of this package's own documents, which cannot fail.
func encodeJSON[T any](doc T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	if err := encoder.Encode(doc); err != nil {
		panic(err)
	}
	return out.Bytes()
}
