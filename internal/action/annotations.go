package action

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mirrorform/mirrorform/internal/report"
)

// maxAnnotations is how many errors, and how many warnings, GitHub shows for one step.
const maxAnnotations = 10

// The escapes of workflow commands.
var (
	escapeMessage  = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A").Replace
	escapeProperty = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C").Replace
)

// annotations returns the workflow commands that put problems on their lines.
func annotations(problems report.Problems, workspace string) string {
	var text strings.Builder
	written := map[string]int{}
	for _, p := range problems {
		level := "error"
		if p.Severity == report.Warning {
			level = "warning"
		}
		if written[level]++; written[level] > maxAnnotations {
			continue
		}
		title := cmp.Or(p.Subject(), "mirrorform")
		if p.Severity == report.Alarm {
			title = "Integrity alarm: " + title
		}
		properties := "title=" + escapeProperty(title)
		if file, inside := inWorkspace(workspace, p.At.File); inside {
			properties += ",file=" + escapeProperty(file)
			if p.At.Line > 0 {
				properties += fmt.Sprintf(",line=%d", p.At.Line)
			}
			p.At = report.Position{}
		}
		lines := cause(p)
		if p.Remedy != "" {
			lines = append(lines, clean("Fix: "+p.Remedy))
		}
		fmt.Fprintf(&text, "::%s %s::%s\n", level, properties, escapeMessage(strings.Join(lines, "\n")))
	}
	return text.String()
}

// cause says what went wrong, and what each source answered.
func cause(p report.Problem) []string {
	lines := []string{clean(p.Error())}
	for _, answer := range p.Answers {
		lines = append(lines, clean("- "+answer.Source+": "+answer.Said))
	}
	return lines
}

// clean makes outside text one line of bounded length.
func clean(text string) string {
	const most = 1000
	if short := fmt.Sprintf("%.*s", most, text); len(short) < len(text) {
		text = short + "…"
	}
	return report.Plain(text)
}
