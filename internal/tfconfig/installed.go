package tfconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	goversion "github.com/hashicorp/go-version"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// installedModule is an entry of modules.json.
type installedModule struct{ Key, Source, Version, Dir string }

// inRoot resolves a path as a client working in the root module would.
func (w *walk) inRoot(path string) string {
	if path = filepath.FromSlash(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(w.root, path)
}

func (w *walk) dataFile(name string) ([]byte, error) {
	return os.ReadFile(filepath.Join(w.inRoot(cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform")), filepath.FromSlash(name)))
}

// installedDir returns where a client installed the module that c calls, or "".
func (w *walk) installedDir(c call, key string) string {
	if w.installed == nil {
		var manifest struct{ Modules []installedModule }
		if data, err := w.dataFile("modules/modules.json"); err == nil {
			_ = json.Unmarshal(data, &manifest) // what it fails to list is reported as not installed
		}
		w.installed = map[string]installedModule{}
		for _, m := range manifest.Modules {
			w.installed[m.Key] = m
		}
	}
	// Several root modules may share the module that makes the call.
	where := "module " + key + " of " + w.root
	remedy := "run `" + string(w.client) + " get` in " + w.root
	m, ok := w.installed[key]
	dir := w.inRoot(m.Dir)
	switch _, err := os.Stat(dir); {
	case !ok || err != nil:
		w.unseen(c.at, remedy, "%s is not installed, so its providers cannot be seen", where)
		return ""
	case *c.source == "" || (c.version != nil && *c.version == ""):
		w.unseen(c.at, remedy+" after each change to it", "the source or version of %s is computed, so the installed copy may be out of date", where)
	case plainSource(m.Source) != plainSource(*c.source) || (c.version != nil && !satisfies(m.Version, *c.version)):
		w.unseen(c.at, remedy, "%s has changed since it was installed, so its providers cannot be seen", where)
		return ""
	}
	return dir
}

var sourceSpelling = regexp.MustCompile(`^\w+::|\w+://|git@|\.git\b|registry\.(terraform\.io|opentofu\.org)/`)

// plainSource removes what clients add when they record a module's source.
func plainSource(source string) string {
	return strings.ReplaceAll(sourceSpelling.ReplaceAllString(source, ""), ":", "/")
}

// satisfies applies the rules for modules, which are go-version's own.
func satisfies(version, constraint string) bool {
	v, versionErr := goversion.NewVersion(version)
	c, constraintErr := goversion.NewConstraint(constraint)
	return versionErr == nil && constraintErr == nil && c.Check(v)
}

var stateProvider = regexp.MustCompile(`provider\["([^"]+)"\]`)

// readState adds the providers of the selected workspace's local state, as init
// does. It reports whether the state could be read or does not exist.
func (w *walk) readState() bool {
	path := w.inRoot("terraform.tfstate")
	selected, _ := w.dataFile("environment") // absent until a workspace is selected
	if workspace := cmp.Or(os.Getenv("TF_WORKSPACE"), strings.TrimSpace(string(selected)), "default"); workspace != "default" {
		path = w.inRoot(filepath.Join("terraform.tfstate.d", workspace, "terraform.tfstate"))
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && len(data) == 0) {
		return true
	}
	var state struct {
		Version   int // absent when OpenTofu encrypts the state
		Resources []struct{ Provider string }
	}
	if err != nil || json.Unmarshal(data, &state) != nil || state.Version != 4 {
		return false
	}
	for _, resource := range state.Resources {
		m := stateProvider.FindStringSubmatch(resource.Provider)
		if m == nil {
			return false
		}
		address, err := provider.ParseAddress(m[1], "")
		if err != nil {
			return false
		}
		if _, named := w.required[address]; named {
			continue
		}
		if address.Host == provider.TerraformHost {
			address.Host = w.client.Host() // OpenTofu migrates what the code does not name in full
		}
		w.require(Requirement{Address: address, At: report.Position{File: path}})
	}
	return true
}
