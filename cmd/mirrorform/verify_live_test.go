package main

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// hostFault answers a request in place of a sound static host, or returns false.
type hostFault func(w *auditWorld, reply http.ResponseWriter, r *http.Request) bool

// host serves the world's working directory and returns the URL of its mirror.
func (w *auditWorld) host(fault hostFault) string {
	files := http.FileServer(http.Dir(w.dir))
	server, err := testregistry.Serve(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if fault == nil || !fault(w, reply, r) {
			files.ServeHTTP(reply, r)
		}
	}), testregistry.Options{})
	w.must(err)
	w.t.Cleanup(server.Stop)
	return server.URL() + "mirror/"
}

func answerMissing(status int, body string) hostFault {
	return func(w *auditWorld, reply http.ResponseWriter, r *http.Request) bool {
		if w.exists(r.URL.Path) {
			return false
		}
		reply.WriteHeader(status)
		_, _ = reply.Write([]byte(body))
		return true
	}
}

// requireAuthorization guards the paths with a suffix.
func requireAuthorization(suffix, want string, status int) hostFault {
	return func(_ *auditWorld, reply http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, suffix) || r.Header.Get("Authorization") == want {
			return false
		}
		reply.WriteHeader(status)
		return true
	}
}

func setHeader(suffix, name, value string) hostFault {
	return func(_ *auditWorld, reply http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, suffix) {
			reply.Header().Set(name, value)
		}
		return false
	}
}

// plusIsSpace is how S3 reads a path.
func plusIsSpace(_ *auditWorld, _ http.ResponseWriter, r *http.Request) bool {
	r.URL.Path, _ = url.QueryUnescape(r.RequestURI)
	return false
}

func compressZips(w *auditWorld, reply http.ResponseWriter, r *http.Request) bool {
	if !strings.HasSuffix(r.URL.Path, ".zip") || !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") || r.Header.Get("Range") != "" {
		return false
	}
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	_, _ = compressor.Write([]byte(w.read(r.URL.Path)))
	_ = compressor.Close()
	reply.Header().Set("Content-Encoding", "gzip")
	_, _ = reply.Write(packed.Bytes())
	return true
}

func (w *auditWorld) giveToken(location string) {
	u, err := url.Parse(location)
	w.must(err)
	w.cliConfig += "credentials \"" + u.Host + "\" { token = \"secret-token\" }\n"
}

// addBuildWithPlus adds a version whose files have a "+" in their names.
func (w *auditWorld) addBuildWithPlus() *testregistry.Built {
	w.manifest(`providers: [{source: acme/demo, versions: ["1.0.0", "1.1.0", "1.2.0+b1"]}]` + "\nregistry_protocol: true")
	return w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.2.0+b1", Platforms: w.old.Platforms})
}

func TestVerifyLiveOnNginx(t *testing.T) {
	t.Parallel()
	nginx := storetest.NginxDAV(t)
	w := newBareAuditWorld(t)
	w.addBuildWithPlus()
	w.run("generate", "-o", filepath.Join(nginx.Dir, "providers")).exits(0)
	location := nginx.URL + "/providers/"
	w.verify(location).exits(1).says("untrusted certificate", "--ca-file")
	location += " --ca-file " + nginx.CertFile
	w.verify(location+" --key key.asc").exits(0).says("6 packages", "is verified").omits("warning")
	w.wantNoFinding(location + " --quick --against " + filepath.Join(nginx.Dir, "providers"))
	w.verify(strings.Replace(location, "127.0.0.1", "localhost", 1)).exits(1).says("untrusted certificate", "use a name that the certificate has")
}

func TestVerifyLiveNamesEachFaultOnce(t *testing.T) {
	t.Parallel()
	ours, foreign := newBareAuditWorld, newForeignAuditWorld
	for name, c := range map[string]struct {
		fault     hostFault
		says, fix string
	}{
		"JSON type":          {setHeader(".json", "Content-Type", "text/plain"), `served as "text/plain"`, "as application/json"},
		"403 for missing":    {answerMissing(http.StatusForbidden, ""), "a missing file answers 403", "s3:ListBucket"},
		"page for missing":   {answerMissing(http.StatusOK, "<!doctype html><p>Home"), "a missing file answers 200", "try_files"},
		"JSON for missing":   {answerMissing(http.StatusOK, "{}"), "a missing file answers 200", "try_files"},
		"zips need a token":  {requireAuthorization(".zip", "Bearer secret-token", http.StatusUnauthorized), "send no token for zips", "netrc"},
		"zips are forbidden": {requireAuthorization(".zip", "Bearer secret-token", http.StatusForbidden), "send no token for zips", "netrc"},
		"zips compressed":    {compressZips, `Content-Encoding "gzip"`, "turn compression off"},
		"a zip mislabelled":  {setHeader("1.0.0_linux_amd64.zip", "Content-Encoding", "gzip"), `Content-Encoding "gzip"`, "remove Content-Encoding"},
		"plus":               {plusIsSpace, `1.2.0+b1.json is found only when its "+"`, "rewrite"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mine, theirs := ours(t), foreign(t)
			mine.addBuildWithPlus()
			mine.run("generate").exits(0)
			theirs.must(theirs.addBuildWithPlus().WritePlainMirror(theirs.path("mirror")))
			for _, w := range []*auditWorld{mine, theirs} {
				location := w.host(c.fault)
				w.giveToken(location)
				for _, depth := range []string{"", " --quick"} {
					r := w.verify(location+" --json --only "+demoAddress+depth).exits(1).says(c.says, c.fix).omits("secret-token")
					if len(r.problems()) != 1 {
						t.Errorf("want one problem: %s", r)
					}
				}
			}
		})
	}
}

func TestVerifyLiveFindsTheBaseURL(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	location := w.host(nil)
	w.wantNoFinding(location)
	w.verify(strings.TrimSuffix(location, "/")).exits(0).says("does not end in a slash")
	w.verify(location+"registry.terraform.io/").exits(1).says("wrong base URL", "fix: use "+location)
	w.verify(strings.TrimSuffix(location, "mirror/")).exits(1).says("wrong base URL")
}

func TestVerifyLiveAnotherToolsMirror(t *testing.T) {
	t.Parallel()
	w := newForeignAuditWorld(t)
	location := w.host(nil)
	w.verify(location).exits(1).says("--only HOST/NAMESPACE/TYPE, --against or -f")
	for _, named := range []string{"--only " + demoAddress, "--against mirror", "-f mirror.yaml"} {
		w.verify(location+" "+named).exits(0).says("4 packages", "is consistent").omits("warning")
	}
	w.verify(location + " --only " + demoAddress + " --only registry.terraform.io/acme/absent").exits(1).says("acme/absent: there is no package")
	w.must(w.latest.WriteSigned(w.path("mirror")))
	w.must(w.old.WriteSigned(w.path("mirror")))
	w.verify(location + " -f mirror.yaml --key key.asc").exits(0).says("is verified")
}

func TestVerifyLiveUsesCredentialsAsClientsDo(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	documents := requireAuthorization(".json", "Bearer secret-token", http.StatusUnauthorized)
	zips := requireAuthorization(".zip", "Basic dXNlcjpwYXNz", http.StatusUnauthorized)
	location := w.host(func(w *auditWorld, reply http.ResponseWriter, r *http.Request) bool {
		return documents(w, reply, r) || zips(w, reply, r)
	})
	w.verify(location).exits(1).says("answers 401", "TF_TOKEN_")
	w.giveToken(location)
	w.verify(location).exits(1).says("needs a token or a login")
	w.write("netrc", "machine 127.0.0.1 login user password pass\n")
	w.setenv("NETRC=" + w.path("netrc"))
	w.wantNoFinding(location)
}

func TestVerifyLiveFindsDamage(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	sound, refusing := w.host(nil), w.host(answerMissing(http.StatusForbidden, ""))
	w.flipBit(demoArchive)
	w.wantNoFinding(sound + " --quick")
	w.verify(sound).exits(3).says("instead of the recorded", "on the folder or bucket behind this URL")
	w.must(os.Truncate(w.path(demoArchive), 10))
	w.verify(sound + " --quick").exits(3).says("has 10 bytes")
	w.erase(demoArchive)
	w.erase(demoFolder + "1.0.0.json")
	for _, location := range []string{sound, refusing} {
		w.verify(location+" --quick").exits(3).says("1.1.0_linux_amd64.zip is missing", "1.0.0.json is missing").omits("needs a token")
	}
}

func TestVerifyLiveFindsAStaleCDN(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	w.must(os.CopyFS(w.path("cache/mirror"), os.DirFS(w.path("mirror"))))
	caching := func(suffix string) string {
		return w.host(func(_ *auditWorld, _ http.ResponseWriter, r *http.Request) bool {
			if strings.HasSuffix(r.URL.Path, suffix) && w.exists("cache"+r.URL.Path) {
				r.URL.Path = "/cache" + r.URL.Path
			}
			return false
		})
	}
	w.registry.AddVersions("acme/demo", "1.2.0")
	w.manifest("providers: [{source: acme/demo, versions: [1.1.0, 1.2.0]}]\nretention: {keep: 0, grace: 24h}")
	w.run("generate").exits(0)
	w.run("prune").exits(0)
	locations := []string{caching("index.json"), caching("")}
	for _, location := range locations {
		w.verify(location+" --against mirror").exits(1).says(
			"1.2.0: the index.json that is served is older than its origin's: it lacks this version",
			"1.0.0: the index.json that is served is older than its origin's: it still lists this version",
			"invalidate "+demoAddress+"/index.json")
	}
	w.erase("cache")
	w.wantNoFinding(locations[1] + " --against mirror")
}

func TestVerifyGivesNoVerdictWhenInterrupted(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt")
	}
	t.Parallel()
	w := newAuditWorld(t)
	server := testregistry.StartDir(t, w.path("mirror"), testregistry.Options{})
	server.Inject(testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.StallAfter(10)})
	running := w.start("verify", server.URL())
	running.until("a download", func() bool { return server.Count(testregistry.KindZip) > 0 })
	running.signal(os.Interrupt).wait().exits(130).says("no verdict").omits("sound", "consistent")
}

func TestVerifyAMirrorWhoseZipsAreElsewhere(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	location := w.host(nil)
	w.manifest(demoEntry + "publish: [{url: pages, archive_base_url: '" + location + "'}]")
	w.run("publish").exits(0)
	w.verify("pages --key key.asc").exits(0).says("at another location were not checked (4)", "is consistent")
	pages := strings.Replace(w.host(nil), "/mirror/", "/pages/", 1)
	w.verify(pages + " --key key.asc").exits(0).says("is verified").omits("warning")

	// A mirror that held its zips before keeps them, for filesystem clients.
	w.run("publish", "moved").exits(0)
	w.substitute("mirror.yaml", "url: pages", "url: moved")
	w.run("publish").exits(0)
	w.verify("moved --key key.asc").exits(0).says("were not checked (4)", "is consistent")
	spare := zipPath("moved", w.old, "linux_amd64")
	w.flipBit(spare)
	w.verify("moved").exits(3).says("delete it; network clients get this zip from")
	w.erase(spare)
	w.verify("moved").exits(0)

	w.flipBit(demoArchive)
	w.verify(pages).exits(3).says("instead of the recorded", "repair the mirror at "+location)
}
