package main

import (
	"github.com/spf13/cobra"

	"github.com/mirrorform/mirrorform/generate"
	"github.com/mirrorform/mirrorform/publish"
)

func (a *app) publishCommand() *cobra.Command {
	var w writing
	var from string
	var options publish.Options
	cmd := &cobra.Command{
		Use:   "publish [--from LOCATION] [LOCATION...]",
		Short: "Copy a mirror, ours or anyone's, to targets",
		Long: `Copy a mirror, ours or anyone's, to targets, sending only what they lack.

Without --from it is the manifest's output; without locations, the targets are the
manifest's publish entries.`,
		RunE: func(cmd *cobra.Command, locations []string) error {
			ctx := cmd.Context()
			if err := a.loadManifest(from == "" || len(locations) == 0); err != nil {
				return err
			}
			if from == "" {
				from = a.manifest.Output
			}
			source, err := a.openReader(ctx, from)
			if err == nil {
				err = a.openTargets(ctx, &w, locations)
			}
			if err != nil {
				return err
			}
			options.Options = a.transferOptions(&w)
			result := publish.Copy(ctx, source, options)
			if a.manifest != nil {
				result.Problems = append(result.Problems, generate.New(a.manifest, a.client, a.cli).Misses(result.Pruned)...)
			}
			a.finishTransfer(ctx, &w, result)
			return nil
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "the mirror to copy (default: the manifest's output)")
	w.addTransferFlags(cmd.Flags())
	addSelectionFlags(cmd.Flags(), &options.Selection)
	addKeyFlag(cmd.Flags(), &options.Pins)
	return cmd
}
