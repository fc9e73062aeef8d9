// Package tree finds provider packages in a local folder as the clients do, in
// the packed and the unpacked layout.
package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
)

// Providers returns the folders HOST/NAMESPACE/TYPE below root by address. An
// address has several if their names differ in letter case.
func Providers(root string) (map[provider.Address][]string, error) {
	names := []string{""}
	for range 3 {
		var below []string
		for _, name := range names {
			entries, err := os.ReadDir(filepath.Join(root, name))
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				if child := path.Join(name, entry.Name()); !strings.HasPrefix(entry.Name(), ".") && isDir(filepath.Join(root, child), entry) {
					below = append(below, child)
				}
			}
		}
		names = below
	}
	folders := map[provider.Address][]string{}
	for _, name := range names {
		if a, err := provider.ParseAddress(name, ""); err == nil {
			folders[a] = append(folders[a], filepath.Join(root, name))
		}
	}
	return folders, nil
}

func isDir(path string, entry fs.DirEntry) bool {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.IsDir()
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Package is a zip, or a folder VERSION/OS_ARCH.
type Package struct {
	Version  provider.Version
	Platform provider.Platform
	Path     string
	Unpacked bool
}

// Provider is what a provider's folders hold.
type Provider struct {
	Packages []Package
	// Others are the paths of the other files directly in them.
	Others []string
	// Dangling are links in the place of an unpacked package that lead nowhere.
	Dangling []Package
}

// Scan reads the folders of one provider.
func Scan(a provider.Address, folders []string) (Provider, error) {
	var found Provider
	for _, folder := range folders {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return Provider{}, err
		}
		for _, entry := range entries {
			path := filepath.Join(folder, entry.Name())
			if isDir(path, entry) {
				err = found.scanVersion(path)
			} else if v, p, ok := a.ParseArchiveName(entry.Name()); ok {
				found.Packages = append(found.Packages, Package{Version: v, Platform: p, Path: path})
			} else {
				found.Others = append(found.Others, path)
			}
			if err != nil {
				return Provider{}, err
			}
		}
	}
	return found, nil
}

func (found *Provider) scanVersion(dir string) error {
	v, err := provider.ParseVersion(filepath.Base(dir))
	if err != nil {
		return nil //nolint:nilerr // clients pass over such a folder too
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		p, err := provider.ParsePlatform(entry.Name())
		if err != nil {
			continue
		}
		pkg := Package{Version: v, Platform: p, Path: path, Unpacked: true}
		if isDir(path, entry) {
			found.Packages = append(found.Packages, pkg)
		} else if _, err := os.Stat(path); err != nil {
			found.Dangling = append(found.Dangling, pkg)
		}
	}
	return err
}

// Files returns the names and modes of the files of an unpacked package, in a
// fixed order. As with the clients, links to files are followed and links to
// folders are an error.
func Files(dir string) ([]hashing.File, error) {
	var files []hashing.File
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file, which clients cannot hash", name)
		}
		if files = append(files, hashing.File{Name: name, Mode: info.Mode().Perm()}); len(files) > hashing.MaxEntries {
			return errors.New("it has more files than the limit of 100,000")
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return files, nil
}

// IsProviderFile reports whether a file of a package is at its top and named like a provider.
func IsProviderFile(name string) bool {
	return strings.HasPrefix(strings.ToLower(name), "terraform-provider-") && !strings.Contains(name, "/")
}

// IsDistributionZip reports whether a file of an unpacked package is the zip that it came from.
func IsDistributionZip(name string) bool {
	return IsProviderFile(path.Base(name)) && strings.EqualFold(path.Ext(name), ".zip")
}
