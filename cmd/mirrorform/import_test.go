package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

func TestImportTwiceChangesNothing(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.do("export -o all.tar").exits(0)
	w.registry.Stop()
	w.write("publisher.asc", testregistry.DefaultKey().Armor)
	w.do("import all.tar far --dry-run").exits(0).says("would be stored")
	w.do("import all.tar far --sha256 " + strings.Repeat("1", 64)).exits(3).says("its SHA-256 is " + w.sha256Of("all.tar"))
	w.do("import all.tar far --sha256 " + strings.Repeat("0", 64)).exits(2)
	w.run("import", "all.tar", "far", "--sha256", "").exits(2)
	w.do("import all.tar far --key " + testregistry.NewKey("other").Fingerprint).exits(3).says("not pinned")
	w.do("import nothing.tar far").exits(1).says("nothing.tar")
	w.wantNoFile("far")

	line := "import all.tar far --json --key publisher.asc --sha256 " + strings.ToUpper(w.sha256Of("all.tar"))
	w.do(line).exits(0)
	w.wantRelease("far", w.null)
	w.wantRelease("far", w.random)
	before := w.snapshot("far")
	if again := w.do(line).exits(0).transferred(); again.Changed || again.Unchanged != 2 {
		t.Errorf("the second import: %+v", again)
	}
	w.wantUntouched("far", before)
}

func TestImportNamesDamage(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.do("export -o all.tar").exits(0)
	sound := w.read("all.tar")
	for data, want := range map[string]string{
		sound[:len(sound)/2]:              "cut short, in the middle of registry.terraform.io/hashicorp/random/",
		sound[:len(sound)-1024]:           "cut short",
		sound + sound:                     "more follows",
		"\x1f\x8b" + sound[2:]:            "decompress",
		"":                                "no tar",
		sound[:1024] + "X" + sound[1025:]: "damaged at byte 1024",
		strings.Replace(sound, `"signed_at": "2`, `"signed_at": "1`, 1): "do not match its seal",
	} {
		w.write("bad.tar", data)
		w.do("import bad.tar far").exits(3).says("bad.tar", want)
	}
	w.write("bad.tar", strings.Replace(sound, `{"bundle_format":1}`, `{"bundle_format":2}`, 1))
	w.do("import bad.tar far").exits(1).says("upgrade mirrorform")
	w.wantNoFile("far")

	w.write("bad.tar", sound)
	w.flipByte("bad.tar", string(w.random.Zip("linux_amd64").Bytes()))
	w.do("import bad.tar far").exits(3).says("random 3.6.0 linux_amd64", "wrong bytes", "copy the bundle again")
	w.wantRelease("far", w.null)
	w.wantVersions("far", "hashicorp/random")
	w.do("verify far").exits(0)
}

// appendEntry writes a copy of a tar with one more, empty, entry.
func (w *gapWorld) appendEntry(from, to string, extra tar.Header) {
	w.t.Helper()
	var out bytes.Buffer
	reader, writer := tar.NewReader(strings.NewReader(w.read(from))), tar.NewWriter(&out)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		w.must(errors.Join(err, writer.WriteHeader(header)))
		_, err = io.Copy(writer, reader)
		w.must(err)
	}
	w.must(errors.Join(writer.WriteHeader(&extra), writer.Close()))
	w.write(to, out.String())
}

func TestImportRefusesOddEntries(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.systemTar("-cf", "plain.tar", "-C", "mirror", ".")
	for _, c := range []struct {
		entry tar.Header
		want  string
	}{
		{tar.Header{Name: "../escaped"}, "would escape"},
		{tar.Header{Name: w.path("escaped")}, "would escape"},
		{tar.Header{Name: `a\..\..\escaped`}, "would escape"},
		{tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "../mirror.yaml"}, "is a link"},
		{tar.Header{Name: "link", Typeflag: tar.TypeLink, Linkname: "mirrorform.json"}, "is a link"},
		{tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}, "is no ordinary file"},
		{tar.Header{Name: "mirrorform.json"}, "is there twice"},
	} {
		w.appendEntry("plain.tar", "bad.tar", c.entry)
		w.do("import bad.tar far").exits(3).says(fmt.Sprintf("%q %s", c.entry.Name, c.want))
	}
	w.do("export -o all.tar").exits(0)
	w.appendEntry("all.tar", "bad.tar", tar.Header{Name: "late"})
	w.do("import bad.tar far").exits(3).says("added after")
	w.wantNoFile("far", "escaped")
}

func TestImportOfAPlainTar(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	for i, args := range []string{"-C mirror .", "mirror", "-C mirror registry.terraform.io"} {
		w.systemTar(strings.Fields("-cf plain.tar " + args)...)
		far := fmt.Sprint("far", i)
		w.do("import plain.tar " + far + " --key " + testregistry.DefaultKey().Fingerprint).exits(0)
		w.wantRelease(far, w.null)
		w.wantRelease(far, w.random)
	}
	w.do("export -o delta.tar --since plain.tar").exits(0)
	w.wantZips("delta.tar")
	w.systemTar("-cf", "two.tar", "mirror", "far0")
	w.do("import two.tar far").exits(1).says("must hold one mirror")
	w.systemTar("-cf", "none.tar", "mirror.yaml")
	w.do("import none.tar far").exits(1).says("must hold one mirror")

	// A plain tar has no seal, so it is the inflating that finds a wrong h1:.
	record := providerDir("mirror", "hashicorp/null") + "/mirrorform.json"
	w.write(record, strings.Replace(w.read(record), w.null.Zip("linux_amd64").H1(), w.null.Zip("darwin_arm64").H1(), 1))
	w.systemTar("-cf", "plain.tar", "mirror")
	w.do("import plain.tar far").exits(3).says("null 3.2.3 linux_amd64")
	w.wantVersions("far", "hashicorp/null")
}

func TestImportFollowsNoURL(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	host := testregistry.StartDir(t, w.path("mirror"), testregistry.Options{})
	dir := providerDir("pointing", "hashicorp/null")
	w.write(dir+"/index.json", `{"versions":{"3.2.3":{}}}`)
	w.write(dir+"/3.2.3.json", fmt.Sprintf(`{"archives":{"linux_amd64":{"url":%q}}}`, host.URL()+zipPath("", w.null, "linux_amd64")[1:]))

	w.manifest(gapProviders + fmt.Sprintf("publish: [{url: based, archive_base_url: %q}]", host.URL()))
	w.do("publish").exits(0)
	host.ResetLog()
	for _, folder := range []string{"pointing", "based"} {
		w.systemTar("-cf", "plain.tar", folder)
		w.do("import plain.tar far").exits(1).says("import uses no network")
		w.wantVersions("far", "hashicorp/null")
		w.do("client-config " + folder).exits(2).says("no filesystem mirror")
	}
	if n := host.Count(); n != 0 {
		t.Errorf("import made %d requests", n)
	}

	// Export runs on the open side, and does fetch such zips.
	w.do("export --from based -o all.tar").exits(0)
	host.Stop()
	w.do("export --from mirror -o same.tar").exits(0).says(w.sha256Of("all.tar"))
	w.do("import all.tar far").exits(0)
	w.wantRelease("far", w.null)
}

func TestImportKeepsFirstBytes(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.registry.Add(testregistry.Release{Address: "hashicorp/null", Version: "3.2.3", Build: "again"})
	w.do("generate -o rebuilt").exits(0)
	w.do("export --from mirror --inventory -o far.json").exits(0)
	w.do("export --from rebuilt -o delta.tar --since far.json").exits(0)
	w.do("import delta.tar mirror").exits(3).says("the release has changed")
	w.wantRelease("mirror", w.null)
}

func TestImportChecksSignatures(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	record := providerDir("mirror", "hashicorp/null") + "/mirrorform.json"
	w.write(record, strings.Replace(w.read(record), "manifest.json", "manifest.JSON", 1))
	w.systemTar("-cf", "plain.tar", "mirror")
	w.do("import plain.tar far").exits(3).says("null 3.2.3", "bad signature")
	w.wantVersions("far", "hashicorp/null")
	w.wantRelease("far", w.random)
}

func TestImportOfAnEmptyDeltaBringsSettings(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.do("export -o all.tar").exits(0)
	w.do("import all.tar far").exits(0)
	w.manifest(gapProviders + "registry_protocol: true")
	w.do("generate").exits(0)
	w.do("export -o delta.tar --since all.tar").exits(0)
	w.do("import delta.tar far").exits(0)
	w.do("client-config far --url https://mirror.test").exits(0).says(`host "registry.terraform.io"`)
	if !w.exists(providerDir("far", "hashicorp/null") + "/3.2.3/download/linux/amd64") {
		t.Error("the far side has no registry documents")
	}
}
