package site_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/site"
)

var platforms = []string{"darwin_amd64", "darwin_arm64", "linux_amd64", "linux_arm64", "windows_amd64"}

// sample is a provider with n versions of five platforms. The third newest is
// unsigned and the fifth adopted.
func sample(n int) site.Provider {
	view := site.Provider{Address: provider.MustAddress("registry.example.com/acme/cloud")}
	for i := range n {
		added := time.Date(2026, 9, 17, 12, 0, 0, 0, time.UTC).AddDate(0, 0, -7*i)
		release := site.Release{Version: provider.Version{Major: int64(1 + (n-i)/41), Minor: int64((n - i) % 41)}, AddedAt: added}
		if i != 2 && i != 4 {
			release.Signature = &site.Signature{
				Signer: hashing.Fingerprint(strings.ToUpper(hashing.Sum(nil).String()[:40])), Name: "Acme Releases <releases@example.com>",
				KeyFile: "signing-key_0123456789abcdef.asc", At: added.AddDate(0, 0, -1),
			}
		}
		for _, p := range platforms {
			zip := hashing.Sum(fmt.Append(nil, i, p))
			contents := hashing.Sum(zip[:])
			pkg := site.Package{
				Platform: provider.MustPlatform(p), Trust: site.Signed, Size: 150<<20 + int64(zip[0])<<17,
				Hashes: []hashing.Hash{hashing.Hash("h1:" + base64.StdEncoding.EncodeToString(contents[:])), zip.ZH()},
			}
			switch i {
			case 2:
				pkg.Trust = site.Unsigned
			case 4:
				pkg.Trust, pkg.Size, pkg.Hashes = site.Adopted, 0, pkg.Hashes[:1]
				pkg.AdoptedURL = view.Address.ArchiveName(release.Version, pkg.Platform)
			}
			release.Packages = append(release.Packages, pkg)
		}
		view.Releases = append(view.Releases, release)
	}
	return view
}

func sampleHome() site.Home {
	var home site.Home
	list := ""
	for _, name := range []string{
		"registry.example.com/acme/cloud", "registry.example.com/acme/widget",
		"registry.opentofu.org/hashicorp/aws", "registry.opentofu.org/hashicorp/random",
		"registry.terraform.io/cloudflare/cloudflare", "registry.terraform.io/hashicorp/aws",
		"registry.terraform.io/hashicorp/kubernetes", "registry.terraform.io/integrations/github",
	} {
		home.Providers = append(home.Providers, provider.MustAddress(name))
		list += fmt.Sprintf("      %q,\n", name)
	}
	home.ClientConfig = fmt.Sprintf("provider_installation {\n  network_mirror {\n    url = %q\n    include = [\n%s    ]\n  }\n}\n", site.PlaceholderURL, list)
	return home
}
