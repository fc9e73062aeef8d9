package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/storetest/fakegcs"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// storeKinds start each kind of store that takes writes. The folder has no server.
var storeKinds = map[string]func(testing.TB) *storetest.Server{
	"folder": nil, "s3": storetest.MinIO, "gs": fakegcs.New, "azblob": storetest.Azurite, "sftp": storetest.SFTP, "davs": storetest.NginxDAV,
}

// emptyStore returns the location of an empty mirror in a store of this kind.
func (w *world) emptyStore(kind string) string {
	w.t.Helper()
	if storeKinds[kind] == nil {
		return w.path("store")
	}
	server := storeKinds[kind](w.t)
	w.setenv(server.Env...)
	if kind == "davs" {
		// The server's environment names its own certificate, in place of the registry's.
		for _, pair := range server.Env {
			if file, ok := strings.CutPrefix(pair, "SSL_CERT_FILE="); ok {
				pem, err := os.ReadFile(file)
				w.must(err)
				w.write("both.pem", string(pem)+string(testregistry.CertPEM()))
				w.setenv("SSL_CERT_FILE=" + w.path("both.pem"))
			}
		}
	}
	return server.Location(w.t)
}

// download copies a mirror into a fresh folder, for the helpers that read one.
func (w *world) download(location string) string {
	w.t.Helper()
	w.must(os.RemoveAll(w.path("downloaded")))
	w.run("publish", "--from", location, "downloaded").exits(0)
	return "downloaded"
}

func TestEveryStoreLivesAWholeLife(t *testing.T) {
	t.Parallel()
	for kind := range storeKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			location := w.emptyStore(kind)
			manifest := func(singleWriter bool) {
				w.manifest(fmt.Sprintf("providers: [{source: acme/demo}]\nretention: {keep: 1, grace: 0s}\npublish: [{url: %q, single_writer: %t}]", location, singleWriter))
			}
			manifest(false)
			first := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0"})
			if kind == "davs" {
				w.run("sync").exits(1).says("single_writer")
				manifest(true)
			}
			if dry := w.run("sync", "--dry-run", "--json").exits(0).transferred(); len(dry.Added) != 1 || len(dry.Targets[0].ChangedPaths) != 0 {
				t.Errorf("a dry run reported %+v", dry)
			}
			w.run("sync").exits(0).says("1.0.0 added")
			w.wantRelease(w.download(location), first)

			second := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.1.0+build.5", Size: 9 << 20})
			w.run("sync").exits(0)
			third := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "2.0.0"})
			w.run("sync").exits(0)
			w.registry.ResetLog()
			if again := w.run("sync", "--json").exits(0).transferred(); again.Changed || w.registry.ZipBytes() > 0 {
				t.Errorf("an unchanged sync changed %v and fetched %d bytes", again.Targets, w.registry.ZipBytes())
			}
			w.run("prune").exits(0).says("acme/demo 1.0.0", "1 deleted")
			w.run("verify", location).exits(0)
			copied := w.download(location)
			w.wantVersions(copied, "acme/demo", second.Version, third.Version)
			w.wantRelease(copied, second)
			w.wantRelease(copied, third)
		})
	}
}

// manyReleases publishes eight versions each of four providers, and writes a manifest for all of them.
func (w *world) manyReleases() (releases []*testregistry.Built) {
	manifest := "providers:\n"
	for _, name := range []string{"acme/a", "acme/b", "acme/c", "acme/d"} {
		manifest += "  - {source: " + name + ", latest: all}\n"
		for minor := range 8 {
			releases = append(releases, w.registry.Add(testregistry.Release{Address: name, Version: fmt.Sprintf("1.%d.0", minor), Size: 20_000}))
		}
	}
	w.manifest(manifest)
	return releases
}

func TestOverlappingProcessesAgree(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"folder", "s3"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			location, releases := w.emptyStore(kind), w.manyReleases()
			// Two want everything, and two want another platform of some versions.
			w.write("other.yaml", strings.NewReplacer("linux_amd64, darwin_arm64", "windows_amd64", "all", "4").Replace(w.read("mirror.yaml")))
			var runs []*running
			for _, manifest := range []string{"mirror.yaml", "other.yaml", "mirror.yaml", "other.yaml"} {
				runs = append(runs, w.start("sync", "-f", manifest, location))
			}
			for _, run := range runs {
				run.wait().exits(0)
			}
			if again := w.run("sync", "--json", location).exits(0).transferred(); again.Changed {
				t.Errorf("the runs left work: %v", again.Targets)
			}
			w.run("verify", location).exits(0)
			copied := w.download(location)
			for _, release := range releases {
				if release.Version < "1.4" {
					w.wantRelease(copied, release)
				} else {
					w.wantRelease(copied, release, "darwin_arm64", "linux_amd64", "windows_amd64")
				}
			}
		})
	}
}

func TestAKilledProcessLosesNothing(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"folder", "s3"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			location, releases := w.emptyStore(kind), w.manyReleases()
			w.run("sync", "--only", "acme/a", location).exits(0)
			// One zip never ends, so each run is still alive when its turn comes to die.
			heal := w.registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Path: "d_1.7.0_linux", Effect: testregistry.StallAfter(100)})
			for _, fetched := range []int{1, 8, 12} {
				run := w.start("sync", location)
				run.until("progress", func() bool {
					return strings.Count(run.stderr.String(), "fetched") >= fetched || w.stalledAlone(run)
				})
				run.signal(os.Kill).wait().exits(-1)
				// Publishing reads and checks every zip that an index or a record lists.
				copied := w.download(location)
				for _, release := range releases {
					if w.exists(providerDir(copied, release.Address) + "/" + release.Version + ".json") {
						w.wantRelease(copied, release)
					}
				}
			}
			heal()
			w.run("sync", location).exits(0)
			w.run("verify", location).exits(0)
			copied := w.download(location)
			for _, release := range releases {
				w.wantRelease(copied, release)
			}
			if entries, _ := os.ReadDir(w.path("store/.mirrorform")); len(entries) > 1 {
				t.Errorf("staged files of killed runs are left: %v", entries)
			}
		})
	}
}

// stalledAlone reports whether a run has fetched the sibling of the zip that never ends.
func (w *world) stalledAlone(run *running) bool {
	return strings.Contains(run.stderr.String(), "fetched acme/d 1.7.0 darwin_arm64")
}

func TestSyncFetchesOnceForSeveralTargets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	bucket := w.emptyStore("s3")
	release := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Size: 50_000})
	w.manifest("providers: [{source: acme/demo}]")
	w.write("in-the-way", "a file where a folder should be")
	result := w.run("sync", "--json", bucket, "one", "two", "in-the-way/mirror").exits(1).transferred()
	if got := w.registry.Count(testregistry.KindZip); got != 2 {
		t.Errorf("%d zip requests for two packages", got)
	}
	if len(result.Problems) != 1 || result.Problems[0].Location != "in-the-way/mirror" {
		t.Errorf("problems: %v", result.Problems)
	}
	for _, root := range []string{"one", "two", w.download(bucket)} {
		w.wantRelease(root, release)
	}
}

func TestShardsSplitASync(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	manifest, shards := "providers:\n", []*running{}
	var want, got []string
	for _, address := range []string{"acme/a", "acme/b"} {
		manifest += "  - {source: " + address + ", latest: all}\n"
		for minor := range 10 {
			want = append(want, address+" "+w.registry.AddVersions(address, fmt.Sprintf("1.%d.0", minor))[0].Version)
		}
	}
	w.manifest(manifest)
	for _, shard := range []string{"1/3", "2/3", "3/3"} {
		shards = append(shards, w.start("sync", "--json", "--shard", shard, "store"))
	}
	for i, shard := range shards {
		added := shard.wait().exits(0).transferred().Added
		if len(added) == 0 {
			t.Errorf("shard %d had nothing to do", i+1)
		}
		for _, a := range added {
			got = append(got, fmt.Sprint("acme/", a.Provider.Type, " ", a.Version))
		}
	}
	if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Errorf("the shards added %v, want each of %v once", got, want)
	}
	before := w.snapshot("store")
	w.run("sync", "store").exits(0).says("20 versions unchanged")
	w.wantUntouched("store", before)
	w.run("sync", "--shard", "0/3", "store").exits(2).says("I from 1 to N")
	w.run("sync", "--only", "acme/typo", "store").exits(2).says("matches no provider")
}
