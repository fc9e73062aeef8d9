package action_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

const (
	null     = "registry.terraform.io/hashicorp/null"
	manifest = "registries: [registry.terraform.io]\nplatforms: [linux_amd64]\nproviders:\n  - hashicorp/null\n"
	// awkward is a file name that would do something if a shell, a runner or a page read it.
	awkward = "a, b: 100% $(touch spliced) `touch spliced`; \"x\" 'y' <i>"
)

type with = map[string]string

// upstream starts a registry, and returns the variables that lead a job to it.
func upstream(t *testing.T) (*testregistry.Registry, []string) {
	t.Helper()
	registry := testregistry.Start(t, testregistry.Options{})
	return registry, []string{
		"TF_CLI_CONFIG_FILE=" + testenv.WriteFile(t, filepath.Join(t.TempDir(), "cli.tfrc"), registry.CLIConfig()),
		"SSL_CERT_FILE=" + testregistry.CertFile(t),
	}
}

func TestNoScriptHoldsAnExpression(t *testing.T) {
	t.Parallel()
	for _, s := range readDefinition(t).Runs.Steps {
		if strings.Contains(s.Run, "${{") {
			t.Errorf("%s: an expression is spliced into the script", s.Name)
		}
	}
}

func TestEveryInputAndOutputIsDocumented(t *testing.T) {
	t.Parallel()
	d := readDefinition(t)
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(d.Inputs)), maps.Keys(d.Outputs)) {
		wantIn(t, readFile(t, "../../docs/github-action.md"), "`"+name+"`")
	}
}

func TestSteps(t *testing.T) {
	t.Parallel()
	// The jobs share their temporary folder, so that mirrorform is linked only once.
	temp := t.TempDir()
	binary := buildsBesideAnOldGo(t, temp)
	t.Run("twice against MinIO", func(t *testing.T) { twiceAgainstMinIO(t, temp) })
	for name, test := range map[string]func(*testing.T, *job, *testregistry.Registry, string){
		"prune": prunesAfterTheSync, "alarm": prunesNothingAfterAnAlarm, "failure": reportsAFailure, "cancelled": reportsACancellation,
		"lock-check": checksLockFiles, "bad inputs": refusesBadInputs, "every input": takesEveryInput,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			registry, env := upstream(t)
			test(t, newJob(t, temp, env...), registry, binary)
		})
	}
}

// buildsBesideAnOldGo has the action build in a job that is set up for other Go
// code, and run with no manifest. It returns the binary.
func buildsBesideAnOldGo(t *testing.T, temp string) string {
	root := t.TempDir()
	j := newJob(t, temp, "GOTOOLCHAIN=auto", "GOROOT="+root, "GOOS=plan9", "GOFLAGS=-mod=vendor")
	old := testenv.WriteFile(t, filepath.Join(root, "bin", "go"), fmt.Sprintf("#!/bin/sh\n[ \"$*\" = 'env GOROOT' ] && echo '%s'\n", root))
	if err := os.Chmod(old, 0o755); err != nil {
		t.Fatal(err)
	}
	j.addPath(filepath.Dir(old))

	u := j.use(with{"cache": "false"})
	u.want(2, "exit-code=2", "changed=false", "errors=1")
	wantIn(t, u.summary, "**Failed.**", "cannot read the manifest")
	if diff := cmp.Diff([]string{"actions/setup-go"}, u.used); diff != "" {
		t.Errorf("other actions (-want +got):\n%s", diff)
	}
	if !strings.HasPrefix(j.env["PATH"], filepath.Dir(old)+":") || j.env["GOTOOLCHAIN"] != "auto" {
		t.Errorf("later steps get another Go: PATH=%s GOTOOLCHAIN=%s", j.env["PATH"], j.env["GOTOOLCHAIN"])
	}
	return u.outputs["binary"]
}

func twiceAgainstMinIO(t *testing.T, temp string) {
	minio := storetest.MinIO(t)
	registry, env := upstream(t)
	release := registry.Add(testregistry.Release{Address: null, Version: "3.2.3", Key: testregistry.NewKey("[Acme] & *Sons*")})
	registry.Warn(null, "50% <b>gone</b>\n::error::forged\n\n# heading")
	location, cached := minio.Location(t), map[string]bool{}
	run := func(wantUsed ...string) *use {
		j := newJob(t, temp, append(env, minio.Env...)...)
		j.cached = cached
		j.write(awkward+"/mirror.yaml", manifest+"retention: {keep: 1}\n")
		before := maps.Clone(j.env)
		u := j.use(with{"manifest": awkward + "/mirror.yaml", "targets": "\n  " + location + " \r\n", "prune": "True"})
		if diff := cmp.Diff(wantUsed, u.used) + cmp.Diff(before, j.env); diff != "" {
			t.Errorf("other actions, and the job's environment (-want +got):\n%s", diff)
		}
		if entries, _ := os.ReadDir(j.workspace); len(entries) != 1 {
			t.Errorf("the workspace now holds %v", entries)
		}
		return u
	}

	first := run("actions/cache/restore", "actions/cache/save")
	first.want(0, "changed=true", "added=1", "unchanged=0", "errors=0", "warnings=1", "changed-paths-truncated=false")
	for name, value := range first.outputs {
		if value == "" {
			t.Errorf("the output %s is empty", name)
		}
	}
	zip := null + "/terraform-provider-null_3.2.3_linux_amd64.zip"
	wantIn(t, first.outputs["changed-paths"], null+"/index.json\n", zip)
	if all := readFile(t, first.outputs["changed-paths-file"]); all != first.outputs["changed-paths"]+"\n" {
		t.Errorf("changed-paths-file holds %q", all)
	}
	response, err := http.Head(minio.URL + strings.TrimPrefix(location, "s3:/") + "/" + zip)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	first.want(0, fmt.Sprint("added-bytes=", response.ContentLength))
	wantIn(t, first.summary, "1 version (", "<td>3.2.3</td>", "[Acme] &amp; *Sons*", release.Key.ID(), "&lt;b&gt;gone")
	commands := slices.DeleteFunc(strings.Split(first.log, "\n"), func(line string) bool { return !strings.HasPrefix(strings.TrimSpace(line), "::") })
	if diff := cmp.Diff([]string{
		"::warning title=" + null + ",file=a%2C b%3A 100%25 $(touch spliced) `touch spliced`; \"x\" 'y' <i>/mirror.yaml,line=4::" +
			null + ": its registry says: 50%25 <b>gone</b> ::error::forged  # heading",
	}, commands); diff != "" {
		t.Errorf("workflow commands (-want +got):\n%s", diff)
	}

	second := run("actions/cache/restore")
	second.want(0, "changed=false", "added=0", "added-bytes=0", "unchanged=1", "changed-paths=")
	wantIn(t, second.summary, "No change; 1 version is up to date.")
}

const pruned = manifest + "publish: [./site]\nretention: {keep: 0, grace: 0s}\nmin_age: 1d\n"

func wantListed(t *testing.T, j *job, versions ...string) {
	t.Helper()
	var index struct{ Versions map[string]struct{} }
	if err := json.Unmarshal([]byte(readFile(t, filepath.Join(j.workspace, "site", null, "index.json"))), &index); err != nil {
		t.Fatal(err)
	}
	if got := slices.Sorted(maps.Keys(index.Versions)); !slices.Equal(got, versions) {
		t.Errorf("the mirror lists %v, want %v", got, versions)
	}
}

func prunesAfterTheSync(t *testing.T, j *job, registry *testregistry.Registry, binary string) {
	j.write("mirror.yaml", pruned)
	registry.AddVersions(null, "1.0.0")
	j.useBuilt(binary, with{"dry-run": "true", "prune": "true"}).want(0, "changed=true", "added=1", "changed-paths=")
	j.useBuilt(binary, nil).want(0, "added=1")
	registry.AddVersions(null, "2.0.0")
	registry.Add(testregistry.Release{Address: null, Version: "3.0.0", SignedAt: time.Now()})

	j.useBuilt(binary, with{"prune": "true", "max-deletions": "0"}).want(1, "added=1", "deleted=0", "errors=1")
	u := j.useBuilt(binary, with{"prune": "true", "dry-run": "true"})
	u.want(0, "changed=true", "deleted=1")
	wantIn(t, u.summary, "Dry run", "### Would be pruned")
	wantListed(t, j, "1.0.0", "2.0.0")

	u = j.useBuilt(binary, with{"prune": "true"})
	u.want(0, "changed=true", "added=0", "held=1", "deleted=1")
	wantIn(t, u.summary, "### Pruned", "<td>1.0.0</td><td>deleted</td>", "### Held back", "<td>3.0.0</td>")
	wantIn(t, u.outputs["changed-paths"], "terraform-provider-null_1.0.0_linux_amd64.zip")
	wantListed(t, j, "2.0.0")
}

func prunesNothingAfterAnAlarm(t *testing.T, j *job, registry *testregistry.Registry, binary string) {
	j.write("mirror.yaml", pruned)
	for _, version := range []string{"1.0.0", "2.0.0"} {
		registry.AddVersions(null, version)
		j.useBuilt(binary, nil).want(0, "added=1")
	}
	registry.AddVersions(null, "3.0.0")
	registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.WrongBytes()})

	u := j.useBuilt(binary, with{"prune": "true"})
	u.want(3, "exit-code=3", "deleted=0", "delisted=0")
	wantIn(t, u.summary, "**Integrity alarm.**", "nothing was pruned")
	wantIn(t, u.log, "::error title=Integrity alarm%3A "+null+" 3.0.0")
	wantListed(t, j, "1.0.0", "2.0.0")
}

func reportsAFailure(t *testing.T, j *job, registry *testregistry.Registry, binary string) {
	j.write("infra/mirror.yaml", manifest+"  - hashicorp/absent\n")
	registry.AddVersions(null, "1.0.0")
	// A value that looks like a flag is still a folder.
	inputs := with{"manifest": filepath.Join(j.workspace, "infra", "mirror.yaml"), "targets": "site\n--dry-run"}
	u := j.useBuilt(binary, inputs)
	u.want(1, "exit-code=1", "changed=true", "added=1", "errors=1")
	wantIn(t, u.log, ",file=infra/mirror.yaml,line=5::", "%0AFix: ")
	wantIn(t, u.summary, "**Failed.**", "<td>infra/mirror.yaml:5</td>", "correct `source`", "### Added")
	wantIn(t, readFile(t, u.outputs["result-file"]), `"exit_code": 1`, `"stale_paths"`, "hashicorp/absent")
	wantIn(t, readFile(t, filepath.Join(j.workspace, "--dry-run", null, "index.json")), "1.0.0")

	inputs["only"] = "hashicorp/null"
	j.useBuilt(binary, inputs).want(0, "changed=false", "unchanged=1")
}

func reportsACancellation(t *testing.T, j *job, registry *testregistry.Registry, binary string) {
	j.write("mirror.yaml", pruned)
	registry.AddVersions(null, "1.0.0")
	downloading := make(chan struct{})
	registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Times: 1, Effect: testregistry.HoldAfter(10, func() { close(downloading) }, nil)})
	j.cancel = downloading
	u := j.useBuilt(binary, with{"prune": "true"})
	u.want(130, "exit-code=130", "added=0")
	wantIn(t, u.summary, "**Cancelled.**")
}

func checksLockFiles(t *testing.T, j *job, registry *testregistry.Registry, binary string) {
	j.write("mirror.yaml", manifest)
	registry.AddVersions(null, "1.0.0")
	j.useBuilt(binary, with{"targets": "site"}).want(0)
	j.write("envs/prod/main.tf", testenv.RequireProvider("null", "hashicorp/null", "1.0.0"))
	incomplete := "\nprovider \"" + null + "\" {\n  version = \"1.0.0\"\n}\n"
	j.write("envs/prod/.terraform.lock.hcl", incomplete)
	inputs := with{"command": "lock-check", "mirror": "site", "recursive": "true"}

	u := j.useBuilt(binary, inputs)
	u.want(1, "outdated=1", "changed=false")
	wantIn(t, u.log, ",file=envs/prod/.terraform.lock.hcl,line=2::")
	wantIn(t, u.summary, "0 of 1 root module passed.", "<td>envs/prod/.terraform.lock.hcl</td><td>out of date</td>")
	if readFile(t, filepath.Join(j.workspace, "envs/prod/.terraform.lock.hcl")) != incomplete {
		t.Error("the check changed the lock file")
	}

	later := &use{job: j}
	later.script(step{Shell: "bash", Env: with{"BINARY": binary}, Run: `"$BINARY" lock --mirror site envs/prod`})
	later.want(0)
	j.useBuilt(binary, inputs).want(0, "outdated=0", "errors=0")
}

func refusesBadInputs(t *testing.T, j *job, registry *testregistry.Registry, binary string) {
	j.write("mirror.yaml", pruned)
	registry.AddVersions(null, "1.0.0")
	for said, inputs := range map[string]with{
		`sync has no input "dry_run"`:     {"dry_run": "true"},
		`lock-check has no input "prune"`: {"command": "lock-check", "mirror": "site", "prune": "true"},
		"needs the input mirror":          {"command": "lock-check"},
		"write sync or lock-check":        {"command": "sync; touch spliced"},
		"write true or false":             {"dry-run": "yes"},
		"write I/N":                       {"shard": "$(touch spliced)"},
		"do not go together":              {"shard": "1/2", "prune": "true"},
		"write a whole number":            {"max-deletions": "1 --forget x"},
		"must be above zero":              {"connections": "0"},
		"the input manifest has 2 lines":  {"manifest": "mirror.yaml\n::error::forged"},
		"several locations on one line":   {"targets": "none://a/x, none://b/y"},
	} {
		u := j.useBuilt(binary, inputs)
		u.want(2, "exit-code=2", "changed=false", "errors=1")
		wantIn(t, u.log, "::error title=mirrorform::", said)
	}
	if entries, _ := os.ReadDir(j.workspace); len(entries) != 1 {
		t.Errorf("the workspace now holds %v", entries)
	}
}

func takesEveryInput(t *testing.T, j *job, registry *testregistry.Registry, binary string) {
	j.write("mirror.yaml", pruned)
	j.write("code/main.tf", testenv.RequireProvider("null", "hashicorp/null", "1.0.0"))
	release := registry.AddVersions(null, "1.0.0")[0]
	j.write("key.asc", release.Offer[0])
	common := with{"manifest": "mirror.yaml", "ca-file": j.env["SSL_CERT_FILE"], "timeout": "90s", "connections": "2", "cache": "true"}
	delete(j.env, "SSL_CERT_FILE")
	sync := with{
		"command": "Sync", "targets": "site", "only": "hashicorp/*", "shard": "1/1", "strict": "true", "dry-run": "false",
		"repair": "true", "single-writer": "true", "scratch": "1GiB", "prune": "true", "max-deletions": "5",
	}
	lock := with{
		"command": "lock-check", "mirror": "site", "directories": "code", "recursive": "false", "platform": "linux_amd64",
		"client": "terraform", "key": "key.asc",
	}
	maps.Copy(sync, common)
	maps.Copy(lock, common)
	j.useBuilt(binary, sync).want(0, "added=1")
	j.useBuilt(binary, lock).want(1, "outdated=1", "errors=1")
	for name := range readDefinition(t).Inputs {
		if sync[name]+lock[name] == "" {
			t.Errorf("the input %s is not tried", name)
		}
	}
}
