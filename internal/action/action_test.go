package action_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/action"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/publish"
)

// reported is what a runner gets for a result.
func reported(t *testing.T, result *action.Result) (log, summary string, outputs map[string]string) {
	t.Helper()
	dir, out := t.TempDir(), &strings.Builder{}
	runner := action.Runner{Log: out, OutputFile: filepath.Join(dir, "output"), SummaryFile: filepath.Join(dir, "summary"), Workspace: dir, Temp: dir}
	if err := runner.Report(result); err != nil {
		t.Fatal(err)
	}
	return out.String(), readFile(t, runner.SummaryFile), readPairs(t, runner.OutputFile)
}

// resultWith has text wherever outside text can be, n times in each list.
func resultWith(text string, n int) *action.Result {
	r := &action.Result{Sync: &transfer.Result{Targets: []transfer.Target{{}}}, Prune: &publish.PruneResult{}}
	for i := range n {
		r.Sync.Added = append(r.Sync.Added, transfer.Added{
			Signer: "ABCD", SignerName: text, Locations: []string{text}, Packages: []transfer.Supplied{{Source: text}},
		})
		r.Sync.Held = append(r.Sync.Held, transfer.Held{})
		r.Sync.Targets[0].ChangedPaths = append(r.Sync.Targets[0].ChangedPaths, fmt.Sprintf("%06d/%s", i, text))
		r.Prune.Removed = append(r.Prune.Removed, publish.Removal{Location: text})
		r.Problems = append(r.Problems, report.Problem{
			Severity: report.Warning, At: report.Position{File: text}, Location: text, Message: text, Remedy: text,
			Answers: []report.Answer{{Source: text, Said: text}},
		})
	}
	return r
}

func TestOutsideTextStaysText(t *testing.T) {
	t.Parallel()
	const text = "marker</td></table><img src=x>\r\n\r\n# marker [a](b) \u202e%0A\n::error::marker\nEOF\nchanged=true"
	log, summary, outputs := reported(t, resultWith(text, 1))

	// Markdown is not read in a row of an HTML table, so only these tags can take effect.
	row := regexp.MustCompile("^<tr>(<td>([^<>\r\u202e]|<br>)*</td>)+</tr>\n$")
	rows, inTable := 0, false
	for line := range strings.Lines(summary) {
		inTable = line == "<table>\n" || inTable && line != "\n"
		if strings.Contains(line, "marker") {
			if rows++; !inTable || !row.MatchString(line) {
				t.Errorf("outside text has left its cell: %q", line)
			}
		}
	}
	if rows != 3 {
		t.Errorf("%d rows hold the text, want 3:\n%s", rows, summary)
	}
	if !regexp.MustCompile("^::warning title=mirrorform::[^\r\n]*%250A[^\r\n]*\n$").MatchString(log) {
		t.Errorf("want one command, with no file since that is outside the workspace; got %q", log)
	}
	if outputs["changed"] != "false" || outputs["changed-paths"] != "000000/"+text {
		t.Errorf("a path has set an output: %q", outputs)
	}
}

func TestAHugeResultStaysWithinGitHubsLimits(t *testing.T) {
	t.Parallel()
	const n = 5000
	result := resultWith(strings.Repeat("&", 50), n)
	result.Problems = append(result.Problems, report.Problem{Severity: report.Alarm, Message: "the last problem" + strings.Repeat("<", 2<<20)})
	result.ExitCode = 3
	log, summary, outputs := reported(t, result)

	if len(summary) >= 1<<20 {
		t.Errorf("the summary has %d bytes", len(summary))
	}
	wantIn(t, summary, "the last problem", "### Added", "### Held back", "### Pruned", " more are in the log")
	if errors, warnings := strings.Count(log, "::error "), strings.Count(log, "::warning "); errors != 1 || warnings != 10 {
		t.Errorf("%d errors and %d warnings are annotated, want 1 and 10", errors, warnings)
	}
	part, all := outputs["changed-paths"], readFile(t, outputs["changed-paths-file"])
	if len(part) > 100_000 || !strings.HasPrefix(all, part+"\n") || outputs["changed-paths-truncated"] != "true" || strings.Count(all, "\n") != n {
		t.Errorf("changed-paths has %d bytes, truncated is %s, and the file has %d lines", len(part), outputs["changed-paths-truncated"], strings.Count(all, "\n"))
	}
}

func TestUnsignedPackagesAreMarked(t *testing.T) {
	t.Parallel()
	for _, added := range []transfer.Added{
		{Packages: []transfer.Supplied{{}}},
		{Signer: "ABCD", Packages: []transfer.Supplied{{Signed: true}, {}}},
	} {
		_, summary, _ := reported(t, &action.Result{Sync: &transfer.Result{Added: []transfer.Added{added}}})
		if strings.Count(summary, "UNSIGNED") != 1 {
			t.Errorf("want one mark in:\n%s", summary)
		}
	}
}

func TestOutputsAreWrittenWhenTheSummaryCannotBe(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runner := action.Runner{Log: &strings.Builder{}, OutputFile: filepath.Join(dir, "output"), SummaryFile: dir, Temp: dir}
	if err := runner.Report(&action.Result{ExitCode: 130}); err == nil {
		t.Error("no error")
	}
	if got := readPairs(t, runner.OutputFile)["exit-code"]; got != "130" {
		t.Errorf("exit-code is %q", got)
	}
}
