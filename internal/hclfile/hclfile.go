// Package hclfile parses HCL and turns its diagnostics into problems.
package hclfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"

	"github.com/mirrorform/mirrorform/internal/report"
)

// Parse parses HCL's JSON syntax if name ends in .json, and else its native one.
func Parse(name string, data []byte) (hcl.Body, hcl.Diagnostics) {
	if strings.HasSuffix(name, ".json") {
		file, diags := hcljson.Parse(data, name)
		return file.Body, diags
	}
	file, diags := hclsyntax.ParseConfig(data, name, hcl.InitialPos)
	return file.Body, diags
}

// Errorf makes one error about a place.
func Errorf(at hcl.Range, format string, args ...any) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: fmt.Sprintf(format, args...), Subject: &at}}
}

// Position is where a range starts.
func Position(at hcl.Range) report.Position {
	return report.Position{File: at.Filename, Line: at.Start.Line}
}

// Problem is the first error of diags, which must have one, as a mistake. Later
// errors mostly follow from the first.
func Problem(diags hcl.Diagnostics, remedy string) *report.Problem {
	first := diags[slices.IndexFunc(diags, func(d *hcl.Diagnostic) bool { return d.Severity == hcl.DiagError })]
	p := &report.Problem{Severity: report.Mistake, Message: first.Summary, Remedy: remedy}
	if first.Detail != "" {
		p.Message += ": " + strings.TrimSuffix(strings.Join(strings.Fields(first.Detail), " "), ".")
	}
	if first.Subject != nil {
		p.At = Position(*first.Subject)
	}
	return p
}
