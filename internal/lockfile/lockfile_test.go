package lockfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/testenv"
)

// sample is in the clients' order, which compares namespaces on their own: as
// whole addresses, "a-b/" would come before "a/".
const sample = `# This file is maintained automatically by "tofu init".
# Manual edits may be lost in future updates.

provider "example.com/a/z" {
  version     = "1.4.0-RC1"
  constraints = ">= 1.0.0, 1.4.0-RC1"
  hashes = [
    "h1:B",
    "h1:a",
    "zh:0",
  ]
}

provider "example.com/a-b/a" {
  version = "2.0.0"
}

provider "ünï.example/a/a" {
  version = "3.0.0"
  hashes = [
    "new:\"$${x}\\",
  ]
}
`

var byText = cmp.Transformer("constraint", provider.Constraint.String)

func TestRealFilesSurviveUnchanged(t *testing.T) {
	for _, name := range []string{"opentofu-multi-provider", "terraform-multi-provider", "terraform-null-3.2.1"} {
		data := testenv.ReadSharedData(t, "locks/"+name+".lock.hcl")
		f, err := parseHCL(name, data)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(data), string(f.Bytes())); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if quick, ok := parseCanonical(data); !ok || !cmp.Equal(f, quick, byText) {
			t.Errorf("%s: the quick reader declined or differs", name)
		}
	}
}

func TestBytesSortsAndQuotes(t *testing.T) {
	f := &File{Client: "tofu", Entries: []Entry{
		{Address: provider.MustAddress("ünï.example/a/a"), Version: provider.MustVersion("3"), Hashes: []hashing.Hash{`new:"${x}\`}},
		{Address: provider.MustAddress("example.com/a-b/a"), Version: provider.MustVersion("2")},
		{
			Address: provider.MustAddress("example.com/a/z"), Version: provider.MustVersion("1.4.0-RC1"),
			Constraint: provider.MustConstraint("=1.4.0-RC1,>=1"), Hashes: []hashing.Hash{"zh:0", "h1:a", "h1:B", "zh:0"},
		},
	}}
	if diff := cmp.Diff(sample, string(f.Bytes())); diff != "" {
		t.Error(diff)
	}
}

func TestEditedFormsReadTheSame(t *testing.T) {
	for name, text := range map[string]string{
		"as written": sample,
		"BOM":        "\ufeff" + sample,
		"CRLF":       strings.ReplaceAll(sample, "\n", "\r\n"),
		"comments":   strings.ReplaceAll(sample, `"h1:a",`, `"h1:a", # "h1:mac"`) + "/*\nprovider \"example.com/x/y\" {\n}\n*/",
		"one line":   strings.Replace(sample, "{\n  version = \"2.0.0\"\n}", `{ version="2.0.0" }`, 1),
	} {
		f, err := Parse(Name, []byte(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(sample, string(f.Bytes())); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		old, new string
		line     int
		says     string
	}{
		{`"2.0.0"`, `"2.0"`, 15, `write "2.0.0"`},
		{`"2.0.0"`, `2`, 15, "string"},
		{`"2.0.0"`, `"2.0.0`, 15, "Invalid multi-line string"},
		{`>= 1.0.0, `, `>=1,`, 6, `write ">= 1.0.0, 1.4.0-RC1"`},
		{`example.com/a-b/a`, `a-b/a`, 14, `write "registry.terraform.io/a-b/a"`},
		{`example.com/a-b/a`, `example.com/a/z`, 14, "already locked on line 4"},
		{`example.com/a-b/a`, `terraform.io/builtin/terraform`, 14, "built in"},
		{`  version = "2.0.0"`, ``, 14, `"version" is required`},
		{`"2.0.0"`, "\"2.0.0\"\n  hashes = []", 16, "empty list"},
		{`"2.0.0"`, "\"2.0.0\"\n  hash = 1", 16, `Did you mean "hashes"`},
		{`"zh:0"`, `"zh0"`, 10, "lacks a scheme"},
		{`    "h1:a",`, "<<<<<<< HEAD", 9, "merge conflict"},
	} {
		// Without the escapes, only the fault keeps the quick reader from the file.
		text := strings.NewReplacer(c.old, c.new, `\"$${x}\\`, "").Replace(sample)
		_, err := Parse(Name, []byte(text))
		p, ok := errors.AsType[*report.Problem](err)
		if !ok || p.At != (report.Position{File: Name, Line: c.line}) || !strings.Contains(p.Message, c.says) || p.Remedy == "" {
			t.Errorf("%s: want line %d and %q, got %v", c.new, c.line, c.says, err)
		}
	}
}

func TestHugeFileIsRefused(t *testing.T) {
	_, err := Read(testenv.WriteFile(t, filepath.Join(t.TempDir(), Name), strings.Repeat("\n", maxSize+1)))
	if err == nil || !strings.Contains(err.Error(), "4 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestWriteIsAtomic(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no modes, and replaces no open file")
	}
	path := filepath.Join(t.TempDir(), Name)
	if _, err := Read(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("reading a missing file: %v", err)
	}
	if err := os.WriteFile(path, []byte(sample), 0o640); err != nil {
		t.Fatal(err)
	}
	// A link to the old file shows whether its bytes were touched in place.
	old := filepath.Join(t.TempDir(), "old")
	if err := errors.Join(os.Link(path, old), (&File{}).Write(path)); err != nil {
		t.Fatal(err)
	}
	before, _ := os.ReadFile(old)
	after, err := Read(path)
	if err != nil || string(before) != sample || len(after.Entries) != 0 {
		t.Errorf("old file %q, new file %+v, %v", before, after, err)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o640 {
		t.Errorf("the mode became %v", info.Mode())
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	testenv.WriteFile(t, filepath.Join(dir, Name, "in-the-way"), "")
	err := (&File{}).Write(filepath.Join(dir, Name))
	if entries, _ := os.ReadDir(dir); err == nil || len(entries) != 1 {
		t.Errorf("got %v and the files %v", err, entries)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("provider \"\xbc/0/0")) // a host that parses, and cannot be displayed
	f.Add([]byte("provider \"\ufffd/0/0\" {}"))
	f.Add([]byte(sample[:strings.Index(sample, "\nprovider \"ü")]))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := parseHCL(Name, data)
		if quick, ok := parseCanonical(data); ok && (err != nil || !cmp.Equal(file, quick, byText)) {
			t.Fatalf("the quick reader gives %+v, and HCL gives %+v, %v", quick, file, err)
		}
		if err != nil {
			if p, ok := errors.AsType[*report.Problem](err); !ok || p.At.Line == 0 {
				t.Fatalf("no line in %v", err)
			}
			return
		}
		again, err := Parse(Name, file.Bytes())
		if err != nil || string(again.Bytes()) != string(file.Bytes()) {
			t.Fatalf("what was written does not read back: %v\n%s", err, file.Bytes())
		}
	})
}
