package main

import (
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

func TestABrokenNewestReleaseStillLeavesAUsableMirror(t *testing.T) {
	t.Parallel()
	gone := testregistry.Status(404)
	for name, fault := range map[string]testregistry.Fault{
		"all files gone":           {Path: "terraform-provider-demo_2.0.0", Effect: gone},
		"all documents gone":       {Path: "/2.0.0/download/", Effect: gone},
		"one zip gone":             {Path: "2.0.0_darwin_arm64.zip", Effect: gone},
		"one listed document gone": {Path: "/2.0.0/download/darwin", Effect: gone},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, old := demoWorld(t, nil)
			newest := w.registry.AddVersions(acmeDemo, "2.0.0")[0]
			w.registry.Inject(fault)
			w.run("generate").exits(1).says("2.0.0", "404", `exclude: ["2.0.0"]`).omits("never built")
			w.wantVersions("mirror", acmeDemo, "1.0.0")
			w.wantRelease("mirror", old)

			w.chain(`exclude: ["2.0.0"]`, "direct")
			w.run("generate").exits(0)

			w.registry.Heal()
			w.chain("latest: 1", "direct")
			w.run("generate").exits(0)
			w.wantRelease("mirror", newest)
		})
	}
}

func TestAPlatformNeverBuiltIsAWarning(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, func(r *testregistry.Release) { r.Platforms = []string{"linux_amd64"} })
	w.run("generate").exits(0).says("warning", "darwin_arm64", "never built")
	w.wantRelease("mirror", demo, "linux_amd64")
	before := w.snapshot("mirror")
	w.run("generate", "--strict").exits(1).says("darwin_arm64", "`platforms`")
	w.wantUntouched("mirror", before)
}

func TestOddNamesAndVersions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	releases := w.registry.AddVersions("Acme/Demo", "1.0.0", "1.1.0+meta.1", "2.0.0-RC1")
	w.registry.AddVersions("Acme/Demo", "nightly", "99999999999999999999.0.0", "../../1.0.0")
	releases = append(releases, w.registry.Add(testregistry.Release{Address: acmeDemo, Version: "0.9.0", FileName: func(platform string) string {
		return "demo-" + strings.ReplaceAll(platform, "_", "-") + ".zip"
	}}))
	w.manifest("providers: [{source: ACME/demo, versions: [2.0.0-RC1, '>= 0.1'], latest: all}]")
	w.run("generate").exits(0).says("nightly")
	w.wantVersions("mirror", acmeDemo, "0.9.0", "1.0.0", "1.1.0+meta.1", "2.0.0-RC1")
	for _, release := range releases {
		w.wantRelease("mirror", release)
	}
	before := w.snapshot("mirror")
	w.run("generate").exits(0)
	w.wantUntouched("mirror", before)
}

func TestRegistryWarningsAreShownAsText(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, func(r *testregistry.Release) { r.Key = testregistry.NewKey("Eve\x1b[2J") })
	w.registry.Warn(acmeDemo, "Moved to acme/next.\x1b[31m\n::error::forged")
	w.run("generate").exits(0).says("Moved to acme/next.").omits("\x1b", "\n::")
}

func TestASignedZipThatIsNoProviderIsRefused(t *testing.T) {
	t.Parallel()
	program := testregistry.Entry{Name: "terraform-provider-demo"}
	for says, zips := range map[string][]*testregistry.Zip{
		"terraform-provider-demo": {
			testregistry.MakeZip(testregistry.Entry{Name: "README.md"}),
			testregistry.MakeZip(testregistry.Entry{Name: "bin/terraform-provider-demo"}),
			testregistry.MakeZip(testregistry.Entry{Name: "terraform-provider-demo2"}),
		},
		"escape": {
			testregistry.MakeZip(program, testregistry.Entry{Name: "../outside"}),
			testregistry.MakeZip(program, testregistry.Entry{Name: `..\outside`}),
		},
		"zip": {testregistry.ZipBytes([]byte("no archive at all")), testregistry.ZipBytes(nil)},
	} {
		for _, zip := range zips {
			t.Run(says, func(t *testing.T) {
				t.Parallel()
				w, _ := demoWorld(t, func(r *testregistry.Release) { r.Zips = map[string]*testregistry.Zip{"linux_amd64": zip} })
				if r := w.run("generate").says(says, "fix:"); r.code != 1 && r.code != 3 {
					t.Errorf("exit %d: %s", r.code, r)
				}
				w.wantVersions("mirror", acmeDemo)
			})
		}
	}
}
