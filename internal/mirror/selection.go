package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Selection is a part of a mirror. The zero Selection is all that it lists.
type Selection struct {
	Only      provider.Filter
	Platforms []provider.Platform
	// Locks, if there are any, limit the selection to the versions that they name.
	Locks []Lock
}

// Lock is a version that a lock file holds.
type Lock struct {
	Address provider.Address
	Version provider.Version
	Hashes  []hashing.Hash
	At      report.Position
}

// Walk calls visit, up to limit at a time, with the selected part of each
// provider: a record that has only listed versions. What cannot be read, and what
// the selection names and the mirror lacks or contradicts, is added to problems.
func (m *Mirror) Walk(ctx context.Context, s Selection, limit int, problems *report.Collector, visit func(*Record)) {
	addresses, err := m.selected(ctx, s)
	if err != nil {
		problems.Add(report.From(err, report.Problem{Location: m.Location()}))
		return
	}
	var mu sync.Mutex
	var met []provider.Address
	var platforms []provider.Platform
	parallel.Do(limit, addresses, func(a provider.Address) {
		part, has := NewRecord(a), s.Platforms
		whole, err := m.Read(ctx, a)
		if errors.Is(err, ErrNotFound) {
			whole, err = part, nil
		}
		if err == nil {
			part = s.of(whole, problems)
			has = s.platformsOf(whole, problems)
		} else if ctx.Err() == nil {
			problems.Add(report.From(err, report.Problem{Location: m.Location(), Provider: a}))
		}
		mu.Lock()
		// What could not be read, or was locked, has been reported if it is amiss.
		if platforms = provider.Platforms(platforms, has); err != nil || len(part.Releases) > 0 || len(s.Locks) > 0 {
			met = append(met, a)
		}
		mu.Unlock()
		if len(part.Releases) > 0 {
			visit(part)
		}
	})
	problems.Add(s.unmet(m.Location(), met, platforms)...)
}

// selected returns the providers to read. Only a selection that does not name
// them all needs the mirror's list.
func (m *Mirror) selected(ctx context.Context, s Selection) (addresses []provider.Address, err error) {
	for _, lock := range s.Locks {
		addresses = append(addresses, lock.Address)
	}
	if named := s.Only.Named(); len(addresses) == 0 && len(named) == len(s.Only.Include) {
		addresses = named
	}
	if addresses = union(addresses, nil); len(addresses) == 0 {
		addresses, err = m.Providers(ctx)
	}
	if errors.Is(err, ErrCannotList) {
		err = report.Errorf(report.Failure, "name its providers with --only HOST/NAMESPACE/TYPE or --lock-file, or name the folder or bucket behind it",
			"it cannot be listed, and has no %s that names its providers", RecordName)
	}
	return slices.DeleteFunc(addresses, func(a provider.Address) bool { return !s.Only.Matches(a) }), err
}

// unmet names the patterns and platforms for which the mirror has nothing at all.
func (s Selection) unmet(location string, providers []provider.Address, platforms []provider.Platform) (problems report.Problems) {
	if len(providers) == 0 {
		remedy := "name the root of a mirror, which holds a folder for each registry host"
		if len(s.Only.Include)+len(s.Platforms) > 0 {
			remedy += ", and check --only and --platform"
		}
		return report.Problems{{Severity: report.Failure, Location: location, Message: "it has no provider package, or none that was selected", Remedy: remedy}}
	}
	for _, pattern := range s.Only.Unmatched(providers) {
		problems = append(problems, NothingMatches(location, pattern))
	}
	for _, p := range s.Platforms {
		if !slices.Contains(platforms, p) {
			problems = append(problems, report.Problem{
				Severity: report.Failure, Location: location, Message: fmt.Sprintf("it has none of the selected versions for %s", p),
				Remedy: "leave that out of --platform, or " + addPlatform,
			})
		}
	}
	return problems
}

// NothingMatches is the failure for an --only pattern that selects nothing in a mirror.
func NothingMatches(location string, pattern provider.Pattern) report.Problem {
	return report.Problem{
		Severity: report.Failure, Location: location, Message: fmt.Sprintf("--only %s selects no package here", pattern),
		Remedy: "correct the pattern, or add the provider to the mirror's manifest and sync",
	}
}

const addPlatform = "add the platform to the manifest's `platforms`, and sync"

// has reports whether a version of the record is listed, and locked if any are.
func (s Selection) has(r *Record, v provider.Version) bool {
	locked := slices.ContainsFunc(s.Locks, func(l Lock) bool { return l.Address == r.Provider && l.Version == v })
	return r.Releases[v].State == Listed && (locked || len(s.Locks) == 0)
}

// platformsOf returns the selected platforms that a provider has, and warns once
// for each that some of its selected versions lack: upstream may not have built it.
func (s Selection) platformsOf(r *Record, problems *report.Collector) (found []provider.Platform) {
	if len(s.Platforms) == 0 {
		return nil
	}
	versions := slices.DeleteFunc(r.Versions(Listed), func(v provider.Version) bool { return !s.has(r, v) })
	for _, p := range s.Platforms {
		lacking := slices.DeleteFunc(slices.Clone(versions), func(v provider.Version) bool {
			_, held := r.Releases[v].Packages[p]
			return held
		})
		if len(lacking) < len(versions) {
			found = append(found, p)
		}
		if len(lacking) > 0 {
			problem := report.Problem{Severity: report.Warning, Provider: r.Provider, Version: lacking[0], Platform: p, Message: "the mirror lacks this platform", Remedy: addPlatform}
			if len(lacking) > 1 {
				problem.Message += fmt.Sprintf(" for this version and %d older", len(lacking)-1)
			}
			problems.Add(problem)
		}
	}
	return found
}

func (s Selection) of(whole *Record, problems *report.Collector) *Record {
	part := NewRecord(whole.Provider)
	for v, release := range whole.Releases {
		if !s.has(whole, v) {
			continue
		}
		if release.Tombstones = nil; len(s.Platforms) > 0 {
			release = release.Only(func(p provider.Platform) bool { return slices.Contains(s.Platforms, p) })
		}
		if len(release.Packages) > 0 {
			part.Releases[v] = release
		}
	}
	for _, lock := range s.Locks {
		if lock.Address != whole.Provider {
			continue
		}
		err := whole.Releases[lock.Version].AgreesWith(lock.Hashes)
		if _, selected := part.Releases[lock.Version]; !selected && err == nil {
			err = report.Errorf(report.Failure, "add this file to the manifest's `lock_files`, and sync", "the mirror does not list this locked version")
			if whole.Releases[lock.Version].State == Listed {
				err = report.Errorf(report.Failure, addPlatform, "the mirror has this locked version for none of %v", s.Platforms)
			}
		}
		if err != nil {
			delete(part.Releases, lock.Version)
			problems.Add(report.From(err, report.Problem{At: lock.At, Provider: lock.Address, Version: lock.Version}))
		}
	}
	return part
}

// Only returns the release with just the packages that keep accepts.
func (r Release) Only(keep func(provider.Platform) bool) Release {
	r = r.clone()
	for p := range r.Packages {
		if !keep(p) {
			delete(r.Packages, p)
		}
	}
	return r
}
