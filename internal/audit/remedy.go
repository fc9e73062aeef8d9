package audit

import (
	"fmt"
	"strings"

	"github.com/mirrorform/mirrorform/internal/provider"
)

const (
	tryAgain = "mend the cause and verify again"
	deleteIt = "find out where it came from, and delete it"
)

// command is a command line that changes the audited mirror.
func (r *auditor) command(words string) string {
	if r.Manifest != "" {
		words += " -f " + quoted(r.Manifest)
	}
	if r.site != nil {
		return fmt.Sprintf("`mirrorform %s` on the folder or bucket behind this URL, and clear any CDN's copy", words)
	}
	return fmt.Sprintf("`mirrorform %s %s`", words, quoted(r.mirror.Location()))
}

// repair restores whatever the record describes. A copy may have no manifest or sources.
func (r *auditor) repair() string {
	if r.Manifest != "" {
		return "run " + r.command("sync --repair")
	}
	return "run " + r.command("sync --repair") + " or, for a copy, the import or publish that filled it, with --repair"
}

// withdraw is for a version whose record is itself wrong, or that no sync restores.
func (r *auditor) withdraw(a provider.Address, v provider.Version) string {
	return fmt.Sprintf("withdraw the version with %s; the next sync takes it afresh if the manifest selects it", r.command(fmt.Sprintf("prune --forget %s@%s", a, v)))
}

// restore is for another tool's file, whose right bytes no record holds.
func (r *auditor) restore() string {
	return "restore it from a sound copy or, with a manifest that selects this version, " + r.repair()
}

// quoted makes a location one word for a shell.
func quoted(word string) string {
	if !strings.ContainsAny(word, " \t'\"$&;()<>|*?`#") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
