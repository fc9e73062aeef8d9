package mirror

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
)

// A run stops deleting well before its claim ends, which leaves room for
// requests in flight and for clocks that differ.
const (
	claimTerm    = 15 * time.Minute
	deletingTime = 10 * time.Minute
)

// Indexed returns the versions that index.json listed when the provider was loaded.
func (e *Editor) Indexed() []provider.Version {
	versions, _, _ := ParseIndex(e.index.data) // a damaged index lists nothing
	return versions
}

// SizeOf returns the size that files in the provider's folder had in the listing.
func (e *Editor) SizeOf(names ...string) (size int64) {
	for _, name := range names {
		size += e.sizes[Key(e.address, name)]
	}
	return size
}

// StoredSize returns the size of a version's zips, as far as it is known.
func (e *Editor) StoredSize(v provider.Version) (size int64) {
	for p, pkg := range e.view.Releases[v].Packages {
		if pkg.BaseURL != "" {
			pkg.Size = 0
		}
		size += cmp.Or(pkg.Size, e.SizeOf(e.address.ArchiveName(v, p)))
	}
	return size
}

// Retire delists versions and starts their grace. Their files stay.
func (e *Editor) Retire(ctx context.Context, versions []provider.Version) error {
	now := e.m.Now()
	return e.submit(ctx, &change{visible: true, apply: func(r *Record) error {
		for _, v := range versions {
			if release := r.Releases[v]; release.Stored() {
				release.State, release.RetiredAt = Retired, now
				r.Releases[v] = release
			}
		}
		return nil
	}})
}

// Sweep says what to delete. Each item is checked again against the newest
// record, so a version that was revived or a zip that was committed meanwhile stays.
type Sweep struct {
	// Versions are deleted if they were retired no later than RetiredBy, or are being deleted.
	Versions  []provider.Version
	RetiredBy time.Time
	// Leftovers are names of pending zips, deleted if marked no later than PendingBy.
	Leftovers []string
	PendingBy time.Time
	// Forget deletes Versions whatever their state, and leaves no tombstone.
	Forget bool
}

// sweep is a Sweep under way.
type sweep struct {
	Sweep
	e     *Editor
	claim Claim
	// What the claim came to cover: documents, then zips by name.
	versions  []provider.Version
	documents []string
	zips      map[string]time.Time
}

// Sweep claims, delists, deletes, and then leaves tombstones. It returns the
// versions that it deleted.
func (e *Editor) Sweep(ctx context.Context, what Sweep) ([]provider.Version, error) {
	s := &sweep{Sweep: what, e: e, claim: Claim{ID: rand.Text(), Until: e.m.Now().Add(claimTerm)}}
	deleting, cancel := context.WithTimeout(ctx, deletingTime)
	defer cancel()
	err := e.submit(deleting, &change{visible: true, apply: s.stake})
	if err == nil && len(s.claim.Versions) == 0 {
		return nil, nil
	}
	if err == nil {
		err = s.deleteFiles(deleting)
	}
	finished := err == nil
	// The claim is given up even after Ctrl-C, so that it blocks nobody.
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	err = cmp.Or(err, e.submit(ending, &change{apply: func(r *Record) error { return s.end(r, finished) }}))
	if err != nil {
		return nil, err
	}
	return s.versions, nil
}

// stake moves the due versions to Deleting and adds the claim.
func (s *sweep) stake(r *Record) error {
	if slices.ContainsFunc(r.Claims, func(c Claim) bool { return c.ID == s.claim.ID }) {
		return nil
	}
	a := s.e.address
	s.versions, s.documents, s.zips = nil, nil, map[string]time.Time{}
	for _, v := range s.Versions {
		release, known := r.Releases[v]
		if due := release.State == Deleting || release.State == Retired && !release.RetiredAt.After(s.RetiredBy); !due && !(s.Forget && known) {
			continue
		}
		release = release.clone()
		for p, pkg := range release.Packages {
			// Only a file with the package's own name is deleted: another
			// tool's entry may point at a file that others share.
			key, _ := PackageKey(a, v, p, pkg)
			if _, exists, known := s.e.listed(key); key == ArchiveKey(a, v, p) && (pkg.BaseURL == "" || exists || !known) {
				r.Pending[a.ArchiveName(v, p)] = time.Time{}
			}
			release.Tombstones[p] = append([]hashing.Hash{}, pkg.Hashes()...)
		}
		release.State, release.Packages = Deleting, nil
		r.Releases[v] = release
		s.versions = append(s.versions, v)
		s.documents = append(s.documents, s.e.documentKeys(v, release)...)
	}
	s.claim.Versions = slices.Clone(s.versions)
	for name, since := range r.Pending {
		v, p, _ := a.ParseArchiveName(name)
		_, recorded := r.Releases[v].Packages[p]
		if slices.Contains(s.versions, v) || !recorded && slices.Contains(s.Leftovers, name) && !since.After(s.PendingBy) {
			s.zips[name] = since
			s.claim.Versions = append(s.claim.Versions, v)
		}
	}
	slices.SortFunc(s.claim.Versions, provider.NewestFirst)
	if s.claim.Versions = slices.Compact(s.claim.Versions); len(s.claim.Versions) > 0 {
		r.Claims = append(r.Claims, s.claim)
		r.Sweeps++
	}
	return nil
}

// documentKeys returns the derived files of a release that is being deleted.
func (e *Editor) documentKeys(v provider.Version, release Release) []string {
	keys := append(e.registryKeys(v, release), e.m.aliases(e.address, VersionName(v))...)
	if release.Evidence != nil {
		keys = append(keys, Key(e.address, e.address.SumsName(v)), Key(e.address, e.address.SignatureName(v)))
	}
	return keys
}

func (s *sweep) deleteFiles(ctx context.Context) error {
	m := s.e.m
	if err := parallel.Each(requests, s.documents, func(key string) error { return m.delete(ctx, key) }); err != nil {
		return err
	}
	return parallel.Each(requests, slices.Sorted(maps.Keys(s.zips)), func(name string) error { return m.delete(ctx, Key(s.e.address, name)) })
}

// end gives up the claim, along with any that have run out.
func (s *sweep) end(r *Record, finished bool) error {
	now := s.e.m.Now()
	r.Claims = slices.DeleteFunc(r.Claims, func(c Claim) bool { return c.ID == s.claim.ID || !now.Before(c.Until) })
	if !finished {
		return nil
	}
	for name, since := range s.zips {
		if r.Pending[name].Equal(since) {
			delete(r.Pending, name)
		}
	}
	for _, v := range s.versions {
		switch release, known := r.Releases[v]; {
		case !known || release.Stored():
		case s.Forget:
			delete(r.Releases, v)
		default:
			release.State = Deleted
			r.Releases[v] = release
		}
	}
	return nil
}
