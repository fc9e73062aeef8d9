package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

const acmeDemo = "acme/demo"

// demoWorld has acme/demo 1.0.0 in its registry, changed by edit if that is not nil, and a manifest that asks for it.
func demoWorld(t *testing.T, edit func(*testregistry.Release)) (*world, *testregistry.Built) {
	t.Helper()
	w, release := newWorld(t), testregistry.Release{Address: acmeDemo, Version: "1.0.0"}
	if edit != nil {
		edit(&release)
	}
	w.manifest("providers: [acme/demo]")
	return w, w.registry.Add(release)
}

func TestGenerateStoresPackagesWithTheirEvidence(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, nil)
	r := w.run("generate").exits(0)
	w.wantRelease("mirror", demo)
	for _, text := range []string{"registry.terraform.io/acme/demo 1.0.0", demo.Key.Fingerprint, "from direct"} {
		if !strings.Contains(r.stdout, text) {
			t.Errorf("the summary lacks %q: %s", text, r)
		}
	}
	if strings.ContainsAny(r.stderr, "\x1b\r") || strings.Count(r.stderr, "\n") != 2 {
		t.Errorf("want one plain line of progress for each package: %q", r.stderr)
	}
	dir := providerDir("mirror", acmeDemo) + "/"
	if w.read(dir+demo.SumsName()) != string(demo.Sums()) || w.read(dir+demo.SumsName()+".sig") != string(demo.Signature()) {
		t.Error("the stored sums or signature are not upstream's")
	}
	if !strings.Contains(w.read("mirror/mirrorform.json"), "registry.terraform.io/acme/demo") {
		t.Error("the root list lacks the provider")
	}
	if sums, signatures := w.registry.Count(testregistry.KindSums), w.registry.Count(testregistry.KindSignature); sums != 1 || signatures != 1 {
		t.Errorf("sums were fetched %d times and the signature %d, want once for the version", sums, signatures)
	}
	w.wantNowhereIn("mirror", "127.0.0.1", w.dir)
}

func TestGenerateSelectsAsClientsDo(t *testing.T) {
	t.Parallel()
	for entry, want := range map[string][]string{
		`latest: 1`:          {"2.1.0"},
		`versions: "~> 1"`:   {"1.10.0"},
		`versions: 1.10`:     {"1.10.0"},
		`versions: [1.1, 2]`: {"1.1.0", "2.0.0"},
		`versions: ["~> 1.0", "~> 2.0"], latest: 2`: {"1.9.0", "1.10.0", "2.0.0", "2.1.0"},
		`latest: all, exclude: ["2.0.0", "< 1.9"]`:  {"1.9.0", "1.10.0", "2.1.0"},
		`exclude: [2.1.0]`:                          {"2.0.0"},
		`versions: ">= 2.1.0-beta"`:                 {"2.1.0"},
		`versions: 3.0.0-rc1`:                       {"3.0.0-rc1"},
	} {
		t.Run(entry, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.registry.AddVersions(acmeDemo, "1.1.0", "1.9.0", "1.10.0", "2.0.0", "2.1.0", "3.0.0-rc1")
			w.manifest("providers: [{source: acme/demo, " + entry + "}]")
			w.run("generate").exits(0)
			w.wantVersions("mirror", acmeDemo, want...)
		})
	}
}

func TestGenerateKeepsHostsApartAndDiscoversOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if runtime.GOOS == "windows" {
		t.Skip("a folder's name cannot hold a port")
	}
	var releases []*testregistry.Built
	for _, address := range []string{"registry.terraform.io/acme/demo", "registry.opentofu.org/acme/demo", w.registry.Host() + "/acme/a", w.registry.Host() + "/acme/b"} {
		releases = append(releases, w.registry.AddVersions(address, "1.0.0")...)
	}
	w.write("mirror.yaml", fmt.Sprintf(`
registries: [registry.terraform.io, registry.opentofu.org]
platforms: all
providers: [acme/demo, "%[1]s/acme/a", "%[1]s/acme/b"]`, w.registry.Host()))
	w.run("generate").exits(0)
	for _, release := range releases {
		w.wantRelease("mirror", release, testregistry.DefaultPlatforms()...)
	}
	if n := w.registry.Count(testregistry.KindDiscovery); n != 1 {
		t.Errorf("discovery was fetched %d times", n)
	}
}

func TestGenerateTransfersOnlyWhatIsMissing(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, nil)
	w.run("generate").exits(0)
	before := w.snapshot("mirror")
	w.registry.ResetLog()
	if result := w.run("generate", "--json").exits(0).transferred(); result.Changed || result.Unchanged != 1 || w.registry.Count(testregistry.KindZip) != 0 {
		t.Errorf("an unchanged run: %+v, with %d requests for zips", result, w.registry.Count(testregistry.KindZip))
	}
	w.wantUntouched("mirror", before)
	if home := w.snapshot("../" + lastElement(w.home)); len(home) != 2 {
		t.Errorf("state was left in the home folder: %v", home)
	}

	// The mirror is the state, so a copy of it on another machine will do.
	other, newer := demoWorld(t, func(r *testregistry.Release) { r.Version = "1.1.0" })
	other.registry.Add(demo.Release)
	other.must(os.CopyFS(other.path("mirror"), os.DirFS(w.path("mirror"))))
	other.manifest("providers: [acme/demo, {source: acme/demo, versions: 1.0.0, platforms: [windows_amd64]}]")
	other.run("generate").exits(0)
	other.wantRelease("mirror", demo, testregistry.DefaultPlatforms()...)
	other.wantRelease("mirror", newer)
	if got, want := other.registry.ZipBytes(), demo.Zip("windows_amd64").Size+newer.Zip("linux_amd64").Size+newer.Zip("darwin_arm64").Size; got != want {
		t.Errorf("%d bytes of zips were fetched, want %d", got, want)
	}
}

func lastElement(path string) string { return path[strings.LastIndexAny(path, `/\`)+1:] }

func TestGenerateRestoresMissingAndCutFiles(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"terraform-provider-demo_1.0.0_linux_amd64.zip", "terraform-provider-demo_1.0.0_SHA256SUMS", "terraform-provider-demo_1.0.0_SHA256SUMS.sig", "1.0.0.json", "index.json", "../../../mirrorform.json"} {
		for damage, do := range map[string]func(string) error{"missing": os.Remove, "cut": func(path string) error { return os.Truncate(path, 10) }} {
			t.Run(damage+" "+lastElement(name), func(t *testing.T) {
				t.Parallel()
				w, _ := demoWorld(t, nil)
				w.run("generate").exits(0)
				path := providerDir("mirror", acmeDemo) + "/" + name
				sound := w.read(path)
				w.must(do(w.path(path)))
				w.run("generate").exits(0)
				if w.read(path) != sound {
					t.Errorf("%s was not restored", path)
				}
			})
		}
	}
}

func TestGenerateNeverRemoves(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*world){
		"an outage":     func(w *world) { w.registry.Stop() },
		"a 404":         func(w *world) { w.registry.Inject(testregistry.Fault{Effect: testregistry.Status(404)}) },
		"an empty list": func(w *world) { w.registry.Remove(acmeDemo, "1.0.0"); w.registry.Remove(acmeDemo, "2.0.0") },
		"a shorter manifest": func(w *world) {
			w.manifest("providers: [{source: acme/demo, versions: 1.0.0, platforms: [linux_amd64]}]")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, _ := demoWorld(t, nil)
			w.registry.AddVersions(acmeDemo, "2.0.0")
			w.registry.AddVersions("acme/other", "1.0.0")
			w.manifest("providers: [{source: acme/demo, latest: all}, acme/other]")
			w.run("generate").exits(0)
			before := w.snapshot("mirror")
			change(w)
			if r := w.run("generate"); r.code > 1 {
				t.Errorf("exit %d: %s", r.code, r)
			}
			w.wantUntouched("mirror", before)
		})
	}
}

func TestGenerateDryRunWritesAndDownloadsNothing(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, nil)
	result := w.run("generate", "--dry-run", "--json").exits(0).transferred()
	if !result.DryRun || len(result.Added) != 1 || len(result.Added[0].Packages) != 2 {
		t.Errorf("got %+v", result)
	}
	if w.exists("mirror") || w.registry.ZipBytes() > 2 {
		t.Errorf("the folder exists: %v; zip bytes: %d", w.exists("mirror"), w.registry.ZipBytes())
	}
}

func TestGenerateReportsAllMistakesBeforeWriting(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, nil)
	w.manifest(`
providers:
  - source: acme/demo
    verions: "1.0.0"
  - source: acme/other
    versions: "^1.0"
    platforms: [linux-amd64]
lock_files: ["nowhere/**/.terraform.lock.hcl"]`)
	r := w.run("generate", "--json").exits(2).says("mirror.yaml:5", "mirror.yaml:7", "mirror.yaml:8", "mirror.yaml:9")
	for _, problem := range r.problems() {
		if problem.Remedy == "" {
			t.Errorf("no hint for %v", problem.Error())
		}
	}
	if w.exists("mirror") || w.registry.Count() != 0 {
		t.Error("work began despite the mistakes")
	}
}

func TestUsage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.run("--version").exits(0).says("mirrorform")
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		w.run("completion", shell).exits(0).says("mirrorform")
	}
	w.run("__complete", "gen").exits(0).says("generate")
	w.run("generate").exits(2).says("mirror.yaml")
	w.run("generat").exits(2).says("generate")
	w.run("generate", "--no-such-flag").exits(2).says("--no-such-flag")
	w.run("version").exits(0).says(w.run("--version").stdout)
	w.run("generate", "here").exits(2).says(`"here"`, "generate [-o DIR]")
	w.run("verify").exits(2).says("verify LOCATION")
	w.run("verify", "mirror", "--against", "").exits(2).says("--against is empty")
	w.run("sync", "").exits(2).says("an argument is empty")
}

func TestOneFailureStaysOneFailure(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, nil)
	w.registry.AddVersions("acme/forged", "1.0.0")
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindSignature, Path: "forged", Effect: testregistry.WrongBytes()})
	w.manifest("providers:\n  - acme/absent\n  - acme/demo")
	w.run("generate").exits(1).says("mirror.yaml:4", "acme/absent", "fix:")
	w.wantRelease("mirror", demo)

	w.manifest("providers:\n  - acme/absent\n  - acme/demo\n  - acme/forged")
	w.run("generate", "-o", "second").exits(3).says("acme/absent", "acme/forged")
	w.wantRelease("second", demo)
	w.wantVersions("second", "acme/forged")
}

func TestAStoppedGenerateLeavesASoundMirror(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send a process Ctrl-C")
	}
	for signal, code := range map[os.Signal]int{os.Interrupt: 130, os.Kill: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			w, old := demoWorld(t, nil)
			scratch := t.TempDir()
			w.setenv("TMPDIR=" + scratch)
			w.run("generate").exits(0)
			newer := w.registry.Add(testregistry.Release{Address: acmeDemo, Version: "2.0.0", Size: 200_000})
			var held atomic.Bool
			w.registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Path: "linux", Effect: testregistry.HoldAfter(50_000, func() { held.Store(true) }, nil)})
			p := w.start("generate")
			p.until("one zip fetched and the other half way", func() bool { return held.Load() && strings.Contains(p.stderr.String(), "darwin_arm64") })
			w.wantVersions("mirror", acmeDemo, "1.0.0")
			p.signal(signal).wait().exits(code)
			w.wantVersions("mirror", acmeDemo, "1.0.0")
			w.wantRelease("mirror", old)

			wantNoLeftovers := func() {
				t.Helper()
				for name := range w.snapshot("mirror") {
					if strings.HasPrefix(name, ".") && len(w.read("mirror/"+name)) > 10_000 {
						t.Errorf("%s was left behind", name)
					}
				}
				if left, _ := os.ReadDir(scratch); len(left) > 0 {
					t.Errorf("%v was left in the temporary folder", left)
				}
			}
			if signal == os.Interrupt {
				wantNoLeftovers()
			}
			w.registry.Heal()
			w.run("generate").exits(0)
			w.wantRelease("mirror", newer)
			wantNoLeftovers()
		})
	}
}

func TestEachEntryGetsAVersionForItsOwnPlatforms(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "2.0.0", Platforms: []string{"linux_amd64"}})
	w.manifest("providers: [{source: acme/demo, platforms: [linux_amd64]}, {source: acme/demo, platforms: [darwin_arm64]}]")
	w.run("generate").exits(0)
	w.wantVersions("mirror", "acme/demo", "1.0.0", "2.0.0")
}

func TestADryRunSeesAMissingIndex(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.manifest("providers: [{source: acme/demo}]")
	w.run("generate").exits(0)
	w.must(os.Remove(w.path("mirror/" + demoDir + "/index.json")))
	if !w.run("generate", "--dry-run", "--json").transferred().Changed {
		t.Error("the dry run saw nothing to change")
	}
}

func TestADryRunRaisesTheSameAlarm(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0", EditDocument: func(d *testregistry.Document) { d.SHA256 = strings.Repeat("a", 64) }})
	w.manifest("providers: [{source: acme/demo}]")
	w.run("generate").exits(3)
	w.run("generate", "--dry-run").exits(3)
}
