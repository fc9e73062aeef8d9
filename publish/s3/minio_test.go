package s3

import (
	"errors"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/storetest"
)

func open(t *testing.T, target config.Target) mirror.Store {
	t.Helper()
	store, err := Open(t.Context(), target, nil)
	return storetest.Ready(t, store, err)
}

func head(t *testing.T, store mirror.Store, key string) *s3.HeadObjectOutput {
	t.Helper()
	s := store.(*Store)
	out, err := s.client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &s.bucket, Key: aws.String(s.root.Prefix + key)})
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestMinIO(t *testing.T) {
	server := storetest.MinIO(t)
	server.Setenv(t)
	storetest.Run(t, storetest.Subject{
		Paged: true,
		New: func(t *testing.T) storetest.Opener {
			target := config.Target{URL: server.Location(t)}
			return func() mirror.Store { return open(t, target) }
		},
		Headers: func(t *testing.T, store mirror.Store, key string) mirror.Headers {
			out := head(t, store, key)
			return mirror.Headers{ContentType: *out.ContentType, CacheControl: *out.CacheControl}
		},
	})

	t.Run("ChecksDigestsItself", func(t *testing.T) {
		if !open(t, config.Target{URL: server.Location(t)}).(*Store).checksDigest.Load() {
			t.Error("the probe did not see MinIO refuse a wrong digest")
		}
	})

	t.Run("KMSAndStorageClass", func(t *testing.T) {
		store := open(t, config.Target{URL: server.Location(t), KMSKey: storetest.MinIOKMSKey, StorageClass: "REDUCED_REDUNDANCY"})
		for key, class := range map[string]string{"a.zip": "REDUCED_REDUNDANCY", "a.json": ""} {
			if err := store.Put(t.Context(), key, mirror.Bytes([]byte("x")), mirror.Condition{}); err != nil {
				t.Fatal(err)
			}
			out := head(t, store, key)
			if string(out.StorageClass) != class || !strings.HasSuffix(aws.ToString(out.SSEKMSKeyId), storetest.MinIOKMSKey) {
				t.Errorf("%s has class %q and key %q", key, out.StorageClass, aws.ToString(out.SSEKMSKeyId))
			}
		}
	})

	t.Run("MissingBucket", func(t *testing.T) {
		store, err := Open(t.Context(), config.Target{URL: "s3://no-such-bucket"}, nil)
		if err != nil {
			t.Fatal(err)
		}
		for name, err := range storetest.TryAll(t, store) {
			if errors.Is(err, mirror.ErrNotFound) {
				t.Errorf("%s took a missing bucket for a missing file", name)
			}
			storetest.WantProblem(t, err, "the bucket no-such-bucket does not exist", "create the bucket")
		}
	})
}
