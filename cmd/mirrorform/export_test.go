package main

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/internal/bundle"
	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// gapWorld has a mirror of null 3.2.3 and random 3.6.0, each for two platforms.
type gapWorld struct {
	*world
	null, random *testregistry.Built
}

const gapProviders = "providers: [{source: hashicorp/null, latest: all}, {source: hashicorp/random}]\n"

func newGapWorld(t *testing.T) *gapWorld {
	t.Helper()
	w := &gapWorld{world: newWorld(t)}
	w.null = w.registry.Add(testregistry.Release{Address: "hashicorp/null", Version: "3.2.3"})
	w.random = w.registry.Add(testregistry.Release{Address: "hashicorp/random", Version: "3.6.0", Size: 1200 << 10})
	w.manifest(gapProviders)
	w.run("generate").exits(0)
	return w
}

// do runs a command line that has no quoted words.
func (w *gapWorld) do(line string) *ran {
	w.t.Helper()
	return w.run(strings.Fields(line)...)
}

// addNull brings another version of null into the mirror.
func (w *gapWorld) addNull(version string) *testregistry.Built {
	w.t.Helper()
	release := w.registry.Add(testregistry.Release{Address: "hashicorp/null", Version: version})
	w.run("generate").exits(0)
	return release
}

func (w *gapWorld) sha256Of(rel string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(w.read(rel))))
}

// systemTar runs the machine's own tar.
func (w *gapWorld) systemTar(args ...string) {
	w.t.Helper()
	if r := w.startCommand(w.command(testenv.Tool(w.t, "tar"), args...)).wait().exits(0); r.stderr != "" {
		w.t.Errorf("tar complains: %s", r)
	}
}

// wantZips checks which packages a bundle carries, given as TYPE_VERSION_OS_ARCH.
func (w *gapWorld) wantZips(file string, want ...string) {
	w.t.Helper()
	var got []string
	for reader := tar.NewReader(strings.NewReader(w.read(file))); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		w.must(err)
		if name, isZip := strings.CutSuffix(filepath.Base(header.Name), ".zip"); isZip {
			got = append(got, strings.TrimPrefix(name, "terraform-provider-"))
		}
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("%s carries %q, want %q", file, got, want)
	}
}

func (w *gapWorld) wantNoFile(patterns ...string) {
	w.t.Helper()
	for _, pattern := range patterns {
		if found, _ := filepath.Glob(w.path(pattern)); found != nil {
			w.t.Errorf("there is %q", found)
		}
	}
}

// flipByte damages a file in the middle of the first place that holds text.
func (w *gapWorld) flipByte(rel, text string) {
	w.t.Helper()
	data := []byte(w.read(rel))
	at := strings.Index(string(data), text)
	if at < 0 {
		w.t.Fatalf("%s lacks %.40q", rel, text)
	}
	data[at+len(text)/2] ^= 1
	w.write(rel, string(data))
}

func TestExportUnpacksToASoundMirror(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.do("export -o all.tar").exits(0).says("SHA-256: "+w.sha256Of("all.tar"), "2 versions (4 packages)", testregistry.DefaultKey().Fingerprint)
	w.must(os.Mkdir(w.path("out"), 0o777))
	w.systemTar("-xf", "all.tar", "-C", "out")
	w.wantRelease("out", w.null)
	w.wantRelease("out", w.random)
	w.do("verify out --key " + testregistry.DefaultKey().Fingerprint).exits(0).omits("warning")
	if w.do("generate -o out --json").exits(0).transferred().Changed {
		t.Error("generate found something to mend in the unpacked bundle")
	}
	if piped := w.do("export -o -").exits(0); piped.stdout != w.read("all.tar") || !strings.Contains(piped.stderr, w.sha256Of("all.tar")) {
		t.Errorf("standard output is not the bundle alone; stderr: %s", piped.stderr)
	}
}

func TestExportIsReproducible(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.addNull("3.10.0+b1")
	want := decodeJSON[bundle.Result](w.do("export -o first.tar --json").exits(0)).SHA256.String()
	same := func(from string) {
		t.Helper()
		if w.do("export -o again.tar --from " + from).exits(0); w.sha256Of("again.tar") != want {
			t.Errorf("the bundle from %s differs", from)
		}
	}
	// Another order, another time, another kind of source, and a version that came and went.
	w.do("publish --from mirror copy --platform linux_amd64 --only hashicorp/random").exits(0)
	w.do("publish --from mirror copy").exits(0)
	record := providerDir("copy", "hashicorp/null") + "/mirrorform.json"
	w.write(record, strings.ReplaceAll(w.read(record), `"added_at": "2`, `"added_at": "1`))
	w.registry.Add(testregistry.Release{Address: "hashicorp/null", Version: "1.0.0"})
	w.do("generate -o copy").exits(0)
	w.registry.Remove("hashicorp/null", "1.0.0")
	w.manifest(gapProviders + "retention: {keep: 0, grace: 1h}")
	w.do("prune copy --forget registry.terraform.io/hashicorp/null@1.0.0").exits(0)
	same("copy")
	same(testregistry.StartDir(t, w.path("mirror"), testregistry.Options{}).URL())
	w.do("import first.tar imported").exits(0)
	same("imported")

	minio := storetest.MinIO(t)
	w.setenv(minio.Env...)
	bucket := minio.Location(t)
	w.do("import first.tar " + bucket).exits(0)
	same(bucket)
}

func TestExportSelects(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.addNull("3.2.4")
	w.do("export -o a.tar --only hashicorp/null --platform linux_amd64").exits(0)
	w.wantZips("a.tar", "null_3.2.3_linux_amd64", "null_3.2.4_linux_amd64")
	w.do("import a.tar far").exits(0)
	w.wantRelease("far", w.null, "linux_amd64")

	w.write("app/.terraform.lock.hcl", "provider \"registry.terraform.io/hashicorp/null\" {\n  version = \"3.2.3\"\n}\n")
	w.do("export -o b.tar --lock-file app").exits(0)
	w.wantZips("b.tar", "null_3.2.3_darwin_arm64", "null_3.2.3_linux_amd64")

	w.do("export -o c.tar --dry-run").exits(0).says("would hold 3 versions (6 packages)")
	w.do("export -o c.tar --only hashicorp/aws").exits(1).says("none that was selected")
	w.do("export -o c.tar --key "+testregistry.NewKey("other").Fingerprint).exits(3).says("not pinned", "No bundle")
	w.do("export -o mirror").exits(2).says("no ordinary file")
	w.do("export -o nowhere/c.tar").exits(1).says("cannot create nowhere/c.tar")
	w.do("export -o a.tar --since a.tar").exits(2).says("would replace")
	w.do("export -o c.tar --since mirror/mirrorform.json").exits(2).says("no inventory")
	w.do("export").exits(2).says("-o FILE")
	w.wantNoFile("c.tar*", ".mirrorform-*")
}

func TestExportOfADamagedMirrorLeavesTheLastBundle(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.do("export -o all.tar").exits(0)
	before := w.read("all.tar")
	w.flipByte(zipPath("mirror", w.null, "linux_amd64"), "terraform-provider")
	w.flipByte(zipPath("mirror", w.random, "linux_amd64"), "terraform-provider")
	w.must(os.Remove(w.path(zipPath("mirror", w.random, "darwin_arm64"))))
	w.flipByte(providerDir("mirror", "hashicorp/null")+"/"+w.null.SumsName(), "terraform-provider")
	w.do("export -o all.tar --max-size 100kB").exits(3).says("null 3.2.3 linux_amd64: wrong bytes", "random 3.6.0 linux_amd64: wrong bytes",
		"random 3.6.0 darwin_arm64", "SHA256SUMS is not the file that was verified")
	if w.read("all.tar") != before {
		t.Error("the earlier bundle was replaced")
	}
	w.wantNoFile("all.tar.*", ".mirrorform-*")
}

func TestExportOfAnotherToolsMirror(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.must(w.null.WritePlainMirror(w.path("plain")))
	w.do("export --from plain -o plain.tar").exits(0).says("UNSIGNED")
	w.do("import plain.tar far --key " + testregistry.DefaultKey().Fingerprint).exits(1).says("unsigned")
	w.wantVersions("far", "hashicorp/null")
	w.do("import plain.tar far").exits(0).says("UNSIGNED")
	w.wantRelease("far", w.null, w.null.Platforms...)
	w.do("export --from plain -o delta.tar --since plain.tar").exits(0)
	w.wantZips("delta.tar")
}

func TestDeltasChain(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.do("export -o 0.tar --platform linux_amd64").exits(0)
	w.do("export -o 1.tar --since 0.tar --only hashicorp/null").exits(0).says("leaving out 1 package")
	w.wantZips("1.tar", "null_3.2.3_darwin_arm64")
	newer := w.addNull("3.2.4")
	w.do("export -o 2.tar --since 1.tar").exits(0)
	w.wantZips("2.tar", "null_3.2.4_darwin_arm64", "null_3.2.4_linux_amd64", "random_3.6.0_darwin_arm64")
	w.do("export -o 3.tar --since 2.tar").exits(0).says("0 versions")

	w.do("import 1.tar far").exits(1).says("it is a delta", "null 3.2.3 linux_amd64", "--inventory")
	w.do("import 3.tar far").exits(1).says("it is a delta")
	w.wantNoFile("far")
	w.do("import 0.tar far").exits(0)
	before := w.snapshot("far")
	w.do("import 2.tar far").exits(1).says("null 3.2.3 darwin_arm64")
	w.wantUntouched("far", before)
	w.do("import 1.tar far").exits(0).says("completed")
	w.do("import 2.tar far").exits(0)
	w.do("import 3.tar far").exits(0).says("nothing added")

	w.must(os.Mkdir(w.path("unpacked"), 0o777))
	for _, file := range []string{"0.tar", "1.tar", "2.tar"} {
		w.systemTar("-xf", file, "-C", "unpacked")
	}
	for _, root := range []string{"far", "unpacked"} {
		for _, release := range []*testregistry.Built{w.null, newer, w.random} {
			w.wantRelease(root, release)
		}
		w.do("verify " + root).exits(0)
	}
}

func TestInventoryBringsWhatTheFarSideLacks(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.addNull("3.2.4")
	w.do("export -o all.tar").exits(0)
	w.do("import all.tar far").exits(0)
	w.write("far.yaml", "registries: [registry.terraform.io]\nplatforms: [linux_amd64]\nproviders: [{source: hashicorp/null, versions: 3.2.4}]\nretention: {keep: 0, grace: 0s}\n")
	w.do("prune -f far.yaml far").exits(0)
	w.must(os.Remove(w.path(zipPath("far", w.random, "linux_amd64"))))
	w.do("export --from far --inventory -o far.json").exits(0).says("5 packages")

	// As a mail program or an editor may leave it.
	w.write("far.json", "\ufeff"+strings.ReplaceAll(w.read("far.json"), "\n", "\r\n"))
	w.addNull("3.2.5")
	w.do("export -o delta.tar --since far.json").exits(0)
	w.wantZips("delta.tar", "null_3.2.5_darwin_arm64", "null_3.2.5_linux_amd64", "random_3.6.0_linux_amd64")
	w.do("import delta.tar far").exits(0).says("restored")
	w.wantVersions("far", "hashicorp/null", "3.2.4", "3.2.5")
	w.wantRelease("far", w.random)
}

func TestParts(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.do("export -o b.tar").exits(0)
	whole, digest := w.read("b.tar"), w.sha256Of("b.tar")
	w.do("export -o b.tar --max-size 100kB").exits(0)
	result := decodeJSON[bundle.Result](w.do("export -o b.tar --max-size 700kB --json").exits(0))
	want := []string{"b.tar.0001", "b.tar.0002", "b.tar.0003", "b.tar.0004", "b.tar.parts"}
	if found, _ := filepath.Glob(w.path("b.tar*")); !slices.Equal(result.Files, want) || len(found) != len(want) || result.SHA256.String() != digest {
		t.Fatalf("got %+v and files %q, want %q with SHA-256 %s", result, found, want, digest)
	}
	joined, list := "", ""
	for _, name := range want[:4] {
		if joined, list = joined+w.read(name), list+w.sha256Of(name)+"  "+name+"\n"; len(w.read(name)) > 700_000 {
			t.Errorf("%s is too large", name)
		}
	}
	if diff := cmp.Diff(list, w.read("b.tar.parts")); diff != "" || joined != whole {
		t.Fatalf("the parts are not the bundle; the list (-want +got):\n%s", diff)
	}

	second, third := w.read("b.tar.0002"), w.read("b.tar.0003")
	w.do("export -o other.tar --max-size 700kB --only hashicorp/random").exits(0)
	w.must(os.Remove(w.path("b.tar.0002")))
	w.do("import b.tar far").exits(1).says("missing, of its 4 parts: b.tar.0002")
	w.write("b.tar.0002", w.read("other.tar.0002"))
	w.do("import b.tar far").exits(3).says("b.tar.0002 is damaged, or is a part of another bundle")
	w.write("b.tar.0002", second[:1000])
	w.do("import b.tar far").exits(3).says("b.tar.0002 is cut short")
	w.write("b.tar.0002", third)
	w.write("b.tar.0003", second)
	w.do("import b.tar far").exits(3).says("b.tar.0002 is out of order: it holds part 3")
	w.write("b.tar.0002", second)
	w.write("b.tar.0003", third)
	w.must(os.Remove(w.path("b.tar.parts")))
	w.do("import b.tar far").exits(1).says("b.tar.parts", "cat")
	w.do("import b.tar.0001 far").exits(3).says("no list of parts")
	w.wantNoFile("far")

	w.write("b.tar.parts", strings.ReplaceAll(list, "\n", "\r\n"))
	w.do("import b.tar.0003 far --sha256 " + digest).exits(0)
	w.wantRelease("far", w.random)
	w.do("export -o b.tar.2027 --since b.tar").exits(0)
	w.do("import b.tar.2027 elsewhere").exits(1).says("it is a delta")
	w.do("export -o b.tar --max-size 1GB").exits(0)
	w.wantNoFile("b.tar.0*", "b.tar.parts")
}
