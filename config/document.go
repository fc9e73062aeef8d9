package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"

	"github.com/mirrorform/mirrorform/internal/report"
)

const (
	// maxExpanded bounds a manifest's size with every alias written out.
	maxExpanded = 2 * MaxSize
	// maxValues bounds the parser's memory: "a," is two bytes in a file and some
	// hundreds once parsed. Each value follows one of valueMarks.
	maxValues  = 500_000
	valueMarks = ",:-?[{"
)

// document parses the YAML, and returns nil if it cannot be read as one document.
func (l *loader) document(data []byte) *yaml.Node {
	// Text copied from a web page has no-break spaces, which nobody can see.
	data = bytes.ReplaceAll(withoutBOM(data), []byte("\u00a0"), []byte(" "))
	values := 0
	for _, mark := range []byte(valueMarks) {
		values += bytes.Count(data, []byte{mark})
	}
	if values > maxValues {
		l.mistake(&yaml.Node{Line: 1}, "split it into several manifests", "the manifest is larger than the limit of 500,000 values")
		return nil
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var root *yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			l.add(l.syntaxMistake(string(data), err))
			return nil
		}
		if content := document.Content[0]; !isNull(content) {
			if root != nil {
				l.mistake(&document, "remove the `---` line and join the two parts", "a second YAML document starts here")
				return nil
			}
			root = content
		}
	}
	if root == nil {
		l.mistake(&yaml.Node{Line: 1}, "write one with `mirrorform init`", "the manifest is empty")
		return nil
	}
	if (sizes{}).of(root) > maxExpanded {
		l.mistake(root, "use fewer aliases, and none inside the value that it names",
			"with its aliases written out, the manifest is larger than the limit of %d MiB", maxExpanded>>20)
		return nil
	}
	return root
}

// withoutBOM decodes text that starts with a byte order mark, as PowerShell writes it.
func withoutBOM(data []byte) []byte {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // what it cannot decode, it replaces
	return data
}

// sizes remembers the size of each anchored node, so that measuring takes time
// in proportion to the file and not to its expansion.
type sizes map[*yaml.Node]int

func (s sizes) of(n *yaml.Node) int {
	if n.Kind == yaml.AliasNode {
		return s[n.Alias] // an anchor comes before its aliases
	}
	if n.Anchor != "" {
		s[n] = maxExpanded + 1 // what an alias inside its own anchor finds
	}
	size := 2 + len(n.Value)
	for _, child := range n.Content {
		size = min(size+s.of(child), maxExpanded+1)
	}
	if n.Anchor != "" {
		s[n] = size
	}
	return size
}

var yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// slips are the usual causes of invalid YAML, each seen in a single line.
var slips = []struct {
	pattern *regexp.Regexp
	remedy  string
}{
	{regexp.MustCompile(`^ *\t`), "indent with spaces: YAML allows no tabs there"},
	{regexp.MustCompile("^```"), "remove the Markdown code fence from the first and last lines"},
	{regexp.MustCompile(`^[^#"']*(: |- |\[|,) *(>=? *\d|!=)`), `put the constraint in quotes, as in ">= 1.0"`},
	{regexp.MustCompile(`^[^#"']*(: |- |\[|,) *\*[/*.]`), `put the pattern in quotes, as in "*/*/*"`},
	{regexp.MustCompile(`^[^#']*"[^"]*\\`), "write paths with / or put them in single quotes"},
	{regexp.MustCompile(`^[\s-]*\w+:[^\s/]`), "put a space after the colon"},
	{regexp.MustCompile(`^<<<<<<< `), "resolve the merge conflict"},
}

// syntaxMistake adds to the parser's message, whose line is often that of the
// enclosing block or is missing, the first line from there on with a known slip.
func (l *loader) syntaxMistake(text string, err error) report.Problem {
	message, line := err.Error(), 1
	if m := yamlError.FindStringSubmatch(message); m != nil {
		message = message[len(m[0]):]
		if m[1] != "" {
			line, _ = strconv.Atoi(m[1])
		}
	}
	p := report.Problem{
		At: report.Position{File: l.file, Line: line}, Message: "invalid YAML: " + message,
		Remedy: "check the indentation, quotes and brackets from this line on",
	}
	number := 0
	for content := range strings.Lines(text) {
		if number++; number < line {
			continue
		}
		if !utf8.ValidString(content) || strings.ContainsRune(content, 0) {
			p.At.Line, p.Remedy = number, "save the file as UTF-8"
			return p
		}
		for _, slip := range slips {
			if slip.pattern.MatchString(content) {
				p.At.Line, p.Remedy = number, slip.remedy
				return p
			}
		}
	}
	return p
}
