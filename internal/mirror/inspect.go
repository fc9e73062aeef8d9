package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/internal/provider"
)

// Inspection is a provider's folder as it is, with what the record says it
// should hold. Unlike Read, it adopts nothing and passes over no damage.
type Inspection struct {
	// Record is empty, and Recorded false, if the folder has no record.
	Record   *Record
	Recorded bool
	// Sizes holds every file by key. It is nil if the store cannot list.
	Sizes map[string]int64

	e *Editor
}

// Inspect reads a provider's record and then lists its folder. In that order, a
// run that is adding to the provider cannot make a recorded zip seem missing.
func (m *Mirror) Inspect(ctx context.Context, a provider.Address) (*Inspection, error) {
	e := &Editor{m: m, address: a}
	var err error
	if e.settings, err = m.Settings(ctx); err != nil {
		return nil, err
	}
	if err := e.reread(ctx); err != nil {
		return nil, err
	}
	if err := e.list(ctx); err != nil {
		return nil, err
	}
	e.view = e.record
	return &Inspection{Record: e.record, Recorded: e.file.exists, Sizes: e.sizes, e: e}, nil
}

// Outdated reports whether a writer has replaced the record since it was read.
func (i *Inspection) Outdated(ctx context.Context) bool {
	now, err := i.e.m.peek(ctx, Key(i.e.address, RecordName))
	return err == nil && string(now.data) != string(i.e.file.data)
}

// Revision is that of an index made from the record.
func (i *Inspection) Revision() string { return i.e.revision(i.e.stamps()) }

// ProviderFiles returns the derived files that span releases, but for the page,
// which no client reads and whose form changes with this program.
func (i *Inspection) ProviderFiles() []File { return expected(i.e.providerFiles(i.e.stamps())) }

// ReleaseFiles returns the derived files of a stored release.
func (i *Inspection) ReleaseFiles(v provider.Version) []File {
	return expected(i.e.releaseFiles(v))
}

func expected(files []derivedFile) []File {
	var all []File
	for _, f := range files {
		if path.Ext(f.key) != ".html" {
			all = append(all, File{Key: f.key, Render: f.render})
		}
	}
	return all
}

// ClientIndex reads an index.json as strictly as the clients do. The revision
// names the record that it was made from, and is empty in another tool's index.
func ClientIndex(data []byte) (versions []provider.Version, revision string, err error) {
	var doc indexDocument
	if err := decodeAsClient(data, &doc); err != nil {
		return nil, "", err
	}
	versions, _, err = ParseIndex(data)
	return versions, strings.Join(slices.Sorted(maps.Keys(doc.Revision)), ""), err
}

// ClientArchives reads a VERSION.json as strictly as the clients do, who look a
// platform up by its exact name.
func ClientArchives(data []byte) (map[provider.Platform]Archive, error) {
	var doc versionDocument
	if err := decodeAsClient(data, &doc); err != nil {
		return nil, err
	}
	archives := make(map[provider.Platform]Archive, len(doc.Archives))
	for key, archive := range doc.Archives {
		if p, err := provider.ParsePlatform(key); err == nil && p.String() == key {
			archives[p] = archive
		}
	}
	if len(archives) == 0 {
		return nil, errors.New("it lists no archive")
	}
	return archives, nil
}

// decodeAsClient is DecodeJSON without its patience for a byte order mark.
func decodeAsClient[T any](data []byte, into *T) error {
	err := DecodeJSON(data, into)
	if err == nil && !json.Valid(data) {
		return errors.New("it starts with a byte order mark, which clients refuse")
	}
	return err
}
