package main

import (
	"os"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

func (w *world) copyExample(name string) string {
	w.t.Helper()
	data, err := os.ReadFile("../../examples/" + name)
	w.must(err)
	return string(data)
}

func TestOfflineExampleIsVerifiedWithNoNetwork(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.must(os.CopyFS(w.path("offline"), os.DirFS("../../examples/offline")))
	w.must(os.RemoveAll(w.path("offline/mirror")))
	w.run("generate", "-f", "offline/mirror.yaml").exits(0).says("signed by", "mirrorform sample key").omits("UNSIGNED", "warning")
	w.wantVersions("offline/mirror", "example.com/demo/hello", "1.0.0", "1.1.0")
	if n := w.registry.Count(); n != 0 {
		t.Errorf("%d requests were made", n)
	}

	sums := "offline/providers/example.com/demo/hello/terraform-provider-hello_1.1.0_SHA256SUMS"
	w.write(sums, w.read(sums)+"\n")
	w.run("generate", "-f", "offline/mirror.yaml", "-o", "tampered").exits(3)
	w.wantVersions("tampered", "example.com/demo/hello", "1.0.0")
}

func TestRegistryExampleGivesOneMirrorHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	clean := newWorld(t).copyExample("mirror.yaml")
	for name, text := range map[string]string{
		"as it is":        clean,
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"capitals":        strings.NewReplacer("hashicorp/null", "HashiCorp/Null", "linux_amd64", "Linux_AMD64", "registry.terraform.io", "Registry.Terraform.IO").Replace(clean),
		"spaces, no end":  strings.TrimSpace(strings.ReplaceAll(clean, "\n", "  \n")),
		"unquoted, tight": strings.NewReplacer(`"3.1.1"`, "3.1.1", `"~> 4.0"`, "~>4.0").Replace(clean),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			hosts := []string{testregistry.TerraformHost, testregistry.OpenTofuHost}
			for _, host := range hosts {
				w.registry.AddVersions(host+"/hashicorp/random", "3.5.0", "3.6.0")
				w.registry.AddVersions(host+"/hashicorp/null", "3.1.1", "3.2.2", "3.2.3")
				w.registry.AddVersions(host+"/hashicorp/tls", "4.0.0", "4.0.1", "4.0.2", "4.1.0", "5.0.0")
			}
			w.write("mirror.yaml", text)
			w.run("generate").exits(0)
			for _, host := range hosts {
				w.wantVersions("mirror", host+"/hashicorp/random", "3.6.0")
				w.wantVersions("mirror", host+"/hashicorp/null", "3.1.1", "3.2.3")
				w.wantVersions("mirror", host+"/hashicorp/tls", "4.0.1", "4.0.2", "4.1.0")
			}
		})
	}
}

func TestChainExampleDrawsOnEachSource(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	null := w.registry.AddVersions("hashicorp/null", "3.1.1", "3.2.3")
	inhouse := testregistry.Build(testregistry.Release{Address: "example.com/acme/inhouse", Version: "0.1.0"})
	w.must(null[1].WritePlainMirror(w.path("offline")))
	w.must(inhouse.WriteZips(w.path("inhouse")))
	remote := w.plainNetworkMirror("remote", null[0])
	w.write("mirror.yaml", strings.ReplaceAll(w.copyExample("chain/mirror.yaml"), "https://mirror.example.com/", remote.URL()))
	w.run("generate").exits(0)
	for _, release := range append(null, inhouse) {
		w.wantRelease("mirror", release, "linux_amd64")
	}
	if w.registry.ZipBytes() != 0 {
		t.Error("zips came from the registry")
	}
}
