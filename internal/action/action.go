// Package action tells a GitHub Actions runner what a run did: outputs, the job
// summary and annotations. docs/github-action.md describes what users see.
package action

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/internal/locker"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/publish"
)

// Result is what one run of the action did. A part that did not run is nil.
type Result struct {
	ExitCode int                  `json:"exit_code"`
	Sync     *transfer.Result     `json:"sync,omitempty"`
	Prune    *publish.PruneResult `json:"prune,omitempty"`
	Lock     *locker.Result       `json:"lock,omitempty"`
	// Problems are those of all the parts, and any that kept one from running.
	Problems report.Problems `json:"problems"`
}

// worstFirst puts what matters most where no limit cuts it off.
func (r *Result) worstFirst() report.Problems {
	return slices.SortedStableFunc(slices.Values(r.Problems), func(a, b report.Problem) int {
		return cmp.Compare(b.Severity.ExitCode(), a.Severity.ExitCode())
	})
}

// Runner is where a runner takes a step's results.
type Runner struct {
	// Log is the step's standard output.
	Log io.Writer
	// OutputFile and SummaryFile are appended to.
	OutputFile, SummaryFile string
	// Workspace is the root of the repository; Temp is emptied after the job.
	Workspace, Temp string
}

// FindRunner reads the variables that a runner sets for every step.
func FindRunner(log io.Writer) (*Runner, error) {
	r := &Runner{Log: log}
	for name, value := range map[string]*string{
		"GITHUB_OUTPUT": &r.OutputFile, "GITHUB_STEP_SUMMARY": &r.SummaryFile, "GITHUB_WORKSPACE": &r.Workspace, "RUNNER_TEMP": &r.Temp,
	} {
		if *value = os.Getenv(name); *value == "" {
			return nil, report.Errorf(report.Mistake, "use `mirrorform sync` or `mirrorform lock --check` elsewhere",
				"this command runs only in GitHub Actions, and %s is not set", name)
		}
	}
	return r, nil
}

// Report writes the annotations, the summary and the outputs. One that fails does
// not keep the others from being written.
func (r *Runner) Report(result *Result) error {
	_, logErr := io.WriteString(r.Log, annotations(result.worstFirst(), r.Workspace))
	files, filesErr := r.writeFiles(result)
	err := errors.Join(logErr, filesErr,
		appendTo(r.SummaryFile, summary(result, r.Workspace)),
		appendTo(r.OutputFile, encodeOutputs(append(outputsOf(result), files...))))
	if err != nil {
		return fmt.Errorf("reporting to the runner: %w", err)
	}
	return nil
}

// writeFiles stores what may be too long for an output, in a new folder, since a
// job may run the action twice.
func (r *Runner) writeFiles(result *Result) ([]output, error) {
	document, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(r.Temp, "mirrorform-result-")
	if err != nil {
		return nil, err
	}
	var lines strings.Builder
	for _, path := range result.changedPaths() {
		lines.WriteString(path + "\n")
	}
	resultFile, pathsFile := filepath.Join(dir, "result.json"), filepath.Join(dir, "changed-paths.txt")
	return []output{{"result-file", resultFile}, {"changed-paths-file", pathsFile}},
		errors.Join(appendTo(resultFile, string(document)+"\n"), appendTo(pathsFile, lines.String()))
}

func appendTo(name, text string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// inWorkspace returns a file's path as the repository has it, or false if it lies elsewhere.
func inWorkspace(workspace, file string) (string, bool) {
	absolute, err := filepath.Abs(file)
	if file == "" || err != nil {
		return file, false
	}
	relative, err := filepath.Rel(workspace, absolute)
	if err != nil || !filepath.IsLocal(relative) {
		return file, false
	}
	return filepath.ToSlash(relative), true
}
