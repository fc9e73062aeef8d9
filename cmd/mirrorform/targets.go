package main

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/spf13/pflag"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/live"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/publish/cloudfront"
	"github.com/mirrorform/mirrorform/publish/web"
)

// writing is the flags of a command that changes mirrors, and those mirrors.
type writing struct {
	dryRun, singleWriter, repair bool
	scratch                      sizeFlag

	targets []config.Target
	mirrors []*mirror.Mirror
}

func (w *writing) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&w.dryRun, "dry-run", false, "show what would change, and change nothing")
	flags.BoolVar(&w.singleWriter, "single-writer", false, "promise that no other run writes at the same time, for a store without conditional writes")
}

// addTransferFlags adds the flags of a command that puts packages into mirrors.
func (w *writing) addTransferFlags(flags *pflag.FlagSet) {
	w.addFlags(flags)
	w.scratch = transfer.DefaultScratch
	flags.BoolVar(&w.repair, "repair", false, "read every stored file too, and restore those that are wrong")
	flags.Var(&w.scratch, "scratch", "most temporary disk to use, unless one package is larger")
}

// openTargets opens the locations given, or else the manifest's `publish` entries.
func (a *app) openTargets(ctx context.Context, w *writing, locations []string) error {
	for _, where := range locations {
		w.targets = append(w.targets, a.target(where))
	}
	if len(locations) == 0 {
		w.targets = slices.Clone(a.manifest.Publish)
	}
	if len(w.targets) == 0 {
		return mistake("name a LOCATION, or add `publish` to "+a.manifest.Path, "there is no target")
	}
	for _, target := range w.targets {
		target.SingleWriter = target.SingleWriter || w.singleWriter
		store, err := a.openStore(ctx, target)
		if err != nil {
			return err
		}
		if _, readOnly := store.(*web.Store); readOnly {
			return new(report.From(web.ErrReadOnly, report.Problem{At: target.At, Location: store.Info().Location}))
		}
		if slices.ContainsFunc(w.mirrors, func(m *mirror.Mirror) bool { return m.Location() == store.Info().Location }) {
			return mistake("name each target once", "%s is named twice", store.Info().Location)
		}
		inManifest := target.At != report.Position{}
		w.mirrors = append(w.mirrors, mirror.Open(store, mirror.Options{Settings: a.settingsFor(target), SetsHosting: inManifest, Repair: w.repair}))
	}
	return nil
}

func (a *app) settingsFor(target config.Target) mirror.Settings {
	settings := mirror.Settings{PagesHost: string(target.Pages)}
	if target.ArchiveBaseURL != nil {
		settings.ArchiveBaseURL = target.ArchiveBaseURL.String()
	}
	if a.manifest != nil {
		settings.Site, settings.RegistryProtocol = a.manifest.Site, a.manifest.RegistryProtocol
	}
	return settings
}

func (a *app) transferOptions(w *writing) transfer.Options {
	archives := live.ForArchives(a.client, a.cli)
	return transfer.Options{
		Targets: w.mirrors, DryRun: w.dryRun, Repair: w.repair, Scratch: int64(w.scratch), Progress: a.progress(),
		CheckURL: func(ctx context.Context, address string, want int64) error {
			u, err := url.Parse(address)
			if err != nil {
				return err
			}
			size, err := archives.Size(ctx, u)
			if err == nil && size != want && size >= 0 && want > 0 {
				return fmt.Errorf("%s has %d bytes, not %d", address, size, want)
			}
			return err
		},
	}
}

// invalidate tells each target's CloudFront distribution which paths changed,
// and returns problems with those that it could not tell.
func (w *writing) invalidate(ctx context.Context, changes []transfer.Target, problems report.Problems) report.Problems {
	for i, target := range w.targets {
		if target.CloudFront == nil || len(changes[i].StalePaths) == 0 || ctx.Err() != nil {
			continue
		}
		var err error
		if changes[i].Invalidations, err = cloudfront.Invalidate(ctx, target, changes[i].StalePaths); err != nil {
			problems = append(problems, report.From(err, report.Problem{
				At: target.At, Location: changes[i].Location, Remedy: "mend `cloudfront` here; the mirror itself is complete, and cached indexes expire in a minute",
			}))
		}
	}
	return problems
}
