// Package testenv finds the programs and data that tests take from outside the checkout, and runs
// real clients cut off from the developer's own configuration. Only tests and benchmarks import it.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Tool returns the path of a program on PATH. Without it the test is skipped, or fails when
// MIRRORFORM_REQUIRE_TOOLS=1.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		missing(t, name+" is not on PATH")
	}
	return path
}

func missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("MIRRORFORM_REQUIRE_TOOLS") == "1" {
		t.Fatalf("%s, and MIRRORFORM_REQUIRE_TOOLS=1", what)
	}
	t.Skip(what)
}

// SharedData returns the path of rel, written with slashes, under MIRRORFORM_SHARED_DATA: real
// keys, signatures and lock files that are not ours to redistribute. The test is skipped when the
// variable is unset.
func SharedData(t testing.TB, rel string) string {
	t.Helper()
	root := os.Getenv("MIRRORFORM_SHARED_DATA")
	if root == "" {
		// .ci/run tells this skip from all others by its text.
		t.Skip("MIRRORFORM_SHARED_DATA is not set")
	}
	path := filepath.Join(root, filepath.FromSlash(rel))
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("shared data: %v", err)
	}
	return path
}

// ReadSharedData returns the content of the file that [SharedData] finds.
func ReadSharedData(t testing.TB, rel string) []byte {
	t.Helper()
	data, err := os.ReadFile(SharedData(t, rel))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Platform is the os_arch for which clients on this machine install providers.
const Platform = runtime.GOOS + "_" + runtime.GOARCH

// Provider is a real provider's executable, built for [Platform].
type Provider struct {
	Type    string
	Version string
	Path    string
}

// RealProvider finds hashicorp/TYPE in the unpacked plugin tree that MIRRORFORM_TEST_PLUGINS
// names. Its absence is treated as that of a [Tool].
func RealProvider(t testing.TB, providerType string) Provider {
	t.Helper()
	root := os.Getenv("MIRRORFORM_TEST_PLUGINS")
	if root == "" {
		missing(t, "MIRRORFORM_TEST_PLUGINS is not set")
	}
	found, err := filepath.Glob(filepath.Join(root, "registry.terraform.io", "hashicorp", providerType,
		"*", Platform, "terraform-provider-"+providerType+"*"))
	if err != nil || len(found) == 0 {
		missing(t, "hashicorp/"+providerType+" is not under "+root)
	}
	versionDir := filepath.Dir(filepath.Dir(found[0]))
	return Provider{Type: providerType, Version: filepath.Base(versionDir), Path: found[0]}
}

// WriteFile writes a file, and the folders above it, or fails the test. It returns path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}
