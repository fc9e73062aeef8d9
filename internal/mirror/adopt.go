package mirror

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"

	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// foreign is what another tool has listed and the record does not know.
type foreign map[provider.Version]map[provider.Platform]Archive

// Read returns what the mirror holds of a provider, changing nothing. Whatever
// another tool put there, with or without JSON, appears as adopted packages.
// The error is ErrNotFound if there is no record and no package.
func (m *Mirror) Read(ctx context.Context, a provider.Address) (*Record, error) {
	e := &Editor{m: m, address: a}
	if err := e.load(ctx); err != nil {
		return nil, err
	}
	if e.file.exists || len(e.view.Releases) > 0 {
		return e.view, nil
	}
	entries, err := m.store.List(ctx, a.String(), Children)
	if err != nil && !errors.Is(err, ErrCannotList) {
		return nil, err
	}
	loose := foreign{}
	for _, entry := range entries {
		if v, p, ok := a.ParseArchiveName(path.Base(entry.Key)); ok && !entry.IsDir {
			loose.add(v, p, Archive{URL: EscapePath(path.Base(entry.Key))})
		}
	}
	if len(loose) == 0 {
		return nil, ErrNotFound
	}
	loose.mergeInto(e.view, m)
	return e.view, nil
}

func (f foreign) add(v provider.Version, p provider.Platform, archive Archive) {
	if f[v] == nil {
		f[v] = map[provider.Platform]Archive{}
	}
	f[v][p] = archive
}

// mergeInto records the entries as they are, marked adopted.
func (f foreign) mergeInto(r *Record, m *Mirror) {
	for v, archives := range f {
		release, known := r.Releases[v]
		if known && !release.Stored() {
			continue
		}
		release = release.clone()
		if !known {
			release.State, release.AddedAt = Listed, m.Now()
		}
		for p, archive := range archives {
			if _, has := release.Packages[p]; !has {
				release.Packages[p] = Package{Adopted: &archive}
			}
		}
		r.Releases[v] = release
	}
}

// findForeign returns what the index, and the version documents among seen,
// list beyond the record.
func (e *Editor) findForeign(ctx context.Context, seen map[string]snapshot) (foreign, error) {
	indexKey := Key(e.address, IndexName)
	listed, _, err := ParseIndex(seen[indexKey].data)
	if err != nil && seen[indexKey].exists && !e.file.exists {
		return nil, unadoptable(indexKey, err)
	}
	versions := slices.DeleteFunc(listed, func(v provider.Version) bool {
		release, known := e.record.Releases[v]
		return known && (!release.Stored() || !seen[Key(e.address, VersionName(v))].exists)
	})
	var mu sync.Mutex
	found := foreign{}
	err = parallel.Each(requests, versions, func(v provider.Version) error {
		archives, err := e.foreignArchives(ctx, v, seen)
		mu.Lock()
		defer mu.Unlock()
		for p, archive := range archives {
			found.add(v, p, archive)
		}
		return err
	})
	return found, err
}

func (e *Editor) foreignArchives(ctx context.Context, v provider.Version, seen map[string]snapshot) (map[provider.Platform]Archive, error) {
	key := Key(e.address, VersionName(v))
	file, ok := seen[key]
	if !ok {
		var err error
		if file, err = e.m.peek(ctx, key); err != nil {
			return nil, err
		}
	}
	// A version with no document cannot be installed, so there is nothing to keep.
	if !file.exists {
		return nil, nil
	}
	release, known := e.record.Releases[v]
	archives, err := ParseVersionDocument(file.data)
	if err != nil && !known {
		return nil, unadoptable(key, err)
	}
	for p, archive := range archives {
		_, recorded := release.Packages[p]
		// Once files have been deleted here, an entry may be a stale one of ours.
		if zip, local := PackageKey(e.address, v, p, Package{Adopted: &archive}); !recorded && local && e.record.Sweeps > 0 {
			size, err := e.m.sizeOf(ctx, zip)
			if err != nil {
				return nil, err
			}
			recorded = size == 0
		}
		if recorded {
			delete(archives, p)
		}
	}
	return archives, nil
}

func unadoptable(key string, err error) error {
	return report.Errorf(report.Alarm, "mend or delete that file", "%s, which mirrorform did not write, is unreadable: %v", key, err)
}

// sizeOf returns the size of an object: 0 if there is none, -1 if the store does not tell.
func (m *Mirror) sizeOf(ctx context.Context, key string) (int64, error) {
	object, err := m.store.Get(ctx, key)
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return object.Size, object.Body.Close()
}
