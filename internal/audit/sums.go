package audit

import (
	"context"
	"errors"
	"slices"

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
	if line, ok := mirror.LineFor(found.lines, s.address, it.version, it.platform); ok {
		it.digest, it.signed, it.trusted = line.Digest, found.signed, found.trusted
		return
	}
	s.add(report.Warning, it.subject, "find out where it came from, or put the release's own sums there", "%s has no line for this package", s.address.SumsName(it.version))
}

// findSums returns the recorded sums, or else those beside the zips.
func (s *survey) findSums(ctx context.Context, v provider.Version) sums {
	about, name := subject{version: v}, s.address.SumsName(v)
	remedy := "replace the sums and their signature with the publisher's, and verify again"
	var beside mirror.Beside
	var err error
	if e := s.Record.Releases[v].Evidence; e != nil {
		beside = mirror.Beside{Sums: []byte(e.Sums), Signatures: [][]byte{e.Signature}}
		beside.Keys, _ = e.Keys() // a key that does not parse is reported with the record
	} else if beside, err = s.run.mirror.Beside(ctx, s.address, v); err != nil {
		s.Add(report.From(err, report.Problem{Provider: s.address, Version: v, Remedy: tryAgain}))
	}
	if beside.Sums == nil && beside.Signatures == nil {
		return sums{}
	}
	lines, err := hashing.ParseSums(beside.Sums)
	if err != nil {
		s.add(report.Alarm, about, remedy, "%s is missing or unusable: %v", name, err)
		return sums{refused: true}
	}
	if beside.Signatures == nil {
		return sums{lines: lines}
	}
	pins := s.run.pins(s.address)
	signed, err := beside.Verify(pins)
	signer := signed.Key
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
