// Package examples_test checks the examples' files. Tests in cmd/mirrorform run them.
package examples_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"gopkg.in/yaml.v3"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/testenv"
)

// actionPath is where the workflows expect a copy of this repository.
const actionPath = "./.github/actions/mirrorform"

func find(t *testing.T, pattern string) []string {
	t.Helper()
	files, err := doublestar.FilepathGlob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return files
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func readYAML[T any](t *testing.T, name string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(read(t, name)), &value); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

func runTool(t *testing.T, dir, tool string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, tool), args...)
	cmd.Dir, cmd.Env = dir, testenv.Environ(t.TempDir())
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", tool, err, out)
	}
}

// Manifests end in .yaml, and the files of CI systems in .yml.
func TestEveryManifestLoads(t *testing.T) {
	t.Parallel()
	for _, file := range find(t, "**/*.yaml") {
		if _, err := config.Load(file); err != nil {
			t.Error(err)
		}
	}
}

func TestWorkflowsGiveOnlyTheActionsInputs(t *testing.T) {
	t.Parallel()
	inputs := readYAML[struct{ Inputs map[string]struct{} }](t, "../action.yml").Inputs
	type step struct {
		Uses string
		With map[string]string
	}
	for _, file := range find(t, "*/workflow.yml") {
		var ours []step
		for _, job := range readYAML[struct {
			Jobs map[string]struct{ Steps []step }
		}](t, file).Jobs {
			ours = append(ours, slices.DeleteFunc(job.Steps, func(s step) bool { return s.Uses != actionPath })...)
		}
		if len(ours) != 1 {
			t.Fatalf("%s uses %s %d times", file, actionPath, len(ours))
		}
		for name := range maps.Keys(ours[0].With) {
			if _, known := inputs[name]; !known {
				t.Errorf("%s: action.yml has no input %s", file, name)
			}
		}
		if ours[0].With["prune"] == "true" {
			if m, err := config.Load(filepath.Join(filepath.Dir(file), "mirror.yaml")); err != nil || m.Retention == nil || len(m.Publish) == 0 {
				t.Errorf("%s needs a manifest with publish and retention beside it: %v", file, err)
			}
		}
	}
}

// In a repository laid out as a user's is, actionlint reads action.yml too.
func TestWorkflowsPassActionlint(t *testing.T) {
	t.Parallel()
	repository := t.TempDir()
	testenv.WriteFile(t, filepath.Join(repository, ".git", "HEAD"), "")
	testenv.WriteFile(t, filepath.Join(repository, actionPath, "action.yml"), read(t, "../action.yml"))
	for _, file := range find(t, "*/workflow.yml") {
		testenv.WriteFile(t, filepath.Join(repository, ".github", "workflows", filepath.Dir(file)+".yml"), read(t, file))
	}
	runTool(t, repository, "actionlint")
}

func TestTerraformIsFormatted(t *testing.T) {
	t.Parallel()
	runTool(t, "terraform-aws", "terraform", "fmt", "-check", "-diff", "-no-color")
}

func TestReadmeListsEveryExample(t *testing.T) {
	t.Parallel()
	readme := read(t, "README.md")
	for _, name := range find(t, "*") {
		// A run of mirror.yaml leaves the folder mirror.
		if !slices.Contains([]string{"README.md", "examples_test.go", "mirror"}, name) && !strings.Contains(readme, "]("+name) {
			t.Errorf("README.md has no link to %s", name)
		}
	}
}
