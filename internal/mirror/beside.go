package mirror

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Beside is the evidence that lies beside a release's zips, unchecked.
type Beside struct {
	Sums       []byte
	Signatures [][]byte
	// Keys show that a signature is intact, and nothing about who made it.
	Keys []hashing.Key
}

// FindBeside picks from the files of a provider's folder the sums, their
// signatures (NAME.sig, or NAME.KEYID.sig as HashiCorp has them) and, if there is
// a signature, any key files. Read returns nil for a file that is not there.
func FindBeside(sumsName string, files []string, read func(file string) ([]byte, error)) (found Beside, err error) {
	sumsName = strings.ToLower(sumsName)
	var keyFiles []string
	for _, file := range files {
		switch name := strings.ToLower(filepath.Base(file)); {
		case name == sumsName:
			found.Sums, err = read(file)
		case strings.HasPrefix(name, sumsName+".") && strings.HasSuffix(name, ".sig"):
			var signature []byte
			// OpenTofu's registry has empty signatures for providers without a key.
			if signature, err = read(file); len(signature) > 0 {
				found.Signatures = append(found.Signatures, signature)
			}
		case slices.Contains([]string{".asc", ".gpg", ".pub"}, filepath.Ext(name)):
			keyFiles = append(keyFiles, file)
		}
		if err != nil {
			return Beside{}, err
		}
	}
	if found.Signatures == nil {
		return found, nil
	}
	for _, file := range keyFiles {
		data, _ := read(file) // a file that is no key is none of our business
		keys, _ := hashing.ParseKeys(data)
		found.Keys = append(found.Keys, keys...)
	}
	return found, nil
}

// Beside returns the evidence beside a release's zips in this mirror.
func (m *Mirror) Beside(ctx context.Context, a provider.Address, v provider.Version) (Beside, error) {
	files, err := m.folders.Get(a, func() (keys []string, err error) {
		entries, err := m.store.List(ctx, a.String(), Children)
		for _, entry := range entries {
			if !entry.IsDir && !IsArchive(entry.Key) && !IsProtocolDocument(entry.Key) {
				keys = append(keys, entry.Key)
			}
		}
		return keys, err
	})
	if errors.Is(err, ErrCannotList) {
		files, err = []string{Key(a, a.SumsName(v)), Key(a, a.SignatureName(v))}, nil
	}
	if err != nil {
		return Beside{}, err
	}
	return FindBeside(a.SumsName(v), files, func(key string) ([]byte, error) {
		file, err := m.peek(ctx, key)
		return file.data, err
	})
}

// Verify returns who signed the sums, preferring a pinned key. Any bad signature is an error.
func (b Beside) Verify(pins hashing.Pins) (best hashing.Signed, err error) {
	err = hashing.ErrUnknownSigner
	for _, signature := range b.Signatures {
		var signed hashing.Signed
		if signed, err = hashing.Verify(b.Sums, signature, slices.Concat(pins.Keys, b.Keys)); err != nil && !errors.Is(err, hashing.ErrUnknownSigner) {
			return hashing.Signed{}, err
		}
		if err == nil && !pins.Allows(best.Key.Fingerprint) {
			best = signed
		}
	}
	if best.Key.Fingerprint != "" {
		return best, nil
	}
	return best, err
}

// bindAdopted holds another tool's packages to the sums beside them, which they
// must match whoever signed. They count as signed only if a pinned key did: a key
// found in the same folder must not come to be trusted by being copied.
func (m *Mirror) bindAdopted(ctx context.Context, a provider.Address, v provider.Version, release Release, pins hashing.Pins) (Release, error) {
	found, err := m.Beside(ctx, a, v)
	if err != nil || found.Sums == nil {
		return release, err
	}
	signed, err := found.Verify(pins)
	if errors.Is(err, hashing.ErrUnknownSigner) {
		err = nil
	}
	sums, parseErr := hashing.ParseSums(found.Sums)
	if err = errors.Join(err, parseErr); err != nil {
		return Release{}, report.Errorf(report.Alarm, "replace the sums and their signature with the publisher's", "%s: %v", a.SumsName(v), err)
	}
	release = release.clone()
	if signed.Key.Fingerprint != "" && !pins.IsZero() {
		release.Evidence = NewEvidence(found.Sums, signed) // Check refuses a signer that is not pinned
	}
	for p, pkg := range release.Packages {
		line, found := LineFor(sums, a, v, p)
		if !found {
			continue
		}
		if zh := slices.DeleteFunc(slices.Clone(pkg.Hashes()), func(h hashing.Hash) bool { return !isZH(h) }); len(zh) > 0 && !slices.Contains(zh, line.Digest.ZH()) {
			return Release{}, report.Errorf(report.Alarm, fmt.Sprintf("run `mirrorform verify %s` to see which is wrong", m.Location()),
				"the zh: listed for %s is not the one in %s", p, a.SumsName(v))
		}
		if pkg.SHA256, pkg.Signed = line.Digest, release.Evidence != nil; pkg.Signed && line.Name != a.ArchiveName(v, p) {
			pkg.Name = line.Name
		}
		release.Packages[p] = pkg
	}
	return release, nil
}

// LineFor finds the line of sums that names exactly this type, version and platform.
func LineFor(sums hashing.Sums, a provider.Address, v provider.Version, p provider.Platform) (hashing.Line, bool) {
	for _, line := range sums {
		if namedV, namedP, ok := a.ParseArchiveName(line.Name); ok && namedV == v && namedP == p {
			return line, true
		}
	}
	return hashing.Line{}, false
}
