package tfconfig

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/mirrorform/mirrorform/internal/hclfile"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// unit is what can be told of a terragrunt.hcl without running Terragrunt.
type unit struct {
	// deploys is false for a file that only holds what others include.
	deploys bool
	// sourceDir is the local folder that terraform.source names, if it does.
	sourceDir string
	// hidden is the first block that brings in code from out of sight, if any.
	hidden report.Position
}

func (f *Finder) unit(path string) (*unit, error) {
	return f.units.Get(path, func() (*unit, error) {
		parsed, err := parse(path)
		if err != nil {
			return nil, err
		}
		body, native := parsed.(*hclsyntax.Body)
		if !native {
			return &unit{deploys: true, hidden: report.Position{File: path}}, nil
		}
		u := &unit{}
		hide := func(at hcl.Range) {
			if u.hidden.File == "" {
				u.hidden = hclfile.Position(at)
			}
		}
		for _, block := range body.Blocks {
			source, hasSource := block.Body.Attributes["source"]
			switch {
			case block.Type == "include":
				u.deploys = true
				hide(block.DefRange())
			case block.Type == "generate":
				hide(block.DefRange())
			case block.Type == "terraform" && hasSource:
				u.deploys = true
				if u.sourceDir = localSource(filepath.Dir(path), source.Expr); u.sourceDir == "" {
					hide(source.SrcRange)
				}
			}
		}
		if generate, ok := body.Attributes["generate"]; ok {
			hide(generate.SrcRange)
		}
		return u, nil
	})
}

// localSource returns the folder that a unit's source names, or "" if it is
// remote or takes more than Terragrunt's simplest path functions to work out.
func localSource(dir string, expr hcl.Expression) string {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return ""
	}
	pathFunction := func(find func() (string, error)) function.Function {
		return function.New(&function.Spec{Type: function.StaticReturnType(cty.String), Impl: func([]cty.Value, cty.Type) (cty.Value, error) {
			path, err := find()
			return cty.StringVal(path), err
		}})
	}
	source, ok := literal(expr, &hcl.EvalContext{Functions: map[string]function.Function{
		"get_terragrunt_dir": pathFunction(func() (string, error) { return absolute, nil }),
		"get_repo_root":      pathFunction(func() (string, error) { return repositoryOf(absolute) }),
	}})
	if !filepath.IsAbs(source) {
		source = filepath.Join(dir, source)
	}
	if source, err = filepath.EvalSymlinks(source); !ok || err != nil {
		return ""
	}
	return source
}

func repositoryOf(dir string) (string, error) {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("not in a repository")
}

// unit reads a unit as Terragrunt assembles it: its own files over its source's.
func (w *walk) unit(own *folder) error {
	u, err := w.finder.unit(own.unit)
	if err != nil {
		return err
	}
	dirs, paths := []string{own.dir}, map[string]string{}
	if u.sourceDir != "" {
		dirs = []string{u.sourceDir, own.dir}
	}
	for _, dir := range dirs {
		folder, err := w.finder.folder(dir)
		if err != nil {
			return err
		}
		for _, name := range folder.code {
			paths[name] = filepath.Join(dir, name)
		}
	}
	files := visible(slices.Sorted(maps.Keys(paths)), codeExtensions, w.client)
	for i, name := range files {
		files[i] = paths[name]
	}
	m, err := w.finder.merge(files, w.client)
	if err == nil {
		err = w.visit(m, dirs[0], "")
	}
	if err == nil {
		err = w.tests(m, dirs[0])
	}
	w.result.HiddenState = true
	if u.hidden.File != "" || len(w.result.Unseen) > 0 {
		w.hideUnit(own.unit, u)
	}
	return err
}

// hideUnit marks a unit as seen in part. Its modules are installed in
// Terragrunt's cache, so advice to run `get` would not help.
func (w *walk) hideUnit(path string, u *unit) {
	at := u.hidden
	if at.File == "" {
		at.File = path
	} else {
		// Generated code may give an implied provider another source.
		maps.DeleteFunc(w.required, func(_ provider.Address, r Requirement) bool { return r.Implied })
	}
	w.result.Unseen = nil
	w.unseen(at, "run `terragrunt init` there whenever the unit needs a new provider", "%s", UnitUnseen)
}

// UnitUnseen is the message of every warning about a Terragrunt unit.
const UnitUnseen = "code that Terragrunt includes, generates or downloads cannot be seen"
