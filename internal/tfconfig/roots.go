package tfconfig

import (
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// candidate is a folder with code, which may be a root module.
type candidate struct {
	*folder
	id string
	// certain marks a root module, even if others call it.
	certain bool
	// library marks what lies under a folder named modules.
	library bool
	backend bool
	// callees are the folders of the modules that it calls, and source is that
	// of the module that it deploys with Terragrunt.
	callees []string
	source  string
}

// Roots returns the root modules and Terragrunt units among dirs, each once. A
// folder with none is a mistake. With recursive, it searches below them too,
// except in hidden folders. There, a folder with code is a root module if it has
// a lock file. Otherwise it is none if it is under a folder named modules, is
// the source of a unit, or is called by another and has no backend.
func (f *Finder) Roots(dirs []string, recursive bool) ([]string, error) {
	var candidates []*candidate
	seen := map[string]bool{}
	for _, dir := range dirs {
		found, err := f.search(filepath.Clean(dir), recursive, false)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			remedy := "name a folder with .tf files or a terragrunt.hcl"
			if !recursive {
				remedy += ", or search below it with --recursive"
			}
			return nil, mistake(report.Position{File: dir}, remedy, "there is no Terraform code here")
		}
		for _, c := range found {
			if c.id = identity(c.dir); !seen[c.id] {
				seen[c.id] = true
				candidates = append(candidates, c)
			}
		}
	}
	if recursive {
		parallel.Do(runtime.GOMAXPROCS(0), candidates, f.inspect)
		candidates = withoutChildren(candidates)
	}
	var roots []string
	for _, c := range candidates {
		roots = append(roots, c.dir)
	}
	if len(roots) == 0 {
		return nil, mistake(report.Position{File: strings.Join(dirs, ", ")}, "name the folder of a root module", "there are only child modules here")
	}
	return roots, nil
}

func withoutChildren(candidates []*candidate) []*candidate {
	called, deployed := map[string]bool{}, map[string]bool{}
	for _, c := range candidates {
		deployed[c.source] = true
		for _, callee := range c.callees {
			called[callee] = true
		}
	}
	return slices.DeleteFunc(candidates, func(c *candidate) bool {
		// A backend block proves little in a library: Terragrunt's modules have empty ones.
		return !c.certain && (len(c.code) == 0 || c.library || deployed[c.id] || (called[c.id] && !c.backend))
	})
}

// identity is the same for every spelling of a folder's path.
func identity(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return dir
}

func (f *Finder) search(dir string, recursive, library bool) ([]*candidate, error) {
	folder, err := f.folder(dir)
	if err != nil {
		return nil, err
	}
	var found []*candidate
	if len(folder.code) > 0 || folder.unit != "" {
		found = append(found, &candidate{folder: folder, certain: folder.locked, library: library})
	}
	for _, name := range folder.subfolders {
		if !recursive || name == "node_modules" {
			continue
		}
		below, err := f.search(filepath.Join(dir, name), true, library || name == "modules")
		if err != nil {
			return nil, err
		}
		found = append(found, below...)
	}
	return found, nil
}

// inspect passes over broken code: Requirements reports it if a root module uses it.
func (f *Finder) inspect(c *candidate) {
	var calls []call
	if c.unit != "" {
		u, err := f.unit(c.unit)
		c.certain = c.certain || err != nil || u.deploys || len(c.code) > 0
		if err == nil && u.sourceDir != "" {
			c.source = identity(u.sourceDir)
		}
	}
	for _, name := range c.code {
		if file, err := f.file(filepath.Join(c.dir, name), codeSchema); err == nil {
			c.backend = c.backend || file.backend
			calls = append(calls, file.calls...)
		}
	}
	tests, _ := f.testFiles(c.dir, OpenTofu)
	for _, file := range tests {
		calls = append(calls, file.calls...)
	}
	for _, call := range calls {
		if dir, local := localDir(c.dir, call); local && dir != c.dir {
			c.callees = append(c.callees, identity(dir))
		}
	}
}

// Lock reads a root module's lock file, which is nil if there is none, and tells
// the client from it or else from files that only OpenTofu reads. The client is
// "" if nothing tells.
func (f *Finder) Lock(dir string) (*lockfile.File, Client, error) {
	lock, err := lockfile.Read(filepath.Join(dir, lockfile.Name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, "", err
	}
	if lock != nil {
		locks := func(host provider.Host) bool {
			return slices.ContainsFunc(lock.Entries, func(e lockfile.Entry) bool { return e.Address.Host == host })
		}
		switch {
		case lock.Client != "":
			return lock, Client(lock.Client), nil
		case locks(provider.OpenTofuHost):
			return lock, OpenTofu, nil
		case locks(provider.TerraformHost):
			return lock, Terraform, nil
		}
	}
	folder, err := f.folder(dir)
	if err == nil && slices.ContainsFunc(folder.code, isTofuOnly) {
		return lock, OpenTofu, nil
	}
	return lock, "", err
}
