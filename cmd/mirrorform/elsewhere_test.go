package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// splitMirror is a world with the folders "json" and "zips", each on its own server.
type splitMirror struct {
	*world
	json, zips *testregistry.Server
	// front and back are the publish entries of the two, and plain that of "json"
	// without archive_base_url.
	front, back, plain string
}

const splitProvider = "example.com/acme/demo"

func newSplitMirror(t *testing.T, versions ...string) *splitMirror {
	t.Helper()
	s := &splitMirror{world: newWorld(t), back: "{url: ./zips}", plain: "{url: ./json}"}
	for _, dir := range []string{"json", "zips"} {
		s.must(os.Mkdir(s.path(dir), 0o755))
	}
	s.json, s.zips = testregistry.StartDir(t, s.path("json"), testregistry.Options{}), testregistry.StartDir(t, s.path("zips"), testregistry.Options{})
	s.front = s.frontAt(s.zips.URL())
	for _, v := range versions {
		s.registry.Add(testregistry.Release{Address: splitProvider, Version: v, Platforms: []string{testenv.Platform, "plan9_arm"}})
	}
	return s
}

func (*splitMirror) frontAt(base string) string {
	return fmt.Sprintf("{url: ./json, archive_base_url: %q}", base)
}

// ask writes a manifest for these versions, with a retention that keeps no other.
func (s *splitMirror) ask(versions string, targets ...string) {
	s.t.Helper()
	s.write("mirror.yaml", fmt.Sprintf("platforms: all\nproviders: [{source: %s, versions: [%s]}]\nretention: {keep: 0, grace: 0s}\npublish: [%s]\n",
		splitProvider, versions, strings.Join(targets, ", ")))
}

func (s *splitMirror) zipsIn(root string) int {
	zips, _ := filepath.Glob(s.path(root + "/" + splitProvider + "/*.zip"))
	return len(zips)
}

// offers checks that "json" lists exactly these versions, and that each zip is at
// base, or beside the JSON if that is empty.
func (s *splitMirror) offers(base string, versions ...string) {
	s.t.Helper()
	var index struct{ Versions map[string]struct{} }
	if name := "json/" + splitProvider + "/index.json"; s.exists(name) {
		s.must(json.Unmarshal([]byte(s.read(name)), &index))
	}
	if listed := slices.Sorted(maps.Keys(index.Versions)); !slices.Equal(listed, versions) {
		s.t.Errorf("the index lists %q, want %q", listed, versions)
	}
	for _, v := range versions {
		for platform, archive := range s.archives("json", splitProvider, v) {
			name, folder, want := "terraform-provider-demo_"+v+"_"+platform+".zip", "json/", ""
			if base != "" {
				folder, want = "zips/", base+splitProvider+"/"
			}
			want += strings.ReplaceAll(name, "+", "%2B")
			if archive.URL != want || !s.exists(folder+splitProvider+"/"+name) || !strings.Contains(s.read("json/"+splitProvider+"/index.html"), want+`"`) {
				s.t.Errorf("%s %s is at %s; want it at %s, in %s and on the page", v, platform, archive.URL, want, folder)
			}
		}
	}
}

func TestClientsInstallWithZipsElsewhere(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		testenv.Tool(t, kind.Name)
		s := newSplitMirror(t, "1.0.0", "2.0.0+meta", "3.0.0")
		installs := func(version string, from *testregistry.Server) {
			t.Helper()
			client := testenv.NewClient(t, kind, testenv.NetworkMirrorConfig(s.json.URL()), s.certFile)
			client.WriteFile("main.tf", testenv.RequireProvider("demo", splitProvider, version))
			s.json.ResetLog()
			s.zips.ResetLog()
			client.Run("init")
			if from.ZipBytes() == 0 || from.ZipBytes() != s.json.ZipBytes()+s.zips.ZipBytes() {
				t.Errorf("%s did not come from %s alone", version, from.URL())
			}
		}
		s.ask("1.0.0", s.plain)
		s.run("sync").exits(0)
		s.ask("1.0.0, 2.0.0+meta", s.front, s.back)
		s.run("sync").exits(0).says("1.0.0 moved", "2.0.0+meta added")
		installs("1.0.0", s.zips)
		installs("2.0.0+meta", s.zips)

		s.ask("2.0.0+meta, 3.0.0", s.front, s.back)
		s.run("generate").exits(0)
		s.run("publish").exits(0)
		s.run("prune").exits(0)
		s.offers(s.zips.URL(), "2.0.0+meta", "3.0.0")
		if front, back := s.zipsIn("json"), s.zipsIn("zips"); front != 0 || back != 4 {
			t.Errorf("after the prune there are %d and %d zips, want 0 and 4", front, back)
		}
		installs("3.0.0", s.zips)
		s.run("verify", s.json.URL()).exits(0)

		s.ask("2.0.0+meta, 3.0.0", s.plain)
		s.run("sync").exits(0)
		installs("3.0.0", s.json)
	})
}

func TestZipsElsewhereAreCheckedBeforeListing(t *testing.T) {
	t.Parallel()
	s := newSplitMirror(t, "1.0.0")
	s.ask("1.0.0", s.front)
	s.run("sync", "--dry-run").exits(1).says("is not at archive_base_url")
	s.run("sync").exits(1).says("is not listed", "is not at archive_base_url")
	// A target that takes the zips proves nothing about a mistyped URL.
	s.ask("1.0.0", s.frontAt(s.zips.URL()+"typo/"), s.back)
	s.run("sync", "--dry-run").exits(0)
	s.run("sync").exits(1).says("is not at archive_base_url")

	s.ask("1.0.0", s.front)
	s.zips.Set(testregistry.Options{Token: "secret", GuardFiles: true})
	s.cliConfig = fmt.Sprintf("credentials %q {\n  token = \"secret\"\n}\n", s.zips.Host())
	s.run("sync").exits(1).says("without a token")
	s.zips.Set(testregistry.Options{NoRanges: true})
	heal := s.zips.Inject(testregistry.Fault{Effect: testregistry.HTMLPage()})
	s.run("sync").exits(1).says("bytes, not")
	s.offers("")

	heal()
	s.ask("1.0.0", s.front, s.back)
	s.run("sync", "--repair").exits(0)
	s.offers(s.zips.URL(), "1.0.0")
	before := s.snapshot("json")
	s.zips.ResetLog()
	s.run("sync").exits(0)
	s.wantUntouched("json", before)
	if s.zips.Count() > 0 || s.zipsIn("json") > 0 {
		t.Errorf("an unchanged run made %d requests, and there are %d zips beside the JSON", s.zips.Count(), s.zipsIn("json"))
	}
	s.run("publish", "--from", "json", "copy").exits(0)
	s.wantVersions("copy", splitProvider, "1.0.0")
	s.run("export", "--from", "json", "-o", "bundle.tar").exits(0)
	s.zips.Stop()
	s.run("import", "bundle.tar", "far").exits(0)
	s.wantVersions("far", splitProvider, "1.0.0")
	for _, root := range []string{"copy", "far"} {
		s.wantNowhereIn(root, s.zips.URL())
	}
}

func TestChangingArchiveBaseURLLosesNoVersion(t *testing.T) {
	t.Parallel()
	s := newSplitMirror(t, "1.0.0", "2.0.0")
	s.ask("1.0.0, 2.0.0", s.plain)
	s.run("sync").exits(0)

	s.ask("2.0.0", s.front)
	s.run("sync").exits(1).says("stays as it was")
	s.offers("", "1.0.0", "2.0.0")
	s.run("verify", "json").exits(0)
	s.run("publish", "--from", "json", "zips").exits(0)
	s.registry.ResetLog()
	s.run("sync").exits(0).says("1.0.0 moved", "2.0.0 moved")
	s.offers(s.zips.URL(), "1.0.0", "2.0.0")
	if moved := s.registry.ZipBytes(); moved > 0 {
		t.Errorf("the move fetched %d bytes", moved)
	}

	s.ask("2.0.0", s.frontAt(s.zips.URL()+"typo/"))
	s.run("sync").exits(1)
	s.offers(s.zips.URL(), "1.0.0", "2.0.0")

	zips, _ := filepath.Glob(s.path("json/" + splitProvider + "/*_plan9_arm.zip"))
	for _, zip := range zips {
		s.must(os.Remove(zip))
	}
	s.registry.Remove(splitProvider, "1.0.0")
	s.ask("2.0.0", s.plain)
	s.run("sync").exits(1).says("2.0.0 moved", "clients still get it from "+s.zips.URL())
	if url := s.archives("json", splitProvider, "1.0.0")["plan9_arm"].URL; !strings.HasPrefix(url, s.zips.URL()) {
		t.Errorf("a zip that no source has is now at %s", url)
	}
	s.write("mirror.yaml", s.read("mirror.yaml")+fmt.Sprintf("sources: [direct, {network_mirror: %q}]\n", s.zips.URL()))
	s.run("sync").exits(0)
	s.offers("", "1.0.0", "2.0.0")
}

func TestPruneKeepsZipsThatAnotherMirrorLists(t *testing.T) {
	t.Parallel()
	s := newSplitMirror(t, "1.0.0", "2.0.0", "3.0.0")
	s.ask("1.0.0, 2.0.0, 3.0.0", s.back, s.front)
	s.run("sync").exits(0)
	s.ask("3.0.0", s.back, s.front)
	s.run("prune", "zips").exits(0)
	s.run("prune", "-f", "mirror.yaml", "--forget", splitProvider+"@1.0.0", "zips").exits(1).says("still offers version 1.0.0")
	record := "json/" + splitProvider + "/mirrorform.json"
	sound := s.read(record)
	s.write(record, "{")
	s.run("prune").exits(3).says("nothing is deleted here")
	s.write(record, sound)
	s.offers(s.zips.URL(), "1.0.0", "2.0.0", "3.0.0")

	s.run("prune", "--forget", splitProvider+"@1.0.0").exits(0)
	s.run("prune", "--dry-run").exits(0).says("2 would be deleted")
	s.run("prune").exits(0)
	s.offers(s.zips.URL(), "3.0.0")
	s.wantVersions("zips", splitProvider, "3.0.0")
}

func TestDelistedVersionReturnsOnlyWithItsZips(t *testing.T) {
	t.Parallel()
	s := newSplitMirror(t, "1.0.0", "2.0.0")
	withGrace := func(versions string, targets ...string) {
		s.ask(versions, targets...)
		s.write("mirror.yaml", strings.Replace(s.read("mirror.yaml"), "grace: 0s", "grace: 1h", 1))
	}
	withGrace("1.0.0, 2.0.0", s.front, s.back)
	s.run("sync").exits(0)
	withGrace("2.0.0", s.front)
	s.run("prune").exits(0)
	s.ask("2.0.0", s.front, s.back)
	s.run("prune", "zips").exits(0)
	if zips := s.zipsIn("zips"); zips != 4 {
		t.Errorf("%d zips are left while the version is in its grace, want 4", zips)
	}
	// Without the manifest, nothing tells of the other mirror.
	s.run("prune", "--forget", splitProvider+"@1.0.0", "zips").exits(0)

	withGrace("1.0.0, 2.0.0", s.front)
	s.run("prune").exits(0)
	s.run("sync").exits(1).says("is not at archive_base_url")
	s.offers(s.zips.URL(), "2.0.0")
	withGrace("1.0.0, 2.0.0", s.front, s.back)
	s.run("sync").exits(0)
	s.offers(s.zips.URL(), "1.0.0", "2.0.0")
}
