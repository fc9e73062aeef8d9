package mirror

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Root is the file at the root of a mirror.
type Root struct {
	Format   int      `json:"format"`
	Settings Settings `json:"settings,omitzero"`
	// Providers is sorted. It is for hosts that cannot list their files, and may
	// name a provider that has no versions.
	Providers []provider.Address `json:"providers"`
}

// Settings decide which files are derived from the records. They are stored in
// the mirror, so that every command derives the same ones, manifest or not.
type Settings struct {
	// Site is the pages to browse; on unless false.
	Site *bool `json:"site,omitempty"`
	// RegistryProtocol is the static registry documents; off unless true.
	RegistryProtocol *bool `json:"registry_protocol,omitempty"`
	// ArchiveBaseURL, if set, is the mirror where zips belong. Each package's own
	// BaseURL says where its zip is.
	ArchiveBaseURL string `json:"archive_base_url,omitempty"`
	// PagesHost, if set, adds the files that a Pages-style host needs.
	PagesHost string `json:"pages,omitempty"`
}

// HasSite reports whether the mirror has pages to browse.
func (s Settings) HasSite() bool { return s.Site == nil || *s.Site }

// HasRegistry reports whether the mirror has static registry documents.
func (s Settings) HasRegistry() bool { return s.RegistryProtocol != nil && *s.RegistryProtocol }

// Or returns s with its unset fields taken from other.
func (s Settings) Or(other Settings) Settings {
	return Settings{
		Site: cmp.Or(s.Site, other.Site), RegistryProtocol: cmp.Or(s.RegistryProtocol, other.RegistryProtocol),
		ArchiveBaseURL: cmp.Or(s.ArchiveBaseURL, other.ArchiveBaseURL), PagesHost: cmp.Or(s.PagesHost, other.PagesHost),
	}
}

func (s Settings) sameEffect(other Settings) bool {
	return s.HasSite() == other.HasSite() && s.HasRegistry() == other.HasRegistry() &&
		s.ArchiveBaseURL == other.ArchiveBaseURL && s.PagesHost == other.PagesHost
}

// rootState is the root as this run first found it, and the providers that the
// stored root is known to list by now.
type rootState struct {
	once  sync.Once
	found Root
	err   error

	mu     sync.Mutex
	listed []provider.Address
	lost   bool
}

// Root returns the root as this run first found it. Its Format is 0 when the
// mirror has none that can be read.
func (m *Mirror) Root(ctx context.Context) (Root, error) {
	m.root.once.Do(func() {
		m.root.found, _, m.root.err = m.readRoot(ctx)
		if m.over(m.root.found.Settings).sameEffect(m.root.found.Settings) {
			m.root.listed = m.root.found.Providers
		}
	})
	return m.root.found, m.root.err
}

// Settings returns the settings that this run derives files with.
func (m *Mirror) Settings(ctx context.Context) (Settings, error) {
	root, err := m.Root(ctx)
	return m.over(root.Settings), err
}

// Inherit gives the mirror the settings of one that it is a copy of, where it
// has none of its own. Call it before any other method.
func (m *Mirror) Inherit(from Settings) {
	m.inherited = Settings{Site: from.Site, RegistryProtocol: from.RegistryProtocol}
}

// over returns the settings of this run, given the stored ones.
func (m *Mirror) over(stored Settings) Settings {
	if m.options.SetsHosting {
		stored.ArchiveBaseURL, stored.PagesHost = "", ""
	}
	return m.options.Settings.Or(stored).Or(m.inherited)
}

func (m *Mirror) readRoot(ctx context.Context) (Root, snapshot, error) {
	file, err := m.peek(ctx, RecordName)
	if err != nil {
		return Root{}, file, err
	}
	var root Root
	if DecodeJSON(file.data, &root) != nil || root.Format != Format {
		return Root{}, file, checkFormat(RecordName, file.data)
	}
	slices.SortFunc(root.Providers, provider.Address.Compare)
	return root, file, nil
}

// enter puts a provider into the root list and stores this run's settings.
func (m *Mirror) enter(ctx context.Context, a provider.Address) error {
	if _, err := m.Root(ctx); err != nil {
		return err
	}
	m.root.mu.Lock()
	_, listed := slices.BinarySearchFunc(m.root.listed, a, provider.Address.Compare)
	m.root.mu.Unlock()
	if listed {
		return nil
	}
	return m.rootBatch.Submit(a, func(addresses []provider.Address) error {
		return retryConflicts(ctx, func() error { return m.addToRoot(ctx, addresses) })
	})
}

func (m *Mirror) addToRoot(ctx context.Context, addresses []provider.Address) error {
	root, file, err := m.readRoot(ctx)
	var found remains
	if err == nil && root.Format == 0 {
		// The first root of a store that another tool filled names its providers too.
		found, err = m.discoverRemains(ctx)
		root.Providers = found.providers
	}
	if err != nil && !errors.Is(err, ErrCannotList) {
		return err
	}
	root = Root{Format: Format, Settings: m.over(root.Settings).Or(found.settings), Providers: union(root.Providers, addresses)}
	if err := m.swap(ctx, RecordName, file, encodeJSON(root)); err != nil {
		return err
	}
	m.root.mu.Lock()
	defer m.root.mu.Unlock()
	m.root.listed, m.root.lost = root.Providers, m.root.lost || found.recorded
	return nil
}

// Warnings tells if this run had to replace a root file that was lost.
func (m *Mirror) Warnings() report.Problems {
	m.root.mu.Lock()
	defer m.root.mu.Unlock()
	if !m.root.lost {
		return nil
	}
	return report.Problems{{
		Severity: report.Warning, Location: m.Location(),
		Message: "its root " + RecordName + " was missing or unreadable, and was written anew",
		Remedy:  "if it had `site: false`, `pages` or `archive_base_url`, sync once with a manifest that states them",
	}}
}

func union(a, b []provider.Address) []provider.Address {
	all := slices.Concat(a, b)
	slices.SortFunc(all, provider.Address.Compare)
	return slices.Compact(all)
}

// Finish ends a run that may have written. It brings the root's pages up to
// date and, if the run changed the settings, every provider it did not visit.
func (m *Mirror) Finish(ctx context.Context) error {
	found, err := m.Root(ctx)
	if err != nil {
		return err
	}
	settings := m.over(found.Settings)
	if !settings.sameEffect(found.Settings) {
		m.mu.Lock()
		others := slices.DeleteFunc(slices.Clone(found.Providers), func(a provider.Address) bool { return m.settled[a] })
		m.mu.Unlock()
		err = parallel.Each(requests, others, func(a provider.Address) error {
			editor, err := m.Edit(ctx, a)
			if err != nil || !editor.file.exists {
				return err
			}
			return editor.Settle(ctx)
		})
	}
	return errors.Join(err, retryConflicts(ctx, func() error { return m.deriveRoot(ctx, settings) }))
}

// deriveRoot follows the rule for all derived files: note the files, then read
// what they are made from, then swap.
func (m *Mirror) deriveRoot(ctx context.Context, settings Settings) error {
	var root Root
	files := rootFiles(&root, settings)
	seen := map[string]snapshot{}
	err := m.peekAll(ctx, files, seen)
	if err != nil {
		return err
	}
	if root, _, err = m.readRoot(ctx); err != nil || root.Format == 0 {
		return err
	}
	return m.swapAll(ctx, files, seen)
}
