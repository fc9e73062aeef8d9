package main

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mirrorform/mirrorform/internal/bundle"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// exporting is the flags of export.
type exporting struct {
	bundle.Options
	from, output string
	since        []string
	maxSize      sizeFlag
	inventory    bool
}

func (a *app) exportCommand() *cobra.Command {
	var x exporting
	cmd := &cobra.Command{
		Use:   "export --from LOCATION -o FILE",
		Short: "Write a mirror as one file, to carry across an air gap",
		Long: `Write a mirror as one reproducible tar, to carry across an air gap, and print its SHA-256.

To carry only what is new, give --since an earlier bundle, or the file that
"export --inventory" wrote on the far side.`,
		Args: takes(0),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.export(cmd.Context(), &x) },
	}
	flags := cmd.Flags()
	flags.StringVar(&x.from, "from", "", "the mirror to export (default: the manifest's output)")
	flags.StringVarP(&x.output, "output", "o", "", "the `file` to write, or - for standard output")
	flags.StringArrayVar(&x.since, "since", nil, "leave out what this earlier bundle or inventory `file` has; may be repeated")
	flags.Var(&x.maxSize, "max-size", "split a larger bundle into parts of this size, such as 4GB")
	flags.BoolVar(&x.inventory, "inventory", false, "write only a small list of what the mirror has, for --since")
	flags.BoolVar(&x.DryRun, "dry-run", false, "show what the bundle would hold, and write nothing")
	addSelectionFlags(flags, &x.Selection)
	addKeyFlag(flags, &x.Pins)
	for _, other := range []string{"since", "max-size", "platform", "lock-file", "key"} {
		cmd.MarkFlagsMutuallyExclusive("inventory", other)
	}
	return cmd
}

func (a *app) export(ctx context.Context, x *exporting) error {
	if err := a.loadManifest(x.from == ""); err != nil {
		return err
	}
	if x.from == "" {
		x.from = a.manifest.Output
	}
	source, err := a.openReader(ctx, x.from)
	if err != nil {
		return err
	}
	out, commit, err := a.openOutput(x)
	if err != nil {
		return err
	}
	if x.inventory {
		return a.exportInventory(ctx, x, source, out, commit)
	}
	x.Since, x.Progress = bundle.Inventory{}, a.progress()
	for _, path := range x.since {
		if err := x.Since.Load(ctx, path); err != nil {
			return err
		}
	}
	result := bundle.Export(ctx, source, out, x.Options)
	if !result.SHA256.IsZero() {
		if result.Files, err = commit(); err != nil {
			return err
		}
	}
	finish(a, result, result.Problems, func(p *printer) { p.exported(result) })
	return nil
}

type discarder struct{ *bundle.Output }

func (d discarder) Close() error {
	d.Discard()
	return nil
}

// openOutput returns where to write, and what makes that final. If it is
// standard output, the command's result goes to standard error.
func (a *app) openOutput(x *exporting) (out io.Writer, commit func() (files []string, err error), err error) {
	file, isFile := a.stdout.(*os.File)
	switch {
	case x.DryRun:
		return io.Discard, func() ([]string, error) { return []string{}, nil }, nil
	case x.output == "":
		return nil, nil, mistake("add -o FILE", "there is no file to write")
	case x.output != "-":
		output, err := bundle.Create(x.output, int64(x.maxSize), x.since)
		if err != nil {
			return nil, nil, err
		}
		a.opened = append(a.opened, discarder{output})
		return output, output.Commit, nil
	case x.maxSize != 0:
		return nil, nil, mistake("name a file with -o", "standard output cannot be split by --max-size")
	case isFile && term.IsTerminal(int(file.Fd())) && !x.inventory:
		return nil, nil, mistake("redirect it, or name a file with -o", "standard output is a terminal")
	}
	out, a.stdout = a.stdout, a.stderr
	return out, func() ([]string, error) { return []string{"-"}, nil }, nil
}

func (a *app) exportInventory(ctx context.Context, x *exporting, source transfer.Reader, out io.Writer, commit func() ([]string, error)) error {
	inventory, problems := bundle.TakeInventory(ctx, source.Mirror, x.Selection.Only)
	if len(problems) > 0 {
		return problems
	}
	result := struct {
		DryRun   bool            `json:"dry_run"`
		Files    []string        `json:"files"`
		Packages int             `json:"packages"`
		Problems report.Problems `json:"problems"`
	}{DryRun: x.DryRun, Packages: inventory.Len(), Problems: problems}
	if result.Packages == 0 {
		result.Problems = append(problems, report.Problem{
			Severity: report.Warning, Location: source.Location(), Message: "it has no package, so --since this inventory exports everything",
			Remedy: "if that is not expected, check --from",
		})
	}
	data, err := inventory.Encode()
	if err == nil {
		_, err = out.Write(data)
	}
	if err == nil {
		result.Files, err = commit()
	}
	if err != nil {
		return report.DiskFull(err)
	}
	finish(a, result, result.Problems, func(p *printer) {
		p.line("%s: an inventory of %s (%s).", x.output, count(result.Packages, "package"), size(int64(len(data))))
	})
	return nil
}

func (p *printer) exported(result *bundle.Result) {
	if result.SHA256.IsZero() && !result.DryRun {
		p.line("No bundle was written.")
		return
	}
	packages, total := 0, int64(0)
	for _, v := range result.Versions {
		packages, total = packages+len(v.Platforms), total+v.Size
		signer := "UNSIGNED"
		if v.Signer != "" {
			signer = "signed by " + string(v.Signer)
		}
		p.line("%s %s %v, %s, %s", v.Provider, v.Version, v.Platforms, knownSize(v.Size), signer)
	}
	holds := count(len(result.Versions), "version") + " (" + count(packages, "package") + ")"
	if result.LeftOut > 0 {
		holds += ", leaving out " + count(result.LeftOut, "package") + " that the far side has"
	}
	if result.DryRun {
		p.line("The bundle would hold %s: %s of zips.", holds, size(total))
		return
	}
	p.line("%s: %s, %s.", strings.Join(result.Files, ", "), size(result.Size), holds)
	p.line("SHA-256: %s", result.SHA256)
}
