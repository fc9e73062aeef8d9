//go:build unix

package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/storetest/fakegcs"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// liveServer is a running `mirrorform serve`, and a client that trusts only its certificate.
type liveServer struct {
	*running
	served
	client *http.Client
}

func (w *world) serve(args ...string) *liveServer {
	w.t.Helper()
	s := &liveServer{running: w.start(append([]string{"serve", "--json", "--listen", "127.0.0.1:0"}, args...)...)}
	s.until("the server's address", func() bool { return json.Unmarshal([]byte(s.stdout.String()), &s.served) == nil && s.URL != "" })
	pem, err := os.ReadFile(s.Certificate.File)
	w.must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	s.client = &http.Client{
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return s
}

func (s *liveServer) stop() *ran {
	s.t.Helper()
	return s.signal(syscall.SIGTERM).wait().exits(0)
}

// ask sends a request with NAME, VALUE pairs of headers, and checks its status.
func (s *liveServer) ask(method, path string, status int, headers ...string) (http.Header, string) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+strings.TrimPrefix(path, "/"), nil)
	if err != nil {
		s.t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		s.t.Errorf("%s %s %q: status %d, error %v; want %d", method, path, headers, response.StatusCode, err, status)
	}
	return response.Header, string(body)
}

func (w *gapWorld) checkServing(s *liveServer) {
	t := w.t
	t.Helper()
	dir, zip, want := providerDir("", "hashicorp/random"), zipPath("", w.random, "linux_amd64"), string(w.random.Zip("linux_amd64").Bytes())
	for path, kind := range map[string]string{
		"/": "text/html", dir + "/": "text/html", dir + "/index.json": "application/json", dir + "/3.6.0.json": "application/json",
		zip: "application/zip", dir + "/" + w.random.SumsName(): "text/plain", dir + "/" + w.random.SumsName() + ".sig": "application/pgp-signature",
	} {
		header, body := s.ask("GET", path, 200, "Accept-Encoding", "gzip")
		if !strings.HasPrefix(header.Get("Content-Type"), kind) || header.Get("Content-Encoding") != "" || body == "" || path == zip && body != want {
			t.Errorf("%s: %d bytes with %v", path, len(body), header)
		}
		s.ask("GET", path, 304, "If-None-Match", header.Get("ETag"))
		if head, _ := s.ask("HEAD", path, 200); head.Get("Content-Length") != header.Get("Content-Length") || head.Get("Content-Length") == "" {
			t.Errorf("%s: HEAD gives %v, GET %v", path, head, header)
		}
	}
	for ranges, part := range map[string]string{"0-9": want[:10], "1000000-1100000": want[1000000:1100001], "-22": want[len(want)-22:]} {
		if _, body := s.ask("GET", zip, 206, "Range", "bytes="+ranges); body != part {
			t.Errorf("range %s has wrong bytes", ranges)
		}
	}
	s.ask("GET", zip, 416, "Range", "bytes=99999999-")
	s.ask("GET", zip, 200, "Range", "bytes=5-", "If-Range", `"another"`)
	s.ask("GET", dir+"/9.9.9.json", 404)
	s.ask("GET", providerDir("", "hashicorp/aws")+"/index.json", 404)
	s.ask("GET", "/registry.terraform.io/", 404)
	s.ask("PUT", zip, 405)
	s.ask("GET", "/healthz", 200)
	if header, _ := s.ask("GET", dir, 301); header.Get("Location") != "./random/" {
		t.Errorf("redirected to %q", header.Get("Location"))
	}
}

func TestServeAFolder(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	s := w.serve("mirror")
	w.checkServing(s)

	dir := providerDir("", "hashicorp/null")
	w.write("secret.json", "secret")
	w.write("outside/index.json", "secret")
	for _, stray := range []string{"/notes.txt", "/.env", "/.mirrorform/run-1/x/index.json", "/.git/a/b/index.json", dir + "/terraform.tfstate", dir + "/backup.zip", dir + "/secrets.json"} {
		w.write("mirror"+stray, "secret")
		s.ask("GET", stray, 404)
	}
	w.must(os.Symlink(w.path("secret.json"), w.path("mirror"+dir+"/1.0.0.json")))
	w.must(os.Symlink("../../../../secret.json", w.path("mirror"+dir+"/2.0.0.json")))
	w.must(os.Symlink("../../../outside", w.path(providerDir("mirror", "hashicorp/linked"))))
	w.must(syscall.Mkfifo(w.path("mirror"+dir+"/4.0.0.json"), 0o666))
	w.must(os.Mkdir(w.path("mirror"+dir+"/5.0.0.json"), 0o777))
	for _, path := range []string{
		dir + "/1.0.0.json", dir + "/2.0.0.json", dir + "/4.0.0.json", dir + "/5.0.0.json", providerDir("", "hashicorp/linked") + "/index.json",
		"/../secret.json", "/%2e%2e/secret.json", dir + "/..%2f..%2f..%2f..%2fsecret.json", dir + "/%00", "/.mirrorform/lock", "///", "/a//b/c",
	} {
		s.ask("GET", path, 404)
	}

	// Another tool may give a zip any name.
	odd := providerDir("mirror", "acme/odd")
	w.write(odd+"/index.json", `{"versions":{"1.0.0":{}}}`)
	w.write(odd+"/1.0.0.json", `{"archives":{"linux_amd64":{"url":"files/linux.zip"}}}`)
	w.write(odd+"/files/linux.zip", "zip")
	s.ask("GET", providerDir("", "acme/odd")+"/files/linux.zip", 200)

	// A change shows at once, even of a document that was just served.
	header, _ := s.ask("GET", dir+"/index.json", 200)
	index := w.read("mirror" + dir + "/index.json")
	w.write("next.json", strings.Replace(index, "3.2.3", "3.2.9", 1))
	w.must(os.Rename(w.path("next.json"), w.path("mirror"+dir+"/index.json")))
	if _, body := s.ask("GET", dir+"/index.json", 200, "If-None-Match", header.Get("ETag")); !strings.Contains(body, "3.2.9") {
		t.Errorf("a stale index: %s", body)
	}
	w.addNull("3.2.4+b1")
	s.ask("GET", dir+"/3.2.4+b1.json", 200)
	s.ask("GET", "/a%0Ab%1b?token=hidden", 404, "User-Agent", "agent\u202e")
	w.must(os.Rename(w.path("mirror"), w.path("gone")))
	s.ask("GET", "/healthz", 503)
	s.ask("GET", dir+"/index.json", 503)
	s.stop().says(`"path":"/a%0Ab%1b","status":404`).omits("hidden", "\u202e")
}

func TestServeABucket(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *storetest.Server{"s3": storetest.MinIO, "gcs": fakegcs.New, "azure": storetest.Azurite} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := start(t)
			w := newGapWorld(t)
			w.setenv(store.Env...)
			bucket := store.Location(t)
			w.do("publish " + bucket).exits(0)
			s := w.serve(bucket)
			w.checkServing(s)
			s.stop()
			w.do("serve --listen 127.0.0.1:0 " + strings.Replace(bucket, "://", "://no-", 1)).exits(1).says("://no-")
		})
	}
}

func TestServeKeepsItsCertificate(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	p := w.start("serve", "mirror", "--listen", "127.0.0.1:0")
	p.until("the last line", func() bool { return strings.Contains(p.stdout.String(), "client-config") })
	p.signal(os.Interrupt).wait().exits(0).says("It is new", w.home, "SSL_CERT_FILE", "security add-trusted-cert", "certutil")

	second := w.serve("mirror")
	key := strings.Replace(second.Certificate.File, "-cert.pem", "-key.pem", 1)
	if info, err := os.Stat(key); err != nil || info.Mode().Perm() != 0o600 || second.Certificate.WhyNew != "" {
		t.Errorf("the key is %v, %v, and the certificate %+v", info, err, second.Certificate)
	}
	w.do("serve mirror --listen " + second.Listen).exits(1).says("--listen")
	second.stop()

	named := w.serve("mirror", "--name", "Mirror.Example.com")
	if !strings.HasPrefix(named.URL, "https://mirror.example.com:") || named.Certificate.SHA256 == second.Certificate.SHA256 {
		t.Errorf("with a new name: %+v", named.served)
	}
	named.stop()
	given := w.serve("mirror", "--tls-cert", named.Certificate.File, "--tls-key", key)
	given.ask("GET", "/healthz", 200)
	given.stop()

	w.do("serve mirror --listen 127.0.0.1:0 --cert-dir mirror/tls").exits(2).says("inside the mirror")
	w.do("serve mirror --listen 127.0.0.1:0 --tls-cert mirror.yaml --tls-key mirror.yaml").exits(2).says("PEM")
	w.do("serve mirror --tls-cert mirror.yaml").exits(2).says("tls-key")
	w.do("serve mirror --listen 8443").exits(2).says("HOST:PORT")
	w.do("serve mirror --name https://example.com").exits(2).says("no scheme")
	w.do("serve nowhere").exits(1).says("nowhere")
	w.do("serve --help").exits(0).says(`(default "127.0.0.1:8443")`)
}

func TestServeFinishesDownloadsWhenStopped(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	// More than the sockets' buffers hold.
	const size = 32 << 20
	zip := zipPath("", testregistry.Build(testregistry.Release{Address: "hashicorp/null", Version: "9.0.0"}), "linux_amd64")
	w.write("mirror"+zip, "")
	w.must(os.Truncate(w.path("mirror"+zip), size))
	s := w.serve("mirror")
	response, err := s.client.Get(s.URL + zip[1:])
	w.must(err)
	defer response.Body.Close()
	s.signal(syscall.SIGTERM).until("the port close", func() bool {
		probe, err := s.client.Head(s.URL)
		return err != nil || probe.Body.Close() != nil
	})
	if n, err := io.Copy(io.Discard, response.Body); n != size || err != nil {
		t.Errorf("got %d bytes, and %v", n, err)
	}
	s.wait().exits(0)
}
