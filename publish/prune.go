package publish

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// DefaultMaxDeletions is the default cap on the versions that one prune takes from one mirror.
const DefaultMaxDeletions = 100

// Selector knows what a manifest selects.
type Selector interface {
	// Providers returns those that the manifest names; prune leaves others alone.
	Providers() []provider.Address
	// Spared returns those of the versions, given newest first, that a sync could select.
	Spared(ctx context.Context, record *mirror.Record, versions []provider.Version) (map[provider.Version]bool, report.Problems)
}

// PruneOptions configure Prune.
type PruneOptions struct {
	Selector Selector
	// Keep is how many other versions of each provider stay.
	Keep int
	// Grace is the time between delisting and deleting.
	Grace time.Duration
	// MaxDeletions caps the versions delisted or deleted in one mirror. A prune
	// that would pass it changes nothing there.
	MaxDeletions int
	// Include, if set, limits the run to some providers.
	Include func(provider.Address) bool
	// Others are mirrors that are not pruned, and may list zips of those that are.
	Others []*mirror.Mirror
	DryRun bool
}

// PruneResult is what a prune did or, in a dry run, would do.
type PruneResult struct {
	DryRun   bool              `json:"dry_run"`
	Changed  bool              `json:"changed"`
	Removed  []Removal         `json:"removed"`
	Targets  []transfer.Target `json:"targets"`
	Problems report.Problems   `json:"problems"`
}

// Step is what a prune does with a version.
type Step string

const (
	// Delisted versions are out of the index, and their grace has begun.
	Delisted Step = "delisted"
	// Waiting versions were delisted earlier and are still in their grace.
	Waiting Step = "waiting"
	// Deleted versions have only a tombstone left.
	Deleted Step = "deleted"
	// Forgotten versions have left no trace.
	Forgotten Step = "forgotten"
	// Relisted versions had been delisted, and retention now spares them.
	Relisted Step = "relisted"
	// Cleared is for the zips of a version that a run stored and never listed.
	Cleared Step = "cleared"
)

// Removal is one step for one version in one mirror.
type Removal struct {
	Location string           `json:"location"`
	Provider provider.Address `json:"provider"`
	Version  provider.Version `json:"version"`
	Step     Step             `json:"action"`
	// Size is that of the zips, where known.
	Size int64 `json:"size,omitempty"`
	// DeleteAfter is when the grace of a delisted version ends.
	DeleteAfter time.Time `json:"delete_after,omitzero"`
}

// pruning is one run of Prune or Forget.
type pruning struct {
	report.Collector
	mu      sync.Mutex
	removed []Removal
	// borrowers are the mirrors that may list zips which another holds.
	borrowers []*mirror.Mirror
}

// Prune applies retention to each mirror.
func Prune(ctx context.Context, mirrors []*mirror.Mirror, options PruneOptions) *PruneResult {
	addresses := options.Selector.Providers()
	if options.Include != nil {
		addresses = slices.DeleteFunc(addresses, func(a provider.Address) bool { return !options.Include(a) })
	}
	p := &pruning{}
	p.eachMirror(ctx, mirrors, options.Others, options.DryRun, func(m *mirror.Mirror) {
		plans := parallel.Map(transfer.Providers, addresses, func(a provider.Address) *prunePlan { return p.plan(ctx, m, a, options) })
		plans = slices.DeleteFunc(plans, func(plan *prunePlan) bool { return plan == nil })
		taken := 0
		for _, plan := range plans {
			taken += len(plan.versions(Delisted, Deleted))
		}
		if taken > options.MaxDeletions {
			p.Add(report.Problem{
				Severity: report.Failure, Location: m.Location(),
				Message: fmt.Sprintf("this prune would take %d versions, more than the cap of %d, so it takes none", taken, options.MaxDeletions),
				Remedy:  fmt.Sprintf("look at them with --dry-run; if they are to go, run with --max-deletions %d", taken),
			})
			if !options.DryRun {
				return
			}
		}
		parallel.Do(transfer.Providers, plans, func(plan *prunePlan) { p.apply(ctx, m, plan, options.DryRun) })
	})
	return p.result(mirrors, options.DryRun)
}

// eachMirror starts with the mirrors whose zips are elsewhere, so that the others
// know what they must keep for them.
func (p *pruning) eachMirror(ctx context.Context, mirrors, others []*mirror.Mirror, dryRun bool, work func(*mirror.Mirror)) {
	p.borrowers = slices.DeleteFunc(slices.Concat(mirrors, others), func(m *mirror.Mirror) bool { return !mayBorrow(ctx, m) })
	for _, borrows := range []bool{true, false} {
		for _, m := range mirrors {
			if borrows != slices.Contains(p.borrowers, m) {
				continue
			}
			_, err := m.Root(ctx)
			if err == nil {
				work(m)
			}
			if err == nil && !dryRun {
				err = m.Finish(ctx)
			}
			if err != nil {
				p.fail(ctx, err, m, provider.Address{})
			}
			p.Add(m.Warnings()...)
		}
	}
}

func (p *pruning) fail(ctx context.Context, err error, m *mirror.Mirror, a provider.Address) {
	if ctx.Err() == nil {
		p.Add(report.From(err, report.Problem{Location: m.Location(), Provider: a, Remedy: "run again once the cause is mended; every listed version still installs"}))
	}
}

func (p *pruning) note(removals ...Removal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removed = append(p.removed, removals...)
}

// apply takes the steps in order. A step that fails stops the next.
func (p *pruning) apply(ctx context.Context, m *mirror.Mirror, plan *prunePlan, dryRun bool) {
	if dryRun || plan.editor == nil {
		p.note(plan.removals...)
		return
	}
	e, done := plan.editor, []Step{Waiting}
	var err error
	for _, v := range plan.versions(Relisted) {
		err = cmp.Or(err, e.Begin(v, nil).Commit(ctx, mirror.Addition{Revive: true}))
	}
	if retire := plan.retire; err == nil && len(retire) > 0 {
		err = e.Retire(ctx, retire)
	}
	if err == nil {
		done = append(done, Relisted, Delisted)
	}
	var deleted []provider.Version
	if plan.sweep.RetiredBy = m.Now().Add(-plan.grace); err == nil && len(plan.sweep.Versions)+len(plan.sweep.Leftovers) > 0 {
		deleted, err = e.Sweep(ctx, plan.sweep)
	}
	if err == nil {
		done, err = append(done, Cleared), e.Settle(ctx)
	}
	if err != nil {
		p.fail(ctx, err, m, plan.address)
	}
	p.note(slices.DeleteFunc(plan.removals, func(r Removal) bool {
		return !slices.Contains(done, r.Step) && (r.Step == Cleared || !slices.Contains(deleted, r.Version))
	})...)
}

func (p *pruning) result(mirrors []*mirror.Mirror, dryRun bool) *PruneResult {
	result := &PruneResult{DryRun: dryRun, Removed: append([]Removal{}, p.removed...), Problems: p.Problems()}
	slices.SortFunc(result.Removed, func(a, b Removal) int {
		return cmp.Or(cmp.Compare(a.Location, b.Location), a.Provider.Compare(b.Provider), a.Version.Compare(b.Version))
	})
	result.Targets, result.Changed = transfer.Changes(mirrors)
	result.Changed = result.Changed || slices.ContainsFunc(result.Removed, func(r Removal) bool { return r.Step != Waiting })
	return result
}

// Forget withdraws versions at once, with their tombstones, so that they may
// come back with other bytes. Others is as in PruneOptions.
func Forget(ctx context.Context, mirrors []*mirror.Mirror, refs []provider.Ref, dryRun bool, others ...*mirror.Mirror) *PruneResult {
	p, absent := &pruning{}, map[provider.Ref]int{}
	p.eachMirror(ctx, mirrors, others, dryRun, func(m *mirror.Mirror) {
		for _, ref := range refs {
			e, err := m.Edit(ctx, ref.Address)
			if err == nil {
				err = p.checkUnborrowed(ctx, e, ref)
			}
			if err != nil {
				p.fail(ctx, err, m, ref.Address)
				continue
			}
			plan := &prunePlan{address: ref.Address, editor: e, sweep: mirror.Sweep{Versions: []provider.Version{ref.Version}, Forget: true}}
			if _, known := e.Record().Releases[ref.Version]; known {
				plan.add(m, ref.Version, Forgotten, time.Time{})
				p.apply(ctx, m, plan, dryRun)
				continue
			}
			absent[ref]++
		}
	})
	for ref, n := range absent {
		if n == len(mirrors) {
			p.Add(report.Problem{
				Severity: report.Failure, Provider: ref.Address, Version: ref.Version,
				Message: "there is no record of this version", Remedy: "check the address, its host included, and the version",
			})
		}
	}
	return p.result(mirrors, dryRun)
}
