package testregistry

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// DefaultPlatforms are those of a release that names none, sorted.
func DefaultPlatforms() []string { return []string{"darwin_arm64", "linux_amd64", "windows_amd64"} }

// Release describes one version of a provider. Only Address and Version are required.
type Release struct {
	// Address is [HOST/]NAMESPACE/TYPE, by default on registry.terraform.io. Requests match it in
	// any letter case; file names keep the case given here.
	Address string
	// Version is listed verbatim, so it may be one that no client can parse.
	Version string
	// Platforms defaults to the keys of Zips, or else to [DefaultPlatforms].
	Platforms []string
	// Zips holds archives by platform. A platform with none gets a small one whose bytes depend
	// only on the address, version, platform, Build and Size.
	Zips map[string]*Zip
	// Build changes the bytes of the generated zips, as building a release again does.
	Build string
	// Size adds that many incompressible bytes to each generated zip.
	Size int
	// FileName names the zips in the sums and documents, if not as is customary.
	FileName func(platform string) string
	// Key signs the sums; by default [DefaultKey].
	Key *Key
	// Offer is the armored keys that the registry gives out; by default that of Key.
	Offer []string
	// Keyless offers no key and serves an empty signature, as OpenTofu's registry can.
	Keyless bool
	// SignedAt defaults to [DefaultSignedAt].
	SignedAt time.Time
	// EditSums changes the sums before they are signed.
	EditSums func(sums string) string
	// EditDocument changes a package's document before it is sent.
	EditDocument func(*Document)
}

// Built is a release with its defaults filled in, and its files. These are made on first use, so
// that a registry of 20,000 versions starts at once.
type Built struct {
	Release
	zips      func() map[string]*Zip
	sums      func() []byte
	signature func() []byte
}

// Build makes a release's files without serving them.
func Build(release Release) *Built {
	b := &Built{Release: release}
	b.Address = fullAddress(b.Address)
	if b.Platforms == nil {
		b.Platforms = slices.Sorted(maps.Keys(b.Zips))
	}
	if len(b.Platforms) == 0 {
		b.Platforms = DefaultPlatforms()
	}
	if b.FileName == nil {
		b.FileName = func(platform string) string { return b.prefix() + platform + ".zip" }
	}
	if b.Key == nil {
		b.Key = DefaultKey()
	}
	if b.Offer == nil && !b.Keyless {
		b.Offer = []string{b.Key.Armor}
	}
	if b.SignedAt.IsZero() {
		b.SignedAt = DefaultSignedAt
	}
	b.zips, b.sums = sync.OnceValue(b.makeZips), sync.OnceValue(b.makeSums)
	b.signature = sync.OnceValue(func() []byte {
		if b.Keyless {
			return nil
		}
		return b.Key.Sign(b.Sums(), b.SignedAt)
	})
	return b
}

func fullAddress(address string) string {
	if strings.Count(address, "/") < 2 {
		return TerraformHost + "/" + address
	}
	return address
}

func (b *Built) executable() string {
	return "terraform-provider-" + b.Address[strings.LastIndex(b.Address, "/")+1:]
}

func (b *Built) prefix() string { return b.executable() + "_" + b.Version + "_" }

func (b *Built) makeZips() map[string]*Zip {
	zips := map[string]*Zip{}
	for _, platform := range b.Platforms {
		if zips[platform] = b.Zips[platform]; zips[platform] != nil {
			continue
		}
		name := strings.ToLower(b.executable()) + "_v" + b.Version
		if strings.HasPrefix(platform, "windows_") {
			name += ".exe"
		}
		text := fmt.Sprintf("Placeholder for %s %s %s, build %s.\n", strings.ToLower(b.Address), b.Version, platform, cmp.Or(b.Release.Build, "1"))
		// Setting up a compressor costs more than all the rest of a tiny zip.
		zips[platform] = MakeZip(
			Entry{Name: "LICENSE.txt", Body: []byte("Test data.\n"), Mode: 0o644, Stored: true},
			Entry{Name: name, Body: append([]byte(text), noise(text, b.Size)...), Stored: b.Size == 0})
	}
	return zips
}

func (b *Built) makeSums() []byte {
	// Real sums also cover a manifest, whose hash clients lock with the others.
	digests := map[string]string{b.prefix() + "manifest.json": ZipBytes([]byte(`{"version":1}`)).SHA256}
	for platform, zip := range b.zips() {
		digests[b.FileName(platform)] = zip.SHA256
	}
	var sums strings.Builder
	for _, name := range slices.Sorted(maps.Keys(digests)) {
		sums.WriteString(digests[name] + "  " + name + "\n")
	}
	if b.EditSums != nil {
		return []byte(b.EditSums(sums.String()))
	}
	return []byte(sums.String())
}

// Zip returns a platform's archive, or nil if it was never built.
func (b *Built) Zip(platform string) *Zip { return b.zips()[platform] }

// Sums is the SHA256SUMS file: a line for each zip and one for a manifest.json.
func (b *Built) Sums() []byte { return b.sums() }

// SumsName is the name of the sums. That of the signature adds ".sig".
func (b *Built) SumsName() string { return b.prefix() + "SHA256SUMS" }

// Signature is the detached binary signature of the sums.
func (b *Built) Signature() []byte { return b.signature() }

// Dir is the provider's folder in a mirror whose root is root.
func (b *Built) Dir(root string) string {
	return filepath.Join(root, filepath.FromSlash(strings.ToLower(b.Address)))
}

// WriteZips puts the zips into a packed filesystem mirror.
func (b *Built) WriteZips(root string) error {
	for platform, zip := range b.zips() {
		if err := b.write(root, b.FileName(platform), zip.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// WriteSigned is [Built.WriteZips] with the sums and their signature beside the zips.
func (b *Built) WriteSigned(root string) error {
	return cmp.Or(b.WriteZips(root), b.write(root, b.SumsName(), b.Sums()), b.write(root, b.SumsName()+".sig", b.Signature()))
}

func (b *Built) write(root, name string, data []byte) error {
	if err := os.MkdirAll(b.Dir(root), 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.Dir(root), name), data, 0o644)
}
