// Package packaging_test installs mirrorform in the ways that docs/install.md gives.
package packaging_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/mirrorform/mirrorform/internal/testenv"
)

const checkout = "../.."

// machine runs commands with an empty home and Go's caches.
type machine struct {
	t   *testing.T
	env []string
}

func (m machine) try(dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(m.t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, m.env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (m machine) run(dir, program string, args ...string) string {
	m.t.Helper()
	out, err := m.try(dir, program, args...)
	if err != nil {
		m.t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return out
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func TestGoReleaserAcceptsItsConfiguration(t *testing.T) {
	t.Parallel()
	// The check wants a repository with a remote, which a checkout need not have.
	m, dir := machine{t, testenv.Environ(t.TempDir())}, t.TempDir()
	goreleaser, git := testenv.Tool(t, "goreleaser"), testenv.Tool(t, "git")
	testenv.WriteFile(t, filepath.Join(dir, ".goreleaser.yaml"), read(t, checkout, ".goreleaser.yaml"))
	m.run(dir, git, "init", "--quiet")
	m.run(dir, git, "remote", "add", "origin", "/srv/mirrorform")
	m.run(dir, goreleaser, "check")
}

func TestImageIsBuiltFromEverySourceFolder(t *testing.T) {
	t.Parallel()
	m, ignored := machine{t, testenv.GoEnviron(t)}, read(t, checkout, ".dockerignore")
	packages := m.run(checkout, "go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}", "./cmd/mirrorform")
	for _, path := range strings.Fields(packages) {
		if top := strings.Split(path, "/")[3]; !strings.Contains(ignored, "\n!"+top+"\n") {
			t.Errorf(".dockerignore hides %s", path)
		}
	}
	minor := regexp.MustCompile(`(?m)^go (1\.\d+)`).FindStringSubmatch(read(t, checkout, "go.mod"))[1]
	for _, file := range []string{"Dockerfile", "examples/gitlab/.gitlab-ci.yml"} {
		if !strings.Contains(read(t, checkout, file), " golang:"+minor) {
			t.Errorf("%s does not build with Go %s", file, minor)
		}
	}
}

// TestInstall works on the last commit, as that is what a user gets.
func TestInstall(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("the commands here are those for Unix")
	}
	root, err := filepath.Abs(checkout)
	must(t, err)
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		t.Skip("this is not a git checkout")
	}
	git, clone, bin := testenv.Tool(t, "git"), t.TempDir(), t.TempDir()
	m := machine{t, append(testenv.GoEnviron(t), "GOBIN="+bin)}
	// With an empty home, git would refuse a checkout that another user owns.
	testenv.WriteFile(t, filepath.Join(bin, "gitconfig"), "[safe]\n\tdirectory = "+filepath.Join(root, ".git")+"\n")
	m.env = append(m.env, "GIT_CONFIG_GLOBAL="+filepath.Join(bin, "gitconfig"))
	m.run(clone, git, "clone", "--quiet", "--depth", "1", "file://"+root, ".")

	t.Run("from a git URL", func(t *testing.T) {
		m := machine{t, m.env}
		m.run(clone, "go", "install", "./cmd/mirrorform")
		binary, elsewhere := filepath.Join(bin, "mirrorform"), t.TempDir()
		if said := m.run(elsewhere, binary, "--version"); !strings.Contains(said, " version v") {
			t.Errorf("the binary does not know its commit: %s", said)
		}
		must(t, os.CopyFS(filepath.Join(elsewhere, "examples", "offline"), os.DirFS(filepath.Join(clone, "examples", "offline"))))
		runOfflineExample(t, elsewhere, binary)
		runPreCommitHook(t, elsewhere, binary)
	})
	t.Run("from an archive", func(t *testing.T) {
		m := machine{t, m.env}
		goreleaser, tar, elsewhere := testenv.Tool(t, "goreleaser"), testenv.Tool(t, "tar"), t.TempDir()
		m.run(clone, goreleaser, "release", "--snapshot", "--config", hostOnlyConfig(t))
		archives, err := filepath.Glob(filepath.Join(clone, "dist", "mirrorform_*_"+testenv.Platform+".tar.gz"))
		if err != nil || len(archives) != 1 {
			t.Fatalf("the archives are %v: %v", archives, err)
		}
		name := filepath.Base(archives[0])
		version := strings.Split(name, "_")[1]
		sums := read(t, clone, "dist", "mirrorform_"+version+"_SHA256SUMS")
		if want := fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, archives[0]))), name); sums != want {
			t.Errorf("the checksums are %q, want %q", sums, want)
		}
		m.run(elsewhere, tar, "-xzf", archives[0])
		must(t, os.RemoveAll(filepath.Join(clone, "examples")))
		binary := filepath.Join(elsewhere, "mirrorform")
		if said := m.run(elsewhere, binary, "--version"); !strings.Contains(said, version) {
			t.Errorf("want version %s, got %s", version, said)
		}
		runOfflineExample(t, elsewhere, binary)
	})
}

// hostOnlyConfig is .goreleaser.yaml for this platform alone, and without the two
// settings that would make Go compile every library again.
func hostOnlyConfig(t *testing.T) string {
	config := read(t, checkout, ".goreleaser.yaml")
	for shipped, cheap := range map[string]string{
		"goos: [linux, darwin, windows]": "goos: [" + runtime.GOOS + "]", "goarch: [amd64, arm64]": "goarch: [" + runtime.GOARCH + "]",
		"env: [CGO_ENABLED=0]": "env: []", "flags: [-trimpath]": "flags: []",
	} {
		if !strings.Contains(config, shipped) {
			t.Fatalf(".goreleaser.yaml should have %q", shipped)
		}
		config = strings.Replace(config, shipped, cheap, 1)
	}
	return testenv.WriteFile(t, filepath.Join(t.TempDir(), "goreleaser.yaml"), config)
}

// runOfflineExample leaves its mirror in dir/mirror.
func runOfflineExample(t *testing.T, dir, binary string) {
	t.Helper()
	m := machine{t, testenv.Environ(t.TempDir())}
	said := m.run(dir, binary, "generate", "-f", "examples/offline/mirror.yaml", "-o", "mirror")
	zips, err := filepath.Glob(filepath.Join(dir, "mirror", "*", "*", "*", "*.zip"))
	if !strings.Contains(said, "signed by") || strings.Contains(said, "UNSIGNED") || len(zips) == 0 {
		t.Fatalf("want signed zips, got %v (%v) and:\n%s", zips, err, said)
	}
}

// runPreCommitHook runs the hook's command as pre-commit does, against dir/mirror.
func runPreCommitHook(t *testing.T, dir, binary string) {
	var hooks []struct{ Entry, Files string }
	must(t, yaml.Unmarshal([]byte(read(t, checkout, ".pre-commit-hooks.yaml")), &hooks))
	for name, want := range map[string]bool{
		"main.tf": true, "a/main.tofu": true, "a/main.tf.json": true, ".terraform.lock.hcl": true, "a/terragrunt.hcl": true, "a.tfvars": false,
	} {
		if regexp.MustCompile(hooks[0].Files).MatchString(name) != want {
			t.Errorf("does %s set off the hook? want %t", name, want)
		}
	}
	indexes, err := filepath.Glob(filepath.Join(dir, "mirror", "*", "*", "*", "index.json"))
	must(t, err)
	address := strings.TrimPrefix(filepath.Dir(indexes[0]), filepath.Join(dir, "mirror")+"/")
	testenv.WriteFile(t, filepath.Join(dir, "envs", "prod", "main.tf"), testenv.RequireProvider("sample", address, ">= 0"))
	m, args := machine{t, testenv.Environ(t.TempDir())}, append(strings.Fields(hooks[0].Entry)[1:], "--mirror", "mirror")
	if said, err := m.try(dir, binary, args...); err == nil || !strings.Contains(said, "envs/prod/.terraform.lock.hcl") {
		t.Errorf("the hook passes a module with no lock file: %v\n%s", err, said)
	}
	m.run(dir, binary, "lock", "--mirror", "mirror", "envs/prod")
	m.run(dir, binary, args...)
}
