package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// exampleFile returns a file under examples/.
func exampleFile(t *testing.T, rel string) string {
	t.Helper()
	data, err := os.ReadFile("../../examples/" + rel)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// The http block turns on what the example must turn off.
const exampleNginxMain = `daemon off; master_process off; pid nginx.pid; error_log stderr; %s
events {}
http {
  access_log off; gzip on; gzip_types *; gzip_min_length 0; default_type application/octet-stream;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  %s
}
`

// startExampleNginx serves the folder mirror with examples/nginx, and returns its URL.
func startExampleNginx(w *world, nginx string) string {
	key, err := x509.MarshalPKCS8PrivateKey(testregistry.Certificate().PrivateKey)
	w.must(err)
	w.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	address := listener.Addr().String()
	site := exampleFile(w.t, "nginx/mirror.conf")
	for theirs, ours := range map[string]string{
		"listen 443 ": "listen " + address + " ", "root /srv/providers": "root " + w.path("mirror"),
		"/etc/ssl/mirror/fullchain.pem": w.certFile, "/etc/ssl/mirror/privkey.pem": w.path("key.pem"),
	} {
		if strings.Count(site, theirs) != 1 {
			w.t.Fatalf("the example should have %q once", theirs)
		}
		site = strings.Replace(site, theirs, ours, 1)
	}
	user := ""
	if os.Getuid() == 0 {
		user = "user root;"
	}
	w.write("nginx.conf", fmt.Sprintf(exampleNginxMain, user, site))
	w.must(listener.Close())
	w.startCommand(w.command(nginx, "-p", w.dir, "-e", "stderr", "-c", w.path("nginx.conf"))).
		until("nginx listening", func() bool { return w.exists("nginx.pid") })
	return "https://" + address + "/"
}

func TestNginxExample(t *testing.T) {
	t.Parallel()
	nginx := testenv.Tool(t, "nginx")
	w := newWorld(t)
	for _, kind := range []testenv.ClientKind{testenv.Terraform, testenv.OpenTofu} {
		w.registry.Add(testregistry.Release{Address: kind.Registry + "/hashicorp/null", Version: "1.0.0+build", Platforms: []string{testenv.Platform}})
	}
	w.write("mirror.yaml", "registries: [registry.terraform.io, registry.opentofu.org]\nplatforms: all\nproviders: [hashicorp/null]\nregistry_protocol: true\n")
	w.run("generate").exits(0)
	w.write("mirror/.mirrorform/staged.zip", "half")
	url := startExampleNginx(w, nginx)
	client := testregistry.HTTPClient()
	get := func(key string) (*http.Response, string) {
		response, err := client.Get(url + key)
		w.must(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		w.must(err)
		return response, string(body)
	}

	w.must(fs.WalkDir(os.DirFS(w.path("mirror")), ".", func(key string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(key, mirror.WorkDir+"/") {
			return err
		}
		response, body := get(key)
		got := mirror.Headers{ContentType: response.Header.Get("Content-Type"), CacheControl: response.Header.Get("Cache-Control")}
		if want := mirror.HeadersFor(key); got != want || response.Uncompressed || body != w.read("mirror/"+key) {
			t.Errorf("%s: %s with %+v, encoded %t; want the file with %+v", key, response.Status, got, response.Uncompressed, want)
		}
		return nil
	}))
	for _, key := range []string{"registry.terraform.io/hashicorp/absent/index.json", "absent.zip", ".mirrorform/staged.zip"} {
		if response, _ := get(key); response.StatusCode != http.StatusNotFound || response.Header.Get("Cache-Control") != "" {
			t.Errorf("%s: %s with %v, want a 404 that is not to be kept", key, response.Status, response.Header)
		}
	}
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		c := testenv.NewClient(t, kind, testenv.NetworkMirrorConfig(url), w.certFile)
		c.WriteFile("main.tf", testenv.RequireProvider("null", "hashicorp/null", ">= 1.0"))
		if out := c.Run("init"); !strings.Contains(out, "verified checksum") {
			t.Errorf("init says:\n%s", out)
		}
	})
}
