package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"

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
3 integrity alarm.`,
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
	)
	// An error from before a command's own work starts is one of usage.
	for _, command := range root.Commands() {
		work := command.RunE
		command.RunE = func(cmd *cobra.Command, args []string) error {
			if a.network.Timeout <= 0 || a.network.Connections <= 0 {
				return errors.New("--timeout and --connections must be above zero")
			}
			a.started = true
			return work(cmd, args)
		}
	}
	return root
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}
