package storetest

import (
	"errors"
	"fmt"
	"sync"

	"github.com/mirrorform/mirrorform/internal/mirror"
)

func testCreateOnly(h *harness) {
	for key, text := range map[string]string{"a/record.json": "first", "a/empty.json": "", "a/x.zip": Noise(4, large)} {
		h.put(key, text, absent)
		h.wantConflict(key, absent)
		if err := h.try(key, Noise(5, large), absent); !errors.Is(err, mirror.ErrConflict) {
			h.Fatalf("a large Put over %q = %v, want ErrConflict", key, err)
		}
		h.want(key, text)
	}
}

func testSwap(h *harness) {
	const key = "a/record.json"
	h.put(key, "1", absent)
	first := h.want(key, "1")
	if again := h.want(key, "1"); first == "" || again != first {
		h.Fatalf("ETags of one state are %q and %q", first, again)
	}
	// A state of the same size within the same second must still be told apart.
	const next = "2"
	h.store = h.open()
	h.put(key, next, mirror.Condition{Match: first})
	h.wantConflict(key, mirror.Condition{Match: first})
	h.put(key, "", mirror.Condition{Match: h.want(key, next)})
	h.put(key, "last", mirror.Condition{Match: h.want(key, "")})
	h.want(key, "last")
}

func testSwapMissing(h *harness) {
	h.put("a/record.json", "1", absent)
	etag := h.want("a/record.json", "1")
	if err := h.store.Delete(h.Context(), "a/record.json"); err != nil {
		h.Fatal(err)
	}
	for _, key := range []string{"a/record.json", "never/there.json"} {
		h.wantConflict(key, mirror.Condition{Match: etag})
		h.wantMissing(key)
	}
}

const rounds = 5

func testRacingCreates(h *harness) {
	racers := h.racers()
	for round := range rounds {
		h.race(racers, fmt.Sprintf("new/%d/x.zip", round), round, absent)
	}
}

func testRacingSwaps(h *harness) {
	const key = "a/record.json"
	racers := h.racers()
	h.put(key, "start", absent)
	for round := range rounds {
		_, etag := h.get(key)
		h.race(racers, key, round, mirror.Condition{Match: etag})
	}
}

// racers share some stores, as goroutines do, and not others, as processes do.
func (h *harness) racers() []mirror.Store {
	a, b := h.store, h.store
	if !h.subject.SingleWriter {
		a, b = h.open(), h.open()
	}
	return []mirror.Store{h.store, h.store, a, a, b, b}
}

func (h *harness) race(racers []mirror.Store, key string, round int, when mirror.Condition) {
	h.Helper()
	text := func(racer int) string { return fmt.Sprint(round, racer, Noise(6, 50_000)) }
	errs := make([]error, len(racers))
	start := make(chan struct{})
	var running sync.WaitGroup
	for i, store := range racers {
		content := mirror.Bytes([]byte(text(i)))
		running.Go(func() {
			<-start
			errs[i] = store.Put(h.Context(), key, content, when)
		})
	}
	close(start)
	running.Wait()
	var winners []int
	for i, err := range errs {
		if err == nil {
			winners = append(winners, i)
		} else if !errors.Is(err, mirror.ErrConflict) {
			h.Fatalf("racer %d: %v", i, err)
		}
	}
	if len(winners) != 1 {
		h.Fatalf("round %d was won by %v, want exactly one", round, winners)
	}
	h.want(key, text(winners[0]))
}
