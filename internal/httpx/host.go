package httpx

import (
	"context"
	"fmt"
	"net/http"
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
}

// acquire waits for a free slot and for any pause that the host asked for.
func (h *host) acquire(ctx context.Context) error {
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
