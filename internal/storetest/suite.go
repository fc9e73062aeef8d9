// Package storetest holds the conformance suite that every mirror.Store passes,
// and starts real store servers on loopback for tests and the benchmark.
package storetest

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mirrorform/mirrorform/internal/mirror"
)

// Opener opens the one mirror of a test case. Each call returns a new Store, as
// another process would get, probed if it is a mirror.Prober.
type Opener func() mirror.Store

// Subject is a kind of store under test.
type Subject struct {
	// New returns the Opener of a fresh, empty mirror.
	New func(t *testing.T) Opener
	// Headers reads back the headers of an object. It is nil if the store keeps none.
	Headers func(t *testing.T, store mirror.Store, key string) mirror.Headers
	// Paged is set if the store lists in pages of at most 1,000.
	Paged bool
	// CannotList is set if List must fail with mirror.ErrCannotList.
	CannotList bool
	// HidesDotFiles is set if the server lists no name that starts with a dot.
	HidesDotFiles bool
	// SingleWriter is set if conditions hold only among the users of one Store.
	SingleWriter bool
}

// Run runs the conformance suite, its cases in parallel.
func Run(t *testing.T, subject Subject) {
	t.Helper()
	lists := !subject.CannotList
	for _, c := range []struct {
		name    string
		applies bool
		test    func(*harness)
	}{
		{"RoundTrip", true, testRoundTrip},
		{"OddKeys", true, testOddKeys},
		{"Missing", true, testMissing},
		{"Delete", true, testDelete},
		{"InvalidKeys", true, testInvalidKeys},
		{"WrongContent", true, testWrongContent},
		{"Cancelled", true, testCancelled},
		{"CancelledMidway", true, testCancelledMidway},
		{"ReadersSeeWholeObjects", true, testAtomic},
		{"Headers", subject.Headers != nil, testHeaders},
		{"CreateOnly", true, testCreateOnly},
		{"Swap", true, testSwap},
		{"SwapMissing", true, testSwapMissing},
		{"RacingCreates", true, testRacingCreates},
		{"RacingSwaps", true, testRacingSwaps},
		{"List", lists, testList},
		{"ListPages", subject.Paged, testListPages},
		{"CannotList", !lists, testCannotList},
	} {
		if !c.applies {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			open := subject.New(t)
			c.test(&harness{T: t, subject: subject, open: open, store: open()})
		})
	}
}

// Ready probes a newly opened store if it is a mirror.Prober, closes it with the
// test if it is an io.Closer, and fails the test on any error.
func Ready(t testing.TB, store mirror.Store, err error) mirror.Store {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if closer, ok := store.(io.Closer); ok {
		t.Cleanup(func() { _ = closer.Close() })
	}
	if prober, ok := store.(mirror.Prober); ok {
		if err := prober.Probe(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	return store
}

// harness is one case's test and store.
type harness struct {
	*testing.T
	subject Subject
	open    Opener
	store   mirror.Store
}

var (
	always = mirror.Condition{}
	absent = mirror.Condition{Absent: true}
)

func (h *harness) try(key, text string, when mirror.Condition) error {
	return h.store.Put(h.Context(), key, mirror.Bytes([]byte(text)), when)
}

func (h *harness) put(key, text string, when mirror.Condition) {
	h.Helper()
	if err := h.try(key, text, when); err != nil {
		h.Fatalf("Put(%q, %+v): %v", key, when, err)
	}
}

func (h *harness) wantConflict(key string, when mirror.Condition) {
	h.Helper()
	if err := h.try(key, "must not be stored", when); !errors.Is(err, mirror.ErrConflict) {
		h.Fatalf("Put(%q, %+v) = %v, want ErrConflict", key, when, err)
	}
}

func (h *harness) get(key string) (string, mirror.ETag) {
	h.Helper()
	object, err := h.store.Get(h.Context(), key)
	if err != nil {
		h.Fatalf("Get(%q): %v", key, err)
	}
	data, err := io.ReadAll(object.Body)
	if err := errors.Join(err, object.Body.Close()); err != nil {
		h.Fatalf("reading %q: %v", key, err)
	}
	if object.Size != -1 && object.Size != int64(len(data)) {
		h.Fatalf("Get(%q) has Size %d and %d bytes", key, object.Size, len(data))
	}
	return string(data), object.ETag
}

func (h *harness) want(key, text string) mirror.ETag {
	h.Helper()
	got, etag := h.get(key)
	if got != text {
		h.Fatalf("%q holds %.40q (%d bytes), want %.40q (%d bytes)", key, got, len(got), text, len(text))
	}
	return etag
}

func (h *harness) wantMissing(key string) {
	h.Helper()
	if _, err := h.store.Get(h.Context(), key); !errors.Is(err, mirror.ErrNotFound) {
		h.Fatalf("Get(%q) = %v, want ErrNotFound", key, err)
	}
}

// wantList does nothing on a store that cannot list.
func (h *harness) wantList(dir string, depth mirror.Depth, want ...mirror.Entry) {
	h.Helper()
	if h.subject.CannotList {
		return
	}
	got, err := h.store.List(h.Context(), dir, depth)
	if err != nil {
		h.Fatalf("List(%q, %d): %v", dir, depth, err)
	}
	for i := range got {
		if got[i].IsDir {
			got[i].Size = 0
		}
	}
	byKey := func(a, b mirror.Entry) int { return strings.Compare(a.Key, b.Key) }
	slices.SortFunc(got, byKey)
	if diff := cmp.Diff(slices.SortedFunc(slices.Values(want), byKey), got, cmpopts.EquateEmpty()); diff != "" {
		h.Fatalf("List(%q, %d) (-want +got):\n%s", dir, depth, diff)
	}
}

func file(key string, size int) mirror.Entry { return mirror.Entry{Key: key, Size: int64(size)} }
func folder(key string) mirror.Entry         { return mirror.Entry{Key: key, IsDir: true} }
