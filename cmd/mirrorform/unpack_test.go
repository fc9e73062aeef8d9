package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
	"github.com/mirrorform/mirrorform/internal/unpack"
)

// directoryH1 is computed by the library that the clients use.
func directoryH1(t *testing.T, dir string) string {
	t.Helper()
	h1, err := dirhash.HashDir(dir, "", dirhash.Hash1)
	if err != nil {
		t.Fatal(err)
	}
	return h1
}

func (w *auditWorld) wantPlugins(want ...string) {
	w.t.Helper()
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(w.snapshot("plugins")))); diff != "" {
		w.t.Errorf("the files in plugins (-want +got):\n%s", diff)
	}
}

func TestUnpackWritesTheExactLayoutOnce(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	w.write("app/.terraform.lock.hcl", fmt.Sprintf("provider %q {\n  version = \"1.1.0\"\n  hashes = [%q]\n}\n", demoAddress, demoZip("linux").ZH()))
	const selection = "--lock-file app --platform linux_amd64"
	w.unpack(selection + " --dry-run").exits(0).says("1 package would be unpacked")
	if w.exists("plugins") {
		t.Error("a dry run made the folder")
	}

	got := decodeJSON[unpack.Result](w.unpack(selection + " --key key.asc --json").exits(0)).Packages
	if len(got) != 1 || got[0].Action != unpack.Unpacked || string(got[0].H1) != directoryH1(t, w.path(demoUnpacked)) {
		t.Errorf("got %+v", got)
	}
	dir := strings.TrimPrefix(demoUnpacked, "plugins/")
	w.wantPlugins(dir+"LICENSE.txt", dir+"docs/notes.md", dir+filepath.Base(demoProgram))
	for name, mode := range map[string]os.FileMode{demoProgram: 0o755, demoUnpacked + "LICENSE.txt": 0o644, demoUnpacked + "docs/notes.md": 0o640} {
		info, err := os.Stat(w.path(name))
		if w.must(err); info.Mode() != mode && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %s, want %s", name, info.Mode(), mode)
		}
	}

	w.write("plugins/notes.txt", "mine")
	before := w.snapshot("plugins")
	w.unpack(selection).exits(0).says("0 packages unpacked, 0 replaced, 1 unchanged")
	w.unpack(selection + " --key key.asc").exits(0).says("1 unchanged")
	w.wantUntouched("plugins", before)

	w.write(demoUnpacked+"extra", "")
	w.unpack(selection + " --dry-run").exits(0).says("1 would be replaced")
	w.unpack(selection).exits(0).says("1 replaced")
	w.wantPlugins("notes.txt", dir+"LICENSE.txt", dir+"docs/notes.md", dir+filepath.Base(demoProgram))
}

func TestUnpackOddEntries(t *testing.T) {
	t.Parallel()
	w := newBareAuditWorld(t)
	w.write(demoArchive, string(testregistry.MakeZip(
		testregistry.Entry{Name: "./terraform-provider-demo", Body: []byte("first"), Mode: 0o444},
		testregistry.Entry{Name: "terraform-provider-demo", Body: []byte("last"), Mode: 0o777},
		testregistry.Entry{Name: "link", Body: []byte("LICENSE"), Mode: os.ModeSymlink | 0o777},
	).Bytes()))
	w.unpack("").exits(0).says("UNSIGNED")
	if w.read(demoUnpacked+"terraform-provider-demo") != "last" || w.read(demoUnpacked+"link") != "LICENSE" {
		t.Error("want the last entry of a name, and a link as a plain file")
	}
	w.unpack("").exits(0).says("1 unchanged")

	before := w.snapshot("plugins")
	w.write(demoArchive, string(testregistry.MakeZip(testregistry.Entry{Name: "terraform-provider-demo"}, testregistry.Entry{Name: "../outside"}).Bytes()))
	w.unpack("").exits(3).says("would escape")
	w.wantUntouched("plugins", before)
}

func TestUnpackHoldsAFolderOfZipsToTheLockFile(t *testing.T) {
	t.Parallel()
	w := newBareAuditWorld(t)
	w.must(w.latest.WriteZips(w.path("mirror")))
	w.write(demoArchive, string(demoZip("wrong").Bytes()))
	w.write(".terraform.lock.hcl", fmt.Sprintf("provider %q {\n  version = \"1.1.0\"\n  hashes = [%q, %q]\n}\n", demoAddress, demoZip("linux").ZH(), demoZip("darwin").ZH()))
	w.unpack("--lock-file .").exits(3).says(".terraform.lock.hcl:1", "linux_amd64: none of the lock file's hashes", "1 package unpacked")
	if w.exists(demoUnpacked) {
		t.Error("the wrong package was unpacked")
	}
}

func TestUnpackRefusesWhatIsWrongAndDoesTheRest(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	w.unpack("--key other.asc").exits(3).says("not pinned")
	w.unpack("--only acme/other").exits(1).says("none that was selected")
	w.run("unpack", "--mirror", "nowhere", "-o", "plugins").exits(1)
	w.run("unpack", "--mirror", "mirror", "-o", "mirror").exits(2).says("is a mirror")
	w.run("unpack", "--mirror", "mirror", "-o", "key.asc").exits(2).says("is a file")
	w.run("unpack", "--mirror", "mirror").exits(2).says("-o DIR")
	if w.exists("plugins") {
		t.Error("a run that unpacked nothing made the folder")
	}

	w.write(demoArchive, string(demoZip("wrong").Bytes()))
	w.erase(zipPath("mirror", w.latest, "darwin_arm64"))
	w.unpack("--platform linux_amd64,darwin_arm64,windows_amd64").exits(3).says(
		"1.1.0 linux_amd64: wrong bytes", "1.1.0 darwin_arm64", "mirrorform verify mirror", "windows_amd64: the mirror lacks this platform", "2 packages unpacked")
	for name := range w.snapshot("plugins") {
		if !strings.HasPrefix(name, demoAddress+"/1.0.0/") {
			t.Errorf("%s was left", name)
		}
	}
}

func TestUnpackLeavesNoHalfPackageWhenStopped(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt")
	}
	t.Parallel()
	for _, signal := range []os.Signal{os.Interrupt, os.Kill} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			w := newBareAuditWorld(t)
			// The zip is large enough to come in parts, so that extraction starts before the last has come.
			release := testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "1.1.0", Platforms: []string{"linux_amd64"}, Size: 17 << 20})
			w.must(release.WritePlainMirror(w.path("mirror")))
			w.run("publish", "--from", "mirror", "served").exits(0)
			w.write(demoUnpacked+"earlier", "kept")
			server := testregistry.StartDir(t, w.path("served"), testregistry.Options{})
			server.Inject(testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.StallAfter(1 << 20)})

			args := []string{"unpack", "--mirror", server.URL(), "-o", "plugins"}
			running := w.start(args...)
			running.until("a file being extracted", func() bool {
				files, _ := filepath.Glob(w.path("plugins/.*/*/*/*"))
				return len(files) > 0
			})
			if r := running.signal(signal).wait(); signal == os.Interrupt {
				r.exits(130)
				w.wantPlugins(strings.TrimPrefix(demoUnpacked, "plugins/") + "earlier")
			}
			if files := w.snapshot(demoUnpacked); len(files) != 1 || w.read(demoUnpacked+"earlier") != "kept" {
				t.Errorf("the package's folder has changed: %v", files)
			}

			server.Heal()
			w.run(args...).exits(0).says("1 replaced")
			if left, _ := filepath.Glob(w.path("plugins/.*")); len(left) > 0 || directoryH1(t, w.path(demoUnpacked)) != release.Zip("linux_amd64").H1() {
				t.Errorf("want the package and nothing else; left: %v", left)
			}
		})
	}
}

func TestOverlappingUnpacksAgree(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	var runs []*running
	for range 4 {
		runs = append(runs, w.start("unpack", "--mirror", "mirror", "-o", "plugins"))
	}
	for _, run := range runs {
		run.wait().exits(0)
	}
	w.verify("plugins --against mirror").exits(0).says("4 unpacked")
}

func TestClientsUseAnUnpackedTree(t *testing.T) {
	t.Parallel()
	null := testenv.RealProvider(t, "null")
	program, err := os.ReadFile(null.Path)
	if err != nil {
		t.Fatal(err)
	}
	zip := testregistry.MakeZip(
		testregistry.Entry{Name: "LICENSE.txt", Body: []byte("terms"), Mode: 0o644},
		testregistry.Entry{Name: filepath.Base(null.Path), Body: program, Stored: true})
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w := &auditWorld{world: newWorld(t)}
		address := kind.Registry + "/hashicorp/null"
		w.registry.Add(testregistry.Release{Address: address, Version: null.Version, Zips: map[string]*testregistry.Zip{testenv.Platform: zip}})
		w.write("mirror.yaml", fmt.Sprintf("platforms: [%s]\nproviders: [{source: %s}]\n", testenv.Platform, address))
		w.run("generate").exits(0)
		w.unpack("").exits(0)
		newClient := func(config string) *testenv.Client {
			client := testenv.NewClient(t, kind, config+testenv.FilesystemMirrorConfig(w.path("mirror")), "")
			client.WriteFile("main.tf", testenv.RequireProvider("null", "hashicorp/null", null.Version)+`resource "null_resource" "it" {}`)
			client.WriteFile(".terraform.lock.hcl", fmt.Sprintf("provider %q {\n  version = %q\n  hashes = [%q]\n}\n", address, null.Version, zip.H1()))
			return client
		}

		client := newClient("")
		client.Run("init", "-plugin-dir", w.path("plugins"), "-lockfile=readonly")
		if out := client.Run("apply", "-auto-approve"); !strings.Contains(out, "1 added") {
			t.Errorf("apply added nothing:\n%s", out)
		}
		installed := filepath.Join(client.Dir, ".terraform", "providers")
		w.wantNoFinding(installed + " --against mirror")

		w.must(os.Mkdir(w.path("cache"), 0o755))
		newClient(fmt.Sprintf("plugin_cache_dir = %q\n", w.path("cache"))).Run("init")
		w.wantNoFinding("cache --against mirror")

		// What verify foretells comes true.
		folder := "plugins/" + address + "/" + null.Version + "/" + testenv.Platform + "/"
		w.erase(folder + "LICENSE.txt")
		w.verify(installed + " --against mirror").exits(3).says("h1 will differ from the lock file")
		if out, err := newClient("").Try("init", "-plugin-dir", w.path("plugins")); err == nil || !strings.Contains(out, "checksums") {
			t.Errorf("the client took a package without its licence:\n%s", out)
		}
		stray := "terraform-provider-null_" + null.Version + "_" + testenv.Platform + ".zip"
		w.write(folder+stray, "PK")
		w.verify("plugins").exits(3).says("will try to run it")
		client = newClient("")
		w.must(os.Remove(filepath.Join(client.Dir, ".terraform.lock.hcl")))
		client.Run("init", "-plugin-dir", w.path("plugins"))
		if out, err := client.Try("plan"); err == nil || !strings.Contains(out, stray) {
			t.Errorf("the client did not try to run the zip:\n%s", out)
		}
	})
}
