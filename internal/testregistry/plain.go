package testregistry

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// WritePlainMirror adds the release to a folder as `terraform providers mirror` does: zips,
// VERSION.json with zip-form h1: only, and index.json. There is no signature in such a mirror.
func (b *Built) WritePlainMirror(root string) error {
	type archive struct {
		Hashes []string `json:"hashes"`
		URL    string   `json:"url"`
	}
	archives := map[string]archive{}
	for platform, zip := range b.zips() {
		archives[platform] = archive{Hashes: []string{zip.H1()}, URL: b.FileName(platform)}
	}
	index := map[string]map[string]struct{}{"versions": {}}
	old, err := os.ReadFile(filepath.Join(b.Dir(root), "index.json"))
	if err == nil {
		err = json.Unmarshal(old, &index)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	index["versions"][b.Version] = struct{}{}
	return errors.Join(b.WriteZips(root),
		b.write(root, b.Version+".json", must(json.MarshalIndent(map[string]map[string]archive{"archives": archives}, "", "  "))),
		b.write(root, "index.json", must(json.MarshalIndent(index, "", "  "))))
}
