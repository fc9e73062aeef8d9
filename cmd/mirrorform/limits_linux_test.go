package main

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// runCapped runs mirrorform with its writable memory and the size of its files capped.
func (w *world) runCapped(args ...string) *ran {
	w.t.Helper()
	// The race detector maps several times what the program uses.
	kibibytes := 512 << 10
	if raceDetector() {
		kibibytes *= 4
	}
	script := fmt.Sprintf(`ulimit -d %d && ulimit -f 200000 && exec "$0" "$@"`, kibibytes)
	w.setenv("GOMAXPROCS=2")
	return w.startCommand(w.command("/bin/sh", append([]string{"-c", script, w.binary()}, args...)...)).wait()
}

func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestEndlessRepliesAreRefusedAtTheirLimit(t *testing.T) {
	t.Parallel()
	for kind, limit := range map[testregistry.Kind]string{
		testregistry.KindVersions: "32 MiB", testregistry.KindDocument: "32 MiB", testregistry.KindSums: "1 MiB", testregistry.KindSignature: "1 MiB",
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			w, _ := demoWorld(t, nil)
			w.registry.Inject(testregistry.Fault{Kind: kind, Effect: testregistry.Endless("application/json", "{")})
			w.runCapped("generate").exits(1).says("limit of " + limit)
			if n := w.registry.Count(kind); n > 3 {
				t.Errorf("it was asked for %d times", n)
			}
		})
	}
}

func TestManyEndlessRepliesDoNotAddUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, providers := w.manyProviders(24)
	w.manifest(providers)
	w.registry.Inject(testregistry.Fault{Effect: testregistry.Endless("application/json", "{")})
	w.runCapped("generate").exits(1).says("limit of 32 MiB")
}

func TestHugeLocalFilesAreRefusedUnread(t *testing.T) {
	t.Parallel()
	const dir = "folder/registry.terraform.io/acme/demo/terraform-provider-demo_1.0.0_"
	for file, c := range map[string]struct {
		code  int
		limit string
	}{
		"mirror.yaml": {2, "4 MiB"}, "key.asc": {2, "1 MiB"}, dir + "SHA256SUMS": {1, "1 MiB"}, dir + "SHA256SUMS.sig": {1, "1 MiB"}, dir + "linux_amd64.zip": {1, "4 GiB"},
	} {
		t.Run(lastElement(file), func(t *testing.T) {
			t.Parallel()
			w, demo := demoWorld(t, nil)
			w.must(demo.WriteSigned(w.path("folder")))
			w.write("key.asc", demo.Key.Armor)
			w.chain("keys: [key.asc]", "filesystem_mirror: folder")
			w.must(os.Truncate(w.path(file), 5<<30))
			w.runCapped("generate").exits(c.code).says(c.limit)
		})
	}
}

func TestHugeKeysAndZipsFromARegistryAreRefused(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, func(r *testregistry.Release) {
		r.Offer = []string{testregistry.DefaultKey().Armor + strings.Repeat(" ", 2<<20)}
	})
	w.runCapped("generate").exits(1).says("1 MiB")

	w.registry.AddVersions(acmeDemo, "1.0.0")
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Effect: func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		reply.Header().Set("Content-Length", fmt.Sprint(int64(5<<30)))
		testregistry.Endless("application/zip", "PK\x03\x04")(reply, r, next)
	}})
	w.runCapped("generate").exits(1).says("4 GiB")
}

func TestZipBombsAreRefusedUnopened(t *testing.T) {
	t.Parallel()
	for limit, c := range map[string]struct {
		entries int
		size    uint64
	}{"100,000": {100_001, 0}, "16 GiB": {17, 1 << 30}} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			var data bytes.Buffer
			archive := zip.NewWriter(&data)
			for i := range c.entries {
				if _, err := archive.CreateRaw(&zip.FileHeader{Name: fmt.Sprint("terraform-provider-demo_", i), UncompressedSize64: c.size}); err != nil {
					t.Fatal(err)
				}
			}
			if err := archive.Close(); err != nil {
				t.Fatal(err)
			}
			w, _ := demoWorld(t, func(r *testregistry.Release) {
				r.Zips = map[string]*testregistry.Zip{"linux_amd64": testregistry.ZipBytes(data.Bytes())}
			})
			if r := w.runCapped("generate").says(limit); r.code != 1 && r.code != 3 {
				t.Errorf("exit %d: %s", r.code, r)
			}
			w.wantVersions("mirror", acmeDemo)
		})
	}
}

func TestADenseReplyWithinTheSizeLimitIsRefused(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, nil)
	dense := `{"versions":[` + strings.Repeat("{},", 10_000_000) + `{}]}`
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindVersions, Effect: testregistry.Reply("application/json", []byte(dense))})
	w.runCapped("generate").exits(1).says("limit of 1,000,000")
}
