package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

func withSize(size int) func(*testregistry.Release) {
	return func(r *testregistry.Release) { r.Size = size }
}

func TestPassingFaultsAreRiddenOut(t *testing.T) {
	t.Parallel()
	for name, effect := range map[string]testregistry.Effect{
		"429": testregistry.Throttle(0), "403": testregistry.Status(403), "500": testregistry.Status(500), "503": testregistry.Status(503),
		"dropped": testregistry.Drop(), "cut": testregistry.CutAfter(20), "page": testregistry.HTMLPage(), "no length": testregistry.NoContentLength(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, demo := demoWorld(t, withSize(10_000))
			for _, kind := range []testregistry.Kind{testregistry.KindVersions, testregistry.KindDocument, testregistry.KindSums, testregistry.KindSignature, testregistry.KindZip} {
				w.registry.Inject(testregistry.Fault{Kind: kind, Times: 1, Effect: effect})
			}
			w.run("generate").exits(0).omits("warning")
			w.wantRelease("mirror", demo)
		})
	}
}

func TestServersOfEveryHabit(t *testing.T) {
	t.Parallel()
	always := func(effect testregistry.Effect) testregistry.Fault {
		return testregistry.Fault{Kind: testregistry.KindZip, Effect: effect}
	}
	for name, c := range map[string]struct {
		options testregistry.Options
		fault   testregistry.Fault
	}{
		"relative URLs":         {options: testregistry.Options{RelativeURLs: true}},
		"redirects":             {options: testregistry.Options{Redirect: true, HTTP1: true}},
		"no ranges":             {options: testregistry.Options{NoRanges: true}},
		"no length":             {testregistry.Options{}, always(testregistry.NoContentLength())},
		"no ranges, no length":  {testregistry.Options{NoRanges: true}, always(testregistry.NoContentLength())},
		"no ranges, cut once":   {testregistry.Options{NoRanges: true}, testregistry.Fault{Kind: testregistry.KindZip, Times: 1, Effect: testregistry.CutAfter(1 << 20)}},
		"cut every 3 MiB":       {testregistry.Options{}, always(testregistry.CutAfter(3 << 20))},
		"an expired redirect":   {testregistry.Options{Redirect: true}, testregistry.Fault{Kind: testregistry.KindRedirect, Path: ".zip", Times: 1, Effect: testregistry.ExpiredLink()}},
		"a link expires midway": {testregistry.Options{Redirect: true}, testregistry.Fault{Kind: testregistry.KindZip, Skip: 1, Times: 1, Effect: testregistry.Status(403)}},
		"an expired document":   {testregistry.Options{SignedURLs: true}, testregistry.Fault{Kind: testregistry.KindDocument, Times: 1, Effect: testregistry.ExpiredLink()}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// It is large enough to be fetched in parts.
			zip := testregistry.MakeZip(testregistry.Entry{Name: "terraform-provider-demo", Body: slices.Repeat([]byte("0123456789abcdefg"), 1<<20), Stored: true})
			w, demo := demoWorld(t, func(r *testregistry.Release) { r.Zips = map[string]*testregistry.Zip{"linux_amd64": zip} })
			w.registry.Set(c.options)
			if c.fault.Effect != nil {
				w.registry.Inject(c.fault)
			}
			w.chain("platforms: [linux_amd64]", "direct")
			w.run("generate").exits(0)
			w.wantRelease("mirror", demo, "linux_amd64")
		})
	}
}

func TestRetryAfterIsRespected(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, nil)
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindVersions, Times: 1, Effect: testregistry.Throttle(1)})
	w.run("generate").exits(0)
	if asked := w.registry.Requests(testregistry.KindVersions); asked[1].At.Sub(asked[0].At) < time.Second {
		t.Errorf("asked again after %v", asked[1].At.Sub(asked[0].At))
	}
}

func TestABrokenDownloadResumes(t *testing.T) {
	t.Parallel()
	for name, effect := range map[string]testregistry.Effect{"cut": testregistry.CutAfter(60_000), "stalled": testregistry.StallAfter(60_000)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, demo := demoWorld(t, withSize(100_000))
			w.registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Path: "linux", Times: 1, Effect: effect})
			w.run("generate", "--timeout", "4s").exits(0)
			w.wantRelease("mirror", demo)
			resumed := func(r testregistry.Request) bool { return strings.HasPrefix(r.Range, "bytes=60000-") }
			if asked := w.registry.Requests(testregistry.KindZip); !slices.ContainsFunc(asked, resumed) {
				t.Errorf("no request resumed: %+v", asked)
			}
		})
	}
}

func TestASlowDownloadIsNoStall(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, withSize(100_000))
	w.registry.Set(testregistry.Options{Rate: 20_000})
	w.run("generate", "--timeout", "4s").exits(0)
	w.wantRelease("mirror", demo)
	if n := w.registry.Count(testregistry.KindZip); n != 2 {
		t.Errorf("two zips took %d requests", n)
	}
}

func TestLastingFaultsAreNamedAndAreNoAlarm(t *testing.T) {
	t.Parallel()
	for says, effect := range map[string]testregistry.Effect{"HTML": testregistry.HTMLPage(), "403": testregistry.Status(403), "429": testregistry.Throttle(3600)} {
		for _, kind := range []testregistry.Kind{testregistry.KindVersions, testregistry.KindDocument, testregistry.KindSums, testregistry.KindZip} {
			t.Run(says+" "+string(kind), func(t *testing.T) {
				t.Parallel()
				w, _ := demoWorld(t, nil)
				w.registry.Inject(testregistry.Fault{Kind: kind, Effect: effect})
				w.run("generate").exits(1).says(says, "fix:")
				w.wantVersions("mirror", acmeDemo)
			})
		}
	}
}

// manyProviders publishes n providers and returns them with the manifest line that asks for them.
func (w *world) manyProviders(n int) (releases []*testregistry.Built, line string) {
	var names []string
	for i := range n {
		names = append(names, fmt.Sprint("acme/p", i))
		releases = append(releases, w.registry.AddVersions(names[i], "1.0.0")...)
	}
	return releases, "providers: [" + strings.Join(names, ", ") + "]"
}

func TestRequestsToOneHostAreConcurrentAndCapped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, providers := w.manyProviders(8)
	w.manifest(providers)
	w.registry.Set(testregistry.Options{Latency: 50 * time.Millisecond})
	w.run("generate", "--connections", "3").exits(0)
	// The server may still count a request whose reply the client has already read.
	if peak := w.registry.PeakInFlight(); peak < 2 || peak > 6 {
		t.Errorf("%d requests were under way at once", peak)
	}
}

func TestADeadSourceIsWaitedForOnce(t *testing.T) {
	t.Parallel()
	const providers, connections = 24, 8
	for name, kind := range map[string]testregistry.Kind{"from the start": "", "once listed": testregistry.KindZip} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			releases, line := w.manyProviders(providers)
			remote := w.plainNetworkMirror("remote", releases...)
			remote.Inject(testregistry.Fault{Kind: kind, Effect: testregistry.Silence()})
			w.manifest(line + "\nsources: [" + networkSource(remote) + ", direct]")
			w.run("generate", "--timeout", "4s", "--connections", fmt.Sprint(connections)).exits(0)
			for _, release := range releases {
				w.wantRelease("mirror", release)
			}
			unanswered := slices.DeleteFunc(remote.Requests(), func(r testregistry.Request) bool { return r.Status != 0 })
			if len(unanswered) > 3*connections {
				t.Errorf("the run waited for %d requests, %d at a time", len(unanswered), connections)
			}
		})
	}
}

func TestARedirectToPlainHTTPIsRefused(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, nil)
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindDocument, Effect: func(reply http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(reply, r, "http://"+r.Host+r.URL.Path, http.StatusFound)
	}})
	w.run("generate").exits(1).says("redirect from HTTPS")
}

func TestRandomFaultsEndInTheSameMirror(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			releases, providers := w.manyProviders(6)
			w.manifest(providers)
			w.registry.Set(testregistry.Options{Redirect: true})
			w.registry.Inject(testregistry.Fault{Effect: testregistry.Random(seed, 0.1)})
			w.run("generate").exits(0)
			for _, release := range releases {
				w.wantRelease("mirror", release)
			}
		})
	}
}
