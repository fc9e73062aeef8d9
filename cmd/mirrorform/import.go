package main

import (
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
		Args: cobra.ExactArgs(2),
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
			if b.IsEmpty() {
				a.finishTransfer(ctx, &w, transfer.Start(ctx, options.Options).Finish(ctx))
				return nil
			}
			result := publish.Copy(ctx, b.Reader(), options)
			for i, problem := range result.Problems {
				if problem.Location == args[0] && len(problem.Answers) > 0 {
					result.Problems[i].Remedy = "copy the bundle again, or make it again with `mirrorform export`, and import that"
				}
			}
			a.finishTransfer(ctx, &w, result)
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
