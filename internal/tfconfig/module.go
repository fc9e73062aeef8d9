package tfconfig

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// module is one folder's files as one client merges them.
type module struct {
	client   Client
	declared map[string]declaration
	// requires may hold an address several times.
	requires []Requirement
	calls    []call
	backend  bool
	// empty means that the client finds no file to read.
	empty bool
}

func (f *Finder) module(dir string, client Client) (*module, error) {
	return f.modules.Get(moduleKey{dir, client}, func() (*module, error) {
		folder, err := f.folder(dir)
		if err != nil {
			return nil, err
		}
		var paths []string
		for _, name := range visible(folder.code, codeExtensions, client) {
			paths = append(paths, filepath.Join(dir, name))
		}
		return f.merge(paths, client)
	})
}

// merger applies a module's files one after another.
type merger struct {
	module
	requiredAt []report.Position
	uses       []use
	useIndex   map[[2]string]int
}

// merge reads the files at paths, which are in name order, overrides last.
func (f *Finder) merge(paths []string, client Client) (*module, error) {
	m := merger{module: module{client: client, declared: map[string]declaration{}, empty: len(paths) == 0}, useIndex: map[[2]string]int{}}
	for _, overrides := range []bool{false, true} {
		for _, path := range paths {
			if isOverride(filepath.Base(path)) != overrides {
				continue
			}
			file, err := f.file(path, codeSchema)
			if err != nil {
				return nil, err
			}
			m.add(file, overrides)
		}
	}
	if len(m.requiredAt) > 1 {
		return nil, mistake(m.requiredAt[1], "move its entries into the first", "the module already has a required_providers block, at %s", m.requiredAt[0])
	}
	for _, name := range slices.Sorted(maps.Keys(m.declared)) {
		if err := m.require(name, m.declared[name].constraint, m.declared[name].at); err != nil {
			return nil, err
		}
	}
	for _, u := range m.uses {
		if _, declared := m.declared[u.name]; (declared && u.constraint == nil) || !m.counts(u) {
			continue
		}
		if err := m.require(u.name, *cmp.Or(u.constraint, &provider.Constraint{}), u.at); err != nil {
			return nil, err
		}
	}
	return new(m.module), nil
}

func (m *merger) add(f *file, override bool) {
	m.backend = m.backend || f.backend
	if !override {
		m.requiredAt = append(m.requiredAt, f.requiredAt...)
	}
	for _, d := range f.declared {
		m.declared[d.name] = d
	}
	for _, u := range f.uses {
		key := [2]string{u.kind, u.id}
		i, exists := m.useIndex[key]
		switch {
		case !override || !exists:
			m.useIndex[key] = len(m.uses)
			m.uses = append(m.uses, u)
		case u.explicit || u.constraint != nil:
			m.uses[i] = u
		}
	}
	for _, c := range f.calls {
		if i := slices.IndexFunc(m.calls, func(base call) bool { return base.name == c.name }); override && i >= 0 {
			m.calls[i].source, m.calls[i].version = cmp.Or(c.source, m.calls[i].source), cmp.Or(c.version, m.calls[i].version)
		} else {
			m.calls = append(m.calls, c)
		}
	}
}

// counts reports whether this client takes the block as a need for a provider.
func (m *merger) counts(u use) bool {
	switch {
	case u.kind == "action":
		return m.client == Terraform
	case u.kind == "import" && m.client == Terraform:
		_, targetExists := m.useIndex[[2]string{"resource", u.id}]
		return !targetExists && !strings.HasPrefix(u.id, "module.")
	}
	return true
}

func (m *merger) require(name string, constraint provider.Constraint, at report.Position) error {
	r, err := m.resolve(name, constraint, at)
	m.requires = append(m.requires, r)
	return err
}

var builtIn = provider.Address{Host: "terraform.io", Namespace: "builtin", Type: "terraform"}

// resolve finds the provider that a local name stands for in this module.
func (m *module) resolve(name string, constraint provider.Constraint, at report.Position) (Requirement, error) {
	source := m.declared[name].source
	r := Requirement{Address: builtIn, Constraint: constraint, Short: strings.Count(source, "/") < 2, Implied: source == "", At: at}
	if source == "" && name == builtIn.Type {
		return r, nil
	}
	var err error
	if r.Address, err = provider.ParseAddress(cmp.Or(source, name), m.client.Host()); err != nil {
		return r, mistake(at, fixCode, "invalid provider %q: %v", cmp.Or(source, name), err)
	}
	return r, nil
}
