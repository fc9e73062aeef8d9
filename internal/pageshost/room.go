package pageshost

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/mirrorform/mirrorform/internal/report"
)

// limit is one of a host's limits.
type limit int

const (
	fileSize limit = iota
	siteSize
	fileCount
	limits
)

// Room keeps a site within its host's limits while a run adds to it. It is safe
// for concurrent use. GiveBack and Problems accept a nil Room.
type Room struct {
	host     Host
	location string
	// zipsElsewhere is set for a site that has an archive_base_url already.
	zipsElsewhere bool
	// leftSize and leftCount are the zips that such a site still has. They are to
	// go, so they keep nothing out.
	leftSize  int64
	leftCount int

	mu    sync.Mutex
	sizes map[string]int64
	total int64
	// taken holds the zips that each version has added to sizes.
	taken map[string][]string
	// refused holds, for each limit, the versions that would have passed it, and why.
	refused [limits]map[string]string
}

// Room returns the room that is left in a site with files of these sizes.
func (h Host) Room(location string, zipsElsewhere bool, sizes map[string]int64) *Room {
	r := &Room{host: h, location: location, zipsElsewhere: zipsElsewhere, sizes: sizes, taken: map[string][]string{}}
	for key, size := range sizes {
		if r.total += size; zipsElsewhere && isZip(key) {
			r.leftSize, r.leftCount = r.leftSize+size, r.leftCount+1
		}
	}
	for l := range limits {
		r.refused[l] = map[string]string{}
	}
	return r
}

// Clone returns a room with the same files.
func (r *Room) Clone() *Room {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.host.Room(r.location, r.zipsElsewhere, maps.Clone(r.sizes))
}

// Take adds those of a version's files that the site lacks, if they all fit. If
// not, the version gives back its zips at once, so that others may fit. A size of
// 0 is unknown.
func (r *Room) Take(version string, files map[string]int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(key string, _ int64) bool { return r.sizes[key] > 0 })
	if l, why := r.check(files); l != limits {
		r.refused[l][version] = why
		r.giveBack(version)
		return false
	}
	for key, size := range files {
		r.sizes[key], r.total = size, r.total+size
		if isZip(key) {
			r.taken[version] = append(r.taken[version], key)
		}
	}
	return true
}

// check returns the limit that new files would pass, or limits.
func (r *Room) check(files map[string]int64) (passed limit, why string) {
	total := r.total - r.leftSize
	for _, size := range files {
		if total += size; exceeds(size, r.host.FileSize) {
			return fileSize, ", with a file of " + humanize.IBytes(uint64(size))
		}
	}
	switch {
	case len(files) == 0:
	case exceeds(total, r.host.SiteSize):
		return siteSize, ""
	case exceeds(len(r.sizes)-r.leftCount+len(files), r.host.FileCount):
		return fileCount, ""
	}
	return limits, ""
}

func exceeds[N int | int64](n, limit N) bool { return limit > 0 && n > limit }

func isZip(key string) bool { return strings.HasSuffix(key, ".zip") }

// GiveBack frees the room of the zips of a version that was not stored.
func (r *Room) GiveBack(version string) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.giveBack(version)
}

func (r *Room) giveBack(version string) {
	for _, key := range r.taken[version] {
		r.total -= r.sizes[key]
		delete(r.sizes, key)
	}
	delete(r.taken, version)
}

// Refused reports whether any version did not fit.
func (r *Room) Refused() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.refused[:], func(versions map[string]string) bool { return len(versions) > 0 })
}

// Problems tells once for each limit what it kept out, and what passes it already.
func (r *Room) Problems() report.Problems {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var problems report.Problems
	add := func(severity report.Severity, remedy, format string, args ...any) {
		problems = append(problems, report.Problem{Severity: severity, Location: r.location, Message: fmt.Sprintf(format, args...), Remedy: remedy})
	}
	for l := range limits {
		if versions := slices.Sorted(maps.Keys(r.refused[l])); len(versions) > 0 {
			add(report.Failure, r.remedy(), "%s, which leaves no room for %s, such as %s%s",
				r.host.describe(l), english.Plural(len(versions), "version", ""), versions[0], r.refused[l][versions[0]])
		}
		if excess := r.excess(l); excess != "" {
			add(report.Failure, r.remedy(), "%s, and %s", r.host.describe(l), excess)
		}
	}
	if exceeds(len(r.sizes), r.host.FreeFileCount) && !exceeds(len(r.sizes), r.host.FileCount) {
		add(report.Warning, r.remedy(), "%s takes at most %s files on its free plan, and the site has %s",
			r.host.Name, humanize.Comma(int64(r.host.FreeFileCount)), humanize.Comma(int64(len(r.sizes))))
	}
	if unknown := r.unknownSizes(); unknown > 0 {
		add(report.Warning, "a real run checks each before it stores the version", "the size of %s is not known before the download, so the limits of %s may yet be passed",
			english.Plural(unknown, "zip", ""), r.host.Name)
	}
	return problems
}

func (r *Room) unknownSizes() (count int) {
	for _, keys := range r.taken {
		for _, key := range keys {
			if r.sizes[key] == 0 {
				count++
			}
		}
	}
	return count
}

// excess says how the files that were found in the site pass a limit, or is empty.
func (r *Room) excess(l limit) string {
	switch {
	case l == siteSize && exceeds(r.total, r.host.SiteSize):
		return "this one has " + humanize.Bytes(uint64(r.total))
	case l == fileCount && exceeds(len(r.sizes), r.host.FileCount):
		return "this site has " + humanize.Comma(int64(len(r.sizes)))
	case l == fileSize:
		for _, key := range slices.Sorted(maps.Keys(r.sizes)) {
			if exceeds(r.sizes[key], r.host.FileSize) {
				return key + " has " + humanize.IBytes(uint64(r.sizes[key]))
			}
		}
	}
	return ""
}

func (h Host) describe(l limit) string {
	return h.Name + " takes " + [limits]string{
		fileSize:  "no file over " + humanize.IBytes(uint64(h.FileSize)),
		siteSize:  "no site over " + humanize.Bytes(uint64(h.SiteSize)),
		fileCount: "at most " + humanize.Comma(int64(h.FileCount)) + " files",
	}[l]
}

func (r *Room) remedy() string {
	switch {
	case !r.zipsElsewhere:
		return "keep the zips on another host and give this target its URL as archive_base_url, or mirror fewer versions or platforms"
	case r.leftCount == 0:
		return "mirror fewer versions, or take other files out of the site"
	}
	return "once every version has moved to archive_base_url, delete the zips that are left here"
}
