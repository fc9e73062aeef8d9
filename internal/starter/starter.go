// Package starter drafts a manifest from a repository's Terraform code, its lock
// files and the clients' CLI configuration.
package starter

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/cliconfig"
	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/tfconfig"
)

// Options say what to read.
type Options struct {
	// Path is where the manifest is to be.
	Path string
	// Dirs are searched at any depth.
	Dirs []string
	// Client, if set, overrules what the files suggest.
	Client tfconfig.Client
	// Platforms defaults to this machine's and linux_amd64.
	Platforms    []provider.Platform
	Installation []cliconfig.Method
}

// Draft is a manifest that loads, and what it was made from.
type Draft struct {
	Path        string             `json:"path"`
	Manifest    string             `json:"manifest"`
	RootModules []string           `json:"root_modules"`
	LockFiles   []string           `json:"lock_files"`
	Providers   []provider.Address `json:"providers"`
	Problems    report.Problems    `json:"problems"`
}

// root is a root module with its lock file, if any.
type root struct {
	dir    string
	lock   *lockfile.File
	client tfconfig.Client
}

// survey is what the root modules need together.
type survey struct {
	Options
	finder     tfconfig.Finder
	problems   report.Collector
	registries []provider.Host
	// versions holds each root module's constraints on a provider, "" for none.
	versions map[provider.Address][]string
}

// New reads the code and drafts the manifest. If any code is broken, the error
// is a report.Problems that names each place.
func New(options Options) (*Draft, error) {
	s := &survey{Options: options, versions: map[provider.Address][]string{}}
	dirs, err := s.finder.Roots(options.Dirs, true)
	if err != nil {
		return nil, err
	}
	roots := parallel.Map(runtime.GOMAXPROCS(0), dirs, func(dir string) root {
		lock, client, err := s.finder.Lock(dir)
		s.fail(err)
		return root{dir, lock, cmp.Or(options.Client, client)}
	})
	s.gather(roots)
	d := &Draft{Path: options.Path, RootModules: dirs, LockFiles: []string{}, Providers: s.addresses()}
	for _, r := range roots {
		if r.lock != nil {
			d.LockFiles = append(d.LockFiles, filepath.Join(r.dir, lockfile.Name))
		}
	}
	d.Manifest = s.render(d.LockFiles)
	if d.Problems = s.problems.Problems(); d.Problems.ExitCode() > 0 {
		return nil, d.Problems
	}
	if len(d.Providers) == 0 {
		return nil, append(d.Problems, report.Problem{
			Severity: report.Failure, Message: "found no provider in " + strings.Join(options.Dirs, ", "),
			Remedy: "name the folders that hold your root modules, and run `init` in those that call remote modules",
		})
	}
	manifest, err := config.Parse(options.Path, []byte(d.Manifest))
	if err != nil {
		return nil, report.Errorf(report.Mistake, "correct that, or name fewer folders", "the manifest would not load: %v", err)
	}
	d.Problems = append(d.Problems, warnOfUnverifiable(manifest, d.Providers)...)
	return d, nil
}

// warnOfUnverifiable names the providers that `direct` leaves out. A client does
// not need the registry for what a mirror has, but we do, for the keys.
func warnOfUnverifiable(manifest *config.Manifest, providers []provider.Address) report.Problems {
	direct := slices.DeleteFunc(slices.Clone(manifest.Sources), func(s config.Source) bool { return s.Kind != config.Direct })
	left := slices.DeleteFunc(slices.Clone(providers), func(a provider.Address) bool {
		return slices.ContainsFunc(direct, func(s config.Source) bool { return s.Filter.Matches(a) })
	})
	if len(direct) == 0 || len(left) == 0 {
		return nil
	}
	return report.Problems{{
		Severity: report.Warning, At: direct[0].At,
		Message: fmt.Sprintf("`direct` leaves out %v, so no registry will be asked for the keys that verify those", left),
		Remedy:  "take those that have a registry out of its `exclude`; give the others `keys`, or uncomment `allow_unsigned`",
	}}
}

func (s *survey) fail(err error) {
	if err != nil {
		s.problems.Add(report.From(err, report.Problem{}))
	}
}

func (s *survey) warn(at report.Position, remedy, format string, args ...any) {
	s.problems.Add(report.Problem{Severity: report.Warning, At: at, Message: fmt.Sprintf(format, args...), Remedy: remedy})
}

// gather notes what each root module needs. One that does not tell its client is
// taken to use those of the others; if none tells, both.
func (s *survey) gather(roots []root) {
	both := []tfconfig.Client{tfconfig.Terraform, tfconfig.OpenTofu}
	clients := slices.DeleteFunc(slices.Clone(both), func(c tfconfig.Client) bool {
		return !slices.ContainsFunc(roots, func(r root) bool { return r.client == c })
	})
	untold := len(clients) == 0
	if untold {
		clients = both
	}
	for _, client := range clients {
		s.registries = append(s.registries, client.Host())
		own := slices.DeleteFunc(slices.Clone(roots), func(r root) bool { return cmp.Or(r.client, client) != client })
		for _, needs := range parallel.Map(runtime.GOMAXPROCS(0), own, func(r root) []tfconfig.Requirement { return s.needs(r, client) }) {
			for _, need := range needs {
				s.versions[need.Address] = append(s.versions[need.Address], need.Constraint.String())
				if untold && need.Short {
					s.warn(report.Position{File: s.Path}, "if you use only one client, delete the other's host from `registries`",
						"no lock file tells whether you use Terraform or OpenTofu, so the manifest mirrors the registries of both")
				}
			}
		}
	}
	for address, constraints := range s.versions {
		s.versions[address] = slices.Compact(slices.Sorted(slices.Values(constraints)))
	}
}

// needs returns a root module's requirements. Where code is out of sight, its
// lock file fills in.
func (s *survey) needs(r root, client tfconfig.Client) []tfconfig.Requirement {
	result, err := s.finder.Requirements(r.dir, client)
	if err != nil {
		s.fail(err)
		return nil
	}
	needs := result.Providers
	if r.lock == nil || len(result.Unseen) == 0 {
		for _, p := range result.Unseen {
			s.warn(p.At, "run the client's `init` in "+r.dir+", and add the lock file that it writes to `lock_files`", "%s", p.Message)
		}
		return needs
	}
	for _, e := range r.lock.Entries {
		if i := slices.IndexFunc(needs, func(p tfconfig.Requirement) bool { return p.Address == e.Address }); i < 0 {
			needs = append(needs, tfconfig.Requirement{Address: e.Address, Constraint: e.Constraint})
		} else if needs[i].Constraint.Allows(e.Version) {
			needs[i].Constraint = needs[i].Constraint.And(e.Constraint)
		}
	}
	return needs
}

// Write creates the manifest's file, and never replaces one.
func (d *Draft) Write() error {
	file, err := os.OpenFile(d.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return report.Errorf(report.Mistake, "name a new file with -f, or print the draft with --dry-run", "%s already exists", d.Path)
	}
	if err != nil {
		return report.Errorf(report.Mistake, "name a file in a folder that exists and can be written, with -f", "%v", err)
	}
	_, err = file.WriteString(d.Manifest)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(d.Path)
	}
	return report.DiskFull(err)
}
