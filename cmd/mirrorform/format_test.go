package main

import (
	"os"
	"strings"
	"testing"
)

const (
	storedHello   = "example.com/demo/hello"
	storedInhouse = "example.com/demo/inhouse"
	// These come from sha256sum and Python's hashlib, not from this program.
	storedBundleSHA256 = "962843ef3f1b509b342d9b9f212b5a69470d6f0f5fd9c5d0a89a647d94a430cc"
	storedDirH1        = "h1:45nPuxOVLAJsQX3VHQLG2ofz8+R6qDiH3CmLmDIu9gg="
	storedZipH1        = "h1:ym3wDCTlgRbvnhI1QXRgrcPYPeW1EHesyTOt7oVSQGw="
)

// formatOneWorld has a copy of what a release of format 1 stored.
func formatOneWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.must(os.CopyFS(w.dir, os.DirFS("../../testdata/format-1")))
	return w
}

// wantAllListed checks that a mirror offers all that the stored one lists, with the same zips.
func (w *world) wantAllListed(root string) {
	w.t.Helper()
	w.wantVersions(root, storedHello, "1.0.0", "1.1.0")
	w.wantVersions(root, storedInhouse, "0.2.5", "0.3.0+build.7")
	for name := range w.snapshot(root) {
		if (strings.HasSuffix(name, ".zip") || strings.Contains(name, "SHA256SUMS")) && w.read(root+"/"+name) != w.read("mirror/"+name) {
			w.t.Errorf("%s/%s differs from the stored file", root, name)
		}
	}
	w.run("verify", root).exits(0).says("6 packages (4 signed, 2 unsigned")
}

func TestAFormatOneMirrorOpensWhole(t *testing.T) {
	t.Parallel()
	w := formatOneWorld(t)
	w.run("verify", "mirror").exits(0).says("7 packages (4 signed, 3 unsigned; 1 adopted", "1 retired version")
	w.run("publish", "--from", "mirror", "copy").exits(0)
	w.wantAllListed("copy")
	w.run("publish", "--from", "mirror", "--only", storedHello, "--key", "signer.asc", "pinned").exits(0)
	w.wantVersions("pinned", storedHello, "1.0.0", "1.1.0")

	w.write("main.tf", `terraform {
  required_providers {
    inhouse = { source = "`+storedInhouse+`", version = "0.3.0+build.7" }
  }
}`)
	w.run("lock", "--mirror", "mirror").exits(0)
	if lock := w.read(".terraform.lock.hcl"); !strings.Contains(lock, storedDirH1) || !strings.Contains(lock, storedZipH1) {
		t.Errorf("the lock file lacks a form of h1:\n%s", lock)
	}
}

func TestAFormatOneMirrorKeepsItsHistory(t *testing.T) {
	t.Parallel()
	w := formatOneWorld(t)
	// The source offers the deleted 0.1.0 with the bytes of another version.
	zip := "/" + storedInhouse + "/terraform-provider-inhouse_"
	w.write("source"+zip+"0.1.0_linux_amd64.zip", w.read("mirror"+zip+"0.2.5_linux_amd64.zip"))
	w.write("source"+zip+"0.2.0_linux_amd64.zip", w.read("mirror"+zip+"0.2.0_linux_amd64.zip"))
	w.write("mirror.yaml", `platforms: [linux_amd64]
providers: [{source: `+storedInhouse+`, versions: [0.1.0, 0.2.0], allow_unsigned: true}]
sources: [{filesystem_mirror: source}]
`)
	w.run("generate").exits(3).says("0.1.0", "0.2.0 revived")
	w.wantVersions("mirror", storedInhouse, "0.2.0", "0.2.5", "0.3.0+build.7")
	w.run("verify", "mirror").exits(0)
}

func TestAFormatOneBundleOpensWhole(t *testing.T) {
	t.Parallel()
	w := formatOneWorld(t)
	w.run("import", "bundle.tar", "far", "--sha256", storedBundleSHA256).exits(0)
	w.wantAllListed("far")
	if !w.exists("far/" + storedHello + "/1.1.0/download/linux/amd64") {
		t.Error("the bundle's settings did not arrive")
	}
	w.run("export", "--from", "mirror", "--since", "bundle.tar", "-o", "delta.tar").exits(0).says("0 packages")
}
