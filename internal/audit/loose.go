package audit

import (
	"path"
	"path/filepath"
	"strings"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/tree"
)

// checkLoose finds the packages that a filesystem client sees, since it goes by
// names alone, and that no document or record has led to.
func (s *survey) checkLoose() {
	claimed := make(map[string]bool, len(s.items))
	for _, it := range s.items {
		claimed[it.key] = true
	}
	for _, it := range s.visible() {
		_, pending := s.Record.Pending[s.name(it.key)]
		switch {
		case it.dir == "" && claimed[it.key]:
		case pending:
			s.counts.Leftovers++
			s.add(report.Warning, it.subject, "run "+s.run.command("sync")+" if it is wanted; otherwise prune deletes it",
				"%s is left over from a sync or prune that has not finished", s.name(it.key))
		case s.Recorded:
			s.reportUnrecorded(it)
		case it.dir != "":
			s.keep(it)
		default:
			if s.indexed != nil {
				s.add(report.Warning, it.subject, "delete it, or run the tool that made this mirror again",
					"no JSON document lists %s, so only filesystem clients see it", s.name(it.key))
			}
			s.keepZip(it)
		}
	}
}

// checkDownloads finds registry documents for packages that the record lacks.
// Clients ask for their platform's whether or not any list names it.
func (s *survey) checkDownloads() {
	for key := range s.Sizes {
		version, platform, isDownload := strings.Cut(s.name(key), "/download/")
		if !isDownload {
			continue
		}
		v, _ := provider.ParseVersion(version)
		p, err := provider.ParsePlatform(strings.Replace(platform, "/", "_", 1))
		release := s.Record.Releases[v]
		if _, recorded := release.Packages[p]; err == nil && release.Stored() && !recorded {
			s.add(report.Alarm, subject{v, p}, deleteIt, "%s offers registry clients a package that is not in the record", s.name(key))
		}
	}
}

func (s *survey) reportUnrecorded(it *item) {
	switch {
	case it.dir != "":
		s.add(report.Alarm, it.subject, deleteIt, "the folder %s is not in the record, and a filesystem client would install it unchecked", it.dir)
	case s.run.dir != "":
		s.add(report.Alarm, it.subject, deleteIt, "%s is not in the record, and a filesystem client would install it unchecked", s.name(it.key))
	default:
		s.counts.Leftovers++
		s.add(report.Warning, it.subject, deleteIt, "%s is not in the record; a client would install it unchecked from a copy of this mirror in a folder", s.name(it.key))
	}
}

// visible returns all that is named like a package.
func (s *survey) visible() (items []*item) {
	if s.run.dir == "" {
		for key := range s.Sizes {
			if v, p, ok := s.address.ParseArchiveName(path.Base(key)); ok && path.Dir(key) == s.address.String() {
				items = append(items, &item{address: s.address, subject: subject{v, p}, key: key})
			}
		}
		return items
	}
	found, err := tree.Scan(s.address, s.run.folders[s.address])
	if err != nil {
		s.Add(report.From(err, report.Problem{Provider: s.address, Remedy: tryAgain}))
	}
	for _, link := range found.Dangling {
		s.add(report.Alarm, subject{link.Version, link.Platform}, "delete the link and run init again",
			"%s is a link to a folder that is gone, as after clearing a plugin cache", link.Path)
	}
	for _, pkg := range found.Packages {
		it := &item{address: s.address, subject: subject{pkg.Version, pkg.Platform}}
		if pkg.Unpacked {
			it.dir = pkg.Path
		} else {
			inside, _ := filepath.Rel(s.run.dir, pkg.Path) // it was found below
			it.key = filepath.ToSlash(inside)
		}
		items = append(items, it)
	}
	return items
}
