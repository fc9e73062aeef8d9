package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/mirrorform/mirrorform/internal/locker"
	"github.com/mirrorform/mirrorform/internal/tfconfig"
)

func (a *app) lockCommand() *cobra.Command {
	var where string
	var options locker.Options
	cmd := &cobra.Command{
		Use:   "lock --mirror LOCATION [DIR...]",
		Short: "Write complete .terraform.lock.hcl files from a mirror, downloading no zip",
		Long: `Write complete .terraform.lock.hcl files from a mirror, downloading no zip.

Each DIR (default: the current one) is a root module or a Terragrunt unit. Its lock file
gets h1: for every mirrored platform and every signed zh:. Locked versions stay, and so
do their hashes.`,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if err := a.loadManifest(false); err != nil {
				return err
			}
			reader, err := a.openReader(cmd.Context(), where)
			if err != nil {
				return err
			}
			options.Dirs = orCurrent(dirs)
			result, err := locker.Run(cmd.Context(), reader, options)
			if err != nil {
				return err
			}
			finish(a, result, result.Problems, func(p *printer) { p.lockResult(result) })
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&where, "mirror", "", "the mirror's `location`")
	_ = cmd.MarkFlagRequired("mirror") // the flag exists
	flags.BoolVarP(&options.Recursive, "recursive", "r", false, "lock every root module and Terragrunt unit below each DIR")
	flags.BoolVar(&options.Upgrade, "upgrade", false, "move to the newest mirrored versions that the constraints allow")
	flags.BoolVar(&options.Check, "check", false, "change nothing, and exit 1 if a lock file is incomplete or names what is not mirrored")
	flags.BoolVar(&options.DryRun, "dry-run", false, "show what would change, and change nothing")
	flags.BoolVar(&options.Verify, "verify", false, "read the zips and compute their hashes again")
	addPlatformFlag(flags, &options.Platforms, "require these platforms, and add h1: for no others; may be repeated")
	addKeyFlag(flags, &options.Pins)
	addClientFlag(cmd, &options.Client)
	return cmd
}

func orCurrent(dirs []string) []string {
	if len(dirs) == 0 {
		return []string{"."}
	}
	return dirs
}

func addClientFlag(cmd *cobra.Command, into *tfconfig.Client) {
	cmd.Flags().Func("client", "the `client` that runs the code, terraform or tofu (default: as its lock file says)", func(text string) (err error) {
		*into, err = tfconfig.ParseClient(text)
		return err
	})
	clients := []string{string(tfconfig.Terraform), string(tfconfig.OpenTofu)}
	_ = cmd.RegisterFlagCompletionFunc("client", cobra.FixedCompletions(clients, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

func (p *printer) lockResult(result *locker.Result) {
	counts := map[locker.Status]int{}
	verb := func(status locker.Status) string {
		if result.DryRun && (status == locker.Created || status == locker.Updated) {
			return "to be " + string(status)
		}
		return string(status)
	}
	for _, file := range result.Files {
		counts[file.Status]++
		if file.Status != locker.Created && file.Status != locker.Updated {
			continue
		}
		p.line("%s: %s for %s", file.Path, verb(file.Status), file.Client)
		for _, change := range file.Providers {
			p.lockChange(change)
		}
	}
	var tally []string
	for _, status := range []locker.Status{locker.Created, locker.Updated, locker.Unchanged, locker.Failed} {
		if counts[status] > 0 {
			tally = append(tally, count(counts[status], "lock file")+" "+verb(status))
		}
	}
	p.line("%s.", strings.Join(tally, ", "))
}

func (p *printer) lockChange(c locker.Change) {
	trust := "unsigned"
	if c.Signer != "" {
		trust = "signed by " + string(c.Signer)
	}
	switch c.Action {
	case locker.Added:
		p.line("  + %s %s (%s, %s)", c.Provider, c.Version, count(len(c.Platforms), "platform"), trust)
	case locker.Moved:
		p.line("  ~ %s %s -> %s (%s, %s)", c.Provider, c.Previous, c.Version, count(len(c.Platforms), "platform"), trust)
	case locker.Completed:
		p.line("  ~ %s %s (before: %s)", c.Provider, c.Version, c.Reason)
	case locker.Removed:
		p.line("  - %s %s", c.Provider, c.Version)
	case locker.Kept:
	}
}
