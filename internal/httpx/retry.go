package httpx

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"
)

const (
	firstBackoff = 100 * time.Millisecond
	// longestWait is the longest Retry-After that a run sits out.
	longestWait = 2 * time.Minute
	// maxThrottled bounds the retries that are free because the host is
	// throttling but serving.
	maxThrottled = 50
)

// progress wraps the failure of an attempt that got further than the last.
type progress struct{ error }

func (p progress) Unwrap() error { return p.error }

type onceKey struct{}

// WithoutRetries returns a context for requests that a run can do without.
func WithoutRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, onceKey{}, true)
}

// retry repeats attempt while its failure may pass, and names u in the last one.
func (c *Client) retry(ctx context.Context, u *url.URL, attempt func() error) error {
	served, throttled := 0, 0
	for failures := 1; ; failures++ {
		err := attempt()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, ok := errors.AsType[progress](err); ok {
			failures = 1
		}
		h, atFault := c.culprit(err)
		wait := firstBackoff << (failures - 1)
		wait += rand.N(wait / 2)
		if status, ok := errors.AsType[*StatusError](err); ok {
			wait = max(wait, status.retryAfter)
			if now := h.servedCount(); status.Code == http.StatusTooManyRequests && wait <= longestWait {
				h.pause(wait)
				if now > served && throttled < maxThrottled {
					failures, throttled, served = 1, throttled+1, now
				}
			}
		}
		exhausted := failures >= attemptsFor(err, h) || wait > longestWait
		if exhausted || ctx.Value(onceKey{}) != nil {
			if atFault && exhausted {
				h.giveUp(withoutURL(err), 4*c.hosts.options.Timeout)
			}
			return &requestError{u, err}
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// culprit returns the host that failed, if one did, and whether the failure
// speaks against the host as a whole.
func (c *Client) culprit(err error) (*host, bool) {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return c.hosts.host(status.origin), isBusy(status.Code)
	}
	hop, ok := errors.AsType[hopError](err)
	_, ours := errors.AsType[permanent](err)
	return hop.host, ok && !ours
}

func attemptsFor(err error, h *host) int {
	_, isPermanent := errors.AsType[permanent](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, silent := errors.AsType[silenceError](err)
	status, isStatus := errors.AsType[*StatusError](err)
	switch {
	case isPermanent || untrusted:
		return 1
	case isStatus && isBusy(status.Code):
		return 6
	// CDNs send a stray 403 or challenge page, and a signed redirect can expire.
	case HasStatus(err, http.StatusForbidden, http.StatusBadRequest, http.StatusRequestTimeout), errors.Is(err, ErrHTML):
		return 3
	case isStatus:
		return 1
	// Silence from a new host has been met with a second request already.
	case h != nil && h.replyCount() == 0 && silent:
		return 1
	case h != nil && h.replyCount() == 0:
		return 2
	case silent:
		return 3
	}
	return 6
}
