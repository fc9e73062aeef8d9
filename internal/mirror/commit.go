package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// ErrPruned means that prune has taken the version: before an Addition that may not
// revive it, or while its zips were on their way.
var ErrPruned = errors.New("this mirror has pruned the version")

// Addition is what a run adds to one version.
type Addition struct {
	// Evidence has been verified, or is nil.
	Evidence  *Evidence
	Protocols []string
	// Packages have been verified, and their zips put or found in place: in
	// the store, or at the run's archive_base_url.
	Packages map[provider.Platform]Package
	// Revive lists the version again if prune has taken it.
	Revive bool
	// Overrule lets a package replace an adopted entry with other hashes.
	Overrule bool
}

// Commit makes the version listed, with the added packages.
func (u *Upload) Commit(ctx context.Context, add Addition) error {
	if err := u.reveal(ctx); err != nil {
		return err
	}
	e, v, swept := u.e, u.version, false
	err := e.submit(ctx, &change{visible: true, apply: func(r *Record) error {
		release, err := e.merged(r, v, add)
		if swept = r.Sweeps != e.view.Sweeps; err == nil && swept {
			err = e.checkPresent(ctx, v, add)
		}
		if err != nil {
			return err
		}
		r.Releases[v] = release
		for p := range release.Packages {
			delete(r.Pending, e.address.ArchiveName(v, p))
		}
		return nil
	}})
	// That prune may have cleared the marks of zips that landed after it had passed.
	if err != nil && swept && e.HoldsArchives() {
		return cmp.Or(e.submit(ctx, &change{apply: u.notePending}), err)
	}
	return err
}

// Admits tells, without writing, why the addition would be refused as things stood at loading.
func (e *Editor) Admits(v provider.Version, add Addition) error {
	_, err := e.merged(e.view, v, add)
	if errors.Is(err, errNothingToList) {
		return nil
	}
	return err
}

var errNothingToList = errors.New("a prune deleted this version meanwhile; run again")

// merged returns the release as it is after the addition. First bytes win: an
// addition that contradicts anything recorded, even a tombstone, is an alarm.
func (e *Editor) merged(r *Record, v provider.Version, add Addition) (Release, error) {
	now := e.m.Now()
	release, known := r.Releases[v]
	if known && release.State != Listed && !add.Revive {
		return Release{}, ErrPruned
	}
	if err := r.checkUnclaimed(v, now); err != nil {
		return Release{}, err
	}
	if release.Evidence != nil && add.Evidence != nil && !release.Evidence.SameSums(add.Evidence) {
		return Release{}, ChangedSums(e.address, v)
	}
	if !release.Stored() {
		release.AddedAt = now
	}
	release = release.clone()
	for p, pkg := range add.Packages {
		was, had := release.Packages[p]
		if overruled := add.Overrule && was.Adopted != nil; !overruled && !pkg.Fits(release.KnownHashes(p)) {
			return Release{}, ChangedPackage(e.address, v, p)
		}
		if had && was.Adopted == nil && (was.Signed || !pkg.Signed) {
			pkg = was
		}
		pkg.BaseURL = e.settings.ArchiveBaseURL
		release.Packages[p] = pkg
		delete(release.Tombstones, p)
	}
	release.Evidence = cmp.Or(release.Evidence, add.Evidence)
	if err := e.bindToSums(v, release, add); err != nil {
		return Release{}, err
	}
	if len(release.Packages) == 0 {
		return Release{}, errNothingToList
	}
	if release.Protocols == nil {
		release.Protocols = slices.Clone(add.Protocols)
	}
	release.State, release.RetiredAt = Listed, time.Time{}
	return release, nil
}

// bindToSums handles unsigned packages meeting signed sums, in either order:
// they become signed, or they contradict the sums.
func (e *Editor) bindToSums(v provider.Version, release Release, add Addition) error {
	if release.Evidence == nil || release.Signed() {
		return nil
	}
	sums, err := release.Evidence.Lines()
	if err != nil {
		return err
	}
	for p, pkg := range release.Packages {
		if pkg.Signed || pkg.Adopted != nil {
			continue
		}
		digest, onLine := sums.Lookup(e.address.ArchiveName(v, p))
		_, added := add.Packages[p]
		if digest != pkg.SHA256 && (onLine || added && add.Evidence == nil) {
			return ChangedRelease(e.address, v, fmt.Sprintf("the unsigned %s package is not the one in the signed SHA256SUMS", p))
		}
		pkg.Signed = onLine
		release.Packages[p] = pkg
	}
	return nil
}

// lost reports whether a version that was stored at loading no longer is in r.
func (e *Editor) lost(r *Record, v provider.Version) bool {
	return e.view.Releases[v].Stored() && !r.Releases[v].Stored()
}

// checkPresent makes sure that a prune which ran meanwhile did not take the
// zips. A later prune must first swap the record, and then this commit fails.
func (e *Editor) checkPresent(ctx context.Context, v provider.Version, add Addition) error {
	if e.lost(e.record, v) {
		return errNothingToList
	}
	for p := range add.Packages {
		if !e.HoldsArchives() {
			break
		}
		size, err := e.m.sizeOf(ctx, ArchiveKey(e.address, v, p))
		if err != nil {
			return err
		}
		if size == 0 {
			return errNothingToList
		}
	}
	return nil
}

// ChangedPackage is the alarm for other bytes than those stored first.
func ChangedPackage(a provider.Address, v provider.Version, p provider.Platform) error {
	return ChangedRelease(a, v, fmt.Sprintf("its %s package is not the one that this mirror stored first", p))
}

// ChangedSums is the alarm for other signed sums than those stored first.
func ChangedSums(a provider.Address, v provider.Version) error {
	return ChangedRelease(a, v, "its signed SHA256SUMS is not the one stored with this version")
}

// ChangedRelease is the alarm for a release that differs from what the mirror stored.
func ChangedRelease(a provider.Address, v provider.Version, how string) error {
	return report.Errorf(report.Alarm,
		fmt.Sprintf("ask the publisher why. To keep the stored bytes give the provider `exclude: [%q]` and take it out of `versions` (prune then spares it only within `keep`, or through `lock_files`); to take the new ones run `mirrorform prune --forget %s@%s`", v, a, v),
		"the release has changed: %s", how)
}
