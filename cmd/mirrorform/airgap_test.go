//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/clientconfig"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// storyWorld has one real client, and a registry with a real provider for it.
type storyWorld struct {
	*gapWorld
	kind testenv.ClientKind
}

func newStoryWorld(t *testing.T, kind testenv.ClientKind) *storyWorld {
	t.Helper()
	testenv.Tool(t, kind.Name)
	return &storyWorld{gapWorld: &gapWorld{world: newWorld(t)}, kind: kind}
}

// release publishes a version on the client's own registry. With real, its zip for
// this machine holds a provider that runs.
func (w *storyWorld) release(name, version string, real bool) *testregistry.Built {
	w.t.Helper()
	release := testregistry.Release{Address: w.kind.Registry + "/" + name, Version: version, Platforms: []string{testenv.Platform, "plan9_386"}}
	if real {
		binary, err := os.ReadFile(testenv.RealProvider(w.t, filepath.Base(name)).Path)
		w.must(err)
		release.Zips = map[string]*testregistry.Zip{
			testenv.Platform: testregistry.MakeZip(testregistry.Entry{Name: "terraform-provider-" + filepath.Base(name) + "_v" + version, Body: binary, Stored: true}),
		}
	}
	return w.registry.Add(release)
}

func (w *storyWorld) generate(rest string) {
	w.t.Helper()
	w.write("mirror.yaml", fmt.Sprintf("registries: [%s]\nplatforms: [%s]\n%s\n", w.kind.Registry, testenv.Platform, rest))
	w.do("generate").exits(0)
}

// client has this CLI configuration and a root module that requires any version of
// each source. It trusts the registry and the server, if there is one, and sits behind the world's fence.
func (w *storyWorld) client(config string, s *liveServer, sources ...string) *testenv.Client {
	w.t.Helper()
	certs := testregistry.CertPEM()
	if s != nil {
		pem, err := os.ReadFile(s.Certificate.File)
		w.must(err)
		certs = append(pem, certs...)
	}
	c := testenv.NewClient(w.t, w.kind, config, testenv.WriteFile(w.t, filepath.Join(w.t.TempDir(), "certs.pem"), string(certs)))
	for _, pair := range w.env {
		if strings.HasPrefix(pair, "HTTPS_PROXY=") {
			c.Env = append(c.Env, pair)
		}
	}
	module := "terraform {\n  required_providers {\n"
	for _, source := range sources {
		module += fmt.Sprintf("    %s = { source = %q }\n", filepath.Base(source), source)
	}
	c.WriteFile("versions.tf", module+"  }\n}\n")
	return c
}

// wantInit runs init, checks what it says, and returns the lock file.
func (w *storyWorld) wantInit(c *testenv.Client, texts ...string) string {
	w.t.Helper()
	(&ran{t: w.t, args: []string{"init"}, stdout: c.Run("init", "-upgrade")}).says(texts...)
	lock, err := os.ReadFile(filepath.Join(c.Dir, ".terraform.lock.hcl"))
	w.must(err)
	return string(lock)
}

func TestTheWholeWayAcrossTheGap(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w := newStoryWorld(t, kind)
		w.release("hashicorp/null", "3.2.3", true)
		w.generate("providers: [hashicorp/null]")
		w.do("export -o first.tar").exits(0)
		w.release("hashicorp/null", "3.2.4", true)
		w.generate("providers: [hashicorp/null]")
		w.registry.Stop()

		w.do("import first.tar far --sha256 " + w.sha256Of("first.tar")).exits(0)
		s := w.serve("far")
		config := w.do("client-config far --no-direct --client " + kind.Name + " --url " + s.URL).exits(0).omits("warning").stdout
		c := w.client(config, s, "hashicorp/null")
		c.WriteFile("main.tf", `resource "null_resource" "it" {}`)
		w.wantInit(c, "Installed hashicorp/null v3.2.3")
		(&ran{t: t, stdout: c.Run("apply", "-auto-approve")}).says("1 added")

		w.do("export --from far --inventory -o far.json").exits(0)
		w.do("export -o delta.tar --since far.json").exits(0)
		w.wantZips("delta.tar", "null_3.2.4_"+testenv.Platform)
		w.do("import delta.tar far --key " + testregistry.DefaultKey().Fingerprint).exits(0)
		w.wantInit(c, "Installed hashicorp/null v3.2.4")
		(&ran{t: t, stdout: c.Run("apply", "-auto-approve", "-replace=null_resource.it")}).says("1 added")
		s.stop().says("terraform-provider-null_3.2.4_" + testenv.Platform + ".zip")
	})
}

func TestClientConfigSendsEachProviderToOneSource(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w := newStoryWorld(t, kind)
		w.release("hashicorp/null", "3.2.3", false)
		w.generate("providers: [hashicorp/null]")
		// A client that also asked the registry for null would pick this version, and fail.
		w.release("hashicorp/null", "4.0.0", false)
		w.release("hashicorp/random", "3.6.0", false)
		odd := "a \"b\" ${c \\ é\n"
		w.must(os.Rename(w.path("mirror"), w.path(odd)))
		s := w.serve(odd)
		for _, args := range [][]string{{odd}, {odd, "--url", strings.TrimSuffix(s.URL, "/")}, {s.URL, "--ca-file", s.Certificate.File}} {
			config := w.run(append([]string{"client-config"}, args...)...).exits(0).stdout
			w.wantInit(w.client(w.registry.CLIConfig()+config, s, "hashicorp/null", "hashicorp/random"),
				"Installed hashicorp/null v3.2.3", "Installed hashicorp/random v3.6.0")
		}
		config := w.run("client-config", odd, "--no-direct").exits(0).stdout
		w.wantInit(w.client(config, nil, "hashicorp/null"), "Installed hashicorp/null v3.2.3")
		if out, err := w.client(w.registry.CLIConfig()+config, nil, "hashicorp/random").Try("init"); err == nil {
			t.Errorf("with --no-direct the client reached the registry: %s", out)
		}
		s.stop()
	})
}

func TestClientsCheckSignaturesThroughTheRegistryDocuments(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w := newStoryWorld(t, kind)
		old, newest := w.release("hashicorp/null", "3.2.3", false), w.release("hashicorp/null", "3.2.4+b1", false)
		w.must(testregistry.Build(testregistry.Release{Address: kind.Registry + "/acme/inhouse", Version: "1.0.0", Platforms: old.Platforms}).WriteZips(w.path("own")))
		w.generate(fmt.Sprintf(`registry_protocol: true
providers: [{source: hashicorp/null, latest: all}, acme/inhouse]
sources: [{filesystem_mirror: own, allow_unsigned: true, include: [%[1]s/acme/*]}, {direct: {}, exclude: [%[1]s/acme/*]}]`, kind.Registry))
		w.registry.Stop()
		w.do("export -o all.tar").exits(0)
		w.do("import all.tar far").exits(0)
		s := w.serve("far")
		install := func(flags string, want *testregistry.Built) *testenv.Client {
			t.Helper()
			config := w.do("client-config far --url " + s.URL + flags).exits(0).says("acme/inhouse 1.0.0: it has no signature").stdout
			c := w.client(config, s, "hashicorp/null", "acme/inhouse")
			lock := w.wantInit(c, "Installed hashicorp/null v"+want.Version, "key ID "+testregistry.DefaultKey().ID(), "Installed acme/inhouse v1.0.0")
			for line := range strings.Lines(string(want.Sums())) {
				if !strings.Contains(lock, "zh:"+line[:64]) {
					t.Errorf("the lock file lacks the zh: of %s:\n%s", line, lock)
				}
			}
			return c
		}
		install("", newest)
		install(" --no-direct", newest)
		for _, flags := range []string{"", "--no-registry --url " + s.URL} {
			config := w.do("client-config far " + flags).exits(0).omits("host ").stdout
			w.wantInit(w.client(config, s, "hashicorp/null"), "Installed hashicorp/null v"+newest.Version)
		}

		w.write("far.yaml", fmt.Sprintf("registries: [%s]\nplatforms: [%s]\nproviders: [{source: hashicorp/null, versions: 3.2.3}]\nretention: {keep: 0, grace: 0s}\n", kind.Registry, testenv.Platform))
		w.do("prune -f far.yaml far").exits(0)
		dir := providerDir("far", old.Address)
		w.wantNoFile(dir + "/3.2.4*")
		c := install(" --no-direct", old)
		w.do("verify far").exits(0)

		// It is the client that checks: it refuses sums that the publisher did not sign.
		w.write(dir+"/"+old.SumsName(), string(old.Sums())+strings.Repeat("0", 64)+"  extra.zip\n")
		w.must(os.RemoveAll(filepath.Join(c.Dir, ".terraform")))
		if out, err := c.Try("init"); err == nil || !strings.Contains(out, "signature") {
			t.Errorf("the client took altered sums: %v\n%s", err, out)
		}
		s.stop()
	})
}

// Clients cannot name a host with a port in a network mirror, and spell an international one in two ways.
func TestClientConfigForUnusualHosts(t *testing.T) {
	t.Parallel()
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		w := newStoryWorld(t, kind)
		port, accent := w.registry.Host()+"/acme/port", "bücher.example/acme/accent"
		for _, address := range []string{port, accent} {
			w.registry.Add(testregistry.Release{Address: address, Version: "1.0.0", Platforms: []string{testenv.Platform}})
		}
		w.generate(fmt.Sprintf("registry_protocol: true\nproviders: [%q, %q]", port, accent))
		w.registry.Stop()
		w.do("export -o all.tar").exits(0)
		w.do("import all.tar far").exits(0)
		s := w.serve("far")
		for _, flags := range []string{"", "--url " + s.URL, "--no-direct --url " + s.URL} {
			w.wantInit(w.client(w.do("client-config far "+flags).exits(0).stdout, s, port, accent), "Installed "+port, "Installed "+accent)
		}
		config := w.do("client-config far --no-registry --client "+kind.Name+" --url "+s.URL).exits(0).says("has a port", "no provider of "+kind.Registry).stdout
		w.wantInit(w.client(config, s, accent), "Installed "+accent)
		s.stop()
	})
}

func TestClientConfigNeedsAWayToTheMirror(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.do("client-config mirror --url http://mirror.test/").exits(2).says("https://")
	w.do("client-config nowhere").exits(1).says("no provider package")
	config := decodeJSON[clientconfig.Config](w.do("client-config mirror --json").exits(0))
	if config.Text != w.do("client-config mirror").stdout || len(config.Methods[0].Include) != 2 || !slices.Equal(config.Methods[0].Include, config.Methods[1].Exclude) {
		t.Errorf("%+v", config)
	}
	// A provider that is left out would be fetched past the mirror.
	w.write(providerDir("mirror", "hashicorp/null")+"/mirrorform.json", "{")
	w.do("client-config mirror").exits(3).says("unreadable").omits("provider_installation")
}

func TestTheAirGapExample(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "terraform")
	if testenv.Platform != "linux_amd64" {
		t.Skip("the walk-through is for linux_amd64")
	}
	w := newWorld(t)
	w.registry.Stop()
	for _, example := range []string{"offline", "air-gap"} {
		w.must(os.CopyFS(w.path(example), os.DirFS("../../examples/"+example)))
	}
	w.dir = w.path("air-gap")
	w.must(os.Symlink(w.binary(), filepath.Join(w.home, "mirrorform")))
	w.setenv("PATH=" + w.home + ":" + os.Getenv("PATH"))
	var s *liveServer
	all := &ran{t: t}
	for _, block := range strings.Split(w.read("README.md"), "```sh\n")[1:] {
		script, _, _ := strings.Cut(block, "```")
		if args, serves := strings.CutPrefix(script, "mirrorform serve "); serves {
			s = w.serve(strings.Fields(args)...)
			continue
		}
		if s != nil {
			script = strings.ReplaceAll(script, "https://localhost:8443/", s.URL)
		}
		all.stdout += w.startCommand(w.command("/bin/sh", "-euc", script)).wait().exits(0).stdout
	}
	all.says("v1.1.0", "successfully initialized", "leaving out 4 packages", "1.1.0 completed")
	s.stop()
}
