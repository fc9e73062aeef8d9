package testregistry

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"

	"golang.org/x/mod/sumdb/dirhash"
)

// Zip is a package's archive, in memory or on disk. Its hashes come from the standard library and
// x/mod, never from the code under test.
type Zip struct {
	// SHA256 is in lower-case hex.
	SHA256 string
	Size   int64

	data []byte
	path string
}

// ZipBytes serves data as a package, whether or not it is a zip.
func ZipBytes(data []byte) *Zip {
	sum := sha256.Sum256(data)
	return &Zip{SHA256: hex.EncodeToString(sum[:]), Size: int64(len(data)), data: data}
}

// ZipFile serves a file from disk. It hashes the file now, so that no request pays for it.
func ZipFile(path string) (*Zip, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	h := sha256.New()
	size, err := io.Copy(h, file)
	if err != nil {
		return nil, err
	}
	return &Zip{SHA256: hex.EncodeToString(h.Sum(nil)), Size: size, path: path}, nil
}

// Entry is one entry for [MakeZip]. A name that ends in a slash makes a directory entry.
type Entry struct {
	Name string
	Body []byte
	// Mode is 0755 when zero.
	Mode fs.FileMode
	// Stored skips compression.
	Stored bool
}

// MakeZip zips the entries in order, with their names verbatim. Equal entries give equal bytes.
func MakeZip(entries ...Entry) *Zip {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, entry := range entries {
		header := &zip.FileHeader{Name: entry.Name, Method: zip.Deflate}
		if entry.Stored {
			header.Method = zip.Store
		}
		mode := entry.Mode
		if mode == 0 {
			mode = 0o755
		}
		if strings.HasSuffix(entry.Name, "/") {
			mode |= fs.ModeDir
		}
		header.SetMode(mode)
		must(must(w.CreateHeader(header)).Write(entry.Body))
	}
	check(w.Close())
	return ZipBytes(out.Bytes())
}

// noise returns n bytes that do not compress and depend only on seed.
func noise(seed string, n int) []byte {
	data := make([]byte, n)
	must(rand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data))
	return data
}

// ZH is the zh: hash.
func (z *Zip) ZH() string { return "zh:" + z.SHA256 }

// H1 is the h1: hash in zip form. It panics if the bytes are no zip.
func (z *Zip) H1() string {
	if z.path != "" {
		return must(dirhash.HashZip(z.path, dirhash.Hash1))
	}
	var names []string
	entries := map[string]*zip.File{}
	for _, entry := range must(zip.NewReader(bytes.NewReader(z.data), z.Size)).File {
		names = append(names, entry.Name)
		entries[entry.Name] = entry
	}
	return must(dirhash.Hash1(names, func(name string) (io.ReadCloser, error) { return entries[name].Open() }))
}

// Bytes returns the whole archive, which the caller must not change.
func (z *Zip) Bytes() []byte {
	if z.path != "" {
		return must(os.ReadFile(z.path))
	}
	return z.data
}
