package promises

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/report"
)

// interleave runs commands at once, letting one store operation through at a
// time in an order drawn from the seed. One command is favoured for a stretch
// while the others stall, since the worst races need a writer that is slow at
// just the wrong moment.
func interleave(seed uint64, r runner, commands ...func(runner) report.Problems) []report.Problems {
	type turn struct {
		actor int
		op    op
		do    func()
	}
	turns, ended := make(chan turn), make(chan int)
	results := make([]report.Problems, len(commands))
	for actor, command := range commands {
		go func() {
			results[actor] = command(r.through(func(o op, do func() error) error {
				done := make(chan error, 1)
				turns <- turn{actor, o, func() { done <- do() }}
				return <-done
			}))
			ended <- actor
		}()
	}
	rng := rand.New(rand.NewPCG(seed, 0))
	favoured, stretch := rng.IntN(len(commands)), 2+rng.IntN(40)
	running := map[int]bool{}
	for actor := range commands {
		running[actor] = true
	}
	var waiting []turn
	for len(running) > 0 {
		mine := slices.DeleteFunc(slices.Clone(waiting), func(t turn) bool { return t.actor != favoured })
		if len(mine) == 0 && running[favoured] {
			select {
			case t := <-turns:
				waiting = append(waiting, t)
			case actor := <-ended:
				delete(running, actor)
			}
			continue
		}
		if len(mine) > 0 {
			slices.SortFunc(mine, func(a, b turn) int { return cmp.Or(cmp.Compare(a.op.key, b.op.key), cmp.Compare(a.op.verb, b.op.verb)) })
			next := mine[rng.IntN(len(mine))]
			i := slices.IndexFunc(waiting, func(t turn) bool { return t.actor == next.actor && t.op == next.op })
			waiting[i].do()
			waiting = slices.Delete(waiting, i, i+1)
		}
		if !running[favoured] || rng.IntN(stretch) == 0 {
			favoured = rng.IntN(len(commands))
		}
	}
	return results
}

func eachSeed(t *testing.T, seeds int, test func(t *testing.T, seed uint64)) {
	t.Parallel()
	all := make([]uint64, seeds)
	for i := range all {
		all[i] = uint64(i)
	}
	// Most of the time goes to waiting out retries, so more run at once than there are cores.
	parallel.Do(16, all, func(seed uint64) { t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) }) })
}

func syncOf(a ask) func(runner) report.Problems {
	return func(r runner) report.Problems { return r.sync(a) }
}

func pruneOf(a ask, grace time.Duration) func(runner) report.Problems {
	return func(r runner) report.Problems { return r.prune(a, grace) }
}

func TestTwoSyncsLoseNothing(t *testing.T) {
	w := newWorld(t)
	first := ask{[]string{"alpha 1.0.0", "alpha 1.1.0", "beta 1.0.0"}, platforms[:2]}
	second := ask{[]string{"alpha 1.1.0", "alpha 1.2.0"}, platforms[1:]}
	eachSeed(t, 150, func(t *testing.T, seed uint64) {
		b := newBucket()
		w.watch(t, b, true)
		r := runner{world: w, clock: &clock{}, store: b}
		for _, problems := range interleave(seed, r, syncOf(first), syncOf(second)) {
			succeed(t, "an overlapping sync", problems)
		}
		listed := w.wantListed(t, b.snapshot(), "alpha 1.0.0", "alpha 1.1.0", "alpha 1.2.0", "beta 1.0.0")
		if !slices.Equal(listed["alpha 1.1.0"], platforms) {
			t.Errorf("the version that both synced has %v", listed["alpha 1.1.0"])
		}
		r.wantSettled(t, syncOf(first))
		r.wantSettled(t, syncOf(second))
	})
}

func TestASyncAndItsPruneLoseNothing(t *testing.T) {
	w := newWorld(t)
	want := ask{[]string{"alpha 1.2.0", "alpha 2.0.0"}, platforms}
	eachSeed(t, 150, func(t *testing.T, seed uint64) {
		b := newBucket()
		w.watch(t, b, false)
		r := runner{world: w, clock: &clock{}, store: b}
		succeed(t, "first sync", r.sync(ask{[]string{"alpha 1.0.0", "alpha 1.1.0", "alpha 1.2.0"}, platforms[:2]}))
		for _, problems := range interleave(seed, r, syncOf(want), pruneOf(want, 0)) {
			succeed(t, "an overlapping run", problems)
		}
		listed := w.wantListed(t, b.snapshot(), want.versions...)
		if zips := zipVersions(b.snapshot()); len(zips) != 2 || !slices.Equal(listed["alpha 1.2.0"], platforms) {
			t.Errorf("the mirror has the zips %v and lists %v", zips, listed)
		}
		r.wantSettled(t, syncOf(want))
		r.wantSettled(t, pruneOf(want, 0))
	})
}

// Here the runs disagree: the syncs revive, complete and add the very versions
// that the prunes delete. Either may win, but no index may ever list what is gone.
func TestRunsThatDisagreeKeepTheMirrorSound(t *testing.T) {
	w := newWorld(t)
	kept := ask{[]string{"alpha 2.0.0"}, platforms[:2]}
	want := ask{[]string{"alpha 1.0.0", "alpha 1.1.0", "alpha 1.2.0", "alpha 2.0.0"}, platforms}
	eachSeed(t, 300, func(t *testing.T, seed uint64) {
		b := newBucket()
		w.watch(t, b, false)
		r := runner{world: w, clock: &clock{}, store: b}
		succeed(t, "first sync", r.sync(ask{[]string{"alpha 1.0.0", "alpha 1.1.0", "alpha 2.0.0"}, kept.platforms}))
		succeed(t, "first prune", r.prune(ask{[]string{"alpha 1.1.0", "alpha 2.0.0"}, kept.platforms}, time.Hour))
		commands := []func(runner) report.Problems{syncOf(want), pruneOf(kept, 0)}
		switch seed % 4 {
		case 1:
			commands = append(commands, pruneOf(kept, 0))
		case 2:
			commands = append(commands, syncOf(want))
		case 3:
			commands = append(commands, func(r runner) report.Problems { return r.forget("alpha 1.1.0") })
		}
		for _, problems := range interleave(seed, r, commands...) {
			noAlarm(t, "an overlapping run", problems)
		}
		succeed(t, "the next sync", r.sync(want))
		w.wantListed(t, b.snapshot(), want.versions...)
		r.wantSettled(t, syncOf(want))
	})
}

// stalledAtIndex returns a hook that lets meanwhile run just before the first write of an index.
func stalledAtIndex(meanwhile func()) hook {
	var once sync.Once
	return func(o op, do func() error) error {
		if o.verb == "put" && strings.HasSuffix(o.key, "index.json") {
			once.Do(meanwhile)
		}
		return do()
	}
}

func TestASlowWriterHidesNoVersion(t *testing.T) {
	t.Parallel()
	w, b := newWorld(t), newBucket()
	w.watch(t, b, true)
	r := runner{world: w, clock: &clock{}, store: b}
	succeed(t, "first sync", r.sync(ask{[]string{"alpha 1.0.0"}, platforms}))
	var fast report.Problems
	slow := r.through(stalledAtIndex(func() { fast = r.sync(ask{[]string{"alpha 2.0.0"}, platforms}) }))
	succeed(t, "the syncs", append(slow.sync(ask{[]string{"alpha 1.1.0"}, platforms}), fast...))
	w.wantListed(t, b.snapshot(), "alpha 1.0.0", "alpha 1.1.0", "alpha 2.0.0")
}

// The prune leaves the same versions listed as the slow writer last saw, so only
// the index's revision can make the slow writer's swap fail.
func TestASlowWriterListsNothingThatWasDeleted(t *testing.T) {
	t.Parallel()
	w, b := newWorld(t), newBucket()
	w.watch(t, b, false)
	r, kept := runner{world: w, clock: &clock{}, store: b}, ask{[]string{"alpha 2.0.0"}, platforms}
	succeed(t, "first sync", r.sync(kept))
	var pruned report.Problems
	slow := r.through(stalledAtIndex(func() { pruned = r.prune(kept, 0) }))
	succeed(t, "the sync and the prune", append(slow.sync(ask{[]string{"alpha 1.0.0"}, platforms}), pruned...))
	w.wantListed(t, b.snapshot(), "alpha 2.0.0")
}

// A sync reads the record and lists the folder at once. If a prune falls between
// the two, its versions look damaged, and must not be put back.
func TestASyncRestoresNothingThatWasJustPruned(t *testing.T) {
	t.Parallel()
	w, b := newWorld(t), newBucket()
	w.watch(t, b, false)
	r, kept := runner{world: w, clock: &clock{}, store: b}, ask{[]string{"alpha 2.0.0"}, platforms}
	succeed(t, "first sync", r.sync(ask{[]string{"alpha 1.0.0", "alpha 2.0.0"}, platforms}))
	var pruned report.Problems
	read := make(chan struct{})
	hasRead := sync.OnceFunc(func() { close(read) })
	slow := r.through(func(o op, do func() error) error {
		if o.verb == "list" {
			<-read
			pruned = r.prune(kept, 0)
		} else if strings.HasSuffix(o.key, "alpha/mirrorform.json") {
			defer hasRead()
		}
		return do()
	})
	succeed(t, "the sync and the prune", append(slow.sync(kept), pruned...))
	if zips := zipVersions(b.snapshot()); len(zips) != 1 {
		t.Errorf("the mirror has the zips %v", zips)
	}
}

// Here the zip really is missing, and the prune passes while it is on its way.
func TestAZipThatLandsAfterItsPruneIsLeftToTheNext(t *testing.T) {
	t.Parallel()
	w, b := newWorld(t), newBucket()
	r, kept := runner{world: w, clock: &clock{}, store: b}, ask{[]string{"alpha 2.0.0"}, platforms}
	succeed(t, "first sync", r.sync(ask{[]string{"alpha 1.0.0", "alpha 2.0.0"}, platforms}))
	lost := host + "/acme/alpha/terraform-provider-alpha_1.0.0_linux_amd64.zip"
	delete(b.files, lost)
	var pruned report.Problems
	slow := r.through(func(o op, do func() error) error {
		if o == (op{"put", lost}) {
			pruned = r.prune(kept, 0)
		}
		return do()
	})
	succeed(t, "the sync and the prune", append(slow.sync(kept), pruned...))
	if b.snapshot()[lost] == nil {
		t.Fatal("the zip did not land")
	}
	succeed(t, "the next prune", r.prune(kept, 0))
	if zips := zipVersions(b.snapshot()); len(zips) != 1 {
		t.Errorf("the mirror has the zips %v", zips)
	}
}
