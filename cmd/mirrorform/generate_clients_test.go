package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// mirrorConfigs returns the CLI configurations that use a folder as each kind of mirror.
func (w *world) mirrorConfigs(root string) map[string]string {
	return map[string]string{
		"network":    testenv.NetworkMirrorConfig(testregistry.StartDir(w.t, w.path(root), testregistry.Options{}).URL()),
		"filesystem": testenv.FilesystemMirrorConfig(w.path(root)),
	}
}

func TestClientsApplyWithARealProviderFromTheMirror(t *testing.T) {
	t.Parallel()
	null := testenv.RealProvider(t, "null")
	executable, err := os.ReadFile(null.Path)
	if err != nil {
		t.Fatal(err)
	}
	zip := testregistry.MakeZip(
		testregistry.Entry{Name: "LICENSE.txt", Body: []byte("MPL-2.0\n"), Mode: 0o644},
		testregistry.Entry{Name: filepath.Base(null.Path), Body: executable, Stored: true})
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w := newWorld(t)
		w.registry.Add(testregistry.Release{Address: kind.Registry + "/hashicorp/null", Version: null.Version, Zips: map[string]*testregistry.Zip{testenv.Platform: zip}})
		w.write("mirror.yaml", "registries: ["+kind.Registry+"]\nplatforms: ["+testenv.Platform+"]\nproviders: [hashicorp/null]\n")
		w.run("generate").exits(0)
		w.registry.Stop()
		for name, config := range w.mirrorConfigs("mirror") {
			client := testenv.NewClient(t, kind, config, w.certFile)
			client.WriteFile("main.tf", `resource "null_resource" "proof" {}`)
			client.Run("init")
			if out := client.Run("apply", "-auto-approve"); !strings.Contains(out, "1 added") {
				t.Errorf("through the %s mirror:\n%s", name, out)
			}
		}
	})
}

func TestClientsInstallOddReleasesFromTheMirror(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w := newWorld(t)
		w.write("mirror.yaml", "registries: ["+kind.Registry+"]\nplatforms: ["+testenv.Platform+"]\n"+
			"providers: [{source: acme/demo, versions: [1.0.0+build.1, 2.0.0-RC1, 3.0.0]}]\n")
		for version, zip := range map[string]*testregistry.Zip{"1.0.0+build.1": nil, "2.0.0-RC1": nil, "3.0.0": zipWithFolderEntry()} {
			w.registry.Add(testregistry.Release{Address: kind.Registry + "/Acme/Demo", Version: version, Zips: map[string]*testregistry.Zip{testenv.Platform: zip}})
		}
		w.run("generate").exits(0)
		for name, config := range w.mirrorConfigs("mirror") {
			for _, version := range []string{"1.0.0+build.1", "2.0.0-RC1", "3.0.0"} {
				if name == "filesystem" {
					// Clients lower-case the names in a folder, prerelease included.
					version = strings.ToLower(version)
				}
				client := testenv.NewClient(t, kind, config, w.certFile)
				client.WriteFile("main.tf", testenv.RequireProvider("demo", "acme/demo", version))
				client.Run("init")
			}
		}
	})
}

// zipWithFolderEntry is a package whose two forms of h1: differ.
func zipWithFolderEntry() *testregistry.Zip {
	return testregistry.MakeZip(testregistry.Entry{Name: "docs/"}, testregistry.Entry{Name: "docs/a.md"}, testregistry.Entry{Name: "terraform-provider-demo"})
}

// terraformMirror has the real `terraform providers mirror` put one version into a folder.
func (w *world) terraformMirror(root, address, version string) {
	w.t.Helper()
	client := testenv.NewClient(w.t, testenv.Terraform, w.registry.CLIConfig(), w.certFile)
	client.WriteFile("main.tf", testenv.RequireProvider("it", address, version))
	client.Run("providers", "mirror", "-platform=linux_amd64", "-platform=darwin_arm64", w.path(root))
}

func TestH1EqualsThatOfProvidersMirror(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, func(r *testregistry.Release) {
		r.Platforms, r.Size, r.Zips = testregistry.DefaultPlatforms(), 300_000, map[string]*testregistry.Zip{"darwin_arm64": zipWithFolderEntry()}
	})
	w.terraformMirror("theirs", acmeDemo, "1.0.0")
	w.run("generate").exits(0)
	ours, theirs := w.archives("mirror", acmeDemo, "1.0.0"), w.archives("theirs", acmeDemo, "1.0.0")
	for _, platform := range []string{"linux_amd64", "darwin_arm64"} {
		if ours[platform].Hashes[0] != theirs[platform].Hashes[0] || ours[platform].URL != theirs[platform].URL {
			t.Errorf("%s: ours is %v, Terraform's is %v", platform, ours[platform], theirs[platform])
		}
	}
}

func TestChainJoinsTwoMirrorsThatTerraformMade(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	null := w.registry.AddVersions("hashicorp/null", "3.1.1", "3.2.3")
	w.terraformMirror("folder", "hashicorp/null", "3.2.3")
	w.terraformMirror("remote", "hashicorp/null", "3.1.1")
	remote := testregistry.StartDir(t, w.path("remote"), testregistry.Options{})
	chain := func(option, more string) {
		w.manifest("providers: [{source: hashicorp/null, versions: [3.1.1, 3.2.3]}]\nsources:\n" +
			"  - {filesystem_mirror: folder" + option + "}\n  - {network_mirror: \"" + remote.URL() + "\"" + option + "}\n" + more)
	}

	w.registry.ResetLog()
	chain("", "")
	w.run("generate", "-o", "refused").exits(1).says("allow_unsigned: true")
	w.wantVersions("refused", "hashicorp/null")

	chain(", allow_unsigned: true", "")
	unsigned := w.run("generate", "-o", "unsigned", "--json").exits(0)
	unsigned.wantSupplied("3.2.3", "filesystem_mirror", false)
	unsigned.wantSupplied("3.1.1", "network_mirror", false)
	if n := w.registry.Count(); n != 0 {
		t.Errorf("the registry got %d requests without `direct`", n)
	}

	chain("", "  - direct")
	verified := w.run("generate", "-o", "verified", "--json").exits(0)
	verified.wantSupplied("3.2.3", "filesystem_mirror", true)
	verified.wantSupplied("3.1.1", "network_mirror", true)
	if n := w.registry.Count(testregistry.KindZip); n != 0 {
		t.Errorf("the registry got %d requests for zips", n)
	}
	for _, release := range null {
		w.wantRelease("unsigned", release)
		w.wantRelease("verified", release)
	}
}
