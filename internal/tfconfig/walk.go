package tfconfig

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// walk gathers the requirements of one root module.
type walk struct {
	finder   *Finder
	client   Client
	root     string
	required map[provider.Address]Requirement
	result   Result

	// stack holds the folders of the calls being followed.
	stack []string
	// done holds the folders that need no second visit. Those that lead to a
	// remote module do, as each call has its own installed copy.
	done        map[string]bool
	remoteCalls int
	// installed is read when the first remote module is met.
	installed map[string]installedModule
}

func (w *walk) rootModule(dir string) error {
	m, err := w.finder.module(dir, w.client)
	if err != nil {
		return err
	}
	if m.empty {
		return mistake(report.Position{File: dir}, "add --client tofu", "there is no code here that %s reads", w.client)
	}
	if err := w.visit(m, dir, ""); err != nil {
		return err
	}
	if err := w.tests(m, dir); err != nil {
		return err
	}
	w.result.HiddenState = m.backend || !w.readState()
	return nil
}

func (w *walk) require(r Requirement) {
	if r.Address.IsBuiltIn() {
		return
	}
	if earlier, ok := w.required[r.Address]; ok {
		r = Requirement{r.Address, earlier.Constraint.And(r.Constraint), earlier.Short || r.Short, earlier.Implied && r.Implied, earlier.At}
	}
	w.required[r.Address] = r
}

func (w *walk) unseen(at report.Position, remedy, format string, args ...any) {
	w.result.Unseen = append(w.result.Unseen, report.Problem{Severity: report.Warning, At: at, Message: fmt.Sprintf(format, args...), Remedy: remedy})
}

// visit adds a module and all that it calls. prefix is its call path, with a final dot.
func (w *walk) visit(m *module, dir, prefix string) error {
	for _, r := range m.requires {
		w.require(r)
	}
	w.stack = append(w.stack, dir)
	before := w.remoteCalls
	for _, c := range m.calls {
		if err := w.follow(c, dir, prefix+c.name); err != nil {
			return err
		}
	}
	w.stack = w.stack[:len(w.stack)-1]
	w.done[dir] = w.remoteCalls == before
	return nil
}

// follow visits the module that c, a call made in dir, leads to.
func (w *walk) follow(c call, dir, key string) error {
	if c.source == nil {
		return mistake(c.at, fixCode, "module %q has no source", c.name)
	}
	child, local := localDir(dir, c)
	if !local {
		w.remoteCalls++
		if child = w.installedDir(c, key); child == "" {
			return nil
		}
	}
	child, err := filepath.EvalSymlinks(child)
	switch {
	case err != nil:
		return mistake(c.at, "correct its source, or check out the missing folder", "cannot read module %q: %v", c.name, err)
	case slices.Contains(w.stack, child):
		return mistake(c.at, "correct its source", "module %q calls a module that called it", c.name)
	case w.done[child]:
		return nil
	}
	m, err := w.finder.module(child, w.client)
	if err != nil {
		return err
	}
	if m.empty {
		w.unseen(c.at, "check out its code, as with `git submodule update --init`", "module %q has no code in %s, so its providers cannot be seen", c.name, child)
	}
	return w.visit(m, child, key+".")
}

// localDir returns the folder of a call whose source is a relative path.
func localDir(dir string, c call) (string, bool) {
	source := strings.ReplaceAll(*cmp.Or(c.source, new("")), `\`, "/")
	return filepath.Join(dir, filepath.FromSlash(source)), strings.HasPrefix(source, "./") || strings.HasPrefix(source, "../")
}

// testFile is a test file of a root module.
type testFile struct {
	*file
	// prefix starts the keys under which the modules that it runs are installed.
	prefix string
}

func (f *Finder) testFiles(dir string, client Client) ([]testFile, error) {
	var files []testFile
	for _, sub := range []string{"", "tests"} {
		folder, err := f.folder(filepath.Join(dir, sub))
		if err != nil {
			return nil, err
		}
		for _, name := range visible(folder.tests, testExtensions, client) {
			file, err := f.file(filepath.Join(folder.dir, name), testSchema)
			if err != nil {
				return nil, err
			}
			stem := strings.TrimPrefix(sub+"."+strings.TrimSuffix(name, ".tftest.hcl"), ".")
			files = append(files, testFile{file, "test." + stem + "."})
		}
		if !slices.Contains(folder.subfolders, "tests") {
			break
		}
	}
	return files, nil
}

// tests adds the modules that the root module's tests run and, for OpenTofu,
// their provider blocks.
func (w *walk) tests(root *module, dir string) error {
	files, err := w.finder.testFiles(dir, w.client)
	if err != nil {
		return err
	}
	for _, file := range files {
		for _, c := range file.calls {
			if err := w.follow(c, dir, file.prefix+c.name); err != nil {
				return err
			}
		}
		if w.client != OpenTofu {
			continue
		}
		for _, u := range file.uses {
			r, err := root.resolve(u.name, *cmp.Or(u.constraint, &provider.Constraint{}), u.at)
			if err != nil {
				return err
			}
			w.require(r)
		}
	}
	return nil
}
