package hashing

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/dirhash"
	"pgregory.net/rapid"

	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

type entry = testregistry.Entry

func TestMain(m *testing.M) {
	// These are defaults: the command line is parsed later.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func read(data []byte) (Contents, error) {
	return ReadArchive(context.Background(), bytes.NewReader(data), int64(len(data)), nil)
}

func TestHashesOfKnownZips(t *testing.T) {
	for name, want := range map[string][3]Hash{
		"terraform-provider-null_2.1.0_linux_amd64.zip": {
			"h1:qjsREM4DqEWECD43FcPqddZ9oxCG+IaMTxvWPciS05g=", "h1:qjsREM4DqEWECD43FcPqddZ9oxCG+IaMTxvWPciS05g=",
			"zh:299dd806df78cb0537e5c111019eaca6e6b7797e1b63cb37cc6a76f91c6c0782",
		},
		"made-directory-entry.zip": {
			"h1:XCLtgEhzfvY7JeAMFQ4wkr4G6jiPJx2DtmiBh+6SwWo=", "h1:SBdP2oK5vQ81fZp+1VOiSW6cRW5dXxLxu2fI+HicjXw=",
			"zh:e3049d9ddc2d48ba4c810b4c4cb4f0a77bb54445fedb53b89d41a6f1243a3b1a",
		},
	} {
		data := testenv.ReadSharedData(t, "zips/"+name)
		contents, err := read(data)
		if got := [3]Hash{contents.ZipH1, contents.DirH1, Sum(data).ZH()}; err != nil || got != want {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

// oddEntries has each kind of entry for which the two forms of h1: differ or might.
var oddEntries = []entry{
	{Name: "docs/"}, {Name: "twice", Body: []byte("first")}, {Name: "twice", Body: []byte("last")},
	{Name: "./dot", Body: []byte("1")}, {Name: "a//b", Body: []byte("2")}, {Name: `back\slash`, Body: []byte("3")},
	{Name: "link", Body: []byte("twice"), Mode: fs.ModeSymlink | 0o777}, {Name: "é b.txt"},
}

func TestDirectoryFormIsWhatClientsLock(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a backslash is a separator there")
	}
	testenv.EachClient(t, func(t *testing.T, kind testenv.ClientKind) {
		zip := testregistry.MakeZip(append([]entry{{Name: "terraform-provider-demo"}}, oddEntries...)...)
		mirror := t.TempDir()
		release := testregistry.Release{Address: "example.com/acme/demo", Version: "1.0.0", Zips: map[string]*testregistry.Zip{testenv.Platform: zip}}
		contents, err := read(zip.Bytes())
		if err = errors.Join(err, testregistry.Build(release).WriteZips(mirror)); err != nil {
			t.Fatal(err)
		}
		client := testenv.NewClient(t, kind, testenv.FilesystemMirrorConfig(mirror), "")
		client.WriteFile("main.tf", testenv.RequireProvider("demo", release.Address, "1.0.0"))
		client.Run("init")
		lock, _ := os.ReadFile(filepath.Join(client.Dir, ".terraform.lock.hcl"))
		if !strings.Contains(string(lock), string(contents.DirH1)) || string(contents.ZipH1) != zip.H1() || contents.ZipH1 == contents.DirH1 {
			t.Errorf("got %s and %s for a zip with %s, and the client locked:\n%s", contents.ZipH1, contents.DirH1, zip.H1(), lock)
		}
	})
}

func TestBothFormsAgreeWithDirhash(t *testing.T) {
	anyEntry := rapid.Custom(func(t *rapid.T) entry {
		// Folders and files have names of their own, so that none is both.
		e := entry{Name: rapid.StringMatching(`(\./)?([de]//?){0,2}(a|b|a\.x|a-|é|Z|d/)`).Draw(t, "name"), Stored: rapid.Bool().Draw(t, "stored")}
		if !strings.HasSuffix(e.Name, "/") {
			e.Body = bytes.Repeat(rapid.SliceOfN(rapid.Byte(), 0, 9).Draw(t, "body"), rapid.SampledFrom([]int{1, 40_000}).Draw(t, "times"))
		}
		return e
	})
	rapid.Check(t, func(r *rapid.T) {
		entries, dir := rapid.SliceOfN(anyEntry, 1, 6).Draw(r, "entries"), t.TempDir()
		for _, e := range entries {
			if !strings.HasSuffix(e.Name, "/") {
				testenv.WriteFile(t, filepath.Join(dir, e.Name), string(e.Body))
			}
		}
		zip := testregistry.MakeZip(entries...)
		got, err := read(zip.Bytes())
		wantDir, dirErr := dirhash.HashDir(dir, "", dirhash.Hash1)
		if err != nil || dirErr != nil || string(got.ZipH1) != zip.H1() || string(got.DirH1) != wantDir {
			r.Fatalf("got %s and %s, %v; want %s and %s, %v", got.ZipH1, got.DirH1, err, zip.H1(), wantDir, dirErr)
		}
	})
}

// declared is a zip of empty entries whose table claims this size for each.
func declared(entries int, size uint64) []byte {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	for i := range entries {
		_, _ = w.CreateRaw(&zip.FileHeader{Name: fmt.Sprint(i), UncompressedSize64: size})
	}
	_ = w.Close()
	return data.Bytes()
}

func TestUnusableZipsAreRefused(t *testing.T) {
	named := func(names ...string) []byte {
		var entries []entry
		for _, name := range names {
			entries = append(entries, entry{Name: name, Body: []byte("content"), Stored: true})
		}
		return testregistry.MakeZip(entries...).Bytes()
	}
	for i, c := range []struct {
		data []byte
		says string
	}{
		{nil, "not a valid zip"}, {named("a")[:40], "not a valid zip"}, {named(), "empty"},
		{bytes.Replace(named("a"), []byte("content"), []byte("changed"), 1), "checksum"},
		{named("../a"), "escape"}, {named("a/../../b"), "escape"}, {named("/etc/a"), "escape"}, {named(`..\a`), "escape"}, {named(`C:\a`), "escape"},
		{named("a\nb"), "control"}, {named("."), "no name"}, {named("a", "a/b"), "both a file and a folder"},
		{declared(MaxEntries+1, 0), "100,000"}, {declared(17, 1<<30), "16 GiB"}, {declared(2, 1<<63), "16 GiB"},
	} {
		if _, err := read(c.data); !errors.Is(err, ErrBadArchive) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("case %d: got %v, want %q", i, err, c.says)
		}
	}
	if _, err := ReadArchive(t.Context(), bytes.NewReader(nil), MaxArchiveSize+1, nil); err == nil || !strings.Contains(err.Error(), "4 GiB") {
		t.Errorf("a zip past the limit: %v", err)
	}
	if _, err := read(declared(MaxEntries, 0)); err != nil {
		t.Errorf("a zip at the limit: %v", err)
	}
}

func TestOurOwnFailuresAreNotBlamedOnTheZip(t *testing.T) {
	data := testregistry.MakeZip(entry{Name: "a", Body: []byte("content")}).Bytes()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, cancelled := ReadArchive(ctx, bytes.NewReader(data), int64(len(data)), nil)
	_, unwritten := ReadArchive(t.Context(), bytes.NewReader(data), int64(len(data)), func(string, fs.FileMode) (io.WriteCloser, error) {
		r, w := io.Pipe()
		return w, r.Close()
	})
	for want, err := range map[error]error{context.Canceled: cancelled, io.ErrClosedPipe: unwritten} {
		if !errors.Is(err, want) || errors.Is(err, ErrBadArchive) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func FuzzZipNames(f *testing.F) {
	for _, e := range oddEntries {
		f.Add(e.Name, "other")
	}
	f.Add("./C:/a", "b")
	f.Fuzz(func(t *testing.T, first, second string) {
		if len(first)+len(second) > 1000 {
			return
		}
		zip := testregistry.MakeZip(entry{Name: first, Stored: true}, entry{Name: second, Stored: true})
		contents, err := read(zip.Bytes())
		if err != nil {
			return
		}
		if string(contents.ZipH1) != zip.H1() {
			t.Errorf("got %s, want %s", contents.ZipH1, zip.H1())
		}
		for _, file := range contents.Files {
			name := strings.ReplaceAll(file.Name, `\`, "/")
			if name[0] == '/' || strings.Contains("/"+name+"/", "/../") || strings.Index(name, ":") == 1 {
				t.Errorf("%q can leave the folder", file.Name)
			}
		}
	})
}
