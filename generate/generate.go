// Package generate mirrors what a manifest asks for: it selects versions, walks
// the chain of sources and decides what to trust. docs/trust.md has the rules.
package generate

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/generate/direct"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// Upstream is a manifest with the means to reach its sources.
type Upstream struct {
	manifest *config.Manifest
	links    []*link
	wishes   map[provider.Address]*wish
}

// New prepares the manifest's chain of sources. It makes no request.
func New(manifest *config.Manifest, client *httpx.Client, overrides direct.Overrides) *Upstream {
	return &Upstream{manifest: manifest, links: newLinks(manifest.Sources, client, overrides), wishes: wishesOf(manifest)}
}

// Options configure Sync.
type Options struct {
	transfer.Options
	// Include, if set, limits the run to some providers.
	Include func(provider.Address) bool
	// Share, if set, tells which of the selected versions are this run's to
	// mirror, where several runs split the work.
	Share func(provider.Address, provider.Version) bool
	// Strict makes a platform that was never built a failure.
	Strict bool
	// Now is the clock for min_age; nil means time.Now.
	Now func() time.Time
}

// syncer is one run of Sync.
type syncer struct {
	*Upstream
	*transfer.Run
	options Options

	mu       sync.Mutex
	held     []transfer.Held
	unlisted map[*link][]answer
}

// Sync brings the targets up to what the manifest selects. What fails is in the
// result's problems, and everything else is still mirrored.
func (u *Upstream) Sync(ctx context.Context, options Options) *transfer.Result {
	s := &syncer{Upstream: u, Run: transfer.Start(ctx, options.Options), options: options, unlisted: map[*link][]answer{}}
	addresses := u.Providers()
	if options.Repair {
		for _, a := range s.Stored(ctx) {
			if u.wishes[a] == nil {
				addresses = append(addresses, a)
			}
		}
	}
	if options.Include != nil {
		addresses = slices.DeleteFunc(addresses, func(a provider.Address) bool { return !options.Include(a) })
	}
	parallel.Do(transfer.Providers, addresses, func(a provider.Address) { s.syncProvider(ctx, a) })
	s.warnOfUnlisted()
	result := s.Finish(ctx)
	result.Held = s.held
	slices.SortFunc(result.Held, func(a, b transfer.Held) int {
		return cmp.Or(a.Provider.Compare(b.Provider), a.Version.Compare(b.Version))
	})
	return result
}

func (s *syncer) now() time.Time {
	if s.options.Now != nil {
		return s.options.Now()
	}
	return time.Now()
}
