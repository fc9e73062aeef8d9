package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// plainNetworkMirror serves a folder that holds these releases as `providers mirror` leaves them.
func (w *world) plainNetworkMirror(root string, releases ...*testregistry.Built) *testregistry.Server {
	w.t.Helper()
	for _, release := range releases {
		w.must(release.WritePlainMirror(w.path(root)))
	}
	return testregistry.StartDir(w.t, w.path(root), testregistry.Options{})
}

// chain writes a manifest for one provider entry, given as the inside of a YAML mapping, and these sources.
func (w *world) chain(entry string, sources ...string) {
	w.t.Helper()
	w.manifest("providers: [{source: acme/demo, " + entry + "}]\nsources:\n  - " + strings.Join(sources, "\n  - "))
}

func networkSource(server *testregistry.Server, options ...string) string {
	return fmt.Sprintf("{network_mirror: %q, %s}", server.URL(), strings.Join(options, ", "))
}

// wantSupplied checks in a --json result that every package of a version came from one kind of source.
func (r *ran) wantSupplied(version, source string, signed bool) {
	r.t.Helper()
	found := false
	for _, added := range r.transferred().Added {
		for _, pkg := range added.Packages {
			if added.Version.String() != version {
				continue
			}
			found = true
			if !strings.HasPrefix(pkg.Source, source) || pkg.Signed != signed {
				r.t.Errorf("%s %s came from %s with signed=%v, want %s and %v", version, pkg.Platform, pkg.Source, pkg.Signed, source, signed)
			}
		}
	}
	if !found {
		r.t.Errorf("%s was not added: %s", version, r)
	}
}

func TestChainMovesOnAndSaysWhy(t *testing.T) {
	t.Parallel()
	other := testregistry.Build(testregistry.Release{Address: acmeDemo, Version: "1.0.0", Build: "other"}).Zip("linux_amd64")
	for name, c := range map[string]struct {
		fault testregistry.Fault
		code  int
		says  string
	}{
		"absent":           {testregistry.Fault{Effect: testregistry.Status(404)}, 0, "does not have"},
		"zip gone":         {testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.Status(404)}, 0, "404"},
		"document gone":    {testregistry.Fault{Kind: testregistry.KindDocument, Effect: testregistry.Status(404)}, 0, "404"},
		"forbidden":        {testregistry.Fault{Effect: testregistry.Status(403)}, 0, "403"},
		"unreachable":      {testregistry.Fault{Effect: testregistry.Drop()}, 0, "could not be listed"},
		"throttled":        {testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.Throttle(3600)}, 0, "429"},
		"a page for a zip": {testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.HTMLPage()}, 0, "HTML"},
		"wrong bytes":      {testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.Reply("application/zip", other.Bytes())}, 3, other.SHA256},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, demo := demoWorld(t, nil)
			remote := w.plainNetworkMirror("remote", demo)
			remote.Inject(c.fault)
			w.chain("latest: 1", networkSource(remote), "direct")
			w.run("generate", "--json").exits(c.code).says(c.says, remote.Host()).wantSupplied("1.0.0", "direct", true)
			w.wantRelease("mirror", demo)
			w.wantNowhereIn("mirror", remote.Host())
		})
	}
}

func TestChainFailureGivesEverySourcesAnswer(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, nil)
	remote := w.plainNetworkMirror("remote", demo)
	remote.Inject(testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.Status(418)})
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.Status(404)})
	w.write("folder/.keep", "")
	w.chain("latest: 1", "filesystem_mirror: folder", networkSource(remote), "direct")
	problems := w.run("generate", "--json").exits(1).problems()
	last := problems[len(problems)-1]
	if len(last.Answers) != 3 || !strings.Contains(last.Answers[1].Said, "418") || !strings.Contains(last.Answers[2].Said, "404") || last.At.Line != 3 || last.Remedy == "" {
		t.Errorf("got %+v", last)
	}
}

func TestChainTakesEachPlatformWhereItIs(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, nil)
	w.must(demo.WriteZips(w.path("folder")))
	w.must(os.Remove(w.path(zipPath("folder", demo, "darwin_arm64"))))
	w.chain("latest: 1", "filesystem_mirror: folder", "direct")
	w.run("generate").exits(0)
	w.wantRelease("mirror", demo)
	if got, want := w.registry.ZipBytes(), demo.Zip("darwin_arm64").Size; got != want {
		t.Errorf("the registry sent %d bytes of zips, want %d", got, want)
	}
}

func TestChainReadsIncludeAndExcludeAsClientsDo(t *testing.T) {
	t.Parallel()
	for filter, asked := range map[string]bool{
		`include: ["acme/*"]`:                         true,
		`include: ["*/*/*"]`:                          true,
		`include: ["other/*"]`:                        false,
		`include: ["registry.opentofu.org/*/*"]`:      false,
		`include: ["acme/*"], exclude: ["Acme/Demo"]`: false,
	} {
		t.Run(filter, func(t *testing.T) {
			t.Parallel()
			w, demo := demoWorld(t, nil)
			remote := w.plainNetworkMirror("remote", demo)
			w.chain("latest: 1", networkSource(remote, filter), "direct")
			w.run("generate").exits(0)
			if (remote.Count() > 0) != asked || (w.registry.ZipBytes() == 0) != asked {
				t.Errorf("the mirror got %d requests and the registry sent %d bytes of zips", remote.Count(), w.registry.ZipBytes())
			}
		})
	}
}

func TestAnUnlistedSourceFailsOnlyWhenNewestMayBeStale(t *testing.T) {
	t.Parallel()
	for entry, code := range map[string]int{"versions: 1.0.0": 0, `versions: "~> 1.0"`: 1} {
		t.Run(entry, func(t *testing.T) {
			t.Parallel()
			w, demo := demoWorld(t, nil)
			w.must(demo.WriteSigned(w.path("folder")))
			w.write("key.asc", demo.Key.Armor)
			w.registry.Stop()
			w.chain(entry+", keys: [key.asc]", "filesystem_mirror: folder", "direct")
			w.run("generate").exits(code).says("could not be listed")
			w.wantRelease("mirror", demo)
		})
	}
}

func TestOurMirrorIsASourceWithItsEvidence(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, nil)
	w.run("generate", "-o", "first").exits(0)
	w.registry.Stop()
	for i, source := range []string{"filesystem_mirror: first", networkSource(testregistry.StartDir(t, w.path("first"), testregistry.Options{}))} {
		out := fmt.Sprint("second", i)
		// The key that lies beside the files proves nothing by itself.
		w.chain("latest: 1", source)
		w.run("generate", "-o", out).exits(1).says("`keys`")
		w.wantVersions(out, acmeDemo)
		w.chain("keys: ["+demo.Key.Fingerprint+"]", source)
		w.run("generate", "-o", out, "--json").exits(0).wantSupplied("1.0.0", "", true)
		w.wantRelease(out, demo)
	}
}

func TestUnpackedSource(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const dir = "folder/registry.terraform.io/acme/demo/1.0.0/linux_amd64/"
	entries := []testregistry.Entry{{Name: "LICENSE.txt", Body: []byte("terms")}, {Name: "terraform-provider-demo_v1.0.0", Body: []byte("program")}}
	for _, entry := range entries {
		w.write(dir+entry.Name, string(entry.Body))
	}
	w.chain("platforms: [linux_amd64]", "filesystem_mirror: folder")
	w.run("generate").exits(1).says("allow_unsigned")

	w.chain("platforms: [linux_amd64]", "{filesystem_mirror: folder, allow_unsigned: true}")
	w.run("generate").exits(0).says("UNSIGNED")
	w.must(os.Chtimes(w.path(dir+"LICENSE.txt"), time.Unix(1e9, 0), time.Unix(1e9, 0)))
	w.run("generate", "-o", "again").exits(0)
	first, again := w.archives("mirror", acmeDemo, "1.0.0")["linux_amd64"], w.archives("again", acmeDemo, "1.0.0")["linux_amd64"]
	if first.Hashes[0] != testregistry.MakeZip(entries...).H1() || first.Hashes[1] != again.Hashes[1] {
		t.Errorf("zipped as %v and then as %v", first, again)
	}

	w.write(dir+"terraform-provider-demo_1.0.0_linux_amd64.zip", "left over")
	w.run("generate", "-o", "stray").exits(1).says("terraform-provider-demo_1.0.0_linux_amd64.zip")
	w.wantVersions("stray", acmeDemo)
}

func TestLockFilesSelectVersionsAndMustAgree(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, nil)
	newer := w.registry.AddVersions(acmeDemo, "2.0.0", "3.0.0")[0]
	lock := func(env, version, hash string) {
		w.write("envs/"+env+"/.terraform.lock.hcl", fmt.Sprintf("provider \"registry.terraform.io/acme/demo\" {\n  version = %q\n  hashes = [%q]\n}\n", version, hash))
	}
	lock("a", "1.0.0", demo.Zip("linux_amd64").H1())
	lock("b/deep", "2.0.0", newer.Zip("windows_amd64").ZH())
	w.manifest(`lock_files: ["envs/**/.terraform.lock.hcl"]`)
	w.run("generate").exits(0)
	w.wantVersions("mirror", acmeDemo, "1.0.0", "2.0.0")

	lock("b/deep", "2.0.0", demo.Zip("linux_amd64").ZH())
	w.run("generate").exits(3).says(".terraform.lock.hcl:1")
	w.run("generate", "-o", "fresh").exits(3).says(".terraform.lock.hcl:1")
	w.wantVersions("fresh", acmeDemo, "1.0.0")
}

func TestABrokenNewestReleaseDoesNotHideTheRegistrysKeys(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.registry.AddVersions(acmeDemo, "2.0.0", "3.0.0")
	w.registry.Inject(testregistry.Fault{Path: "/3.0.0/", Effect: testregistry.Status(404)})
	withdrawn := testregistry.Build(testregistry.Release{Address: acmeDemo, Version: "1.0.0"})
	w.must(withdrawn.WriteSigned(w.path("folder")))
	w.chain("versions: 1.0.0", "filesystem_mirror: folder", "direct")
	w.run("generate", "--json").exits(0).wantSupplied("1.0.0", "filesystem_mirror", true)
}
