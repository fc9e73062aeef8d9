package mirror

import (
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/report"
)

// LockHashes returns what a complete lock file holds for the release, sorted:
// the h1: of each package and a zh: for each line of the signed sums.
func (r Release) LockHashes() []hashing.Hash {
	var hashes []hashing.Hash
	for _, pkg := range r.Packages {
		hashes = append(hashes, pkg.Hashes()...)
	}
	if r.Evidence != nil {
		sums, _ := r.Evidence.Lines() // Check reports sums that do not parse
		hashes = append(hashes, sums.Hashes()...)
	}
	hashes = slices.DeleteFunc(hashes, func(h hashing.Hash) bool { return !h.IsH1() && !isZH(h) })
	slices.Sort(hashes)
	return slices.Compact(hashes)
}

// AgreesWith returns an alarm if a lock file's hashes describe other bytes than
// the release's. A lock file does not say which hash is for which platform, and
// may be incomplete, so two things count: no hash in common at all; or a zh:
// that the release lacks together with a package that the lock lacks.
func (r Release) AgreesWith(locked []hashing.Hash) error {
	ours := r.LockHashes()
	both := func(scheme func(hashing.Hash) bool) bool {
		return slices.ContainsFunc(ours, scheme) && slices.ContainsFunc(locked, scheme)
	}
	if !both(isZH) && !both(hashing.Hash.IsH1) {
		return nil
	}
	const remedy = "find out which is right; if it is the mirror, delete this provider's block from the lock file and lock again"
	isLocked := func(h hashing.Hash) bool { return slices.Contains(locked, h) }
	if !slices.ContainsFunc(ours, isLocked) {
		if both(isZH) {
			return report.Errorf(report.Alarm, remedy, "none of the lock file's hashes is one of this release")
		}
		return report.Errorf(report.Alarm, "mirror the platform that the lock file was made on, if it is missing; otherwise "+remedy,
			"none of the lock file's hashes is one of the mirrored packages %v", r.Platforms())
	}
	if !both(isZH) || !slices.ContainsFunc(locked, func(h hashing.Hash) bool { return isZH(h) && !slices.Contains(ours, h) }) {
		return nil
	}
	for _, p := range r.Platforms() {
		if hashes := r.Packages[p].Hashes(); slices.ContainsFunc(hashes, isZH) && !slices.ContainsFunc(hashes, isLocked) {
			return report.Errorf(report.Alarm, remedy, "the lock file has zh: hashes that this release lacks, and none for the mirrored %s package", p)
		}
	}
	return nil
}

func isZH(h hashing.Hash) bool {
	_, ok := h.Digest()
	return ok
}
