package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
)

// supply is one package on its way into the targets that need it.
type supply struct {
	*delivery
	platform provider.Platform
	want     Package
	// waiting are the legs that need the bytes, and whether each replaces a file.
	waiting map[*leg]bool
}

func (d *delivery) supply(ctx context.Context, p provider.Platform) {
	s := &supply{delivery: d, platform: p, want: d.wanted(p), waiting: map[*leg]bool{}}
	var withCopy []*leg
	d.mu.Lock()
	for _, l := range d.legs {
		if l.failed || !slices.Contains(l.platforms, p) {
			continue
		}
		switch holding := l.Holding(d.plan.Version, p); {
		case holding == mirror.Misplaced && !l.HoldsArchives() && !slices.Contains(d.plan.New, p):
			s.pointElsewhere(l)
		case holding == mirror.Lacking || !l.HoldsArchives():
			s.waiting[l] = false
		// With no hash to go by, a file that we did not record can only be compared with the source's bytes.
		case holding == mirror.Stray && s.want.SHA256.IsZero(), holding == mirror.Unchecked && !s.want.described():
			s.waiting[l] = d.run.options.Repair
		default:
			withCopy = append(withCopy, l)
		}
	}
	d.mu.Unlock()
	if d.run.options.DryRun {
		s.rehearse(ctx, withCopy)
		return
	}
	select {
	case d.run.slots <- struct{}{}:
		defer func() { <-d.run.slots }()
	case <-ctx.Done():
		return
	}
	for _, l := range withCopy {
		s.tryOwnCopy(ctx, l)
	}
	if len(s.waiting) > 0 {
		s.tryOrigins(ctx)
	}
}

// wanted adds to the release's package what the targets know of it.
func (d *delivery) wanted(p provider.Platform) Package {
	want := d.release.Packages[p]
	want.Claims = slices.Clone(want.Claims)
	for _, pl := range d.places {
		release := pl.Record().Releases[d.plan.Version]
		recorded, ok := release.Packages[p]
		switch {
		case !ok && want.SHA256.IsZero():
			want.Claims = append(want.Claims, release.Tombstones[p])
		case !ok || recorded.Adopted != nil:
		case want.SHA256.IsZero():
			want.SHA256, want.Known = recorded.SHA256, &recorded
		case want.SHA256 == recorded.SHA256 && !d.run.options.Repair:
			want.Known = cmp.Or(want.Known, &recorded)
		}
	}
	return want
}

// tryOwnCopy checks the file that a target already has, before any source is asked.
func (s *supply) tryOwnCopy(ctx context.Context, l *leg) {
	v, p := s.plan.Version, s.platform
	was, recorded := l.was.Packages[p]
	ours := recorded && was.Adopted == nil
	if ours && was.SHA256 != s.want.SHA256 {
		s.abandon(ctx, l, mirror.ChangedPackage(s.address, v, p))
		return
	}
	key, local := mirror.PackageKey(s.address, v, p, was)
	if !local {
		s.waiting[l] = false
		return
	}
	origin := FromStore(l.target.Store(), key)
	origin.Kind = "adopted"
	if was.Adopted != nil {
		origin.Claims = was.Adopted.Hashes
	}
	if first := s.want.firstOrigin(); first != nil && s.want.SHA256.IsZero() {
		s.want.Claims = append(s.want.Claims, first.Claims)
	}
	inPlace := key == mirror.ArchiveKey(s.address, v, p)
	err := s.obtain(ctx, origin, nil, func(blob Blob, pkg mirror.Package) {
		if inPlace {
			s.note(l, pkg, !ours || pkg.Signed && !was.Signed || was.BaseURL != "")
		} else {
			s.waiting[l] = false
		}
		s.store(ctx, blob, pkg)
	})
	wrong := report.IsAlarm(err) || errors.Is(err, hashing.ErrBadArchive)
	switch {
	case err == nil:
	case errors.Is(err, mirror.ErrNotFound):
		s.waiting[l] = false
	case wrong && (ours || s.run.options.Repair):
		s.waiting[l] = inPlace
	case wrong:
		s.abandon(ctx, l, mirror.InTheWay(key, err))
	default:
		s.abandon(ctx, l, err)
	}
}

// tryOrigins takes the package from the first origin with the right bytes.
func (s *supply) tryOrigins(ctx context.Context) {
	about := s.about(s.platform)
	for _, origin := range s.want.Origins {
		err := s.obtain(ctx, origin, about.Answers, func(blob Blob, pkg mirror.Package) {
			s.run.moved.Add(pkg.Size)
			s.store(ctx, blob, pkg)
		})
		if err == nil && about.Severity == report.Alarm {
			about.Message = "a source has wrong bytes; the right ones came from " + origin.Name
			about.Remedy = "replace the file in that source, or leave this provider out of it with `exclude`"
			s.run.Add(about)
		}
		if err == nil {
			return
		}
		if _, ours := errors.AsType[spool.DiskError](err); ours {
			for l := range s.waiting {
				s.abandon(ctx, l, err)
			}
			return
		}
		if report.IsAlarm(err) || s.want.Promised && errors.Is(err, mirror.ErrNotFound) {
			about.Severity = report.Alarm
		}
		about.Answers = append(about.Answers, report.Answer{Source: origin.Name, Said: err.Error()})
	}
	s.giveUp(ctx, about)
}

func (s *supply) giveUp(ctx context.Context, about report.Problem) {
	about.Message = "no source delivered this package"
	s.mu.Lock()
	defer s.mu.Unlock()
	for l := range s.waiting {
		l.partial = true
		if was, recorded := l.was.Packages[s.platform]; was.BaseURL != "" && l.HoldsArchives() {
			about.Location, about.Message = l.target.Location(), "no source has this zip, so clients still get it from "+was.BaseURL
			about.Remedy = "add that URL to `sources` as a network_mirror, or set it as archive_base_url again"
		} else if recorded && was.Adopted == nil {
			about.Severity, about.Location = report.Alarm, l.target.Location()
			about.Message = "the stored zip is missing or damaged, and no source has the recorded bytes"
			about.Remedy = fmt.Sprintf("add a source that has them, or withdraw the version with `mirrorform prune --forget %s@%s`", s.address, s.plan.Version)
		}
		s.broken = s.broken || l.was.State != mirror.Listed
	}
	if about.Severity = cmp.Or(about.Severity, report.Failure); ctx.Err() == nil {
		s.run.Add(about)
	}
}

// obtain fetches and checks an origin's bytes and, if they are right, calls use.
func (s *supply) obtain(ctx context.Context, origin Origin, passed []report.Answer, use func(Blob, mirror.Package)) error {
	if origin.Refusal != nil {
		return origin.Refusal
	}
	scratch, staging := s.run.scratch()
	how := Fetching{Scratch: scratch, InPlace: !staging || len(s.waiting) == 0, Inflate: s.want.Known == nil}
	source := ""
	if progress := s.run.options.Progress; progress != nil {
		meter := progress.Start(fmt.Sprintf("%s/%s %s %s", s.address.Namespace, s.address.Type, s.plan.Version, s.platform))
		how.Watch = meter
		defer func() { meter.Done(source) }()
	}
	blob, err := Fetch(ctx, origin, how)
	if err != nil {
		return err
	}
	defer blob.Close()
	pkg, err := s.want.Check(s.address, blob, origin.Claims)
	if err != nil {
		return err
	}
	pkg.Source, source = origin.Kind, origin.Name
	s.mu.Lock()
	s.supplied[s.platform] = Supplied{
		Platform: s.platform, Source: origin.Name, Signed: pkg.Signed, Size: pkg.Size, H1: pkg.H1, ZH: pkg.SHA256.ZH(), Passed: passed,
	}
	s.mu.Unlock()
	use(blob, pkg)
	return nil
}

// store puts verified bytes into every target that waits for them.
func (s *supply) store(ctx context.Context, blob Blob, pkg mirror.Package) {
	legs := slices.DeleteFunc(slices.Clone(s.legs), func(l *leg) bool {
		_, waits := s.waiting[l]
		return !waits
	})
	parallel.Do(Providers, legs, func(l *leg) {
		err := l.Admits(s.plan.Version, s.addition(map[provider.Platform]mirror.Package{s.platform: pkg}))
		if err == nil && s.fits(l, pkg.Size) && l.HoldsArchives() {
			err = l.upload.Put(ctx, s.platform, blob.Content, s.waiting[l])
		}
		if err != nil {
			s.abandon(ctx, l, err)
		}
		s.note(l, pkg, true)
	})
	clear(s.waiting)
}

func (s *supply) note(l *leg, pkg mirror.Package, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.packages[s.platform] = pkg
	if changed {
		l.changed = append(l.changed, s.platform)
	}
}

// rehearse notes where the package would come from.
func (s *supply) rehearse(ctx context.Context, withCopy []*leg) {
	planned := Supplied{Platform: s.platform, Signed: s.want.Signed}
	if !s.want.SHA256.IsZero() {
		planned.ZH = s.want.SHA256.ZH()
	}
	for _, l := range withCopy {
		switch l.Holding(s.plan.Version, s.platform) {
		case mirror.Damaged, mirror.Misplaced:
			s.waiting[l] = true
		default:
			planned.Source = l.target.Location()
			s.note(l, mirror.Package{Signed: s.want.Signed}, slices.Contains(s.plan.New, s.platform))
		}
	}
	about := s.about(s.platform)
	for _, origin := range s.want.Origins {
		if len(s.waiting) == 0 {
			break
		}
		if origin.Refusal != nil {
			if report.IsAlarm(origin.Refusal) {
				about.Severity = report.Alarm
			}
			about.Answers = append(about.Answers, report.Answer{Source: origin.Name, Said: origin.Refusal.Error()})
			continue
		}
		planned.Source, planned.Size, planned.Passed = origin.Name, origin.Size, about.Answers
		for l := range s.waiting {
			if l.target.room != nil {
				planned.Size = cmp.Or(planned.Size, sizeAt(ctx, origin))
				s.fits(l, planned.Size)
			}
			s.note(l, mirror.Package{Signed: s.want.Signed, Size: planned.Size}, true)
		}
		clear(s.waiting)
	}
	if len(s.waiting) > 0 {
		s.giveUp(ctx, about)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if planned.Source != "" {
		s.supplied[s.platform] = planned
	}
}
