package main

import (
	"html"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

func (w *world) wantInFile(rel string, has bool, texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		if strings.Contains(w.read(rel), text) != has {
			w.t.Errorf("%s holds %q: %v, want %v", rel, text, !has, has)
		}
	}
}

// wantLinksWork checks that every link of a page leads to a file.
func (w *world) wantLinksWork(dir string) {
	w.t.Helper()
	for _, link := range regexp.MustCompile(`<a [^>]*href="([^"#]+)"`).FindAllStringSubmatch(w.read(dir+"/index.html"), -1) {
		if !w.exists(dir + "/" + link[1]) {
			w.t.Errorf("the page in %s links to %s, which is not there", dir, link[1])
		}
	}
}

func TestSiteFollowsTheMirror(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	releases := w.registry.AddVersions("hashicorp/null", "3.1.0", "3.2.0")
	w.must(testregistry.Build(testregistry.Release{Address: "hashicorp/null", Version: "2.0.0"}).WritePlainMirror(w.path("mirror")))
	w.write("mirror/assets/css/fonts/sans.woff2", "")
	dir := providerDir("mirror", "hashicorp/null")
	page := dir + "/index.html"
	w.manifest("providers: [{source: hashicorp/null, latest: all}]")
	w.run("generate").exits(0)
	w.wantInFile(page, true, `id="v3.1.0"`, releases[1].Zip("linux_amd64").ZH(), testregistry.DefaultKey().Fingerprint, ">Adopted<")
	w.wantInFile("mirror/index.html", false, "assets")
	shown := html.UnescapeString(regexp.MustCompile(`</?mark[^>]*>`).ReplaceAllString(w.read("mirror/index.html"), ""))
	printed := w.run("client-config", "mirror", "--url", "https://YOUR-MIRROR-URL/").exits(0).stdout
	if _, config, _ := strings.Cut(printed, "\n\n"); !strings.Contains(shown, "<code>"+config+"</code>") {
		t.Errorf("the root page does not show what client-config prints:\n%s", config)
	}
	w.wantLinksWork("mirror")
	w.wantLinksWork(dir)
	before, whole := w.snapshot("mirror"), w.read(page)
	w.run("generate").exits(0)
	w.wantUntouched("mirror", before)

	w.write(page, "")
	w.must(os.Remove(w.path("mirror/index.html")))
	w.run("generate").exits(0)
	w.wantInFile(page, true, whole)
	w.wantInFile("mirror/index.html", true, "registry.terraform.io/hashicorp/null/index.html")

	w.run("publish", "--from", "mirror", "copy").exits(0)
	w.wantInFile(providerDir("copy", "hashicorp/null")+"/index.html", true, ">Unsigned<", ">Signed<")
	w.wantLinksWork("copy")

	w.manifest("providers: [{source: hashicorp/null}]\nretention: {keep: 0}")
	w.run("prune").exits(0)
	w.wantInFile(page, false, "3.1.0", "2.0.0", ">Adopted<")
	w.wantInFile(page, true, `id="v3.2.0"`)
}

func TestSiteSparesOtherPages(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.registry.AddVersions("hashicorp/null", "3.2.0")
	const own = "<h1>Ours</h1>"
	files := []string{"www/index.html", "www/404.html", "www/_headers", providerDir("www", "hashicorp/null") + "/index.html"}
	for _, name := range files {
		w.write(name, own)
	}
	for _, site := range []string{"true", "false"} {
		w.manifest("providers: [{source: hashicorp/null}]\npublish: [{url: www, pages: cloudflare}]\nsite: " + site)
		w.run("sync").exits(0)
		before := w.snapshot("www")
		w.run("sync", "--repair").exits(0)
		w.wantUntouched("www", before)
	}
	for _, name := range files {
		if got := w.read(name); got != own {
			t.Errorf("%s now holds %.40q", name, got)
		}
	}
}

func TestSiteCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.registry.AddVersions("hashicorp/null", "3.2.0")
	w.registry.AddVersions("hashicorp/tls", "4.0.0")
	pages := []string{"mirror/index.html", providerDir("mirror", "hashicorp/null") + "/index.html", providerDir("mirror", "hashicorp/tls") + "/index.html"}
	w.manifest("providers: [{source: hashicorp/null}, {source: hashicorp/tls}]\nsite: false")
	w.run("generate").exits(0)
	w.wantNowhereIn("mirror", "<html")
	// The provider that the manifest no longer names follows too.
	for _, on := range []bool{true, false} {
		w.manifest("providers: [{source: hashicorp/null}]\nsite: " + map[bool]string{true: "true", false: "false"}[on])
		w.run("generate").exits(0)
		for _, page := range pages {
			w.wantInFile(page, on, "hashicorp/")
		}
		before := w.snapshot("mirror")
		w.run("generate").exits(0)
		w.wantUntouched("mirror", before)
	}
}

func TestPagesHostsGetTheirFiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.registry.AddVersions("hashicorp/null", "3.2.0")
	w.manifest("providers: [{source: hashicorp/null}]\nsite: false\n" +
		"publish: [{url: hub, pages: github}, {url: lab, pages: gitlab}, {url: flare, pages: cloudflare}, plain]")
	w.run("sync").exits(0)
	for dir, want := range map[string]string{"hub": ".nojekyll 404.html", "lab": "404.html", "flare": "_headers 404.html", "plain": ""} {
		for _, name := range []string{".nojekyll", "_headers", "404.html"} {
			if has := w.exists(dir + "/" + name); has != strings.Contains(want, name) {
				t.Errorf("%s has %s: %v", dir, name, has)
			}
		}
	}
	if result := w.run("sync", "--json").exits(0).transferred(); result.Changed {
		t.Errorf("an unchanged run wrote %v", result.Targets)
	}
}

func TestPagesFileLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.registry.AddVersions("hashicorp/null", "1.0.0")
	big := w.registry.Add(testregistry.Release{Address: "hashicorp/null", Version: "2.0.0", Zips: map[string]*testregistry.Zip{
		"linux_amd64":  testregistry.MakeZip(testregistry.Entry{Name: "terraform-provider-null", Body: make([]byte, 26<<20), Stored: true}),
		"darwin_arm64": testregistry.MakeZip(testregistry.Entry{Name: "terraform-provider-null"}),
	}})
	const wanted = "providers: [{source: hashicorp/null, latest: all}]\n"
	refusal := []string{"Cloudflare Pages takes no file over 25 MiB", "hashicorp/null 2.0.0, with a file of 26 MiB", "archive_base_url"}
	w.manifest(wanted + "publish: [{url: flare, pages: cloudflare}, bucket]")
	w.run("sync", "--dry-run").exits(0).says("is not known before the download")
	w.run("sync").exits(1).says(refusal...)
	w.wantVersions("flare", "hashicorp/null", "1.0.0")
	w.wantVersions("bucket", "hashicorp/null", "1.0.0", "2.0.0")

	w.must(big.WritePlainMirror(w.path("foreign")))
	w.manifest(wanted + "publish: [{url: fresh, pages: cloudflare}, other]")
	for _, from := range []string{"bucket", "foreign"} {
		w.run("publish", "--from", from, "--dry-run").exits(1).says(refusal...)
	}
	w.run("publish", "--from", "bucket").exits(1).says(refusal...).says("nothing is published here")
	w.wantVersions("other", "hashicorp/null", "1.0.0", "2.0.0")
	w.run("export", "--from", "bucket", "-o", "bundle.tar").exits(0)
	w.run("import", "-f", "mirror.yaml", "bundle.tar", "fresh").exits(1).says(refusal...)
	if w.exists("fresh/mirrorform.json") {
		t.Error("part of the mirror was published")
	}

	// The way out that the message names.
	w.manifest(wanted + "publish: [{url: flare, pages: cloudflare, archive_base_url: " + testregistry.StartDir(t, w.path("bucket"), testregistry.Options{}).URL() + "}]")
	w.run("publish", "--from", "bucket").exits(0).says("1.0.0 moved", "2.0.0 added")
	w.manifest(wanted + "publish: [{url: other, pages: cloudflare}]")
	w.run("sync").exits(1).says("2.0.0_linux_amd64.zip has 26 MiB")
	w.manifest(wanted + "publish: [other]")
	w.run("sync").exits(0)
}

func TestPagesSiteLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, v := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		w.registry.Add(testregistry.Release{Address: "hashicorp/null", Version: v, Size: 1 << 20})
	}
	for name, size := range map[string]int64{"www/docs/video.mp4": 1e9 - 5<<20, "www/.git/objects/pack": 1e9} {
		w.write(name, "")
		w.must(os.Truncate(w.path(name), size))
	}
	w.manifest("providers: [{source: hashicorp/null, latest: all}]\npublish: [{url: www, pages: gitlab}]")
	result := w.run("sync", "--json").exits(1).says("GitLab Pages takes no site over 1.0 GB, which leaves no room for 1 version").transferred()
	if len(result.Added) != 2 {
		t.Fatalf("%d versions were added, want 2", len(result.Added))
	}
	w.wantVersions("www", "hashicorp/null", result.Added[0].Version.String(), result.Added[1].Version.String())
}
