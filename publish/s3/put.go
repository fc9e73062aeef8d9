package s3

import (
	"context"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// Put implements mirror.Store with one request, which takes up to 5 GB. The
// content's digest is the signed payload hash, so the server checks it and the
// bytes are read once. They are checked here first until Probe has seen it do so.
func (s *Store) Put(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error {
	op := remote.Op{Root: s.root, Verb: remote.Write, Key: key}
	if !s.checksDigest.Load() || isShort(content) {
		if err := op.Check(ctx, content, io.Discard); err != nil {
			return err
		}
	}
	return s.guard.Put(ctx, s, s.put, op, content, when)
}

// isShort spots content that ends early, which the SDK would take for a network fault and retry.
func isShort(content mirror.Content) bool {
	n, _ := content.Data.ReadAt(make([]byte, 1), max(content.Size-1, 0))
	return n == 0
}

func (s *Store) put(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error {
	name, err := s.root.Object(key)
	if err != nil {
		return err
	}
	headers := mirror.HeadersFor(key)
	in := &s3.PutObjectInput{
		Bucket: &s.bucket, Key: &name, ContentLength: &content.Size,
		ContentType: &headers.ContentType, CacheControl: &headers.CacheControl,
	}
	if when.Absent {
		in.IfNoneMatch = aws.String("*")
	}
	if when.Match != "" {
		in.IfMatch = aws.String(string(when.Match))
	}
	if s.target.KMSKey != "" {
		in.ServerSideEncryption, in.SSEKMSKeyId = types.ServerSideEncryptionAwsKms, &s.target.KMSKey
	}
	if mirror.IsArchive(key) {
		in.StorageClass = types.StorageClass(s.target.StorageClass)
	}
	return s.do(ctx, remote.Op{Root: s.root, Verb: remote.Write, Key: key}, func(inRegion func(*s3.Options)) error {
		in.Body = content.Reader()
		_, err := s.client.PutObject(ctx, in, inRegion, s3.WithAPIOptions(signPayload(content.Digest)))
		return err
	})
}

// signPayload gives the signer the payload's hash. Left alone, the SDK would
// sign no payload over HTTPS and read the body twice over HTTP.
func signPayload(digest hashing.Digest) func(*middleware.Stack) error {
	set := func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
		return next.HandleFinalize(v4.SetPayloadHash(ctx, digest.String()), in)
	}
	return func(stack *middleware.Stack) error {
		return stack.Finalize.Add(middleware.FinalizeMiddlewareFunc("KnownPayloadHash", set), middleware.Before)
	}
}

// Probe implements mirror.Prober, and also finds out whether the server checks
// payload hashes. On Amazon S3, which does both, it makes no request.
func (s *Store) Probe(ctx context.Context) error {
	return s.guard.Probe(ctx, s, s.put, func(key string, found remote.Support) (remote.Support, error) {
		wrong := mirror.Bytes([]byte("probe"))
		wrong.Digest[0]++
		s.checksDigest.Store(report.IsAlarm(s.put(ctx, key, wrong, mirror.Condition{})))
		return found, nil
	})
}
