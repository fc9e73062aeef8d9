package main

import (
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// These tests are about trust once the mirror already holds something of the release.

func TestARevokedSignerGainsNoPlatformOrTarget(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.manifest("providers: [{source: acme/demo}]")
	w.run("generate").exits(0)
	w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Offer: []string{testregistry.DefaultKey().Revoked().Armor}})
	w.manifest("providers: [{source: acme/demo, platforms: [linux_amd64, windows_amd64]}]")
	w.run("sync", "mirror", "second").exits(3).says("revoked").omits("1.0.0 completed", "1.0.0 added")
	if w.exists("second/" + demoDir + "/index.json") {
		t.Error("listed in a new target")
	}
}

func TestARevokedPinGainsNoPlatform(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	b := w.demo("1.0.0")
	w.manifest("providers: [{source: acme/demo}]")
	w.run("generate").exits(0)
	w.must(b.WriteZips(w.path("src")))
	w.write("k.asc", testregistry.DefaultKey().Revoked().Armor)
	w.manifest("providers: [{source: acme/demo, keys: [k.asc], platforms: [linux_amd64, windows_amd64]}]\nsources: [{filesystem_mirror: src}]")
	w.run("generate").exits(3)
}

func TestAnUnpinnedSignersVersionIsNotRevived(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.demo("2.0.0")
	w.manifest("providers: [{source: acme/demo, latest: 2}]")
	w.run("generate").exits(0)
	w.manifest("providers: [{source: acme/demo}]\nretention: {keep: 0, grace: 24h}")
	w.run("prune").exits(0)
	w.write("k.asc", testregistry.NewKey("Other").Armor)
	w.manifest("providers: [{source: acme/demo, versions: \"1.0.0\", keys: [k.asc]}]")
	w.run("generate").exits(1).omits("revived")
}

func TestPublishListsNothingThatContradictsTheSums(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	good := w.demo("1.0.0")
	bad := testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "other", Platforms: testregistry.DefaultPlatforms(),
		Zips: map[string]*testregistry.Zip{"linux_amd64": good.Zip("linux_amd64"), "darwin_arm64": good.Zip("darwin_arm64")}})
	w.must(bad.WritePlainMirror(w.path("mirror")))
	w.manifest("providers: [{source: acme/demo}]")
	w.run("generate").exits(0)
	w.run("sync", "target").exits(0)
	w.run("publish", "--from", "mirror", "fresh").exits(3)
	w.run("publish", "--from", "mirror", "target").exits(3)
	w.wantRelease("target", good)
}

func TestAHiddenRecordDoesNotMakeAMirrorUnsigned(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.manifest("providers: [{source: acme/demo}]")
	w.run("generate").exits(0)
	s := testregistry.StartDir(t, w.path("mirror"), testregistry.Options{})
	s.Inject(testregistry.Fault{Path: "demo/mirrorform.json", Effect: testregistry.Status(403)})
	w.run("publish", "--from", s.URL(), "copy").exits(1).omits("UNSIGNED")
}

func TestASourcesWaiverCoversOnlyItsOwnBytes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.must(testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "other"}).WritePlainMirror(w.path("mirror")))
	s := w.plainNetworkMirror("src", testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "1.0.0"}))
	w.chain("", networkSource(s, "allow_unsigned: true"))
	w.run("generate").exits(3)
}

func TestStoredUnsignedZipsAreNotReadAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	b := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Keyless: true})
	w.must(b.WriteZips(w.path("src")))
	w.chain("", "{filesystem_mirror: src, allow_unsigned: true}", "direct")
	w.run("generate").exits(0)
	w.run("generate").exits(0).says("1 version unchanged").omits("fetched")
}

func TestExcludeKeepsTheFirstBytesOfALockedVersion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	b := w.demo("1.0.0")
	w.demo("2.0.0")
	w.write("env/.terraform.lock.hcl", lockText(lockBlock(b, "", signedZH(b)...)))
	w.manifest("providers: [{source: acme/demo}]\nlock_files: [env/.terraform.lock.hcl]")
	w.run("generate").exits(0)
	w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "2"})
	w.run("generate").exits(3).says("exclude")
	w.manifest("providers: [{source: acme/demo, exclude: [\"1.0.0\"]}]\nlock_files: [env/.terraform.lock.hcl]")
	w.run("generate").exits(0)
	w.wantRelease("mirror", b)
}

func TestRepairLendsNoSignatureToAnotherTarget(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	b := w.demo("1.0.0")
	w.manifest("providers: [{source: acme/demo}]")
	w.run("sync", "a").exits(0)
	w.must(b.WritePlainMirror(w.path("old")))
	w.run("publish", "--from", "old", "b").exits(0)
	w.demo("2.0.0")
	w.run("sync", "a", "b", "--repair").exits(0)
	w.run("sync", "a", "b").exits(0)
}

func TestAKeyFileInLatin1CanBeRecorded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	b := w.demo("1.0.0")
	w.must(b.WriteSigned(w.path("src")))
	w.write("k.asc", strings.Replace(testregistry.DefaultKey().Armor, "BLOCK-----\n", "BLOCK-----\nComment: J\xfcrgen M\xfcller\n", 1))
	w.manifest("providers: [{source: acme/demo, keys: [k.asc]}]\nsources: [{filesystem_mirror: src}]")
	w.run("generate").exits(0)
	w.run("generate").exits(0)
}
