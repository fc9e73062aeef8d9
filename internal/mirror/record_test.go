package mirror

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/mirrorform/mirrorform/internal/provider"
)

// storedFiles seeds a fuzz target with the files of that name in the stored mirrors.
func storedFiles(f *testing.F, pattern string) {
	f.Helper()
	names, err := filepath.Glob("../../testdata/format-*/mirror/*/*/*/" + pattern)
	if err != nil || len(names) == 0 {
		f.Fatalf("no stored %s: %v", pattern, err)
	}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
}

// A record that opens can be written again, and then reads back as it was written.
func FuzzRecord(f *testing.F) {
	storedFiles(f, RecordName)
	f.Add([]byte(`{"format":1,"provider":"example.com/demo/hello","versions":{"1.0.0":{"state":"deleted","evidence":{}}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, name := range []string{"hello", "inhouse"} {
			address := provider.Address{Host: "example.com", Namespace: "demo", Type: name}
			record, err := DecodeRecord(address, data)
			if err != nil {
				continue
			}
			first, err := record.Encode()
			if err != nil {
				t.Fatalf("a record that opened cannot be written: %v", err)
			}
			if record, err = DecodeRecord(address, first); err != nil {
				t.Fatalf("a record that was written does not open: %v\n%s", err, first)
			}
			if second, _ := record.Encode(); !bytes.Equal(first, second) {
				t.Fatalf("the record changed from\n%s\nto\n%s", first, second)
			}
			for v, release := range record.Releases {
				for p, pkg := range release.Packages {
					if key, local := PackageKey(address, v, p, pkg); local && !filepath.IsLocal(key) {
						t.Fatalf("%s %s leads out of the mirror, to %q", v, p, key)
					}
				}
			}
		}
	})
}

// Whatever another tool's documents say, the names that we build from them stay in the provider's folder.
func FuzzProtocolDocuments(f *testing.F) {
	storedFiles(f, "index.json")
	storedFiles(f, "[0-9]*.json")
	address := provider.Address{Host: "example.com", Namespace: "demo", Type: "hello"}
	known, _ := provider.ParseVersion("1.0.0")
	f.Fuzz(func(t *testing.T, data []byte) {
		var keys []string
		versions, _, _ := ParseIndex(data)
		for _, v := range versions {
			keys = append(keys, Key(address, address.SumsName(v)))
		}
		archives, _ := ParseVersionDocument(data)
		for p := range archives {
			keys = append(keys, ArchiveKey(address, known, p))
		}
		for _, key := range keys {
			if CheckKey(key) != nil || filepath.ToSlash(filepath.Dir(key)) != address.String() {
				t.Fatalf("%q is outside %s", key, address)
			}
		}
	})
}
