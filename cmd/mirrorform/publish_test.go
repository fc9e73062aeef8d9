package main

import (
	"os"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// generated mirrors one release of acme/demo into a folder.
func (w *world) generated(root string, release testregistry.Release) *testregistry.Built {
	w.t.Helper()
	release.Address = "acme/demo"
	built := w.registry.Add(release)
	w.manifest("providers: [{source: acme/demo, versions: [\"" + release.Version + "\"]}]")
	w.run("generate", "-o", root).exits(0)
	return built
}

func TestPublishMergesAndSendsOnlyWhatIsMissing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	there := w.generated("target", testregistry.Release{Version: "1.0.0"})
	both := w.generated("target", testregistry.Release{Version: "1.1.0"})
	w.generated("source", testregistry.Release{Version: "1.1.0"})
	fresh := w.generated("source", testregistry.Release{Version: "2.0.0"})
	w.must(os.Remove(w.path("mirror.yaml")))

	before := w.snapshot("target")
	w.run("publish", "--dry-run", "--from", "source", "target").exits(0).says("2.0.0 would be added", size(fresh.Zip("linux_amd64").Size))
	w.wantUntouched("target", before)

	result := w.run("publish", "--json", "--from", "source", "target").exits(0).transferred()
	if len(result.Added) != 1 || result.Unchanged != 1 || result.Fetched != fresh.Zip("linux_amd64").Size+fresh.Zip("darwin_arm64").Size {
		t.Errorf("publish reported %+v", result)
	}
	for _, release := range []*testregistry.Built{there, both, fresh} {
		w.wantRelease("target", release)
	}
	before = w.snapshot("target")
	w.run("publish", "--from", "source", "target").exits(0)
	w.wantUntouched("target", before)
	w.run("publish", "--from", "nowhere", "target").exits(1).says("no provider package")
}

func TestPublishReadsAMirrorOverHTTPS(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	release := w.generated("source", testregistry.Release{Version: "1.0.0+b1", Size: 9 << 20})
	host := testregistry.StartDir(t, w.path("source"), testregistry.Options{})
	host.Inject(testregistry.Fault{Kind: testregistry.KindZip, Times: 1, Effect: testregistry.CutAfter(4000)})
	w.run("publish", "--from", host.URL(), "target").exits(0).says(testregistry.DefaultKey().Fingerprint)
	w.wantRelease("target", release)
}

func TestPublishTakesWhatTerraformMirrored(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	release := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0"})
	client := testenv.NewClient(t, testenv.Terraform, w.registry.CLIConfig(), w.certFile)
	client.WriteFile("main.tf", testenv.RequireProvider("demo", "acme/demo", "1.0.0"))
	client.Run("providers", "mirror", "-platform=linux_amd64", "-platform=darwin_arm64", w.path("theirs"))
	before := w.snapshot("theirs")
	w.run("publish", "--from", "theirs", "pinned", "--key", testregistry.DefaultKey().Fingerprint).exits(1).says("unsigned")
	w.run("publish", "--from", "theirs", "target").exits(0).says("UNSIGNED")
	w.wantRelease("target", release)
	w.wantUntouched("theirs", before)

	// A sync that can reach the registry then finds the bytes signed, and fetches no zip.
	w.manifest("providers: [{source: acme/demo}]")
	w.registry.ResetLog()
	if added := w.run("sync", "--json", "target").exits(0).transferred().Added; len(added) != 1 || added[0].Action != transfer.Checked || added[0].Signer == "" {
		t.Errorf("sync reported %+v", added)
	}
	if w.registry.ZipBytes() > 0 {
		t.Error("zips were fetched again")
	}
}

func TestPublishRefusesADamagedOrDifferentSource(t *testing.T) {
	t.Parallel()
	flip := func(w *world, path string) {
		data := []byte(w.read(path))
		data[len(data)/2] ^= 1
		w.write(path, string(data))
	}
	const dir = "source/registry.terraform.io/acme/demo/"
	for name, damage := range map[string]func(*world){
		"zip":         func(w *world) { flip(w, dir+"terraform-provider-demo_1.0.0_linux_amd64.zip") },
		"missing zip": func(w *world) { w.must(os.Remove(w.path(dir + "terraform-provider-demo_1.0.0_linux_amd64.zip"))) },
		"signature":   func(w *world) { flip(w, dir+"terraform-provider-demo_1.0.0_SHA256SUMS.sig") },
		"record and zip together": func(w *world) {
			path, other := dir+"terraform-provider-demo_1.0.0_linux_amd64.zip", testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "evil"}).Zip("linux_amd64")
			genuine := testregistry.ZipBytes([]byte(w.read(path)))
			w.write(dir+"mirrorform.json", strings.ReplaceAll(w.read(dir+"mirrorform.json"), genuine.SHA256, other.SHA256))
			w.write(path, string(other.Bytes()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.generated("source", testregistry.Release{Version: "1.0.0"})
			sound := w.generated("source", testregistry.Release{Version: "2.0.0"})
			damage(w)
			w.run("publish", "--from", "source", "target").exits(3).says("1.0.0")
			w.wantVersions("target", "acme/demo", sound.Version)
		})
	}
	t.Run("other bytes in the target", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		first := w.generated("target", testregistry.Release{Version: "1.0.0"})
		w.generated("source", testregistry.Release{Version: "1.0.0", Build: "again"})
		w.run("publish", "--from", "source", "target").exits(3).says("the release has changed")
		w.wantRelease("target", first)
		w.run("publish", "--from", "source", "other", "--key", testregistry.NewKey("Somebody").Fingerprint).exits(3).says("not pinned")
		w.wantVersions("other", "acme/demo")
	})
}

func TestAdoptionHidesNoVersion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	releases := w.registry.AddVersions("acme/demo", "0.9.0", "1.0.0", "2.0.0")
	stranger := testregistry.Build(testregistry.Release{Address: "other/thing", Version: "1.0.0"})
	for _, release := range []*testregistry.Built{releases[0], releases[1], stranger} {
		w.must(release.WritePlainMirror(w.path("mirror")))
	}
	oldDocument, before := w.read(providerDir("mirror", "acme/demo")+"/0.9.0.json"), w.snapshot(providerDir("mirror", "other/thing"))
	w.manifest("providers: [{source: acme/demo, latest: 2}]")
	w.run("generate").exits(0).says("1.0.0 checked", "2.0.0 added")
	if got := w.registry.Count(testregistry.KindZip); got != 2 {
		t.Errorf("%d zip requests; only the new version's two were missing", got)
	}
	w.wantVersions("mirror", "acme/demo", "0.9.0", "1.0.0", "2.0.0")
	w.wantUntouched(providerDir("mirror", "other/thing"), before)
	if archives := w.archives("mirror", "acme/demo", "1.0.0"); len(archives) != 3 || len(archives["linux_amd64"].Hashes) != 2 || len(archives["windows_amd64"].Hashes) != 1 {
		t.Errorf("the checked version lists %v", archives)
	}
	if w.read(providerDir("mirror", "acme/demo")+"/0.9.0.json") != oldDocument || !strings.Contains(w.read("mirror/mirrorform.json"), "other/thing") {
		t.Error("an adopted entry was rewritten, or the root list lacks the other tool's provider")
	}

	// The other tool runs again, and rewrites the index with what it knows.
	w.must(testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "0.8.0"}).WritePlainMirror(w.path("mirror")))
	w.run("generate").exits(0)
	w.wantVersions("mirror", "acme/demo", "0.8.0", "0.9.0", "1.0.0", "2.0.0")
	before = w.snapshot("mirror")
	w.run("generate").exits(0)
	w.wantUntouched("mirror", before)
}

func TestAnAdoptedPackageThatIsNotTheSignedOneIsAnAlarm(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	genuine := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0"})
	handMade := testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "by hand", Platforms: []string{"linux_amd64", "darwin_arm64"}})
	w.must(handMade.WritePlainMirror(w.path("mirror")))
	w.manifest("providers: [{source: acme/demo}]")
	w.run("generate").exits(3).says("--repair")
	if w.read(zipPath("mirror", handMade, "linux_amd64")) != string(handMade.Zip("linux_amd64").Bytes()) {
		t.Error("the other tool's file was replaced unasked")
	}
	w.run("generate", "--repair").exits(0)
	w.wantRelease("mirror", genuine)
}

func TestRepairRestoresRecordedBytes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old := w.generated("mirror", testregistry.Release{Version: "1.0.0"})
	w.registry.AddVersions("acme/other", "1.0.0")
	w.manifest("providers: [{source: acme/other}]")
	w.run("generate").exits(0)
	// Neither changes a size, and the manifest no longer names the provider.
	zip, document := zipPath("mirror", old, "linux_amd64"), providerDir("mirror", "acme/demo")+"/1.0.0.json"
	w.write(zip, strings.Repeat("x", len(w.read(zip))))
	w.write(document, strings.ReplaceAll(w.read(document), "h1:", "h2:"))
	w.registry.ResetLog()
	w.run("sync", "--repair", "mirror").exits(0).says("1.0.0 restored")
	w.wantRelease("mirror", old)
	if got := w.registry.Count(testregistry.KindZip); got != 1 {
		t.Errorf("%d zip requests for one damaged package", got)
	}

	// Other bytes do not restore it, however well signed.
	w.write(zip, "")
	w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "again"})
	w.run("sync", "--repair", "mirror").exits(3).says("prune --forget registry.terraform.io/acme/demo@1.0.0")
	w.run("prune", "--forget", "registry.terraform.io/acme/demo@1.0.0", "mirror").exits(0)
	w.run("sync", "--repair", "mirror").exits(0)
}

func TestARecordThatCannotBeReadStopsOnlyItsProvider(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		record, says string
		code         int
	}{
		"newer":   {`{"format": 2, "versions": []}`, "upgrade mirrorform", 1},
		"damaged": {`{"format": 1, "provider": "registry.terr`, "unreadable", 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			first := w.generated("mirror", testregistry.Release{Version: "1.0.0"})
			dir := providerDir("mirror", "acme/demo")
			w.write(dir+"/mirrorform.json", c.record)
			before := w.snapshot(dir)
			w.registry.AddVersions("acme/demo", "2.0.0")
			other := w.registry.AddVersions("acme/other", "1.0.0")[0]
			w.manifest("providers: [{source: acme/demo, latest: 2}, {source: acme/other}]\nretention: {keep: 0, grace: 0s}")
			w.run("generate").exits(c.code).says(c.says)
			w.run("prune").exits(c.code).says(c.says)
			w.wantUntouched(dir, before)
			w.wantRelease("mirror", other)

			w.must(os.Remove(w.path(dir + "/mirrorform.json")))
			w.run("generate").exits(0).says("1.0.0 checked")
			w.wantRelease("mirror", first)
		})
	}
}

func TestSumsBesideAnotherToolsZipsCount(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	release := testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Platforms: []string{"darwin_arm64", "linux_amd64"}})
	w.must(release.WriteSigned(w.path("theirs")))
	key := testregistry.DefaultKey()
	w.write("key.asc", key.Armor)
	w.write("theirs/"+demoDir+"/key.asc", key.Armor)

	// The key beside them shows that they are intact, but only a pin makes them signed.
	w.run("publish", "--from", "theirs", "plain").exits(0).says("UNSIGNED")
	w.run("publish", "--from", "theirs", "pinned", "--key", "key.asc").exits(0).says(key.Fingerprint).omits("UNSIGNED")
	w.run("export", "--from", "theirs", "-o", "bundle.tar", "--key", key.Fingerprint).exits(0)
	w.run("import", "bundle.tar", "imported", "--key", "key.asc").exits(0)
	for _, root := range []string{"pinned", "imported"} {
		w.wantRelease(root, release)
		w.run("verify", root, "--key", "key.asc").exits(0).says("verified")
	}
	w.run("publish", "--from", "theirs", "refused", "--key", testregistry.NewKey("Somebody").Fingerprint).exits(3).says("not pinned")

	other := testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "by hand"})
	w.write(zipPath("theirs", release, "linux_amd64"), string(other.Zip("linux_amd64").Bytes()))
	w.run("publish", "--from", "theirs", "refused").exits(3).says("wrong bytes")
	w.run("export", "--from", "theirs", "-o", "refused.tar").exits(3)
	w.run("unpack", "--mirror", "theirs", "-o", "plugins").exits(3)
	w.write("theirs/"+demoDir+"/"+release.SumsName(), string(other.Sums()))
	w.run("publish", "--from", "theirs", "refused").exits(3).says("bad signature")
	w.wantVersions("refused", "acme/demo")
}

func TestALostRootIsWrittenAnewWithAWarning(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.manifest("providers: [acme/demo]\nregistry_protocol: true")
	w.run("generate").exits(0).omits("warning")
	root := w.read("mirror/mirrorform.json")
	w.manifest("providers: [acme/demo]")
	for _, lose := range []func(){
		func() { w.must(os.Remove(w.path("mirror/mirrorform.json"))) },
		func() { w.write("mirror/mirrorform.json", "<<<<") },
	} {
		lose()
		w.run("generate").exits(0).says("was missing or unreadable")
		if got := w.read("mirror/mirrorform.json"); got != root {
			t.Errorf("the root was\n%s\nand is now\n%s", root, got)
		}
		w.run("verify", "mirror").exits(0)
	}
	w.run("generate", "--repair").exits(0).says("nothing added, 1 version unchanged").omits("warning")
}
