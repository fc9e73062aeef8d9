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

// recheck compares the newest version of each selector with the registry, even
// though the mirror has it: a release that is rebuilt is nearly always a recent
// one. A registry that does not answer here is no fault.
func (p *providerSync) recheck(ctx context.Context, picks []*pick) {
	var versions []provider.Version
	for _, k := range picks {
		if len(k.got) == 0 || p.chain.registry == nil {
			continue
		}
		// Excluding a version that a lock file holds is how a user keeps its first bytes.
		v := k.got[0]
		if accepted := k.locked && p.excludes(v); !accepted && p.tried[v].outcome == present && p.chain.registry.lists(v) {
			versions = append(versions, v)
		}
	}
	slices.SortFunc(versions, provider.NewestFirst)
	versions = slices.Compact(versions)
	parallel.Do(maxRechecks, versions[:min(len(versions), maxRechecks)], func(v provider.Version) {
		if err := p.chain.compare(httpx.WithoutRetries(ctx), v, p.stored(v)); report.IsAlarm(err) {
			p.Fail(ctx, err, report.Problem{Provider: p.address, Version: v, At: p.tried[v].at})
		}
	})
}

// compare returns an alarm if the registry now says otherwise about a stored
// release, and another error if it would not say.
func (c *chain) compare(ctx context.Context, v provider.Version, release mirror.Release) error {
	platforms, listed := release.Platforms(), c.registryPlatforms(v)
	if len(listed) > 0 {
		platforms = slices.DeleteFunc(platforms, func(p provider.Platform) bool { return !slices.Contains(listed, p) })
	}
	if len(platforms) == 0 {
		return nil
	}
	offer := c.sample(ctx, v, platforms)
	sums, _ := hashing.ParseSums(offer.Sums)
	for _, p := range release.Platforms() {
		pkg, claimed := release.Packages[p], offer.Packages[p].Hashes
		if digest, ok := sums.Lookup(cmp.Or(pkg.Name, c.address.ArchiveName(v, p))); ok {
			claimed = []hashing.Hash{digest.ZH()}
		}
		if pkg.Adopted == nil && !pkg.Fits(claimed) {
			return mirror.ChangedRelease(c.address, v, fmt.Sprintf("its registry now gives %s for %s, and this mirror has %s", claimed[0], p, pkg.SHA256.ZH()))
		}
	}
	return cmp.Or(checkUnrevoked(c.address, v, release.Evidence, offer.Keys), offer.Err, offer.Faults[platforms[0]])
}

// Compare checks every listed version of a record against the provider's
// registry, and returns what was changed or withdrawn there.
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
			err = c.compare(ctx, v, record.Releases[v])
		}
		if err != nil {
			problems.Add(report.From(err, about))
		}
	})
	return problems.Problems()
}
