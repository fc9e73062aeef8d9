package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// clientPlatforms include this machine's, so that a real client can install.
func clientPlatforms() []string {
	return slices.Compact(slices.Sorted(slices.Values(append([]string{testenv.Platform}, lockPlatforms...))))
}

// lockForClients mirrors two providers of a host, and locks the root module
// "root". The zips of acme/nested have a directory entry, so two forms of h1:.
func lockForClients(t *testing.T, host string) *lockWorld {
	t.Helper()
	w := &lockWorld{newWorld(t), map[string]*testregistry.Built{}}
	if host == "" {
		host = w.registry.Host()
	}
	zips := map[string]*testregistry.Zip{}
	for _, platform := range clientPlatforms() {
		zips[platform] = testregistry.MakeZip(testregistry.Entry{Name: "terraform-provider-nested", Body: []byte(platform)},
			testregistry.Entry{Name: "docs/"}, testregistry.Entry{Name: "docs/README", Body: []byte("text")})
	}
	w.releases["nested"] = w.registry.Add(testregistry.Release{Address: host + "/acme/nested", Version: "0.1.0", Zips: zips})
	w.releases["demo"] = w.registry.Add(testregistry.Release{Address: host + "/acme/demo", Version: "1.2.0", Platforms: append(clientPlatforms(), "openbsd_386")})
	w.write("mirror.yaml", fmt.Sprintf("registries: [%q]\nplatforms: [%s]\nproviders: [acme/demo, acme/nested]\n", host, strings.Join(clientPlatforms(), ", ")))
	w.run("generate").exits(0)
	w.write("root/main.tf", testenv.RequireProvider("demo", host+"/acme/demo", "<2,~>1")+`module "m" { source = "./m" }`)
	w.write("root/m/main.tf", fmt.Sprintf("terraform {\n  required_providers {\n    a = { source = \"%s/acme/demo\", version = \">= 1.1\" }\n"+
		"    b = { source = \"%[1]s/acme/nested\" }\n  }\n}\n", host))
	w.lock("root").exits(0)
	return w
}

// clientInRoot returns a real client that works in a copy of "root".
func (w *lockWorld) clientInRoot(t *testing.T, kind testenv.ClientKind, cliConfig string) *testenv.Client {
	t.Helper()
	client := testenv.NewClient(t, kind, cliConfig, testregistry.CertFile(t))
	w.must(os.CopyFS(client.Dir, os.DirFS(w.path("root"))))
	return client
}

func lockIn(t *testing.T, dir string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, lockfile.Name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestLockWritesWhatProvidersLockWrites(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w := lockForClients(t, kind.Registry)
		client := w.clientInRoot(t, kind, w.registry.CLIConfig())
		w.must(os.Remove(filepath.Join(client.Dir, lockfile.Name)))
		args := []string{"providers", "lock"}
		ours := w.read("root/" + lockfile.Name)
		for _, platform := range clientPlatforms() {
			args = append(args, "-platform="+platform)
			before, after, found := strings.Cut(ours, fmt.Sprintf("    %q,\n", w.releases["nested"].Zip(platform).H1()))
			if !found {
				t.Fatalf("no zip-form h1: for %s in\n%s", platform, ours)
			}
			ours = before + after
		}
		client.Run("get")
		client.Run(args...)
		if theirs := lockIn(t, client.Dir); theirs != ours {
			t.Errorf("%s writes\n%s\nbut without the zip forms we write\n%s", kind.Name, theirs, ours)
		}
	})
}

func TestInitChangesNoLockFileOfOurs(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w := lockForClients(t, kind.Registry)
		network := testenv.NetworkMirrorConfig(testregistry.StartDir(t, w.path("mirror"), testregistry.Options{}).URL())
		cached := network + fmt.Sprintf("plugin_cache_dir = %q\n", t.TempDir())
		unpacked := t.TempDir()
		w.run("unpack", "--mirror", "mirror", "-o", unpacked, "--platform", testenv.Platform).exits(0)
		for _, way := range []struct{ name, cliConfig, flag, says string }{
			{name: "registry", cliConfig: w.registry.CLIConfig()},
			{name: "network mirror", cliConfig: network},
			{name: "filesystem mirror", cliConfig: testenv.FilesystemMirrorConfig(w.path("mirror"))},
			{name: "empty plugin cache", cliConfig: cached},
			{name: "filled plugin cache", cliConfig: cached, says: "from the shared cache"},
			{name: "-plugin-dir", cliConfig: testenv.FilesystemMirrorConfig(t.TempDir()), flag: "-plugin-dir=" + unpacked},
		} {
			client := w.clientInRoot(t, kind, way.cliConfig)
			out := client.Run(strings.Fields("init " + way.flag)...)
			if got := lockIn(t, client.Dir); got != w.read("root/"+lockfile.Name) || !strings.Contains(out, way.says) {
				t.Errorf("%s: init said\n%s\nand left\n%s", way.name, out, got)
			}
		}
	})
}

func TestLockCompletesWhatInitWrote(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w := lockForClients(t, kind.Registry)
		client := w.clientInRoot(t, kind, testenv.FilesystemMirrorConfig(w.path("mirror")))
		w.must(os.Remove(filepath.Join(client.Dir, lockfile.Name)))
		client.Run("init")
		w.write("theirs/main.tf", `module "root" { source = "../root" }`)
		w.write("theirs/"+lockfile.Name, lockIn(t, client.Dir))
		w.lock("--check theirs").exits(1).says("it lacks h1:")
		w.lock("theirs").exits(0)
		w.wantLock("theirs", w.read("root/"+lockfile.Name))
	})
}

func TestTerragruntChangesNoLockFileOfOurs(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		terragrunt := testenv.Tool(t, "terragrunt")
		// Its cache server runs discovery on each registry whatever the CLI
		// configuration says, so the providers' own host has to be the loopback one.
		w := lockForClients(t, "")
		w.must(os.Remove(w.path("root/" + lockfile.Name)))
		w.write("unit/terragrunt.hcl", `terraform { source = "../root" }`)
		w.lock("--recursive --client " + kind.Name + " .").exits(0).says("1 lock file created")
		ours := w.read("unit/" + lockfile.Name)

		w.setenv("TF_CLI_CONFIG_FILE=" + testenv.WriteFile(t, w.path("mirror.tfrc"), testenv.FilesystemMirrorConfig(w.path("mirror"))))
		w.registry.ResetLog()
		cache := t.TempDir()
		w.startCommand(w.command(terragrunt, "run", "--working-dir", "unit", "--non-interactive", "--tf-path", testenv.Tool(t, kind.Name),
			"--provider-cache", "--provider-cache-dir", cache, "--provider-cache-registry-names", w.registry.Host(), "--", "init")).wait().exits(0)
		if _, err := os.Stat(filepath.Join(w.releases["nested"].Dir(cache), "0.1.0", testenv.Platform)); err != nil || w.registry.ZipBytes() > 0 {
			t.Errorf("the cache was not filled from the mirror: %v", err)
		}
		w.wantLock("unit", ours)
	})
}
