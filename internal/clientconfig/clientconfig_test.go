package clientconfig_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/internal/clientconfig"
	"github.com/mirrorform/mirrorform/internal/provider"
)

func TestHostBlocksKeepPublicModulesAndSayWhatTheyTakeOver(t *testing.T) {
	t.Parallel()
	config := clientconfig.For(clientconfig.Mirror{URL: "https://mirror.test/p/", Providers: []clientconfig.Provider{
		{Address: provider.MustAddress("example.com/acme/private"), Registry: true},
		{Address: provider.MustAddress("example.com:8443/acme/unreachable")},
		{Address: provider.MustAddress("registry.terraform.io/acme/unsigned")},
		{Address: provider.MustAddress("registry.terraform.io/hashicorp/aws"), Registry: true},
		{Address: provider.MustAddress("registry.terraform.io/hashicorp/null"), Registry: true},
	}})
	const want = `# For these hosts, "direct" is the mirror, and the client checks each publisher's signature.
host "example.com" {
  services = {
    "providers.v1" = "https://mirror.test/p/example.com/"
  }
}

host "registry.terraform.io" {
  services = {
    "providers.v1" = "https://mirror.test/p/registry.terraform.io/"
    "modules.v1"   = "https://registry.terraform.io/v1/modules/"
  }
}

provider_installation {
  network_mirror {
    url = "https://mirror.test/p/"
    include = [
      "registry.terraform.io/acme/unsigned",
    ]
  }
  direct {
    exclude = [
      "registry.terraform.io/acme/unsigned",
    ]
  }
}
`
	if diff := cmp.Diff(want, config.Text); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	for _, warning := range []string{"send their token", "has a port", "all providers of registry.terraform.io"} {
		if !strings.Contains(config.Problems.Error(), warning) {
			t.Errorf("no warning says %q: %v", warning, config.Problems)
		}
	}
}

func TestParseURL(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"https://mirror.test": "https://mirror.test/", " HTTPS://mirror.test:8443/a b/ ": "https://mirror.test:8443/a%20b/",
		"http://mirror.test/": "", "mirror.test": "", "https://user:secret@mirror.test/": "", "https://mirror.test/?sig=secret": "",
	} {
		got, err := clientconfig.ParseURL(text)
		if got != want || (err != nil) != (want == "") || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}
