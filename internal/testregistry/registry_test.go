package testregistry

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/internal/testenv"
)

// The real clients are the judges of whether this is a registry.
func TestRealClientsInstallFromIt(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		for name, options := range map[string]Options{
			"plain": {}, "redirects": {Redirect: true, HTTP1: true}, "relative": {RelativeURLs: true}, "signed": {SignedURLs: true},
		} {
			registry := Start(t, options)
			short := registry.Add(Release{Address: kind.Registry + "/acme/short", Version: "1.0.0", Platforms: []string{testenv.Platform}, Key: DefaultKey().Expired()})
			found := registry.Add(Release{Address: registry.Host() + "/acme/found", Version: "1.0.0+b1", Platforms: []string{testenv.Platform}, Size: 1000})
			client := testenv.NewClient(t, kind, registry.CLIConfig(), CertFile(t))
			client.WriteFile("main.tf", testenv.RequireProvider("short", "acme/short", "1.0.0")+"module \"m\" { source = \"./m\" }\n")
			client.WriteFile("m/main.tf", testenv.RequireProvider("found", found.Address, ">= 1.0"))
			if out := client.Run("init"); strings.Count(out, DefaultKey().ID()) < 2 {
				t.Errorf("%s: the client did not name the signer:\n%s", name, out)
			}
			lock := must(os.ReadFile(filepath.Join(client.Dir, ".terraform.lock.hcl")))
			for _, zip := range []*Zip{short.Zip(testenv.Platform), found.Zip(testenv.Platform)} {
				if !bytes.Contains(lock, []byte(zip.H1())) || !bytes.Contains(lock, []byte(zip.ZH())) {
					t.Errorf("%s: lock file lacks %s or %s:\n%s", name, zip.H1(), zip.ZH(), lock)
				}
			}
		}
	})
}

func TestTerraformRefusesItsFaults(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*Registry, *Release){
		"revoked":            func(_ *Registry, r *Release) { r.Key = DefaultKey().Revoked() },
		"invalid signature":  func(r *Registry, _ *Release) { r.Inject(Fault{Kind: KindSignature, Effect: WrongBytes()}) },
		"incorrect checksum": func(r *Registry, _ *Release) { r.Inject(Fault{Kind: KindZip, Effect: WrongBytes()}) },
		"403": func(r *Registry, _ *Release) {
			r.Set(Options{Redirect: true})
			r.Inject(Fault{Kind: KindRedirect, Effect: ExpiredLink()})
		},
	} {
		registry, release := Start(t, Options{}), Release{Address: "acme/demo", Version: "1.0.0", Platforms: []string{testenv.Platform}}
		spoil(registry, &release)
		registry.Add(release)
		client := testenv.NewClient(t, testenv.Terraform, registry.CLIConfig(), CertFile(t))
		client.WriteFile("main.tf", testenv.RequireProvider("demo", "acme/demo", "1.0.0"))
		if out, err := client.Try("init"); err == nil || !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
			t.Errorf("want a failure with %q, got %v:\n%s", want, err, out)
		}
	}
}

func TestPlainMirrorIsWhatTerraformWrites(t *testing.T) {
	t.Parallel()
	registry := Start(t, Options{})
	built := registry.Add(Release{Address: "acme/demo", Version: "1.0.0", Platforms: []string{"linux_amd64"}})
	client := testenv.NewClient(t, testenv.Terraform, registry.CLIConfig(), CertFile(t))
	client.WriteFile("main.tf", testenv.RequireProvider("demo", "acme/demo", "1.0.0"))
	theirs, ours := t.TempDir(), t.TempDir()
	client.Run("providers", "mirror", "-platform=linux_amd64", theirs)
	check(built.WritePlainMirror(ours))
	read := func(root string) map[string]string {
		files := map[string]string{}
		for _, entry := range must(os.ReadDir(built.Dir(root))) {
			files[entry.Name()] = string(must(os.ReadFile(filepath.Join(built.Dir(root), entry.Name()))))
		}
		return files
	}
	if diff := cmp.Diff(read(theirs), read(ours)); diff != "" {
		t.Error(diff)
	}
}

func TestSwitchesActOnTheWire(t *testing.T) {
	t.Parallel()
	for _, http1 := range []bool{false, true} {
		registry, client := Start(t, Options{HTTP1: http1}), HTTPClient()
		zip := registry.Add(Release{Address: "acme/demo", Version: "1.0.0", Size: 100_000}).Zip("linux_amd64")
		var document Document
		reply := must(client.Get(registry.ProvidersURL(TerraformHost) + "acme/demo/1.0.0/download/linux/amd64"))
		check(json.NewDecoder(reply.Body).Decode(&document))
		check(reply.Body.Close())
		get := func(byteRange string) (status int, length int64, body []byte, err error) {
			request := must(http.NewRequest(http.MethodGet, document.DownloadURL, nil))
			request.Header.Set("Range", byteRange)
			reply, err := client.Do(request)
			if err != nil {
				return 0, 0, nil, err
			}
			defer reply.Body.Close()
			body, err = io.ReadAll(reply.Body)
			return reply.StatusCode, reply.ContentLength, body, err
		}

		if _, _, body, _ := get("bytes=10-"); !bytes.Equal(body, zip.Bytes()[10:]) || registry.ZipBytes() != zip.Size-10 {
			t.Errorf("a range gave %d bytes and logged %d", len(body), registry.ZipBytes())
		}
		if proto := registry.Requests()[0].Proto; (proto == "HTTP/1.1") != http1 {
			t.Errorf("HTTP1=%v spoke %s", http1, proto)
		}
		registry.Inject(Fault{Times: 1, Effect: CutAfter(5000)})
		if _, _, body, err := get(""); err == nil || len(body) != 5000 {
			t.Errorf("a cut gave %d bytes and %v", len(body), err)
		}
		registry.Inject(Fault{Times: 1, Effect: NoContentLength()})
		if _, length, body, _ := get(""); length != -1 || !bytes.Equal(body, zip.Bytes()) {
			t.Errorf("an unsized reply had length %d and %d bytes", length, len(body))
		}
		registry.Set(Options{NoRanges: true, Rate: 1_000_000})
		start := time.Now()
		if _, _, body, _ := get("bytes=10-"); !bytes.Equal(body, zip.Bytes()) || time.Since(start) < 100*time.Millisecond {
			t.Errorf("without ranges and at 1 MB/s: %d bytes in %v", len(body), time.Since(start))
		}
		registry.Stop()
		if _, _, _, err := get(""); err == nil {
			t.Error("a stopped registry answered")
		}
		registry.Set(Options{Token: "t", GuardFiles: true})
		check(registry.Start())
		if status, _, _, err := get(""); status != http.StatusUnauthorized {
			t.Errorf("a guarded zip gave %d, %v", status, err)
		}
	}
}
