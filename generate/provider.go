package generate

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// maxFallbacks is how many older versions stand in, in turn, for a broken one.
const maxFallbacks = 3

// providerSync is a sync's work on one provider.
type providerSync struct {
	*syncer
	*wish
	address provider.Address
	job     *transfer.Job
	records []*mirror.Record
	chain   *chain

	mu         sync.Mutex
	tried      map[provider.Version]attempt
	neverBuilt map[provider.Platform]map[provider.Version]bool
	newSigners map[hashing.Fingerprint]bool
}

// request is what the selectors that picked a version want of it.
type request struct {
	platforms config.Platforms
	// exact is set when a selector names the version, which exempts it from min_age.
	exact, locked bool
	at            report.Position
}

func (r request) covers(other request) bool {
	return (r.exact || !other.exact) && (r.platforms.All || !other.platforms.All) &&
		!slices.ContainsFunc(other.platforms.List, func(p provider.Platform) bool { return !slices.Contains(r.platforms.List, p) })
}

type attempt struct {
	request
	outcome outcome
}

// outcome is what became of a version.
type outcome int

const (
	// present versions were in every target already.
	present outcome = iota
	// handled versions were delivered, or failed for a reason that an older one would not mend.
	handled
	// elsewhere versions are in another run's share.
	elsewhere
	// broken versions could not be had, which has been reported.
	broken
	// young versions are held back by min_age.
	young
	// unbuilt versions have none of the wanted platforms.
	unbuilt
)

func (s *syncer) syncProvider(ctx context.Context, a provider.Address) {
	p := &providerSync{
		syncer: s, wish: cmp.Or(s.wishes[a], &wish{}), address: a,
		tried: map[provider.Version]attempt{}, neverBuilt: map[provider.Platform]map[provider.Version]bool{}, newSigners: map[hashing.Fingerprint]bool{},
	}
	var loading sync.WaitGroup
	loading.Go(func() { p.chain = s.list(ctx, a) })
	p.job = s.Provider(ctx, a)
	loading.Wait()
	if p.job == nil {
		return
	}
	p.records = p.job.Records()
	picks := p.fulfil(ctx)
	p.restoreOthers(ctx)
	p.job.Settle(ctx)
	if ctx.Err() != nil {
		return
	}
	p.recheck(ctx, picks)
	p.reportListings(picks)
	p.reportNeverBuilt()
}

// pick is a selector's progress through its matches.
type pick struct {
	selector
	matches []provider.Version
	// next indexes matches, and owed is how many more versions are wanted.
	next, owed int
	got        []provider.Version
	seen       map[outcome]int
}

// fulfil mirrors what the selectors pick. It goes in rounds: a version that is
// broken, too young or without a wanted platform gives its place to the next older.
func (p *providerSync) fulfil(ctx context.Context) []*pick {
	listed := p.chain.versions()
	picks := make([]*pick, len(p.selectors))
	for i, s := range p.selectors {
		candidates := listed
		// An exact version that the mirror has needs no source to list it.
		if v, exact := s.constraint.Exact(); exact && p.stored(v).Stored() {
			candidates = []provider.Version{v}
		}
		picks[i] = &pick{selector: s, matches: s.matches(candidates), owed: s.latest, seen: map[outcome]int{}}
	}
	for first := true; ctx.Err() == nil; first = false {
		requests := map[provider.Version]request{}
		for _, k := range picks {
			for _, v := range k.round() {
				r, asked := requests[v]
				if !asked {
					r = request{platforms: k.platforms, at: k.at}
				}
				requests[v] = request{platforms: joinPlatforms(r.platforms, k.platforms), exact: r.exact || k.exact(), locked: r.locked || k.locked, at: r.at}
			}
		}
		if len(requests) == 0 {
			break
		}
		p.job.Each(slices.SortedFunc(maps.Keys(requests), provider.NewestFirst), func(v provider.Version) {
			// Only the run that met a broken version knows that another has to stand in.
			p.try(ctx, v, requests[v], !first || p.isMine(v))
		})
		for _, k := range picks {
			for _, v := range k.round() {
				k.note(v, p.outcomeFor(k, v))
			}
		}
	}
	return picks
}

// outcomeFor judges a version by one selector's platforms, as it may have been
// mirrored for another's.
func (p *providerSync) outcomeFor(k *pick, v provider.Version) outcome {
	o := p.tried[v].outcome
	built := slices.ContainsFunc(k.platforms.List, func(platform provider.Platform) bool { return !p.neverBuilt[platform][v] })
	if (o == present || o == handled) && !built && !k.platforms.All {
		return unbuilt
	}
	return o
}

// round returns the versions to try next.
func (k *pick) round() []provider.Version {
	if k.seen[broken] > maxFallbacks {
		return nil
	}
	return k.matches[k.next : k.next+min(k.owed, len(k.matches)-k.next)]
}

func (k *pick) note(v provider.Version, o outcome) {
	k.next++
	k.seen[o]++
	if o == present || o == handled || o == elsewhere {
		k.owed--
		k.got = append(k.got, v)
	}
}

// try mirrors a version, unless an earlier round asked as much of it.
func (p *providerSync) try(ctx context.Context, v provider.Version, r request, mine bool) {
	p.mu.Lock()
	earlier, again := p.tried[v]
	p.mu.Unlock()
	if again && (earlier.covers(r) || earlier.outcome == broken) {
		return
	}
	o := elsewhere
	if r.exact = r.exact || earlier.exact; mine {
		o = p.syncVersion(ctx, v, r)
	}
	if o == present && !again {
		p.job.Unchanged()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tried[v] = attempt{r, o}
}

func (p *providerSync) isMine(v provider.Version) bool {
	return p.options.Share == nil || p.options.Share(p.address, v)
}

// restoreOthers mends the listed versions that no selector picked: the index
// still promises that they install.
func (p *providerSync) restoreOthers(ctx context.Context) {
	others := map[provider.Version]bool{}
	for _, record := range p.records {
		for _, v := range record.Versions(mirror.Listed) {
			if _, picked := p.tried[v]; !picked && p.isMine(v) && !p.job.Plan(transfer.Want{Version: v}).Empty() {
				others[v] = true
			}
		}
	}
	p.job.Each(slices.Collect(maps.Keys(others)), func(v provider.Version) { p.restore(ctx, p.job.Plan(transfer.Want{Version: v})) })
}

// stored returns v as the targets have it, preferring one with evidence.
func (p *providerSync) stored(v provider.Version) (release mirror.Release) {
	for _, record := range p.records {
		if r, ok := record.Releases[v]; ok && (release.State == "" || release.Evidence == nil && (r.Evidence != nil || r.Stored())) {
			release = r
		}
	}
	return release
}
