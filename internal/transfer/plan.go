package transfer

import (
	"context"
	"slices"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Job is a run's work on one provider.
type Job struct {
	run     *Run
	address provider.Address
	places  []place
}

// place is one provider in one target.
type place struct {
	*mirror.Editor
	target *target
	// refused holds the versions that the store refused since it last took one.
	refused *strikes[provider.Version]
}

func (p place) givenUp() bool { return p.refused.out() || p.target.refused.out() }

// Provider loads a provider in every target. A target where that fails is
// reported and left out; if none is left the job is nil.
func (r *Run) Provider(ctx context.Context, a provider.Address) *Job {
	places := parallel.Map(Providers, r.targets, func(t *target) place {
		if ctx.Err() != nil || t.refused.out() {
			return place{}
		}
		editor, err := t.Edit(ctx, a)
		if err != nil {
			r.Fail(ctx, err, report.Problem{Provider: a, Location: t.Location()})
		}
		return place{editor, t, &strikes[provider.Version]{}}
	})
	if places = slices.DeleteFunc(places, func(p place) bool { return p.Editor == nil }); len(places) == 0 {
		return nil
	}
	return &Job{run: r, address: a, places: places}
}

// Records returns the provider as each target had it at the start.
func (j *Job) Records() []*mirror.Record {
	records := make([]*mirror.Record, len(j.places))
	for i, p := range j.places {
		records[i] = p.Record()
	}
	return records
}

// Settle ends the job: it adopts what other tools added and repairs derived files.
func (j *Job) Settle(ctx context.Context) {
	if j.run.options.DryRun {
		j.run.mu.Lock()
		defer j.run.mu.Unlock()
		j.run.unsettled = j.run.unsettled || slices.ContainsFunc(j.places, func(p place) bool { return p.Lags() || p.Adopts() })
		return
	}
	parallel.Do(Providers, j.places, func(p place) {
		if p.givenUp() || ctx.Err() != nil {
			return
		}
		if err := p.Settle(ctx); err != nil {
			j.run.Fail(ctx, err, report.Problem{Provider: j.address, Location: p.target.Location()})
		}
	})
}

// Each works on several versions at once, within what the whole run may have under way.
func (j *Job) Each(versions []provider.Version, work func(provider.Version)) {
	parallel.Do(Versions, versions, func(v provider.Version) {
		j.run.versions <- struct{}{}
		defer func() { <-j.run.versions }()
		work(v)
	})
}

// Want is what a command asks of one version.
type Want struct {
	Version   provider.Version
	Platforms []provider.Platform
	// Revive brings the version back where prune has taken it.
	Revive bool
	// Signed asks for stored unsigned packages to be checked against signed sums.
	Signed bool
}

// Plan is what the targets lack of one version.
type Plan struct {
	Want
	needs []need
	// Pruned and GivenUp say why a target that may lack the version is left out.
	Pruned, GivenUp bool
	// New is the platforms for which some target has no checked package.
	New []provider.Platform
	// Fetch is New and the recorded packages that may have to be restored or moved.
	Fetch []provider.Platform
}

// need is what one target lacks.
type need struct {
	place
	was       mirror.Release
	platforms []provider.Platform
}

// Empty reports whether there is nothing to do.
func (p Plan) Empty() bool { return len(p.needs) == 0 }

// Fetches reports whether the plan needs the bytes of a platform.
func (p Plan) Fetches(platform provider.Platform) bool { return slices.Contains(p.Fetch, platform) }

// Agrees raises an alarm for each target that lists other bytes than a release has.
func (j *Job) Agrees(ctx context.Context, v provider.Version, release mirror.Release) bool {
	agrees := true
	for _, pl := range j.places {
		there := pl.Record().Releases[v]
		for p, pkg := range release.Packages {
			if theirs, ok := there.Packages[p]; ok && there.State == mirror.Listed && theirs.Adopted == nil && !theirs.Fits(pkg.Hashes()) {
				agrees = false
				j.run.Fail(ctx, mirror.ChangedPackage(j.address, v, p), report.Problem{Provider: j.address, Version: v, Location: pl.target.Location()})
			}
		}
	}
	return agrees
}

// Plan compares a want with the targets. Recorded packages that are damaged are
// planned too, wanted or not, since the index promises that they install.
func (j *Job) Plan(want Want) Plan {
	plan := Plan{Want: want}
	for _, pl := range j.places {
		n := need{place: pl, was: pl.Record().Releases[want.Version]}
		pruned := n.was.State != "" && n.was.State != mirror.Listed
		if pruned && !want.Revive || pl.givenUp() {
			plan.Pruned, plan.GivenUp = plan.Pruned || !pl.givenUp(), plan.GivenUp || pl.givenUp()
			continue
		}
		for _, p := range provider.Platforms(want.Platforms, n.was.Platforms()) {
			holding, wanted := pl.Holding(want.Version, p), slices.Contains(want.Platforms, p)
			amiss := holding == mirror.Damaged || holding == mirror.Misplaced
			recorded := holding == mirror.Sound || amiss
			switch {
			case wanted && (!recorded || want.Signed && !n.was.Packages[p].Signed):
				plan.New = append(plan.New, p)
			case !amiss && (!recorded || !j.run.options.Repair || !pl.HoldsArchives()):
				continue
			}
			n.platforms = append(n.platforms, p)
		}
		if len(n.platforms) > 0 || n.was.State == mirror.Retired {
			plan.needs = append(plan.needs, n)
			plan.Fetch = append(plan.Fetch, n.platforms...)
		}
	}
	plan.New, plan.Fetch = provider.Platforms(plan.New), provider.Platforms(plan.Fetch)
	return plan
}

// Unchanged counts a wanted version that needed nothing.
func (j *Job) Unchanged() {
	j.run.mu.Lock()
	defer j.run.mu.Unlock()
	j.run.unchanged++
}

// Pruned notes a version that was left out because a target has pruned it.
func (j *Job) Pruned(v provider.Version) {
	j.run.mu.Lock()
	defer j.run.mu.Unlock()
	j.run.pruned = append(j.run.pruned, provider.Ref{Address: j.address, Version: v})
}
