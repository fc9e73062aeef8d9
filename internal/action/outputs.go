package action

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mirrorform/mirrorform/internal/locker"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/publish"
)

// maxPathsOutput is well under the 1 MB that GitHub allows a job's outputs, so
// that a later step can take the value in a variable, which Linux limits to 128 KiB.
const maxPathsOutput = 100_000

type output struct{ name, value string }

// totals are the figures of a run. Those of a part that did not run are zero.
type totals struct {
	changed, dryRun        bool
	added, unchanged, held int
	addedBytes             int64
	delisted, deleted      int
	outdated               int
	errors, warnings       int
}

func (r *Result) totals() (t totals) {
	if s := r.Sync; s != nil {
		t = totals{changed: s.Changed, dryRun: s.DryRun, added: len(s.Added), unchanged: s.Unchanged, held: len(s.Held)}
		for _, added := range s.Added {
			t.addedBytes += added.Size()
		}
	}
	if p := r.Prune; p != nil {
		t.changed = t.changed || p.Changed
		t.delisted = countOf(p.Removed, func(r publish.Removal) bool { return r.Step == publish.Delisted })
		t.deleted = countOf(p.Removed, func(r publish.Removal) bool { return r.Step == publish.Deleted })
	}
	if r.Lock != nil {
		t.outdated = countOf(r.Lock.Files, func(f locker.File) bool { return f.Status != locker.Unchanged })
	}
	t.warnings = countOf(r.Problems, func(p report.Problem) bool { return p.Severity == report.Warning })
	t.errors = len(r.Problems) - t.warnings
	return t
}

func countOf[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}

// changedPaths returns what changed in any target, sorted.
func (r *Result) changedPaths() []string {
	var targets []transfer.Target
	if r.Sync != nil {
		targets = append(targets, r.Sync.Targets...)
	}
	if r.Prune != nil {
		targets = append(targets, r.Prune.Targets...)
	}
	var paths []string
	for _, target := range targets {
		paths = append(paths, target.ChangedPaths...)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func outputsOf(r *Result) []output {
	t, paths := r.totals(), r.changedPaths()
	fit, size := 0, 0
	for _, path := range paths {
		if size += len(path) + 1; size <= maxPathsOutput {
			fit++
		}
	}
	return []output{
		{"changed", strconv.FormatBool(t.changed)},
		{"exit-code", strconv.Itoa(r.ExitCode)},
		{"added", strconv.Itoa(t.added)},
		{"added-bytes", strconv.FormatInt(t.addedBytes, 10)},
		{"unchanged", strconv.Itoa(t.unchanged)},
		{"held", strconv.Itoa(t.held)},
		{"delisted", strconv.Itoa(t.delisted)},
		{"deleted", strconv.Itoa(t.deleted)},
		{"outdated", strconv.Itoa(t.outdated)},
		{"errors", strconv.Itoa(t.errors)},
		{"warnings", strconv.Itoa(t.warnings)},
		{"changed-paths", strings.Join(paths[:fit], "\n")},
		{"changed-paths-truncated", strconv.FormatBool(fit < len(paths))},
	}
}

// encodeOutputs ends each value with a random line, so that no value can end
// itself early and set another output.
func encodeOutputs(outputs []output) string {
	var text strings.Builder
	for _, o := range outputs {
		fmt.Fprintf(&text, "%s<<%s\n%s\n%[2]s\n", o.name, rand.Text(), o.value)
	}
	return text.String()
}
