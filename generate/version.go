package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mirrorform/mirrorform/generate/source"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// versionSync is a sync's work on one version.
type versionSync struct {
	*providerSync
	request
	version provider.Version
	// was is the version as the targets had it.
	was    mirror.Release
	offers []offer
}

func (p *providerSync) syncVersion(ctx context.Context, v provider.Version, r request) outcome {
	s := &versionSync{providerSync: p, request: r, version: v, was: p.stored(v)}
	want := transfer.Want{Version: v, Revive: true, Signed: !s.mayStayUnsigned()}
	var unbuiltPlatforms []provider.Platform
	var open bool
	want.Platforms, unbuiltPlatforms, open = s.expectedPlatforms()
	p.noteNeverBuilt(v, unbuiltPlatforms)
	plan := p.job.Plan(want)
	if len(plan.New) > 0 || open {
		return s.add(ctx, plan)
	}
	return s.keep(ctx, plan)
}

// keep handles a version that needs nothing new, and so no decision on trust.
func (s *versionSync) keep(ctx context.Context, plan transfer.Plan) outcome {
	if plan.GivenUp {
		return handled
	}
	if !s.was.Stored() || len(plan.Platforms) == 0 && plan.Empty() && len(s.platforms.List) > 0 {
		return unbuilt
	}
	if err := cmp.Or(checkUnrevoked(s.address, s.version, s.was.Evidence, s.pins.Keys), s.agreeWithLocks(s.was), s.checkPinned()); err != nil {
		return s.refuse(ctx, err)
	}
	if plan.Empty() {
		return present
	}
	s.restore(ctx, plan)
	return handled
}

func (s *versionSync) checkPinned() error {
	e := s.was.Evidence
	if e == nil || s.pins.IsZero() || s.pins.Allows(e.Signer) {
		return nil
	}
	return report.Errorf(report.Failure,
		fmt.Sprintf("add %s to `keys`, or exclude the version and withdraw it with `mirrorform prune --forget %s@%s`", e.Signer, s.address, s.version),
		"the stored version is signed by %s (%s), which `keys` does not pin", e.Signer, e.SignerName)
}

// refuse reports why nothing is added to the version. Where it is listed, it is
// still kept whole.
func (s *versionSync) refuse(ctx context.Context, err error) outcome {
	s.Fail(ctx, err, s.about())
	if plan := s.job.Plan(transfer.Want{Version: s.version}); !plan.Empty() {
		s.restore(ctx, plan)
	}
	if s.was.State == mirror.Listed {
		return handled
	}
	return broken
}

// expectedPlatforms sorts the wanted platforms, with no request, into those that
// may exist and those that were never built. With `platforms: all`, open means
// that only asking the sources can tell what there is.
func (s *versionSync) expectedPlatforms() (expected, unbuilt []provider.Platform, open bool) {
	listed, vague := s.chain.platforms(s.version)
	inSums, complete := s.was.Built(s.address, s.version)
	if s.platforms.All {
		expected = provider.Platforms(listed, s.was.Platforms())
		allHeld := complete && !slices.ContainsFunc(inSums, func(p provider.Platform) bool { return !slices.Contains(expected, p) })
		open = vague && s.chain.lists(s.version) && len(s.chain.registryPlatforms(s.version)) == 0 && !allHeld
	}
	// A registry's list of platforms is not binding on it, so a new version is
	// asked for every wanted platform as soon as it has one of them.
	anyListed := slices.ContainsFunc(s.platforms.List, func(p provider.Platform) bool { return slices.Contains(listed, p) })
	for _, p := range s.platforms.List {
		_, held := s.was.Packages[p]
		if held || slices.Contains(listed, p) || slices.Contains(inSums, p) || !complete && (vague || anyListed && !s.was.Stored()) {
			expected = provider.Platforms(expected, []provider.Platform{p})
		} else {
			unbuilt = append(unbuilt, p)
		}
	}
	return expected, unbuilt, open
}

// mayStayUnsigned reports whether stored unsigned packages can be left as they are.
func (s *versionSync) mayStayUnsigned() bool {
	if !s.pins.IsZero() {
		return false
	}
	inRegistry := s.chain.registry != nil && s.chain.registry.lists(s.version)
	return s.allowUnsigned || slices.ContainsFunc(s.chain.answers, func(a answer) bool { return a.AllowUnsigned && (a.isRegistry() || !inRegistry) })
}

// add asks the sources, settles what to trust, and delivers.
func (s *versionSync) add(ctx context.Context, plan transfer.Plan) outcome {
	s.offers = s.chain.offers(ctx, s.version, plan.Fetch, s.platforms.All)
	want := plan.Want
	if s.platforms.All {
		for _, o := range s.offers {
			want.Platforms = provider.Platforms(want.Platforms, slices.Collect(maps.Keys(o.Packages)))
		}
		plan = s.job.Plan(want)
	}
	// Platforms that nobody has are set aside first, since they need no trust.
	want.Platforms = s.dropNeverBuilt(want.Platforms, plan.New, &verdict{evidence: s.was.Evidence, tentative: true})
	if plan = s.job.Plan(want); len(plan.New) == 0 && (s.was.Stored() || s.allAnswered()) {
		return s.keep(ctx, plan)
	}
	verdict, err := s.decide(ctx)
	if err != nil {
		return s.refuse(ctx, err)
	}
	want.Signed = want.Signed && verdict.evidence != nil
	if s.platforms.All && !s.allAnswered() && len(s.chain.registryPlatforms(s.version)) == 0 {
		// The source that did not answer may have any platform that was signed.
		built, _ := mirror.Release{Evidence: verdict.evidence}.Built(s.address, s.version)
		want.Platforms = provider.Platforms(want.Platforms, built)
	}
	want.Platforms = s.dropNeverBuilt(want.Platforms, plan.New, verdict)
	if plan = s.job.Plan(want); len(plan.New) == 0 {
		return s.keep(ctx, plan)
	}
	if s.heldBack(verdict.evidence) {
		return young
	}
	release := transfer.Release{
		Evidence: verdict.evidence, Protocols: s.protocols(), Accept: s.agreeWithLocks, About: s.about(),
		Packages: map[provider.Platform]transfer.Package{},
	}
	for _, p := range plan.Fetch {
		if !slices.Contains(plan.New, p) {
			release.Packages[p] = transfer.Package{Origins: originsOf(s.offers, p)}
		} else if release.Packages[p], err = s.packageFor(p, verdict); err != nil {
			return s.refuse(ctx, new(report.From(err, report.Problem{Platform: p, Remedy: s.about().Remedy})))
		}
	}
	if !s.job.Deliver(ctx, plan, release) {
		return broken
	}
	s.reportSigner(verdict.evidence)
	return handled
}

// restore fetches recorded packages again. Their digests are on record, so any
// source may supply them.
func (p *providerSync) restore(ctx context.Context, plan transfer.Plan) {
	release := transfer.Release{Packages: map[provider.Platform]transfer.Package{}, About: report.Problem{At: p.at}}
	if len(plan.Fetch) > 0 {
		offers := p.chain.offers(ctx, plan.Version, plan.Fetch, false)
		for _, platform := range plan.Fetch {
			release.Packages[platform] = transfer.Package{Origins: originsOf(offers, platform)}
		}
	}
	p.job.Deliver(ctx, plan, release)
}

func originsOf(offers []offer, p provider.Platform) []transfer.Origin {
	origins := make([]transfer.Origin, len(offers))
	for i, o := range offers {
		origins[i] = transfer.Origin{
			Name: o.name, Kind: mirror.SourceKind(o.Kind), Refusal: o.refusal(p), Size: o.Packages[p].Size, Download: o.Packages[p].Download,
		}
	}
	return origins
}

// dropNeverBuilt removes from wanted, and reports, the new platforms that upstream never built.
func (s *versionSync) dropNeverBuilt(wanted, fresh []provider.Platform, v *verdict) []provider.Platform {
	return slices.DeleteFunc(slices.Clone(wanted), func(p provider.Platform) bool {
		_, held := s.was.Packages[p]
		if held || !slices.Contains(fresh, p) || !s.neverBuiltFor(p, v) {
			return false
		}
		if slices.Contains(s.platforms.List, p) {
			s.noteNeverBuilt(s.version, []provider.Platform{p})
		}
		return true
	})
}

// neverBuiltFor tells a platform that was never built, which is a warning, from
// one that cannot be had, which keeps the version out of the index.
func (s *versionSync) neverBuiltFor(p provider.Platform, v *verdict) bool {
	lacking := func(o offer) bool { return errors.Is(o.refusal(p), source.ErrAbsent) }
	nobodyHasIt := !slices.ContainsFunc(s.offers, func(o offer) bool { return !lacking(o) })
	if nobodyHasIt && len(s.chain.registryPlatforms(s.version)) > 0 {
		return true
	}
	built, complete := mirror.Release{Evidence: v.evidence}.Built(s.address, s.version)
	switch {
	case v.evidence == nil:
		return nobodyHasIt && !v.tentative
	case slices.Contains(built, p):
		return false
	}
	// The signed sums have the last word, unless the registry says otherwise.
	for _, o := range s.offers {
		if _, has := o.Packages[p]; o.isRegistry() && (has || slices.Contains(s.chain.registryPlatforms(s.version), p) || !complete && !lacking(o)) {
			return false
		}
	}
	return complete || nobodyHasIt
}

func (s *versionSync) allAnswered() bool {
	return !slices.ContainsFunc(s.offers, func(o offer) bool { return o.Err != nil })
}

// heldBack applies min_age. An unsigned release has no age that could be trusted.
func (s *versionSync) heldBack(evidence *mirror.Evidence) bool {
	if evidence == nil || s.manifest.MinAge == 0 || s.exact || s.was.Stored() {
		return false
	}
	until := evidence.SignedAt.Add(s.manifest.MinAge)
	if !s.now().Before(until) {
		return false
	}
	s.syncer.mu.Lock()
	defer s.syncer.mu.Unlock()
	s.held = append(s.held, transfer.Held{Provider: s.address, Version: s.version, Until: until})
	return true
}

func (s *versionSync) protocols() []string {
	for _, o := range s.offers {
		if len(o.Offer.Protocols) > 0 {
			return o.Offer.Protocols
		}
	}
	return nil
}

func (s *versionSync) agreeWithLocks(release mirror.Release) error {
	for _, lock := range s.locks {
		if lock.Version != s.version {
			continue
		}
		if err := release.AgreesWith(lock.Hashes); err != nil {
			return new(report.From(err, report.Problem{At: lock.At}))
		}
	}
	return nil
}

// about places a problem with this version, and gives the remedy of last resort.
func (s *versionSync) about() report.Problem {
	remedy := fmt.Sprintf("add a source that has it, or give this provider `exclude: [%q]` or other `platforms`", s.version)
	switch {
	case s.locked:
		remedy = "add a source that has it, or lock another version"
	case s.exact:
		remedy = "add a source that has it, or take this version out of `versions`"
	}
	return report.Problem{Provider: s.address, Version: s.version, At: s.request.at, Remedy: remedy}
}
