package config

import (
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"gopkg.in/yaml.v3"
)

// fields holds a mapping's values by key. A key whose value was already
// reported as a mistake is present with a nil node.
type fields map[string]*yaml.Node

func (f fields) has(key string) bool {
	_, ok := f[key]
	return ok
}

// lacks reports whether key is absent or holds an empty list.
func (f fields) lacks(key string) bool { return !f.has(key) || isEmptyList(f[key]) }

func isEmptyList(n *yaml.Node) bool {
	return n != nil && n.Kind == yaml.SequenceNode && len(n.Content) == 0
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func unalias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// fields reads a mapping that may hold the known keys, in any letter case and
// with - for _. Keys that start with "x-" are free, to hold anchors. It returns
// nil if n is no mapping.
func (l *loader) fields(n *yaml.Node, what string, known []string) fields {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		l.mistake(n, "write `key: value` pairs, with a space after the colon; the keys are "+strings.Join(known, ", "), "%s must be a mapping", what)
		return nil
	}
	f, lines := fields{}, map[string]int{}
	var merged []*yaml.Node
	var misspelt []string
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := unalias(pair[0]), unalias(pair[1])
		name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key.Value)), "-", "_")
		switch {
		case key.Tag == "!!merge":
			merged = append(merged, l.list(value, "<<")...)
		case strings.HasPrefix(name, "x_"):
		case !slices.Contains(known, name):
			misspelt = append(misspelt, l.unknownKey(key, name, what, known))
		case f.has(name):
			l.mistake(key, "keep one of the two, or start a new list entry with `- `", "%s is already given on line %d", name, lines[name])
		case isNull(value) && name != string(Direct):
			f[name], lines[name] = nil, key.Line
			l.mistake(key, "give it a value, or remove the line", "%s has no value", name)
		default:
			f[name], lines[name] = value, key.Line
		}
	}
	for _, other := range merged {
		for name, value := range l.fields(other, what, known) {
			if !f.has(name) {
				f[name] = value
			}
		}
	}
	for _, name := range misspelt { // not to be reported as missing too
		if name != "" && !f.has(name) {
			f[name] = nil
		}
	}
	return f
}

// synonyms are keys that people bring from Terraform and from other tools.
var synonyms = map[string]string{
	"name": "source", "address": "source", "provider": "source", "constraint": "versions", "constraints": "versions",
	"registry": "registries", "required_providers": "providers", "targets": "publish", "bucket": "url", "kms_key": "sse_kms_key",
}

// unknownKey reports key, and returns the known key that it may stand for.
func (l *loader) unknownKey(key *yaml.Node, name, what string, known []string) string {
	meant := synonyms[name]
	if !slices.Contains(known, meant) {
		meant = nearest(name, known)
	}
	remedy := "remove it, or check its indentation; the keys here are " + strings.Join(known, ", ")
	if before, _, ok := strings.Cut(name, ":"); ok && slices.Contains(known, before) {
		l.mistake(key, "put a space after the colon", "%s has no value", before)
		return before
	}
	if meant != "" {
		remedy = "did you mean " + meant + "?"
	}
	l.mistake(key, remedy, "unknown key %.60q in %s", key.Value, what)
	return meant
}

// nearest returns the word that s could be a slip of the hand for, or "".
func nearest(s string, words []string) string {
	best, least := "", min(2, len(s)/2)+1
	if len(s) > 40 {
		return ""
	}
	for _, word := range words {
		if distance := levenshtein.Distance(s, word, nil); distance < least {
			best, least = word, distance
		}
	}
	return best
}

// list returns a sequence's items. Any other value is a list of one.
func (l *loader) list(n *yaml.Node, what string) []*yaml.Node {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	items := make([]*yaml.Node, 0, len(n.Content))
	for _, item := range n.Content {
		if item = unalias(item); isNull(item) {
			l.mistake(item, "fill it in, or remove it", "%s has an empty entry", what)
		} else {
			items = append(items, item)
		}
	}
	return items
}

// nonEmptyList is list for keys where an empty list could be taken either as
// "nothing" or as the default.
func (l *loader) nonEmptyList(n *yaml.Node, what string) []*yaml.Node {
	if isEmptyList(n) {
		l.mistake(n, "give at least one entry", "%s is an empty list", what)
	}
	return l.list(n, what)
}

// text returns a scalar as it was typed, so that 1.10 is not the number 1.1.
func (l *loader) text(n *yaml.Node, what string) (string, bool) {
	if n == nil {
		return "", false
	}
	text := strings.TrimSpace(n.Value)
	switch {
	case n.Kind != yaml.ScalarNode:
		l.mistake(n, "write one value, in quotes if it holds `: ` or brackets", "%s must be a single value, not a list or mapping", what)
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!"):
		l.mistake(n, `put the value in quotes, as in "!= 1.2.0"`, "YAML reads the %.40s in %s as a tag", n.Tag, what)
	case text == "":
		l.mistake(n, "give it a value, or remove it", "%s is empty", what)
	case strings.ContainsAny(text, "“”‘’"):
		l.mistake(n, `use straight quotes: "`, "%s has typographic quotes", what)
	default:
		return text, true
	}
	return "", false
}
