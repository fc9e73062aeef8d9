package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// wantManifest compares a manifest's lines, leaving out blank ones and comments.
func wantManifest(t *testing.T, manifest, want string) {
	t.Helper()
	var got string
	for line := range strings.Lines(manifest) {
		if text := strings.TrimSpace(line); text != "" && text[0] != '#' {
			got += line
		}
	}
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestInitThenGenerateThenLock(t *testing.T) {
	t.Parallel()
	w := newLockWorld(t)
	w.require("my [repo]/dev", ">= 1.0")
	w.require("my [repo]/prod", "~> 1.0")
	w.write("my [repo]/unit/terragrunt.hcl", "include {}")
	w.writeLock("my [repo]/prod", w.partial("demo 1.0.0", "~> 1.0"))
	w.writeLock("my [repo]/unit", w.partial("other 1.0.0", "1.0.0"))
	w.write("ci/README", "")
	w.run("init", "-f", "ci/mirror.yaml", "--platform", strings.Join(lockPlatforms, ","), "my [repo]").exits(0).says("2 providers from 3 root modules and 2 lock files")
	wantManifest(t, w.read("ci/mirror.yaml"), `registries: [registry.terraform.io]
platforms: [darwin_arm64, linux_amd64, windows_amd64]
providers:
  - source: acme/demo
    versions: [">= 1.0.0", "~> 1.0"]
  - source: acme/other
    versions: "1.0.0"
lock_files: ["../my \\[repo\\]/**/.terraform.lock.hcl"]
output: ./mirror
`)
	w.run("generate", "-f", "ci/mirror.yaml").exits(0)
	w.run("lock", "--mirror", "ci/mirror", "--recursive", "my [repo]").exits(0)
	w.wantLock("my [repo]/dev", lockText(w.complete("demo 2.0.0", ">= 1.0.0")))
	w.wantLock("my [repo]/prod", lockText(w.complete("demo 1.0.0", "~> 1.0")))
	w.wantLock("my [repo]/unit", lockText(w.complete("other 1.0.0", "1.0.0")))
}

func TestInitOverwritesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("main.tf", `resource "null_resource" "r" {}`)
	printed := w.run("init", "--dry-run").exits(0).says("both").stdout
	if w.exists("mirror.yaml") {
		t.Error("--dry-run wrote the manifest")
	}
	draft := decodeJSON[struct{ Manifest string }](w.run("init", "--json").exits(0))
	if draft.Manifest != printed || w.read("mirror.yaml") != printed {
		t.Errorf("the printed, reported and written manifests differ:\n%s", printed)
	}
	w.write("mirror.yaml", "mine")
	w.run("init").exits(2).says("mirror.yaml already exists")
	if got := w.read("mirror.yaml"); got != "mine" {
		t.Errorf("the manifest became %q", got)
	}
}

func TestInitRegistries(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("new/main.tf", `resource "null_resource" "r" {}`+"\n"+testenv.RequireProvider("x", "example.com/acme/x", "1.10"))
	const tail = "platforms: [linux_arm64]\nproviders:\n  - source: example.com/acme/x\n    versions: \"1.10.0\"\n  - source: hashicorp/null\n"
	draft := func(args string) string {
		return w.run(strings.Fields("init --dry-run --platform linux_arm64 " + args)...).exits(0).stdout
	}
	wantManifest(t, draft(""), "registries: [registry.terraform.io, registry.opentofu.org]\n"+tail+"output: ./mirror\n")
	wantManifest(t, draft("--client tofu"), "registries: [registry.opentofu.org]\n"+tail+"output: ./mirror\n")

	w.write("tofu/main.tofu", `provider "tls" {}`)
	w.write("terraform/main.tf", testenv.RequireProvider("null", "hashicorp/null", "~> 3.0"))
	w.write("terraform/"+lockfile.Name, lockText())
	wantManifest(t, draft(""), `registries: [registry.terraform.io, registry.opentofu.org]
platforms: [linux_arm64]
providers:
  - source: example.com/acme/x
    versions: "1.10.0"
  - source: registry.opentofu.org/hashicorp/null
  - source: registry.opentofu.org/hashicorp/tls
  - source: registry.terraform.io/hashicorp/null
    versions: [">= 0.0.0", "~> 3.0"]
lock_files: ["**/.terraform.lock.hcl"]
output: ./mirror
`)
}

func TestInitTurnsProviderInstallationIntoSources(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if err := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0"}).WriteZips(w.path("offline")); err != nil {
		t.Fatal(err)
	}
	w.write("main.tf", testenv.RequireProvider("demo", "acme/demo", "1.0.0"))
	mirrors := fmt.Sprintf(`provider_installation {
  filesystem_mirror {
    path    = "./offline"
    include = ["acme/*"]
  }
  network_mirror {
    url     = "https://me:hunter2@%s/tf/"
    exclude = ["*/*/*"]
  }
  oci_mirror { repository_template = "x" }
`, w.registry.Host())
	w.cliConfig = mirrors + "}"
	w.run("init", "--dry-run").exits(0).says("no direct block")
	w.cliConfig = mirrors + "  direct {}\n}"
	w.run("init", "--client", "terraform", "--platform", "linux_amd64").exits(0).says("left the credentials", "left out the oci_mirror")
	wantManifest(t, w.read("mirror.yaml"), `registries: [registry.terraform.io]
platforms: [linux_amd64]
providers:
  - source: acme/demo
    versions: "1.0.0"
sources:
  - filesystem_mirror: "offline"
    include: ["acme/*"]
  - network_mirror: "https://`+w.registry.Host()+`/tf/"
    exclude: ["*/*/*"]
  - direct: {}
output: ./mirror
`)
	w.run("generate").exits(0).says("from filesystem_mirror")
}

func TestInitWritesNothingFromBadInput(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.run("init").exits(2).says("no Terraform code")
	w.write("a/main.tf", "locals {}")
	w.run("init").exits(1).says("found no provider")
	w.write("b/main.tf", "\noops")
	w.write("c/main.tf", `provider "null" { version = "x" }`)
	w.run("init").exits(2).says("main.tf:2", "main.tf:1")
	if w.exists("mirror.yaml") {
		t.Error("a manifest was written")
	}
}

func TestInitForClientsThatAlreadyUseAMirror(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.must(w.demo("1.0.0").WriteZips(w.path("theirs")))
	w.write("main.tf", testenv.RequireProvider("demo", "acme/demo", "1.0.0"))
	const block = `provider_installation {
  filesystem_mirror { path = %q }
  direct { exclude = ["acme/demo"] }
}`
	w.cliConfig = fmt.Sprintf(block, w.path("theirs"))
	w.run("init", "--client", "terraform", "-f", "other.yaml").exits(0).says("`direct` leaves out [" + demoDir + "]")
	w.run("generate", "-f", "other.yaml").exits(1).says("stop `direct` (other.yaml:")

	w.cliConfig = fmt.Sprintf(block, w.path("mirror"))
	w.run("init", "--client", "terraform").exits(0).omits("warning")
	w.run("generate").exits(0).says("from direct")
}
