package s3

import (
	"context"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// GetFrom implements mirror.RangeReader.
func (s *Store) GetFrom(ctx context.Context, key string, etag mirror.ETag, offset int64) (io.ReadCloser, error) {
	name, err := s.root.Object(key)
	if err != nil {
		return nil, err
	}
	op := remote.Op{Root: s.root, Verb: remote.Read, Key: key}
	var out *s3.GetObjectOutput
	err = s.do(ctx, op, func(inRegion func(*s3.Options)) (err error) {
		in := &s3.GetObjectInput{Bucket: &s.bucket, Key: &name, Range: aws.String(remote.RangeFrom(offset)), IfMatch: aws.String(string(etag))}
		out, err = s.client.GetObject(ctx, in, inRegion)
		return err
	})
	if err != nil {
		return nil, err
	}
	return op.Rest(out.Body, offset, aws.ToString(out.ContentRange), string(etag), aws.ToString(out.ETag))
}
