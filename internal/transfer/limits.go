package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/pageshost"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// measure reads a target's settings, and returns the room on its Pages host if it has one.
func measure(ctx context.Context, m *mirror.Mirror) (*pageshost.Room, error) {
	settings, err := m.Settings(ctx)
	host := pageshost.Named(settings.PagesHost)
	if err != nil || host.Name == "" {
		return nil, err
	}
	entries, err := m.Store().List(ctx, "", mirror.Children)
	sizes := map[string]int64{}
	for ; err == nil && len(entries) > 0; entries = entries[1:] {
		switch entry := entries[0]; {
		case !entry.IsDir:
			sizes[entry.Key] = entry.Size
		case !strings.HasPrefix(entry.Key, "."): // such as .git, which is not served
			var below []mirror.Entry
			below, err = m.Store().List(ctx, entry.Key, mirror.Descendants)
			entries = append(entries, below...)
		}
	}
	if errors.Is(err, mirror.ErrCannotList) {
		return nil, report.Errorf(report.Failure, "take `pages` off this target", "it cannot be listed, so the limits of %s cannot be checked", host.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("measuring the site: %w", err)
	}
	return host.Room(m.Location(), settings.ArchiveBaseURL != "", sizes), nil
}

// fits takes room for a package and for the documents that come with it. If there
// is none the leg ends, and Finish reports it. A size of 0 is unknown.
func (s *supply) fits(l *leg, size int64) bool {
	if l.target.room == nil {
		return true
	}
	files := l.Footprint(s.plan.Version, s.platform, s.release.Evidence)
	if l.HoldsArchives() {
		files[mirror.ArchiveKey(s.address, s.plan.Version, s.platform)] = size
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.failed = l.failed || !l.target.room.Take(s.name(), files)
	return !l.failed
}

// settleRoom gives back the room of a leg that has failed.
func (d *delivery) settleRoom(l *leg) {
	if l.failed {
		l.target.room.GiveBack(d.name())
	}
}

func (d *delivery) name() string {
	return provider.Ref{Address: d.address, Version: d.plan.Version}.String()
}

// sizeAt returns the size of an origin's zip if opening it tells, and else 0.
func sizeAt(ctx context.Context, origin Origin) int64 {
	if origin.Open == nil {
		return 0
	}
	object, err := origin.Open(ctx)
	if err != nil {
		return 0
	}
	defer object.Body.Close()
	return max(object.Size, 0)
}

// Rehearse does the work as a dry run on the targets that have limits, and leaves
// out of this run those that lack room for all of it. Call it before any work.
func (r *Run) Rehearse(ctx context.Context, work func(*Run)) {
	rehearsal := newRun(r.options)
	rehearsal.options.DryRun = true
	rehearsal.options.CheckURL = func(context.Context, string, int64) error { return nil }
	for _, t := range r.targets {
		if t.room != nil {
			rehearsal.targets = append(rehearsal.targets, &target{Mirror: t.Mirror, room: t.room.Clone()})
		}
	}
	if len(rehearsal.targets) == 0 {
		return
	}
	work(rehearsal)
	for _, tried := range rehearsal.targets {
		if !tried.room.Refused() || ctx.Err() != nil {
			continue
		}
		for _, problem := range tried.room.Problems() {
			if problem.Severity == report.Failure {
				problem.Message += "; nothing is published here"
				r.Add(problem)
			}
		}
		r.targets = slices.DeleteFunc(r.targets, func(t *target) bool { return t.Mirror == tried.Mirror })
	}
}
