package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

var lockPlatforms = []string{"darwin_arm64", "linux_amd64", "windows_amd64"}

// lockWorld has acme/demo 1.0.0, 1.1.0 and 2.0.0 and acme/other 1.0.0 in a
// registry, which built one more platform than the folder "mirror" holds.
type lockWorld struct {
	*world
	releases map[string]*testregistry.Built
}

func newLockWorld(t *testing.T, hosts ...string) *lockWorld {
	t.Helper()
	w := &lockWorld{newWorld(t), map[string]*testregistry.Built{}}
	if len(hosts) == 0 {
		hosts = []string{testregistry.TerraformHost}
	}
	for _, host := range hosts {
		for _, name := range []string{"demo 1.0.0", "demo 1.1.0", "demo 2.0.0", "other 1.0.0"} {
			providerType, version, _ := strings.Cut(name, " ")
			w.releases[name] = w.registry.Add(testregistry.Release{
				Address: host + "/acme/" + providerType, Version: version, Platforms: append([]string{"linux_arm64"}, lockPlatforms...),
			})
		}
	}
	w.write("mirror.yaml", fmt.Sprintf("registries: [%s]\nplatforms: [%s]\nproviders:\n- {source: acme/demo, latest: all}\n- acme/other\n",
		strings.Join(hosts, ", "), strings.Join(lockPlatforms, ", ")))
	w.run("generate").exits(0)
	return w
}

// lock runs lock with the folder "mirror" and these space-separated arguments.
func (w *lockWorld) lock(args string) *ran {
	w.t.Helper()
	return w.run(strings.Fields("lock --mirror mirror " + args)...)
}

// wantLock compares the lock file in dir, where "" stands for none.
func (w *lockWorld) wantLock(dir, want string) {
	w.t.Helper()
	if want == "" && !w.exists(dir+"/"+lockfile.Name) {
		return
	}
	if diff := cmp.Diff(want, w.read(dir+"/"+lockfile.Name)); diff != "" {
		w.t.Errorf("the lock file in %s (-want +got):\n%s", dir, diff)
	}
}

// writeLock writes a lock file, and returns its text.
func (w *lockWorld) writeLock(dir string, blocks ...string) string {
	w.write(dir+"/"+lockfile.Name, lockText(blocks...))
	return lockText(blocks...)
}

func lockText(blocks ...string) string {
	return "# This file is maintained automatically by \"terraform init\".\n# Manual edits may be lost in future updates.\n" + strings.Join(blocks, "")
}

// lockBlock is a provider block, made without the code under test.
func lockBlock(release *testregistry.Built, constraints string, hashes ...string) string {
	text := fmt.Sprintf("\nprovider %q {\n  version     = %q\n  constraints = %q\n  hashes = [\n", release.Address, release.Version, constraints)
	for _, hash := range slices.Sorted(slices.Values(hashes)) {
		text += fmt.Sprintf("    %q,\n", hash)
	}
	return text + "  ]\n}\n"
}

func h1Of(release *testregistry.Built, platforms ...string) (hashes []string) {
	for _, platform := range platforms {
		hashes = append(hashes, release.Zip(platform).H1())
	}
	return hashes
}

func signedZH(release *testregistry.Built) (hashes []string) {
	for line := range strings.Lines(string(release.Sums())) {
		hashes = append(hashes, "zh:"+strings.Fields(line)[0])
	}
	return hashes
}

// complete is the block with every hash that the mirror gives, and any others.
func (w *lockWorld) complete(name, constraints string, others ...string) string {
	release := w.releases[name]
	return lockBlock(release, constraints, slices.Concat(h1Of(release, lockPlatforms...), signedZH(release), others)...)
}

// partial is the block that a client on Linux writes when it installs from a mirror.
func (w *lockWorld) partial(name, constraints string) string {
	return lockBlock(w.releases[name], constraints, h1Of(w.releases[name], "linux_amd64")...)
}

func (w *lockWorld) require(dir, constraint string) {
	w.write(dir+"/main.tf", testenv.RequireProvider("demo", "acme/demo", constraint))
}

func TestLockKeepsVersionsAndHashesUntilUpgraded(t *testing.T) {
	t.Parallel()
	w := newLockWorld(t)
	w.require("root", "~> 1.0")
	unmirrored := h1Of(w.releases["demo 1.0.0"], "linux_arm64")[0]
	w.writeLock("root", lockBlock(w.releases["demo 1.0.0"], "1.0.0", unmirrored, "future:x", w.releases["demo 1.0.0"].Zip("linux_amd64").H1()),
		w.partial("other 1.0.0", "1.0.0"))
	w.lock("root").exits(0).says("1 lock file updated", "- registry.terraform.io/acme/other 1.0.0")
	w.wantLock("root", lockText(w.complete("demo 1.0.0", "~> 1.0", unmirrored, "future:x")))

	w.lock("--upgrade root").exits(0).says("1.0.0 -> 1.1.0 (3 platforms, signed by " + testregistry.DefaultKey().Fingerprint)
	upgraded := lockText(w.complete("demo 1.1.0", "~> 1.0"))
	w.wantLock("root", upgraded)

	w.require("root", ">= 2.0")
	w.lock("root").exits(1).says(lockfile.Name+":4", "outside the constraints", "--upgrade")
	w.wantLock("root", upgraded)
	w.require("root", ">= 3.0")
	w.lock("--upgrade root").exits(1).says("has only 2.0.0, 1.1.0, 1.0.0")
	w.wantLock("root", upgraded)
}

func TestLockLeavesAnEditedButCompleteFileAlone(t *testing.T) {
	t.Parallel()
	w := newLockWorld(t)
	w.require("root", "~> 1.0")
	edited := "\ufeff# ours\r\n" + strings.ReplaceAll(w.complete("demo 1.1.0", "~> 1.0"), "\n", "\r\n")
	w.write("root/"+lockfile.Name, edited)
	w.lock("--check root").exits(0)
	w.lock("root").exits(0).says("1 lock file unchanged")
	w.wantLock("root", edited)
}

func TestLockCheckAndDryRunWriteNothing(t *testing.T) {
	t.Parallel()
	w := newLockWorld(t)
	w.require("old", "~> 1.0")
	w.require("new", "~> 1.0")
	before := w.writeLock("old", w.partial("demo 1.0.0", "~> 1.0"), w.partial("other 1.0.0", "1.0.0"))
	w.lock("--check old new").exits(1).says("it lacks h1: for darwin_arm64, windows_amd64 and 5 zh:", "no longer required", "required, but not locked")
	result := decodeJSON[struct {
		DryRun bool `json:"dry_run"`
		Files  []struct {
			Status    string
			Providers []struct{ Provider, Version, Action string }
		}
	}](w.lock("--dry-run --json old new").exits(0))
	want := "{true [{updated [{registry.terraform.io/acme/demo 1.0.0 completed} {registry.terraform.io/acme/other 1.0.0 removed}]} " +
		"{created [{registry.terraform.io/acme/demo 1.1.0 added}]}]}"
	if got := fmt.Sprint(result); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	w.wantLock("old", before)
	w.wantLock("new", "")
	w.lock("old new").exits(0)
	w.lock("--check old new").exits(0).says("2 lock files unchanged")
	w.lock("--check --upgrade old").exits(1).says("it is locked at 1.0.0")
}

func TestLockNamesWhatIsNotMirrored(t *testing.T) {
	t.Parallel()
	w := newLockWorld(t)
	newer := lockBlock(testregistry.Build(testregistry.Release{Address: "registry.terraform.io/acme/demo", Version: "3.0.0"}), ">= 1.0.0", "h1:x")
	w.require("root", ">= 1.0")
	w.write("root/m/main.tf", testenv.RequireProvider("other", "acme/other", "1.0.0"))
	w.write("root/call.tf", `module "m" { source = "./m" }`)
	w.writeLock("root", newer, w.partial("other 1.0.0", "1.0.0"))
	for _, flag := range []string{"", "--upgrade", "--check"} {
		w.lock(flag+" root").exits(1).says("acme/demo 3.0.0: not mirrored", "lock_files")
		w.wantLock("root", lockText(newer, w.complete("other 1.0.0", "1.0.0")))
	}

	w.require("new", "1.0.0")
	w.write("new/more.tf", `resource "absent_x" "r" {}`)
	w.lock("new").exits(1).says("more.tf:1: registry.terraform.io/hashicorp/absent: not mirrored")
	w.wantLock("new", "")
	w.run("lock", "--mirror", "typo", "new").exits(1).says("typo: there is no mirror here")
}

func TestLockPlatforms(t *testing.T) {
	t.Parallel()
	w := newLockWorld(t)
	release := w.releases["demo 1.0.0"]
	w.require("root", "1.0.0")
	w.lock("--platform macos_arm64 root").exits(2).says("did you mean darwin_arm64?")
	w.lock("--platform darwin_arm64,freebsd_amd64 root").exits(0).says("never built for freebsd_amd64")
	w.wantLock("root", lockText(lockBlock(release, "1.0.0", append(signedZH(release), h1Of(release, "darwin_arm64")...)...)))
	w.lock("--platform linux_arm64 --platform linux_amd64 root").exits(1).says("not mirrored for linux_arm64")
	w.wantLock("root", lockText(lockBlock(release, "1.0.0", append(signedZH(release), h1Of(release, "darwin_arm64", "linux_amd64")...)...)))
}

func TestLockAlarmsLeaveTheFileUntouched(t *testing.T) {
	t.Parallel()
	const dir = "mirror/registry.terraform.io/acme/demo/"
	for name, c := range map[string]struct {
		args   string
		damage func(w *lockWorld)
	}{
		"the lock file has other bytes": {damage: func(w *lockWorld) {
			rebuilt := testregistry.Build(testregistry.Release{Address: "registry.terraform.io/acme/demo", Version: "1.0.0", Build: "again"})
			w.writeLock("root", lockBlock(rebuilt, "1.0.0", append(signedZH(rebuilt), h1Of(rebuilt, "linux_amd64")...)...), w.partial("other 1.0.0", "1.0.0"))
		}},
		"the sums were edited": {damage: func(w *lockWorld) {
			w.write(dir+"mirrorform.json", strings.ReplaceAll(w.read(dir+"mirrorform.json"), w.releases["demo 1.0.0"].Zip("darwin_arm64").SHA256, strings.Repeat("ab", 32)))
		}},
		"another signer is pinned": {args: "--key " + testregistry.NewKey("Another").Fingerprint, damage: func(*lockWorld) {}},
		"an h1: was edited": {args: "--verify", damage: func(w *lockWorld) {
			h1 := func(name string) string { return w.releases[name].Zip("darwin_arm64").H1() }
			w.write(dir+"mirrorform.json", strings.ReplaceAll(w.read(dir+"mirrorform.json"), h1("demo 1.0.0"), h1("demo 1.1.0")))
		}},
		"a zip was replaced": {args: "--verify", damage: func(w *lockWorld) {
			w.write(dir+"terraform-provider-demo_1.0.0_darwin_arm64.zip", string(w.releases["demo 1.1.0"].Zip("darwin_arm64").Bytes()))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newLockWorld(t)
			w.require("root", "1.0.0")
			w.write("root/other.tf", `module "m" { source = "../m" }`)
			w.write("m/main.tf", testenv.RequireProvider("other", "acme/other", "1.0.0"))
			w.writeLock("root", w.partial("demo 1.0.0", "1.0.0"), w.partial("other 1.0.0", "1.0.0"))
			w.write("key.asc", testregistry.DefaultKey().Armor)
			w.lock("--dry-run --verify --key key.asc root").exits(0)
			c.damage(w)
			before := w.read("root/" + lockfile.Name)
			w.lock(c.args+" root").exits(3).says("ALARM", "acme/demo 1.0.0", "1 lock file failed")
			w.wantLock("root", before)
		})
	}
}

func TestLockOverHTTPSFetchesEachRecordOnceAndNoZip(t *testing.T) {
	t.Parallel()
	w := newLockWorld(t)
	server := testregistry.StartDir(t, w.path("mirror"), testregistry.Options{})
	for i := range 20 {
		w.require(fmt.Sprint("repo/", i), "~> 1.0")
	}
	args := "lock --client terraform --recursive repo --mirror " + server.URL()
	w.run(strings.Fields(args)...).exits(0).says("20 lock files created")
	w.wantLock("repo/7", lockText(w.complete("demo 1.1.0", "~> 1.0")))
	if server.Count(testregistry.KindZip) != 0 || server.Count() > 6 {
		t.Errorf("the requests were %+v", server.Requests())
	}
	w.run(strings.Fields(args + " --verify")...).exits(0).says("20 lock files unchanged")
	if got := server.Count(testregistry.KindZip); got != len(lockPlatforms) {
		t.Errorf("--verify fetched %d zips", got)
	}
}

func TestLockFromABucket(t *testing.T) {
	t.Parallel()
	server := storetest.MinIO(t)
	w, bucket := newLockWorld(t), server.Location(t)
	w.setenv(server.Env...)
	w.run("publish", bucket).exits(0)
	w.require("root", "~> 1.0")
	w.run("lock", "--mirror", bucket, "root").exits(0)
	w.wantLock("root", lockText(w.complete("demo 1.1.0", "~> 1.0")))
	w.run("lock", "--mirror", bucket, "--check", "--verify", "root").exits(0)
}

func TestLockRecursiveGoesOnPastBrokenFiles(t *testing.T) {
	t.Parallel()
	w := newLockWorld(t)
	for _, dir := range []string{"repo/sound", "repo/code", "repo/lock", "repo/modules/child"} {
		w.require(dir, "~> 1.0")
	}
	before := w.writeLock("repo/code", w.partial("demo 1.0.0", "~> 1.0"))
	w.write("repo/code/broken.tf", "\nlocals {\n  a = ]\n}")
	w.write("repo/lock/"+lockfile.Name, "\n<<<<<<< HEAD\n")
	w.lock("repo").exits(2).says("no Terraform code", "--recursive")
	w.lock("--recursive repo").exits(2).says("broken.tf:3", lockfile.Name+":2", "merge conflict", "1 lock file created, 2 lock files failed")
	w.wantLock("repo/sound", lockText(w.complete("demo 1.1.0", "~> 1.0")))
	w.wantLock("repo/code", before)
	w.wantLock("repo/lock", "\n<<<<<<< HEAD\n")
	w.wantLock("repo/modules/child", "")
	if entries, _ := os.ReadDir(w.path("repo/sound")); len(entries) != 2 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestLockKeepsTheOldFileWhenAWriteIsCutShort(t *testing.T) {
	t.Parallel()
	shell := testenv.Tool(t, "sh")
	w := newLockWorld(t)
	w.require("root", "1.0.0")
	before := w.writeLock("root", w.partial("demo 1.0.0", "1.0.0"))
	// The limit is 512 bytes, and the complete file is longer.
	limited := w.command(shell, "-c", `ulimit -f 1; exec "$0" lock --mirror mirror root`, w.binary())
	limited.Env = append(limited.Env, "POSIXLY_CORRECT=1")
	w.startCommand(limited).wait().exits(1).says("file too large", "1 lock file failed")
	w.wantLock("root", before)
	if entries, _ := os.ReadDir(w.path("root")); len(entries) != 2 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestLockDropsNothingThatItCannotSee(t *testing.T) {
	t.Parallel()
	w := newLockWorld(t)
	w.require("remote", ">= 1.0")
	w.write("remote/call.tf", `module "net" { source = "acme/net/aws" }`)
	w.writeLock("remote", w.partial("demo 1.0.0", ">= 1.0.0, < 2.0.0"), w.partial("other 1.0.0", "1.0.0"))
	w.lock("--upgrade remote").exits(0).says("call.tf:1", "is not installed", "terraform get")
	w.wantLock("remote", lockText(w.complete("demo 1.1.0", ">= 1.0.0, < 2.0.0"), w.complete("other 1.0.0", "1.0.0")))

	w.require("backend", "1.0.0")
	w.write("backend/state.tf", "terraform {\n  backend \"s3\" {}\n}")
	w.writeLock("backend", w.partial("other 1.0.0", "1.0.0"))
	w.lock("backend").exits(0).says("the state is out of sight")
	w.wantLock("backend", lockText(w.complete("demo 1.0.0", "1.0.0"), w.partial("other 1.0.0", "1.0.0")))

	for _, unit := range []string{"live/a", "live/b", "live/new"} {
		w.write(unit+"/terragrunt.hcl", `terraform { source = "tfr:///acme/net/aws?version=1.0.0" }`)
	}
	w.writeLock("live/a", w.partial("demo 1.0.0", "~> 1.0"))
	w.writeLock("live/b", w.partial("demo 2.0.0", "2.0.0"))
	w.lock("--recursive live").exits(1).says("here and in 2 more", "no provider is in sight", "terragrunt init")
	w.wantLock("live/a", lockText(w.complete("demo 1.0.0", "~> 1.0")))
	w.wantLock("live/b", lockText(w.complete("demo 2.0.0", "2.0.0")))
}

func TestLockChoosesTheClient(t *testing.T) {
	t.Parallel()
	asTofu := strings.NewReplacer("terraform init", "tofu init").Replace
	w := newLockWorld(t, testregistry.OpenTofuHost)
	w.require("root", "1.0.0")
	w.lock("--client terraform root").exits(1).says("has only registry.opentofu.org/acme/demo")
	w.lock("root").exits(0).says("created for tofu")
	w.wantLock("root", asTofu(lockText(w.complete("demo 1.0.0", "1.0.0"))))

	w = newLockWorld(t, testregistry.TerraformHost, testregistry.OpenTofuHost)
	w.require("root", "1.0.0")
	w.lock("root").exits(2).says("--client")
	w.lock("--client pulumi root").exits(2).says("unknown client")
	w.lock("--client Terraform root").exits(0).says("created for terraform")
	w.require("root", "~> 1.0")
	w.lock("root").exits(0).says("updated for terraform")
	w.lock("--client tofu root").exits(0)
	w.wantLock("root", asTofu(lockText(w.complete("demo 1.0.0", "~> 1.0"))))
	w.write("new/main.tofu", testenv.RequireProvider("demo", "acme/demo", "1.0.0"))
	w.lock("new").exits(0).says("created for tofu")
}

func TestLockFromAnotherToolsMirror(t *testing.T) {
	t.Parallel()
	w := &lockWorld{world: newWorld(t)}
	release := testregistry.Build(testregistry.Release{Address: "registry.terraform.io/acme/demo", Version: "1.0.0", Platforms: lockPlatforms})
	w.must(release.WritePlainMirror(w.path("mirror")))
	w.must(release.WriteZips(w.path("zips")))
	h1, zh := h1Of(release, lockPlatforms...), []string{}
	for _, platform := range lockPlatforms {
		zh = append(zh, release.Zip(platform).ZH())
	}
	for _, dir := range []string{"listed", "served", "computed", "zh"} {
		w.require(dir, "1.0.0")
	}
	w.lock("listed").exits(0).says("no signed zh:", "unsigned")
	w.wantLock("listed", lockText(lockBlock(release, "1.0.0", h1...)))
	w.run(strings.Fields("lock served --mirror " + testregistry.StartDir(t, w.path("mirror"), testregistry.Options{}).URL())...).exits(0)
	w.wantLock("served", lockText(lockBlock(release, "1.0.0", h1...)))
	w.lock("--key " + testregistry.DefaultKey().Fingerprint + " listed").exits(1).says("unsigned")

	w.run("lock", "--mirror", "zips", "computed").exits(1).says("lists no hash", "--verify")
	w.wantLock("computed", "")
	w.run("lock", "--mirror", "zips", "--verify", "computed").exits(0)
	w.wantLock("computed", lockText(lockBlock(release, "1.0.0", slices.Concat(h1, zh)...)))

	// Nothing ties the mirror's h1: to the lock file's zh: but the zips.
	before := w.writeLock("zh", lockBlock(release, "1.0.0", signedZH(release)...))
	w.lock("zh").exits(1).says("cannot be compared", "--verify")
	w.wantLock("zh", before)
	w.lock("--verify zh").exits(0)
	w.wantLock("zh", lockText(lockBlock(release, "1.0.0", slices.Concat(h1, signedZH(release))...)))

	document := filepath.Join("mirror", release.Address, "1.0.0.json")
	w.write(document, strings.Replace(w.read(document), h1[0], "other:x", 1))
	w.lock("--check served").exits(1).says("lists no h1: for darwin_arm64")
}
