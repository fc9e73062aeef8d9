package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mirrorform/mirrorform/generate"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// share is the flags that limit a run to some of the manifest's providers.
type share struct {
	only  provider.Filter
	shard shardFlag
}

func (s *share) addFlags(flags *pflag.FlagSet) {
	addOnlyFlag(flags, &s.only)
	flags.Var(&s.shard, "shard", "only share I of N of the work, for a CI matrix")
}

// hasVersion splits a sync by version, since a few providers make up most of a mirror.
func (s *share) hasVersion(a provider.Address, v provider.Version) bool {
	return s.shard.has(a.String() + "@" + v.String())
}

// hasProvider splits a prune, which has to see a provider whole.
func (s *share) hasProvider(a provider.Address) bool {
	return s.only.Matches(a) && s.shard.has(a.String())
}

// upstream loads the manifest and its sources.
func (a *app) upstream(s *share) (*generate.Upstream, error) {
	if err := a.loadManifest(true); err != nil {
		return nil, err
	}
	client, err := a.httpClient()
	if err != nil {
		return nil, err
	}
	upstream := generate.New(a.manifest, client, a.cli)
	if unmatched := s.only.Unmatched(upstream.Providers()); len(unmatched) > 0 {
		return nil, mistake("correct the pattern", "--only %s matches no provider of %s", unmatched[0], a.manifest.Path)
	}
	return upstream, nil
}

// syncing is the flags of generate and sync.
type syncing struct {
	writing
	share  share
	strict bool
}

func (s *syncing) addFlags(flags *pflag.FlagSet) {
	s.addTransferFlags(flags)
	s.share.addFlags(flags)
	flags.BoolVar(&s.strict, "strict", false, "fail when upstream never built a wanted platform")
}

// sync mirrors into the locations that the function returns once the manifest is loaded.
func (a *app) sync(ctx context.Context, s *syncing, locations func() []string) (*transfer.Result, error) {
	upstream, err := a.upstream(&s.share)
	if err == nil {
		err = a.openTargets(ctx, &s.writing, locations())
	}
	if err != nil {
		return nil, err
	}
	return upstream.Sync(ctx, generate.Options{Options: a.transferOptions(&s.writing), Include: s.share.only.Matches, Share: s.share.hasVersion, Strict: s.strict}), nil
}

func (a *app) generateCommand() *cobra.Command {
	var s syncing
	var output string
	cmd := &cobra.Command{
		Use:   "generate [-o DIR]",
		Short: "Build or update a local mirror from the manifest",
		Long: `Build or update a local mirror from the manifest.

The folder is both a network mirror and a packed filesystem mirror. Only what is
missing is fetched, and nothing is ever removed.`,
		Args: takes(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := a.sync(cmd.Context(), &s, func() []string { return []string{cmp.Or(output, a.manifest.Output)} })
			if err == nil {
				a.finishTransfer(cmd.Context(), &s.writing, result)
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `folder` to write (default: the manifest's output)")
	_ = cmd.MarkFlagDirname("output") // the flag exists
	s.addFlags(cmd.Flags())
	return cmd
}

func (a *app) syncCommand() *cobra.Command {
	var s syncing
	cmd := &cobra.Command{
		Use:   "sync [LOCATION...]",
		Short: "Bring targets up to date straight from the sources",
		Long: `Bring targets up to date straight from the sources, with no local mirror.

The targets are the locations given, or else the manifest's publish entries.`,
		RunE: func(cmd *cobra.Command, locations []string) error {
			result, err := a.sync(cmd.Context(), &s, func() []string { return locations })
			if err == nil {
				a.finishTransfer(cmd.Context(), &s.writing, result)
			}
			return err
		},
	}
	s.addFlags(cmd.Flags())
	return cmd
}
