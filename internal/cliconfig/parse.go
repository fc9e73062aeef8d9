package cliconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"strings"

	"github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"
	hclparser "github.com/hashicorp/hcl/hcl/parser"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// blocks is decoded with the clients' own library and types, because HCL 1
// allows many spellings of each block.
type blocks struct {
	Hosts map[string]*struct {
		Services map[string]any `hcl:"services"`
	} `hcl:"host"`
	Credentials map[string]map[string]any `hcl:"credentials"`
	Helpers     map[string]*struct {
		Args []string `hcl:"args"`
	} `hcl:"credentials_helper"`
}

// source is one file being parsed.
type source struct {
	path string
	root *ast.ObjectList
}

// parse adds one file to c.
func (c *Config) parse(path, text string) (err error) {
	s := source{path: path}
	defer func() {
		if recover() != nil { // HCL 1 panics on some malformed input, with the text in hand
			err = s.invalid(0, "it is neither valid HCL nor valid JSON")
		}
	}()
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		// HCL's own JSON parser takes a cut-short file for a whole one.
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
			return s.invalid(1+strings.Count(text[:max(syntax.Offset-1, 0)], "\n"), "it is not valid JSON")
		}
	}
	file, err := hcl.Parse(text)
	if err != nil {
		return s.invalid(lineOf(err), "it is not valid HCL")
	}
	s.root = file.Node.(*ast.ObjectList)
	var b blocks
	if err := hcl.DecodeObject(&b, file); err != nil {
		return s.invalid(lineOf(err), "a host, credentials or credentials_helper block has the wrong form")
	}
	return cmp.Or(c.addHosts(s, b), c.addCredentials(s, b), c.addInstallation(s))
}

func lineOf(err error) int {
	if positioned, ok := errors.AsType[*hclparser.PosError](err); ok {
		return positioned.Pos.Line
	}
	return 0
}

func (s source) invalid(line int, why string) error {
	return &report.Problem{
		Severity: report.Mistake, At: report.Position{File: s.path, Line: line},
		Message: "cannot use the CLI configuration: " + why,
		Remedy:  "correct the file (its text is not shown, as it may hold a secret), or name another in TF_CLI_CONFIG_FILE",
	}
}

// line finds a labelled block. JSON files have no positions.
func (s source) line(kind, label string) int {
	for _, item := range s.root.Filter(kind, label).Items {
		return item.Val.Pos().Line
	}
	return 0
}

func (c *Config) addHosts(s source, b blocks) error {
	for label, block := range b.Hosts {
		host, err := provider.ParseHost(label)
		if err != nil {
			return s.invalid(s.line("host", label), "a host block's label is not a host name")
		}
		c.services[host] = nil
		value, ok := block.Services["providers.v1"]
		if !ok {
			continue
		}
		text, _ := value.(string)
		discovery := &url.URL{Scheme: "https", Host: string(host), Path: "/.well-known/terraform.json"}
		u, err := discovery.Parse(text)
		if text == "" || err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Host == "" || u.User != nil {
			return s.invalid(s.line("host", label), "providers.v1 of "+host.ForDisplay()+" must be an http or https URL with no user or password")
		}
		u.Fragment = ""
		c.services[host] = u
	}
	return nil
}

func (c *Config) addCredentials(s source, b blocks) error {
	for label, block := range b.Credentials {
		host, err := provider.ParseHost(label)
		if err != nil {
			return s.invalid(s.line("credentials", label), "a credentials block's label is not a host name")
		}
		if value, ok := block["token"]; ok {
			token, ok := value.(string)
			if !ok {
				return s.invalid(s.line("credentials", label), "the token of "+host.ForDisplay()+" must be a string in quotes")
			}
			c.tokens[host] = strings.TrimSpace(token)
		}
	}
	for name, block := range b.Helpers {
		line := s.line("credentials_helper", name)
		if len(b.Helpers) > 1 {
			return s.invalid(line, "only one credentials_helper block is allowed")
		}
		c.helper = &helper{name: name, args: block.Args, at: report.Position{File: s.path, Line: line}}
	}
	return nil
}

func (c *Config) addInstallation(s source) error {
	for _, block := range s.root.Filter("provider_installation").Items {
		// JSON's nested objects arrive flattened into keys, one method to an item.
		items := []*ast.ObjectItem{block}
		if body, ok := block.Val.(*ast.ObjectType); ok && len(block.Keys) == 0 {
			items = body.List.Items
		}
		for _, item := range items {
			var body struct {
				Path    string   `hcl:"path"`
				URL     string   `hcl:"url"`
				Include []string `hcl:"include"`
				Exclude []string `hcl:"exclude"`
			}
			at := report.Position{File: s.path, Line: item.Val.Pos().Line}
			if len(item.Keys) == 0 {
				return s.invalid(at.Line, "provider_installation must be a block")
			}
			kind, _ := item.Keys[0].Token.Value().(string)
			if kind == "dev_overrides" {
				continue
			}
			if err := hcl.DecodeObject(&body, item.Val); err != nil {
				return s.invalid(at.Line, "a method of provider_installation has the wrong form")
			}
			if len(c.Installation) > 0 && c.Installation[0].At.File != s.path {
				c.Installation = nil
			}
			c.Installation = append(c.Installation, Method{kind, cmp.Or(body.Path, body.URL), body.Include, body.Exclude, at})
		}
	}
	return nil
}
