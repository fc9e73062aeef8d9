package mirror

import (
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/internal/provider"
)

// File is a file of a mirror other than a zip, made without a store.
type File struct {
	Key    string
	Render func() []byte
}

// Files returns, sorted, what a folder that held only this record would have
// beside the zips: the record, the files that span its releases, and the own
// files of the given releases.
func (r *Record) Files(settings Settings, versions []provider.Version) ([]File, error) {
	stored, err := r.Encode()
	if err != nil {
		return nil, err
	}
	e := &Editor{m: Open(plainStore{}, Options{Settings: settings}), address: r.Provider, view: r, record: r, settings: settings}
	files := append(e.providerFiles(e.stamps()), fixedFile(Key(r.Provider, RecordName), indexPhase, stored))
	for _, v := range versions {
		files = append(files, e.releaseFiles(v)...)
	}
	return sortedFiles(files), nil
}

// Files returns, sorted, the files at the root of a mirror with this root.
func (r Root) Files() []File {
	return sortedFiles(append(rootFiles(&r, r.Settings), fixedFile(RecordName, indexPhase, encodeJSON(r))))
}

func sortedFiles(derived []derivedFile) []File {
	var files []File
	for _, f := range derived {
		if !f.onlyReplaces {
			files = append(files, File{Key: f.key, Render: f.render})
		}
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Key, b.Key) })
	return files
}

// plainStore stands for a store with no quirks. Rendering asks it only for Info.
type plainStore struct{ Store }

func (plainStore) Info() Info { return Info{} }
