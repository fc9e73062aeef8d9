package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/publish"
)

// pruning is the flags of prune.
type pruning struct {
	writing
	share        share
	forget       []string
	maxDeletions int
	// others are the manifest's targets that are not pruned, and whose zips are elsewhere.
	others []*mirror.Mirror
}

func (a *app) pruneCommand() *cobra.Command {
	var p pruning
	cmd := &cobra.Command{
		Use:   "prune [LOCATION...]",
		Short: "Apply the manifest's retention, or withdraw a version",
		Long: `Apply the manifest's retention, or withdraw a version.

Prune spares what the manifest selects or locks, the newest "keep" other versions, and
providers that the manifest does not name. It delists the rest, and deletes it once
"grace" has passed. Without locations it works on the manifest's publish entries, or
on its output if there are none.`,
		RunE: func(cmd *cobra.Command, locations []string) error {
			work := a.prune
			if len(p.forget) > 0 {
				work = a.forget
			}
			result, err := work(cmd.Context(), &p, locations)
			if err != nil {
				return err
			}
			result.Problems = p.invalidate(cmd.Context(), result.Targets, result.Problems)
			finish(a, result, result.Problems, func(out *printer) { out.pruned(result) })
			return nil
		},
	}
	p.addFlags(cmd.Flags())
	p.share.addFlags(cmd.Flags())
	cmd.Flags().StringArrayVar(&p.forget, "forget", nil, "delete `ADDRESS@VERSION` now, with its tombstone, and apply no retention; may be repeated")
	cmd.Flags().IntVar(&p.maxDeletions, "max-deletions", publish.DefaultMaxDeletions, "change nothing in a mirror that would lose more versions than this")
	return cmd
}

func (a *app) openPruned(ctx context.Context, p *pruning, locations []string) error {
	if len(locations) == 0 && len(a.manifest.Publish) == 0 {
		locations = []string{a.manifest.Output}
	}
	if err := a.openTargets(ctx, &p.writing, locations); err != nil || a.manifest == nil {
		return err
	}
	for _, target := range a.manifest.Publish {
		if target.ArchiveBaseURL == nil || slices.ContainsFunc(p.targets, func(t config.Target) bool { return t.At == target.At && t.URL == target.URL }) {
			continue
		}
		store, err := a.openStore(ctx, target)
		if err != nil {
			return err
		}
		p.others = append(p.others, mirror.Open(store, mirror.Options{}))
	}
	return nil
}

func (a *app) prune(ctx context.Context, p *pruning, locations []string) (*publish.PruneResult, error) {
	upstream, err := a.upstream(&p.share)
	if err != nil {
		return nil, err
	}
	retention := a.manifest.Retention
	if retention == nil {
		return nil, &report.Problem{
			Severity: report.Mistake, At: report.Position{File: a.manifest.Path},
			Message: "prune needs `retention`", Remedy: "add a line such as `retention: {keep: 10, grace: 24h}`",
		}
	}
	if err := a.openPruned(ctx, p, locations); err != nil {
		return nil, err
	}
	return publish.Prune(ctx, p.mirrors, publish.PruneOptions{
		Selector: upstream, Keep: retention.Keep, Grace: retention.Grace, MaxDeletions: p.maxDeletions, Include: p.share.hasProvider,
		Others: p.others, DryRun: p.dryRun,
	}), nil
}

func (a *app) forget(ctx context.Context, p *pruning, locations []string) (*publish.PruneResult, error) {
	short := slices.ContainsFunc(p.forget, func(text string) bool { return strings.Count(text, "/") < 2 })
	if err := a.loadManifest(len(locations) == 0 || short); err != nil {
		return nil, err
	}
	refs := make([]provider.Ref, len(p.forget))
	for i, text := range p.forget {
		var err error
		if refs[i], err = a.parseRef(strings.TrimSpace(text)); err != nil {
			return nil, mistake("write HOST/NAMESPACE/TYPE@VERSION", "--forget %s: %v", text, err)
		}
	}
	// Left in the output, the version would come back with the next publish.
	if len(locations) == 0 && len(a.manifest.Publish) > 0 && a.target(a.manifest.Output).At == (report.Position{}) {
		for _, target := range a.manifest.Publish {
			locations = append(locations, target.URL)
		}
		if _, err := os.Stat(a.manifest.Output); err == nil {
			locations = append(locations, a.manifest.Output)
		}
	}
	if err := a.openPruned(ctx, p, locations); err != nil {
		return nil, err
	}
	return publish.Forget(ctx, p.mirrors, refs, p.dryRun, p.others...), nil
}

// parseRef reads ADDRESS@VERSION. The host may be left out where the manifest
// names that provider on one host only.
func (a *app) parseRef(text string) (ref provider.Ref, err error) {
	address, version, _ := strings.Cut(text, "@")
	if ref.Version, err = provider.ParseVersion(version); err != nil {
		return ref, err
	}
	if ref.Address, err = provider.ParseAddress(address, ""); !errors.Is(err, provider.ErrShortAddress) {
		return ref, err
	}
	for _, entry := range a.manifest.Providers {
		if full, _ := provider.ParseAddress(address, entry.Address.Host); full == entry.Address {
			if ref.Address.Host != "" && ref.Address != full {
				return ref, errors.New("the manifest names it on several hosts")
			}
			ref.Address, err = full, nil
		}
	}
	return ref, err
}

func (p *printer) pruned(result *publish.PruneResult) {
	steps, freed := map[publish.Step]int{}, int64(0)
	would := ""
	if result.DryRun {
		would = "would be "
	}
	for _, r := range result.Removed {
		steps[r.Step]++
		text := would + string(r.Step)
		switch r.Step {
		case publish.Delisted:
			text += ", to be deleted after " + r.DeleteAfter.Format(time.RFC3339)
		case publish.Waiting:
			text = "is delisted, to be deleted after " + r.DeleteAfter.Format(time.RFC3339)
		case publish.Cleared:
			text, freed = "was never listed; its zips "+cmp.Or(would, "were ")+"deleted", freed+r.Size
		case publish.Deleted, publish.Forgotten:
			freed += r.Size
		case publish.Relisted:
		}
		p.line("%s: %s %s (%s) %s", r.Location, r.Provider, r.Version, knownSize(r.Size), text)
	}
	p.line("%s %sdelisted, %d %sdeleted, %s %sfreed.",
		count(steps[publish.Delisted], "version"), would, steps[publish.Deleted]+steps[publish.Forgotten], would, size(freed), would)
}
