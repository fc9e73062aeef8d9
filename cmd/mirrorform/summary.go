package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mirrorform/mirrorform/internal/transfer"
)

// finishTransfer ends a command that put packages into mirrors.
func (a *app) finishTransfer(ctx context.Context, w *writing, result *transfer.Result) {
	result.Problems = w.invalidate(ctx, result.Targets, result.Problems)
	finish(a, result, result.Problems, func(p *printer) { p.transfer(result) })
}

func (p *printer) transfer(result *transfer.Result) {
	packages, total := 0, int64(0)
	for _, added := range result.Added {
		packages, total = packages+len(added.Packages), total+added.Size()
		action, where := string(added.Action), ""
		if result.DryRun {
			action = "would be " + action
		}
		if len(added.Locations) < len(result.Targets) {
			where = " in " + strings.Join(added.Locations, ", ")
		}
		p.line("%s %s %s%s, %s", added.Provider, added.Version, action, where, signature(added))
		for _, pkg := range added.Packages {
			p.line("  %-14s %10s  from %s", pkg.Platform, knownSize(pkg.Size), pkg.Source)
			for _, answer := range pkg.Passed {
				p.line("  %-14s %10s    after %s: %s", "", "", answer.Source, answer.Said)
			}
		}
	}
	for _, held := range result.Held {
		p.line("%s %s is held back by min_age until %s", held.Provider, held.Version, held.Until.Format(time.RFC3339))
	}
	if n := len(result.Pruned); n > 0 {
		p.line("Left out, as a target has pruned them: %s. A sync that selects one brings it back.", count(n, "version"))
		const most = 10
		for _, ref := range result.Pruned[:min(n, most)] {
			p.line("  %s", ref)
		}
		if n > most {
			p.line("  and %d more, which --json lists", n-most)
		}
	}
	locations := make([]string, len(result.Targets))
	for i, target := range result.Targets {
		locations[i] = target.Location
	}
	changed := fmt.Sprintf("%s (%s, %s)", count(len(result.Added), "version"), count(packages, "package"), knownSize(total))
	switch {
	case len(result.Added) > 0 && result.DryRun:
		changed += " would be stored"
	case len(result.Added) > 0:
		changed += " stored"
	case result.Changed && result.DryRun:
		changed = "no package to add, other files would be brought up to date"
	case result.Changed:
		changed = "no package added, other files brought up to date"
	default:
		changed = "nothing added"
	}
	p.line("%s: %s, %s unchanged.", strings.Join(locations, ", "), changed, count(result.Unchanged, "version"))
}

func signature(added transfer.Added) string {
	if added.Signer == "" {
		return "UNSIGNED"
	}
	text := fmt.Sprintf("signed by %s (%s)", added.Signer, added.SignerName)
	if slices.ContainsFunc(added.Packages, func(p transfer.Supplied) bool { return !p.Signed }) {
		text += ", in part UNSIGNED"
	}
	return text
}

func knownSize(bytes int64) string {
	if bytes == 0 {
		return "size unknown"
	}
	return size(bytes)
}
