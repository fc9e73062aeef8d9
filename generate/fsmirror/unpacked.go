package fsmirror

import (
	"archive/zip"
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/flate"

	"github.com/mirrorform/mirrorform/generate/source"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/spool"
	"github.com/mirrorform/mirrorform/internal/tree"
)

// unpacked describes a folder as the zip that it will become.
func unpacked(dir string) (source.Package, error) {
	files, err := tree.Files(dir)
	if err != nil {
		return source.Package{}, err
	}
	for _, file := range files {
		if tree.IsDistributionZip(file.Name) {
			return source.Package{}, fmt.Errorf("%s was left in the unpacked folder, where it changes h1 and a client may try to run it; delete it",
				filepath.Join(dir, file.Name))
		}
	}
	return source.Package{
		Unpacked: true,
		Download: func(ctx context.Context, into *spool.File) error {
			r, w := io.Pipe()
			defer r.Close()
			go func() { w.CloseWithError(pack(w, dir, files)) }()
			return into.Fill(ctx, r, spool.UnknownSize)
		},
		Measure: func(ctx context.Context) (hashing.Hash, error) { return tree.Hash(ctx, dir, files) },
	}, nil
}

// pack writes a zip whose bytes depend only on the files' names and contents
// and on which are executable. It has no folder entries, so both forms of h1: agree.
func pack(w io.Writer, dir string, files []hashing.File) error {
	buffered := bufio.NewWriterSize(w, 256<<10)
	archive := zip.NewWriter(buffered)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, 5) })
	for _, file := range files {
		header := &zip.FileHeader{Name: file.Name, Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
		header.SetMode(0o644)
		// A checkout or an artifact download loses the provider's executable bit.
		if file.Mode&0o111 != 0 || tree.IsProviderFile(file.Name) {
			header.SetMode(fs.FileMode(0o755))
		}
		if err := packFile(archive, header, filepath.Join(dir, file.Name)); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func packFile(archive *zip.Writer, header *zip.FileHeader, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	entry, err := archive.CreateHeader(header)
	if err == nil {
		_, err = io.Copy(entry, file)
	}
	return err
}
