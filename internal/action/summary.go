package action

import (
	"fmt"
	"html"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/mirrorform/mirrorform/internal/locker"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/publish"
)

// maxTable keeps the four tables that a run can have under 1 MiB, past which
// GitHub drops the whole summary.
const maxTable = 200_000

// summary is the job summary. Outside text appears only in its tables.
func summary(r *Result, workspace string) string {
	text := "## mirrorform\n\n" + headline(r) + "\n"
	text += problemTable(r.worstFirst(), workspace).String()
	if r.Sync != nil {
		text += addedTable(r.Sync).String() + heldTable(r.Sync.Held).String()
	}
	if r.Prune != nil {
		text += removedTable(r.Prune).String()
	}
	if r.Lock != nil {
		text += lockTable(r.Lock.Files, workspace).String()
	}
	return text
}

func headline(r *Result) string {
	t := r.totals()
	var parts []string
	say := func(format string, args ...any) { parts = append(parts, fmt.Sprintf(format, args...)) }
	switch {
	case r.Problems.ExitCode() == report.Alarm.ExitCode():
		say("**Integrity alarm.**")
	case r.ExitCode != r.Problems.ExitCode():
		say("**Cancelled.** Run again to finish.")
	case r.ExitCode != 0:
		say("**Failed.**")
	}
	would := ""
	if t.dryRun {
		say("Dry run: nothing was written.")
		would = "would be "
	}
	switch {
	case t.added > 0:
		say("%s (%s) %sadded, %d unchanged.", english.Plural(t.added, "version", ""), size(t.addedBytes), would, t.unchanged)
	case t.changed:
		say("No version added, %d unchanged.", t.unchanged)
	case r.Sync != nil:
		say("No change; %s up to date.", english.Plural(t.unchanged, "version is", "versions are"))
	}
	if t.delisted+t.deleted > 0 {
		say("%d %sdelisted, %d %[2]sdeleted.", t.delisted, would, t.deleted)
	}
	if r.Lock != nil {
		say("%d of %s passed.", len(r.Lock.Files)-t.outdated, english.Plural(len(r.Lock.Files), "root module", ""))
	}
	return strings.Join(parts, " ")
}

func problemTable(problems report.Problems, workspace string) *table {
	t := newTable("Problems", "Severity", "Where", "What", "Fix")
	for _, p := range problems {
		at := p.At
		at.File, _ = inWorkspace(workspace, at.File)
		p.At = report.Position{}
		t.add(cell(string(p.Severity)), cell(at.String()), cell(cause(p)...), cell(p.Remedy))
	}
	return t
}

func addedTable(result *transfer.Result) *table {
	t := newTable(tense(result.DryRun, "Added", "Would be added"), "Provider", "Version", "Change", "Platforms", "Size", "Signer", "Target")
	for _, added := range result.Added {
		var platforms []string
		for _, p := range added.Packages {
			name := p.Platform.String()
			if !p.Signed && added.Signer != "" {
				name += " (UNSIGNED)"
			}
			platforms = append(platforms, name)
		}
		signer := markup("<strong>UNSIGNED</strong>")
		if added.Signer != "" {
			signer = cell(added.SignerName, string(added.Signer))
		}
		t.add(cell(added.Provider.String()), cell(added.Version.String()), cell(string(added.Action)),
			cell(platforms...), cell(size(added.Size())), signer, cell(added.Locations...))
	}
	return t
}

func heldTable(held []transfer.Held) *table {
	t := newTable("Held back by `min_age`", "Provider", "Version", "Until")
	for _, h := range held {
		t.add(cell(h.Provider.String()), cell(h.Version.String()), cell(moment(h.Until)))
	}
	return t
}

func removedTable(result *publish.PruneResult) *table {
	t := newTable(tense(result.DryRun, "Pruned", "Would be pruned"), "Provider", "Version", "Change", "Size", "Deleted after", "Target")
	for _, r := range result.Removed {
		t.add(cell(r.Provider.String()), cell(r.Version.String()), cell(string(r.Step)), cell(size(r.Size)), cell(moment(r.DeleteAfter)), cell(r.Location))
	}
	return t
}

func lockTable(files []locker.File, workspace string) *table {
	t := newTable("Lock files to mend", "File", "State")
	states := map[locker.Status]string{locker.Created: "missing", locker.Updated: "out of date", locker.Failed: "cannot be completed"}
	for _, f := range files {
		if f.Status != locker.Unchanged {
			path, _ := inWorkspace(workspace, f.Path)
			t.add(cell(path), cell(states[f.Status]))
		}
	}
	return t
}

func tense(dryRun bool, done, planned string) string {
	if dryRun {
		return planned
	}
	return done
}

func size(bytes int64) string {
	if bytes <= 0 {
		return "size unknown"
	}
	return humanize.IBytes(uint64(bytes))
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02 15:04 UTC")
}

// markup is HTML on one line.
type markup string

// cell turns lines of outside text into markup.
func cell(lines ...string) markup {
	escaped := make([]string, len(lines))
	for i, line := range lines {
		escaped[i] = html.EscapeString(clean(line))
	}
	return markup(strings.Join(escaped, "<br>"))
}

// table is written in HTML. Markdown is not read between <table> and the next
// blank line, and no cell can hold a line break, so text that is escaped for HTML
// cannot become a link, an image or another row.
type table struct {
	title, head string
	rows        strings.Builder
	leftOut     int
}

func newTable(title string, columns ...string) *table {
	return &table{title: title, head: "<tr><th>" + strings.Join(columns, "</th><th>") + "</th></tr>\n"}
}

func (t *table) add(cells ...markup) {
	row := "<tr>"
	for _, c := range cells {
		row += "<td>" + string(c) + "</td>"
	}
	if row += "</tr>\n"; t.leftOut > 0 || t.rows.Len()+len(row) > maxTable {
		t.leftOut++
		return
	}
	t.rows.WriteString(row)
}

// String is empty for a table with no rows.
func (t *table) String() string {
	if t.rows.Len() == 0 && t.leftOut == 0 {
		return ""
	}
	text := fmt.Sprintf("\n### %s\n\n<table>\n%s%s</table>\n", t.title, t.head, t.rows.String())
	if t.leftOut > 0 {
		text += fmt.Sprintf("\n%d more are in the log and in the `result-file` output.\n", t.leftOut)
	}
	return text
}
