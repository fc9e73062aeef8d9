package audit

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// checkIndex reads index.json, and checks it and the other files that span releases.
func (s *survey) checkIndex(ctx context.Context) {
	key := mirror.Key(s.address, mirror.IndexName)
	data, state := s.read(ctx, key)
	remedy := s.run.repair()
	if !s.Recorded {
		remedy = "restore that file, or run the tool that made this mirror again"
	}
	switch versions, revision, err := mirror.ClientIndex(data); {
	case state == unknown:
	case state == missing:
		s.checkMissingIndex(remedy)
	case err != nil:
		s.add(report.Alarm, subject{}, remedy, "clients cannot read %s: %v", mirror.IndexName, err)
	default:
		s.indexed = map[provider.Version]bool{}
		for _, v := range versions {
			s.indexed[v] = true
		}
		s.lagging = s.Recorded && revision != s.Revision()
		if revision != "" && !s.Recorded {
			s.add(report.Alarm, subject{}, "restore that file or, to adopt the listed versions, "+s.run.repair(),
				"%s is missing, and with it the record of what was verified", mirror.RecordName)
		}
	}
	for _, file := range s.ProviderFiles() {
		isIndex := path.Base(file.Key) == mirror.IndexName
		if isIndex {
			// Its other spellings have only to agree with it.
			file.Render = func() []byte { return data }
		}
		if !isIndex || file.Key != key && s.indexed != nil {
			s.checkBytes(ctx, file, subject{})
		}
	}
}

// checkMissingIndex lets a folder of zips be just that.
func (s *survey) checkMissingIndex(remedy string) {
	needed := len(s.Record.Versions(mirror.Listed)) > 0
	for key := range s.Sizes {
		name := s.name(key)
		if v, err := provider.ParseVersion(name[:len(name)-len(path.Ext(name))]); err == nil && name == mirror.VersionName(v) && !s.Recorded {
			needed = true
		}
	}
	if needed {
		s.add(report.Alarm, subject{}, remedy, "%s is missing, so network clients find no version", mirror.IndexName)
	}
}

// checkBytes checks a derived file that has only one right form.
func (s *survey) checkBytes(ctx context.Context, file mirror.File, about subject) {
	switch data, state := s.read(ctx, file.Key); {
	case state == missing:
		s.reportBehind(about, "%s is missing", s.name(file.Key))
	case state == unknown || bytes.Equal(data, file.Render()):
	case about == subject{} && !mirror.IsImmutable(file.Key):
		s.reportBehind(about, "%s differs from the record", s.name(file.Key))
	default:
		s.add(report.Alarm, about, s.run.repair(), "%s differs from the record", s.name(file.Key))
	}
}

// reportBehind reports that a derived file lacks something of the record's. That
// is damage, unless the index, which is written last, is from an earlier record.
func (s *survey) reportBehind(about subject, format string, args ...any) {
	if !s.lagging {
		s.add(report.Alarm, about, s.run.repair(), format, args...)
		return
	}
	cause := "a run is under way or was stopped"
	if s.run.site != nil {
		cause = "a CDN serves old copies, or " + cause
	}
	s.add(report.Failure, about, "verify again in a minute; if it stays, "+s.run.repair(), "%s: %s", fmt.Sprintf(format, args...), cause)
}

// checkListing compares what the index and the record say of one version.
func (s *survey) checkListing(v provider.Version) {
	about, state, indexed := subject{version: v}, s.Record.Releases[v].State, s.indexed[v]
	switch {
	case s.indexed == nil || s.isStale(v):
	case state == mirror.Listed && !indexed:
		s.reportBehind(about, "%s hides this version, which the record lists", mirror.IndexName)
	case state == mirror.Retired && indexed:
		s.add(report.Warning, about, s.run.repair(), "%s still lists this retired version", mirror.IndexName)
	case indexed && slices.Contains([]mirror.State{mirror.Deleting, mirror.Deleted}, state):
		s.add(report.Alarm, about, s.run.repair(), "%s lists this version, which was pruned", mirror.IndexName)
	}
	if state == mirror.Deleting {
		s.add(report.Warning, about, "run "+s.run.command("prune"), "a prune has not finished deleting this version")
	}
}
