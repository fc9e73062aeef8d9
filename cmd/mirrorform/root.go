package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/report"
)

// version is set by the release build.
var version string

// interrupted is the exit code after Ctrl-C, as shells have it.
const interrupted = 130

// run executes a command line and returns the exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr}
	defer a.close()
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && ctx.Err() == nil {
		problems, several := errors.AsType[report.Problems](err)
		if about := (report.Problem{}); !several {
			if !a.started {
				about = report.Problem{Severity: report.Mistake, Remedy: fmt.Sprintf("see `%s --help`", command.CommandPath())}
			}
			problems = report.Problems{report.From(err, about)}
		}
		finish(a, struct {
			Problems report.Problems `json:"problems"`
		}{problems}, problems, func(*printer) {})
	}
	if ctx.Err() != nil && !a.runsUntilStopped {
		a.progress().say("Interrupted. Nothing is left half written; run again to finish.")
		return interrupted
	}
	return a.exitCode
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "mirrorform",
		Short: "Build and keep a verified static mirror of Terraform and OpenTofu providers",
		Long: `Build and keep a verified static mirror of Terraform and OpenTofu providers.

A LOCATION is a folder, s3://bucket/prefix, gs://bucket/prefix, azblob://container/prefix,
sftp://user@host/path, davs://host/path, or a read-only https:// URL.

Exit codes: 0 done; 1 something asked for could not be had; 2 bad usage or manifest;
3 integrity alarm; 130 interrupted.`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVarP(&a.manifestPath, "file", "f", "", "the manifest (default "+defaultManifest+")")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "print no progress")
	flags.StringArrayVar(&a.network.CAFiles, "ca-file", nil, "PEM `file` of certificates to trust besides the system's")
	flags.DurationVar(&a.network.Timeout, "timeout", httpx.DefaultTimeout, "how long an HTTP host may stay silent")
	flags.IntVar(&a.network.Connections, "connections", httpx.DefaultConnections, "most requests at once to one HTTP host")
	_ = root.MarkPersistentFlagFilename("file", "yaml", "yml") // the flag exists

	root.AddCommand(
		a.initCommand(),
		a.generateCommand(),
		a.syncCommand(),
		a.publishCommand(),
		a.pruneCommand(),
		a.verifyCommand(),
		a.unpackCommand(),
		a.exportCommand(),
		a.importCommand(),
		a.serveCommand(),
		a.clientConfigCommand(),
		a.actionCommand(),
		a.lockCommand(),
		// The clients have this as a command, so people type it.
		&cobra.Command{Use: "version", Hidden: true, Args: takes(0), RunE: func(*cobra.Command, []string) error {
			return printTo(a.stdout, func(p *printer) { p.line("mirrorform version %s", root.Version) })
		}},
	)
	// An error from before a command's own work starts is one of usage.
	for _, command := range root.Commands() {
		work := command.RunE
		command.RunE = func(cmd *cobra.Command, args []string) error {
			if a.network.Timeout <= 0 || a.network.Connections <= 0 {
				return errors.New("--timeout and --connections must be above zero")
			}
			if err := refuseEmpty(cmd.Flags(), args); err != nil {
				return err
			}
			a.started = true
			return work(cmd, args)
		}
	}
	return root
}

// takes accepts exactly n arguments.
func takes(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch remedy := fmt.Sprintf("write `mirrorform %s`", cmd.Use); {
		case len(args) > n:
			return mistake(remedy, "%s has no use for the argument %q", cmd.Name(), args[n])
		case len(args) < n:
			return mistake(remedy, "%s lacks an argument", cmd.Name())
		}
		return nil
	}
}

// refuseEmpty keeps a shell variable that is not set from passing for the default,
// which would skip a comparison or write to another place.
func refuseEmpty(flags *pflag.FlagSet, args []string) (err error) {
	const remedy = "give it a value, or leave it out"
	if slices.Contains(args, "") {
		return mistake(remedy, "an argument is empty")
	}
	flags.Visit(func(flag *pflag.Flag) {
		if flag.Value.Type() == "string" && flag.Value.String() == "" {
			err = mistake(remedy, "--%s is empty", flag.Name)
		}
	})
	return err
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}
