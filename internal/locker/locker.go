// Package locker completes the lock files of root modules from what a mirror
// records, with no need for the zips. docs/lock-files.md gives the rules.
package locker

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/tfconfig"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// atOnce is how many root modules, or providers of one, are worked on together.
// It is above the count of cores, since much of the time goes to waiting.
const atOnce = 16

// Options say what to lock and how.
type Options struct {
	Dirs      []string
	Recursive bool
	// Client, if set, overrules what the files and the mirror suggest.
	Client tfconfig.Client
	// Platforms must all be mirrored, and only they get an h1:. Empty means all
	// that are mirrored.
	Platforms []provider.Platform
	Pins      hashing.Pins
	// Upgrade moves each provider to the newest mirrored version allowed.
	Upgrade bool
	// Verify computes the hashes from the zips.
	Verify bool
	// DryRun writes nothing. Nor does Check, for which each change is a failure.
	DryRun, Check bool
}

// Result is the outcome of a run.
type Result struct {
	Mirror   string          `json:"mirror"`
	DryRun   bool            `json:"dry_run"`
	Files    []File          `json:"files"`
	Problems report.Problems `json:"problems"`
}

// Status is what became of a lock file, or in a dry run would.
type Status string

// The statuses.
const (
	Unchanged Status = "unchanged"
	Created   Status = "created"
	Updated   Status = "updated"
	// Failed files are left as they were.
	Failed Status = "failed"
)

// File is the outcome for one root module.
type File struct {
	Path      string          `json:"path"`
	Client    tfconfig.Client `json:"client,omitempty"`
	Status    Status          `json:"status"`
	Providers []Change        `json:"providers"`
}

type run struct {
	Options
	finder   tfconfig.Finder
	catalog  *catalog
	problems report.Collector
}

// Run brings every root module's lock file up to date. One that fails does not
// stop the others; the error is for faults that leave nothing to do.
func Run(ctx context.Context, m transfer.Reader, options Options) (*Result, error) {
	r := &run{Options: options}
	r.catalog = newCatalog(ctx, m, options, &r.problems)
	roots, err := r.finder.Roots(options.Dirs, options.Recursive)
	if err != nil {
		return nil, err
	}
	files := parallel.Map(atOnce, roots, func(dir string) File {
		file := File{Path: filepath.Join(dir, lockfile.Name), Providers: []Change{}}
		if err := r.lock(ctx, dir, &file); err != nil {
			file.Status = Failed
			r.problems.Add(report.From(err, report.Problem{At: report.Position{File: file.Path}}))
		}
		return file
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return &Result{Mirror: m.Location(), DryRun: options.DryRun || options.Check, Files: files, Problems: joinUnitWarnings(r.problems.Problems())}, nil
}

func (r *run) lock(ctx context.Context, dir string, file *File) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	root, err := r.open(ctx, dir)
	if err != nil {
		return err
	}
	r.problems.Add(root.Unseen...)
	file.Client, file.Status = root.client, Unchanged
	updated := &lockfile.File{Client: string(root.client)}
	for _, d := range parallel.Map(atOnce, root.subjects(), func(s subject) decision { return root.decide(ctx, s) }) {
		if d.blocked {
			file.Status = Failed
			continue
		}
		if d.change.Action != Removed {
			updated.Entries = append(updated.Entries, d.entry)
		}
		file.Providers = append(file.Providers, d.change)
	}
	switch {
	case file.Status == Failed:
		return nil
	case !root.exists && len(updated.Entries) == 0 && len(root.Unseen) > 0:
		return report.Errorf(report.Failure, root.Unseen[0].Remedy, "there is no lock file, and no provider is in sight")
	case !slices.ContainsFunc(file.Providers, func(c Change) bool { return c.Action != Kept }):
		return nil
	case root.exists:
		file.Status = Updated
	default:
		file.Status = Created
	}
	if r.Check {
		r.reportChanges(root, file.Providers)
	}
	if r.Check || r.DryRun || ctx.Err() != nil {
		return ctx.Err()
	}
	return report.DiskFull(updated.Write(file.Path))
}

func (r *run) reportChanges(root *root, changes []Change) {
	for _, c := range changes {
		if c.Action != Kept {
			entry, _ := root.old.Find(c.Provider)
			r.problems.Add(report.Problem{
				Severity: report.Failure, At: root.at(entry), Provider: c.Provider, Version: c.Version,
				Message: c.Reason, Remedy: "run `mirrorform lock` with the same mirror and options but no --check, and commit the file",
			})
		}
	}
}

// joinUnitWarnings says once what is true of nearly every Terragrunt unit.
func joinUnitWarnings(problems report.Problems) report.Problems {
	aboutUnit := func(p report.Problem) bool { return p.Message == tfconfig.UnitUnseen }
	first := slices.IndexFunc(problems, aboutUnit)
	if first < 0 {
		return problems
	}
	others := slices.DeleteFunc(slices.Clone(problems[first+1:]), aboutUnit)
	if more := len(problems[first+1:]) - len(others); more > 0 {
		problems[first].Message += fmt.Sprintf(", here and in %d more", more)
	}
	return append(problems[:first+1], others...)
}
