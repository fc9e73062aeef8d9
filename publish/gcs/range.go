package gcs

import (
	"context"
	"io"
	"strconv"

	"cloud.google.com/go/storage"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// GetFrom implements mirror.RangeReader.
func (s *Store) GetFrom(ctx context.Context, key string, etag mirror.ETag, offset int64) (body io.ReadCloser, err error) {
	generation, err := strconv.ParseInt(string(etag), 10, 64)
	if err != nil {
		return nil, err
	}
	err = s.do(ctx, remote.Op{Root: s.root, Verb: remote.Read, Key: key}, func(handle *storage.ObjectHandle) (err error) {
		body, err = handle.Generation(generation).NewRangeReader(ctx, offset, -1)
		return err
	})
	return body, err
}
