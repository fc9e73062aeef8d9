package transfer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// delivery is one version on its way into the targets.
type delivery struct {
	*Job
	plan    Plan
	release Release
	legs    []*leg

	mu       sync.Mutex
	supplied map[provider.Platform]Supplied
	// broken is set when a package could not be had from any source.
	broken bool
}

// leg is the part of a delivery that concerns one target.
type leg struct {
	need
	upload   *mirror.Upload
	packages map[provider.Platform]mirror.Package
	// changed is the platforms that were not just found to be in order.
	changed []provider.Platform
	// partial is set when a package is missing, and failed when the leg has ended.
	partial, failed bool
	// sound is set when the leg ended because all that the target has is right.
	sound bool
	// contradicted is set when the target has other bytes for the version.
	contradicted bool
}

// Deliver carries out a plan, reporting what fails. It returns false if the
// release itself is at fault, so that an older one might serve in its place.
func (j *Job) Deliver(ctx context.Context, plan Plan, release Release) bool {
	d := &delivery{Job: j, plan: plan, release: release, supplied: map[provider.Platform]Supplied{}}
	for _, n := range plan.needs {
		l := &leg{need: n, upload: n.Begin(plan.Version, n.platforms), packages: map[provider.Platform]mirror.Package{}}
		defer l.upload.Close()
		if err := n.Admits(plan.Version, d.addition(nil)); err != nil {
			d.abandon(ctx, l, err)
		}
		d.legs = append(d.legs, l)
	}
	parallel.Do(packages, plan.Fetch, func(p provider.Platform) { d.supply(ctx, p) })

	// A target that holds no zips lists a version only after those that do.
	for _, holdsArchives := range []bool{true, false} {
		parallel.Do(Providers, d.legs, func(l *leg) {
			if l.HoldsArchives() == holdsArchives {
				d.commit(ctx, l)
				d.settleRoom(l)
			}
		})
	}
	d.summarise()
	return !d.broken
}

func (d *delivery) addition(packages map[provider.Platform]mirror.Package) mirror.Addition {
	return mirror.Addition{
		Evidence: d.release.Evidence, Protocols: d.release.Protocols, Packages: packages,
		Revive: d.plan.Revive, Overrule: d.run.options.Repair,
	}
}

func (d *delivery) about(p provider.Platform) report.Problem {
	about := d.release.About
	about.Provider, about.Version, about.Platform = d.address, d.plan.Version, p
	return about
}

// abandon ends a leg for a reason that lies in its target.
func (d *delivery) abandon(ctx context.Context, l *leg, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l.failed {
		return
	}
	l.failed, l.contradicted = true, report.IsAlarm(err)
	if errors.Is(err, mirror.ErrPruned) && !d.plan.Revive {
		return
	}
	about := d.about(provider.Platform{})
	about.Location, about.Remedy = l.target.Location(), "run again once the cause is mended; the mirror is as sound as before"
	d.run.Fail(ctx, err, about)
	if report.IsAlarm(err) {
		return
	}
	if l.refused.add(d.plan.Version) {
		d.run.Fail(ctx, errGivenUp, report.Problem{Location: about.Location, Provider: d.address, Remedy: about.Remedy})
	}
	if l.target.refused.add(d.address) {
		d.run.Fail(ctx, errGivenUp, report.Problem{Location: about.Location, Remedy: about.Remedy})
	}
}

var errGivenUp = errors.New("every write fails, so the rest was not tried")

// commit lists the version in one target. A version that is not listed yet needs
// all its packages; one that is takes whichever came.
func (d *delivery) commit(ctx context.Context, l *leg) {
	listed := l.was.State == mirror.Listed
	l.sound = listed && !l.failed && !l.partial && len(l.changed) == 0 && ctx.Err() == nil
	if l.failed = l.failed || l.partial && !listed || listed && len(l.changed) == 0 || ctx.Err() != nil; l.failed {
		return
	}
	if d.release.Accept != nil && !d.run.options.DryRun {
		whole := mirror.Release{Evidence: cmp.Or(l.was.Evidence, d.release.Evidence), Packages: map[provider.Platform]mirror.Package{}}
		maps.Copy(whole.Packages, l.was.Packages)
		maps.Copy(whole.Packages, l.packages)
		if err := d.release.Accept(whole); err != nil {
			l.failed = true
			d.run.Fail(ctx, err, d.about(provider.Platform{}))
			return
		}
	}
	if err := d.checkElsewhere(ctx, l); err != nil {
		l.failed = true
		about := d.about(provider.Platform{})
		about.Location = l.target.Location()
		d.run.Fail(ctx, err, about)
		return
	}
	if d.run.options.DryRun {
		return
	}
	if err := l.upload.Commit(ctx, d.addition(l.packages)); err != nil {
		d.abandon(ctx, l, err)
		return
	}
	l.refused.clear()
	l.target.refused.clear()
}

// summarise adds the version to the result if any target took it.
func (d *delivery) summarise() {
	added := Added{Provider: d.address, Version: d.plan.Version, Packages: []Supplied{}}
	var platforms []provider.Platform
	evidence := d.release.Evidence
	for _, l := range d.legs {
		if !l.failed {
			added.Action = cmp.Or(added.Action, l.action(d.plan.Version))
			added.Locations = append(added.Locations, l.target.Location())
			platforms, evidence = append(platforms, l.changed...), cmp.Or(evidence, l.was.Evidence)
		}
	}
	if added.Locations == nil {
		if !slices.ContainsFunc(d.legs, func(l *leg) bool { return !l.sound }) {
			d.Unchanged()
		}
		return
	}
	for _, p := range provider.Platforms(platforms) {
		pkg := d.supplied[p]
		pkg.Signed = pkg.Signed || slices.ContainsFunc(d.legs, func(l *leg) bool { return !l.failed && l.was.Packages[p].Signed })
		added.Packages = append(added.Packages, pkg)
	}
	if evidence != nil {
		added.Signer, added.SignerName = evidence.Signer, evidence.SignerName
	}
	d.run.mu.Lock()
	defer d.run.mu.Unlock()
	d.run.added = append(d.run.added, added)
}

func (l *leg) action(v provider.Version) Action {
	switch {
	case !l.was.Stored():
		return New
	case l.was.State == mirror.Retired:
		return Revived
	}
	action := Restored
	for _, p := range l.changed {
		was, had := l.was.Packages[p]
		if !had {
			return Completed
		}
		if was.Adopted != nil || l.packages[p].Signed && !was.Signed {
			action = Checked
		} else if l.Holding(v, p) == mirror.Misplaced && action != Checked {
			action = Moved
		}
	}
	return action
}
