package main

import (
	"os"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

func TestTrustAcceptsGenuineReleases(t *testing.T) {
	t.Parallel()
	key, other := testregistry.NewKey("Publisher"), testregistry.NewKey("Other")
	for name, c := range map[string]struct {
		signer       *testregistry.Key
		offer        []string
		pin, keyFile string
	}{
		"expired key":            {signer: key.Expired()},
		"second offered key":     {signer: key, offer: []string{other.Armor, key.Armor}},
		"second block of a key":  {signer: key, offer: []string{other.Armor + key.Armor}},
		"pinned by fingerprint":  {signer: key, pin: strings.ToLower(key.Fingerprint)},
		"pinned by file":         {signer: key, offer: []string{other.Armor}, pin: "key.asc", keyFile: key.Armor},
		"file of several blocks": {signer: key, pin: "key.asc", keyFile: strings.ReplaceAll(other.Armor+"a note\n"+key.Expired().Armor, "\n", "\r\n")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, demo := demoWorld(t, func(r *testregistry.Release) { r.Key, r.Offer = c.signer, c.offer })
			if c.pin != "" {
				w.write("key.asc", c.keyFile)
				w.chain("keys: ["+c.pin+"]", "direct")
			}
			w.run("generate").exits(0).says("signed by " + key.Fingerprint)
			w.wantRelease("mirror", demo)
		})
	}
}

// Neither kind of allow_unsigned may excuse any of these.
func TestTrustRaisesAnAlarm(t *testing.T) {
	t.Parallel()
	key := testregistry.DefaultKey()
	fault := func(kind testregistry.Kind, effect testregistry.Effect) func(*world, *testregistry.Release) {
		return func(w *world, _ *testregistry.Release) {
			w.registry.Inject(testregistry.Fault{Kind: kind, Path: "/demo/", Effect: effect})
		}
	}
	// The whole of a genuine release, signature included, under the name of another.
	passOff := func(address, version string) func(*world, *testregistry.Release) {
		return func(_ *world, r *testregistry.Release) {
			genuine := testregistry.Build(testregistry.Release{Address: address, Version: version})
			r.Zips = map[string]*testregistry.Zip{"linux_amd64": genuine.Zip("linux_amd64"), "darwin_arm64": genuine.Zip("darwin_arm64")}
			r.FileName, r.EditSums = genuine.FileName, func(string) string { return string(genuine.Sums()) }
		}
	}
	forged := testregistry.Build(testregistry.Release{Address: acmeDemo, Version: "1.0.0", Build: "forged"})
	for name, spoil := range map[string]func(*world, *testregistry.Release){
		"bad signature":     fault(testregistry.KindSignature, testregistry.WrongBytes()),
		"empty signature":   fault(testregistry.KindSignature, testregistry.Reply("application/octet-stream", nil)),
		"edited sums":       fault(testregistry.KindSums, testregistry.WrongBytes()),
		"damaged zip":       fault(testregistry.KindZip, testregistry.WrongBytes()),
		"another sound zip": fault(testregistry.KindZip, testregistry.Reply("application/zip", forged.Zip("linux_amd64").Bytes())),
		"unoffered key": func(_ *world, r *testregistry.Release) {
			r.Key, r.Offer = testregistry.NewKey("Stranger"), []string{key.Armor}
		},
		"revoked key":             func(_ *world, r *testregistry.Release) { r.Key = key.Revoked() },
		"revoked in a later copy": func(_ *world, r *testregistry.Release) { r.Offer = []string{key.Armor, key.Revoked().Armor} },
		"document against sums": func(_ *world, r *testregistry.Release) {
			r.EditDocument = func(d *testregistry.Document) { d.SHA256 = forged.Zip("linux_amd64").SHA256 }
		},
		"sums of another version":  passOff(acmeDemo, "0.9.0"),
		"sums of a prerelease":     passOff(acmeDemo, "1.0.0-rc1"),
		"sums of another provider": passOff("acme/other", "1.0.0"),
		"platforms swapped": func(_ *world, r *testregistry.Release) {
			r.FileName = func(platform string) string {
				return forged.FileName(strings.NewReplacer("linux_amd64", "darwin_arm64", "darwin_arm64", "linux_amd64").Replace(platform))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, release := newWorld(t), testregistry.Release{Address: acmeDemo, Version: "1.0.0"}
			spoil(w, &release)
			w.registry.Add(release)
			sound := w.registry.AddVersions("acme/sound", "1.0.0")[0]
			for _, manifest := range []string{
				"providers: [acme/sound, acme/demo]",
				"providers: [acme/sound, {source: acme/demo, allow_unsigned: true}]\nsources: [{direct: {}, allow_unsigned: true}]",
			} {
				w.manifest(manifest)
				w.run("generate").exits(3).says("ALARM", "acme/demo 1.0.0", "fix:")
				w.wantVersions("mirror", acmeDemo)
				w.wantRelease("mirror", sound)
			}
		})
	}
}

func TestTrustWithPinsAcceptsNoOtherKey(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, nil)
	w.write("key.asc", testregistry.NewKey("Pinned").Armor)
	w.chain("keys: [key.asc]", "{direct: {}, allow_unsigned: true}")
	w.run("generate").exits(3).says(demo.Key.Fingerprint, "`keys`")
	w.registry.Add(testregistry.Release{Address: acmeDemo, Version: "1.0.0", Keyless: true})
	w.run("generate").exits(1).says("`keys`")
	w.wantVersions("mirror", acmeDemo)
}

func TestTrustHonoursARevocationThatOnlyTheRegistryShows(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, func(r *testregistry.Release) { r.Key = testregistry.DefaultKey().Revoked() })
	w.write("key.asc", testregistry.DefaultKey().Armor)
	w.chain("keys: [key.asc]", "direct")
	w.run("generate").exits(3).says("revoked")
	w.wantVersions("mirror", acmeDemo)
}

func TestTrustReportsARotatedKey(t *testing.T) {
	t.Parallel()
	w, old := demoWorld(t, nil)
	w.run("generate").exits(0).omits("new signer")
	rotated := w.registry.Add(testregistry.Release{Address: acmeDemo, Version: "2.0.0", Key: testregistry.NewKey("Next")})
	w.run("generate").exits(0).says("new signer: " + rotated.Key.Fingerprint)
	w.wantRelease("mirror", old)
	w.wantRelease("mirror", rotated)
	w.run("generate").exits(0).omits("new signer")
}

func TestTrustNeedsAWaiverForAProviderWithNoKey(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, func(r *testregistry.Release) { r.Keyless = true })
	w.run("generate").exits(1).says("allow_unsigned: true")
	w.wantVersions("mirror", acmeDemo)

	w.chain("allow_unsigned: true", "direct")
	other := testregistry.Build(testregistry.Release{Address: acmeDemo, Version: "1.0.0", Build: "other"})
	w.registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.Reply("application/zip", other.Zip("linux_amd64").Bytes())})
	w.run("generate").exits(3)
	w.registry.Heal()
	w.run("generate").exits(0).says("UNSIGNED")
	w.wantRelease("mirror", demo)
}

func TestFirstBytesWin(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, nil)
	w.run("generate").exits(0)
	before := w.snapshot("mirror")
	w.registry.Add(testregistry.Release{Address: acmeDemo, Version: "1.0.0", Build: "again"})
	w.run("generate").exits(3).says("1.0.0", "fix:")
	w.wantUntouched("mirror", before)

	w.chain("platforms: all", "direct")
	w.run("generate").exits(3)
	w.wantRelease("mirror", demo)

	lost := zipPath("mirror", demo, "linux_amd64")
	w.must(os.Remove(w.path(lost)))
	w.run("generate").exits(3)
	if w.exists(lost) {
		t.Error("a lost zip was replaced with the rebuilt one")
	}
}

func TestAnOutageNeverTurnsVerificationOff(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]testregistry.Fault{
		"registry down":       {Effect: testregistry.Drop()},
		"list forbidden":      {Effect: testregistry.Status(403)},
		"list is a page":      {Effect: testregistry.HTMLPage()},
		"a gateway's JSON":    {Effect: testregistry.Reply("application/json", []byte(`{"error": "maintenance"}`))},
		"documents throttled": {Kind: testregistry.KindDocument, Effect: testregistry.Throttle(3600)},
		"documents gone":      {Kind: testregistry.KindDocument, Effect: testregistry.Status(404)},
		"sums gone":           {Kind: testregistry.KindSums, Effect: testregistry.Status(404)},
		"signature gone":      {Kind: testregistry.KindSignature, Effect: testregistry.Status(404)},
		"signature is a page": {Kind: testregistry.KindSignature, Effect: testregistry.HTMLPage()},
		"signature forbidden": {Kind: testregistry.KindSignature, Effect: testregistry.Status(403)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, _ := demoWorld(t, nil)
			w.must(testregistry.Build(testregistry.Release{Address: acmeDemo, Version: "1.0.0", Build: "forged"}).WriteZips(w.path("folder")))
			w.registry.Inject(fault)
			for _, entry := range []string{"versions: 1.0.0", "versions: 1.0.0, allow_unsigned: true"} {
				w.chain(entry, "{filesystem_mirror: folder, allow_unsigned: true}", "direct")
				if r := w.run("generate"); r.code != 1 && r.code != 3 {
					t.Errorf("with %s: exit %d: %s", entry, r.code, r)
				}
				w.wantVersions("mirror", acmeDemo)
			}
		})
	}
}

func TestAMirrorsHiddenSignatureIsNoLackOfOne(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, nil)
	w.run("generate").exits(0)
	w.registry.AddVersions(acmeDemo, "2.0.0")
	w.run("generate", "-o", "remote").exits(0)
	remote := testregistry.StartDir(t, w.path("remote"), testregistry.Options{})
	w.chain("allow_unsigned: true", networkSource(remote))
	for _, effect := range []testregistry.Effect{testregistry.Status(403), testregistry.HTMLPage()} {
		remove := remote.Inject(testregistry.Fault{Path: "SHA256SUMS", Effect: effect})
		w.run("generate").exits(1)
		w.wantVersions("mirror", acmeDemo, "1.0.0")
		remove()
	}
	w.run("generate", "--json").exits(0).wantSupplied("2.0.0", "network_mirror", true)
}

func TestASourcesWaiverDoesNotCoverASignedProvider(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, nil)
	w.must(testregistry.Build(testregistry.Release{Address: acmeDemo, Version: "9.0.0"}).WriteZips(w.path("folder")))
	const folder = "{filesystem_mirror: folder, allow_unsigned: true}"

	w.chain("latest: 1", folder, "direct")
	w.run("generate").exits(1).says("9.0.0")
	w.wantVersions("mirror", acmeDemo, "1.0.0")

	w.chain("latest: 1", folder)
	w.run("generate").exits(1).says("9.0.0")
	w.wantVersions("mirror", acmeDemo, "1.0.0")

	w.chain("allow_unsigned: true", folder, "direct")
	w.run("generate", "--json").exits(0).wantSupplied("9.0.0", "filesystem_mirror", false)
}

func TestAnEarlierSignerIsTrustedWhileTheRegistryIsAway(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, nil)
	w.run("generate").exits(0)
	stranger := testregistry.NewKey("Stranger")
	for _, release := range []testregistry.Release{
		{Address: acmeDemo, Version: "2.0.0"},
		{Address: acmeDemo, Version: "3.0.0", Key: stranger},
		{Address: "acme/other", Version: "1.0.0"},
	} {
		w.must(testregistry.Build(release).WriteSigned(w.path("folder")))
	}
	w.write(providerDir("folder", acmeDemo)+"/key.asc", stranger.Armor)
	w.registry.Stop()
	w.manifest("providers: [{source: acme/demo, versions: [2.0.0, 3.0.0]}, {source: acme/other, versions: 1.0.0}]\nsources: [filesystem_mirror: folder, direct]")
	w.run("generate").exits(1)
	w.wantVersions("mirror", acmeDemo, "1.0.0", "2.0.0")
	w.wantVersions("mirror", "acme/other")
}

func TestAFolderCannotPassOffAnOldRelease(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old := testregistry.Build(testregistry.Release{Address: acmeDemo, Version: "1.0.0"})
	w.must(old.WriteSigned(w.path("folder")))
	dir := providerDir("folder", acmeDemo) + "/"
	for name := range w.snapshot(dir) {
		w.must(os.Rename(w.path(dir+name), w.path(dir+strings.Replace(name, "1.0.0", "2.0.0", 1))))
	}
	w.write("key.asc", old.Key.Armor)
	w.chain("keys: [key.asc]", "filesystem_mirror: folder")
	w.run("generate").exits(3).says("another release")
	w.wantVersions("mirror", acmeDemo)
}
