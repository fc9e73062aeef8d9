package main

import (
	"os"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// exampleScript runs a script in the working directory, where mirrorform is a command.
func exampleScript(w *world, script string) *ran {
	w.t.Helper()
	w.setenv("BINARY=" + w.binary())
	return w.startCommand(w.command(testenv.Tool(w.t, "bash"), "-e", "-c", "mirrorform() { \"$BINARY\" \"$@\"; }\n"+script)).wait()
}

// The Pages workflow's own scripts carry the mirror from one empty runner to the next.
func TestPagesExampleKeepsTheMirrorBetweenRuns(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "git")
	var workflow struct {
		Jobs struct {
			Sync struct {
				Steps []struct {
					Run, Uses string
					Dir       string `yaml:"working-directory"`
				}
			}
		}
	}
	w := newWorld(t)
	w.must(yaml.Unmarshal([]byte(exampleFile(t, "github-pages/workflow.yml")), &workflow))
	w.write("mirror.yaml", exampleFile(t, "github-pages/mirror.yaml"))
	origin := w.path("origin.git")
	exampleScript(w, `git init -q -b main; git add mirror.yaml; git -c user.name=test -c user.email=test@example.com commit -qm manifest
		git clone -q --bare . origin.git`).exits(0)
	w.setenv("ORIGIN=file://" + origin)
	run := func(wantCommits string) {
		t.Helper()
		w.dir = t.TempDir()
		exampleScript(w, `git clone -q --depth 1 "$ORIGIN" .`).exits(0)
		for _, step := range workflow.Jobs.Sync.Steps {
			if strings.HasPrefix(step.Uses, "./") {
				step.Run = "mirrorform sync; mirrorform prune"
			}
			exampleScript(w, "cd ./"+step.Dir+"\n"+step.Run).exits(0)
		}
		if got := exampleScript(w, `git -C "${ORIGIN#file://}" rev-list --count mirror`).exits(0).stdout; got != wantCommits+"\n" {
			t.Errorf("the branch has %q commits, want %s", got, wantCommits)
		}
	}

	w.registry.AddVersions("hashicorp/local", "1.0.0")
	w.registry.AddVersions("hashicorp/random", "1.0.0")
	first := w.registry.AddVersions("hashicorp/null", "1.0.0")[0]
	run("1")
	w.registry.Remove("hashicorp/null", "1.0.0")
	w.registry.AddVersions("hashicorp/null", "2.0.0")
	run("2")
	w.registry.ResetLog()
	run("2")
	w.wantVersions("site", "hashicorp/null", "1.0.0", "2.0.0")
	w.wantRelease("site", first)
	if w.registry.ZipBytes() > 0 {
		t.Error("an unchanged run fetched a zip")
	}
	exampleScript(w, "git -C site ls-files").exits(0).says("index.json").omits("mirror.yaml", ".mirrorform/")
}

func TestGitLabExamplePrunesUnlessThereIsAnAlarm(t *testing.T) {
	t.Parallel()
	var pipeline map[string]struct{ Script []string }
	w := newWorld(t)
	w.must(yaml.Unmarshal([]byte(exampleFile(t, "gitlab/.gitlab-ci.yml")), &pipeline))
	lines := pipeline["provider-mirror"].Script
	if !strings.HasPrefix(lines[0], "go build ") {
		t.Fatalf("the job should start with the build, which this test leaves out: %q", lines)
	}
	script := strings.Join(lines[1:], "\n")
	w.setenv("AWS_WEB_IDENTITY_TOKEN_FILE=" + os.DevNull)
	w.manifest("providers: [hashicorp/null, hashicorp/late]\npublish: [site]\nretention: {keep: 0, grace: 0s}")

	for _, version := range []string{"1.0.0", "2.0.0"} {
		w.registry.AddVersions("hashicorp/null", version)
		exampleScript(w, script).exits(1)
		w.wantVersions("site", "hashicorp/null", version)
	}
	w.registry.AddVersions("hashicorp/null", "3.0.0")
	w.registry.AddVersions("hashicorp/late", "1.0.0")
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Path: "late", Effect: testregistry.WrongBytes()})
	exampleScript(w, script).exits(3)
	w.wantVersions("site", "hashicorp/null", "2.0.0", "3.0.0")
	w.registry.Heal()
	exampleScript(w, script).exits(0)
	w.wantVersions("site", "hashicorp/null", "3.0.0")
}
