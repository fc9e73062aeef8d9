package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

const registryToken = "token-that-must-stay-put"

func TestCredentialsAreFoundWhereClientsKeepThem(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("the paths and the helper are Unix's")
	}
	inHome := func(w *world, name, content string) string {
		w.setenv("TF_CLI_CONFIG_FILE=")
		testenv.WriteFile(w.t, filepath.Join(w.home, ".terraformrc"), w.registry.CLIConfig())
		return testenv.WriteFile(w.t, filepath.Join(w.home, name), content)
	}
	for name, provide := range map[string]func(*world){
		"variable": func(w *world) { w.setenv("TF_TOKEN_registry_terraform_io=" + registryToken) },
		"block": func(w *world) {
			w.cliConfig = fmt.Sprintf("credentials \"registry.terraform.io\" {\n  token = %q\n}\n", registryToken)
		},
		"login file": func(w *world) {
			inHome(w, ".terraform.d/credentials.tfrc.json", `{"credentials": {"registry.terraform.io": {"token": "`+registryToken+`"}}}`)
		},
		"helper": func(w *world) {
			inHome(w, ".terraform.d/helper.tfrc", `credentials_helper "test" { args = ["mine"] }`)
			// A link, since a file that this process has just written may be too busy to execute.
			w.write("mine", `if [ "$*" = "get registry.terraform.io" ]; then echo '{"token": "`+registryToken+`"}'; else echo '{}'; fi`)
			plugins := filepath.Dir(inHome(w, ".terraform.d/plugins/.keep", ""))
			w.must(os.Symlink("/bin/sh", filepath.Join(plugins, "terraform-credentials-test")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, demo := demoWorld(t, nil)
			w.registry.Set(testregistry.Options{Token: registryToken, GuardFiles: true})
			w.run("generate").exits(1).says("401", "TF_TOKEN_registry_terraform_io")
			provide(w)
			w.run("generate").exits(0).omits(registryToken)
			w.wantRelease("mirror", demo)
			w.wantNowhereIn("mirror", registryToken)
		})
	}
}

func TestNetrcOpensGuardedFiles(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, nil)
	w.registry.Set(testregistry.Options{BasicAuth: "robot:" + registryToken})
	w.run("generate").exits(1).says("401", "netrc")
	w.write("netrc", "machine 127.0.0.1 login robot password "+registryToken+"\n")
	w.setenv("NETRC=" + w.path("netrc"))
	w.run("generate").exits(0).omits(registryToken)
	w.wantRelease("mirror", demo)
}

func TestATokenGoesOnlyToItsRegistry(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]testregistry.Options{
		"links":     {Token: registryToken},
		"redirects": {Token: registryToken, GuardFiles: true, Redirect: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, _ := demoWorld(t, nil)
			w.registry.Set(options)
			remote := w.plainNetworkMirror("remote")
			w.setenv("TF_TOKEN_registry_terraform_io=" + registryToken)
			w.chain("latest: 1", networkSource(remote), "direct")
			w.run("generate").exits(0)
			for _, request := range append(w.registry.Requests(), remote.Requests()...) {
				if request.Host != w.registry.Host() && request.Authorization != "" {
					t.Errorf("%s%s was sent the token", request.Host, request.Path)
				}
			}
		})
	}
}

func TestAMirrorsCredentialsDoNotCrossARedirect(t *testing.T) {
	t.Parallel()
	w, demo := demoWorld(t, nil)
	front, back := w.plainNetworkMirror("remote", demo), w.plainNetworkMirror("remote")
	front.Set(testregistry.Options{Token: registryToken})
	front.Inject(testregistry.Fault{Kind: testregistry.KindZip, Effect: testregistry.RedirectTo(strings.Replace(back.URL(), "127.0.0.1", "localhost", 1))})
	w.cliConfig = fmt.Sprintf("credentials %q {\n  token = %q\n}\n", front.Host(), registryToken)
	w.write("netrc", "machine 127.0.0.1 login robot password secret\ndefault login robot password secret\n")
	w.setenv("NETRC=" + w.path("netrc"))
	w.chain("latest: 1", networkSource(front), "direct")
	w.run("generate", "--json").exits(0).wantSupplied("1.0.0", "network_mirror", true)
	for _, request := range back.Requests() {
		if request.Authorization != "" {
			t.Errorf("%s was sent %q", request.Path, request.Authorization)
		}
	}
}

func TestSecretsReachNoOutput(t *testing.T) {
	t.Parallel()
	echo := func(reply http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Error(reply, r.URL.String()+" "+registryToken, http.StatusUnauthorized)
	}
	badRedirect := func(reply http.ResponseWriter, r *http.Request, _ http.Handler) {
		reply.Header().Set("Location", "https://127.0.0.1:port/?"+r.URL.RawQuery)
		reply.WriteHeader(http.StatusFound)
	}
	for name, effect := range map[string]testregistry.Effect{
		"echoed": echo, "gone": testregistry.Status(404), "wrong": testregistry.WrongBytes(), "dropped": testregistry.Drop(), "bad redirect": badRedirect,
	} {
		for _, kind := range []testregistry.Kind{testregistry.KindZip, testregistry.KindSums} {
			t.Run(name+" "+string(kind), func(t *testing.T) {
				t.Parallel()
				w, _ := demoWorld(t, nil)
				w.registry.Set(testregistry.Options{Token: registryToken, SignedURLs: true})
				w.registry.Inject(testregistry.Fault{Kind: kind, Effect: effect})
				w.setenv("TF_TOKEN_registry_terraform_io=" + registryToken)
				if r := w.run("generate", "--json").omits(registryToken, testregistry.LinkSecret); r.code == 0 {
					t.Errorf("the fault went unnoticed: %s", r)
				}
			})
		}
	}
}

func TestAnExtraCAFile(t *testing.T) {
	t.Parallel()
	w, _ := demoWorld(t, nil)
	w.setenv("SSL_CERT_FILE=")
	w.run("generate").exits(1).says("certificate", "--ca-file")
	w.run("generate", "--ca-file", w.certFile).exits(0)
	w.write("ca.pem", string(testregistry.CertPEM()))
	w.manifest("providers: [acme/demo]\nca_file: ca.pem")
	w.run("generate", "-o", "second").exits(0)
}

func TestTheProxyVariables(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Any name under localhost is loopback, yet only the bare one is exempt from proxies.
	demo := w.registry.AddVersions("registry.localhost/acme/demo", "1.0.0")[0]
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		upstream, err := net.Dial("tcp", w.registry.Host())
		if err != nil || r.Host != "registry.localhost:443" || r.Header.Get("Proxy-Authorization") == "" {
			t.Errorf("%s %s: %v", r.Method, r.Host, err)
			return
		}
		defer upstream.Close()
		tunnels.Add(1)
		client, _, _ := http.NewResponseController(reply).Hijack()
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, upstream) }()
		_, _ = io.Copy(upstream, client)
	}))
	t.Cleanup(proxy.Close)
	w.write("empty.tfrc", "")
	w.setenv("HTTPS_PROXY=http://user:"+registryToken+"@"+proxy.Listener.Addr().String(), "TF_CLI_CONFIG_FILE="+w.path("empty.tfrc"))
	w.manifest("providers: [registry.localhost/acme/demo]")
	w.run("generate").exits(0)
	w.wantRelease("mirror", demo)
	if tunnels.Load() == 0 {
		t.Error("the proxy was not used")
	}
	proxy.Close()
	w.run("generate").exits(1).says("proxy").omits(registryToken)
}
