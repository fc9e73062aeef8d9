package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/mirrorform/mirrorform/internal/report"
)

// printer writes lines in which outside text stays text.
type printer struct{ out *bufio.Writer }

func (p *printer) line(format string, args ...any) {
	text := report.Plain(fmt.Sprintf(format, args...))
	// A CI runner takes these for commands, wherever the text came from.
	if strings.HasPrefix(strings.TrimSpace(text), "::") {
		text = strings.Replace(text, "::", ": :", 1)
	}
	_, _ = p.out.WriteString(strings.ReplaceAll(text, "##[", "# #[") + "\n") // Flush reports it
}

func printTo(w io.Writer, text func(*printer)) error {
	p := &printer{out: bufio.NewWriter(w)}
	text(p)
	return p.out.Flush()
}

// finish ends a command. The result goes to stdout, as JSON or as text; the
// problems go to stderr, and the worst one is the exit code.
func finish[T any](a *app, result T, problems report.Problems, text func(*printer)) {
	a.progress().stop()
	var err error
	if a.json {
		encoder := json.NewEncoder(a.stdout)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(result)
	} else {
		err = printTo(a.stdout, text)
	}
	if err != nil {
		problems = append(problems, report.From(fmt.Errorf("writing the result: %w", err), report.Problem{}))
	}
	_ = printTo(a.stderr, func(p *printer) { p.problems(problems) }) // there is nowhere left to say so
	a.exitCode = problems.ExitCode()
}

func (p *printer) problems(problems report.Problems) {
	labels := map[report.Severity]string{report.Warning: "warning", report.Failure: "error", report.Mistake: "error", report.Alarm: "ALARM"}
	for _, problem := range problems {
		p.line("%s: %s", labels[problem.Severity], problem.Error())
		for _, answer := range problem.Answers {
			p.line("    %s: %s", answer.Source, answer.Said)
		}
		if problem.Remedy != "" {
			p.line("  fix: %s", problem.Remedy)
		}
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// count is "1 version" or "2 versions".
func count(n int, noun string) string { return english.Plural(n, noun, "") }
