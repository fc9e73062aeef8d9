package promises

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// listing is what the indexes list: for "TYPE VERSION", its platforms.
type listing map[string][]string

func (l listing) versions() []string { return slices.Sorted(maps.Keys(l)) }

// judge reads a mirror as a client does. It fails unless every zip in it is the
// publisher's, and every listed version installs on each platform that its
// document names, with the hashes that the test registry computed.
func (w *world) judge(files map[string][]byte) (listing, error) {
	for key, data := range files {
		if zip := w.zips[key]; strings.HasSuffix(key, ".zip") && (zip == nil || !bytes.Equal(zip.Bytes(), data)) {
			return nil, fmt.Errorf("%s is not the publisher's zip", key)
		}
	}
	listed := listing{}
	for key, data := range files {
		if path.Base(key) != "index.json" {
			continue
		}
		var index struct{ Versions map[string]struct{} }
		if err := json.Unmarshal(data, &index); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		for version := range index.Versions {
			platforms, err := w.judgeVersion(files, path.Dir(key), version)
			if err != nil {
				return nil, fmt.Errorf("%s lists %s: %w", key, version, err)
			}
			listed[path.Base(path.Dir(key))+" "+version] = platforms
		}
	}
	return listed, nil
}

func (w *world) judgeVersion(files map[string][]byte, dir, version string) ([]string, error) {
	var doc struct {
		Archives map[string]struct {
			URL    string
			Hashes []string
		}
	}
	if err := json.Unmarshal(files[dir+"/"+version+".json"], &doc); err != nil {
		return nil, fmt.Errorf("its document: %w", err)
	}
	for platform, archive := range doc.Archives {
		name, _ := url.PathUnescape(archive.URL)
		key := path.Join(dir, name)
		if files[key] == nil {
			return nil, fmt.Errorf("%s is missing", key)
		}
		if want := w.hashes[key]; !strings.HasSuffix(key, "_"+version+"_"+platform+".zip") || !slices.Equal(archive.Hashes, want) {
			return nil, fmt.Errorf("%s is %s with %v, want %v", platform, key, archive.Hashes, want)
		}
	}
	// Every manifest in these tests wants at least two platforms.
	if len(doc.Archives) < 2 {
		return nil, fmt.Errorf("it has only %v", slices.Collect(maps.Keys(doc.Archives)))
	}
	return slices.Sorted(maps.Keys(doc.Archives)), nil
}

// watch judges the bucket after every single change. If additive, it also holds
// that no index ever loses a version or a platform.
func (w *world) watch(t *testing.T, b *bucket, additive bool) {
	var before listing
	b.after = func(files map[string][]byte) {
		now, err := w.judge(files)
		if err != nil {
			t.Errorf("at some instant: %v", err)
			return
		}
		for version, platforms := range before {
			if additive && slices.ContainsFunc(platforms, func(p string) bool { return !slices.Contains(now[version], p) }) {
				t.Errorf("at some instant %s went from %v to %v", version, platforms, now[version])
			}
		}
		before = now
	}
}

func (w *world) wantListed(t *testing.T, files map[string][]byte, want ...string) listing {
	t.Helper()
	listed, err := w.judge(files)
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(want)
	if diff := cmp.Diff(want, listed.versions()); diff != "" {
		t.Fatalf("listed versions (-want +got):\n%s", diff)
	}
	return listed
}

// zipVersions returns "TYPE VERSION" and its platforms for the zips in a mirror,
// which is what a client sees in a folder.
func zipVersions(files map[string][]byte) listing {
	seen := listing{}
	for _, key := range slices.Sorted(maps.Keys(files)) {
		if name, ok := strings.CutSuffix(strings.TrimPrefix(path.Base(key), "terraform-provider-"), ".zip"); ok {
			parts := strings.SplitN(name, "_", 3)
			seen[parts[0]+" "+parts[1]] = append(seen[parts[0]+" "+parts[1]], parts[2])
		}
	}
	return seen
}

func readFolder(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	files, root := map[string][]byte{}, os.DirFS(dir)
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(name, ".mirrorform/") {
			files[name], err = fs.ReadFile(root, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
