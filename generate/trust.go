package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// verdict says what the right bytes of a version are.
type verdict struct {
	// evidence is signed by a trusted key. If it is nil the version is admitted
	// as unsigned: from any source if anyUnsigned, else from those that allow it.
	evidence    *mirror.Evidence
	anyUnsigned bool
	// tentative is set before trust has been settled.
	tentative bool
}

// finding is what one source's evidence is worth.
type finding struct {
	evidence *mirror.Evidence
	// flaw says why there is no evidence; an alarm if it is damaged or misplaced.
	flaw error
	// stranger is set for a signature by a key that is not trusted.
	stranger bool
}

// decide finds trusted evidence, or else whether the version may do without.
func (s *versionSync) decide(ctx context.Context) (*verdict, error) {
	trusted, signedUpstream, keysErr := s.trustedKeys(ctx)
	var evidence *mirror.Evidence
	var answers []report.Answer
	var alarm, stranger bool
	for _, o := range s.offers {
		f := s.examine(o, trusted)
		if f.evidence != nil && (evidence == nil || o.isRegistry()) {
			evidence = f.evidence
		}
		if f.flaw != nil {
			answers = append(answers, report.Answer{Source: o.name, Said: f.flaw.Error()})
		}
		alarm, stranger = alarm || report.IsAlarm(f.flaw), stranger || f.stranger
	}
	if stored := s.was.Evidence; stored != nil {
		if evidence != nil && !stored.SameSums(evidence) {
			s.Fail(ctx, mirror.ChangedSums(s.address, s.version), s.about())
		}
		if err := (mirror.Release{Evidence: stored}).Check(s.address, s.version, hashing.Pins{}); err != nil {
			return nil, err
		}
		if err := checkUnrevoked(s.address, s.version, stored, s.knownKeys()); err != nil {
			return nil, err
		}
		if s.pins.IsZero() || s.pins.Allows(stored.Signer) {
			evidence = stored
		}
	}
	problem := &report.Problem{Severity: report.Alarm, Answers: answers}
	switch {
	case evidence != nil && alarm:
		problem.Message, problem.Remedy = "a source has a bad signature or the wrong sums; sound ones came from elsewhere", "mend that source's files, or leave this provider out of it with `exclude`"
		s.Fail(ctx, problem, s.about())
		fallthrough
	case evidence != nil:
		return &verdict{evidence: evidence}, nil
	case alarm:
		problem.Message = "its signature does not verify, or is not for this release"
	case stranger && !s.pins.IsZero():
		problem.Message = "it is signed, but not by a key that `keys` pins"
		problem.Remedy = "if the publisher confirms a new key, add it to `keys`; otherwise exclude this version"
	default:
		return s.admitUnsigned(problem, stranger, signedUpstream, keysErr)
	}
	return nil, problem
}

// admitUnsigned applies allow_unsigned to a version with no trusted signature.
func (s *versionSync) admitUnsigned(problem *report.Problem, stranger, signedUpstream bool, keysErr error) (*verdict, error) {
	problem.Severity, problem.Message = report.Failure, "no trusted signature was found"
	onSource := slices.ContainsFunc(s.offers, func(o offer) bool { return o.AllowUnsigned && len(o.Packages)+len(o.Faults) > 0 })
	switch {
	case s.allGone():
		problem.Message, problem.Answers = "no source has its files", s.refusals()
	case !s.allAnswered() || keysErr != nil && !s.allowUnsigned:
		problem.Message = "its signature could not be had, as a source did not answer"
		problem.Remedy = "run again, or mend that source; " + s.about().Remedy + " if this lasts"
		if s.allowUnsigned || onSource {
			problem.Message += " (`allow_unsigned` applies only once every source has answered)"
		}
	case !s.pins.IsZero():
		problem.Message = "no signature by a key that `keys` pins was found, and `allow_unsigned` never overrides `keys`"
		problem.Remedy = "put the signed SHA256SUMS and its .sig beside the zips, or " + s.askRegistry()
	case s.allowUnsigned:
		return &verdict{anyUnsigned: true}, nil
	case onSource && (signedUpstream || len(s.destinationKeys()) > 0):
		problem.Message = "it has no trusted signature, and `allow_unsigned` on a source does not cover a provider that is signed in its registry or in this mirror"
		problem.Remedy = "supply its signed sums, or add `allow_unsigned: true` to the provider"
	case onSource:
		return &verdict{}, nil
	case stranger:
		problem.Remedy = "pin the publisher's key with `keys` on the provider, " + s.askRegistry() + ", or add `allow_unsigned: true` to the source or the provider"
	default:
		problem.Remedy = "add `allow_unsigned: true` to the source or the provider; or, to verify it, " + s.askRegistry() + ", or put signed sums beside the zips and pin their key with `keys`"
	}
	return nil, problem
}

// askRegistry says how to bring the provider's registry into its chain.
func (s *versionSync) askRegistry() string {
	if i := slices.IndexFunc(s.links, func(l *link) bool { return l.Kind == config.Direct }); i >= 0 && s.chain.registry == nil {
		return fmt.Sprintf("stop `direct` (%s) from leaving this provider out", s.links[i].At)
	}
	return "add `direct` to `sources`"
}

// allGone reports whether every source said that it lacks the version's files.
func (s *versionSync) allGone() bool {
	return !s.was.Stored() && !slices.ContainsFunc(s.offers, func(o offer) bool { return len(o.Packages) > 0 || o.Err != nil && !httpx.IsNotFound(o.Err) })
}

// refusals says what each source answered for the first platform that it owes.
func (s *versionSync) refusals() []report.Answer {
	answers := make([]report.Answer, len(s.offers))
	for i, o := range s.offers {
		answers[i] = report.Answer{Source: o.name, Said: "it has none of the wanted platforms"}
		if err := cmp.Or(o.absent, o.Err); err != nil {
			answers[i].Said = err.Error()
		}
		for _, p := range slices.Backward(slices.Concat(s.platforms.List, o.Versions[s.version].Platforms)) {
			if o.Faults[p] != nil {
				answers[i].Said = fmt.Sprintf("%s: %v", p, o.Faults[p])
			}
		}
	}
	return answers
}

// trustedKeys returns every known copy of every key that is trusted for this
// version, so that a renewal or a revocation in any copy counts. It also tells
// whether the registry has keys for the provider, or why that is not known.
func (s *versionSync) trustedKeys(ctx context.Context) (trusted []hashing.Key, signedUpstream bool, err error) {
	var upstream []hashing.Key
	reachable := false
	if i := slices.IndexFunc(s.offers, offer.described); i >= 0 {
		upstream, reachable = s.offers[i].Keys, true
	}
	if r := s.chain.registry; r != nil && len(upstream) == 0 && !s.allowUnsigned || r != nil && !reachable {
		var newest []hashing.Key
		if newest, err = s.chain.registryKeys(ctx); !reachable {
			upstream, reachable = newest, r.answered() && err == nil
		}
		signedUpstream = len(newest) > 0
	}
	anchors := s.pins
	switch {
	case !anchors.IsZero():
	case reachable:
		anchors.Keys = upstream
	default:
		anchors.Keys = s.destinationKeys()
	}
	copies := slices.Concat(upstream, s.knownKeys())
	return slices.DeleteFunc(copies, func(k hashing.Key) bool { return !anchors.Allows(k.Fingerprint) }), signedUpstream || len(upstream) > 0, err
}

// knownKeys returns every copy of every key at hand, trusted or not.
func (s *versionSync) knownKeys() []hashing.Key {
	keys := slices.Concat(s.pins.Keys, s.destinationKeys())
	for _, o := range s.offers {
		keys = append(keys, o.Keys...)
	}
	return keys
}

// checkUnrevoked raises an alarm if one of the keys shows that the signer of a
// stored release has been revoked since.
func checkUnrevoked(a provider.Address, v provider.Version, stored *mirror.Evidence, keys []hashing.Key) error {
	if stored == nil || !slices.ContainsFunc(keys, hashing.Key.HasRevocation) {
		return nil
	}
	own, _ := stored.Keys() // Check reports a key that does not parse
	if _, err := hashing.Verify([]byte(stored.Sums), stored.Signature, slices.Concat(keys, own)); !errors.Is(err, hashing.ErrRevoked) {
		return nil
	}
	return report.Errorf(report.Alarm,
		fmt.Sprintf("ask the publisher why; exclude the version, and withdraw it with `mirrorform prune --forget %s@%s`", a, v),
		"the stored version is %v (%s)", hashing.ErrRevoked, stored.Signer)
}

// destinationKeys returns the keys that have signed this provider in the targets.
func (p *providerSync) destinationKeys() []hashing.Key {
	var keys []hashing.Key
	seen := map[string]bool{}
	for _, record := range p.records {
		for _, release := range record.Releases {
			if e := release.Evidence; e != nil && !seen[e.KeyFile+string(e.Signer)] {
				seen[e.KeyFile+string(e.Signer)] = true
				parsed, _ := e.Keys() // a key that does not parse earns no trust
				keys = append(keys, parsed...)
			}
		}
	}
	return keys
}

// examine checks one source's signatures, and that its sums are for this release.
func (s *versionSync) examine(o offer, trusted []hashing.Key) finding {
	var f finding
	keyless := o.isRegistry() && len(o.Keys) == 0 && len(trusted) == 0
	switch {
	case o.absent != nil:
		f.flaw = o.absent
	case o.Err != nil && len(o.Signatures) == 0:
		f.flaw = o.Err
	case keyless:
		f.flaw = errors.New("it offers no signing key for this version")
	case len(o.Signatures) == 0:
		f.flaw = errors.New("it has no signed SHA256SUMS for this version")
	}
	if f.flaw != nil {
		return f
	}
	for _, signature := range o.Signatures {
		signed, err := hashing.Verify(o.Sums, signature, trusted)
		if err == nil {
			if f.flaw = s.checkRelease(o.Sums); f.flaw == nil {
				f.evidence = mirror.NewEvidence(o.Sums, signed)
			}
			f.stranger = false
			return f
		}
		if !report.IsAlarm(f.flaw) {
			f.stranger, f.flaw = s.explainFailure(o, signature, err)
		}
	}
	return f
}

// explainFailure looks closer at a signature that no trusted key verified. The
// source's own keys prove nothing, but a signature that fails even them is bad.
func (s *versionSync) explainFailure(o offer, signature []byte, err error) (stranger bool, flaw error) {
	if errors.Is(err, hashing.ErrUnknownSigner) {
		var signed hashing.Signed
		switch signed, err = hashing.Verify(o.Sums, signature, o.Keys); {
		case err == nil:
			return true, fmt.Errorf("its SHA256SUMS is signed by %s (%s), which is not trusted for this provider", signed.Key.Fingerprint, signed.Key.Name)
		case errors.Is(err, hashing.ErrUnknownSigner) && (!o.isRegistry() || len(o.Keys) == 0):
			// A pinned fingerprint whose key is nowhere to be found is no sign of foul play.
			return len(s.pins.Fingerprints) == 0, fmt.Errorf("its SHA256SUMS is %w than any that is trusted and at hand; `keys` takes a key file", err)
		}
	}
	return false, report.Errorf(report.Alarm, "", "its SHA256SUMS: %v", err)
}

// reportSigner tells when a key signs a provider for the first time in a mirror
// that knows other signers of it.
func (s *versionSync) reportSigner(evidence *mirror.Evidence) {
	known := hashing.Pins{Keys: s.destinationKeys()}
	if evidence == nil || known.IsZero() || known.Allows(evidence.Signer) {
		return
	}
	s.providerSync.mu.Lock()
	defer s.providerSync.mu.Unlock()
	if !s.newSigners[evidence.Signer] {
		s.newSigners[evidence.Signer] = true
		problem := s.about()
		problem.Severity, problem.Remedy = report.Warning, "confirm the key with the publisher; `keys` pins the signers"
		problem.Message = fmt.Sprintf("new signer: %s (%s) has not signed this provider in this mirror before", evidence.Signer, evidence.SignerName)
		s.Add(problem)
	}
}
