// Package report is what a command has to tell: plain data that the command
// line prints as text or JSON and turns into an exit code.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/mirrorform/mirrorform/internal/provider"
)

// Severity says how bad a problem is.
type Severity string

const (
	// Warning leaves the exit code at 0.
	Warning Severity = "warning"
	// Failure is something asked for that could not be had: exit 1.
	Failure Severity = "failure"
	// Mistake is bad usage or a bad manifest: exit 2.
	Mistake Severity = "mistake"
	// Alarm is a bad signature, a wrong checksum, a changed release or a damaged mirror: exit 3.
	Alarm Severity = "alarm"
)

// ExitCode is the process's exit code when this is its worst problem.
func (s Severity) ExitCode() int {
	return slices.Index([]Severity{Warning, Failure, Mistake, Alarm}, s)
}

// Position is a place in a file that the user wrote. Line may be 0.
type Position struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Answer is what one source said when asked for something.
type Answer struct {
	Source string `json:"source"`
	Said   string `json:"said"`
}

// Problem is one thing that went wrong, and what ends it. It is also an error.
type Problem struct {
	Severity Severity `json:"severity"`
	// At is the line of the manifest, or other file, that the problem is about.
	At       Position          `json:"at,omitzero"`
	Provider provider.Address  `json:"provider,omitzero"`
	Version  provider.Version  `json:"version,omitzero"`
	Platform provider.Platform `json:"platform,omitzero"`
	// Location is the mirror concerned.
	Location string   `json:"location,omitempty"`
	Message  string   `json:"message"`
	Answers  []Answer `json:"answers,omitempty"`
	// Remedy names the manifest line or the command that ends the problem.
	Remedy string `json:"remedy,omitempty"`
}

// Subject names the package, version or provider concerned, or is empty.
func (p *Problem) Subject() string {
	var parts []string
	if p.Provider != (provider.Address{}) {
		parts = append(parts, p.Provider.String())
	}
	if p.Version != (provider.Version{}) {
		parts = append(parts, p.Version.String())
	}
	if p.Platform != (provider.Platform{}) {
		parts = append(parts, p.Platform.String())
	}
	return strings.Join(parts, " ")
}

func (p *Problem) Error() string {
	parts := []string{p.At.String(), p.Location, p.Subject(), p.Message}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

// Problems is a list of problems. As an error it carries several at once.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i := range ps {
		lines[i] = ps[i].Error()
	}
	return strings.Join(lines, "\n")
}

// ExitCode is the exit code of the worst problem.
func (ps Problems) ExitCode() int {
	code := 0
	for _, p := range ps {
		code = max(code, p.Severity.ExitCode())
	}
	return code
}

// Collector gathers problems from concurrent work. The zero value is ready.
type Collector struct {
	mu       sync.Mutex
	problems Problems
}

// Add notes problems.
func (c *Collector) Add(problems ...Problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.problems = append(c.problems, problems...)
}

// Problems returns what was noted in a stable order, the worst last, without
// repeats. It is never nil.
func (c *Collector) Problems() Problems {
	c.mu.Lock()
	defer c.mu.Unlock()
	order := func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Severity.ExitCode(), b.Severity.ExitCode()), a.Provider.Compare(b.Provider),
			a.Version.Compare(b.Version), a.Platform.Compare(b.Platform), cmp.Compare(a.At.File, b.At.File),
			cmp.Compare(a.At.Line, b.At.Line), cmp.Compare(a.Location, b.Location), cmp.Compare(a.Message, b.Message))
	}
	sorted := append(Problems{}, c.problems...)
	slices.SortStableFunc(sorted, order)
	return slices.CompactFunc(sorted, func(a, b Problem) bool { return order(a, b) == 0 })
}

// Plain makes outside text safe for one line of a terminal or a CI log, by
// replacing control and formatting characters with spaces.
func Plain(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, s)
}
