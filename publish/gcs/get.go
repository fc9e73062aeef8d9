package gcs

import (
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	"cloud.google.com/go/storage"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

var (
	errReplaced = errors.New("it was replaced while it was read")
	errStuck    = errors.New("the download makes no progress")
)

// Get implements mirror.Store. It asks for the current generation and then reads
// that one, because a plain read of a public object may come from Google's cache.
// An object that another tool stored gzip-encoded reads as clients see it: decoded.
func (s *Store) Get(ctx context.Context, key string) (*mirror.Object, error) {
	var object *mirror.Object
	op := remote.Op{Root: s.root, Verb: remote.Read, Key: key}
	err := s.do(ctx, op, func(handle *storage.ObjectHandle) error {
		return remote.Retry(ctx, func(err error) bool { return errors.Is(err, errReplaced) }, func() error {
			attrs, err := handle.Attrs(ctx)
			if err != nil {
				return err
			}
			body, err := s.download(ctx, op, handle.Generation(attrs.Generation))
			if err != nil {
				return err
			}
			object = &mirror.Object{Body: body, Size: attrs.Size, ETag: mirror.ETag(strconv.FormatInt(attrs.Generation, 10))}
			if attrs.ContentEncoding == "gzip" {
				object.Size = -1
			}
			return nil
		})
	})
	return object, err
}

func (s *Store) download(ctx context.Context, op remote.Op, handle *storage.ObjectHandle) (io.ReadCloser, error) {
	reading, stop := context.WithCancelCause(ctx)
	reader, err := handle.NewReader(reading)
	if err != nil {
		stop(nil)
		return nil, replaced(err)
	}
	return &download{reader: reader, stop: stop, patience: s.patience, explain: func(err error) error {
		if reading.Err() != nil {
			err = context.Cause(reading)
		}
		return op.Unreachable(ctx, replaced(err))
	}}, nil
}

// replaced says what it means that a generation is gone: not that the object is.
func replaced(err error) error {
	if errors.Is(err, storage.ErrObjectNotExist) {
		return errReplaced
	}
	return err
}

// download limits each Read, within which the library resumes a cut transfer any number of times.
type download struct {
	reader   *storage.Reader
	stop     context.CancelCauseFunc
	patience time.Duration
	explain  func(error) error
}

func (d *download) Read(p []byte) (int, error) {
	defer time.AfterFunc(d.patience, func() { d.stop(errStuck) }).Stop()
	n, err := d.reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is the connection's
		err = d.explain(err)
	}
	return n, err
}

func (d *download) Close() error {
	defer d.stop(nil)
	return d.reader.Close()
}
