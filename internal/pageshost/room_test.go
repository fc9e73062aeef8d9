package pageshost_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/pageshost"
)

type files = map[string]int64

func wantProblems(t *testing.T, room *pageshost.Room, exitCode int, texts ...string) {
	t.Helper()
	problems := room.Problems()
	if len(problems) != len(texts) || problems.ExitCode() != exitCode {
		t.Fatalf("got %q with exit code %d, want %q and %d", problems, problems.ExitCode(), texts, exitCode)
	}
	for i, text := range texts {
		if got := problems[i].Message + ": " + problems[i].Remedy; !strings.Contains(got, text) {
			t.Errorf("%q lacks %q", got, text)
		}
	}
}

func TestFileSizeLimitIsExact(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]int64{"cloudflare": 25 << 20, "github": 100 << 20} {
		room := pageshost.Named(name).Room("www", false, files{})
		if !room.Take("a", files{"a.zip": limit}) || room.Refused() || room.Take("b", files{"b.zip": limit + 1}) || !room.Refused() {
			t.Errorf("%s does not stop at %d bytes", name, limit)
		}
		wantProblems(t, room, 1, "archive_base_url")
	}
}

func TestRefusedVersionFreesItsRoom(t *testing.T) {
	t.Parallel()
	room := pageshost.Named("gitlab").Room("www", false, files{"old.zip": 4e8})
	clone := room.Clone()
	steps := []bool{
		room.Take("a", files{"a1.zip": 3e8}), room.Take("b", files{"b1.zip": 3e8}),
		room.Take("a", files{"a2.zip": 3e8}), room.Take("b", files{"b2.zip": 3e8}),
		room.Take("restored", files{"old.zip": 4e8}), clone.Take("c", files{"c.zip": 6e8}),
	}
	if got := fmt.Sprint(steps); got != "[true true false true true true]" {
		t.Errorf("got %s", got)
	}
	wantProblems(t, room, 1, "no site over 1.0 GB, which leaves no room for 1 version, such as a")
}

func TestFileCount(t *testing.T) {
	t.Parallel()
	found := files{}
	for i := range 99_999 {
		found[fmt.Sprint(i)] = 1
	}
	room := pageshost.Named("cloudflare").Room("www", false, found)
	if !room.Take("a", files{"a.zip": 1}) {
		t.Error("the last file does not fit")
	}
	wantProblems(t, room, 0, "20,000 files on its free plan")
	if room.Take("b", files{"b.zip": 1}) {
		t.Error("one file too many fits")
	}
	wantProblems(t, room, 1, "at most 100,000 files", "free plan")
}

func TestZipsLeftBehindKeepNothingOut(t *testing.T) {
	t.Parallel()
	room := pageshost.Named("gitlab").Room("www", true, files{"old.zip": 2e9})
	if !room.Take("a", files{"a.json": 100}) {
		t.Error("a document does not fit")
	}
	wantProblems(t, room, 1, "this one has 2.0 GB: once every version has moved")
}
