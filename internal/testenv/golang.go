package testenv

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// GoEnviron is [Environ] for a child that runs the go command. Its home is empty,
// but it builds from this machine's caches, and never downloads.
func GoEnviron(t testing.TB) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE", "GOMODCACHE", "CGO_ENABLED").Output()
	if err != nil {
		t.Fatal(err)
	}
	values, home := strings.Split(string(out), "\n"), t.TempDir()
	// With telemetry on, go leaves a process behind that writes to the home.
	config := map[string]string{"darwin": "Library/Application Support", "windows": "."}[runtime.GOOS]
	if config == "" {
		config = ".config"
	}
	WriteFile(t, filepath.Join(home, config, "go", "telemetry", "mode"), "off")
	return append(Environ(home), "GOCACHE="+values[0], "GOMODCACHE="+values[1], "CGO_ENABLED="+values[2], "GOPROXY=off", "GOTOOLCHAIN=local")
}
