package httpx

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/mirrorform/mirrorform/internal/spool"
)

// A large file comes in parts over several connections, since links often cap
// the speed of each. The parts are taken in order, so that hashing can follow
// close behind; only the end comes early, because a zip's table of entries is there.
const (
	partSize  = 8 << 20
	tailSize  = 256 << 10
	partsOpen = 6
	toTheEnd  = -1
)

// Renew returns a fresh URL for a file whose signed one may have expired.
type Renew func(context.Context) (*url.URL, error)

type download struct {
	client *Client
	file   *spool.File
	renew  Renew

	mu sync.Mutex
	// source is the URL to ask, and shortcut where it last redirected.
	source, shortcut *url.URL

	// These are set by the first reply.
	reserved bool
	size     int64
	etag     string
}

// Download fetches u into file, resuming where a transfer breaks. Renew may be nil.
func (c *Client) Download(ctx context.Context, u *url.URL, renew Renew, file *spool.File) error {
	d := &download{client: c, file: file, renew: renew, source: u}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsOpen)
	rest := make(chan []part, 1)
	group.Go(func() error {
		defer close(rest)
		return d.fetch(ctx, part{0, partSize}, rest)
	})
	for _, p := range <-rest {
		group.Go(func() error { return d.fetch(ctx, p, nil) })
	}
	return group.Wait()
}

// part is the bytes from an offset up to, not including, another.
type part struct{ from, to int64 }

func (p part) header() string {
	if p.to == toTheEnd {
		return fmt.Sprintf("bytes=%d-", p.from)
	}
	return fmt.Sprintf("bytes=%d-%d", p.from, p.to-1)
}

// split returns the parts of a file after the first.
func split(size int64) []part {
	var parts []part
	if size > 2*partSize {
		parts, size = append(parts, part{size - tailSize, size}), size-tailSize
	}
	for from := int64(partSize); from < size; from += partSize {
		parts = append(parts, part{from, min(from+partSize, size)})
	}
	return parts
}

// fetch gets one part. The first one learns the size, and sends the other parts to rest.
func (d *download) fetch(ctx context.Context, p part, rest chan<- []part) error {
	d.mu.Lock()
	source := d.source
	d.mu.Unlock()
	return d.client.retry(ctx, source, func() error {
		response, err := d.request(ctx, p)
		if err == nil && !d.reserved {
			response, err = d.begin(ctx, response, &p, rest)
		}
		if HasStatus(err, http.StatusRequestedRangeNotSatisfiable) && d.reserved && d.size == spool.UnknownSize {
			return nil
		}
		if err != nil {
			return err
		}
		defer response.Body.Close()
		n, err := d.copy(response, p)
		p.from += n
		if _, ours := errors.AsType[spool.DiskError](err); ours || errors.Is(err, spool.ErrTooLarge) {
			return permanent{err}
		}
		// A body that only the closing of the connection ends may have been cut
		// short. Asking for more tells.
		unframed := p.to == toTheEnd && response.ContentLength < 0 && len(response.TransferEncoding) == 0
		if err == nil && (p.from < p.to || unframed && n > 0) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil && n > 0 {
			return progress{err}
		}
		return err
	})
}

// request asks where the last redirect led, and starts over from the source when that fails.
func (d *download) request(ctx context.Context, p part) (*http.Response, error) {
	d.mu.Lock()
	source, shortcut := d.source, d.shortcut
	d.mu.Unlock()
	if shortcut != nil {
		response, err := d.client.get(ctx, shortcut, p.header())
		if _, refused := errors.AsType[*StatusError](err); !refused {
			return response, err
		}
	}
	response, err := d.client.get(ctx, source, p.header())
	if d.renew != nil && MayHaveExpired(err) {
		if renewed, renewErr := d.renew(ctx); renewErr == nil && renewed.String() != source.String() {
			source = renewed
			response, err = d.client.get(ctx, source, p.header())
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.source, d.shortcut = source, nil
	if err == nil && response.Request.URL.String() != source.String() {
		d.shortcut = response.Request.URL
	}
	return response, err
}

// begin learns the size from the first reply and makes room for the file. It
// returns the reply to read, which is another if it had to wait for room.
func (d *download) begin(ctx context.Context, response *http.Response, first *part, rest chan<- []part) (*http.Response, error) {
	body := bufio.NewReaderSize(response.Body, 512)
	start, err := body.Peek(512)
	if err == nil || errors.Is(err, io.EOF) || len(start) > 0 {
		err = refuseHTML(start)
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}

	ranged := response.StatusCode == http.StatusPartialContent
	_, d.size = contentRange(response)
	d.etag = response.Header.Get("ETag")
	waited := ranged && d.size == spool.UnknownSize
	err = d.file.Reserve(ctx, d.size, func() {
		waited = true
		_ = response.Body.Close()
	})
	if err != nil {
		_ = response.Body.Close()
		return nil, permanent{err}
	}
	d.reserved, first.to = true, d.size
	if ranged && d.size > partSize {
		first.to = partSize
		rest <- split(d.size)
	}
	if waited {
		_ = response.Body.Close()
		return d.request(ctx, *first)
	}
	return response, nil
}

// contentRange returns where a reply's body starts in the file, and the file's size.
func contentRange(response *http.Response) (from, size int64) {
	if response.StatusCode != http.StatusPartialContent {
		return 0, response.ContentLength
	}
	var last int64
	if n, _ := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &from, &last, &size); n < 3 {
		return from, spool.UnknownSize
	}
	return from, size
}

// copy writes the part out of a reply that may hold more than was asked for.
func (d *download) copy(response *http.Response, p part) (int64, error) {
	from, size := contentRange(response)
	etag := response.Header.Get("ETag")
	switch {
	case size != d.size && min(size, d.size) != spool.UnknownSize, etag != d.etag && etag != "" && d.etag != "":
		return 0, errors.New("the file changed during the download")
	case from > p.from:
		return 0, errors.New("the server sent another range than was asked for")
	}
	if _, err := io.CopyN(io.Discard, response.Body, p.from-from); err != nil {
		return 0, err
	}
	if p.to == toTheEnd {
		return d.file.CopyAt(response.Body, p.from)
	}
	return d.file.CopyAt(io.LimitReader(response.Body, p.to-p.from), p.from)
}
