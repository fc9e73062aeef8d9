package httpx

import (
	"cmp"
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
	watch := &watchdog{ctx: ctx, limit: t.options.Timeout, host: h, file: request.URL.Path}
	watch.timer = time.AfterFunc(watch.limit, func() { cancel(silenceError{watch.limit}) })
	release := sync.OnceFunc(func() {
		watch.timer.Stop()
		cancel(nil)
		h.release()
	})
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = sentBody{request.Body, watch}
	}
	send := t.base.RoundTrip
	if request.Method == http.MethodGet && h.replyCount() == 0 {
		send = t.sendTwice
	}
	response, err := send(request)
	if err != nil {
		err = watch.explain(err)
		release()
		return nil, hopError{err, h}
	}
	watch.timer.Stop()
	h.noteReply(response.StatusCode)
	response.Request = original
	response.Body = receivedBody{response.Body, watch, release}
	return response, nil
}

// sendTwice repeats a request that has met silence for half the time-out, and
// takes whichever reply comes first. So a host that has never answered gets a
// second chance, a slow one its full time, and a dead one costs one time-out.
func (t *transport) sendTwice(request *http.Request) (*http.Response, error) {
	type reply struct {
		response *http.Response
		err      error
	}
	replies := make(chan reply, 2)
	send := func() {
		response, err := t.base.RoundTrip(request.Clone(request.Context()))
		replies <- reply{response, err}
	}
	go send()
	select {
	case first := <-replies:
		return first.response, first.err
	case <-time.After(t.options.Timeout / 2):
	}
	go send()
	first := <-replies
	go func() {
		if late := <-replies; late.err == nil {
			_ = late.response.Body.Close()
		}
	}()
	return first.response, first.err
}

type watchdog struct {
	ctx   context.Context
	timer *time.Timer
	limit time.Duration
	host  *host
	file  string
}

// explain replaces the error of a request that was cancelled with the reason.
func (w *watchdog) explain(err error) error {
	cause := context.Cause(w.ctx)
	if _, silent := errors.AsType[silenceError](cause); silent {
		w.host.noteSilence(w.file, w.limit)
	}
	return cmp.Or(cause, err)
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
	if err == io.EOF { //nolint:errorlint // readers return io.EOF itself
		b.watch.host.noteWhole(b.watch.file)
	} else if err != nil {
		err = b.watch.explain(err)
	}
	return n, err
}

func (b receivedBody) Close() error {
	defer b.release()
	return b.body.Close()
}
