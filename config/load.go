package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// MaxSize is the largest manifest, in bytes.
const MaxSize = 4 << 20

const (
	defaultOutput = "mirror"
	defaultGrace  = 24 * time.Hour
	// maxRegistries bounds how often a short address is multiplied.
	maxRegistries = 16
	// maxMistakes bounds the report on a file that is no manifest at all.
	maxMistakes = 1000
)

// Load reads a manifest, and the key and lock files that it names. The error is
// a report.Problems with every mistake found, in file order.
func Load(path string) (*Manifest, error) {
	data, err := readFile(path, MaxSize)
	if err != nil {
		remedy := "name a manifest of at most 4 MiB with -f"
		if errors.Is(err, fs.ErrNotExist) {
			remedy = "name the manifest with -f, or write one with `mirrorform init`"
		}
		return nil, report.Problems{{
			Severity: report.Mistake, At: report.Position{File: path}, Message: "cannot read the manifest: " + err.Error(), Remedy: remedy,
		}}
	}
	return Parse(path, data)
}

// Parse is Load for a manifest that is already in memory, as if it were at path.
func Parse(path string, data []byte) (*Manifest, error) {
	l := &loader{file: path, keyFiles: map[string][]hashing.Key{}, seen: map[mistakeKey]bool{}}
	var m *Manifest
	if root := l.document(data); root != nil {
		m = l.manifest(root)
	}
	if len(l.mistakes) > 0 {
		slices.SortStableFunc(l.mistakes, func(a, b report.Problem) int {
			return cmp.Or(cmp.Compare(a.At.File, b.At.File), cmp.Compare(a.At.Line, b.At.Line))
		})
		return nil, l.mistakes
	}
	return m, nil
}

// loader gathers mistakes while it reads. Its methods return a zero value for
// what is wrong or absent (a nil node), so that reading can always go on.
type loader struct {
	file     string
	mistakes report.Problems
	seen     map[mistakeKey]bool
	keyFiles map[string][]hashing.Key

	registries []provider.Host
	// registriesReported keeps one fault in `registries` from being reported
	// again at every short address.
	registriesReported bool
}

type mistakeKey struct {
	at      report.Position
	message string
}

func (l *loader) at(n *yaml.Node) report.Position { return report.Position{File: l.file, Line: n.Line} }

func (l *loader) mistake(n *yaml.Node, remedy, format string, args ...any) {
	l.add(report.Problem{At: l.at(n), Message: fmt.Sprintf(format, args...), Remedy: remedy})
}

// add notes a mistake once, however many aliases lead to it.
func (l *loader) add(p report.Problem) {
	key := mistakeKey{p.At, p.Message}
	if l.seen[key] || len(l.mistakes) > maxMistakes {
		return
	}
	if len(l.mistakes) == maxMistakes {
		p.Message, p.Remedy = fmt.Sprintf("stopped after %d mistakes", maxMistakes), "correct those, then run again"
	}
	p.Severity = report.Mistake
	l.seen[key] = true
	l.mistakes = append(l.mistakes, p)
}

var manifestKeys = []string{
	"registries", "platforms", "providers", "lock_files", "sources", "output", "publish",
	"retention", "min_age", "ca_file", "site", "registry_protocol",
}

func (l *loader) manifest(root *yaml.Node) *Manifest {
	f := l.fields(root, "the manifest", manifestKeys)
	if f == nil {
		return nil
	}
	l.readRegistries(f)
	m := &Manifest{
		Path:             l.file,
		Platforms:        l.platforms(f["platforms"]),
		Locks:            l.locks(f["lock_files"]),
		Sources:          l.sources(f["sources"]),
		Output:           cmp.Or(l.path(f["output"], "output"), l.resolve(defaultOutput)),
		Publish:          l.targets(f["publish"]),
		Retention:        l.retention(f["retention"]),
		MinAge:           l.duration(f["min_age"], "min_age"),
		CAFile:           l.caFile(f["ca_file"]),
		Site:             l.optionalBool(f["site"], "site"),
		RegistryProtocol: l.optionalBool(f["registry_protocol"], "registry_protocol"),
	}
	m.Providers = l.providers(f["providers"], m.Platforms)
	if !f.has("platforms") {
		l.mistake(root, "add the platforms that run Terraform, as in `platforms: [linux_amd64, darwin_arm64]`, or `platforms: all`",
			"the manifest has no platforms")
	}
	if f.lacks("providers") && f.lacks("lock_files") {
		l.mistake(root, "add `providers` or `lock_files`; `mirrorform init` writes them from your code", "the manifest names nothing to mirror")
	}
	return m
}

func (l *loader) readRegistries(f fields) {
	before := len(l.mistakes)
	for _, item := range l.list(f["registries"], "registries") {
		text, ok := l.text(item, "a registry")
		if !ok {
			continue
		}
		host, err := provider.ParseHost(text)
		switch {
		case looksLikeURL(text):
			l.mistake(item, "write the host alone, as in registry.terraform.io", "a registry is a host name, not a URL")
		case err != nil:
			l.mistake(item, "write a host name, as in registry.terraform.io", "%v", err)
		case len(l.registries) == maxRegistries:
			l.mistake(f["registries"], "give the other providers full addresses", "there are more than %d registries", maxRegistries)
		case !slices.Contains(l.registries, host):
			l.registries = append(l.registries, host)
		}
	}
	l.registriesReported = len(l.mistakes) > before || (f.has("registries") && f["registries"] == nil)
}

// expand parses an address or pattern, once for each registry if it has no host.
func expand[T any](l *loader, n *yaml.Node, text string, parse func(string, provider.Host) (T, error)) ([]T, error) {
	value, err := parse(text, "")
	if !errors.Is(err, provider.ErrShortAddress) {
		return []T{value}, err
	}
	if len(l.registries) == 0 && !l.registriesReported {
		l.registriesReported = true
		l.mistake(n, "add `registries: [registry.terraform.io]` for Terraform or `registries: [registry.opentofu.org]` for OpenTofu, or write the host in each address",
			"%q has no host, and the manifest has no registries to say which it stands for", text)
	}
	values := make([]T, len(l.registries))
	for i, host := range l.registries {
		if values[i], err = parse(text, host); err != nil {
			return nil, err
		}
	}
	return values, nil
}

var retentionKeys = []string{"keep", "grace"}

func (l *loader) retention(n *yaml.Node) *Retention {
	f := l.fields(n, "retention", retentionKeys)
	if f == nil {
		return nil
	}
	r := &Retention{Keep: l.count(f["keep"], "keep", 0, "write how many other versions of each provider stay, such as 10"), Grace: defaultGrace, At: l.at(n)}
	if !f.has("keep") {
		l.mistake(n, "say how many other versions of each provider stay, as in `keep: 10`", "retention has no keep")
	}
	if f.has("grace") {
		r.Grace = l.duration(f["grace"], "grace")
	}
	return r
}

// resolve makes a path that the manifest gives usable from the working directory.
func (l *loader) resolve(path string) string {
	path = filepath.FromSlash(path)
	if len(path) > 1 && path[0] == '~' && os.IsPathSeparator(path[1]) {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, path[2:])
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(l.file), path)
}

// readFile reads at most limit bytes. Its errors do not repeat the path.
func readFile(path string, limit int64) ([]byte, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, limit+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	return data, err
}
