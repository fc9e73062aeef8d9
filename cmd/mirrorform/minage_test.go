package main

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// signedAgo publishes a version of hashicorp/null whose signature is this old.
func (w *world) signedAgo(version string, age time.Duration) *testregistry.Built {
	return w.registry.Add(testregistry.Release{Address: "hashicorp/null", Version: version, SignedAt: time.Now().Add(-age).Truncate(time.Second)})
}

// holds checks which versions a command that was given --json held back.
func (r *ran) holds(want ...string) *ran {
	r.t.Helper()
	var got []string
	for _, held := range r.transferred().Held {
		got = append(got, held.Version.String())
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("held back %v, want %v: %s", got, want, r)
	}
	return r
}

func TestMinAgeHoldsAReleaseUntilItIsOldEnough(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old, young := w.signedAgo("1.0.0", 49*time.Hour), w.signedAgo("1.1.0", 47*time.Hour)
	w.manifest("providers: [hashicorp/null]\nmin_age: 2d")

	w.run("generate", "--dry-run", "--json").exits(0).holds("1.1.0")
	until := w.run("generate", "--json").exits(0).holds("1.1.0").transferred().Held[0].Until
	if want := young.SignedAt.Add(48 * time.Hour); !until.Equal(want) {
		t.Errorf("held until %s, want %s", until, want)
	}
	w.wantVersions("mirror", old.Address, "1.0.0")
	if zips := w.registry.Count(testregistry.KindZip); zips != 2 {
		t.Errorf("%d zips were fetched, want only the two of 1.0.0", zips)
	}

	before := w.snapshot("mirror")
	w.run("generate", "--strict").exits(0).says("1.1.0 is held back by min_age until " + until.Format(time.RFC3339))
	w.wantUntouched("mirror", before)

	w.manifest("providers: [hashicorp/null]\nmin_age: 46h")
	w.run("generate", "--json").exits(0).holds()
	w.wantRelease("mirror", young)
}

func TestMinAgeFillsLatestWithOlderReleases(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.registry.AddVersions("hashicorp/null", "1.0.0", "1.1.0", "1.2.0")
	// More are young than the broken releases that a sync would step over.
	var young []string
	for minor := range 6 {
		young = append(young, w.signedAgo(fmt.Sprintf("2.%d.0", minor), time.Hour).Version)
	}
	w.manifest("providers: [{source: hashicorp/null, latest: 2}]\nmin_age: 1d")
	w.run("generate", "--json").exits(0).holds(young...)
	w.wantVersions("mirror", "hashicorp/null", "1.1.0", "1.2.0")
}

func TestMinAgeMayHoldEveryMatch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.signedAgo("1.0.0", time.Hour)
	w.signedAgo("1.1.0", -time.Minute) // the publisher's clock is ahead
	w.manifest("providers: [hashicorp/null]\nmin_age: 1d")
	if result := w.run("generate", "--json").exits(0).holds("1.0.0", "1.1.0").transferred(); len(result.Added)+len(result.Problems) > 0 {
		t.Errorf("want nothing added and no problem, got %+v", result)
	}
}

func TestMinAgeExemptsExactAndLockedVersions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, version := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		w.signedAgo(version, time.Hour)
	}
	w.write("env/.terraform.lock.hcl", "provider \"registry.terraform.io/hashicorp/null\" {\n  version = \"1.0.0\"\n}\n")
	w.manifest("providers: [{source: hashicorp/null, versions: ['>= 1.0', '1.1.0'], latest: all}]\nlock_files: env/.terraform.lock.hcl\nmin_age: 1d")
	w.run("generate", "--json").exits(0).holds("1.2.0")
	w.wantVersions("mirror", "hashicorp/null", "1.0.0", "1.1.0")
}

func TestMinAgeLetsAHeldReleaseBeRebuiltOrWithdrawn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.signedAgo("1.0.0", time.Hour)
	w.signedAgo("1.1.0", time.Hour)
	w.manifest("providers: [{source: hashicorp/null, latest: all}]\nmin_age: 1d")
	w.run("generate", "--json").exits(0).holds("1.0.0", "1.1.0")

	w.registry.Remove("hashicorp/null", "1.1.0")
	rebuilt := w.registry.Add(testregistry.Release{Address: "hashicorp/null", Version: "1.0.0", Build: "second"})
	w.run("generate", "--json").exits(0).holds()
	w.wantVersions("mirror", "hashicorp/null", "1.0.0")
	w.wantRelease("mirror", rebuilt)
}

func TestMinAgeLeavesWhatIsStoredAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	young := w.signedAgo("1.0.0", time.Hour)
	w.manifest("providers: [{source: hashicorp/null, platforms: linux_amd64}]")
	w.run("generate").exits(0)
	w.manifest("providers: [hashicorp/null]\nmin_age: 1d")
	w.run("generate", "--json").exits(0).holds()
	w.wantRelease("mirror", young)
}

func TestMinAgeAndPruneAgree(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.registry.AddVersions("hashicorp/null", "1.0.0")
	w.signedAgo("1.1.0", time.Hour)
	w.manifest("providers: [hashicorp/null]\nmin_age: 1d\nretention: {keep: 0, grace: 0s}")
	w.run("generate").exits(0)
	w.run("prune").exits(0)
	w.wantVersions("mirror", "hashicorp/null", "1.0.0")
}

func TestMinAgeTrustsOnlyAVerifiedTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	young := w.signedAgo("1.0.0", time.Hour)
	w.manifest("providers: [hashicorp/null]\nmin_age: 1d")
	// The publisher's key, an old date, and other sums.
	backdated := young.Key.Sign([]byte("other sums"), testregistry.DefaultSignedAt)
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindSignature, Effect: testregistry.Reply("application/octet-stream", backdated)})
	if added := w.run("generate", "--json").exits(3).holds().transferred().Added; len(added) > 0 {
		t.Errorf("added %+v", added)
	}
}

func TestMinAgeCannotDateAnUnsignedRelease(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	keyless := w.registry.Add(testregistry.Release{Address: "acme/keyless", Version: "1.0.0", Keyless: true, SignedAt: time.Now()})
	w.manifest("providers: [{source: acme/keyless, allow_unsigned: true}]\nmin_age: 1d")
	w.run("generate").exits(0).says("UNSIGNED")
	w.wantRelease("mirror", keyless)
}

func TestMinAgeReportsNoVersionAsBothAddedAndHeld(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	exact := w.signedAgo("1.0.0", time.Hour)
	w.signedAgo("1.1.0", time.Hour)
	w.manifest("providers: [hashicorp/null, {source: hashicorp/null, versions: 1.0.0, platforms: linux_amd64}]\nmin_age: 1d")
	w.run("generate", "--json").exits(0).holds("1.1.0")
	w.wantRelease("mirror", exact)
}
