package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
// provider: a record that has only listed versions. What cannot be read, what a
// lock names and the mirror lacks or contradicts, and a selection that is empty
// are added to problems.
func (m *Mirror) Walk(ctx context.Context, s Selection, limit int, problems *report.Collector, visit func(*Record)) {
	var addresses []provider.Address
	var err error
	for _, lock := range s.Locks {
		addresses = append(addresses, lock.Address)
	}
	if addresses = union(addresses, nil); len(addresses) == 0 {
		addresses, err = m.Providers(ctx)
	}
	if errors.Is(err, ErrCannotList) {
		err = report.Errorf(report.Failure, "name the folder or bucket behind it, or select with lock files",
			"it cannot be listed, and has no %s that names its providers", RecordName)
	}
	if err != nil {
		problems.Add(report.From(err, report.Problem{Location: m.Location()}))
		return
	}
	addresses = slices.DeleteFunc(addresses, func(a provider.Address) bool { return !s.Only.Matches(a) })
	found := parallel.Map(limit, addresses, func(a provider.Address) bool {
		record, err := m.Read(ctx, a)
		if errors.Is(err, ErrNotFound) {
			record, err = NewRecord(a), nil
		}
		if err != nil {
			if ctx.Err() == nil {
				problems.Add(report.From(err, report.Problem{Location: m.Location(), Provider: a}))
			}
			return true
		}
		if record = s.of(record, problems); len(record.Releases) > 0 {
			visit(record)
		}
		return len(record.Releases) > 0
	})
	if !slices.Contains(found, true) && (len(s.Locks) == 0 || len(found) == 0) {
		problems.Add(report.Problem{
			Severity: report.Failure, Location: m.Location(), Message: "it has no provider package, or none that was selected",
			Remedy: "name the root of a mirror, which holds a folder for each registry host, and check --only and --platform",
		})
	}
}

func (s Selection) of(whole *Record, problems *report.Collector) *Record {
	part := NewRecord(whole.Provider)
	for v, release := range whole.Releases {
		if release.State != Listed {
			continue
		}
		if release.Tombstones = nil; len(s.Platforms) > 0 {
			release = release.Only(func(p provider.Platform) bool { return slices.Contains(s.Platforms, p) })
		}
		locked := slices.ContainsFunc(s.Locks, func(l Lock) bool { return l.Address == whole.Provider && l.Version == v })
		if len(release.Packages) > 0 && (locked || len(s.Locks) == 0) {
			part.Releases[v] = release
		}
	}
	for _, lock := range s.Locks {
		if lock.Address != whole.Provider {
			continue
		}
		err := whole.Releases[lock.Version].AgreesWith(lock.Hashes)
		if _, selected := part.Releases[lock.Version]; !selected && err == nil {
			missing := "the mirror does not list this locked version"
			if whole.Releases[lock.Version].State == Listed {
				missing = fmt.Sprintf("the mirror has this locked version for none of %v", s.Platforms)
			}
			err = report.Errorf(report.Failure, "add this file to the manifest's `lock_files`, and sync", "%s", missing)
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
