// Package publish works on mirrors that exist: it copies one into others, and
// prunes them. Its subpackages are the stores, and the only importers of SDKs.
package publish

import (
	"context"
	"fmt"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// Options configure Copy.
type Options struct {
	transfer.Options
	Selection mirror.Selection
	// Pins, if set, are the only signers accepted.
	Pins hashing.Pins
	// Rehash inflates every zip to check its h1: too. Otherwise the source's
	// record is trusted for the h1: of bytes that have the right SHA-256.
	Rehash bool
}

// Copy adds to the targets what they lack of a mirror. Signatures are checked
// again, unsigned packages stay marked so, and nothing comes back that a target has pruned.
func Copy(ctx context.Context, from transfer.Reader, options Options) *transfer.Result {
	if settings, err := from.Settings(ctx); err == nil {
		for _, target := range options.Targets {
			target.Inherit(settings)
		}
	}
	c := &copier{Run: transfer.Start(ctx, options.Options), from: from, options: options}
	// A copy knows every size beforehand, so a host that lacks the room gets none of it.
	c.Rehearse(ctx, func(rehearsal *transfer.Run) { (&copier{Run: rehearsal, from: from, options: options}).copyAll(ctx) })
	c.copyAll(ctx)
	return c.Finish(ctx)
}

type copier struct {
	*transfer.Run
	from    transfer.Reader
	options Options
}

func (c *copier) copyAll(ctx context.Context) {
	c.from.Walk(ctx, c.options.Selection, transfer.Providers, &c.Collector, func(record *mirror.Record) {
		job := c.Provider(ctx, record.Provider)
		if job == nil {
			return
		}
		job.Each(record.Versions(mirror.Listed), func(v provider.Version) { c.copyVersion(ctx, job, record, v) })
		job.Settle(ctx)
	})
}

func (c *copier) copyVersion(ctx context.Context, job *transfer.Job, record *mirror.Record, v provider.Version) {
	a, release := record.Provider, record.Releases[v]
	about := report.Problem{Provider: a, Version: v, Location: c.from.Location()}
	plan := job.Plan(transfer.Want{Version: v, Platforms: release.Platforms(), Signed: release.Signed()})
	if plan.Pruned {
		job.Pruned(v)
	}
	if plan.Empty() {
		if job.Agrees(ctx, v, release) && !plan.Pruned && !plan.GivenUp {
			job.Unchanged()
		}
		return
	}
	release, err := c.from.Attest(ctx, record, v, c.options.Pins)
	if err != nil {
		c.Fail(ctx, err, about)
		return
	}
	about.Remedy = fmt.Sprintf("mend the source; `mirrorform verify %s` says what is wrong with it", c.from.Location())
	delivery := transfer.Release{Evidence: release.Evidence, Protocols: release.Protocols, About: about, Packages: map[provider.Platform]transfer.Package{}}
	for p, pkg := range release.Packages {
		want := c.from.Package(a, v, p, pkg)
		if c.options.Rehash {
			want = want.Rehashed()
		}
		want.Promised = true
		delivery.Packages[p] = want
	}
	job.Agrees(ctx, v, release.Only(func(p provider.Platform) bool { return !plan.Fetches(p) }))
	job.Deliver(ctx, plan, delivery)
}
