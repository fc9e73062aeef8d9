package remote

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"
)

// A passing fault gets this many attempts, with pauses that double from
// FirstPause: about five seconds in all.
const (
	Attempts   = 6
	FirstPause = 200 * time.Millisecond
	MaxPause   = 5 * time.Second
)

// Pause is how long to wait after the given attempt, counted from 1.
func Pause(attempt int) time.Duration {
	longest := min(FirstPause<<min(max(attempt-1, 0), 10), MaxPause)
	return longest/2 + rand.N(longest/2)
}

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// Retry calls try until it succeeds, fails for good, or has had its Attempts.
func Retry(ctx context.Context, passing func(error) bool, try func() error) error {
	for attempt := 1; ; attempt++ {
		err := try()
		if err == nil || attempt == Attempts || !passing(err) || Sleep(ctx, Pause(attempt)) != nil {
			return err
		}
	}
}

// Resume returns a reader that carries on from where body was cut. Reopen must
// deliver the same state of the object, or fail.
func Resume(ctx context.Context, op Op, body io.ReadCloser, reopen func(offset int64) (io.ReadCloser, error)) io.ReadCloser {
	r := &resumer{body: body}
	r.recover = func(cause error) error {
		_ = r.body.Close() // it has failed already
		if r.failures++; r.failures == Attempts || Sleep(ctx, Pause(r.failures)) != nil {
			return op.Unreachable(ctx, cause)
		}
		rest, err := reopen(r.offset)
		if err == nil {
			r.body = rest
		}
		return err
	}
	return r
}

// RangeFrom is the Range header that asks for the rest of an object.
func RangeFrom(offset int64) string { return fmt.Sprintf("bytes=%d-", offset) }

// Rest returns the body of the reply to RangeFrom(offset), if it is that part of the same object.
func (o Op) Rest(body io.ReadCloser, offset int64, contentRange, oldETag, newETag string) (io.ReadCloser, error) {
	if oldETag != "" && oldETag == newETag && (offset == 0 || strings.HasPrefix(contentRange, fmt.Sprintf("bytes %d-", offset))) {
		return body, nil
	}
	_ = body.Close() // nothing was read
	return nil, o.Fail("run again", "the download was cut, and the server cannot resume it")
}

type resumer struct {
	body     io.ReadCloser
	recover  func(cause error) error
	offset   int64
	failures int // since the last byte
	err      error
}

func (r *resumer) Read(p []byte) (int, error) {
	for r.err == nil {
		n, err := r.body.Read(p)
		if n > 0 {
			r.offset, r.failures = r.offset+int64(n), 0
		}
		if err == nil || err == io.EOF { //nolint:errorlint // a wrapped EOF is the connection's
			return n, err
		}
		if r.err = r.recover(err); n > 0 {
			return n, nil
		}
	}
	return 0, r.err
}

func (r *resumer) Close() error { return r.body.Close() }
