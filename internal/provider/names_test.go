package provider

import (
	"errors"
	"testing"
)

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"null":                      "registry.opentofu.org/hashicorp/null",
		"Acme/Demo":                 "registry.opentofu.org/acme/demo",
		"Example.COM:443/acme/demo": "example.com/acme/demo",
		"example.com:8443/a/b":      "example.com:8443/a/b",
		"bücher.example/a/b":        "bücher.example/a/b",
		"registry.terraform.io/a/b": "registry.terraform.io/a/b",
	} {
		if got, err := ParseAddress(text, OpenTofuHost); err != nil || got.String() != want {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "a/b/c/d", "a//b", "../a/b", "./a/b", "h.example/../b", `h.example/a/b\c`, `h\..\x/a/b`, "h..example/a/b", "a/b.c", "a/b--c", "a/-b", "a/b_c",
		"-/null", "a/terraform-provider-b", "xn--bcher-kva.example/a/b", "h.example:x/a/b",
	} {
		if got, err := ParseAddress(text, OpenTofuHost); err == nil {
			t.Errorf("%q was taken as %s", text, got)
		}
	}
	if _, err := ParseAddress("acme/demo", ""); !errors.Is(err, ErrShortAddress) {
		t.Errorf("a short address with no default host: %v", err)
	}
	if got := MustAddress("bücher.example/a/b").URLPath(); got != "xn--bcher-kva.example/a/b" {
		t.Errorf("the URL path is %s", got)
	}
	// As whole strings these sort the other way round.
	if MustAddress("h.example/a/z").Compare(MustAddress("h.example/a-b/a")) >= 0 {
		t.Error("the parts of an address are not compared separately")
	}
}

func TestPatterns(t *testing.T) {
	here, there := MustAddress("registry.terraform.io/acme/demo"), MustAddress("example.com/acme/demo")
	for text, want := range map[string][2]bool{
		"*/*/*": {true, true}, "*/*": {true, false}, "ACME/*": {true, false}, "acme/dem": {false, false},
		"Example.com/*/*": {false, true}, "example.com:443/acme/demo": {false, true},
	} {
		p, err := ParsePattern(text, TerraformHost)
		if got := [2]bool{p.Matches(here), p.Matches(there)}; err != nil || got != want {
			t.Errorf("%q matches %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"*", "demo", "*/demo", "*/acme/*", "acme/de*", "*.example.com/*/*", "a/b/c/d"} {
		if _, err := ParsePattern(text, TerraformHost); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
	demo := []Pattern{must(ParseSelector("acme/demo"))}
	if !(Filter{}).Matches(here) || !(Filter{Include: demo}).Matches(there) || (Filter{Include: demo, Exclude: demo}).Matches(here) {
		t.Error("no include must mean everything, a selector any host, and exclude must win")
	}
}

func TestPlatforms(t *testing.T) {
	if got := MustPlatform("Linux_AMD64"); got != (Platform{"linux", "amd64"}) {
		t.Errorf("got %v", got)
	}
	for _, text := range []string{"", "linux", "linux-amd64", "linux_x86_64", "_amd64", "../x_y", "linux_amd64\n"} {
		if _, err := ParsePlatform(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestExecutableNames(t *testing.T) {
	for name, want := range map[string]bool{
		"terraform-provider-demo": true, "terraform-provider-demo_v1.0.0_x5": true, "terraform-provider-demo.exe": true,
		"terraform-provider-demo2": false, "terraform-provider-demo-x": false, "Terraform-Provider-Demo": false, "bin/terraform-provider-demo": false,
		"terraform-provider-demo_v1/README": false,
	} {
		if got := MustAddress("h.example/a/demo").IsExecutable(name); got != want {
			t.Errorf("%q: %v", name, got)
		}
	}
}

func TestCouldName(t *testing.T) {
	v, p := MustVersion("1.2.0"), MustPlatform("linux_amd64")
	for name, want := range map[string]bool{
		"terraform-provider-demo_1.2.0_linux_amd64.zip":    true,
		"terraform-provider-Demo_1.2.0_Linux_amd64.ZIP":    true,
		"terraform-provider-demo_v1.2.0_linux_amd64.zip":   true,
		"terraform-provider-demo_1.2.0_linux_amd64_v1.zip": true,
		"demo-1.2.0-linux-amd64.zip":                       true,
		"demo_1.2.0_Linux_x86_64.zip":                      true,
		"demo.zip":                                         true,

		"": false,
		"terraform-provider-demo_1.1.0_linux_amd64.zip":     false,
		"terraform-provider-demo_11.2.0_linux_amd64.zip":    false,
		"terraform-provider-demo_1.2.0-rc1_linux_amd64.zip": false,
		"terraform-provider-demo_v1.2.0+b_linux_amd64.zip":  false,
		"terraform-provider-demo_v1.2.01_linux_amd64.zip":   false,
		"terraform-provider-demo_1.2.0_linux_arm64.zip":     false,
		"terraform-provider-other_1.2.0_linux_amd64.zip":    false,
		"terraform-provider-other-1.2.0-linux-amd64.zip":    false,
		"terraform-provider-demo_1.2.0_linux_arm64_v8.zip":  false,
		"terraform-provider-demo_1.2.0_manifest.json":       false,
		"demo_1.2.0_Darwin_x86_64.zip":                      false,
		"demo-1.2.0-windows.zip":                            false,
	} {
		if got := MustAddress("h.example/a/demo").CouldName(name, v, p); got != want {
			t.Errorf("%q: %v", name, got)
		}
	}
	if !MustAddress("h.example/a/windows-dns").CouldName("terraform-provider-windows-dns_v1.2.0_linux_amd64.zip", v, p) {
		t.Error("a word of the type was taken for a platform")
	}
}

func TestAHostThatCannotBeDisplayedIsRefused(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"\xbc/a/b", "a\u2135.com/a/b"} {
		if _, err := ParseAddress(text, ""); err == nil {
			t.Errorf("%q was accepted, and printing it would panic", text)
		}
	}
}
