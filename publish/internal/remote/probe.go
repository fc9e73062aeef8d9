package remote

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
)

// ErrUnsupported is wrapped by a Put whose condition the server does not implement.
var ErrUnsupported = errors.New("the server refuses conditional writes")

// Support is how far a server enforces conditions.
type Support int32

const (
	// Partial enforces them on objects that exist, but takes If-Match for a missing
	// one as met, as MinIO did in 2025. It is assumed until a probe tells more.
	Partial Support = iota
	// Full enforces all.
	Full
	// None ignores or refuses them.
	None
)

// Guard knows what a server does with conditions, and makes up for what it lacks.
type Guard struct {
	// SingleWriter accepts a server that enforces nothing.
	SingleWriter bool

	support atomic.Int32
	keys    KeyLocks
	mu      sync.Mutex
	probed  bool
}

// Trust records a server's support, so that it is not probed.
func (g *Guard) Trust(support Support) {
	g.support.Store(int32(support))
	g.probed = true
}

// RawPut writes with exactly the condition given, bypassing the Guard.
type RawPut func(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error

// Put writes through put, and checks by reading whatever part of the condition
// the server would not enforce.
func (g *Guard) Put(ctx context.Context, store mirror.Store, put RawPut, op Op, content mirror.Content, when mirror.Condition) error {
	support := Support(g.support.Load())
	if support == None { // a single writer still has many goroutines
		defer g.keys.Lock(op.Key)()
	}
	if support == None || support == Partial && when.Match != "" {
		if err := holds(ctx, store, op, when); err != nil {
			return err
		}
	}
	if support == None {
		when = mirror.Condition{}
	}
	return put(ctx, op.Key, content, when)
}

func holds(ctx context.Context, store mirror.Store, op Op, when mirror.Condition) error {
	if when == (mirror.Condition{}) {
		return nil
	}
	object, err := store.Get(ctx, op.Key)
	ok := when.Match == ""
	if err == nil {
		_ = object.Body.Close() // nothing was read
		ok = !when.Absent && object.ETag == when.Match
	} else if !errors.Is(err, mirror.ErrNotFound) {
		return err
	}
	if !ok {
		return op.Wrap(mirror.ErrConflict)
	}
	return nil
}

// KeyLocks lets one goroutine at a time write each key. The zero value is ready.
type KeyLocks struct{ locks sync.Map }

// Lock waits for a key.
func (k *KeyLocks) Lock(key string) (unlock func()) {
	lock, _ := k.locks.LoadOrStore(key, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	return lock.(*sync.Mutex).Unlock
}

// Probe implements mirror.Prober with one scratch object. Once it has accepted
// the server it does nothing. Further makes a store's own tests on that object,
// and returns the support that is left.
func (g *Guard) Probe(ctx context.Context, store mirror.Store, put RawPut, further func(key string, found Support) (Support, error)) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.probed {
		return nil
	}
	key := WorkDir + "/probe-" + rand.Text()
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = store.Delete(ctx, key) // a role that may not delete leaves a few hidden bytes
	}()
	support, err := measure(ctx, store, put, key)
	if errors.Is(err, ErrUnsupported) {
		support, err = None, nil
	}
	if err == nil {
		support, err = further(key, support)
	}
	if err == nil && support == None && !g.SingleWriter {
		err = NeedsSingleWriter(store, "this server does not enforce conditional writes")
	}
	if err == nil {
		g.Trust(support)
	}
	return err
}

// NeedsSingleWriter refuses a store on which overlapping runs are not safe.
func NeedsSingleWriter(store mirror.Store, cause string) error {
	return &report.Problem{
		Severity: report.Failure, Location: store.Info().Location,
		Message: cause + ", so overlapping runs could lose each other's versions",
		Remedy:  "make sure that only one run writes here at a time, then set `single_writer: true` on the target or pass --single-writer",
	}
}

func measure(ctx context.Context, store mirror.Store, put RawPut, key string) (Support, error) {
	const stale = `"00000000000000000000000000000000"`
	var err error
	text := []byte("probe 0") // of one size, to expose an ETag made of size and time in seconds
	accepts := func(when mirror.Condition) bool {
		if err != nil {
			return false
		}
		text[len(text)-1]++
		putErr := put(ctx, key, mirror.Bytes(bytes.Clone(text)), when)
		if !errors.Is(putErr, mirror.ErrConflict) {
			err = putErr
		}
		return putErr == nil
	}
	support := Partial
	if !accepts(mirror.Condition{Match: stale}) {
		support = Full
		accepts(mirror.Condition{Absent: true}) // a conflict here is a lost reply; Get shows the rest
	}
	if accepts(mirror.Condition{Absent: true}) || err != nil {
		return None, err
	}
	object, err := store.Get(ctx, key)
	if errors.Is(err, mirror.ErrNotFound) {
		return None, nil // it refuses even a condition that holds
	} else if err != nil {
		return None, err
	}
	_ = object.Body.Close() // nothing was read
	if swap := (mirror.Condition{Match: object.ETag}); object.ETag == "" || !accepts(swap) || accepts(swap) {
		return None, err
	}
	return support, err
}
