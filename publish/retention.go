package publish

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
)

// prunePlan is what retention asks for one provider in one mirror.
type prunePlan struct {
	address provider.Address
	// editor is nil when there is nothing to write.
	editor   *mirror.Editor
	removals []Removal
	retire   []provider.Version
	sweep    mirror.Sweep
	grace    time.Duration
}

func (plan *prunePlan) add(m *mirror.Mirror, v provider.Version, step Step, deleteAfter time.Time) {
	plan.removals = append(plan.removals, Removal{
		Location: m.Location(), Provider: plan.address, Version: v, Step: step, Size: plan.editor.StoredSize(v), DeleteAfter: deleteAfter,
	})
}

func (plan *prunePlan) versions(steps ...Step) []provider.Version {
	var versions []provider.Version
	for _, r := range plan.removals {
		if slices.Contains(steps, r.Step) {
			versions = append(versions, r.Version)
		}
	}
	return versions
}

// plan returns nil if the provider cannot be read.
func (p *pruning) plan(ctx context.Context, m *mirror.Mirror, a provider.Address, options PruneOptions) *prunePlan {
	e, err := m.Edit(ctx, a)
	if err != nil {
		p.fail(ctx, err, m, a)
		return nil
	}
	borrowed, err := p.borrowed(ctx, e)
	if err != nil {
		p.fail(ctx, err, m, a)
		return nil
	}
	record, now := e.Record(), m.Now()
	plan := &prunePlan{address: a, editor: e, grace: options.Grace}
	stored := record.Versions(mirror.Listed, mirror.Retired)
	spared, warnings := options.Selector.Spared(ctx, record, stored)
	p.Add(warnings...)
	indexed, kept := e.Indexed(), 0
	for _, v := range stored {
		release := record.Releases[v]
		if !spared[v] && kept < options.Keep {
			spared[v] = true
			kept++
		}
		spared[v] = spared[v] || borrowed[v].listed
		// Grace counts from when clients stop seeing a version, which a crash may have put off.
		fresh := release.State == mirror.Listed || slices.Contains(indexed, v)
		if fresh {
			release.RetiredAt = now
		}
		deleteAfter := release.RetiredAt.Add(options.Grace)
		_, needed := borrowed[v]
		switch {
		// Zips may be gone by now, above all those that are elsewhere. A sync looks before it revives.
		case spared[v] && release.State == mirror.Retired && !borrows(release) && isWhole(e, v):
			plan.add(m, v, Relisted, time.Time{})
		case spared[v]:
		case !deleteAfter.After(now) && !needed:
			plan.add(m, v, Deleted, time.Time{})
		case fresh:
			plan.add(m, v, Delisted, deleteAfter)
		default:
			plan.add(m, v, Waiting, deleteAfter)
		}
		if fresh && !spared[v] {
			plan.retire = append(plan.retire, v)
		}
	}
	for _, v := range record.Versions(mirror.Deleting) {
		plan.add(m, v, Deleted, time.Time{})
	}
	plan.sweep = mirror.Sweep{Versions: plan.versions(Deleted), PendingBy: now.Add(-options.Grace)}
	plan.addLeftovers(ctx, m, stored, borrowed, options.Selector)
	if len(plan.removals) == len(plan.versions(Waiting)) && !e.Lags() {
		plan.editor = nil
	}
	return plan
}

func isWhole(e *mirror.Editor, v provider.Version) bool {
	return !slices.ContainsFunc(e.Record().Releases[v].Platforms(), func(p provider.Platform) bool { return e.Holding(v, p) == mirror.Damaged })
}

// addLeftovers plans to delete zips that a run stored and never listed, unless
// the next sync would want them or another mirror lists them.
func (plan *prunePlan) addLeftovers(ctx context.Context, m *mirror.Mirror, stored []provider.Version, borrowed loans, selector Selector) {
	names := map[provider.Version][]string{}
	for name, since := range plan.editor.Record().Pending {
		if v, _, _ := plan.address.ParseArchiveName(name); !since.After(plan.sweep.PendingBy) && !slices.Contains(plan.sweep.Versions, v) {
			names[v] = append(names[v], name)
		}
	}
	if len(names) == 0 {
		return
	}
	versions := slices.AppendSeq(slices.Clone(stored), maps.Keys(names))
	slices.SortFunc(versions, provider.NewestFirst)
	wanted, _ := selector.Spared(ctx, plan.editor.Record(), slices.Compact(versions))
	for v := range names {
		if _, needed := borrowed[v]; !wanted[v] && !needed {
			plan.sweep.Leftovers = append(plan.sweep.Leftovers, names[v]...)
			plan.removals = append(plan.removals, Removal{Location: m.Location(), Provider: plan.address, Version: v, Step: Cleared, Size: plan.editor.SizeOf(names[v]...)})
		}
	}
}
