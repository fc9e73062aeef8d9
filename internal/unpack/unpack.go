// Package unpack writes a mirror's packages in the clients' unpacked layout,
// HOST/NAMESPACE/TYPE/VERSION/OS_ARCH, each one whole or not at all.
package unpack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/internal/tree"
)

// Options configure Run.
type Options struct {
	Dir       string
	Selection mirror.Selection
	// Pins, if set, are the only signers accepted.
	Pins   hashing.Pins
	DryRun bool
	// Progress may be nil.
	Progress transfer.Progress
}

// Action is what became of a package.
type Action string

// The actions.
const (
	Unpacked  Action = "unpacked"
	Replaced  Action = "replaced"
	Unchanged Action = "unchanged"
)

// Package is a package that is in the folder, or in a dry run would be.
type Package struct {
	Provider provider.Address  `json:"provider"`
	Version  provider.Version  `json:"version"`
	Platform provider.Platform `json:"platform"`
	Path     string            `json:"path"`
	Action   Action            `json:"action"`
	// H1 is the folder's hash. A dry run may not know it.
	H1     hashing.Hash `json:"h1,omitempty"`
	Signed bool         `json:"signed"`
}

// Result is what a run did.
type Result struct {
	DryRun   bool            `json:"dry_run"`
	Packages []Package       `json:"packages"`
	Problems report.Problems `json:"problems"`
}

// job is one selected package.
type job struct {
	Package
	stored mirror.Package
}

func (j *job) key() string {
	return path.Join(j.Provider.String(), j.Version.String(), j.Platform.String())
}

type unpacker struct {
	Options
	report.Collector
	from    transfer.Reader
	scratch *spool.Area
	stage   *stage
}

// Run unpacks the selected packages. One that is there and right is left; one
// that is wrong is replaced whole; nothing else in the folder is touched.
func Run(ctx context.Context, from transfer.Reader, options Options) (*Result, error) {
	if _, err := os.Stat(filepath.Join(options.Dir, mirror.RecordName)); err == nil {
		return nil, report.Errorf(report.Mistake, "name another folder with -o", "%s is a mirror, whose clients would see each package twice", options.Dir)
	}
	if info, err := os.Stat(options.Dir); err == nil && !info.IsDir() {
		return nil, report.Errorf(report.Mistake, "name a folder with -o", "%s is a file", options.Dir)
	}
	u := &unpacker{Options: options, from: from, scratch: spool.Temporary(transfer.DefaultScratch), stage: newStage(options.Dir)}
	jobs := u.plan(ctx)
	// The largest go first, so that no core is left alone with one at the end.
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Compare(b.stored.Size, a.stored.Size) })
	if !options.DryRun {
		u.stage.clearAbandoned()
	}
	result := &Result{DryRun: options.DryRun, Packages: []Package{}}
	for i, err := range parallel.Map(max(runtime.GOMAXPROCS(0), 4), jobs, func(j *job) error { return u.place(ctx, j) }) {
		if j := jobs[i]; err == nil {
			result.Packages = append(result.Packages, j.Package)
		} else if ctx.Err() == nil {
			u.Add(u.problem(err, j))
		}
	}
	if err := u.stage.close(); err != nil {
		u.Add(report.From(err, report.Problem{Severity: report.Warning, Remedy: "delete that folder"}))
	}
	slices.SortFunc(result.Packages, func(a, b Package) int {
		return cmp.Or(a.Provider.Compare(b.Provider), a.Version.Compare(b.Version), a.Platform.Compare(b.Platform))
	})
	result.Problems = u.Problems()
	return result, nil
}

// plan returns the selected packages of the releases whose evidence holds.
func (u *unpacker) plan(ctx context.Context) (jobs []*job) {
	var mu sync.Mutex
	u.from.Walk(ctx, u.Selection, transfer.Providers, &u.Collector, func(record *mirror.Record) {
		parallel.Do(transfer.Versions, record.Versions(mirror.Listed), func(v provider.Version) {
			release, err := u.from.Attest(ctx, record, v, u.Pins)
			if err != nil {
				u.Add(report.From(err, report.Problem{Location: u.from.Location(), Provider: record.Provider, Version: v}))
				return
			}
			mu.Lock()
			defer mu.Unlock()
			for p, pkg := range release.Packages {
				j := &job{Package: Package{Provider: record.Provider, Version: v, Platform: p, H1: pkg.H1, Signed: pkg.Signed}, stored: pkg}
				j.Path = filepath.Join(u.Dir, filepath.FromSlash(j.key()))
				jobs = append(jobs, j)
			}
		})
	})
	return jobs
}

// place makes one package's folder right, and notes in j what that took.
func (u *unpacker) place(ctx context.Context, j *job) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	j.Action = Unpacked
	if _, err := os.Lstat(j.Path); err == nil {
		j.Action = Replaced
		if right, err := u.isRight(ctx, j); err != nil || right {
			j.Action = Unchanged
			return err
		}
	}
	if u.DryRun {
		return nil
	}
	return u.stage.replace(ctx, j.key(), func(extract hashing.Extractor) (hashing.Contents, error) {
		return u.take(ctx, j, extract)
	})
}

// isRight reports whether the folder that is there is the package. The listed
// h1: is not signed, so with pins only the zip itself can tell.
func (u *unpacker) isRight(ctx context.Context, j *job) (bool, error) {
	files, err := tree.Files(j.Path)
	var h1 hashing.Hash
	if err == nil {
		h1, err = tree.Hash(ctx, j.Path, files)
	}
	if err != nil {
		return false, ctx.Err() // a folder that cannot be read is replaced
	}
	program, _ := tree.Executable(j.Provider, files)
	listed := slices.Contains(j.stored.Hashes(), h1)
	switch {
	case listed && tree.CanRun(program, j.Platform) && u.Pins.IsZero():
		j.H1 = h1
		return true, nil
	case !listed && j.stored.Adopted == nil:
		return false, nil
	}
	want, err := u.take(ctx, j, nil)
	original, _ := tree.Executable(j.Provider, want.Files)
	return h1 == want.DirH1 && tree.CanRun(program, j.Platform) == tree.CanRun(original, j.Platform), err
}

// take reads the package's zip and checks it against all that the mirror says.
func (u *unpacker) take(ctx context.Context, j *job, extract hashing.Extractor) (hashing.Contents, error) {
	how := transfer.Fetching{Scratch: u.scratch, InPlace: true, Inflate: true, Extract: extract}
	if u.Progress != nil {
		meter := u.Progress.Start(fmt.Sprintf("%s/%s %s %s", j.Provider.Namespace, j.Provider.Type, j.Version, j.Platform))
		how.Watch = meter
		defer meter.Done("")
	}
	blob, checked, err := u.from.Take(ctx, j.Provider, j.Version, j.Platform, j.stored, how)
	if err != nil {
		return hashing.Contents{}, err
	}
	j.H1 = checked.H1
	return blob.Contents, cmp.Or(blob.Close(), u.checkLocks(j, checked))
}

// checkLocks holds another tool's package to the lock files that have zh: hashes,
// which the mirror's own list may have been too poor to be compared with.
func (u *unpacker) checkLocks(j *job, checked mirror.Package) error {
	release := mirror.Release{Packages: map[provider.Platform]mirror.Package{j.Platform: checked}}
	for _, lock := range u.Selection.Locks {
		hasZH := slices.ContainsFunc(lock.Hashes, func(h hashing.Hash) bool { return !h.IsH1() })
		if j.stored.Adopted == nil || lock.Address != j.Provider || lock.Version != j.Version || !hasZH {
			continue
		}
		if err := release.AgreesWith(lock.Hashes); err != nil {
			return new(report.From(err, report.Problem{At: lock.At}))
		}
	}
	return nil
}

func (u *unpacker) problem(err error, j *job) report.Problem {
	about := report.Problem{Provider: j.Provider, Version: j.Version, Platform: j.Platform, Remedy: "mend the cause and run again; the package's folder is as it was"}
	if report.IsAlarm(err) || errors.Is(err, mirror.ErrNotFound) || errors.Is(err, hashing.ErrBadArchive) {
		about.Severity, about.Location = report.Alarm, u.from.Location()
		about.Remedy = fmt.Sprintf("mend the mirror; `mirrorform verify %s` says how", u.from.Location())
	}
	return report.From(report.DiskFull(err), about)
}
