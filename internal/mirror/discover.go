package mirror

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
)

// Providers returns every provider of the mirror, sorted: those in the root list
// and those that have a folder. Reading one may still find nothing.
func (m *Mirror) Providers(ctx context.Context) ([]provider.Address, error) {
	root, err := m.Root(ctx)
	if err != nil {
		return nil, err
	}
	found, err := m.discover(ctx)
	if err != nil && (!errors.Is(err, ErrCannotList) || root.Format == 0) {
		return nil, err
	}
	return union(root.Providers, found), nil
}

// discover finds the folders that are named like a provider.
func (m *Mirror) discover(ctx context.Context) ([]provider.Address, error) {
	dirs := []string{""}
	for range 3 {
		var mu sync.Mutex
		var below []string
		err := parallel.Each(requests, dirs, func(dir string) error {
			entries, err := m.store.List(ctx, dir, Children)
			mu.Lock()
			defer mu.Unlock()
			for _, entry := range entries {
				if entry.IsDir && !strings.HasPrefix(path.Base(entry.Key), ".") {
					below = append(below, entry.Key)
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		dirs = below
	}
	var found []provider.Address
	for _, dir := range dirs {
		if a, err := provider.ParseAddress(dir, ""); err == nil && a.String() == dir {
			found = append(found, a)
		}
	}
	return found, nil
}

// remains is what the providers' folders tell of a mirror that has no root file.
type remains struct {
	providers []provider.Address
	settings  Settings
	// recorded is set if a provider has a record, so that there once was a root.
	recorded bool
}

// discoverRemains leaves out the folders that hold no provider: on a site with
// other content, assets/css/fonts is named like one too.
func (m *Mirror) discoverRemains(ctx context.Context) (r remains, err error) {
	found, err := m.discover(ctx)
	var mu sync.Mutex
	err = cmp.Or(err, parallel.Each(requests, found, func(a provider.Address) error {
		entries, err := m.store.List(ctx, a.String(), Children)
		has := func(name string) bool {
			return slices.ContainsFunc(entries, func(entry Entry) bool { return path.Base(entry.Key) == name })
		}
		hasPackage := slices.ContainsFunc(entries, func(entry Entry) bool {
			_, _, isPackage := a.ParseArchiveName(path.Base(entry.Key))
			return isPackage
		})
		mu.Lock()
		defer mu.Unlock()
		if hasPackage || has(IndexName) || has(RecordName) {
			r.providers = append(r.providers, a)
		}
		if r.recorded = r.recorded || has(RecordName); has(RecordName) && has(VersionsName) {
			r.settings.RegistryProtocol = new(true)
		}
		return err
	}))
	return r, err
}
