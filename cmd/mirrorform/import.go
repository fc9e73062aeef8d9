package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/bundle"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/publish"
)

func (a *app) importCommand() *cobra.Command {
	var w writing
	var pinned hashing.Digest
	options := publish.Options{Rehash: true}
	cmd := &cobra.Command{
		Use:   "import FILE LOCATION [--sha256 HEX]",
		Short: "Verify a bundle and add it to a mirror",
		Long: `Verify a bundle and add it to a mirror. Signatures and hashes are checked with no network.

FILE is what export wrote, or a tar of a mirror folder. For a bundle in parts,
put them all in one folder and name any one of them.`,
		Args: takes(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if err := a.loadManifest(false); err != nil {
				return err
			}
			if err := a.openTargets(ctx, &w, args[1:]); err != nil {
				return err
			}
			b, err := bundle.Open(ctx, args[0], pinned)
			if err != nil {
				return err
			}
			defer b.Close()
			if err := b.CheckBase(ctx, w.mirrors[0].Store()); err != nil {
				return err
			}
			options.Options = a.transferOptions(&w)
			a.finishTransfer(ctx, &w, copyBundle(ctx, b, options))
			return nil
		},
	}
	cmd.Flags().Func("sha256", "accept only the bundle with this SHA-256, the `hex` that export printed", func(text string) (err error) {
		if pinned, err = hashing.ParseDigest(strings.TrimSpace(text)); err == nil && pinned.IsZero() {
			return mistake("give the SHA-256 that export printed", "no bundle has this SHA-256")
		}
		return err
	})
	w.addTransferFlags(cmd.Flags())
	addKeyFlag(cmd.Flags(), &options.Pins)
	return cmd
}

func copyBundle(ctx context.Context, b *bundle.Bundle, options publish.Options) *transfer.Result {
	from := b.Reader()
	// Copy takes a source with no package for a mistake. Such a delta may still bring a setting.
	if b.IsEmpty() {
		if settings, err := from.Settings(ctx); err == nil {
			options.Targets[0].Inherit(settings)
		}
		return transfer.Start(ctx, options.Options).Finish(ctx)
	}
	result := publish.Copy(ctx, from, options)
	for i, problem := range result.Problems {
		if problem.Location == from.Location() && len(problem.Answers) > 0 {
			result.Problems[i].Remedy = "copy the bundle again, or make it again with `mirrorform export`, and import that"
		}
	}
	return result
}
