package remote

import (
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
	mu      sync.Mutex
	probed  bool
}

// Trust records a server's support, so that it is not probed.
func (g *Guard) Trust(support Support) {
	g.support.Store(int32(support))
	g.probed = true
}

// Sendable checks by reading whatever part of a condition the server would not
// enforce, and returns the condition to send.
func (g *Guard) Sendable(ctx context.Context, store mirror.Store, op Op, when mirror.Condition) (mirror.Condition, error) {
	support := Support(g.support.Load())
	if when == (mirror.Condition{}) || support == Full || support == Partial && when.Match == "" {
		return when, nil
	}
	object, err := store.Get(ctx, op.Key)
	holds := when.Match == ""
	if err == nil {
		_ = object.Body.Close() // nothing was read
		holds = !when.Absent && object.ETag == when.Match
	} else if !errors.Is(err, mirror.ErrNotFound) {
		return when, err
	}
	if !holds {
		return when, op.Wrap(mirror.ErrConflict)
	}
	if support == None {
		return mirror.Condition{}, nil
	}
	return when, nil
}

// RawPut writes with exactly the condition given, bypassing the Guard.
type RawPut func(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error

// Probe implements mirror.Prober with one scratch object. Once it has accepted
// the server it does nothing. Further, which may be nil, can make more tests on that object.
func (g *Guard) Probe(ctx context.Context, store mirror.Store, put RawPut, further func(key string) error) error {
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
	if err == nil && support == None && !g.SingleWriter {
		err = NeedsSingleWriter(store, "this server does not enforce conditional writes")
	}
	if err == nil && further != nil {
		err = further(key)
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
	text := "probe"
	accepts := func(when mirror.Condition) bool {
		if err != nil {
			return false
		}
		text += "." // a new size, for servers whose ETag is a size and a time in seconds
		putErr := put(ctx, key, mirror.Bytes([]byte(text)), when)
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
	if accepts(mirror.Condition{Absent: true}) || accepts(mirror.Condition{Match: stale}) || err != nil {
		return None, err
	}
	object, err := store.Get(ctx, key)
	if errors.Is(err, mirror.ErrNotFound) {
		return None, nil // it refuses even a condition that holds
	} else if err != nil {
		return None, err
	}
	_ = object.Body.Close() // nothing was read
	if object.ETag == "" || !accepts(mirror.Condition{Match: object.ETag}) {
		return None, err
	}
	return support, nil
}
