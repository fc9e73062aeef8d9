package main

import (
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

func TestClientsInstallFromAPublishedBucket(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w, minio, null := newWorld(t), storetest.MinIO(t), testenv.RealProvider(t, "null")
		w.setenv(minio.Env...)
		executable, err := os.ReadFile(null.Path)
		w.must(err)
		zip := testregistry.MakeZip(testregistry.Entry{Name: filepath.Base(null.Path), Body: executable, Stored: true})
		// Clients send the "+" unescaped, which S3 and MinIO read differently.
		version := null.Version + "+mirror.1"
		w.registry.Add(testregistry.Release{Address: kind.Registry + "/hashicorp/null", Version: version, Zips: map[string]*testregistry.Zip{testenv.Platform: zip}})
		location := minio.Location(t)
		w.write("mirror.yaml", fmt.Sprintf("registries: [%s]\nplatforms: [%s]\nproviders: [{source: hashicorp/null}]\npublish: [%s]\n", kind.Registry, testenv.Platform, location))
		w.run("generate").exits(0)
		w.registry.Stop()
		w.run("publish").exits(0)

		origin, err := url.Parse(minio.URL + strings.TrimPrefix(location, "s3:/"))
		w.must(err)
		front, err := testregistry.Serve(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(origin) }}, testregistry.Options{})
		w.must(err)
		defer front.Stop()
		client := testenv.NewClient(t, kind, testenv.NetworkMirrorConfig(front.URL()), w.certFile)
		client.WriteFile("main.tf", testenv.RequireProvider("null", "hashicorp/null", version)+`resource "null_resource" "it" {}`)
		client.Run("init")
		if out := client.Run("apply", "-auto-approve"); !strings.Contains(out, "1 added") {
			t.Errorf("apply: %s", out)
		}
	})
}

func TestBucketFaultsAreNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	location := w.emptyStore("s3")
	w.registry.AddVersions("acme/demo", "1.0.0")
	w.manifest("providers: [{source: acme/demo}]")
	w.run("sync", "s3://no-such-bucket/providers").exits(1).says("no-such-bucket", "does not exist")
	w.setenv("AWS_SECRET_ACCESS_KEY=not-the-secret")
	w.run("sync", location).exits(1).says("credentials").omits("not-the-secret")
	if w.registry.ZipBytes() > 0 {
		t.Error("zips were fetched for a bucket that cannot take them")
	}
	w.run("sync", "https://127.0.0.1:1/").exits(2).says("read-only")
	w.run("sync").exits(2).says("no target")
}

func TestCloudFrontIsToldJustTheChangedPaths(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	location, told := w.emptyStore("s3"), make(chan []string, 10)
	cdn := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		var batch struct {
			Paths []string `xml:"Paths>Items>Path"`
		}
		if err := xml.NewDecoder(r.Body).Decode(&batch); err != nil {
			t.Error(err)
		}
		told <- batch.Paths
		reply.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(reply, "<Invalidation><Id>I1</Id></Invalidation>")
	}))
	defer cdn.Close()
	w.setenv("AWS_ENDPOINT_URL_CLOUDFRONT=" + cdn.URL)
	w.registry.AddVersions("acme/demo", "1.0.0")
	w.registry.AddVersions("acme/still", "1.0.0")
	w.manifest("site: false\nproviders: [{source: acme/demo}, {source: acme/still}]\npublish: [{url: " + location + ", cloudfront: E123}]")
	w.run("sync").exits(0)
	<-told

	w.registry.AddVersions("acme/demo", "1.1.0")
	target := w.run("sync", "--json").exits(0).transferred().Targets[0]
	const dir = "registry.terraform.io/acme/demo/"
	want := []string{dir + "1.1.0.json", dir + "index.json", dir + "mirrorform.json"}
	if !slices.Equal(target.StalePaths, want) || len(target.ChangedPaths) != len(want)+4 || !slices.Equal(target.Invalidations, []string{"I1"}) {
		t.Errorf("--json gave %+v, want the stale paths %v", target, want)
	}
	if got := <-told; strings.Join(got, " ") != "/providers/"+strings.Join(want, " /providers/") {
		t.Errorf("CloudFront was told %v", got)
	}
	if w.run("sync").exits(0); len(told) > 0 {
		t.Errorf("an unchanged sync invalidated %v", <-told)
	}
}

func TestScratchDiskStaysWithinItsBudget(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("scratch files have no names, and only Linux shows them")
	}
	w := newWorld(t)
	location := w.emptyStore("s3")
	const each, budget = 1 << 20, 3<<20 + 1<<19
	for minor := range 12 {
		w.registry.Add(testregistry.Release{Address: "acme/demo", Version: fmt.Sprintf("1.%d.0", minor), Size: each})
	}
	w.registry.Set(testregistry.Options{Rate: 20e6})
	w.manifest("providers: [{source: acme/demo, latest: all}]")
	run, peak := w.start("sync", "--scratch", "3.5MiB", "--connections", "8", location), int64(0)
	for ended := false; !ended; {
		peak = max(peak, min(scratchInUse(run), scratchInUse(run)))
		select {
		case <-run.ended:
			ended = true
		case <-time.After(2 * time.Millisecond):
		}
	}
	run.wait().exits(0).says("12 versions")
	if peak < each/2 || peak > budget {
		t.Errorf("scratch peaked at %d bytes, with a budget of %d", peak, budget)
	}
	// One package may be larger than the whole budget.
	big := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "2.0.0", Size: each})
	w.run("sync", "--scratch", "100kB", "--connections", "1", location).exits(0)
	w.wantRelease(w.download(location), big)
}

// scratchInUse adds up the scratch files that a run has open. A reading is not
// atomic, so callers take the smaller of two.
func scratchInUse(run *running) (total int64) {
	open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", run.cmd.Process.Pid))
	for _, fd := range open {
		name, _ := os.Readlink(fd)
		if info, err := os.Stat(fd); err == nil && strings.Contains(name, "/mirrorform-") && strings.HasSuffix(name, "(deleted)") {
			total += info.Size()
		}
	}
	return total
}

// A limit on file size fails a write midway, as a full disk does, and needs no privilege.
func TestADiskThatTakesNoMoreLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0"})
	w.manifest("providers: [{source: acme/demo}, {source: acme/small}]")
	w.run("generate", "--only", "acme/demo").exits(0)
	big := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "2.0.0", Size: 2 << 20})
	small := w.registry.Add(testregistry.Release{Address: "acme/small", Version: "1.0.0"})
	w.startCommand(w.command(testenv.Tool(t, "sh"), "-c", `ulimit -f 512; exec "$0" generate`, w.binary())).wait().exits(1).says("file too large")
	w.wantVersions("mirror", "acme/demo", "1.0.0")
	w.wantRelease("mirror", old)
	w.wantRelease("mirror", small)
	w.run("generate").exits(0)
	w.wantRelease("mirror", big)
}
