package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/internal/audit"
	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// auditWorld has a manifest for two releases of acme/demo, and their mirror.
type auditWorld struct {
	*world
	old, latest *testregistry.Built
}

const (
	demoAddress = "registry.terraform.io/acme/demo"
	demoFolder  = "mirror/" + demoAddress + "/"
	demoArchive = demoFolder + "terraform-provider-demo_1.1.0_linux_amd64.zip"
	demoSums    = demoFolder + "terraform-provider-demo_1.1.0_SHA256SUMS"
	demoEntry   = "providers: [{source: acme/demo, latest: all}]\n"
)

// demoZip has a directory entry, so its two forms of h1: differ.
func demoZip(build string) *testregistry.Zip {
	return testregistry.MakeZip(
		testregistry.Entry{Name: "LICENSE.txt", Body: []byte("terms"), Mode: 0o644},
		testregistry.Entry{Name: "docs/"},
		testregistry.Entry{Name: "docs/notes.md", Body: []byte("notes"), Mode: 0o640},
		testregistry.Entry{Name: "terraform-provider-demo_v1.1.0_x5", Body: []byte("program " + build)})
}

// newBareAuditWorld has no mirror yet.
func newBareAuditWorld(t *testing.T) *auditWorld {
	t.Helper()
	w := &auditWorld{world: newWorld(t)}
	w.old = w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Platforms: []string{"darwin_arm64", "linux_amd64"}})
	w.latest = w.registry.Add(testregistry.Release{
		Address: "acme/demo", Version: "1.1.0", Zips: map[string]*testregistry.Zip{"linux_amd64": demoZip("linux"), "darwin_arm64": demoZip("darwin")},
	})
	w.manifest(demoEntry + "registry_protocol: true")
	w.write("key.asc", testregistry.DefaultKey().Armor)
	w.write("other.asc", testregistry.NewKey("Other").Armor)
	return w
}

func newAuditWorld(t *testing.T) *auditWorld {
	t.Helper()
	w := newBareAuditWorld(t)
	w.run("generate").exits(0)
	return w
}

// newForeignAuditWorld has the mirror that `terraform providers mirror` would write.
func newForeignAuditWorld(t *testing.T) *auditWorld {
	t.Helper()
	w := newBareAuditWorld(t)
	w.must(w.old.WritePlainMirror(w.path("mirror")))
	w.must(w.latest.WritePlainMirror(w.path("mirror")))
	return w
}

func (w *auditWorld) verify(args string) *ran {
	w.t.Helper()
	return w.run(strings.Fields("verify " + args)...)
}

func (w *auditWorld) substitute(rel, from, to string) {
	w.t.Helper()
	text := w.read(rel)
	if !strings.Contains(text, from) {
		w.t.Fatalf("%s does not hold %q:\n%s", rel, from, text)
	}
	w.write(rel, strings.ReplaceAll(text, from, to))
}

func (w *auditWorld) erase(rel string) {
	w.t.Helper()
	if !w.exists(rel) {
		w.t.Fatalf("there is no %s", rel)
	}
	w.must(os.RemoveAll(w.path(rel)))
}

func (w *auditWorld) flipBit(rel string) {
	data := []byte(w.read(rel))
	data[len(data)/2] ^= 1
	w.write(rel, string(data))
}

var suggestedCommand = regexp.MustCompile("fix: [^\n]*?`mirrorform ([^`]+)`")

// obey runs the first command that a run's remedies give, as it is written.
func (w *auditWorld) obey(r *ran) {
	w.t.Helper()
	found := suggestedCommand.FindStringSubmatch(r.stderr)
	if found == nil {
		w.t.Fatalf("no remedy gives a command: %s", r)
	}
	w.run(strings.Fields(found[1])...).exits(0)
}

func (w *auditWorld) wantNoFinding(args string) {
	w.t.Helper()
	if r := w.verify(args).exits(0); r.stderr != "" {
		w.t.Errorf("want no finding: %s", r)
	}
}

func TestVerifySaysVerifiedOnlyWithTrustedKeys(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	before := w.snapshot("mirror")
	w.registry.ResetLog()
	w.verify("mirror").exits(0).says("is consistent", "4 signed, 0 unsigned").omits("verified", "warning")
	w.verify("mirror --key key.asc").exits(0).says("is verified")
	w.verify("mirror --key " + testregistry.DefaultKey().Fingerprint).exits(0).says("is verified")
	w.verify("mirror --key key.asc --quick").exits(0).says("is consistent", "0 B of zips read").omits("verified")
	w.verify("mirror --key other.asc").exits(3).says("which is not pinned", "pin it too")
	w.write("revoked.asc", testregistry.DefaultKey().Revoked().Armor)
	w.verify("mirror --key revoked.asc").exits(3).says("revoked").omits("pin it too")

	want := audit.Counts{Providers: 1, Versions: 2, Packages: 4, Signed: 4, Verified: 4}
	for _, platform := range w.old.Platforms {
		want.BytesRead += w.old.Zip(platform).Size + w.latest.Zip(platform).Size
	}
	got := decodeJSON[audit.Result](w.verify("mirror --key key.asc --json").exits(0))
	if diff := cmp.Diff(want, got.Counts); diff != "" || got.Verdict != audit.Verified {
		t.Errorf("verdict %s; counts (-want +got):\n%s", got.Verdict, diff)
	}
	if n := w.registry.Count(); n != 0 {
		t.Errorf("verify made %d requests", n)
	}
	w.wantUntouched("mirror", before)
}

func TestVerifyTakesKeysFromANamedManifest(t *testing.T) {
	t.Parallel()
	w := newBareAuditWorld(t)
	w.registry.Add(testregistry.Release{Address: "acme/keyless", Version: "1.0.0", Keyless: true})
	w.manifest("providers: [{source: acme/demo, keys: [key.asc]}, {source: acme/keyless, allow_unsigned: true}]")
	w.run("generate").exits(0)
	w.verify("mirror").exits(0).says("2 signed, 2 unsigned", "is consistent").omits("Trusted keys cover")
	w.verify("mirror -f mirror.yaml").exits(0).says("Trusted keys cover 2 of 4 packages").omits("is verified")
	w.verify("mirror -f mirror.yaml --only acme/demo").exits(0).says("is verified")
	w.verify("mirror --key key.asc").exits(1).says("acme/keyless 1.0.0 linux_amd64: no signature covers")

	w.erase("mirror/registry.terraform.io/acme/keyless")
	w.verify("mirror").exits(0).says("its folder was deleted")
	w.obey(w.verify("mirror -f mirror.yaml").exits(1).says("no package of this provider", "sync -f mirror.yaml mirror"))
	w.wantNoFinding("mirror -f mirror.yaml")
}

func TestVerifyFindsDamageAndItsRemedyEndsIt(t *testing.T) {
	t.Parallel()
	const record, index, document = demoFolder + "mirrorform.json", demoFolder + "index.json", demoFolder + "1.1.0.json"
	remove := func(rel string) func(*auditWorld) { return func(w *auditWorld) { w.erase(rel) } }
	flip := func(rel string) func(*auditWorld) { return func(w *auditWorld) { w.flipBit(rel) } }
	edit := func(rel, from, to string) func(*auditWorld) {
		return func(w *auditWorld) { w.substitute(rel, from, to) }
	}
	right, wrong := demoZip("linux"), demoZip("wrong")
	for name, c := range map[string]struct {
		damage func(*auditWorld)
		says   string
		// deep damage is out of the reach of --quick.
		deep bool
	}{
		"zip missing":        {damage: remove(demoArchive), says: "1.1.0_linux_amd64.zip is missing"},
		"zip cut short":      {damage: func(w *auditWorld) { w.must(os.Truncate(w.path(demoArchive), 10)) }, says: "has 10 bytes instead of"},
		"zip changed":        {damage: flip(demoArchive), says: "instead of the recorded " + right.SHA256, deep: true},
		"document missing":   {damage: remove(document), says: "1.1.0.json is missing"},
		"document with BOM":  {damage: func(w *auditWorld) { w.write(document, "\ufeff"+w.read(document)) }, says: "byte order mark"},
		"wrong h1, right zh": {damage: edit(document, right.H1(), wrong.H1()), says: "lists " + wrong.H1()},
		"one hash more":      {damage: edit(document, right.ZH(), right.ZH()+`", "`+wrong.ZH()), says: "lists " + wrong.ZH()},
		"no hashes":          {damage: edit(document, `"hashes"`, `"hushes"`), says: "lacks a hash"},
		"wrong URL":          {damage: edit(document, "1.1.0_linux", "1.0.0_linux"), says: "sends clients to terraform-provider-demo_1.0.0_linux_amd64.zip"},
		"platform hidden":    {damage: edit(document, `"linux_amd64"`, `"LINUX_amd64"`), says: "hides this package"},
		"index missing":      {damage: remove(index), says: "index.json is missing"},
		"index unreadable":   {damage: edit(index, "{}", "["), says: "clients cannot read index.json"},
		"version hidden":     {damage: edit(index, `"1.0.0": {},`, ""), says: "1.0.0: index.json hides this version"},
		"version invented":   {damage: edit(index, `"1.0.0": {},`, `"1.0.0": {}, "9.0.0": {},`), says: "9.0.0.json is missing"},
		"sums changed":       {damage: flip(demoSums), says: "SHA256SUMS differs from the record"},
		"signature missing":  {damage: remove(demoSums + ".sig"), says: "SHA256SUMS.sig is missing"},
		"registry list":      {damage: edit(demoFolder+"versions", "1.0.0", "1.0.1"), says: "versions differs"},
		"registry document":  {damage: edit(demoFolder+"1.1.0/download/linux/amd64", right.SHA256, wrong.SHA256), says: "download/linux/amd64 differs"},
		"root missing":       {damage: remove("mirror/mirrorform.json"), says: "the root mirrorform.json is missing"},
		"root incomplete":    {damage: edit("mirror/mirrorform.json", `"`+demoAddress+`"`, ""), says: "does not name this provider"},
		"record missing":     {damage: remove(record), says: "the record of what was verified"},
		"recorded sums":      {damage: edit(record, right.SHA256, wrong.SHA256), says: "bad signature"},
		"key file changed": {says: ".asc differs", damage: func(w *auditWorld) {
			w.write(demoFolder+regexp.MustCompile(`signing-key_\w+\.asc`).FindString(w.read(record)), w.read("other.asc"))
		}},
		"recorded h1": {says: "which would go into lock files", deep: true, damage: func(w *auditWorld) {
			w.substitute(record, right.H1(), wrong.H1())
			w.substitute(document, right.H1(), wrong.H1())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newAuditWorld(t)
			c.damage(w)
			if quick := w.verify("mirror --quick"); c.deep {
				quick.exits(0)
			} else {
				quick.exits(3).says(c.says)
			}
			w.obey(w.verify("mirror --key key.asc").exits(3).says(c.says, "is DAMAGED"))
			w.wantNoFinding("mirror --key key.asc")
		})
	}
}

func TestVerifyNamesAnUnreadableRecord(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	w.write(demoFolder+"mirrorform.json", "{")
	w.verify("mirror").exits(3).says("mirrorform.json is unreadable", "delete it")
	w.erase(demoFolder + "mirrorform.json")
	w.run("sync", "mirror").exits(0)
	w.wantNoFinding("mirror --key key.asc")
}

func TestVerifyFindsWhatOnlyAFilesystemClientSees(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	for _, planted := range []string{
		demoFolder + "terraform-provider-demo_2.0.0_linux_amd64.zip",
		demoFolder + "Terraform-Provider-Demo_2.0.0_linux_amd64.ZIP",
		demoFolder + "2.0.0/linux_amd64/terraform-provider-demo",
		"mirror/registry.terraform.io/ACME/demo/terraform-provider-demo_2.0.0_linux_amd64.zip",
	} {
		w.write(planted, string(demoZip("planted").Bytes()))
		w.verify("mirror --quick").exits(3).says("2.0.0 linux_amd64", "a filesystem client would install it unchecked", "delete it")
		w.erase(strings.TrimSuffix(planted, "/terraform-provider-demo"))
		w.wantNoFinding("mirror --quick")
	}
}

func TestVerifyTellsLeftoversFromDamage(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	retention := "providers: [{source: acme/demo}]\nretention: {keep: 0, grace: 24h}"
	w.manifest(retention)
	w.run("prune").exits(0)
	w.verify("mirror --key key.asc").exits(0).says("1 retired version", "is verified").omits("warning")

	const leftover = "terraform-provider-demo_0.9.0_linux_amd64.zip"
	w.write(demoFolder+leftover, string(demoZip("next").Bytes()))
	w.substitute(demoFolder+"mirrorform.json", `"format": 1,`, `"format": 1, "pending": {"`+leftover+`": "2020-01-01T00:00:00Z"},`)
	w.verify("mirror --key key.asc").exits(0).says("is left over", "1 leftover zip", "is consistent")
	w.run("prune").exits(0)
	w.wantNoFinding("mirror")

	w.flipBit(zipPath("mirror", w.old, "linux_amd64"))
	w.obey(w.verify("mirror").exits(3).says("prune --forget " + demoAddress + "@1.0.0"))
	w.wantNoFinding("mirror")
}

func TestVerifyTellsAStoppedRunFromDamage(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	index, list := w.read(demoFolder+"index.json"), w.read(demoFolder+"versions")
	w.registry.AddVersions("acme/demo", "1.2.0")
	w.run("generate").exits(0)
	w.write(demoFolder+"index.json", index)
	w.write(demoFolder+"versions", list)
	w.erase(demoFolder + "1.2.0.json")
	w.erase(demoFolder + "1.2.0")
	w.obey(w.verify("mirror").exits(1).says("1.2.0: index.json hides this version", "a run is under way or was stopped"))
	w.wantNoFinding("mirror")

	// That excuses nothing which breaks a listed version.
	w.write(demoFolder+"index.json", index)
	w.erase(demoFolder + "1.1.0.json")
	w.verify("mirror").exits(3).says("1.1.0.json is missing")
}

func TestVerifyFindsPackagesSlippedIntoDocuments(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	planted := demoFolder + "1.1.0/download/windows/amd64"
	w.write(planted, w.read(demoFolder+"1.1.0/download/linux/amd64"))
	w.verify("mirror --quick").exits(3).says("1.1.0 windows_amd64", "offers registry clients")
	w.erase(planted)

	w.write(demoFolder+"extra.zip", string(demoZip("extra").Bytes()))
	w.substitute(demoFolder+"1.1.0.json", `"archives": {`, `"archives": {"windows_amd64": {"url": "extra.zip"},`)
	w.verify("mirror").exits(0).says("and the record does not", "lists no hash", "SHA256SUMS has no line", "1 unsigned")
	w.verify("mirror --key key.asc").exits(1).says("1.1.0 windows_amd64: no signature covers")
}

func TestVerifyPassesNothingThatIsNotThere(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	w.must(os.Mkdir(w.path("empty"), 0o755))
	w.verify("nowhere").exits(1).says("no such folder").omits("consistent")
	w.verify("empty").exits(1).says("no provider package").omits("consistent")
	w.verify("mirror/registry.terraform.io").exits(1).says("name the root")
	w.verify("mirror.yaml").exits(1).says("name a folder")
	w.verify("mirror --only acme/other").exits(1).says("none that was selected")
	w.verify("mirror --against nowhere").exits(1).says("nowhere: it has no provider").omits("does not have this package")
	w.verify("").exits(2)
	if w.exists("nowhere") {
		t.Error("verify made the folder")
	}
}

func TestVerifyAnotherToolsMirror(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		damage func(*auditWorld)
		says   string
	}{
		"zip missing":   {func(w *auditWorld) { w.erase(demoArchive) }, "linux_amd64.zip is missing"},
		"zip swapped":   {func(w *auditWorld) { w.write(demoArchive, string(demoZip("wrong").Bytes())) }, "and 1.1.0.json lists"},
		"zip is a page": {func(w *auditWorld) { w.write(demoArchive, "<html>") }, "unusable zip"},
		"wrong h1, right zh": {func(w *auditWorld) {
			w.substitute(demoFolder+"1.1.0.json", demoZip("linux").H1(), demoZip("wrong").H1()+`", "`+demoZip("linux").ZH())
		}, "and 1.1.0.json lists"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newForeignAuditWorld(t)
			w.verify("mirror").exits(0).says("0 signed, 4 unsigned; 4 adopted", "is consistent").omits("warning")
			c.damage(w)
			w.obey(w.verify("mirror").exits(3).says(c.says))
			w.wantNoFinding("mirror --key key.asc")
		})
	}
}

func TestVerifyAMirrorThatIsPartlyAdopted(t *testing.T) {
	t.Parallel()
	w := newForeignAuditWorld(t)
	w.manifest("providers: [{source: acme/demo}]")
	w.run("generate").exits(0)
	w.verify("mirror").exits(0).says("2 signed, 2 unsigned; 2 adopted").omits("warning")
	w.verify("mirror --key key.asc").exits(1).says("1.0.0 linux_amd64: no signature covers")

	// A zip and its entry that were changed together still contradict the record.
	other := testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "again", Platforms: w.old.Platforms})
	w.must(other.WriteZips(w.path("mirror")))
	for _, platform := range other.Platforms {
		w.substitute(demoFolder+"1.0.0.json", w.old.Zip(platform).H1(), other.Zip(platform).H1())
	}
	w.manifest(demoEntry)
	w.obey(w.verify("mirror").exits(3).says("not a hash of the recorded package", "when it was adopted"))
	w.wantNoFinding("mirror --key key.asc")
}

func TestVerifyAFolderOfZips(t *testing.T) {
	t.Parallel()
	w := newBareAuditWorld(t)
	w.must(w.latest.WriteZips(w.path("mirror")))
	w.verify("mirror").exits(0).says("0 signed, 2 unsigned").omits("warning")
	w.verify("mirror --key key.asc").exits(1).says("no signature covers")
	w.write(demoArchive, string(testregistry.MakeZip(testregistry.Entry{Name: "bin/terraform-provider-demo"}).Bytes()))
	w.verify("mirror").exits(3).says("has no provider executable")

	w.must(w.latest.WriteSigned(w.path("mirror")))
	w.verify("mirror").exits(0).says("was not checked", "--key", "0 signed")
	w.verify("mirror --key key.asc").exits(0).says("is verified").omits("warning")
	w.verify("mirror --key other.asc").exits(3).says("signed by another key")
	w.write(demoFolder+"publisher.asc", w.read("key.asc"))
	w.verify("mirror").exits(0).says("2 signed", "is consistent").omits("warning")
	w.verify("mirror --key other.asc").exits(3).says("which is not pinned")

	// Of several signatures, one by a pinned key is enough.
	second := testregistry.NewKey("Second")
	w.write("second.asc", second.Armor)
	w.write(demoSums+"."+second.ID()[8:]+".sig", string(second.Sign(w.latest.Sums(), testregistry.DefaultSignedAt)))
	w.verify("mirror --key second.asc").exits(0).says("is verified")
	w.verify("mirror --key key.asc").exits(0).says("is verified")
	w.erase(demoSums + "." + second.ID()[8:] + ".sig")

	w.write(demoArchive, string(demoZip("wrong").Bytes()))
	w.verify("mirror").exits(3).says("SHA256SUMS gives " + demoZip("linux").SHA256)
	w.substitute(demoSums, demoZip("linux").SHA256, demoZip("wrong").SHA256)
	w.verify("mirror").exits(3).says("bad signature")

	// Genuine sums of another release vouch for nothing.
	w.write(demoSums, string(w.old.Sums()))
	w.write(demoSums+".sig", string(w.old.Signature()))
	w.verify("mirror --key key.asc").exits(1).says("has no line for this package")
}

func TestVerifyComparesTwoMirrors(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	w.run("publish", "copy").exits(0)
	w.wantNoFinding("copy --against mirror")

	w.registry.AddVersions("acme/demo", "1.2.0")
	w.registry.AddVersions("acme/more", "1.0.0")
	w.manifest("providers: [{source: acme/demo}, {source: acme/more}]")
	w.run("generate").exits(0)
	w.verify("mirror --against copy").exits(0).says("copy does not have this package")
	w.obey(w.verify("copy --against mirror --quick").exits(1).says("acme/demo 1.2.0: it lacks", "acme/more 1.0.0: it lacks"))
	w.wantNoFinding("copy --against mirror")

	rebuilt := testregistry.Build(testregistry.Release{Address: "acme/more", Version: "1.0.0", Build: "again", Platforms: w.old.Platforms})
	w.must(rebuilt.WritePlainMirror(w.path("listed")))
	w.must(rebuilt.WriteZips(w.path("zips")))
	w.verify("listed --against mirror --only acme/more --quick").exits(3).says("mirror has other bytes")
	w.verify("zips --against mirror --only acme/more --quick").exits(0).says("was not compared")
	w.verify("zips --against mirror --only acme/more").exits(3).says("mirror has other bytes")
	w.verify("mirror --against zips --only acme/more").exits(3).says("zips has other bytes")
}

func TestVerifyReadsLargeZipsToo(t *testing.T) {
	t.Parallel()
	w := newBareAuditWorld(t)
	large := w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.2.0", Size: 1 << 20})
	w.run("generate").exits(0)
	w.verify("mirror --key key.asc").exits(0).says("is verified", "2.0 MiB of zips read")
	w.flipBit(zipPath("mirror", large, "linux_amd64"))
	w.verify("mirror").exits(3).says("1.2.0 linux_amd64", "1 alarm.")
}

func TestVerifyAHostWithAnotherSpellingInURLs(t *testing.T) {
	t.Parallel()
	w := newBareAuditWorld(t)
	const address = "b\u00fccher.example/acme/demo"
	w.write("offline/"+address+"/"+filepath.Base(demoArchive), string(demoZip("linux").Bytes()))
	w.manifest("providers: [{source: " + address + ", platforms: [linux_amd64]}]\nsources: [{filesystem_mirror: offline, allow_unsigned: true}]")
	w.run("generate").exits(0)
	location := w.host(nil)
	w.wantNoFinding("mirror")
	w.wantNoFinding(location)
	w.substitute("mirror/xn--bcher-kva.example/acme/demo/1.1.0.json", demoZip("linux").H1(), demoZip("wrong").H1())
	w.verify(location).exits(3).says("not a hash of the recorded package")
	w.obey(w.verify("mirror").exits(3).says("xn--bcher-kva.example/acme/demo/1.1.0.json lists"))
	w.wantNoFinding("mirror")
}

func TestVerifyAMirrorThatAClientMade(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w := newBareAuditWorld(t)
		client := testenv.NewClient(t, kind, w.registry.CLIConfig(), w.certFile)
		client.WriteFile("main.tf", testenv.RequireProvider("demo", demoAddress, "1.1.0"))
		client.Run("providers", "mirror", "-platform=linux_amd64", "-platform=darwin_arm64", w.path("mirror"))
		w.verify("mirror --upstream").exits(0).says("2 packages", "is consistent").omits("warning")
		w.wantNoFinding(w.host(nil) + " --against mirror")
		w.unpack("").exits(0)
		w.wantNoFinding("plugins --against mirror")
	})
}

func TestVerifyUpstream(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *auditWorld{"ours": newAuditWorld, "another tool's": newForeignAuditWorld} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t)
			w.registry.ResetLog()
			w.wantNoFinding("mirror --upstream")
			w.registry.Remove("acme/demo", "1.1.0")
			w.verify("mirror --upstream").exits(0).says("1.1.0: its registry does not list this version")
			w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: "again"})
			w.verify("mirror --upstream").exits(3).says("1.0.0: the release has changed")
			if n := w.registry.ZipBytes(); n != 0 {
				t.Errorf("%d bytes of zips came from the registry", n)
			}
			w.registry.Stop()
			w.verify("mirror --upstream").exits(1).says("could not be asked")
		})
	}
}

func TestVerifyABucket(t *testing.T) {
	t.Parallel()
	minio := storetest.MinIO(t)
	w := newBareAuditWorld(t)
	w.setenv(minio.Env...)
	bucket := minio.Location(t)
	w.verify(bucket).exits(1).says("no provider package")
	w.verify("s3://no-such-bucket").exits(1).omits("consistent")

	w.registry.AddVersions("acme/demo", "1.2.0+build")
	w.manifest(`providers: [{source: acme/demo, versions: ["1.1.0", "1.2.0+build"]}]` + "\nregistry_protocol: true")
	w.run("sync", bucket).exits(0)
	w.verify(bucket+" --key key.asc").exits(0).says("is verified", "4 packages").omits("warning")
	w.wantNoFinding(bucket + " --quick")
	w.run("unpack", "--mirror", bucket, "-o", "plugins").exits(0)
	w.wantNoFinding("plugins --against " + bucket)

	w.erase("plugins")
	w.must(os.RemoveAll(minio.Dir + "/" + strings.TrimPrefix(bucket, "s3://") + strings.TrimPrefix(demoArchive, "mirror")))
	w.obey(w.verify(bucket + " --quick").exits(3).says("linux_amd64.zip is missing"))
	w.wantNoFinding(bucket)
}
