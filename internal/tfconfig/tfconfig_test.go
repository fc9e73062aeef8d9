package tfconfig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/testenv"
)

type files map[string]string

func (f files) write(t testing.TB, dir string) string {
	t.Helper()
	for name, content := range f {
		testenv.WriteFile(t, filepath.Join(dir, filepath.FromSlash(name)), content)
	}
	return dir
}

func requirements(t *testing.T, dir string, client Client) *Result {
	t.Helper()
	result, err := new(Finder).Requirements(dir, client)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// summary lists the requirements, leaving out the client's own host.
func (r *Result) summary(client Client) string {
	var lines []string
	for _, p := range r.Providers {
		lines = append(lines, strings.TrimSpace(strings.TrimPrefix(p.Address.String(), string(client.Host())+"/")+" "+p.Constraint.String()))
	}
	return strings.Join(lines, "; ")
}

func require(name, source, constraint string) string {
	return testenv.RequireProvider(name, source, constraint)
}

func resource(providerType string) string { return `resource "` + providerType + `_x" "r" {}` + "\n" }

// layouts are root modules with what Terraform and, where it differs, OpenTofu requires.
var layouts = map[string]struct {
	files           files
	terraform, tofu string
}{
	"declarations": {
		files: files{"main.tf": "\ufeff" + strings.ReplaceAll(`terraform {
  required_providers {
    a = "<2,~>1,>=1.0,!=1.2.5"
    b = { source = "Acme/B", "version" = "1.5", configuration_aliases = [b.west] }
    c = {}
    local = { source = "example.com/acme/d" }
  }
}
provider "b" { alias = "west" }
provider "e" { version = ">= 1.1" }
resource "local_x" "r" {}
resource "terraform_data" "r" {}
data "terraform_remote_state" "r" { backend = "local" }
`, "\n", "\r\n")},
		terraform: "example.com/acme/d; acme/b 1.5.0; hashicorp/a >= 1.0.0, ~> 1.0, != 1.2.5, < 2.0.0; hashicorp/c; hashicorp/e >= 1.1.0",
	},
	"implied": {
		files: files{
			"main.tf": `resource "a" "r" { count = 0 }
resource "unused_x" "r" { provider = b }
data "unused_x" "r" { provider = "c" }
ephemeral "d_x" "r" {}
check "c" {
  data "e_x" "r" {}
  assert {
    condition     = data.e_x.r.id != ""
    error_message = "no"
  }
}
`,
			".hidden.tf": resource("unused"), "backup.tf~": resource("unused"), "sub/main.tf": resource("unused"),
		},
		terraform: "hashicorp/a; hashicorp/b; hashicorp/c; hashicorp/d; hashicorp/e",
	},
	"imports": {
		files: files{
			"main.tf": `module "m" { source = "./m" }
import {
  to = a_x.generated
  id = "1"
}
import {
  for_each = ["1"]
  to       = module.m.b_x.r[each.key]
  id       = each.value
}
`,
			"m/main.tf": require("b", "acme/b", "1.5.0") + `resource "b_x" "r" { count = 1 }`,
		},
		terraform: "acme/b 1.5.0; hashicorp/a", tofu: "acme/b 1.5.0; hashicorp/a; hashicorp/b",
	},
	"JSON": {
		files: files{
			"main.tf.json": `{"//": "comment", "terraform": [{"required_providers": {"b": {"source": "acme/b", "version": "~> 1.5"}, "a": "> 1"}}],
"provider": {"c": [{}, {"alias": "west"}]}, "resource": {"unused_x": {"r": {"provider": "c.west"}}}, "module": {"m": {"source": "./m"}}}`,
			"m/main.tf": resource("d"),
		},
		terraform: "acme/b ~> 1.5; hashicorp/a > 1.0.0; hashicorp/c; hashicorp/d",
	},
	"modules": {
		files: files{
			"main.tf":        require("b", "acme/b", ">= 1.0") + "module \"m\" {\n  source = \"./m\"\n  count = 0\n}\nmodule \"n\" { source = \"./shared\" }",
			"m/main.tf":      resource("b") + `module "n" { source = "../shared" }`,
			"shared/main.tf": require("other", "acme/b", "< 2.0, >= 1.0"),
		},
		terraform: "acme/b >= 1.0.0, < 2.0.0; hashicorp/b",
	},
	"overrides": {
		files: files{
			"main.tf": require("b", "acme/b", "1.5.0") + resource("unused") + `module "m" { source = "./unused" }
provider "e" { version = "9.0" }
data "unused_x" "r" { provider = d }`,
			"a_override.tf":  require("b", "acme/b", "9.0") + `resource "unused_x" "r" { provider = a }` + "\n" + `data "unused_x" "r" { count = 1 }`,
			"override.tf":    "terraform {\n  required_providers { b = \"> 1.0\" }\n}\nmodule \"m\" { source = \"./m\" }\nprovider \"e\" { version = \"1.5\" }",
			"m/main.tf":      resource("c"),
			"unused/main.tf": resource("unused"),
		},
		terraform: "hashicorp/a; hashicorp/b > 1.0.0; hashicorp/c; hashicorp/d; hashicorp/e 1.5.0",
	},
	"tofu files": {
		files:     files{"x.tf": resource("a"), "x.tofu": resource("b"), "x.tf.json": `{"provider": {"c": {}}}`, "y.tofu.json": `{"provider": {"d": {}}}`},
		terraform: "hashicorp/a; hashicorp/c", tofu: "hashicorp/b; hashicorp/c; hashicorp/d",
	},
	"tests": {
		files: files{
			"main.tf":                  resource("a"),
			"one.tftest.hcl":           "provider \"d\" {}\nrun \"r\" {\n  module { source = \"./tests/setup\" }\n}",
			"tests/two.tofutest.hcl":   "run \"r\" {\n  module { source = \"./other\" }\n}",
			"tests/setup/main.tf":      require("b", "acme/b", "~> 1.0"),
			"tests/setup/x.tftest.hcl": `provider "unused" {}`,
			"other/main.tf":            resource("c"),
		},
		terraform: "acme/b ~> 1.0; hashicorp/a", tofu: "acme/b ~> 1.0; hashicorp/a; hashicorp/c; hashicorp/d",
	},
	"state": {
		files: files{"main.tf": resource("a"), "terraform.tfstate": `{"version": 4, "serial": 1, "lineage": "l", "terraform_version": "1.5.0", "resources": [
{"module": "module.m", "mode": "managed", "type": "b_x", "name": "r", "provider": "provider[\"registry.terraform.io/acme/b\"].west",
 "instances": [{"schema_version": 0, "attributes": {}}]}]}`},
		terraform: "acme/b; hashicorp/a",
	},
}

func TestLayouts(t *testing.T) {
	for name, layout := range layouts {
		dir := layout.files.write(t, t.TempDir())
		for client, want := range map[Client]string{Terraform: layout.terraform, OpenTofu: layout.tofu} {
			if want == "" {
				want = layout.terraform
			}
			if got := requirements(t, dir, client); got.summary(client) != want || got.Unseen != nil || got.HiddenState {
				t.Errorf("%s, %s:\n got %s %v\nwant %s", name, client, got.summary(client), got.Unseen, want)
			}
		}
	}
}

// realClient has a mirror with an empty package of every provider that the tests name.
func realClient(t *testing.T, kind testenv.ClientKind) *testenv.Client {
	t.Helper()
	mirror := t.TempDir()
	for _, namespace := range []string{kind.Registry + "/hashicorp", kind.Registry + "/acme", "example.com/acme"} {
		for _, name := range []string{"a", "b", "c", "d", "e", "unused"} {
			testenv.WriteFile(t, filepath.Join(mirror, namespace, name, "1.5.0", testenv.Platform, "terraform-provider-"+name), "")
		}
	}
	return testenv.NewClient(t, kind, testenv.FilesystemMirrorConfig(mirror), "")
}

// agreesWithInit compares our requirements with the lock file that init writes.
func agreesWithInit(t *testing.T, tool *testenv.Client, client Client) {
	t.Helper()
	tool.Run("init")
	lock, err := lockfile.Read(filepath.Join(tool.Dir, lockfile.Name))
	if err != nil {
		t.Fatal(err)
	}
	var want Result
	for _, e := range lock.Entries {
		want.Providers = append(want.Providers, Requirement{Address: e.Address, Constraint: e.Constraint})
	}
	if got := requirements(t, tool.Dir, client); got.summary(client) != want.summary(client) || got.Unseen != nil {
		t.Errorf("we find %s %v\ninit locks %s", got.summary(client), got.Unseen, want.summary(client))
	}
}

func TestLayoutsAgainstTheClients(t *testing.T) {
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		for name, layout := range layouts {
			t.Run(name, func(t *testing.T) {
				tool := realClient(t, kind)
				layout.files.write(t, tool.Dir)
				agreesWithInit(t, tool, Client(kind.Name))
			})
		}
	})
}

func TestRemoteModules(t *testing.T) {
	git := testenv.Tool(t, "git")
	repo := files{"net/main.tf": resource("b") + `module "inner" { source = "../inner" }`, "inner/main.tf": require("c", "acme/c", "~> 1.2")}.write(t, t.TempDir())
	for _, args := range []string{"init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm modules", "tag v1"} {
		cmd := exec.CommandContext(t.Context(), git, strings.Fields(args)...)
		cmd.Dir, cmd.Env = repo, testenv.Environ(t.TempDir())
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("git %s: %v\n%s", args, err, out)
		}
	}
	source := "git::file://" + filepath.ToSlash(repo) + "//net?ref=v1"
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		tool, client := realClient(t, kind), Client(kind.Name)
		wantUnseen := func(says string, count int) {
			t.Helper()
			if got := requirements(t, tool.Dir, client); len(got.Unseen) != count || !strings.Contains(got.Unseen[0].Message, says) {
				t.Errorf("want %d warnings that say %q, got %v", count, says, got.Unseen)
			}
		}
		tool.WriteFile("main.tf", resource("a")+`module "x" { source = "./m" }`+"\n"+`module "y" { source = "./m" }`)
		tool.WriteFile("m/main.tf", fmt.Sprintf(`module "net" { source = %q }`, source))
		tool.WriteFile("tests/t.tftest.hcl", "run \"r\" {\n  module { source = \"./m\" }\n}")
		wantUnseen("module x.net of "+tool.Dir+" is not installed", 3)
		agreesWithInit(t, tool, client)
		tool.WriteFile("m/main.tf", fmt.Sprintf(`module "net" { source = %q }`, source+"0"))
		wantUnseen("has changed since it was installed", 3)
	})
}

func TestInstalledModuleMustFitTheCall(t *testing.T) {
	for arguments, want := range map[string]string{
		"source = \"acme/net/aws\"\nversion = \"~> 1.0\"":    "hashicorp/b, 0 unseen",
		"source = \"acme/net/aws\"\nversion = \"~> 2.0\"":    ", 1 unseen",
		"source = \"acme/other/aws\"":                        ", 1 unseen",
		"source = \"acme/net/aws\"\nversion = local.version": "hashicorp/b, 1 unseen",
		"source = local.source":                              "hashicorp/b, 1 unseen",
	} {
		got := requirements(t, files{
			"main.tf": "module \"net\" {\n" + arguments + "\n}",
			".terraform/modules/modules.json": `{"Modules": [{"Key": "net", "Source": "registry.terraform.io/acme/net/aws",
				"Version": "1.2.0", "Dir": ".terraform/modules/net"}]}`,
			".terraform/modules/net/main.tf": resource("b"),
		}.write(t, t.TempDir()), Terraform)
		if said := fmt.Sprintf("%s, %d unseen", got.summary(Terraform), len(got.Unseen)); said != want {
			t.Errorf("%s: got %q, want %q", arguments, said, want)
		}
	}
}

func TestEmptyModuleIsUnseen(t *testing.T) {
	dir := files{"main.tf": `module "m" { source = "./submodule" }`, "submodule/.git": ""}.write(t, t.TempDir())
	if got := requirements(t, dir, Terraform); len(got.Unseen) != 1 {
		t.Errorf("got the warnings %v", got.Unseen)
	}
}

func TestHiddenState(t *testing.T) {
	for name, layout := range map[string]files{
		"backend":   {"main.tf": "terraform {\n  backend \"s3\" {}\n}"},
		"cloud":     {"main.tf": "terraform {\n  cloud {}\n}"},
		"encrypted": {"main.tf": "", "terraform.tfstate": `{"serial": 1, "encrypted_data": "AAAA"}`},
		"workspace": {"main.tf": "", ".terraform/environment": "prod", "terraform.tfstate.d/prod/terraform.tfstate": "{"},
	} {
		if !requirements(t, layout.write(t, t.TempDir()), OpenTofu).HiddenState {
			t.Errorf("%s: the state counts as seen", name)
		}
	}
}

func TestBrokenCode(t *testing.T) {
	for want, layout := range map[string]files{
		"main.tf:2: Invalid expression":         {"main.tf": "locals {\n  a = ]\n}"},
		"main.tf.json:2: Trailing comma":        {"main.tf.json": "{\n\"locals\": {},}"},
		"child.tf:1: Unclosed":                  {"main.tf": `module "m" { source = "./m" }`, "m/child.tf": "locals {\n"},
		"main.tf:5: invalid constraint":         {"main.tf": require("a", "acme/a", "v1")},
		"main.tf:3: invalid provider":           {"main.tf": require("a", "a/b/c/d", "1")},
		"main.tf:1: a version constraint must":  {"main.tf": `provider "a" { version = var.v }`},
		"z.tf:2: the module already has":        {"main.tf": require("a", "acme/a", "1"), "z.tf": require("b", "acme/b", "1")},
		"main.tf:1: cannot read module":         {"main.tf": `module "m" { source = "./absent" }`},
		`main.tf:1: module "m" has no source`:   {"main.tf": `module "m" {}`},
		`child.tf:1: module "up" calls`:         {"main.tf": `module "m" { source = "./m" }`, "m/child.tf": `module "up" { source = "../" }`},
		"main.tf:1: Missing name for resource":  {"main.tf": `resource "a_x" {}`},
		"x.tftest.hcl:1: Argument or block":     {"main.tf": "", "tests/x.tftest.hcl": "oops"},
		"no code here that terraform reads":     {"main.tofu": ""},
		"terragrunt.hcl:1: Argument or block":   {"terragrunt.hcl": "oops"},
		"main.tf:1: the provider argument must": {"main.tf": `resource "a_x" "r" { provider = f() }`},
	} {
		_, err := new(Finder).Requirements(layout.write(t, t.TempDir()), Terraform)
		if p, ok := errors.AsType[*report.Problem](err); !ok || p.Severity != report.Mistake || p.Remedy == "" || !strings.Contains(p.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestSharedModulesAreVisitedOnce(t *testing.T) {
	// Each level calls the next twice, which makes 2^50 paths to the last.
	layout := files{"50/main.tf": resource("a")}
	for i := range 50 {
		layout[fmt.Sprint(i, "/main.tf")] = fmt.Sprintf("module \"a\" { source = \"../%d\" }\nmodule \"b\" { source = \"../%[1]d\" }", i+1)
	}
	if got := requirements(t, filepath.Join(layout.write(t, t.TempDir()), "0"), Terraform).summary(Terraform); got != "hashicorp/a" {
		t.Errorf("got %s", got)
	}
}

func TestUnits(t *testing.T) {
	for unit, want := range map[string]string{
		`terraform { source = "../modules//app" }`:                        "acme/b 1.0.0; hashicorp/a; hashicorp/c, 0 unseen",
		`terraform { source = "${get_repo_root()}/modules/app" }`:         "acme/b 1.0.0; hashicorp/a; hashicorp/c, 0 unseen",
		`terraform { source = "${get_terragrunt_dir()}/../modules/app" }`: "acme/b 1.0.0; hashicorp/a; hashicorp/c, 0 unseen",
		"include {}\nterraform { source = \"../modules/app\" }":           "acme/b 1.0.0, 1 unseen",
		`terraform { source = "git::https://example.com/app.git" }`:       ", 1 unseen",
		`inputs = {}`: "hashicorp/c, 0 unseen",
	} {
		dir := files{
			".git/HEAD": "", "unit/terragrunt.hcl": unit, "unit/extra.tf": resource("c"),
			"modules/app/main.tf": require("b", "acme/b", "1.0") + resource("a"), "modules/app/extra.tf": resource("unused"),
		}.write(t, t.TempDir())
		got := requirements(t, filepath.Join(dir, "unit"), Terraform)
		if said := fmt.Sprintf("%s, %d unseen", got.summary(Terraform), len(got.Unseen)); said != want {
			t.Errorf("%s: got %q, want %q", unit, said, want)
		}
	}
}

func TestRoots(t *testing.T) {
	t.Chdir(files{
		"dev/main.tf":                       `module "m" { source = "../lib" }` + "\n" + `module "p" { source = "../prod" }`,
		"dev/tests/t.tftest.hcl":            "run \"r\" {\n  module { source = \"./tests/setup\" }\n}",
		"dev/tests/setup/main.tf":           "",
		"dev/.terraform/modules/m/main.tf":  "",
		"prod/main.tf":                      "terraform {\n  backend \"s3\" {}\n}",
		"lib/main.tf":                       "",
		"broken/main.tf":                    "oops",
		"modules/unused/main.tf":            "terraform {\n  backend \"s3\" {}\n}",
		"modules/locked/main.tf":            "",
		"modules/locked/" + lockfile.Name:   "",
		"live/terragrunt.hcl":               "remote_state {}",
		"live/app/terragrunt.hcl":           "include {}\nterraform { source = \"../../app\" }",
		"live/app/.terragrunt-cache/x/x.tf": "",
		"app/main.tf":                       "terraform {\n  backend \"s3\" {}\n}",
		"docs/README.md":                    "",
	}.write(t, t.TempDir()))
	absolute, _ := filepath.Abs("dev")
	got, err := new(Finder).Roots([]string{".", absolute}, true)
	if diff := cmp.Diff([]string{"broken", "dev", filepath.Join("live", "app"), filepath.Join("modules", "locked"), "prod"}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if got, err := new(Finder).Roots([]string{"lib", "./lib/"}, false); err != nil || !slices.Equal(got, []string{"lib"}) {
		t.Errorf("a folder that is named is a root module: got %v, %v", got, err)
	}
	for _, dir := range []string{"docs", "absent"} {
		if _, err := new(Finder).Roots([]string{dir}, false); err == nil || !strings.Contains(err.Error(), dir) {
			t.Errorf("%s: got %v", dir, err)
		}
	}
}

func TestModulesResolveFromTheRealFolder(t *testing.T) {
	dir := files{"real/root/main.tf": `module "m" { source = "../m" }`, "real/m/main.tf": resource("a"), "m/main.tf": resource("unused")}.write(t, t.TempDir())
	if err := os.Symlink(filepath.Join(dir, "real", "root"), filepath.Join(dir, "link")); err != nil {
		t.Skip(err)
	}
	if got := requirements(t, filepath.Join(dir, "link"), Terraform).summary(Terraform); got != "hashicorp/a" {
		t.Errorf("got %s", got)
	}
}
