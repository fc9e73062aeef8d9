package promises

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/publish/folder"
)

// mishap is what happens at one operation.
type mishap string

const (
	refused   mishap = "refused"
	replyLost mishap = "reply lost"
	// retried is a write that took effect, and whose retry found it in the way.
	retried mishap = "retried"
	killed  mishap = "killed"
)

// saboteur is a hook that brings a mishap on the nth operation.
type saboteur struct {
	mishap mishap
	n      int

	mu     sync.Mutex
	seen   int
	struck op
}

func (s *saboteur) hook(o op, do func() error) error {
	s.mu.Lock()
	s.seen++
	now, after := s.seen == s.n, s.seen > s.n
	if now {
		s.struck = o
	}
	s.mu.Unlock()
	switch {
	case now && s.mishap == replyLost:
		_ = do()
		return errInjected
	case now && s.mishap == retried:
		if err := do(); err != nil || o.verb != "put" {
			return err
		}
		return do()
	case now, after && s.mishap == killed:
		return errInjected
	}
	return do()
}

// ground is a kind of store that can be filled with files and read back.
type ground func(t *testing.T, w *world, files map[string][]byte, additive bool) (mirror.Store, func() map[string][]byte)

func inBucket(t *testing.T, w *world, files map[string][]byte, additive bool) (mirror.Store, func() map[string][]byte) {
	b := &bucket{files: maps.Clone(files)}
	w.watch(t, b, additive)
	return b, b.snapshot
}

var grounds = map[string]ground{
	"bucket": inBucket,
	"unlistable": func(t *testing.T, w *world, files map[string][]byte, additive bool) (mirror.Store, func() map[string][]byte) {
		store, read := inBucket(t, w, files, additive)
		return unlistable{store}, read
	},
	"folder": func(t *testing.T, _ *world, files map[string][]byte, _ bool) (mirror.Store, func() map[string][]byte) {
		dir := t.TempDir()
		for key, data := range files {
			testenv.WriteFile(t, filepath.Join(dir, key), string(data))
		}
		store := folder.Open(dir)
		t.Cleanup(func() { _ = store.Close() })
		return store, func() map[string][]byte { return readFolder(t, dir) }
	},
}

// scenario is a command, the mirror that it starts from, and what it is to list.
type scenario struct {
	before   func(*testing.T, runner)
	command  func(runner) report.Problems
	additive bool
	listed   []string
}

// atEveryOperation runs the command once for each operation that it makes and each
// mishap. After each, every listed version installs, and the next run leaves
// exactly the files of a run that met no mishap.
func atEveryOperation(t *testing.T, s scenario) {
	t.Parallel()
	w, start := newWorld(t), newBucket()
	settings := mirror.Settings{RegistryProtocol: new(true)}
	s.before(t, runner{w, &clock{}, start, settings})
	for name, ground := range grounds {
		for _, m := range []mishap{refused, replyLost, retried, killed} {
			// A folder has no replies to lose, and a host that cannot list differs only in what the next run knows.
			if name != "bucket" && m != killed && (name != "folder" || m != refused) {
				continue
			}
			t.Run(name+"/"+string(m), func(t *testing.T) {
				t.Parallel()
				store, read := ground(t, w, start.files, s.additive)
				succeed(t, "a run with no mishap", s.command(runner{w, &clock{}, store, settings}))
				wantFiles := slices.Sorted(maps.Keys(read()))
				wantListed := w.wantListed(t, read(), s.listed...)
				for n := 1; ; n++ {
					store, read := ground(t, w, start.files, s.additive)
					r, sabotage := runner{w, &clock{}, store, settings}, &saboteur{mishap: m, n: n}
					problems := s.command(r.through(sabotage.hook))
					if sabotage.seen < n {
						if n < 15 {
							t.Fatalf("the command made only %d operations", n)
						}
						return
					}
					at := fmt.Sprintf("operation %d %v", n, sabotage.struck)
					noAlarm(t, at, problems)
					w.checkAftermath(t, at, read(), wantListed, problems, name == "folder" && s.additive)

					succeed(t, at+", next run", s.command(r))
					if diff := cmp.Diff(wantListed, w.wantListed(t, read(), s.listed...)) + cmp.Diff(wantFiles, slices.Sorted(maps.Keys(read()))); diff != "" {
						t.Fatalf("%s, next run (-want +got):\n%s", at, diff)
					}
					r.wantSettled(t, s.command)
				}
			})
		}
	}
}

func (w *world) checkAftermath(t *testing.T, at string, files map[string][]byte, done listing, problems report.Problems, readAsFolder bool) {
	t.Helper()
	listed, err := w.judge(files)
	if err != nil {
		t.Fatalf("%s: %v", at, err)
	}
	if len(problems) == 0 && !cmp.Equal(listed, done) {
		t.Fatalf("%s: the run reported success, but lists %v", at, listed)
	}
	for version, platforms := range zipVersions(files) {
		if readAsFolder && len(platforms) < 2 {
			t.Fatalf("%s: a client that reads the folder sees %s for %v only", at, version, platforms)
		}
	}
}

func TestSyncSurvivesAMishapAtEveryOperation(t *testing.T) {
	want := ask{[]string{"alpha 1.0.0", "alpha 1.1.0", "beta 1.0.0"}, platforms}
	atEveryOperation(t, scenario{
		// One version gains a platform, one is new, and so is one provider.
		before:   func(t *testing.T, r runner) { succeed(t, "first sync", r.sync(ask{want.versions[:1], platforms[:2]})) },
		command:  func(r runner) report.Problems { return r.sync(want) },
		additive: true, listed: want.versions,
	})
}

func TestPruneSurvivesAMishapAtEveryOperation(t *testing.T) {
	kept := ask{[]string{"alpha 2.0.0"}, platforms[:2]}
	atEveryOperation(t, scenario{
		// One version is delisted already, one is not, and one was stored and never listed.
		before: func(t *testing.T, r runner) {
			succeed(t, "first sync", r.sync(ask{[]string{"alpha 1.0.0", "alpha 1.1.0", "alpha 2.0.0", "beta 1.0.0"}, kept.platforms}))
			succeed(t, "first prune", r.prune(ask{[]string{"alpha 1.1.0", "alpha 2.0.0"}, kept.platforms}, time.Hour))
			_ = r.through(func(o op, do func() error) error {
				if strings.HasSuffix(o.key, "linux_amd64.zip") {
					return errInjected
				}
				return do()
			}).sync(ask{[]string{"alpha 1.2.0"}, kept.platforms})
			if left := zipVersions(r.store.(*bucket).files)["alpha 1.2.0"]; len(left) != 1 {
				t.Fatalf("the failed sync left %v", left)
			}
		},
		command: func(r runner) report.Problems { return r.prune(kept, 0) },
		listed:  []string{"alpha 2.0.0", "beta 1.0.0"},
	})
}

func TestPublishSurvivesAMishapAtEveryOperation(t *testing.T) {
	want, source := ask{[]string{"alpha 1.0.0", "alpha 1.1.0"}, platforms[:2]}, newBucket()
	atEveryOperation(t, scenario{
		before: func(t *testing.T, r runner) {
			r.store = source
			succeed(t, "filling the source", r.sync(want))
		},
		command:  func(r runner) report.Problems { return r.publish(source) },
		additive: true, listed: want.versions,
	})
}

func TestAKilledRunsStagedFilesAreClearedAway(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	litter := testenv.WriteFile(t, filepath.Join(dir, mirror.WorkDir, "run-dead", "mirrorform-part"), "half a zip")
	living := folder.Open(dir)
	scratch, err := living.ScratchDir()
	if err != nil {
		t.Fatal(err)
	}
	defer living.Close()
	store := folder.Open(dir)
	succeed(t, "sync", runner{world: newWorld(t), clock: &clock{}, store: store}.sync(ask{[]string{"alpha 1.0.0"}, platforms}))
	if err := store.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(litter); err == nil {
		t.Error("a dead run's file is still there")
	}
	if _, err := os.Stat(scratch); err != nil {
		t.Errorf("a living run lost its folder: %v", err)
	}
}
