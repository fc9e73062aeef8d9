package promises

import (
	"context"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/generate"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/testregistry"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/publish"
)

const host = "registry.terraform.io"

var (
	types     = []string{"alpha", "beta"}
	versions  = []string{"1.0.0", "1.1.0", "1.2.0", "2.0.0"}
	platforms = []string{"darwin_arm64", "linux_amd64", "windows_amd64"}
)

// world is an upstream with two providers: a signed folder, and optionally a registry.
type world struct {
	source   string
	pins     hashing.Pins
	releases []testregistry.Release
	// zips and hashes are by key in a mirror.
	zips   map[string]*testregistry.Zip
	hashes map[string][]string

	registry *testregistry.Registry
	caFile   string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	keys, err := hashing.ParseKeys([]byte(testregistry.DefaultKey().Armor))
	if err != nil {
		t.Fatal(err)
	}
	w := &world{source: t.TempDir(), pins: hashing.Pins{Keys: keys}, zips: map[string]*testregistry.Zip{}, hashes: map[string][]string{}}
	for _, kind := range types {
		for _, version := range versions {
			release := testregistry.Release{Address: "acme/" + kind, Version: version, Platforms: platforms}
			built := testregistry.Build(release)
			if err := built.WriteSigned(w.source); err != nil {
				t.Fatal(err)
			}
			w.releases = append(w.releases, release)
			for _, p := range platforms {
				key, zip := filepath.ToSlash(built.Dir(""))+"/terraform-provider-"+kind+"_"+version+"_"+p+".zip", built.Zip(p)
				w.zips[key], w.hashes[key] = zip, []string{zip.H1(), zip.ZH()}
			}
		}
	}
	return w
}

// ProvidersURL makes the world the `host` blocks of its own registry.
func (w *world) ProvidersURL(h provider.Host) (*url.URL, bool) {
	u, _ := url.Parse(w.registry.ProvidersURL(string(h)))
	return u, true
}

// ask is a manifest: exact versions as "TYPE VERSION", on some platforms.
type ask struct {
	versions  []string
	platforms []string
}

func (w *world) upstream(a ask) *generate.Upstream {
	manifest := &config.Manifest{Sources: []config.Source{{Kind: config.FilesystemMirror, Dir: w.source}}}
	var options httpx.Options
	if w.registry != nil {
		manifest.Sources, options = []config.Source{{Kind: config.Direct}}, httpx.Options{CAFiles: []string{w.caFile}}
	}
	for _, p := range a.platforms {
		manifest.Platforms.List = append(manifest.Platforms.List, provider.MustPlatform(p))
	}
	for _, item := range a.versions {
		kind, version, _ := strings.Cut(item, " ")
		manifest.Providers = append(manifest.Providers, config.Provider{
			Address: provider.MustAddress(host + "/acme/" + kind), Versions: []provider.Constraint{provider.MustConstraint(version)},
			Latest: 1, Platforms: manifest.Platforms, Keys: w.pins,
		})
	}
	client, err := httpx.New(options)
	if err != nil {
		panic(err)
	}
	return generate.New(manifest, client, w)
}

// clock is a time that moves only when told to.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

func (c *clock) pass(d time.Duration) { c.elapsed.Add(int64(d)) }

// runner is a machine that runs commands on one store, and remembers nothing.
type runner struct {
	*world
	clock    *clock
	store    mirror.Store
	settings mirror.Settings
}

func (r runner) through(h hook) runner {
	r.store = withHook(r.store, h)
	return r
}

func (r runner) open() []*mirror.Mirror {
	return []*mirror.Mirror{mirror.Open(r.store, mirror.Options{Now: r.clock.now, Settings: r.settings})}
}

func (r runner) sync(a ask) report.Problems {
	return r.upstream(a).Sync(context.Background(), generate.Options{Options: transfer.Options{Targets: r.open()}}).Problems
}

func (r runner) prune(a ask, grace time.Duration) report.Problems {
	return publish.Prune(context.Background(), r.open(), publish.PruneOptions{Selector: r.upstream(a), Grace: grace, MaxDeletions: 100}).Problems
}

func (r runner) forget(item string) report.Problems {
	kind, version, _ := strings.Cut(item, " ")
	ref := provider.Ref{Address: provider.MustAddress(host + "/acme/" + kind), Version: provider.MustVersion(version)}
	return publish.Forget(context.Background(), r.open(), []provider.Ref{ref}, false).Problems
}

func (r runner) publish(from mirror.Store) report.Problems {
	source := transfer.Reader{Mirror: mirror.Open(from, mirror.Options{})}
	return publish.Copy(context.Background(), source, publish.Options{Options: transfer.Options{Targets: r.open()}}).Problems
}

func succeed(t *testing.T, what string, problems report.Problems) {
	t.Helper()
	if len(problems) > 0 {
		t.Fatalf("%s: %v", what, problems)
	}
}

// noAlarm holds that failures and races are never taken for tampering.
func noAlarm(t *testing.T, what string, problems report.Problems) {
	t.Helper()
	if problems.ExitCode() > 1 {
		t.Errorf("%s: %v", what, problems)
	}
}

// wantSettled holds that running a command again writes nothing.
func (r runner) wantSettled(t *testing.T, command func(runner) report.Problems) {
	t.Helper()
	var c counter
	succeed(t, "one more run", command(r.through(c.hook)))
	if writes := c.writes(); len(writes) > 0 {
		t.Fatalf("an unchanged run wrote %v", writes)
	}
}
