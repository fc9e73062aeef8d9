package httpx

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"sync"
	"time"
)

// host is what a run has learnt about one origin.
type host struct {
	slots chan struct{}

	mu sync.Mutex
	// replies counts all replies, and served those that were not 429 or 5xx.
	replies, served int
	// failures counts the requests given up on since the last one served.
	failures    int
	pausedUntil time.Time
	deadUntil   time.Time
	deadOf      error
	// silent is keyed by file extension, since a host may serve its documents
	// itself and its zips from a store that is down.
	silent map[string]*silence
}

// silence is the requests that timed out since the last whole reply to one of their kind.
type silence struct {
	since, deadUntil time.Time
	paths            map[string]bool
}

// noteSilence gives up on a kind of file once many different ones have met
// silence for two time-outs on end, which neither one broken release nor a
// short outage brings about.
func (h *host) noteSilence(file string, timeout time.Duration) {
	const manyPaths, restInTimeouts = 8, 20
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.silent[path.Ext(file)]
	if s == nil {
		s = &silence{since: time.Now(), paths: map[string]bool{}}
		h.silent[path.Ext(file)] = s
	}
	if s.paths[file] = true; len(s.paths) >= manyPaths && time.Since(s.since) >= timeout {
		s.deadUntil = time.Now().Add(restInTimeouts * timeout)
	}
}

// acquire waits for a free slot and for any pause that the host asked for.
func (h *host) acquire(ctx context.Context, file string) error {
	select {
	case h.slots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	h.mu.Lock()
	pause, err := time.Until(h.pausedUntil), h.deadOf
	if !time.Now().Before(h.deadUntil) {
		err = nil
	}
	if s := h.silent[path.Ext(file)]; s != nil && time.Now().Before(s.deadUntil) {
		err = permanent{errors.New("unreachable earlier in this run: every request for such a file timed out")}
	}
	h.mu.Unlock()
	if err == nil {
		err = sleep(ctx, pause)
	}
	if err != nil {
		h.release()
	}
	return err
}

func (h *host) release() { <-h.slots }

func (h *host) noteWhole(file string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.silent, path.Ext(file))
}

func (h *host) noteReply(status int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.replies++
	if !isBusy(status) {
		h.served++
		h.failures = 0
	}
}

func (h *host) replyCount() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.replies
}

func (h *host) servedCount() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.served
}

func (h *host) pause(d time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if until := time.Now().Add(d); until.After(h.pausedUntil) {
		h.pausedUntil = until
	}
}

// giveUp notes a request that failed for good. A host that has never answered is
// dead for the rest of the run. One that has is left alone for a while once it
// fails everything, which a few broken paths are not enough to show.
func (h *host) giveUp(cause error, rest time.Duration) {
	const failuresInARow = 16
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures++
	if h.replies == 0 {
		rest = 365 * 24 * time.Hour
	} else if h.failures < failuresInARow {
		return
	}
	h.deadUntil, h.deadOf = time.Now().Add(rest), permanent{fmt.Errorf("unreachable earlier in this run: %w", cause)}
}

func isBusy(status int) bool {
	return status == http.StatusTooManyRequests || status >= 500 && status != http.StatusNotImplemented
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
