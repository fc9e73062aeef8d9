package config

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

var (
	sourceKinds = []string{string(Direct), string(FilesystemMirror), string(NetworkMirror)}
	sourceKeys  = append(slices.Clip(sourceKinds), "include", "exclude", "allow_unsigned")
)

const sourceForms = "write `- direct`, `- filesystem_mirror: PATH` or `- network_mirror: URL`"

func (l *loader) sources(n *yaml.Node) []Source {
	if n == nil {
		return []Source{{Kind: Direct, At: report.Position{File: l.file}}}
	}
	var sources []Source
	for _, item := range l.nonEmptyList(n, "sources") {
		sources = append(sources, l.source(item))
	}
	return sources
}

func (l *loader) source(n *yaml.Node) Source {
	if n.Kind == yaml.ScalarNode {
		if text, ok := l.text(n, "a source"); ok && !strings.EqualFold(text, string(Direct)) {
			l.mistake(n, sourceForms, "this is no kind of source")
		}
		return Source{Kind: Direct, At: l.at(n)}
	}
	f := l.fields(n, "a source", sourceKeys)
	s := Source{
		Dir:           l.path(f[string(FilesystemMirror)], string(FilesystemMirror)),
		URL:           l.baseURL(f[string(NetworkMirror)], string(NetworkMirror)),
		Filter:        provider.Filter{Include: l.patterns(f["include"], "include"), Exclude: l.patterns(f["exclude"], "exclude")},
		AllowUnsigned: l.bool(f["allow_unsigned"], "allow_unsigned"),
		At:            l.at(n),
	}
	if direct := f[string(Direct)]; direct != nil && !isNull(direct) && (direct.Kind != yaml.MappingNode || len(direct.Content) > 0) {
		l.mistake(direct, "write `direct: {}`, with include, exclude and allow_unsigned beside it, at the same indentation", "direct takes no value")
	}
	switch kinds := slices.DeleteFunc(slices.Clone(sourceKinds), func(kind string) bool { return !f.has(kind) }); {
	case len(kinds) == 1:
		s.Kind = SourceKind(kinds[0])
	case len(kinds) > 1:
		l.mistake(n, "start each source with `- `", "one source is both %s", strings.Join(kinds, " and "))
	case f != nil:
		l.mistake(n, sourceForms, "the source does not say what kind it is")
	}
	return s
}

func (l *loader) patterns(n *yaml.Node, what string) []provider.Pattern {
	var patterns []provider.Pattern
	for _, item := range l.list(n, what) {
		text, ok := l.text(item, "a pattern")
		if !ok {
			continue
		}
		const remedy = `write a pattern such as "registry.terraform.io/hashicorp/*" or "example.com/*/*"`
		if namespace, rest, _ := strings.Cut(text, "/"); looksLikeURL(text) {
			l.mistake(item, remedy, "a pattern is not a URL")
		} else if rest == "*" && strings.Contains(namespace, ".") {
			l.mistake(item, `did you mean "`+text+`/*"?`, "the pattern %.200q has a host but only two segments", text)
		} else if expanded, err := expand(l, item, text, provider.ParsePattern); err != nil {
			l.mistake(item, remedy, "%.400v", err)
		} else {
			patterns = append(patterns, expanded...)
		}
	}
	return patterns
}
