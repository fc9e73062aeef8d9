package bundle

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
	"github.com/mirrorform/mirrorform/internal/transfer"
	"github.com/mirrorform/mirrorform/publish/folder"
)

// sampleMirror has one package, with no pages.
func sampleMirror(t testing.TB) transfer.Reader {
	t.Helper()
	dir := t.TempDir()
	release := testregistry.Build(testregistry.Release{Address: "hashicorp/null", Version: "1.0.0", Platforms: []string{"linux_amd64"}})
	if err := release.WritePlainMirror(dir); err != nil {
		t.Fatal(err)
	}
	return transfer.Reader{Mirror: mirror.Open(folder.Open(dir), mirror.Options{Settings: mirror.Settings{Site: new(false)}})}
}

func sample(t testing.TB) []byte {
	t.Helper()
	var out bytes.Buffer
	if result := Export(t.Context(), sampleMirror(t), &out, Options{}); len(result.Problems) > 0 || result.SHA256 != hashing.Sum(out.Bytes()) {
		t.Fatalf("%+v", result)
	}
	return out.Bytes()
}

func scanBytes(t testing.TB, data []byte) ([]entry, bool, error) {
	return scan(t.Context(), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

func TestEveryCutIsFound(t *testing.T) {
	t.Parallel()
	data := sample(t)
	for size := range data {
		if size%blockSize > 2 && size%37 != 0 && size != len(data)-1 {
			continue
		}
		if _, _, err := scanBytes(t, data[:size]); !report.IsAlarm(err) {
			t.Fatalf("cut to %d of %d bytes: %v", size, len(data), err)
		}
	}
}

// The bytes of zips are left to whoever takes them, and padding is never read.
func TestDamageIsFoundOrChangesNoDocument(t *testing.T) {
	t.Parallel()
	data := sample(t)
	sound, _, err := scanBytes(t, data)
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		at, bit := random.Int64N(int64(len(data))), byte(1)<<random.IntN(8)
		data[at] ^= bit
		entries, sealed, err := scanBytes(t, data)
		data[at] ^= bit
		inDocument := slices.ContainsFunc(sound, func(e entry) bool { return !mirror.IsArchive(e.name) && e.offset <= at && at < e.offset+e.size })
		if err == nil && (inDocument || !sealed || !slices.Equal(entries, sound)) {
			t.Fatalf("a changed bit in byte %d went unnoticed", at)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestExportReportsAFullDisk(t *testing.T) {
	t.Parallel()
	result := Export(t.Context(), sampleMirror(t), fullDisk{}, Options{})
	if !result.SHA256.IsZero() || result.Problems.ExitCode() != 1 || result.Problems[0].Remedy == "" {
		t.Errorf("%+v", result)
	}
}

func TestPartsReadBackAtAnyOffset(t *testing.T) {
	t.Parallel()
	data := sample(t)
	for _, limit := range []int64{1000, int64(len(data)) / 2, int64(len(data)) - 1, int64(len(data))} {
		path := filepath.Join(t.TempDir(), "b.tar")
		out, err := Create(path, limit, nil)
		if err != nil {
			t.Fatal(err)
		}
		_, writeErr := out.Write(data)
		_, commitErr := out.Commit()
		b, err := Open(t.Context(), path, hashing.Sum(data))
		if err := errors.Join(writeErr, commitErr, err); err != nil {
			t.Fatal(err)
		}
		if want := (int64(len(data)) + limit - 1) / limit; int64(len(b.in.parts)) != want {
			t.Errorf("limit %d: %d parts, want %d", limit, len(b.in.parts), want)
		}
		for at := 0; at <= len(data); at += 250 {
			got, err := io.ReadAll(io.NewSectionReader(b.in, int64(at), 2500))
			if err != nil || !bytes.Equal(got, data[at:min(at+2500, len(data))]) {
				t.Fatalf("limit %d: wrong bytes at %d, or %v", limit, at, err)
			}
		}
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestListShowsEachFolderOnce(t *testing.T) {
	t.Parallel()
	b := &Bundle{}
	for _, name := range []string{".mirrorform/seal", "a-b/x", "a.txt", "a/b/c", "a/b/d", "a/e", "a0"} {
		b.entries = append(b.entries, entry{name: name})
	}
	got, _ := b.List(t.Context(), "", mirror.Children)
	below, _ := b.List(t.Context(), "a", mirror.Descendants)
	want := []mirror.Entry{{Key: "a-b", IsDir: true}, {Key: "a.txt"}, {Key: "a", IsDir: true}, {Key: "a0"}, {Key: "a/b/c"}, {Key: "a/b/d"}, {Key: "a/e"}}
	if diff := cmp.Diff(want, append(got, below...)); diff != "" {
		t.Error(diff)
	}
}

// Whatever is accepted stays within the file, and can be walked as a mirror.
func FuzzOpen(f *testing.F) {
	data := sample(f)
	f.Add(data)
	f.Add(data[2*blockSize:]) // with no head it is a plain tar, whose documents no seal guards
	f.Fuzz(func(t *testing.T, data []byte) {
		path := testenv.WriteFile(t, filepath.Join(t.TempDir(), "b.tar"), string(data))
		_ = Inventory{}.Load(t.Context(), path) // any error will do
		b, err := Open(t.Context(), path, hashing.Digest{})
		if err != nil {
			return
		}
		defer b.Close()
		for _, e := range b.entries {
			if !filepath.IsLocal(e.name) || e.size < 0 || e.offset+e.size > int64(len(data)) {
				t.Fatalf("accepted %+v", e)
			}
		}
		_ = b.CheckBase(t.Context(), folder.Open(filepath.Join(t.TempDir(), "far"))) // likewise
		var again bytes.Buffer
		if result := Export(t.Context(), b.Reader(), &again, Options{}); len(result.Problems) == 0 {
			if _, sealed, err := scanBytes(t, again.Bytes()); err != nil || !sealed {
				t.Fatalf("its export does not open: %v", err)
			}
		}
	})
}

func TestDiscardLeavesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	out, err := Create(filepath.Join(dir, "b.tar"), 10, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := out.Write(make([]byte, 35)); err != nil {
		t.Fatal(err)
	}
	out.Discard()
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("left %v, %v", left, err)
	}
}
