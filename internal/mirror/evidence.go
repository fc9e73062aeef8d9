package mirror

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Evidence is a release's signed sums: all that is needed to check it again offline.
type Evidence struct {
	// Sums is the SHA256SUMS file, byte for byte.
	Sums       string              `json:"sums"`
	Signature  []byte              `json:"signature"`
	Signer     hashing.Fingerprint `json:"signer"`
	SignerName string              `json:"signer_name,omitempty"`
	SignedAt   time.Time           `json:"signed_at"`
	// KeyFile names the file in the provider's folder that holds Armor.
	KeyFile string `json:"key"`
	Armor   string `json:"-"`
}

// NewEvidence keeps sums whose signature verified.
func NewEvidence(sums []byte, signed hashing.Signed) *Evidence {
	return &Evidence{
		Sums: string(sums), Signature: signed.Signature, Signer: signed.Key.Fingerprint, SignerName: signed.Key.Name,
		SignedAt: signed.At, KeyFile: keyFileName(signed.Key.Armor), Armor: signed.Key.Armor,
	}
}

// keyFileName names a key by its content: a renewed copy of a key is another file.
func keyFileName(armor string) string {
	return "signing-key_" + hashing.Sum([]byte(armor)).String()[:16] + ".asc"
}

// Lines parses the sums.
func (e *Evidence) Lines() (hashing.Sums, error) { return hashing.ParseSums([]byte(e.Sums)) }

// Keys returns the signer's key. Other keys in the same block earn no trust.
func (e *Evidence) Keys() ([]hashing.Key, error) {
	keys, err := hashing.ParseKeys([]byte(e.Armor))
	return slices.DeleteFunc(keys, func(k hashing.Key) bool { return k.Fingerprint != e.Signer }), err
}

// SameSums reports whether two pieces of evidence vouch for the same files,
// whoever signed them and when.
func (e *Evidence) SameSums(other *Evidence) bool {
	if e.Sums == other.Sums {
		return true
	}
	mine, myErr := e.Lines()
	theirs, theirErr := other.Lines()
	return myErr == nil && theirErr == nil && len(mine) == len(theirs) &&
		!slices.ContainsFunc(mine, func(line hashing.Line) bool { return !slices.Contains(theirs, line) })
}

// Check verifies a release's evidence again: the signature, that the signer is
// pinned if anything is, and that the sums give each signed package's SHA-256
// under a name that can be that package's. With pins, an unsigned package fails.
func (r Release) Check(a provider.Address, v provider.Version, pins hashing.Pins) error {
	if !pins.IsZero() && !r.Signed() {
		return report.Errorf(report.Failure, "leave this version out, or run without --key", "it is unsigned, and only pinned signers are accepted")
	}
	e := r.Evidence
	if e == nil {
		return nil
	}
	const remedy = "do not use this version; take it again from a mirror that is sound, or from its registry"
	keys, err := e.Keys()
	if err != nil {
		return report.Errorf(report.Alarm, remedy, "the signer's key: %v", err)
	}
	signed, err := hashing.Verify([]byte(e.Sums), e.Signature, append(keys, pins.Keys...))
	if err == nil && signed.Key.Fingerprint != e.Signer {
		err = fmt.Errorf("%w than the recorded %s", hashing.ErrUnknownSigner, e.Signer)
	}
	if err != nil {
		return report.Errorf(report.Alarm, remedy, "the recorded SHA256SUMS: %v", err)
	}
	if !pins.IsZero() && !pins.Allows(e.Signer) {
		return report.Errorf(report.Alarm, "if you trust that key, pin it too", "it is signed by %s (%s), which is not pinned", e.Signer, signed.Key.Name)
	}
	sums, err := e.Lines()
	if err != nil {
		return report.Errorf(report.Alarm, remedy, "%v", err)
	}
	for p, pkg := range r.Packages {
		name := cmp.Or(pkg.Name, a.ArchiveName(v, p))
		digest, onLine := sums.Lookup(name)
		if (pkg.Signed || onLine && pkg.Adopted == nil) && (digest != pkg.SHA256 || !a.CouldName(name, v, p)) {
			return report.Errorf(report.Alarm, remedy, "the signed SHA256SUMS does not give the SHA-256 recorded for %s", p)
		}
	}
	return nil
}

// Attest returns a release once it has passed Check, and the sums and signature
// files beside its zips, where present, are the recorded ones. Another tool's
// packages come with the SHA-256 that any sums beside them give.
func (m *Mirror) Attest(ctx context.Context, record *Record, v provider.Version, pins hashing.Pins) (Release, error) {
	a, release := record.Provider, record.Releases[v]
	if release.Evidence == nil && release.HasAdopted() {
		release, err := m.bindAdopted(ctx, a, v, release, pins)
		return release, cmp.Or(err, release.Check(a, v, pins))
	}
	if err := release.Check(a, v, pins); err != nil || release.Evidence == nil {
		return release, err
	}
	same := func(name string, want []byte) func() error {
		return func() error {
			got, _, err := m.ReadFile(ctx, Key(a, name))
			if err == nil && !bytes.Equal(got, want) {
				return report.Errorf(report.Alarm, "rewrite it from the record with `mirrorform sync --repair`", "%s is not the file that was verified", name)
			}
			if errors.Is(err, ErrNotFound) {
				return nil
			}
			return err
		}
	}
	return release, parallel.All(same(a.SumsName(v), []byte(release.Evidence.Sums)), same(a.SignatureName(v), release.Evidence.Signature))
}

// Built returns the platforms for which the release's signed sums have a zip of
// the usual name. Complete means that there are sums and they have no other zip,
// so that any other platform was never built.
func (r Release) Built(a provider.Address, v provider.Version) (platforms []provider.Platform, complete bool) {
	if r.Evidence == nil {
		return nil, false
	}
	sums, err := r.Evidence.Lines()
	complete = err == nil
	for _, line := range sums {
		named, p, usual := a.ParseArchiveName(line.Name)
		if usual && named == v {
			platforms = append(platforms, p)
		} else if IsArchive(line.Name) {
			complete = false
		}
	}
	return platforms, complete
}
