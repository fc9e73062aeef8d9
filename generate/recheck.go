package generate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// maxRechecks keeps the cost of an unchanged run in proportion to its providers.
const maxRechecks = 3

// recheck compares the newest version of each selector with upstream, even though
// the mirror has it: a release that is rebuilt is nearly always a recent one. A
// source that does not answer here is no fault.
func (p *providerSync) recheck(ctx context.Context, picks []*pick) {
	var versions []provider.Version
	for _, k := range picks {
		if len(k.got) == 0 {
			continue
		}
		// Excluding a version that a lock file holds is how a user keeps its first bytes.
		v := k.got[0]
		if accepted := k.locked && p.excludes(v); !accepted && p.tried[v].outcome == present && p.chain.lists(v) {
			versions = append(versions, v)
		}
	}
	slices.SortFunc(versions, provider.NewestFirst)
	versions = slices.Compact(versions)
	parallel.Do(maxRechecks, versions[:min(len(versions), maxRechecks)], func(v provider.Version) {
		ctx := httpx.WithoutRetries(ctx)
		var err error
		if r := p.chain.registry; r != nil && r.lists(v) {
			err = cmp.Or(p.chain.compareRegistry(ctx, v, p.stored(v)))
		} else {
			err = p.chain.compareMirrors(ctx, v, p.stored(v))
		}
		if report.IsAlarm(err) {
			p.Fail(ctx, err, report.Problem{Provider: p.address, Version: v, At: p.tried[v].at})
		}
	})
}

// compareRegistry returns an alarm if the registry now has other bytes for a stored
// release, and as other the alarm for a revoked signer, or why it would not say.
func (c *chain) compareRegistry(ctx context.Context, v provider.Version, release mirror.Release) (changed, other error) {
	platforms, listed := release.Platforms(), c.registryPlatforms(v)
	if len(listed) > 0 {
		platforms = slices.DeleteFunc(platforms, func(p provider.Platform) bool { return !slices.Contains(listed, p) })
	}
	if len(platforms) == 0 {
		return nil, nil
	}
	o := offer{answer: *c.registry, Offer: c.sample(ctx, v, platforms)}
	for _, p := range release.Platforms() {
		changed = cmp.Or(changed, o.contradicts(ctx, v, p, release.Packages[p]))
	}
	return changed, cmp.Or(checkUnrevoked(c.address, v, release.Evidence, o.Keys), o.Err, o.Faults[platforms[0]])
}

// compareMirrors is for a release that no registry speaks for, such as an in-house
// one. Each package is compared with the source that it would come from today.
func (c *chain) compareMirrors(ctx context.Context, v provider.Version, release mirror.Release) error {
	mirrors := chain{address: c.address, answers: slices.DeleteFunc(slices.Clone(c.answers), answer.isRegistry)}
	offers := mirrors.offers(ctx, v, release.Platforms(), false)
	return cmp.Or(parallel.Map(transfer.Versions, release.Platforms(), func(p provider.Platform) error {
		first := slices.IndexFunc(offers, func(o offer) bool { return o.refusal(p) == nil })
		if first < 0 {
			return nil
		}
		return offers[first].contradicts(ctx, v, p, release.Packages[p])
	})...)
}

// contradicts returns an alarm if the source has other bytes than a stored package.
// A local file is read only where no sums tell, and never for a signed package:
// the signature says what that release is, whatever lies in a folder.
func (o offer) contradicts(ctx context.Context, v provider.Version, p provider.Platform, stored mirror.Package) error {
	if stored.Adopted != nil {
		return nil
	}
	sums, _ := hashing.ParseSums(o.Sums)
	claimed := o.Packages[p].Hashes
	if digest, ok := sums.Lookup(cmp.Or(stored.Name, o.address.ArchiveName(v, p))); ok {
		claimed = []hashing.Hash{digest.ZH()}
	} else if measure := o.Packages[p].Measure; measure != nil && !stored.Signed {
		if hash, err := measure(ctx); err == nil {
			claimed = []hashing.Hash{hash}
		}
	}
	if stored.Fits(claimed) {
		return nil
	}
	who := o.name
	if o.isRegistry() {
		who = "its registry"
	}
	return mirror.ChangedRelease(o.address, v, fmt.Sprintf("for %s, %s now gives %v, and this mirror has %v", p, who, claimed, stored.Hashes()))
}

// Compare checks every listed version of a record against the provider's
// registry, and returns what was changed or withdrawn there. A change is only a
// warning for a version that the manifest excludes, as that is how it is accepted.
func (u *Upstream) Compare(ctx context.Context, record *mirror.Record) report.Problems {
	a := record.Provider
	c := u.list(ctx, a)
	if c.registry == nil || !c.registry.answered() {
		return report.Problems{{
			Severity: report.Failure, Provider: a, Message: "its registry could not be asked", Answers: answersOf(c.answers),
			Remedy: "run again where the registry can be reached, or leave the provider out with --only",
		}}
	}
	var problems report.Collector
	parallel.Do(transfer.Versions, record.Versions(mirror.Listed), func(v provider.Version) {
		about := report.Problem{Provider: a, Version: v, Remedy: "run again when the registry answers"}
		err := report.Errorf(report.Warning, fmt.Sprintf("find out why; `mirrorform prune --forget %s@%s` withdraws it here too", a, v),
			"its registry does not list this version: it was withdrawn, or never came from there")
		if c.registry.lists(v) {
			var changed error
			changed, err = c.compareRegistry(ctx, v, record.Releases[v])
			if w := u.wishes[a]; changed != nil && w != nil && w.excludes(v) {
				changed = report.Errorf(report.Warning, "", "its registry now has other bytes; the manifest excludes the version, so the first ones stay")
			}
			if changed != nil {
				problems.Add(report.From(changed, report.Problem{Provider: a, Version: v}))
			}
		}
		if err != nil {
			problems.Add(report.From(err, about))
		}
	})
	return problems.Problems()
}
