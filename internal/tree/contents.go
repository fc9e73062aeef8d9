package tree

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/spool"
)

// Hash fills in the digests of the Files of dir, and returns the folder's h1:.
func Hash(ctx context.Context, dir string, files []hashing.File) (_ hashing.Hash, err error) {
	for i := range files {
		if files[i].Digest, err = Sum(ctx, filepath.Join(dir, filepath.FromSlash(files[i].Name))); err != nil {
			return "", err
		}
	}
	return hashing.H1(files), nil
}

// Sum returns the SHA-256 of a file.
func Sum(ctx context.Context, path string) (hashing.Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return hashing.Digest{}, err
	}
	defer file.Close()
	digest, _, err := hashing.SumReader(spool.Interruptible(ctx, file))
	return digest, err
}

// Executable returns the file that a client would run: the first by name of
// those at the top that are named like the provider.
func Executable(a provider.Address, files []hashing.File) (first hashing.File, found bool) {
	for _, file := range files {
		if a.IsExecutable(file.Name) && !strings.Contains(file.Name, "/") && (!found || file.Name < first.Name) {
			first, found = file, true
		}
	}
	return first, found
}

// CanRun reports whether an executable's mode lets it run on its platform.
// Windows has no such mode, neither to need nor to keep.
func CanRun(file hashing.File, p provider.Platform) bool {
	return file.Mode&0o111 != 0 || p.OS == "windows" || runtime.GOOS == "windows"
}
