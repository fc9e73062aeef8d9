package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// These tests break one thing, and hold that nothing else follows from it.

func TestOneFailedDocumentDoesNotDropTheRegistrysChecksum(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Keyless: true, EditDocument: func(d *testregistry.Document) { d.SumsURL, d.SignatureURL = "", "" }})
	w.must(testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "other", Platforms: []string{"linux_amd64"}}).WriteZips(w.path("src")))
	w.chain("allow_unsigned: true", "filesystem_mirror: src", "direct")
	w.run("generate", "-o", "sound").exits(3)
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindDocument, Path: "linux", Effect: testregistry.Status(403)})
	w.run("generate").exits(1)
}

func TestAllPlatformsDoesNotPassOverAVersionInAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.demo("2.0.0")
	w.manifest("providers: [{source: acme/demo, latest: 2, platforms: all}]")
	w.run("sync", "up").exits(0)
	s := testregistry.StartDir(t, w.path("up"), testregistry.Options{})
	s.Inject(testregistry.Fault{Path: "2.0.0.json", Effect: testregistry.Status(503)})
	w.write("k.asc", testregistry.DefaultKey().Armor)
	w.chain("platforms: all, keys: [k.asc]", networkSource(s))
	w.run("generate").exits(1)
}

func TestAllPlatformsListsNoPartOfAVersionInAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	b := w.demo("1.0.0")
	w.must(b.WriteSigned(w.path("src")))
	w.must(os.Remove(w.path("src/" + demoDir + "/" + b.FileName("windows_amd64"))))
	w.write("k.asc", testregistry.DefaultKey().Armor)
	w.registry.Inject(testregistry.Fault{Effect: testregistry.Status(403)})
	w.chain(`platforms: all, versions: "1.0.0", keys: [k.asc]`, "filesystem_mirror: src", "direct")
	w.run("generate", "--strict").exits(1)
}

func TestAFailedRecheckDoesNotCondemnItsHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.manifest("providers: [{source: acme/demo}]")
	w.run("generate").exits(0)
	w.registry.AddVersions("acme/other", "1.0.0")
	w.manifest("providers: [{source: acme/demo}, {source: acme/other}]")
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindSums, Times: 1, Effect: testregistry.Drop()})
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindSignature, Path: "demo", Times: 1, Effect: testregistry.Drop()})
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindVersions, Path: "other", Effect: testregistry.Delay(time.Second)})
	w.run("generate").exits(0)
}

func TestASlowFirstReplyHasTheWholeTimeOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.manifest("providers: [{source: acme/demo}]")
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindVersions, Effect: testregistry.Delay(4 * time.Second)})
	w.run("generate", "--timeout", "7s").exits(0)
}

func TestATokenInThePathOfADeadHostStaysHidden(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	secret := strings.Repeat("S3CRET", 20)
	dead := testregistry.StartDir(t, w.dir, testregistry.Options{})
	dead.Inject(testregistry.Fault{Effect: testregistry.Drop()})
	for _, v := range []string{"1.0.0", "2.0.0"} {
		w.registry.Add(testregistry.Release{Address: "acme/demo", Version: v, EditDocument: func(d *testregistry.Document) { d.DownloadURL = dead.URL() + secret + "/a.zip" }})
	}
	w.manifest("providers: [{source: acme/demo}]")
	w.run("generate").exits(1).says("unreachable earlier").omits(secret)
}

func TestAnUnusableFolderDoesNotStarveOtherTargets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.manifest("providers: [{source: acme/demo}]")
	w.write("file", "x")
	w.run("sync", "file/a", "good").exits(1)
	w.wantVersions("good", "acme/demo", "1.0.0")
}

func TestAProviderThatCannotBeWrittenDoesNotEndItsTarget(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for i := range 40 {
		w.demo(fmt.Sprintf("1.0.%d", i))
	}
	w.registry.AddVersions("acme/other", "1.0.0")
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindVersions, Path: "other", Effect: testregistry.Delay(time.Second)})
	w.write("mirror/"+demoDir, "a file where the folder belongs")
	w.manifest("providers: [{source: acme/demo, latest: all}, {source: acme/other}]")
	w.run("generate").exits(1).says("the rest was not tried").omits("was built for")
	w.wantVersions("mirror", "acme/other", "1.0.0")
}

func TestADamagedRootDoesNotEmptyTheRegistry(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.demo("2.0.0")
	w.manifest("providers: [{source: acme/demo, latest: 2}]\nregistry_protocol: true")
	w.run("generate").exits(0)
	w.write("mirror/mirrorform.json", w.read("mirror/mirrorform.json")[:30])
	w.run("prune", "--forget", demoDir+"@1.0.0", "mirror").exits(0)
	if !strings.Contains(w.read("mirror/"+demoDir+"/versions"), "2.0.0") {
		t.Error("the registry list is emptied:", w.read("mirror/"+demoDir+"/versions"))
	}
}
