package generate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// wish is all that a manifest and its lock files ask of one provider.
type wish struct {
	selectors     []selector
	locks         []config.Lock
	pins          hashing.Pins
	allowUnsigned bool
	// at is the provider's first entry or, if it has none, its first lock.
	at    report.Position
	named bool
}

// selector picks the newest versions that meet one constraint.
type selector struct {
	constraint provider.Constraint
	latest     int
	exclude    []provider.Constraint
	platforms  config.Platforms
	at         report.Position
	locked     bool
}

func wishesOf(manifest *config.Manifest) map[provider.Address]*wish {
	wishes := map[provider.Address]*wish{}
	for _, entry := range manifest.Providers {
		if wishes[entry.Address] == nil {
			wishes[entry.Address] = &wish{pins: entry.Keys, allowUnsigned: entry.AllowUnsigned, at: entry.At, named: true}
		}
		w := wishes[entry.Address]
		for _, c := range entry.Versions {
			w.selectors = append(w.selectors, selector{constraint: c, latest: entry.Latest, exclude: entry.Exclude, platforms: entry.Platforms, at: entry.At})
		}
	}
	for _, lock := range manifest.Locks {
		if wishes[lock.Address] == nil {
			wishes[lock.Address] = &wish{at: lock.At}
		}
		w := wishes[lock.Address]
		if !slices.ContainsFunc(w.locks, func(l config.Lock) bool { return l.Version == lock.Version }) {
			w.selectors = append(w.selectors, selector{
				constraint: provider.Exactly(lock.Version), latest: 1, platforms: w.lockedPlatforms(manifest), at: lock.At, locked: true,
			})
		}
		w.locks = append(w.locks, lock)
	}
	return wishes
}

// lockedPlatforms are those of the provider's entries, or else the manifest's.
func (w *wish) lockedPlatforms(manifest *config.Manifest) config.Platforms {
	if !w.named {
		return manifest.Platforms
	}
	platforms := w.selectors[0].platforms
	for _, s := range w.selectors {
		platforms = joinPlatforms(platforms, s.platforms)
	}
	return platforms
}

func joinPlatforms(a, b config.Platforms) config.Platforms {
	return config.Platforms{All: a.All || b.All, List: provider.Platforms(a.List, b.List), At: a.At}
}

// Providers returns the providers that the manifest names or locks, sorted.
func (u *Upstream) Providers() []provider.Address {
	return slices.SortedFunc(maps.Keys(u.wishes), provider.Address.Compare)
}

func (s selector) exact() bool {
	_, exact := s.constraint.Exact()
	return exact
}

func (s selector) excludes(v provider.Version) bool {
	return slices.ContainsFunc(s.exclude, func(c provider.Constraint) bool { return c.Allows(v) })
}

func (w *wish) excludes(v provider.Version) bool {
	return slices.ContainsFunc(w.selectors, func(s selector) bool { return s.excludes(v) })
}

// matches returns the versions that the selector allows, in the order given.
func (s selector) matches(versions []provider.Version) []provider.Version {
	var matches []provider.Version
	for _, v := range versions {
		if s.constraint.Allows(v) && !s.excludes(v) {
			matches = append(matches, v)
		}
	}
	return matches
}

func (s selector) String() string {
	if text := s.constraint.String(); text != "" {
		return fmt.Sprintf("matches %q", text)
	}
	return "is a final release"
}

// Spared returns those of a provider's versions, given newest first, that a sync
// could select, so that prune never takes what sync would bring back. A sync
// passes over versions that no source lists any more, and those without a wanted
// platform, so the newest are counted both with and without them. The problems
// are warnings about sources that could not be listed.
func (u *Upstream) Spared(ctx context.Context, record *mirror.Record, versions []provider.Version) (map[provider.Version]bool, report.Problems) {
	spared, w := map[provider.Version]bool{}, u.wishes[record.Provider]
	spare := func(matches []provider.Version, n int) {
		for _, v := range matches[:min(n, len(matches))] {
			spared[v] = true
		}
	}
	list := sync.OnceValue(func() *chain { return u.list(ctx, record.Provider) })
	var problems report.Problems
	for _, s := range w.selectors {
		matches := s.matches(versions)
		if spare(matches, s.latest); len(matches) <= s.latest {
			continue
		}
		if list().mayBeStale() {
			spare(matches, len(matches))
			problems = report.Problems{{
				Severity: report.Warning, Provider: record.Provider, At: w.at, Answers: answersOf(list().unlisted()),
				Message: "a source could not be listed, so every version that a sync might select is spared",
				Remedy:  u.mendSource(),
			}}
		}
		matches = slices.DeleteFunc(matches, func(v provider.Version) bool { return !list().lists(v) })
		spare(matches, s.latest)
		spare(slices.DeleteFunc(matches, func(v provider.Version) bool {
			release := record.Releases[v]
			return !s.platforms.All && !slices.ContainsFunc(release.Platforms(), func(p provider.Platform) bool { return slices.Contains(s.platforms.List, p) })
		}), s.latest)
	}
	return spared, problems
}

// Misses returns a failure for each of these versions, which a target has pruned,
// that the manifest asks for by name or through a lock file.
func (u *Upstream) Misses(pruned []provider.Ref) (problems report.Problems) {
	for _, ref := range pruned {
		selectors := cmp.Or(u.wishes[ref.Address], &wish{}).selectors
		if i := slices.IndexFunc(selectors, func(s selector) bool { return s.exact() && s.matches([]provider.Version{ref.Version}) != nil }); i >= 0 {
			problems = append(problems, report.Problem{
				Severity: report.Failure, At: selectors[i].at, Provider: ref.Address, Version: ref.Version,
				Message: "this version is asked for, but a target has pruned it, and publish brings nothing back",
				Remedy:  fmt.Sprintf("run `mirrorform sync --only %s` once", ref.Address),
			})
		}
	}
	return problems
}
