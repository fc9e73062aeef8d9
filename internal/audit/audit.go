// Package audit checks a mirror, ours or anyone's, or an unpacked tree, and
// changes nothing. It goes in two passes: each provider's small files, which say
// what every package must be; then the packages, largest first.
package audit

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/live"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/internal/tree"
)

// How much is under way at once.
const (
	providersAtOnce = 8
	// smallAtOnce is for each provider.
	smallAtOnce = 8
	downloads   = 16
)

// smallZip is the size below which order does not matter, so that a zip is read
// with its provider instead of being remembered for later.
const smallZip = 256 << 10

// Options configure Run.
type Options struct {
	// Quick reads no archive.
	Quick bool
	Only  provider.Filter
	// Expected are providers that have to be there.
	Expected []provider.Address
	// Pins gives the only signers trusted for a provider. It may be nil.
	Pins func(provider.Address) hashing.Pins
	// Against, if set, is the mirror to compare with.
	Against *transfer.Reader
	// Upstream, if set, compares a record with the provider's registry.
	Upstream func(context.Context, *mirror.Record) report.Problems
	// Manifest is the one that the user named, if any, for the commands in remedies.
	Manifest string
	// Progress may be nil.
	Progress transfer.Progress
}

// auditor is one run.
type auditor struct {
	Options
	report.Collector
	mirror *mirror.Mirror
	root   mirror.Root
	// site is set for a live mirror; dir and folders for a local one.
	site    *live.Site
	dir     string
	folders map[provider.Address][]string
	scratch *spool.Area

	mu     sync.Mutex
	counts Counts
	queue  []*item
	// lacking is what Against lists and the location does not.
	lacking report.Problems
	// foreign holds what was learnt of packages that no record describes, for Upstream.
	foreign map[provider.Address][]*item
}

// Run audits what is in a store. A *live.Site is looked at as a client would.
func Run(ctx context.Context, store mirror.Store, options Options) *Result {
	r := &auditor{
		Options: options, mirror: mirror.Open(store, mirror.Options{}),
		scratch: spool.Temporary(transfer.DefaultScratch), foreign: map[provider.Address][]*item{},
	}
	r.site, _ = store.(*live.Site)
	if local, ok := store.(interface{ Dir() string }); ok {
		r.dir = local.Dir()
	}
	if err := r.run(ctx); err != nil {
		r.fail(ctx, err, report.Problem{Location: r.mirror.Location()})
	}
	if r.site != nil {
		r.Add(r.site.Problems()...)
	}
	result := &Result{Location: r.mirror.Location(), Quick: r.Quick, Upstream: r.Upstream != nil, Counts: r.counts, Problems: r.Problems()}
	if r.Against != nil {
		result.Against = r.Against.Location()
	}
	result.Verdict = result.judge(ctx.Err() == nil)
	return result
}

func (r *auditor) run(ctx context.Context) error {
	theirs, err := r.referenceProviders(ctx)
	if err != nil {
		return err
	}
	addresses, err := r.providers(ctx, theirs)
	if err != nil {
		return err
	}
	parallel.Do(providersAtOnce, addresses, func(a provider.Address) { r.auditProvider(ctx, a) })

	// The largest go first, so that no core is left alone with one at the end.
	slices.SortFunc(r.queue, func(a, b *item) int { return cmp.Compare(b.size, a.size) })
	workers := runtime.GOMAXPROCS(0)
	if r.dir == "" {
		workers = max(workers, downloads)
	}
	parallel.Do(workers, r.queue, func(it *item) { r.examine(ctx, it) })

	if r.counts.Packages == 0 && r.Problems().ExitCode() == 0 {
		return report.Errorf(report.Failure, "name the root of a mirror or an unpacked tree, which holds a folder for each registry host, and check --only",
			"it has no provider package, or none that was selected")
	}
	for _, pattern := range r.Only.Unmatched(addresses) {
		r.Add(mirror.NothingMatches(r.mirror.Location(), pattern))
	}
	if r.Upstream != nil {
		parallel.Do(providersAtOnce, addresses, func(a provider.Address) { r.compareUpstream(ctx, a) })
	}
	// An unpacked tree is meant to hold only a part of its mirror.
	if r.Against != nil && r.counts.Packages > r.counts.Unpacked {
		r.reportLacking(ctx, theirs, addresses)
	}
	return nil
}

// providers returns the selected providers that the location has or should have.
func (r *auditor) providers(ctx context.Context, origin []provider.Address) (addresses []provider.Address, err error) {
	addresses = slices.Clone(r.Expected)
	switch {
	case r.dir != "":
		if r.folders, err = tree.Providers(r.dir); errors.Is(err, os.ErrNotExist) {
			return nil, report.Errorf(report.Failure, "check the path", "there is no such folder")
		} else if err != nil {
			return nil, report.Errorf(report.Failure, "name a folder that this user can read", "%v", err)
		}
		for a := range r.folders {
			addresses = append(addresses, a)
		}
	case r.site != nil:
		addresses = append(addresses, origin...)
		if err := r.site.Probe(ctx, r.selected(addresses)); err != nil {
			return nil, err
		}
	}
	if r.root, err = r.mirror.Root(ctx); err != nil {
		return nil, err
	}
	found, err := r.mirror.Providers(ctx)
	if errors.Is(err, mirror.ErrCannotList) {
		if err = nil; len(addresses) == 0 {
			err = report.Errorf(report.Failure, "name its providers with --only HOST/NAMESPACE/TYPE or -f",
				"it cannot be listed, and has no %s that names its providers", mirror.RecordName)
		}
	}
	return r.selected(append(addresses, found...)), err
}

func (r *auditor) selected(addresses []provider.Address) []provider.Address {
	addresses = slices.DeleteFunc(slices.Clone(addresses), func(a provider.Address) bool { return !r.Only.Matches(a) })
	slices.SortFunc(addresses, provider.Address.Compare)
	return slices.Compact(addresses)
}

func (r *auditor) pins(a provider.Address) hashing.Pins {
	if r.Pins == nil {
		return hashing.Pins{}
	}
	return r.Pins(a)
}

// fail reports an error, unless the run was interrupted or the host's faults tell of it.
func (r *auditor) fail(ctx context.Context, err error, about report.Problem) {
	if ctx.Err() == nil && !errors.Is(err, live.ErrNoted) {
		about.Remedy = cmp.Or(about.Remedy, tryAgain)
		r.Add(report.From(err, about))
	}
}

func (r *auditor) count(more Counts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts.add(more)
}
