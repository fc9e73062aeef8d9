package config

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"gopkg.in/yaml.v3"

	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/report"
)

func (l *loader) locks(n *yaml.Node) []Lock {
	var locks []Lock
	globbed, read := map[string]bool{}, map[string]bool{}
	for _, item := range l.list(n, "lock_files") {
		pattern, ok := l.text(item, "a lock file")
		if !ok || globbed[pattern] {
			continue
		}
		globbed[pattern] = true
		for _, path := range l.glob(item, pattern) {
			if read[path] {
				continue
			}
			read[path] = true
			file, err := lockfile.Read(path)
			if err != nil {
				l.add(report.From(err, report.Problem{At: l.at(item), Remedy: "make the file readable, or narrow the pattern"}))
				continue
			}
			for _, e := range file.Entries {
				locks = append(locks, Lock{Address: e.Address, Version: e.Version, Hashes: e.Hashes, At: report.Position{File: path, Line: e.Line}})
			}
		}
	}
	return locks
}

// glob returns the files that a pattern matches, in order. A folder that cannot
// be read is a mistake: prune would not spare what is locked inside it.
func (l *loader) glob(n *yaml.Node, pattern string) []string {
	base, rest := doublestar.SplitPattern(filepath.ToSlash(pattern))
	base = l.resolve(base + "/")
	matches, err := doublestar.Glob(withoutCaches{os.DirFS(base)}, rest,
		doublestar.WithFilesOnly(), doublestar.WithNoFollow(), doublestar.WithFailOnIOErrors())
	if err != nil {
		l.mistake(n, "correct the pattern, or make the folder readable", "cannot search %s for %.200q: %v", base, rest, err)
	} else if len(matches) == 0 {
		l.mistake(n, `patterns are relative to the manifest and end in the file's name, as in "envs/**/`+lockfile.Name+`"`,
			"%.200q matches no file", pattern)
	}
	for i, match := range matches {
		matches[i] = filepath.Join(base, filepath.FromSlash(match))
	}
	slices.Sort(matches)
	return matches
}

// withoutCaches hides from wildcards the folders where tools keep downloaded
// code: its lock files are other people's, and differ from machine to machine.
type withoutCaches struct{ fs.FS }

func (w withoutCaches) Stat(name string) (fs.FileInfo, error) { return fs.Stat(w.FS, name) }

func (w withoutCaches) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(w.FS, name)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return e.IsDir() && slices.Contains([]string{".terraform", ".terragrunt-cache", ".git"}, strings.ToLower(e.Name()))
	}), err
}
