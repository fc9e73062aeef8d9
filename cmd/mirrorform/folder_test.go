package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// These helpers read a mirror folder as a client does, with none of the code under test.

// providerDir is a provider's folder under root. A short address is on registry.terraform.io.
func providerDir(root, address string) string {
	if strings.Count(address, "/") < 2 {
		address = testregistry.TerraformHost + "/" + address
	}
	return root + "/" + strings.ToLower(address)
}

// zipPath is where a mirror under root keeps a package.
func zipPath(root string, release *testregistry.Built, platform string) string {
	dir := providerDir(root, release.Address)
	return fmt.Sprintf("%s/terraform-provider-%s_%s_%s.zip", dir, filepath.Base(dir), release.Version, platform)
}

type listedArchive struct {
	URL    string
	Hashes []string
}

// archives reads a VERSION.json.
func (w *world) archives(root, address, version string) map[string]listedArchive {
	w.t.Helper()
	var document struct{ Archives map[string]listedArchive }
	w.must(json.Unmarshal([]byte(w.read(providerDir(root, address)+"/"+version+".json")), &document))
	return document.Archives
}

// wantVersions checks that a client of either kind sees exactly these versions of a provider:
// in index.json, and among the zips.
func (w *world) wantVersions(root, address string, want ...string) {
	w.t.Helper()
	dir := providerDir(root, address)
	var index struct{ Versions map[string]struct{} }
	if w.exists(dir + "/index.json") {
		w.must(json.Unmarshal([]byte(w.read(dir+"/index.json")), &index))
	}
	zipped := map[string]bool{}
	zips, _ := filepath.Glob(w.path(dir + "/*.zip"))
	for _, zip := range zips {
		zipped[strings.Split(filepath.Base(zip), "_")[1]] = true
	}
	want = slices.Sorted(slices.Values(want))
	if listed, zipped := slices.Sorted(maps.Keys(index.Versions)), slices.Sorted(maps.Keys(zipped)); !slices.Equal(listed, want) || !slices.Equal(zipped, want) {
		w.t.Errorf("%s lists %q and has zips of %q, want %q", dir, listed, zipped, want)
	}
}

// wantRelease checks that a version is listed with exactly these platforms, by default those of
// [world.manifest], and that each has upstream's bytes and both hashes.
func (w *world) wantRelease(root string, release *testregistry.Built, platforms ...string) {
	w.t.Helper()
	if len(platforms) == 0 {
		platforms = []string{"darwin_arm64", "linux_amd64"}
	}
	if index := w.read(providerDir(root, release.Address) + "/index.json"); !strings.Contains(index, `"`+release.Version+`"`) {
		w.t.Errorf("%s %s is not in its index: %s", release.Address, release.Version, index)
	}
	archives := w.archives(root, release.Address, release.Version)
	if len(archives) != len(platforms) {
		w.t.Errorf("%s %s has %v, want %q", release.Address, release.Version, archives, platforms)
	}
	for _, platform := range platforms {
		zip, path := release.Zip(platform), zipPath(root, release, platform)
		want := listedArchive{URL: strings.ReplaceAll(filepath.Base(path), "+", "%2B"), Hashes: []string{zip.H1(), zip.ZH()}}
		if diff := cmp.Diff(want, archives[platform]); diff != "" {
			w.t.Errorf("%s (-want +got):\n%s", path, diff)
		}
		if w.read(path) != string(zip.Bytes()) {
			w.t.Errorf("%s does not hold upstream's bytes", path)
		}
	}
}

// snapshot describes every file under a folder by content and time of writing.
func (w *world) snapshot(root string) map[string]string {
	w.t.Helper()
	files := map[string]string{}
	w.must(fs.WalkDir(os.DirFS(w.path(root)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files[name] = fmt.Sprint(testregistry.ZipBytes([]byte(w.read(root + "/" + name))).SHA256[:16], " ", info.ModTime().UnixNano())
		}
		return err
	}))
	return files
}

// wantUntouched checks that no file has come, gone or been written since a snapshot.
func (w *world) wantUntouched(root string, before map[string]string) {
	w.t.Helper()
	if diff := cmp.Diff(before, w.snapshot(root)); diff != "" {
		w.t.Errorf("%s changed (-before +after):\n%s", root, diff)
	}
}

// wantNowhereIn checks that no file under a folder holds any of the texts.
func (w *world) wantNowhereIn(root string, texts ...string) {
	w.t.Helper()
	for name := range w.snapshot(root) {
		for _, text := range texts {
			if strings.Contains(w.read(root+"/"+name), text) {
				w.t.Errorf("%s/%s holds %q", root, name, text)
			}
		}
	}
}

// demoDir is the folder of acme/demo in a mirror.
const demoDir = testregistry.TerraformHost + "/acme/demo"

// demo publishes an ordinary release of acme/demo.
func (w *world) demo(version string) *testregistry.Built {
	return w.registry.Add(testregistry.Release{Address: "acme/demo", Version: version})
}
