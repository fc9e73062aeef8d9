package audit

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/internal/tree"
)

// item is one package, with all that the first pass says it must be.
type item struct {
	address provider.Address
	subject
	// A zip has a key, or a link from its VERSION.json, or both. An unpacked package has a dir.
	key, link, dir string
	size           int64
	// sized is set if the listing told of the zip, and broken if that was enough to condemn it.
	sized, broken bool

	// recorded is nil for another tool's package. That may have hashes that are
	// listed now, hashes that were listed when it was adopted, and a digest from sums.
	recorded        *mirror.Package
	listed, adopted []hashing.Hash
	digest          hashing.Digest
	// reference is the same package in Against.
	reference *mirror.Package

	retired, signed, trusted bool
}

// isElsewhere reports whether checking a zip would mean leaving the store.
func (r *auditor) isElsewhere(it *item) bool { return it.dir == "" && it.key == "" && r.site == nil }

// isSpare reports whether a zip is a copy of one that network clients get elsewhere.
func (it *item) isSpare() bool {
	return it.key != "" && it.recorded != nil && it.recorded.BaseURL != ""
}

// examine is the second pass over one package.
func (r *auditor) examine(ctx context.Context, it *item) {
	var err error
	read := !r.Quick && !r.isElsewhere(it)
	switch {
	case it.broken || ctx.Err() != nil:
		return
	case it.dir != "":
		err = r.checkUnpacked(ctx, it)
	case read:
		err = r.readZip(ctx, it)
	default:
		err = r.peekAtZip(ctx, it)
	}
	if err != nil {
		r.fail(ctx, err, it.of(it.address))
	} else if read && it.trusted && !it.broken && !it.isSpare() {
		r.count(Counts{Verified: 1})
	}
}

// open opens a zip and checks its size. Unless whole is set its bytes will not be read.
func (r *auditor) open(ctx context.Context, it *item, whole bool) (object *mirror.Object, err error) {
	if r.site != nil {
		object, err = r.site.Follow(ctx, mirror.Key(it.address, mirror.VersionName(it.version)), it.link, whole)
	} else {
		object, err = r.mirror.Store().Get(ctx, it.key)
	}
	switch {
	case errors.Is(err, mirror.ErrNotFound) && it.sized:
		return nil, report.Errorf(report.Failure, "verify again once any prune has ended", "%s went away during the audit", it.file())
	case errors.Is(err, mirror.ErrNotFound):
		return nil, r.checkSize(it, 0, false)
	case err != nil:
		return nil, err
	}
	if err := r.checkSize(it, object.Size, true); err != nil {
		_ = object.Body.Close() // it was only read
		return nil, err
	}
	return object, nil
}

// checkSize judges a zip by its size, which is negative if not known.
func (r *auditor) checkSize(it *item, size int64, exists bool) error {
	switch {
	case !exists && it.retired:
		return report.Errorf(report.Warning, r.remedy(it), "%s of this retired version is missing", it.file())
	case !exists:
		return report.Errorf(report.Alarm, r.remedy(it), "%s is missing", it.file())
	case size >= 0 && it.recorded != nil && size != it.recorded.Size:
		return report.Errorf(report.Alarm, r.remedy(it), "%s has %d bytes instead of the recorded %d", it.file(), size, it.recorded.Size)
	case size == 0:
		return report.Errorf(report.Alarm, r.remedy(it), "%s is empty", it.file())
	}
	return nil
}

// remedy says how to get a zip's right bytes back.
func (r *auditor) remedy(it *item) string {
	switch {
	case it.isSpare():
		return "delete it; network clients get this zip from " + shown(it.recorded.BaseURL)
	case it.recorded != nil && it.recorded.BaseURL != "":
		return "verify and repair the mirror at " + shown(it.recorded.BaseURL)
	case it.retired:
		return r.withdraw(it.address, it.version)
	case it.recorded == nil:
		return r.restore()
	}
	return r.repair()
}

// peekAtZip checks what can be checked without a zip's bytes.
func (r *auditor) peekAtZip(ctx context.Context, it *item) error {
	if !it.sized && !r.isElsewhere(it) {
		object, err := r.open(ctx, it, false)
		if err != nil {
			return err
		}
		_ = object.Body.Close() // it was not even read
	}
	if it.recorded != nil {
		return r.compareZip(ctx, it, it.recorded.Hashes())
	}
	if it.digest.IsZero() {
		return r.compareZip(ctx, it, it.listed)
	}
	if signed := []hashing.Hash{it.digest.ZH()}; contradict(signed, it.listed) {
		return report.Errorf(report.Alarm, r.restore(), "%s and %s give different SHA-256s for this package", mirror.VersionName(it.version), it.address.SumsName(it.version))
	}
	return r.compareZip(ctx, it, append(slices.Clone(it.listed), it.digest.ZH()))
}

// readZip hashes and inflates a zip, once, where it is if it is local.
func (r *auditor) readZip(ctx context.Context, it *item) error {
	origin := transfer.Origin{Open: func(ctx context.Context) (*mirror.Object, error) { return r.open(ctx, it, true) }}
	how, done := r.fetching(it)
	defer done()
	blob, err := transfer.Fetch(ctx, origin, how)
	if errors.Is(err, spool.ErrTooLarge) {
		return report.Errorf(report.Alarm, r.remedy(it), "%s: %v", it.file(), err)
	} else if err != nil {
		return err
	}
	_ = blob.Close() // it was only read
	r.count(Counts{BytesRead: blob.Content.Size})
	got := mirror.NewPackage(blob.Content.Size, blob.Content.Digest, blob.Contents)
	if err := r.judgeZip(it, blob, got); err != nil {
		return err
	}
	it.digest = got.SHA256
	return r.compareZip(ctx, it, got.Hashes())
}

func (r *auditor) fetching(it *item) (how transfer.Fetching, done func()) {
	how = transfer.Fetching{Scratch: r.scratch, InPlace: true, Inflate: true}
	if r.Progress == nil {
		return how, func() {}
	}
	meter := r.Progress.Start(fmt.Sprintf("%s/%s %s %s", it.address.Namespace, it.address.Type, it.version, it.platform))
	how.Watch = meter
	return how, func() { meter.Done("") }
}

func (r *auditor) judgeZip(it *item, blob transfer.Blob, got mirror.Package) error {
	remedy, want := r.remedy(it), it.recorded
	alarm := func(format string, args ...any) error {
		return report.Errorf(report.Alarm, remedy, "%s %s", it.file(), fmt.Sprintf(format, args...))
	}
	switch {
	case want != nil && got.SHA256 != want.SHA256:
		return alarm("has the SHA-256 %s instead of the recorded %s", got.SHA256, want.SHA256)
	case want != nil:
		// These are the recorded bytes, so any fault from here on is the record's.
		remedy = r.withdraw(it.address, it.version)
	case !it.digest.IsZero() && got.SHA256 != it.digest:
		return alarm("has the SHA-256 %s, and %s gives %s", got.SHA256, it.address.SumsName(it.version), it.digest)
	}
	_, runnable := tree.Executable(it.address, blob.Contents.Files)
	accepted := slices.ContainsFunc(got.ListedHashes(), func(h hashing.Hash) bool { return slices.Contains(it.listed, h) })
	switch {
	case blob.Unusable != nil:
		return alarm("is an %v", blob.Unusable)
	case want != nil && (got.H1 != want.H1 || got.ZipH1 != want.ZipH1):
		return alarm("hashes to %v, and the record says %v, which would go into lock files", got.Hashes(), want.Hashes())
	case len(it.listed) > 0 && (!got.Fits(it.listed) || !accepted):
		return alarm("hashes to %v, and %s lists %.400s", got.ListedHashes(), mirror.VersionName(it.version), fmt.Sprint(it.listed))
	case contradict(got.Hashes(), it.adopted):
		return alarm("hashes to %v, and had %v when it was adopted", got.ListedHashes(), it.adopted)
	case !runnable:
		return alarm("has no provider executable, a top-level file named %s", it.address.ExecutableName())
	}
	return nil
}

// file names a zip in messages.
func (it *item) file() string {
	if it.key == "" {
		return shown(it.link)
	}
	return path.Base(it.key)
}

// shown is a link without what may be a credential.
func shown(link string) string {
	u, err := url.Parse(link)
	if err != nil || link == "" {
		return "an invalid URL"
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return fmt.Sprintf("%.200s", u)
}
