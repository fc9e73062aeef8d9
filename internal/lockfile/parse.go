package lockfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/hclfile"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

const (
	maxSize = 4 << 20
	remedy  = "correct that line, or restore the lock file from version control"
)

// Read reads the lock file at path. If there is none, the error is
// fs.ErrNotExist; for a file that the clients would refuse, see Parse.
func Read(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxSize {
		return nil, &report.Problem{
			Severity: report.Mistake, At: report.Position{File: path},
			Message: "it is larger than the limit of 4 MiB for a lock file", Remedy: "name only lock files",
		}
	}
	return Parse(path, data)
}

// Parse refuses what the clients refuse. The error is a *report.Problem of
// severity Mistake, with name as its file and the line.
func Parse(name string, data []byte) (*File, error) {
	if f, ok := parseCanonical(data); ok {
		return f, nil
	}
	return parseHCL(name, data)
}

var header = regexp.MustCompile(`\A\x{FEFF}?` + headerStart + `(terraform|tofu) init"`)

func client(data []byte) string {
	if m := header.FindSubmatch(data); m != nil {
		return string(m[1])
	}
	return ""
}

// parseCanonical reads a file that is exactly as a client writes it, many times
// faster than an HCL parser. It only guesses at the values: what makes the
// guess right is that writing them gives the same bytes again.
func parseCanonical(data []byte) (*File, bool) {
	if !utf8.Valid(data) {
		return nil, false
	}
	f := &File{Client: client(data)}
	entry, number := &Entry{}, 0
	for line := range strings.Lines(string(data)) {
		number++
		key, rest, _ := strings.Cut(line, `"`)
		value, _, _ := strings.Cut(rest, `"`)
		var err error
		switch key {
		case "provider ":
			f.Entries = append(f.Entries, Entry{Line: number})
			previous := entry.Address
			entry = &f.Entries[len(f.Entries)-1]
			if entry.Address, err = parseAddress(value); entry.Address == previous {
				return nil, false
			}
		case "  version = ", "  version     = ":
			entry.Version, err = parseVersion(value)
		case "  constraints = ":
			entry.Constraint, err = parseConstraint(value)
		case "    ":
			var h hashing.Hash
			h, err = parseHash(value)
			entry.Hashes = append(entry.Hashes, h)
		}
		if err != nil {
			return nil, false
		}
	}
	return f, bytes.Equal(f.Bytes(), data)
}

var (
	fileSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "provider", LabelNames: []string{"address"}},
		{Type: "module", LabelNames: []string{"path"}}, // reserved: clients ignore and drop it
	}}
	entrySchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{
		{Name: "version", Required: true}, {Name: "constraints"}, {Name: "hashes"},
	}}
)

func parseHCL(name string, data []byte) (*File, error) {
	if at := conflictMarker.FindIndex(data); at != nil {
		return nil, &report.Problem{
			Severity: report.Mistake, At: report.Position{File: name, Line: 1 + bytes.Count(data[:at[0]], []byte("\n"))},
			Message: "the lock file has an unresolved merge conflict", Remedy: "keep either side, then run `mirrorform lock`",
		}
	}
	body, diags := hclfile.Parse(name, data)
	if diags.HasErrors() {
		return nil, hclfile.Problem(diags, remedy)
	}
	content, diags := body.Content(fileSchema)
	f := &File{Client: client(data)}
	seen := map[provider.Address]int{}
	for _, block := range content.Blocks.OfType("provider") {
		entry, entryDiags := parseEntry(block)
		diags = append(diags, entryDiags...)
		if first, ok := seen[entry.Address]; ok {
			diags = append(diags, hclfile.Errorf(block.DefRange, "%s is already locked on line %d", entry.Address, first)...)
		}
		seen[entry.Address] = entry.Line
		f.Entries = append(f.Entries, entry)
	}
	if diags.HasErrors() {
		return nil, hclfile.Problem(diags, remedy)
	}
	return f, nil
}

var conflictMarker = regexp.MustCompile(`(?m)^<<<<<<< `)

func parseEntry(block *hcl.Block) (Entry, hcl.Diagnostics) {
	entry := Entry{Line: block.DefRange.Start.Line}
	var err error
	if entry.Address, err = parseAddress(block.Labels[0]); err != nil {
		return entry, hclfile.Errorf(block.DefRange, "%v", err)
	}
	content, diags := block.Body.Content(entrySchema)
	if diags.HasErrors() {
		return entry, diags
	}
	entry.Version = parseString(content.Attributes["version"].Expr, parseVersion, &diags)
	if attribute, ok := content.Attributes["constraints"]; ok {
		entry.Constraint = parseString(attribute.Expr, parseConstraint, &diags)
	}
	if attribute, ok := content.Attributes["hashes"]; ok {
		items, listDiags := hcl.ExprList(attribute.Expr)
		if diags = append(diags, listDiags...); len(items) == 0 {
			diags = append(diags, hclfile.Errorf(attribute.Range, "clients refuse an empty list of hashes: leave the list out")...)
		}
		for _, item := range items {
			entry.Hashes = append(entry.Hashes, parseString(item, parseHash, &diags))
		}
	}
	return entry, diags
}

func parseString[T any](expr hcl.Expression, parse func(string) (T, error), diags *hcl.Diagnostics) (parsed T) {
	value, valueDiags := expr.Value(nil)
	if valueDiags.HasErrors() || value.IsNull() || !value.IsKnown() || value.Type() != cty.String {
		*diags = append(*diags, hclfile.Errorf(expr.Range(), "the value must be a string in quotes")...)
		return parsed
	}
	parsed, err := parse(value.AsString())
	if err != nil {
		*diags = append(*diags, hclfile.Errorf(expr.Range(), "%v", err)...)
	}
	return parsed
}

func parseAddress(s string) (provider.Address, error) {
	address, err := provider.ParseAddress(s, provider.TerraformHost)
	if err == nil && address.IsBuiltIn() {
		err = fmt.Errorf("%s is built in, and cannot be locked", address)
	}
	return address, normalised(s, address, err)
}

func parseVersion(s string) (provider.Version, error) {
	version, err := provider.ParseVersion(s)
	return version, normalised(s, version, err)
}

func parseConstraint(s string) (provider.Constraint, error) {
	constraint, err := provider.ParseConstraint(s)
	return constraint, normalised(s, constraint, err)
}

func normalised(text string, parsed fmt.Stringer, err error) error {
	if err == nil && parsed.String() != text {
		return fmt.Errorf("clients refuse %q in a lock file: write %q", text, parsed)
	}
	return err
}

func parseHash(s string) (hashing.Hash, error) {
	if strings.Index(s, ":") < 1 {
		return "", fmt.Errorf("the hash %.80q lacks a scheme such as \"h1:\"", s)
	}
	return hashing.Hash(s), nil
}
