package httpx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// transport handles one hop: the host's cap and health, credentials, and silence.
type transport struct {
	base    http.RoundTripper
	options Options

	mu    sync.Mutex
	hosts map[string]*host
}

func (t *transport) host(u *url.URL) *host {
	t.mu.Lock()
	defer t.mu.Unlock()
	origin := originOf(u)
	if t.hosts[origin] == nil {
		t.hosts[origin] = &host{slots: make(chan struct{}, t.options.Connections), silent: map[string]*silence{}}
	}
	return t.hosts[origin]
}

// silenceError is a time-out.
type silenceError struct{ after time.Duration }

func (e silenceError) Error() string { return fmt.Sprintf("timed out: nothing came for %s", e.after) }

// hopError ties a failure to the host that caused it, which after a redirect is
// not the one that was asked.
type hopError struct {
	error
	host *host
}

func (e hopError) Unwrap() error { return e.error }

func (t *transport) RoundTrip(original *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(original.Context())
	request := original.Clone(ctx)
	request.Header.Set("User-Agent", t.options.UserAgent)
	h := t.host(request.URL)
	err := authorize(request, t.options.Credentials)
	if err == nil {
		err = h.acquire(ctx, request.URL.Path)
	}
	if err != nil {
		cancel(nil)
		if original.Body != nil {
			_ = original.Body.Close()
		}
		return nil, err
	}
	// A host that has never answered gets two attempts within one time-out.
	patience := t.options.Timeout
	if h.replyCount() == 0 {
		patience /= 2
	}
	watch := &watchdog{ctx: ctx, limit: t.options.Timeout}
	watch.timer = time.AfterFunc(patience, func() { cancel(silenceError{t.options.Timeout}) })
	release := sync.OnceFunc(func() {
		watch.timer.Stop()
		cancel(nil)
		h.release()
	})
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = sentBody{request.Body, watch}
	}
	response, err := t.base.RoundTrip(request)
	if err != nil {
		err = watch.explain(err)
		if _, silent := errors.AsType[silenceError](err); silent {
			h.noteSilence(request.URL.Path, t.options.Timeout)
		}
		release()
		return nil, hopError{err, h}
	}
	watch.timer.Stop()
	h.noteReply(request.URL.Path, response.StatusCode)
	response.Request = original
	response.Body = receivedBody{response.Body, watch, release}
	return response, nil
}

type watchdog struct {
	ctx   context.Context
	timer *time.Timer
	limit time.Duration
}

func (w *watchdog) explain(err error) error {
	if cause := context.Cause(w.ctx); cause != nil {
		return cause
	}
	return err
}

// sentBody counts an upload's progress as a sign of life.
type sentBody struct {
	io.ReadCloser
	watch *watchdog
}

func (b sentBody) Read(p []byte) (int, error) {
	defer b.watch.timer.Reset(b.watch.limit)
	return b.ReadCloser.Read(p)
}

// receivedBody runs the clock only while it waits for the host, so that a slow
// reader is not taken for a silent host.
type receivedBody struct {
	body    io.ReadCloser
	watch   *watchdog
	release func()
}

func (b receivedBody) Read(p []byte) (int, error) {
	b.watch.timer.Reset(b.watch.limit)
	n, err := b.body.Read(p)
	b.watch.timer.Stop()
	if err != nil && err != io.EOF { //nolint:errorlint // readers return io.EOF itself
		err = b.watch.explain(err)
	}
	return n, err
}

func (b receivedBody) Close() error {
	defer b.release()
	return b.body.Close()
}
