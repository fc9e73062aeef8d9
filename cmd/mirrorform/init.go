package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mirrorform/mirrorform/internal/cliconfig"
	"github.com/mirrorform/mirrorform/internal/starter"
)

func (a *app) initCommand() *cobra.Command {
	var dryRun bool
	var options starter.Options
	cmd := &cobra.Command{
		Use:   "init [DIR...]",
		Short: "Write a manifest from Terraform code, lock files and the CLI configuration",
		Long: `Write a commented manifest from the root modules and lock files below each DIR
(default: the current one). A provider_installation block in the CLI configuration
becomes its sources. No file is ever replaced.`,
		RunE: func(_ *cobra.Command, dirs []string) error {
			cli, err := cliconfig.Load()
			if err != nil {
				return err
			}
			options.Path, options.Dirs, options.Installation = cmp.Or(a.manifestPath, defaultManifest), orCurrent(dirs), cli.Installation
			draft, err := starter.New(options)
			if err == nil && !dryRun {
				err = draft.Write()
			}
			if err != nil {
				return err
			}
			draft.Problems = append(draft.Problems, cli.Warnings...)
			finish(a, draft, draft.Problems, func(p *printer) { p.draft(draft, dryRun) })
			return nil
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the manifest instead of writing it")
	addPlatformFlag(cmd.Flags(), &options.Platforms, "the platforms to mirror (default: this machine's and linux_amd64); may be repeated")
	addClientFlag(cmd, &options.Client)
	return cmd
}

func (p *printer) draft(draft *starter.Draft, dryRun bool) {
	if dryRun {
		for line := range strings.Lines(draft.Manifest) {
			p.line("%s", strings.TrimSuffix(line, "\n"))
		}
		return
	}
	p.line("Wrote %s: %s from %s and %s.", draft.Path,
		count(len(draft.Providers), "provider"), count(len(draft.RootModules), "root module"), count(len(draft.LockFiles), "lock file"))
	next := "mirrorform generate"
	if draft.Path != defaultManifest {
		next += " -f " + draft.Path
	}
	p.line("Check its platforms, then run `%s`.", next)
}
