package generate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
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
	neverBuilt map[provider.Platform][]provider.Version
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
		tried: map[provider.Version]attempt{}, neverBuilt: map[provider.Platform][]provider.Version{}, newSigners: map[hashing.Fingerprint]bool{},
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
		parallel.Do(transfer.Versions, slices.SortedFunc(maps.Keys(requests), provider.NewestFirst), func(v provider.Version) {
			// Only the run that met a broken version knows that another has to stand in.
			p.try(ctx, v, requests[v], !first || p.isMine(v))
		})
		for _, k := range picks {
			for _, v := range k.round() {
				k.note(v, p.tried[v].outcome)
			}
		}
	}
	return picks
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
	var plans []transfer.Plan
	planned := map[provider.Version]bool{}
	for _, record := range p.records {
		for _, v := range record.Versions(mirror.Listed) {
			if _, picked := p.tried[v]; picked || planned[v] || !p.isMine(v) {
				continue
			}
			planned[v] = true
			if plan := p.job.Plan(transfer.Want{Version: v}); !plan.Empty() {
				plans = append(plans, plan)
			}
		}
	}
	parallel.Do(transfer.Versions, plans, func(plan transfer.Plan) { p.restore(ctx, plan) })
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

// reportListings tells of sources that could not be listed, of what registries
// have to say, and of selectors that got nothing.
func (p *providerSync) reportListings(picks []*pick) {
	about := report.Problem{Severity: report.Warning, Provider: p.address, At: p.at}
	for _, a := range p.chain.answers {
		for _, warning := range a.Warnings {
			about.Message = "its registry says: " + warning
			p.Add(about)
		}
	}
	if strings.Contains(string(p.address.Host), ":") && len(picks) > 0 {
		about.Message = "its host has a port, so clients can install it from a filesystem mirror but not from a network mirror"
		p.Add(about)
	}
	stale := slices.ContainsFunc(picks, func(k *pick) bool { return !k.exact() && len(k.matches) > 0 })
	registryListed := p.chain.registry != nil && p.chain.registry.err == nil
	if unlisted := p.chain.unlisted(); len(unlisted) > 0 && stale && !registryListed {
		p.Add(report.Problem{
			Severity: report.Failure, Provider: p.address, At: cmp.Or(unlisted[0].At, p.at), Answers: answersOf(p.chain.answers),
			Message: "a source could not be listed, so a newer version may have been missed",
			Remedy:  fmt.Sprintf("mend that source, give it `exclude: [%q]`, or ask for exact versions", p.address),
		})
	} else {
		p.noteUnlisted(unlisted)
	}
	for _, k := range picks {
		if len(k.got) == 0 && k.seen[broken] == 0 && k.seen[young] == 0 {
			p.Add(p.nothingFor(k))
		}
	}
}

func (p *providerSync) nothingFor(k *pick) report.Problem {
	problem := report.Problem{
		Severity: report.Failure, Provider: p.address, At: k.at, Answers: answersOf(p.chain.answers),
		Message: "no source has a version that " + k.String(), Remedy: "correct `source` or `versions` here, or add a source that has it",
	}
	if k.locked {
		problem.Remedy = "lock another version, take this file out of `lock_files`, or add a source that has it"
	}
	switch {
	case len(p.chain.answers) == 0:
		problem.Message, problem.Remedy = "no source matches this provider", "widen `include` or narrow `exclude` on a source"
	case len(k.matches) > 0:
		problem.Message = fmt.Sprintf("no version that %s was built for any of %v", k, k.platforms.List)
		problem.Remedy = "change `platforms` for this provider"
	case len(p.chain.unlisted()) > 0:
		problem.Remedy = "mend the source that did not answer, or add another that has it"
	case len(k.exclude) > 0:
		problem.Message += " and is not excluded"
	}
	return problem
}

func (s *syncer) noteUnlisted(answers []answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range answers {
		s.unlisted[a.link] = append(s.unlisted[a.link], a)
	}
}

// warnOfUnlisted warns once for each source that could not be listed.
func (s *syncer) warnOfUnlisted() {
	for l, answers := range s.unlisted {
		first := slices.MinFunc(answers, func(a, b answer) int { return a.address.Compare(b.address) })
		problem := report.Problem{
			Severity: report.Warning, At: l.At, Provider: first.address, Answers: answersOf([]answer{first}),
			Message: "a source could not be listed", Remedy: "mend that source or take it out of `sources`",
		}
		if len(answers) > 1 {
			problem.Message += fmt.Sprintf(" for this provider and %d more", len(answers)-1)
		}
		s.Add(problem)
	}
}

func (p *providerSync) noteNeverBuilt(v provider.Version, platforms []provider.Platform) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, platform := range platforms {
		p.neverBuilt[platform] = append(p.neverBuilt[platform], v)
	}
}

// reportNeverBuilt speaks once for each platform, however many versions lack it.
func (p *providerSync) reportNeverBuilt() {
	for platform, versions := range p.neverBuilt {
		slices.SortFunc(versions, provider.NewestFirst)
		versions = slices.Compact(versions)
		problem := report.Problem{
			Severity: report.Warning, Provider: p.address, Version: versions[0], Platform: platform, At: p.at,
			Message: "upstream never built this platform", Remedy: "give this provider `platforms` without it, or ask for versions that have it",
		}
		if len(versions) > 1 {
			problem.Message += fmt.Sprintf(" for this version and %d older, back to %s", len(versions)-1, versions[len(versions)-1])
		}
		if p.options.Strict {
			problem.Severity = report.Failure
		}
		p.Add(problem)
	}
}
