package mirror

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
)

// derivedFile is a file that is made from a record.
type derivedFile struct {
	key    string
	render func() []byte
	// phase orders the writes: a file comes after all that it refers to.
	phase phase
	// costly files are not rendered just to compare their size.
	costly bool
	// yields reports whether the file found in its place is somebody else's and stays.
	yields func(existing []byte) bool
	// onlyReplaces is set for a file that is never created.
	onlyReplaces bool
}

type phase int

const (
	evidencePhase phase = iota
	versionPhase
	listPhase
	indexPhase
)

// survey judges, from the listing and the index alone, which derived files are
// right. So an unchanged run reads none of them.
func (e *Editor) survey() {
	stamps := e.stamps()
	vouched := bytes.Equal(e.index.data, e.renderIndex(stamps))
	// While a prune is about, the listing may be older than the record.
	if e.m.options.Repair || !e.settings.sameEffect(e.m.root.found.Settings) || !vouched && e.record.Sweeps > 0 {
		return
	}
	allRight := func(files []derivedFile) bool {
		return !slices.ContainsFunc(files, func(f derivedFile) bool { return !e.looksRight(f, vouched) })
	}
	e.derived = map[provider.Version]stamp{}
	for v, s := range stamps {
		if allRight(e.releaseFiles(v)) {
			e.derived[v] = s
		}
	}
	e.clean = vouched && len(e.foreign) == 0 && len(e.derived) == len(stamps) && allRight(e.providerFiles(stamps))
}

// looksRight checks a file against the listing. Where that says nothing, only
// the index can vouch for it.
func (e *Editor) looksRight(f derivedFile, vouched bool) bool {
	size, exists, known := e.listed(f.key)
	switch {
	case !known:
		return vouched
	case f.costly || f.yields != nil:
		return exists && size > 0
	}
	return exists && size == int64(len(f.render()))
}

// derive brings the derived files in line with the record. Each is noted first,
// then the record is read, then the file is swapped. If it were the other way
// round, a slow writer could replace a faster one's file with an older one.
func (e *Editor) derive(ctx context.Context) error {
	trustListing := true
	return retryConflicts(ctx, func() error {
		seen := map[string]snapshot{}
		files, stamps, err := e.noteStaleFiles(ctx, seen, trustListing)
		trustListing = false
		if err != nil {
			return err
		}
		if e.foreign, err = e.findForeign(ctx, seen); err != nil {
			return err
		}
		if len(e.foreign) > 0 {
			if err := e.swapRecord(ctx, nil); err != nil {
				return err
			}
			return ErrConflict
		}
		revision := e.revision(stamps)
		if err := e.m.swapAll(ctx, files, seen); err != nil {
			return err
		}
		e.derived = stamps
		// A writer that undid our change meanwhile found nothing to swap.
		if err := e.reread(ctx); err != nil {
			return err
		}
		if e.revision(e.stamps()) != revision {
			return ErrConflict
		}
		return nil
	})
}

// noteStaleFiles returns the files to write for a record that was read after
// each of them had been noted in seen. A file that the listing lacks needs no
// note: creating it fails if another writer got there first.
func (e *Editor) noteStaleFiles(ctx context.Context, seen map[string]snapshot, trustListing bool) ([]derivedFile, map[provider.Version]stamp, error) {
	for fresh := false; ; fresh = true {
		stamps := e.stamps()
		files := e.providerFiles(stamps)
		for v, s := range stamps {
			if e.derived[v] != s {
				files = append(files, e.releaseFiles(v)...)
			}
		}
		var unnoted []derivedFile
		for _, f := range files {
			if _, noted := seen[f.key]; noted {
				continue
			}
			if _, exists, known := e.listed(f.key); trustListing && known && !exists && !e.m.touched(f.key) {
				seen[f.key] = snapshot{}
			} else {
				unnoted = append(unnoted, f)
			}
		}
		if fresh && len(unnoted) == 0 {
			return files, stamps, nil
		}
		if err := e.m.peekAll(ctx, unnoted, seen); err != nil {
			return nil, nil, err
		}
		if err := e.reread(ctx); err != nil {
			return nil, nil, err
		}
	}
}

func (m *Mirror) peekAll(ctx context.Context, files []derivedFile, seen map[string]snapshot) error {
	var mu sync.Mutex
	return parallel.Each(requests, files, func(f derivedFile) error {
		file, err := m.peek(ctx, f.key)
		mu.Lock()
		defer mu.Unlock()
		seen[f.key] = file
		return err
	})
}

// swapAll writes the files phase by phase. A failed phase stops the next.
func (m *Mirror) swapAll(ctx context.Context, files []derivedFile, seen map[string]snapshot) error {
	for current := evidencePhase; current <= indexPhase; current++ {
		due := slices.DeleteFunc(slices.Clone(files), func(f derivedFile) bool {
			was := seen[f.key]
			return f.phase != current || was.exists && f.yields != nil && f.yields(was.data) || !was.exists && f.onlyReplaces
		})
		err := parallel.Each(requests, due, func(f derivedFile) error { return m.swap(ctx, f.key, seen[f.key], f.render()) })
		if err != nil {
			return err
		}
	}
	return nil
}
