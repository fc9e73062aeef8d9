package promises

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// unlucky returns a hook that fails some operations, loses some replies, and may kill the run.
func unlucky(rng *rand.Rand) hook {
	var mu sync.Mutex
	rng = rand.New(rand.NewPCG(rng.Uint64(), 0))
	life := rng.IntN(150)
	return func(_ op, do func() error) error {
		mu.Lock()
		life--
		dead, luck := life < 0, rng.IntN(60)
		mu.Unlock()
		if dead || luck == 0 {
			return errInjected
		}
		if err := do(); luck != 1 {
			return err
		}
		return errInjected
	}
}

func randomAsk(rng *rand.Rand) ask {
	a := ask{platforms: [][]string{platforms, platforms[:2], platforms[1:]}[rng.IntN(3)]}
	for range 1 + rng.IntN(3) {
		a.versions = append(a.versions, types[rng.IntN(len(types))]+" "+versions[rng.IntN(len(versions))])
	}
	slices.Sort(a.versions)
	a.versions = slices.Compact(a.versions)
	return a
}

// TestSoak gives each seed a registry that fails at random, and rounds of
// overlapping runs that meet store faults and are killed. The mirror is judged
// after every write; at the end a sound run must complete the job.
func TestSoak(t *testing.T) {
	base, caFile := newWorld(t), testregistry.CertFile(t)
	eachSeed(t, 200, func(t *testing.T, seed uint64) {
		rng := rand.New(rand.NewPCG(seed, 1))
		w := *base
		w.caFile, w.registry = caFile, testregistry.Start(t, testregistry.Options{Redirect: seed%2 == 0})
		for _, release := range w.releases {
			w.registry.Add(release)
		}
		w.registry.Inject(testregistry.Fault{Effect: testregistry.Random(seed, 0.06,
			testregistry.Status(503), testregistry.Status(403), testregistry.Throttle(0), testregistry.Drop(), testregistry.CutAfter(60), testregistry.HTMLPage())})

		b, prunes := newBucket(), seed%3 != 0
		w.watch(t, b, !prunes)
		r := runner{world: &w, clock: &clock{}, store: b, settings: mirror.Settings{RegistryProtocol: new(seed%5 == 0)}}
		if seed%7 == 0 {
			r.store = unlistable{b}
		}
		for range 2 {
			var commands []func(runner) report.Problems
			for range 2 + rng.IntN(2) {
				command, misfortune := syncOf(randomAsk(rng)), unlucky(rng)
				if prunes && rng.IntN(3) == 0 {
					command = pruneOf(randomAsk(rng), time.Duration(rng.IntN(2))*time.Hour)
				}
				commands = append(commands, func(r runner) report.Problems { return command(r.through(misfortune)) })
			}
			for _, problems := range interleave(rng.Uint64(), r, commands...) {
				noAlarm(t, "an unlucky run", problems)
				if strings.Contains(problems.Error(), testregistry.LinkSecret) {
					t.Errorf("a signed URL leaked: %v", problems)
				}
			}
			r.clock.pass(time.Duration(rng.IntN(90)) * time.Minute)
		}

		w.registry.Heal()
		r.clock.pass(time.Hour)
		last := randomAsk(rng)
		succeed(t, "a sound sync", r.sync(last))
		if prunes {
			succeed(t, "a sound prune", r.prune(last, 0))
		}
		listed, err := w.judge(b.snapshot())
		for _, version := range last.versions {
			if err != nil || slices.ContainsFunc(last.platforms, func(p string) bool { return !slices.Contains(listed[version], p) }) {
				t.Fatalf("%s is listed for %v, want %v: %v", version, listed[version], last.platforms, err)
			}
		}
		w.registry.ResetLog()
		r.wantSettled(t, syncOf(last))
		if w.registry.ZipBytes() > 0 {
			t.Error("an unchanged sync fetched zips")
		}
		for key, data := range b.snapshot() {
			if bytes.Contains(data, []byte(testregistry.LinkSecret)) || bytes.Contains(data, []byte("127.0.0.1")) {
				t.Errorf("%s names where it came from", key)
			}
		}
	})
}
