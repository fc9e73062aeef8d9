package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mirrorform/mirrorform/internal/action"
	"github.com/mirrorform/mirrorform/internal/locker"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/publish"
)

// actionCommand is the last step of action.yml.
func (a *app) actionCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "github-action",
		Short:  "Run as the GitHub Action, with the inputs in MIRRORFORM_INPUTS",
		Hidden: true,
		Args:   takes(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			runner, err := action.FindRunner(a.stdout)
			if err != nil {
				return err
			}
			result := &action.Result{Problems: report.Problems{}}
			err = a.runAction(cmd, result)
			if problems, several := errors.AsType[report.Problems](err); several {
				result.Problems = append(result.Problems, problems...)
			} else if err != nil && cmd.Context().Err() == nil {
				result.Problems = append(result.Problems, report.From(err, report.Problem{}))
			}
			if result.ExitCode = result.Problems.ExitCode(); cmd.Context().Err() != nil {
				result.ExitCode = interrupted
			}
			if err := runner.Report(result); err != nil {
				result.Problems = append(result.Problems, report.From(err, report.Problem{}))
			}
			finish(a, result, result.Problems, func(p *printer) { p.actionResult(result) })
			return nil
		},
	}
}

// runAction fills result with as much as was done before any error.
func (a *app) runAction(cmd *cobra.Command, result *action.Result) error {
	inputs, err := parseActionInputs(os.Getenv("MIRRORFORM_INPUTS"))
	if err != nil {
		return err
	}
	flags := pflag.NewFlagSet(inputs.command(), pflag.ContinueOnError)
	flags.String("command", "", "")
	flags.Bool("cache", true, "") // action.yml has acted on it
	flags.StringVar(&a.manifestPath, "manifest", "", "")
	for _, name := range []string{"ca-file", "timeout", "connections"} {
		flags.AddFlag(cmd.Flag(name))
	}
	apply := func() error {
		if err := inputs.apply(flags); err != nil {
			return err
		}
		if a.network.Timeout <= 0 || a.network.Connections <= 0 {
			return mistake("raise or remove them", "the inputs timeout and connections must be above zero")
		}
		return nil
	}
	switch inputs.command() {
	case "sync":
		return a.syncAction(cmd.Context(), flags, apply, result)
	case "lock-check":
		return a.lockAction(cmd.Context(), flags, apply, result)
	}
	return mistake("write sync or lock-check", "the input command cannot be %.80q", inputs.command())
}

// syncAction adds its inputs to flags, calls apply to have them set, and runs.
func (a *app) syncAction(ctx context.Context, flags *pflag.FlagSet, apply func() error, result *action.Result) (err error) {
	var s syncing
	s.addFlags(flags)
	targets := flags.StringArray("targets", nil, "")
	prune := flags.Bool("prune", false, "")
	maxDeletions := flags.Int("max-deletions", publish.DefaultMaxDeletions, "")
	if err := apply(); err != nil {
		return err
	}
	if *prune && s.share.shard.count > 1 {
		return mistake("prune in a run with no shard", "the inputs prune and shard do not go together: one shard cannot see another's integrity alarm")
	}
	if result.Sync, err = a.sync(ctx, &s, func() []string { return *targets }); err != nil {
		return err
	}
	result.Sync.Problems = s.invalidate(ctx, result.Sync.Targets, result.Sync.Problems)
	result.Problems = append(result.Problems, result.Sync.Problems...)
	if !*prune || ctx.Err() != nil {
		return nil
	}
	// After an alarm, an old version may be the only sound one, or the evidence.
	if result.Problems.ExitCode() == report.Alarm.ExitCode() {
		return report.Errorf(report.Warning, "end the alarm; the next run then prunes", "nothing was pruned, because the sync raised an integrity alarm")
	}
	p := pruning{writing: writing{dryRun: s.dryRun, singleWriter: s.singleWriter}, share: s.share, maxDeletions: *maxDeletions}
	if result.Prune, err = a.prune(ctx, &p, *targets); err != nil {
		return err
	}
	result.Prune.Problems = p.invalidate(ctx, result.Prune.Targets, result.Prune.Problems)
	result.Problems = append(result.Problems, result.Prune.Problems...)
	return nil
}

// lockAction is as syncAction, for lock --check.
func (a *app) lockAction(ctx context.Context, flags *pflag.FlagSet, apply func() error, result *action.Result) error {
	options := locker.Options{Check: true}
	where := flags.String("mirror", "", "")
	dirs := flags.StringArray("directories", nil, "")
	flags.BoolVar(&options.Recursive, "recursive", false, "")
	addPlatformFlag(flags, &options.Platforms, "")
	addKeyFlag(flags, &options.Pins)
	holder := &cobra.Command{}
	addClientFlag(holder, &options.Client)
	flags.AddFlagSet(holder.Flags())
	if err := apply(); err != nil {
		return err
	}
	if *where == "" {
		return mistake("add `mirror: LOCATION` under `with:`", "lock-check needs the input mirror")
	}
	if err := a.loadManifest(false); err != nil {
		return err
	}
	reader, err := a.openReader(ctx, *where)
	if err != nil {
		return err
	}
	options.Dirs = orCurrent(*dirs)
	if result.Lock, err = locker.Run(ctx, reader, options); err != nil {
		return err
	}
	result.Problems = append(result.Problems, result.Lock.Problems...)
	return nil
}

func (p *printer) actionResult(result *action.Result) {
	if result.Sync != nil {
		p.transfer(result.Sync)
	}
	if result.Prune != nil {
		p.pruned(result.Prune)
	}
	if result.Lock != nil {
		p.lockResult(result.Lock)
	}
}
