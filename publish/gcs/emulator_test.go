package gcs

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"testing"

	"cloud.google.com/go/storage"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/storetest/fakegcs"
)

func open(t *testing.T, target config.Target) mirror.Store {
	t.Helper()
	store, err := Open(target, nil)
	return storetest.Ready(t, store, err)
}

func handle(t *testing.T, store mirror.Store, key string) *storage.ObjectHandle {
	t.Helper()
	s := store.(*Store)
	bucket, err := s.connect()
	if err != nil {
		t.Fatal(err)
	}
	return bucket.Object(s.root.Prefix + key)
}

func TestEmulator(t *testing.T) {
	server := fakegcs.New(t)
	server.Setenv(t)
	storetest.Run(t, storetest.Subject{
		Paged: true,
		New: func(t *testing.T) storetest.Opener {
			target := config.Target{URL: server.Location(t)}
			return func() mirror.Store { return open(t, target) }
		},
		Headers: func(t *testing.T, store mirror.Store, key string) mirror.Headers {
			attrs, err := handle(t, store, key).Attrs(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			return mirror.Headers{ContentType: attrs.ContentType, CacheControl: attrs.CacheControl}
		},
	})

	t.Run("MissingBucket", func(t *testing.T) {
		for _, err := range storetest.TryAll(t, open(t, config.Target{URL: "gs://no-such-bucket"})) {
			storetest.WantProblem(t, err, "the bucket no-such-bucket does not exist", "create the bucket")
		}
	})

	t.Run("GzipEncodedByAnotherTool", func(t *testing.T) {
		store := open(t, config.Target{URL: server.Location(t)})
		text := bytes.Repeat([]byte("{}"), 500)
		w := handle(t, store, "index.json").NewWriter(t.Context())
		w.ContentEncoding, w.ContentType = "gzip", "application/json"
		zipper := gzip.NewWriter(w)
		_, err := zipper.Write(text)
		if err := errors.Join(err, zipper.Close(), w.Close()); err != nil {
			t.Fatal(err)
		}
		object, err := store.Get(t.Context(), "index.json")
		if err != nil {
			t.Fatal(err)
		}
		defer object.Body.Close()
		if got, err := io.ReadAll(object.Body); err != nil || !bytes.Equal(got, text) || object.Size != -1 {
			t.Errorf("read %d bytes with Size %d, %v; want the decoded text and no size", len(got), object.Size, err)
		}
	})
}
