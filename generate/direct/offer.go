package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/generate/source"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/spool"
)

// usualPlatforms is what `platforms: all` asks a registry that lists none.
const usualPlatforms = `darwin_amd64 darwin_arm64 freebsd_386 freebsd_amd64 freebsd_arm freebsd_arm64 linux_386 linux_amd64
	linux_arm linux_arm64 linux_ppc64le linux_s390x openbsd_386 openbsd_amd64 solaris_amd64 windows_386 windows_amd64 windows_arm windows_arm64`

// download is a registry's document on one package.
type download struct {
	Protocols    []string       `json:"protocols"`
	OS           string         `json:"os"`
	Arch         string         `json:"arch"`
	Filename     string         `json:"filename"`
	SHA256       hashing.Digest `json:"shasum"`
	DownloadURL  string         `json:"download_url"`
	SumsURL      string         `json:"shasums_url"`
	SignatureURL string         `json:"shasums_signature_url"`
	SigningKeys  struct {
		Keys []struct {
			Armor string `json:"ascii_armor"`
		} `json:"gpg_public_keys"`
	} `json:"signing_keys"`
	Packages map[string]struct {
		Size int64 `json:"package_size"`
	} `json:"packages"`

	platform provider.Platform
	from     httpx.Document
	zip      *url.URL
	err      error
}

func (s *Source) describe(ctx context.Context, request source.Request, p provider.Platform) download {
	d := download{platform: p}
	ctx, u, err := s.endpoint(ctx, request.Address, request.Version.String()+"/download/"+p.OS+"/"+p.Arch)
	if err == nil {
		d.from, err = getJSON(ctx, s.client, u, mirror.MaxDocumentSize, &d)
		d.from.Data = nil
	}
	if err == nil && !strings.EqualFold(d.OS+"_"+d.Arch, p.String()) {
		err = fmt.Errorf("%s describes the platform %.40q", httpx.Redact(u), d.OS+"_"+d.Arch)
	}
	if err == nil {
		d.zip, err = d.from.Resolve(d.DownloadURL)
	}
	d.err = err
	return d
}

// Offer implements source.Source. The sums and their signature are fetched once,
// from the first package's document.
func (s *Source) Offer(ctx context.Context, request source.Request) source.Offer {
	offer := source.Offer{Packages: map[provider.Platform]source.Package{}, Faults: map[provider.Platform]error{}}
	listed, platforms := request.Listed.Platforms, request.Platforms
	if request.All && len(listed) == 0 {
		for name := range strings.FieldsSeq(usualPlatforms) {
			platforms = provider.Platforms(platforms, []provider.Platform{provider.MustPlatform(name)})
		}
	} else if request.All {
		platforms = provider.Platforms(platforms, listed)
	}
	downloads := parallel.Map(httpx.DefaultConnections, platforms, func(p provider.Platform) download { return s.describe(ctx, request, p) })
	for i, d := range downloads {
		switch p := platforms[i]; {
		case d.err == nil:
			offer.Packages[p] = s.packageOf(request, p, d)
		case !httpx.IsNotFound(d.err):
			offer.Faults[p], offer.Err = d.err, d.err
		case slices.Contains(listed, p):
			offer.Faults[p] = fmt.Errorf("it lists this platform, but its document is gone: %w", d.err)
		}
	}
	// Another source may have a platform that the registry cannot describe, and
	// any platform's document leads to the sums.
	if other := slices.IndexFunc(listed, func(p provider.Platform) bool { return !slices.Contains(platforms, p) }); len(offer.Packages) == 0 && other >= 0 && offer.Err == nil {
		d := s.describe(ctx, request, listed[other])
		if downloads = append(downloads, d); !httpx.IsNotFound(d.err) {
			offer.Err = d.err
		}
	}
	switch first := slices.IndexFunc(downloads, func(d download) bool { return d.err == nil }); {
	case first >= 0:
		offer.Protocols = downloads[first].Protocols
		offer.Err = cmp.Or(s.freshEvidence(ctx, request, downloads[first], &offer), offer.Err)
	case offer.Err == nil && len(listed) > 0 && len(downloads) > 0:
		// Nothing says whether this release is signed, so this is no answer.
		offer.Err = fmt.Errorf("it lists this version, but its documents are gone: %w", downloads[0].err)
	}
	return offer
}

// freshEvidence is fetchEvidence that asks for the document once more if its
// links are refused, as a cached document's signed ones may have expired.
func (s *Source) freshEvidence(ctx context.Context, request source.Request, d download, offer *source.Offer) error {
	ctx, _, _ = s.endpoint(ctx, request.Address, "") // it has just served
	err := s.fetchEvidence(ctx, d, offer)
	if httpx.MayHaveExpired(err) {
		if fresh := s.describe(ctx, request, d.platform); fresh.err == nil && (fresh.SumsURL != d.SumsURL || fresh.SignatureURL != d.SignatureURL) {
			offer.Keys = nil
			return s.fetchEvidence(ctx, fresh, offer)
		}
	}
	return err
}

func (s *Source) packageOf(request source.Request, p provider.Platform, d download) source.Package {
	pkg := source.Package{Name: d.Filename, Size: d.Packages[p.String()].Size}
	if !d.SHA256.IsZero() {
		pkg.Hashes = []hashing.Hash{d.SHA256.ZH()}
	}
	zip := d.zip
	// A signed URL can expire while the package waits its turn.
	renew := func(ctx context.Context) (*url.URL, error) {
		fresh := s.describe(ctx, request, p)
		return fresh.zip, fresh.err
	}
	pkg.Download = func(ctx context.Context, file *spool.File) error {
		ctx, _, _ = s.endpoint(ctx, request.Address, "") // it has just served
		return s.client.Download(ctx, zip, renew, file)
	}
	return pkg
}

// fetchEvidence fills in the offer's keys, sums and signature. Where the
// registry has keys, files that are gone are a fault and not a lack of signature.
func (s *Source) fetchEvidence(ctx context.Context, d download, offer *source.Offer) error {
	var keyErr error
	for _, key := range d.SigningKeys.Keys {
		keys, err := hashing.ParseKeys([]byte(key.Armor))
		offer.Keys = append(offer.Keys, keys...)
		if strings.TrimSpace(key.Armor) != "" {
			keyErr = errors.Join(keyErr, err)
		}
	}
	if keyErr != nil && len(offer.Keys) == 0 {
		return fmt.Errorf("its signing key is unusable: %w", keyErr)
	}
	var sums, signature []byte
	fetch := func(reference string, into *[]byte) func() error {
		return func() error {
			u, err := d.from.Resolve(reference)
			var doc httpx.Document
			if err == nil {
				doc, err = s.client.Get(ctx, u, hashing.MaxEvidenceSize)
			}
			if err == nil {
				*into = doc.Data
			}
			if len(offer.Keys) == 0 && (reference == "" || httpx.IsNotFound(err)) {
				return nil
			}
			return err
		}
	}
	if err := parallel.All(fetch(d.SumsURL, &sums), fetch(d.SignatureURL, &signature)); err != nil {
		return err
	}
	offer.Sums = sums
	if len(signature) > 0 || len(offer.Keys) > 0 {
		offer.Signatures = [][]byte{signature}
	}
	return nil
}
