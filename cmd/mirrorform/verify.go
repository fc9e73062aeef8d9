package main

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/generate"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/audit"
	"github.com/mirrorform/mirrorform/internal/live"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/publish/web"
)

// verifying is the flags of verify.
type verifying struct {
	audit.Options
	against  string
	pins     hashing.Pins
	upstream bool
}

func (a *app) verifyCommand() *cobra.Command {
	var v verifying
	cmd := &cobra.Command{
		Use:   "verify LOCATION [--against LOCATION]",
		Short: "Audit a mirror, ours or anyone's, an unpacked tree or a live URL",
		Long: `Audit a mirror, ours or anyone's, an unpacked tree or a live URL.

It checks structure, sizes, hashes and signatures, changes nothing, and gives the remedy
for each finding. An https:// URL is read as a client reads it.

The verdict is "verified" only if every package is what a trusted key signed: one given
with --key, or in the "keys" of a manifest named by -f. Otherwise it is at best "consistent".`,
		Args: takes(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := a.verify(cmd.Context(), &v, args[0])
			if cmd.Context().Err() != nil {
				// The usual last words, that the mirror is sound, are what this run could not find out.
				a.runsUntilStopped, a.exitCode = true, interrupted
				a.progress().stop()
				a.progress().say("Interrupted, with no verdict.")
			} else if err == nil {
				finish(a, result, result.Problems, func(out *printer) { out.audited(result) })
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&v.against, "against", "", "compare with the mirror at this `location`")
	flags.BoolVar(&v.Quick, "quick", false, "read no archive")
	flags.BoolVar(&v.upstream, "upstream", false, "ask the registries for releases that were changed or withdrawn since")
	addOnlyFlag(flags, &v.Only)
	addKeyFlag(flags, &v.pins)
	return cmd
}

func (a *app) verify(ctx context.Context, v *verifying, where string) (*audit.Result, error) {
	if err := a.loadManifest(false); err != nil {
		return nil, err
	}
	store, err := a.openStore(ctx, a.target(where))
	if err != nil {
		return nil, err
	}
	if _, served := store.(*web.Store); served {
		base, err := url.Parse(where)
		if err != nil {
			return nil, err
		}
		store = live.Open(a.client, a.cli, base)
	}
	if v.against != "" {
		reference, err := a.openReader(ctx, v.against)
		if err != nil {
			return nil, err
		}
		v.Against = &reference
	}
	if v.upstream {
		registries := &config.Manifest{Sources: []config.Source{{Kind: config.Direct}}}
		if a.manifest != nil {
			registries.Providers = a.manifest.Providers
		}
		v.Upstream = generate.New(registries, a.client, a.cli).Compare
	}
	v.Expected, v.Pins = a.expected(v.Only), a.trustedKeys(v.pins)
	v.Manifest, v.Progress = a.manifestPath, a.progress()
	return audit.Run(ctx, store, v.Options), nil
}

// expected returns the providers that --only names in full, and the manifest's.
func (a *app) expected(only provider.Filter) []provider.Address {
	addresses := only.Named()
	if a.manifest != nil {
		addresses = append(addresses, generate.New(a.manifest, a.client, a.cli).Providers()...)
	}
	return addresses
}

// trustedKeys gives each provider the keys of --key or, without any, its own in the manifest.
func (a *app) trustedKeys(given hashing.Pins) func(provider.Address) hashing.Pins {
	if !given.IsZero() || a.manifest == nil {
		return func(provider.Address) hashing.Pins { return given }
	}
	own := map[provider.Address]hashing.Pins{}
	for _, entry := range a.manifest.Providers {
		own[entry.Address] = entry.Keys
	}
	return func(address provider.Address) hashing.Pins { return own[address] }
}

func (p *printer) audited(r *audit.Result) {
	if r.Packages > 0 {
		parts := []string{fmt.Sprintf("%d signed, %d unsigned", r.Signed, r.Unsigned)}
		for _, more := range []struct {
			n    int
			what string
		}{{r.Adopted, "adopted or another tool's"}, {r.Unpacked, "unpacked"}} {
			if more.n > 0 {
				parts = append(parts, fmt.Sprintf("%d %s", more.n, more.what))
			}
		}
		p.line("%s, %s, %s (%s); %s of zips read.",
			count(r.Providers, "provider"), count(r.Versions, "version"), count(r.Packages, "package"), strings.Join(parts, "; "), size(r.BytesRead))
	}
	if r.Retired+r.Leftovers > 0 {
		p.line("Not damage: %s, %s.", count(r.Retired, "retired version"), count(r.Leftovers, "leftover zip"))
	}
	p.line("%s %s", r.Location, verdict(r))
}

func verdict(r *audit.Result) string {
	found := map[report.Severity]int{}
	for _, problem := range r.Problems {
		found[problem.Severity]++
	}
	switch {
	case r.Verdict == audit.Damaged && r.Upstream:
		return "is DAMAGED, or upstream has changed: " + count(found[report.Alarm], "alarm") + "."
	case r.Verdict == audit.Damaged:
		return "is DAMAGED: " + count(found[report.Alarm], "alarm") + "."
	case r.Verdict == audit.Failed:
		return "did not pass: " + count(found[report.Failure], "error") + "."
	case r.Verdict == audit.Verified:
		return "is verified: every package is what a trusted key signed."
	case r.Unpacked > 0 && r.Against == "":
		return "is consistent. To find missing or changed files, name its mirror with --against."
	case r.Quick:
		return "is consistent, as far as can be told without reading an archive."
	case r.Verified > 0:
		return fmt.Sprintf("is consistent. Trusted keys cover %d of %s.", r.Verified, count(r.Packages+r.Leftovers, "package"))
	}
	return "is consistent. To check who signed it, give trusted keys with --key or -f."
}
