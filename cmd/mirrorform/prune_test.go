package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testregistry"
	"github.com/mirrorform/mirrorform/publish"
)

// fullMirror mirrors six versions of acme/demo and two of acme/other.
func (w *world) fullMirror() []*testregistry.Built {
	w.t.Helper()
	releases := w.registry.AddVersions("acme/demo", "1.0.0", "1.1.0", "1.2.0", "2.0.0", "2.1.0", "2.2.0")
	w.registry.AddVersions("acme/other", "1.0.0", "2.0.0")
	w.manifest("providers: [{source: acme/demo, latest: all}, {source: acme/other, latest: all}]")
	w.run("generate").exits(0)
	return releases
}

// steps is what a prune's --json says, as "VERSION ACTION".
func (r *ran) steps(want ...string) {
	r.t.Helper()
	var got []string
	for _, removal := range decodeJSON[publish.PruneResult](r).Removed {
		got = append(got, fmt.Sprint(removal.Version, " ", removal.Step))
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("prune took the steps %q, want %q", got, want)
	}
}

func TestPruneSparesDelistsAndThenDeletes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	releases := w.fullMirror()
	w.run("prune").exits(2).says("retention")
	w.write("app/.terraform.lock.hcl", "provider \"registry.terraform.io/acme/demo\" {\n  version = \"1.0.0\"\n}\n")
	dir := providerDir("mirror", "acme/demo")
	foreign := []string{dir + "/notes.txt", dir + "/terraform-provider-demo_1.1.0_plan9_386.zip.bak", "mirror/README"}
	for _, name := range foreign {
		w.write(name, "somebody's")
	}
	manifest := func(grace string) {
		w.manifest("providers: [{source: acme/demo, versions: ['~> 1.0', '~> 2.0']}]\nlock_files: ['*/.terraform.lock.hcl']\nretention: {keep: 1, grace: " + grace + "}")
	}
	manifest("24h")
	before := w.snapshot("mirror")
	w.run("prune", "--dry-run").exits(0).says("1.1.0", "would be delisted", size(releases[1].Zip("linux_amd64").Size+releases[1].Zip("darwin_arm64").Size))
	w.wantUntouched("mirror", before)

	w.run("prune", "--json").exits(0).steps("1.1.0 delisted", "2.0.0 delisted")
	if index := w.read(dir + "/index.json"); strings.Contains(index, "1.1.0") || !w.exists(dir+"/1.1.0.json") || !w.exists(zipPath("mirror", releases[1], "linux_amd64")) {
		t.Errorf("in its grace a version is out of the index and keeps its files: %s", index)
	}
	before = w.snapshot("mirror")
	w.run("prune", "--json").exits(0).steps("1.1.0 waiting", "2.0.0 waiting")
	w.run("generate").exits(0)
	w.wantUntouched("mirror", before)

	manifest("0s")
	w.run("prune", "--json").exits(0).steps("1.1.0 deleted", "2.0.0 deleted")
	w.wantVersions("mirror", "acme/demo", "1.0.0", "1.2.0", "2.1.0", "2.2.0")
	w.wantVersions("mirror", "acme/other", "1.0.0", "2.0.0")
	for name := range w.snapshot(dir) {
		if strings.Contains(name, "2.0.0") {
			t.Errorf("%s is left", name)
		}
	}
	for _, name := range foreign {
		if !w.exists(name) {
			t.Errorf("%s, which is not ours, was deleted", name)
		}
	}
	before = w.snapshot("mirror")
	w.run("generate").exits(0)
	w.run("prune").exits(0)
	w.wantUntouched("mirror", before)
}

func TestASelectedVersionComesBackButOnlyWithItsFirstBytes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	releases := w.fullMirror()
	w.run("publish", "elsewhere").exits(0)
	w.manifest("providers: [{source: acme/demo}]\nretention: {keep: 3, grace: 0s}")
	w.run("prune").exits(0)
	w.manifest("providers: [{source: acme/demo}]\nretention: {keep: 1, grace: 1h}")
	w.run("prune", "--json").exits(0).steps("1.2.0 delisted", "2.0.0 delisted")
	before := w.snapshot("mirror")
	w.run("publish", "--from", "elsewhere", "mirror").exits(0)
	w.wantUntouched("mirror", before)

	w.registry.ResetLog()
	w.manifest("providers: [{source: acme/demo, versions: 1.2.0}]")
	w.run("generate").exits(0).says("1.2.0 revived")
	if w.registry.ZipBytes() > 0 {
		t.Error("reviving fetched zips")
	}
	w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "again"})
	w.manifest("providers: [{source: acme/demo, versions: [1.0.0, 1.1.0]}]")
	w.run("generate").exits(3).says("1.0.0: the release has changed", "--forget")
	w.wantRelease("mirror", releases[1])
	if w.exists(zipPath("mirror", releases[0], "linux_amd64")) {
		t.Error("a deleted version came back with other bytes")
	}

	w.run("prune", "--forget", "acme/demo@1.0.0", "--json").exits(0).steps("1.0.0 forgotten")
	w.run("generate").exits(0).says("1.0.0 added")
	w.run("prune", "--forget", "acme/demo@9.9.9").exits(1).says("no record")
	w.run("prune", "--forget", "acme/demo").exits(2).says("TYPE@VERSION")

	w.manifest("providers: [{source: acme/demo}]\nretention: {keep: 10}")
	w.run("prune", "--json").exits(0).steps("2.0.0 relisted")
	w.wantRelease("mirror", releases[3])
}

func TestPruneStopsAtItsCap(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.fullMirror()
	w.manifest("providers: [{source: acme/demo}, {source: acme/other}]\nretention: {keep: 0, grace: 0s}")
	before := w.snapshot("mirror")
	w.run("prune", "--max-deletions", "5").exits(1).says("6 versions", "--max-deletions 6")
	w.wantUntouched("mirror", before)
	w.run("prune", "--max-deletions", "6").exits(0).says("6 deleted")
}

func TestPruneNeverFightsSync(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.fullMirror()
	// Upstream withdraws its newest release, and then publishes a broken one.
	w.registry.Remove("acme/demo", "2.2.0")
	w.manifest("providers: [{source: acme/demo}]\nretention: {keep: 0, grace: 0s}")
	w.run("prune").exits(0)
	w.wantVersions("mirror", "acme/demo", "2.1.0", "2.2.0")
	before := w.snapshot("mirror")
	w.registry.AddVersions("acme/demo", "3.0.0")
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Path: "3.0.0", Effect: testregistry.Status(404)})
	w.run("generate").exits(1)
	w.run("prune").exits(0)
	w.wantUntouched("mirror", before)
}

func TestPruneDeletesOurLeftoversAndNobodyElses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	location := w.emptyStore("sftp")
	server := "/" + strings.SplitN(location, "/", 4)[3] // the server's folder is on this machine
	broken := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0"})
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Path: "1.0.0_linux", Effect: testregistry.Status(404)})
	w.manifest("providers: [{source: acme/demo}]\nretention: {keep: 0, grace: 0s}")
	w.run("sync", location).exits(1)
	leftover := zipPath(server, broken, "darwin_arm64")
	theirs := strings.ReplaceAll(leftover, "1.0.0", "0.5.0")
	w.must(os.WriteFile(theirs, []byte("somebody's"), 0o644))
	w.run("prune", "--json", location).exits(0).steps()

	w.registry.AddVersions("acme/demo", "1.0.1")
	w.run("sync", location).exits(0)
	w.run("prune", "--json", location).exits(0).steps("1.0.0 cleared")
	_, leftoverErr := os.Stat(leftover)
	if _, err := os.Stat(theirs); err != nil || leftoverErr == nil {
		t.Errorf("our leftover: %v; their file: %v", leftoverErr, err)
	}
}

func TestForgetCoversTheOutputToo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.manifest("providers: [{source: acme/demo}]\npublish: [{url: ./site}]")
	w.run("generate").exits(0)
	w.run("publish").exits(0)
	again := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "2"})
	w.run("prune", "--forget", demoDir+"@1.0.0").exits(0)
	w.run("generate").exits(0)
	w.run("publish").exits(0)
	w.wantRelease("site", again)
}

func TestPruneSparesWhatSyncTakesForOtherPlatforms(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "2.0.0", Platforms: []string{"linux_amd64"}})
	w.manifest("providers: [{source: acme/demo, platforms: [linux_amd64]}]")
	w.run("generate").exits(0)
	w.manifest("providers: [{source: acme/demo, platforms: [darwin_arm64]}]\nretention: {keep: 0, grace: 0s}")
	w.run("generate").exits(0)
	w.run("prune").exits(0)
	w.wantVersions("mirror", "acme/demo", "1.0.0", "2.0.0")
}

func TestPruneDeletesNoMatchInAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("2.0.0")
	w.manifest("providers: [{source: acme/demo}]\nretention: {keep: 0, grace: 0s}")
	w.run("generate").exits(0)
	w.demo("1.0.0")
	w.registry.Remove("acme/demo", "2.0.0")
	w.run("generate").exits(0)
	w.run("prune").exits(0)
	w.registry.Inject(testregistry.Fault{Effect: testregistry.Status(403)})
	w.run("prune").exits(0).says("could not be listed")
	w.wantVersions("mirror", "acme/demo", "1.0.0", "2.0.0")
}

func TestPruneRelistsNoVersionThatLostAZip(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	b := w.demo("1.0.0")
	w.demo("2.0.0")
	w.manifest("providers: [{source: acme/demo, latest: 2}]")
	w.run("generate").exits(0)
	w.manifest("providers: [{source: acme/demo}]\nretention: {keep: 0, grace: 24h}")
	w.run("prune").exits(0)
	w.must(os.Remove(w.path(zipPath("mirror", b, "linux_amd64"))))
	w.manifest("providers: [{source: acme/demo}]\nretention: {keep: 1, grace: 24h}")
	w.run("prune").exits(0).omits("relisted")
}

func TestPublishTellsOfPrunedVersions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.demo("2.0.0")
	w.manifest("providers: [{source: acme/demo, latest: 2}]\npublish: [{url: ./site}]")
	w.run("generate").exits(0)
	w.run("publish").exits(0)
	w.manifest("providers: [{source: acme/demo}]\npublish: [{url: ./site}]\nretention: {keep: 0, grace: 0s}")
	w.run("prune").exits(0)
	w.manifest("providers: [{source: acme/demo, latest: 2}]\npublish: [{url: ./site}]")
	w.run("publish").exits(0).says("has pruned them: 1 version", "1 version unchanged")
}

func TestPublishFailsForAPrunedVersionThatTheManifestNames(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.demo("2.0.0")
	const rest = "\npublish: [{url: ./site}]\nretention: {keep: 0, grace: 0s}"
	w.manifest("providers: [{source: acme/demo, latest: 2}]" + rest)
	w.run("generate").exits(0)
	w.run("publish").exits(0)
	w.manifest("providers: [acme/demo]" + rest)
	w.run("prune").exits(0)
	w.manifest("providers: [{source: acme/demo, versions: [1.0.0, 2.0.0]}]" + rest)
	w.run("publish").exits(1).says("mirror.yaml:3", demoDir+" 1.0.0", "`mirrorform sync --only "+demoDir+"`")
	w.run("sync", "--only", demoDir).exits(0)
	w.run("publish").exits(0).says("2 versions unchanged")
}
