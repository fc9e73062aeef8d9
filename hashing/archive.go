package hashing

import (
	"archive/zip"
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/flate"
)

// Limits on one archive.
const (
	MaxArchiveSize  = 4 << 30
	MaxUnpackedSize = 16 << 30
	MaxEntries      = 100_000
	// maxDirectorySize bounds the memory that a zip's table of entries can
	// take before the entries are counted.
	maxDirectorySize = 16 << 20
)

// ErrBadArchive marks bytes that are no usable provider zip, as opposed to a
// failure to read them.
var ErrBadArchive = errors.New("unusable zip")

// File is one file of a package.
type File struct {
	// Name is slash-separated and relative to the package.
	Name   string
	Digest Digest
	Mode   fs.FileMode
}

// Contents is what a zip holds.
type Contents struct {
	// ZipH1 is the h1: of the archive, which clients check a download against.
	// DirH1 is the h1: of the unpacked folder, which they write to lock files.
	// The two differ when the zip has directory entries or unclean or repeated names.
	ZipH1, DirH1 Hash
	// Files is the unpacked folder, sorted by name.
	Files []File
}

// Extractor receives the regular files of a zip in archive order. The writer it
// returns gets the file's bytes and is then closed. A name may come twice.
type Extractor func(name string, mode fs.FileMode) (io.WriteCloser, error)

// ReadArchive inflates each entry once and returns both forms of h1:. Extract
// may be nil. The reader may block on bytes that are still arriving: after the
// table of entries at the end, the archive is read front to back.
func ReadArchive(ctx context.Context, r io.ReaderAt, size int64, extract Extractor) (Contents, error) {
	source := &guardedReader{ctx: ctx, r: r, allowance: maxDirectorySize}
	contents, err := readArchive(source, size, extract)
	if source.err != nil {
		return Contents{}, source.err
	}
	return contents, err
}

func readArchive(source *guardedReader, size int64, extract Extractor) (Contents, error) {
	archive, err := openArchive(source, size)
	if err != nil {
		return Contents{}, fmt.Errorf("%w: %w", ErrBadArchive, err)
	}
	packed, unpacked := map[string]Digest{}, map[string]File{}
	for _, entry := range archive.File {
		digest, err := readEntry(entry, extract)
		if err != nil {
			return Contents{}, err
		}
		packed[entry.Name] = digest
		if !entry.Mode().IsDir() {
			name := path.Clean(entry.Name)
			unpacked[name] = File{Name: name, Digest: digest, Mode: entry.Mode().Perm()}
		}
	}
	// A repeated name is listed each time, always with its last content.
	var contents Contents
	entries := make([]File, len(archive.File))
	for i, entry := range archive.File {
		entries[i] = File{Name: entry.Name, Digest: packed[entry.Name]}
	}
	for _, file := range unpacked {
		contents.Files = append(contents.Files, file)
		for dir := path.Dir(file.Name); dir != "."; dir = path.Dir(dir) {
			if _, clash := unpacked[dir]; clash {
				return Contents{}, fmt.Errorf("%w: %q is both a file and a folder", ErrBadArchive, dir)
			}
		}
	}
	contents.ZipH1, contents.DirH1 = H1(entries), H1(contents.Files)
	return contents, nil
}

// openArchive reads the table of entries and applies every limit to it. The
// sizes in the table can be relied on: archive/zip fails an entry that exceeds its own.
func openArchive(source *guardedReader, size int64) (*zip.Reader, error) {
	if size > MaxArchiveSize {
		return nil, errors.New("it is larger than the limit of 4 GiB")
	}
	archive, err := zip.NewReader(source, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, err
	}
	source.allowance = 2 * MaxUnpackedSize
	archive.RegisterDecompressor(zip.Deflate, newInflater)
	if len(archive.File) > MaxEntries {
		return nil, errTooManyEntries
	}
	if len(archive.File) == 0 {
		return nil, errors.New("it is empty")
	}
	var total uint64
	for _, entry := range archive.File {
		if total += min(entry.UncompressedSize64, MaxUnpackedSize+1); total > MaxUnpackedSize {
			return nil, errors.New("it unpacks to more than the limit of 16 GiB")
		}
		if err := checkEntryName(entry.Name, entry.Mode().IsDir()); err != nil {
			return nil, err
		}
	}
	return archive, nil
}

var errTooManyEntries = errors.New("it has more entries than the limit of 100,000, in 16 MiB")

// checkEntryName refuses names that would leave the folder on any system.
func checkEntryName(name string, isDir bool) error {
	slashed := strings.ReplaceAll(name, `\`, "/")
	switch {
	case strings.ContainsAny(name, "\n\x00"):
		return fmt.Errorf("entry %q has a control character in its name", name)
	case strings.HasPrefix(slashed, "/"), strings.Index(path.Clean(name), ":") == 1, slices.Contains(strings.Split(slashed, "/"), ".."):
		return fmt.Errorf("entry %q would escape the package's folder", name)
	case !isDir && path.Clean(name) == ".":
		return fmt.Errorf("entry %q has no name", name)
	}
	return nil
}

func readEntry(entry *zip.File, extract Extractor) (_ Digest, err error) {
	h := sha256.New()
	sink := &failureNoter{w: h}
	if extract != nil && !entry.Mode().IsDir() {
		file, openErr := extract(path.Clean(entry.Name), entry.Mode().Perm())
		if openErr != nil {
			return Digest{}, openErr
		}
		defer func() { err = cmp.Or(err, file.Close()) }()
		sink.w = io.MultiWriter(h, file)
	}
	body, err := entry.Open()
	if err == nil {
		if entry.UncompressedSize64 < pipelineFrom {
			_, err = copyPooled(sink, body)
		} else {
			err = copyPipelined(sink, body)
		}
		err = cmp.Or(err, body.Close())
	}
	if err != nil && sink.err == nil {
		err = fmt.Errorf("%w: entry %q: %w", ErrBadArchive, entry.Name, err)
	}
	return Digest(h.Sum(nil)), err
}

// H1 sorts files by name and returns their h1: hash, as dirhash.Hash1 defines it.
func H1(files []File) Hash {
	slices.SortFunc(files, func(a, b File) int { return cmp.Compare(a.Name, b.Name) })
	h := sha256.New()
	for _, file := range files {
		h.Write([]byte(file.Digest.String() + "  " + file.Name + "\n"))
	}
	return Hash("h1:" + base64.StdEncoding.EncodeToString(h.Sum(nil)))
}

// guardedReader stops at cancellation or when its allowance of bytes is spent,
// and keeps the reader's own failure apart from faults of the zip.
type guardedReader struct {
	ctx       context.Context
	r         io.ReaderAt
	allowance int64
	err       error
}

func (g *guardedReader) ReadAt(p []byte, off int64) (int, error) {
	if g.allowance -= int64(len(p)); g.allowance < 0 {
		return 0, errTooManyEntries
	}
	if err := g.ctx.Err(); err != nil {
		g.err = err
		return 0, err
	}
	if off < 0 {
		return 0, zip.ErrFormat
	}
	n, err := g.r.ReadAt(p, off)
	if err != nil && !errors.Is(err, io.EOF) {
		g.err = err
	}
	return n, err
}

type failureNoter struct {
	w   io.Writer
	err error
}

func (f *failureNoter) Write(p []byte) (n int, _ error) {
	n, f.err = f.w.Write(p)
	return n, f.err
}

const bufferSize = 128 << 10

var (
	buffers   = sync.Pool{New: func() any { return new([bufferSize]byte) }}
	inflaters = sync.Pool{New: func() any {
		input := bufio.NewReaderSize(nil, bufferSize)
		return &inflater{Reader: flate.NewReader(input), input: input}
	}}
)

func copyPooled(w io.Writer, r io.Reader) (int64, error) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	return io.CopyBuffer(w, struct{ io.Reader }{r}, buffer[:])
}

// inflater is klauspost's decoder, which is several times as fast as the
// standard one, behind a buffer large enough to make system calls negligible.
type inflater struct {
	io.Reader
	input *bufio.Reader
}

func newInflater(r io.Reader) io.ReadCloser {
	f := inflaters.Get().(*inflater)
	f.input.Reset(r)
	_ = f.Reader.(flate.Resetter).Reset(f.input, nil) // fails only with a dictionary
	return f
}

func (f *inflater) Close() error {
	f.input.Reset(nil)
	inflaters.Put(f)
	return nil
}
