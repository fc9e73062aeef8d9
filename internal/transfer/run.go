// Package transfer puts verified packages into mirrors. It is the one planner
// behind generate, sync, publish and import: they say what a release is and who
// has its bytes, and this package finds what each target lacks, fetches each
// package once, checks it, and commits.
package transfer

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/pageshost"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
)

// How much is under way at once. Most of it waits on a network, and hashing
// spreads over the cores by itself.
const (
	Providers   = 48
	Versions    = 16
	allVersions = 128
	packages    = 48
)

// DefaultScratch is the default budget of scratch disk.
const DefaultScratch = 2 << 30

// Options configure a Run.
type Options struct {
	Targets []*mirror.Mirror
	// DryRun plans and reports, and neither fetches a zip nor writes.
	DryRun bool
	// Repair reads the stored zips too, and replaces files that are wrong.
	Repair bool
	// Scratch bounds the scratch disk, except that one package may be larger.
	Scratch int64
	// Progress may be nil.
	Progress Progress
	// CheckURL confirms that clients can have a zip of this size at a URL. A
	// target with an archive_base_url needs it.
	CheckURL func(ctx context.Context, url string, size int64) error
}

// Progress shows packages as they move.
type Progress interface {
	Start(name string) Meter
}

// Meter follows one attempt to get one package.
type Meter interface {
	spool.Watcher
	// Done ends the attempt; source is empty if it failed.
	Done(source string)
}

// Run is one command's work on its targets. It is safe for concurrent use.
type Run struct {
	report.Collector
	options Options
	targets []*target
	// scratch is chosen when first needed; staging is set if it is on a folder target's own disk.
	scratch func() (area *spool.Area, staging bool)
	// versions and slots bound the versions and the packages under way.
	versions chan struct{}
	slots    chan struct{}
	moved    atomic.Int64

	mu        sync.Mutex
	added     []Added
	pruned    []provider.Ref
	unchanged int
	// unsettled is set when a dry run finds derived files to write.
	unsettled bool
}

type target struct {
	*mirror.Mirror
	// refused holds the providers that the store refused since it last took a version.
	refused strikes[provider.Address]
	// room is nil unless the target's host has limits.
	room *pageshost.Room
}

func newRun(options Options) *Run {
	r := &Run{options: options, slots: make(chan struct{}, packages), versions: make(chan struct{}, allVersions)}
	r.scratch = sync.OnceValues(r.chooseScratch)
	return r
}

// Start opens a run. A target that cannot be read is reported and left out.
func Start(ctx context.Context, options Options) *Run {
	r := newRun(options)
	r.targets = parallel.Map(Providers, options.Targets, func(m *mirror.Mirror) *target {
		room, err := measure(ctx, m)
		if err != nil {
			r.Fail(ctx, err, report.Problem{Location: m.Location()})
			return nil
		}
		return &target{Mirror: m, room: room}
	})
	r.targets = slices.DeleteFunc(r.targets, func(t *target) bool { return t == nil })
	return r
}

// chooseScratch prefers a folder target's disk, from which a zip needs no copying.
func (r *Run) chooseScratch() (*spool.Area, bool) {
	for _, t := range r.targets {
		if stager, ok := t.Store().(mirror.Stager); ok {
			if dir, err := stager.ScratchDir(); err == nil {
				return spool.In(dir), true
			}
		}
	}
	return spool.Temporary(cmp.Or(r.options.Scratch, DefaultScratch)), false
}

// Fail reports an error, unless it only echoes that the run was interrupted.
func (r *Run) Fail(ctx context.Context, err error, about report.Problem) {
	if ctx.Err() == nil || report.IsAlarm(err) {
		r.Add(report.From(err, about))
	}
}

// Stored returns the providers that any target has.
func (r *Run) Stored(ctx context.Context) []provider.Address {
	var all []provider.Address
	for _, t := range r.targets {
		addresses, err := t.Providers(ctx)
		if err != nil {
			r.Fail(ctx, err, report.Problem{Location: t.Location()})
		}
		all = append(all, addresses...)
	}
	slices.SortFunc(all, provider.Address.Compare)
	return slices.Compact(all)
}

// Finish completes the targets' root files and returns what the run did.
func (r *Run) Finish(ctx context.Context) *Result {
	if !r.options.DryRun && ctx.Err() == nil {
		parallel.Do(Providers, r.targets, func(t *target) {
			if err := t.Finish(ctx); err != nil {
				r.Fail(ctx, err, report.Problem{Location: t.Location()})
			}
		})
	}
	for _, t := range r.targets {
		r.Add(slices.Concat(t.Warnings(), t.room.Problems())...)
	}
	result := &Result{DryRun: r.options.DryRun, Added: append([]Added{}, r.added...), Unchanged: r.unchanged, Pruned: r.pruned, Fetched: r.moved.Load()}
	slices.SortFunc(result.Added, func(a, b Added) int { return cmp.Or(a.Provider.Compare(b.Provider), a.Version.Compare(b.Version)) })
	slices.SortFunc(result.Pruned, provider.Ref.Compare)
	result.Targets, result.Changed = Changes(r.options.Targets)
	result.Changed = result.Changed || len(result.Added) > 0 || r.unsettled
	result.Problems = r.Problems()
	return result
}
