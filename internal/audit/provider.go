package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// survey is the first pass over one provider.
type survey struct {
	run *auditor
	report.Collector
	*mirror.Inspection
	address provider.Address
	// indexed is what index.json lists; nil if it is missing or unreadable.
	indexed map[provider.Version]bool
	// lagging is set if the index was not made from the present record.
	lagging bool
	// reference is the provider in Against; nil without one, or if it cannot be read.
	reference *mirror.Record

	mu      sync.Mutex
	items   []*item
	counts  Counts
	lacking report.Problems
}

// auditProvider surveys a provider, again if what looked wrong may have been
// another run at work, and hands its packages on.
func (r *auditor) auditProvider(ctx context.Context, a provider.Address) {
	const attempts = 3
	var s *survey
	for range attempts {
		inspection, err := r.mirror.Inspect(ctx, a)
		if err != nil {
			r.fail(ctx, err, report.Problem{Provider: a})
			return
		}
		s = &survey{run: r, Inspection: inspection, address: a}
		if s.look(ctx); s.Problems().ExitCode() == 0 || !s.Outdated(ctx) {
			break
		}
	}
	if ctx.Err() != nil {
		return
	}
	r.Add(s.Problems()...)
	r.mu.Lock()
	r.counts.add(s.counts)
	r.lacking = append(r.lacking, s.lacking...)
	var small []*item
	for _, it := range s.items {
		if r.Quick || it.sized && it.size < smallZip {
			small = append(small, it)
		} else {
			r.queue = append(r.queue, it)
		}
	}
	if r.Upstream != nil {
		r.foreign[a] = slices.DeleteFunc(slices.Clone(s.items), func(it *item) bool { return it.recorded != nil })
	}
	r.mu.Unlock()
	parallel.Do(smallAtOnce, small, func(it *item) { r.examine(ctx, it) })
}

func (s *survey) look(ctx context.Context) {
	s.readReference(ctx)
	s.checkIndex(ctx)
	versions := slices.AppendSeq(slices.Collect(maps.Keys(s.Record.Releases)), maps.Keys(s.indexed))
	slices.SortFunc(versions, provider.NewestFirst)
	parallel.Do(transfer.Versions, slices.Compact(versions), func(v provider.Version) { s.checkVersion(ctx, v) })
	s.checkLoose()
	s.checkDownloads()

	byVersion := map[provider.Version][]*item{}
	for _, it := range s.items {
		byVersion[it.version] = append(byVersion[it.version], it)
	}
	parallel.Do(transfer.Versions, slices.Collect(maps.Keys(byVersion)), func(v provider.Version) {
		s.bindToSums(ctx, v, byVersion[v])
		s.bindToReference(ctx, v, byVersion[v])
	})
	s.findLacking(byVersion)
	s.checkRoot()
	s.tally(len(byVersion))
}

// checkRoot compares the root list, and the providers that were asked for, with what is there.
func (s *survey) checkRoot() {
	root, empty := s.run.root, len(s.items) == 0 && s.Problems().ExitCode() == 0
	_, listed := slices.BinarySearchFunc(root.Providers, s.address, provider.Address.Compare)
	switch {
	case s.Recorded && root.Format == 0:
		s.Add(report.Problem{Severity: report.Alarm, Message: "the root " + mirror.RecordName + " is missing or unreadable", Remedy: s.run.repair()})
	case s.Recorded && !listed:
		s.add(report.Alarm, subject{}, s.run.repair(), "the root %s does not name this provider", mirror.RecordName)
	case empty && slices.Contains(s.run.Expected, s.address):
		s.add(report.Failure, subject{}, "run "+s.run.command("sync")+", or leave the provider out with --only", "there is no package of this provider")
	case empty && listed && !s.Recorded:
		s.add(report.Warning, subject{}, "run "+s.run.command("sync")+" if the provider is wanted; otherwise take it out of that list",
			"the root %s names this provider, but there is nothing of it: its first sync did not finish, or its folder was deleted", mirror.RecordName)
	}
}

func (s *survey) tally(versions int) {
	s.counts.Providers, s.counts.Versions, s.counts.Retired = min(versions, 1), versions, len(s.Record.Versions(mirror.Retired))
	away := 0
	for _, it := range s.items {
		s.counts.Packages++
		if it.signed {
			s.counts.Signed++
		} else {
			s.counts.Unsigned++
		}
		switch {
		case it.dir != "":
			s.counts.Unpacked++
		case it.recorded == nil:
			s.counts.Adopted++
		}
		if s.run.isElsewhere(it) || it.isSpare() {
			away++
		}
	}
	if away > 0 {
		s.add(report.Warning, subject{}, "verify this mirror's https:// URL, which follows the links",
			"zips that are linked to at another location were not checked (%d)", away)
	}
}

// subject is a version or a package of the provider. The zero subject is the provider itself.
type subject struct {
	version  provider.Version
	platform provider.Platform
}

func (s subject) of(a provider.Address) report.Problem {
	return report.Problem{Provider: a, Version: s.version, Platform: s.platform}
}

func (s *survey) add(severity report.Severity, about subject, remedy, format string, args ...any) {
	problem := about.of(s.address)
	problem.Severity, problem.Message, problem.Remedy = severity, fmt.Sprintf(format, args...), remedy
	s.Add(problem)
}

func (s *survey) keep(it *item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items = append(s.items, it)
}

// presence is what came of reading a file.
type presence int

const (
	present presence = iota
	missing
	// unknown has been reported.
	unknown
)

// listing returns a file's size in the listing; known is false if that does not cover it.
func (s *survey) listing(key string) (size int64, exists, known bool) {
	size, exists = s.Sizes[key]
	return size, exists, exists || s.Sizes != nil && strings.HasPrefix(key, s.address.String()+"/")
}

// read fetches a small file, with no request for one that the listing lacks.
func (s *survey) read(ctx context.Context, key string) ([]byte, presence) {
	if _, exists, known := s.listing(key); known && !exists {
		return nil, missing
	}
	data, _, err := s.run.mirror.ReadFile(ctx, key)
	switch {
	case errors.Is(err, mirror.ErrNotFound):
		return nil, missing
	case err != nil:
		s.Add(report.From(err, report.Problem{Provider: s.address, Remedy: tryAgain}))
		return nil, unknown
	}
	return data, present
}

// name is a key as messages give it.
func (s *survey) name(key string) string { return strings.TrimPrefix(key, s.address.String()+"/") }
