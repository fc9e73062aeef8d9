package mirror

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Holding is what a mirror has of one package.
type Holding int

const (
	// Lacking means neither a record nor a file.
	Lacking Holding = iota
	// Stray means a file that the record does not list. It is checked before use.
	Stray
	// Unchecked means another tool's entry.
	Unchecked
	// Damaged means a recorded package whose file is missing or of another size.
	Damaged
	// Misplaced means a recorded package that clients get from another place than
	// the run's archive_base_url, or the lack of one, asks for.
	Misplaced
	// Sound means a recorded package whose file has the right size.
	Sound
)

// Holding tells what the mirror had of a package when it was loaded.
func (e *Editor) Holding(v provider.Version, p provider.Platform) Holding {
	pkg, recorded := e.view.Releases[v].Packages[p]
	size, exists, known := e.listed(ArchiveKey(e.address, v, p))
	switch {
	case !recorded && exists:
		return Stray
	case !recorded:
		return Lacking
	case pkg.Adopted != nil:
		return Unchecked
	case pkg.BaseURL != e.settings.ArchiveBaseURL:
		return Misplaced
	case known && size != pkg.Size && e.HoldsArchives():
		return Damaged
	}
	return Sound
}

// Upload adds packages of one version: Put each zip, then Commit. Call Close in any case.
type Upload struct {
	e         *Editor
	version   provider.Version
	platforms []provider.Platform

	announce    sync.Once
	announceErr error
	mu          sync.Mutex
	staged      []stagedArchive
}

type stagedArchive struct {
	file   Staged
	key    string
	digest hashing.Digest
	when   Condition
}

// Begin starts an upload of these platforms of v. It writes nothing.
func (e *Editor) Begin(v provider.Version, platforms []provider.Platform) *Upload {
	return &Upload{e: e, version: v, platforms: platforms}
}

// Put stores a verified zip, out of sight where the store can stage. Unless
// replace is set it never overwrites: a file in the way must have the same bytes.
func (u *Upload) Put(ctx context.Context, p provider.Platform, content Content, replace bool) error {
	m, key, when := u.e.m, ArchiveKey(u.e.address, u.version, p), Condition{Absent: !replace}
	if stager, ok := m.store.(Stager); ok {
		file, err := stager.Stage(ctx, key, content, when)
		if err == nil {
			u.mu.Lock()
			defer u.mu.Unlock()
			u.staged = append(u.staged, stagedArchive{file, key, content.Digest, when})
		}
		return err
	}
	if err := u.markPending(ctx); err != nil {
		return err
	}
	return retryConflicts(ctx, func() error {
		err := m.put(ctx, key, content, when)
		if errors.Is(err, ErrConflict) {
			if present, checkErr := m.holds(ctx, key, content.Digest); present || checkErr != nil {
				return checkErr
			}
		}
		return err
	})
}

// markPending notes in the record, once, the zips that are about to appear. It
// fails if a prune has taken the version since it was loaded, which is also the
// usual reason why its zips seemed to be missing.
func (u *Upload) markPending(ctx context.Context) error {
	u.announce.Do(func() {
		e := u.e
		u.announceErr = e.submit(ctx, &change{apply: func(r *Record) error {
			if r.Sweeps != e.view.Sweeps && e.lost(r, u.version) {
				return ErrPruned
			}
			if err := r.checkUnclaimed(u.version, e.m.Now()); err != nil {
				return err
			}
			return u.notePending(r)
		}})
	})
	return u.announceErr
}

// notePending marks as ours the zips that no release lists, but for a file that
// somebody else had put there.
func (u *Upload) notePending(r *Record) error {
	for _, p := range u.platforms {
		_, recorded := r.Releases[u.version].Packages[p]
		if holding := u.e.Holding(u.version, p); !recorded && holding != Stray && holding != Unchecked {
			r.Pending[u.e.address.ArchiveName(u.version, p)] = u.e.m.Now()
		}
	}
	return nil
}

// reveal moves the staged zips into place together. One that another writer has
// put there meanwhile is checked and left.
func (u *Upload) reveal(ctx context.Context) error {
	if len(u.staged) == 0 {
		return nil
	}
	if err := u.markPending(ctx); err != nil {
		return err
	}
	m, due := u.e.m, u.staged
	return retryConflicts(ctx, func() error {
		files := make([]Staged, len(due))
		for i, s := range due {
			files[i] = s.file
		}
		err := m.store.(Stager).Reveal(ctx, files)
		var left []stagedArchive
		for _, s := range due {
			present := false
			if err == nil {
				m.noteWrite(s.key, s.when)
			} else if errors.Is(err, ErrConflict) && s.when.Absent {
				var checkErr error
				if present, checkErr = m.holds(ctx, s.key, s.digest); checkErr != nil {
					return checkErr
				}
			}
			if !present {
				left = append(left, s)
			}
		}
		due = left
		return err
	})
}

// Close drops what is still staged.
func (u *Upload) Close() {
	for _, s := range u.staged {
		s.file.Discard()
	}
}

// holds reports whether there is a file at key, and raises an alarm if it has
// other bytes than those with this digest.
func (m *Mirror) holds(ctx context.Context, key string, want hashing.Digest) (bool, error) {
	object, err := m.store.Get(ctx, key)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer object.Body.Close()
	got, _, err := hashing.SumReader(object.Body)
	if err != nil {
		return false, fmt.Errorf("reading %s: %w", key, err)
	}
	if got != want {
		return true, InTheWay(key, fmt.Errorf("its SHA-256 is %s, not %s", got, want))
	}
	return true, nil
}

// InTheWay is the alarm for a file that we did not record and that is not the
// package its name says.
func InTheWay(key string, why error) error {
	return report.Errorf(report.Alarm, "find out where that file came from; --repair replaces it with the verified package",
		"the mirror already has %s, and it is wrong: %v", key, why)
}
