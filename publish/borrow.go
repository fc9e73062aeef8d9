package publish

import (
	"context"
	"fmt"
	"slices"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// A mirror with an archive_base_url borrows zips from another. Nothing says which
// location is behind that URL, so every mirror that holds zips keeps those that
// any borrower still needs.

// loans holds the versions whose zips a borrower needs.
type loans map[provider.Version]loan

type loan struct {
	borrower string
	// listed is false while the version is in its grace there.
	listed bool
}

// mayBorrow is true of a mirror that cannot be read, since it may.
func mayBorrow(ctx context.Context, m *mirror.Mirror) bool {
	root, err := m.Root(ctx)
	settings, _ := m.Settings(ctx) // it fails only if Root does
	return err != nil || settings.ArchiveBaseURL != "" || root.Settings.ArchiveBaseURL != ""
}

func borrows(release mirror.Release) bool {
	return slices.ContainsFunc(release.Platforms(), func(p provider.Platform) bool { return release.Packages[p].BaseURL != "" })
}

// borrowed returns what other mirrors need of a provider after this run's steps there.
func (p *pruning) borrowed(ctx context.Context, lender *mirror.Editor) (loans, error) {
	needed := loans{}
	for _, m := range p.borrowers {
		if m == lender.Mirror() || !lender.HoldsArchives() {
			continue
		}
		a := lender.Record().Provider
		e, err := m.Edit(ctx, a)
		if err != nil {
			return nil, fmt.Errorf("nothing is deleted here while %s, which may list these zips, cannot be read: %w", m.Location(), err)
		}
		steps := p.steps(m, a)
		for v, release := range e.Record().Releases {
			step := steps[v]
			listed := (release.State == mirror.Listed || slices.Contains(e.Indexed(), v)) && step != Delisted
			if (borrows(release) || listed && !release.Stored()) && step != Deleted && step != Forgotten {
				needed[v] = loan{borrower: m.Location(), listed: listed || needed[v].listed}
			}
		}
	}
	return needed, nil
}

// steps returns what this run has done with a provider's versions or, in a dry
// run, would have.
func (p *pruning) steps(m *mirror.Mirror, a provider.Address) map[provider.Version]Step {
	p.mu.Lock()
	defer p.mu.Unlock()
	steps := map[provider.Version]Step{}
	for _, r := range p.removed {
		if r.Provider == a && r.Location == m.Location() {
			steps[r.Version] = r.Step
		}
	}
	return steps
}

func (p *pruning) checkUnborrowed(ctx context.Context, lender *mirror.Editor, ref provider.Ref) error {
	borrowed, err := p.borrowed(ctx, lender)
	if loan, needed := borrowed[ref.Version]; needed {
		return report.Errorf(report.Failure, "forget it there first, or in the same run",
			"%s still offers version %s and has its zips elsewhere, which may be here", loan.borrower, ref.Version)
	}
	return err
}
