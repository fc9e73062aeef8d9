package tfconfig

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/internal/lockfile"
)

// folder is the listing of a directory, as far as it matters here.
type folder struct {
	dir string
	// code and tests hold the file names of either client, in order.
	code, tests []string
	// unit is the path of the Terragrunt configuration, if there is one.
	unit       string
	locked     bool
	subfolders []string
}

var (
	codeExtensions = []string{".tf", ".tf.json", ".tofu", ".tofu.json"}
	testExtensions = []string{".tftest.hcl", ".tftest.json", ".tofutest.hcl", ".tofutest.json"}
)

func (f *Finder) folder(dir string) (*folder, error) {
	return f.folders.Get(dir, func() (*folder, error) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, unreadable(err)
		}
		d := &folder{dir: dir}
		for _, entry := range entries {
			switch name := entry.Name(); {
			case name == lockfile.Name:
				d.locked = true
			case name[0] == '.':
			case entry.IsDir():
				d.subfolders = append(d.subfolders, name)
			case name == "terragrunt.hcl" || name == "terragrunt.hcl.json":
				d.unit = filepath.Join(dir, name)
			case extension(name, codeExtensions) != "":
				d.code = append(d.code, name)
			case extension(name, testExtensions) != "":
				d.tests = append(d.tests, name)
			}
		}
		return d, nil
	})
}

func extension(name string, extensions []string) string {
	for _, ext := range extensions {
		if strings.HasSuffix(name, ext) {
			return ext
		}
	}
	return ""
}

func isTofuOnly(name string) bool {
	return strings.HasPrefix(extension(name, codeExtensions)+extension(name, testExtensions), ".tofu")
}

// visible returns the names that a client reads. For OpenTofu, x.tofu hides x.tf.
func visible(names, extensions []string, client Client) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		if isTofuOnly(name) {
			return client != OpenTofu
		}
		ext := extension(name, extensions)
		_, hidden := slices.BinarySearch(names, strings.TrimSuffix(name, ext)+strings.Replace(ext, ".tf", ".tofu", 1))
		return hidden && client == OpenTofu
	})
}

func isOverride(name string) bool {
	stem := strings.TrimSuffix(name, extension(name, codeExtensions))
	return stem == "override" || strings.HasSuffix(stem, "_override")
}
