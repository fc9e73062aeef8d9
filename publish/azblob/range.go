package azblob

import (
	"context"
	"io"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// GetFrom implements mirror.RangeReader.
func (s *Store) GetFrom(ctx context.Context, key string, etag mirror.ETag, offset int64) (io.ReadCloser, error) {
	name, err := s.root.Object(key)
	if err != nil {
		return nil, err
	}
	rest, err := s.client.NewBlobClient(name).DownloadStream(ctx, &blob.DownloadStreamOptions{
		Range: blob.HTTPRange{Offset: offset}, AccessConditions: conditions(mirror.Condition{Match: etag}),
	})
	if err != nil {
		return nil, s.explain(ctx, remote.Op{Root: s.root, Verb: remote.Read, Key: key}, err)
	}
	return rest.Body, nil
}
