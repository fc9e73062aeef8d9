package starter

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/cliconfig"
	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

const layout = `# The providers that mirrorform mirrors. Paths are relative to this file.

# The hosts that a short address stands for: registry.terraform.io is
# Terraform's, registry.opentofu.org is OpenTofu's.
registries: %s

# Every platform that runs Terraform or OpenTofu, in CI and on people's machines,
# such as darwin_arm64, linux_arm64 and windows_amd64; or: all
platforms: %s

# The newest match of each constraint is mirrored; "latest: 3" takes three.
providers:
%s%s%s
# The folder that "mirrorform generate" writes.
output: ./mirror

# Where "mirrorform sync" and "mirrorform publish" write.
# publish:
#   - url: s3://bucket/providers

# What "mirrorform prune" spares besides the selected and locked versions.
# retention: {keep: 10, grace: 24h}
`

func (s *survey) render(lockFiles []string) string {
	platforms := s.Platforms
	if len(platforms) == 0 {
		platforms = []provider.Platform{{OS: "linux", Arch: "amd64"}, {OS: runtime.GOOS, Arch: runtime.GOARCH}}
	}
	return fmt.Sprintf(layout, flow(s.registries, func(h provider.Host) string { return string(h) }),
		flow(provider.Platforms(platforms), provider.Platform.String), s.providers(), s.lockFiles(lockFiles), s.sources())
}

func flow[T any](items []T, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

func (s *survey) addresses() []provider.Address {
	return slices.SortedFunc(maps.Keys(s.versions), provider.Address.Compare)
}

func (s *survey) providers() string {
	var b strings.Builder
	for _, a := range s.addresses() {
		source, versions := a.String(), s.versions[a]
		differs := func(host provider.Host) bool {
			return !slices.Equal(versions, s.versions[provider.Address{Host: host, Namespace: a.Namespace, Type: a.Type}])
		}
		if slices.Contains(s.registries, a.Host) && !slices.ContainsFunc(s.registries, differs) {
			if a.Host != s.registries[0] {
				continue
			}
			source = a.Namespace + "/" + a.Type
		}
		fmt.Fprintf(&b, "  - source: %s\n", source)
		if len(versions) > 1 {
			fmt.Fprintf(&b, "    versions: %s\n", flow(versions, func(c string) string { return strconv.Quote(cmp.Or(c, ">= 0.0.0")) }))
		} else if versions[0] != "" {
			fmt.Fprintf(&b, "    versions: %q\n", versions[0])
		}
	}
	return b.String()
}

var globSyntax = regexp.MustCompile(`[*?\[\]{}\\]`)

// lockFiles has a pattern for each folder searched that holds a lock file.
func (s *survey) lockFiles(files []string) string {
	var patterns []string
	for _, dir := range s.Dirs {
		inside := func(file string) bool {
			rel, err := filepath.Rel(dir, file)
			return err == nil && filepath.IsLocal(rel)
		}
		pattern := path.Join(globSyntax.ReplaceAllString(s.relative(dir), `\$0`), "**", lockfile.Name)
		if slices.ContainsFunc(files, inside) && !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
	}
	const comment = "\n# Every locked version is mirrored too, and spared by prune.\n"
	if len(patterns) == 0 {
		return comment + `# lock_files: ["**/` + lockfile.Name + "\"]\n"
	}
	return comment + "lock_files: " + flow(patterns, strconv.Quote) + "\n"
}

// relative names a path as seen from the manifest, with slashes.
func (s *survey) relative(name string) string {
	from, fromErr := filepath.Abs(filepath.Dir(s.Path))
	to, toErr := filepath.Abs(name)
	if rel, err := filepath.Rel(from, to); cmp.Or(fromErr, toErr, err) == nil {
		to = rel
	}
	return filepath.ToSlash(to)
}

// sources turns a provider_installation block into the same chain.
func (s *survey) sources() string {
	var b strings.Builder
	isDirect := func(m cliconfig.Method) bool { return m.Kind == string(config.Direct) }
	// Clients that already install from the output would make it its own source.
	methods := slices.DeleteFunc(slices.Clone(s.Installation), func(m cliconfig.Method) bool {
		return m.Kind == string(config.FilesystemMirror) && s.relative(m.Location) == "mirror"
	})
	if len(methods) < len(s.Installation) && !slices.ContainsFunc(methods, func(m cliconfig.Method) bool { return !isDirect(m) }) {
		return ""
	}
	for _, m := range methods {
		head := s.source(m)
		if head == "" {
			continue
		}
		fmt.Fprintf(&b, "  - %s\n%s%s", head, s.patterns(m, "include", m.Include), s.patterns(m, "exclude", m.Exclude))
		if !isDirect(m) {
			b.WriteString("    # allow_unsigned: true   # admits packages here that no trusted key signed\n")
		}
	}
	if b.Len() == 0 {
		return ""
	}
	if !slices.ContainsFunc(methods, isDirect) {
		b.WriteString("  # - direct   # each provider's own registry, which has the signatures\n")
		s.warn(report.Position{File: s.Path}, "in `sources`, uncomment `direct`; or give the providers `keys`; or uncomment `allow_unsigned`",
			"provider_installation has no direct block, so no registry will be asked for the keys that verify packages")
	}
	return "\n# Tried in order, as in the provider_installation block of your CLI configuration.\nsources:\n" + b.String()
}

// source is the first line of a method's entry, or "" if it can have none.
func (s *survey) source(m cliconfig.Method) string {
	switch config.SourceKind(m.Kind) {
	case config.Direct:
		return "direct: {}"
	case config.FilesystemMirror:
		dir := filepath.ToSlash(m.Location)
		if !filepath.IsAbs(m.Location) {
			dir = s.relative(m.Location)
		}
		return m.Kind + ": " + strconv.Quote(dir)
	case config.NetworkMirror:
		u, err := url.Parse(m.Location)
		if err != nil || u.Scheme != "https" {
			s.warn(m.At, "add it to `sources` with its https:// URL", "left out a network_mirror whose URL the clients refuse")
			return ""
		}
		if u.User != nil || u.RawQuery != "" {
			s.warn(m.At, "put them in netrc or a TF_TOKEN_ variable", "left the credentials in the URL of %s out of the manifest", u.Host)
		}
		u.User, u.RawQuery, u.Fragment = nil, "", ""
		return m.Kind + ": " + strconv.Quote(u.String())
	}
	s.warn(m.At, "take its providers from their registries, or from a folder", "left out the %.40s block, as there is no such kind of source", m.Kind)
	return ""
}

func (s *survey) patterns(m cliconfig.Method, key string, patterns []string) string {
	if len(patterns) == 0 {
		return ""
	}
	for _, pattern := range patterns {
		if _, err := provider.ParseSelector(pattern); err != nil {
			s.problems.Add(report.From(err, report.Problem{Severity: report.Mistake, At: m.At, Remedy: "correct the pattern in the CLI configuration"}))
		}
	}
	return "    " + key + ": " + flow(patterns, strconv.Quote) + "\n"
}
