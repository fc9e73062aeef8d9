package audit

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// sums is a release's SHA256SUMS, and what its signature is worth.
type sums struct {
	lines           hashing.Sums
	signed, trusted bool
	// refused is set when an alarm has been raised about them.
	refused bool
}

// bindToSums holds another tool's zips to any sums that the mirror has for their
// release, and reports what no trusted key can vouch for.
func (s *survey) bindToSums(ctx context.Context, v provider.Version, items []*item) {
	var found sums
	if slices.ContainsFunc(items, func(it *item) bool { return it.recorded == nil && it.dir == "" }) {
		found = s.findSums(ctx, v)
	}
	for _, it := range items {
		if it.dir != "" || it.recorded != nil && it.recorded.Signed {
			continue
		}
		if it.recorded == nil && found.lines != nil {
			s.bindToLine(it, found)
		}
		if !it.trusted && !found.refused && !s.run.pins(s.address).IsZero() {
			s.add(report.Failure, it.subject, "sync it from its registry or a source with signed sums, or verify this provider without keys",
				"no signature covers this package, and only pinned signers are accepted")
		}
	}
}

func (s *survey) bindToLine(it *item, found sums) {
	for _, line := range found.lines {
		if v, p, ok := s.address.ParseArchiveName(line.Name); ok && (subject{v, p}) == it.subject {
			it.digest, it.signed, it.trusted = line.Digest, found.signed, found.trusted
			return
		}
	}
	s.add(report.Warning, it.subject, "find out where it came from, or put the release's own sums there", "%s has no line for this package", s.address.SumsName(it.version))
}

// findSums returns the recorded sums, or else those beside the zips.
func (s *survey) findSums(ctx context.Context, v provider.Version) sums {
	about, name := subject{version: v}, s.address.SumsName(v)
	remedy := "replace the sums and their signature with the publisher's, and verify again"
	var text []byte
	var signatures [][]byte
	if e := s.Record.Releases[v].Evidence; e != nil {
		text, signatures = []byte(e.Sums), [][]byte{e.Signature}
	} else {
		text, signatures = s.readSums(ctx, v)
	}
	if text == nil && signatures == nil {
		return sums{}
	}
	lines, err := hashing.ParseSums(text)
	if err != nil {
		s.add(report.Alarm, about, remedy, "%s is missing or unusable: %v", name, err)
		return sums{refused: true}
	}
	if signatures == nil {
		return sums{lines: lines}
	}
	pins := s.run.pins(s.address)
	signer, err := bestSigner(text, signatures, slices.Concat(pins.Keys, s.keysBeside(ctx)), pins)
	switch unknown := errors.Is(err, hashing.ErrUnknownSigner); {
	case err == nil && (pins.IsZero() || pins.Allows(signer.Fingerprint)):
		return sums{lines: lines, signed: true, trusted: !pins.IsZero()}
	case err == nil:
		s.add(report.Alarm, about, "if you trust that key, pin it too", "it is signed by %s (%s), which is not pinned", signer.Fingerprint, signer.Name)
	case unknown && len(pins.Keys) == 0:
		s.add(report.Warning, about, "give the publisher's key file with --key", "the signature of %s was not checked: it is %v than any at hand", name, err)
		return sums{lines: lines}
	case unknown:
		s.add(report.Alarm, about, "if you trust that key, pin it too", "%s is %v than those pinned", name, err)
	default:
		s.add(report.Alarm, about, remedy, "%s: %v", name, err)
	}
	return sums{lines: lines, refused: true}
}

// bestSigner returns who signed, preferring a pinned key. Any bad signature is an error.
func bestSigner(text []byte, signatures [][]byte, keys []hashing.Key, pins hashing.Pins) (signer hashing.Key, err error) {
	for _, signature := range signatures {
		var signed hashing.Signed
		if signed, err = hashing.Verify(text, signature, keys); err != nil && !errors.Is(err, hashing.ErrUnknownSigner) {
			return hashing.Key{}, err
		}
		if err == nil && !pins.Allows(signer.Fingerprint) {
			signer = signed.Key
		}
	}
	if signer.Fingerprint != "" {
		return signer, nil
	}
	return signer, err
}

// readSums reads the sums beside the zips and their signatures: NAME.sig, or
// NAME.KEYID.sig as HashiCorp has them.
func (s *survey) readSums(ctx context.Context, v provider.Version) (text []byte, signatures [][]byte) {
	key := mirror.Key(s.address, s.address.SumsName(v))
	candidates := s.siblings()
	if s.Sizes == nil {
		candidates = []string{key, key + ".sig"}
	}
	for _, candidate := range candidates {
		rest, ours := strings.CutPrefix(strings.ToLower(candidate), strings.ToLower(key))
		if !ours || rest != "" && path.Ext(rest) != ".sig" {
			continue
		}
		switch data, state := s.read(ctx, candidate); {
		case state == present && rest == "":
			text = data
		// OpenTofu's registry has empty signatures for providers without a key.
		case state == present && len(data) > 0:
			signatures = append(signatures, data)
		}
	}
	return text, signatures
}

// keysBeside returns the keys in the provider's record and folder. They show that
// a signature is intact, and nothing about who made it.
func (s *survey) keysBeside(ctx context.Context) []hashing.Key {
	s.keysOnce.Do(func() {
		add := func(data []byte) {
			keys, _ := hashing.ParseKeys(data) // a file that is no key is none of our business
			s.keys = append(s.keys, keys...)
		}
		for _, armor := range s.Record.Keys {
			add([]byte(armor))
		}
		for _, key := range s.siblings() {
			if slices.Contains([]string{".asc", ".gpg", ".pub"}, path.Ext(key)) {
				data, _ := s.read(ctx, key)
				add(data)
			}
		}
	})
	return s.keys
}
