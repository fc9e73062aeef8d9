package main

import (
	"github.com/spf13/cobra"

	"github.com/mirrorform/mirrorform/internal/unpack"
)

func (a *app) unpackCommand() *cobra.Command {
	var from string
	var options unpack.Options
	cmd := &cobra.Command{
		Use:   "unpack --mirror LOCATION -o DIR",
		Short: "Write a mirror's packages in the unpacked layout, for -plugin-dir and images",
		Long: `Write a mirror's packages in the unpacked layout, for -plugin-dir and images.

Each package is checked and then appears whole. One that is there and right is left,
one that is wrong is replaced, and nothing else in DIR is touched.`,
		Args: takes(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if from == "" || options.Dir == "" {
				return mistake("write `mirrorform unpack --mirror LOCATION -o DIR`", "unpack needs --mirror and -o")
			}
			if err := a.loadManifest(false); err != nil {
				return err
			}
			source, err := a.openReader(cmd.Context(), from)
			if err != nil {
				return err
			}
			options.Progress = a.progress()
			result, err := unpack.Run(cmd.Context(), source, options)
			if err == nil {
				finish(a, result, result.Problems, func(out *printer) { out.unpacked(result) })
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&from, "mirror", "", "the `location` of the mirror to unpack")
	flags.StringVarP(&options.Dir, "output", "o", "", "the `folder` to write")
	_ = cmd.MarkFlagDirname("output") // the flag exists
	flags.BoolVar(&options.DryRun, "dry-run", false, "show what would change, and change nothing")
	addSelectionFlags(flags, &options.Selection)
	addKeyFlag(flags, &options.Pins)
	return cmd
}

func (p *printer) unpacked(result *unpack.Result) {
	would := ""
	if result.DryRun {
		would = "would be "
	}
	actions := map[unpack.Action]int{}
	for _, pkg := range result.Packages {
		if actions[pkg.Action]++; pkg.Action == unpack.Unchanged {
			continue
		}
		mark := ""
		if !pkg.Signed {
			mark = " (UNSIGNED)"
		}
		p.line("%s %s%s%s", pkg.Path, would, pkg.Action, mark)
	}
	p.line("%s %sunpacked, %d %sreplaced, %d unchanged.",
		count(actions[unpack.Unpacked], "package"), would, actions[unpack.Replaced], would, actions[unpack.Unchanged])
}
