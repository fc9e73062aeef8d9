// Package gcs keeps a mirror in Google Cloud Storage. Build with the tag
// disable_grpc_modules to leave out parts of the library that it never uses.
package gcs

import (
	"context"
	"crypto/x509"
	"errors"
	"hash/crc32"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/storage"
	"google.golang.org/api/iterator"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// Store is a prefix in a bucket. It implements mirror.Store, with generations as ETags.
type Store struct {
	target config.Target
	name   string
	root   remote.Root
	// connect waits for first use, as looking for credentials may ask the metadata server.
	connect func() (*storage.BucketHandle, error)
	// exists is set once the bucket has been seen.
	exists atomic.Bool
	// patience is how long a download may deliver nothing.
	patience time.Duration
}

// Open opens gs://BUCKET/PREFIX, contacting nothing. Roots, unless nil, are the
// certificates to trust.
func Open(target config.Target, roots *x509.CertPool) (*Store, error) {
	name, root, err := remote.ParseBucket(target)
	if err != nil {
		return nil, err
	}
	once := sync.OnceValues(func() (*storage.BucketHandle, error) { return connect(name, roots) })
	return &Store{target: target, name: name, root: root, connect: once, patience: 3 * remote.Silence}, nil
}

// Info implements mirror.Store.
func (s *Store) Info() mirror.Info { return mirror.Info{Location: s.root.Location} }

// do runs an operation on an object, and explains its failure.
func (s *Store) do(ctx context.Context, op remote.Op, run func(*storage.ObjectHandle) error) error {
	name, err := s.root.Object(op.Key)
	if err != nil {
		return err
	}
	bucket, err := s.connect()
	if err != nil {
		return noCredentials(op, err)
	}
	if err := run(bucket.Object(name)); err != nil {
		return s.explain(ctx, bucket, op, err)
	}
	s.exists.Store(true)
	return nil
}

// Put implements mirror.Store. One pass checks the SHA-256 and takes the CRC32C
// that the server checks; a second streams the bytes in a single request.
func (s *Store) Put(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error {
	op := remote.Op{Root: s.root, Verb: remote.Write, Key: key}
	conditions := storage.Conditions{DoesNotExist: when.Absent}
	if when.Match != "" {
		// The library takes generation 0 for no condition.
		if conditions.GenerationMatch, _ = strconv.ParseInt(string(when.Match), 10, 64); conditions.GenerationMatch <= 0 || when.Absent {
			return op.Wrap(mirror.ErrConflict)
		}
	}
	crc := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if err := op.Check(ctx, content, crc); err != nil {
		return err
	}
	return s.do(ctx, op, func(handle *storage.ObjectHandle) error {
		if when != (mirror.Condition{}) {
			handle = handle.If(conditions)
		}
		// The library retries only what it has buffered, so the retries are ours.
		handle = handle.Retryer(storage.WithPolicy(storage.RetryNever))
		return remote.Retry(ctx, passing, func() error { return s.upload(ctx, handle, key, content, crc.Sum32()) })
	})
}

func (s *Store) upload(ctx context.Context, handle *storage.ObjectHandle, key string, content mirror.Content, crc uint32) error {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	headers := mirror.HeadersFor(key)
	w := handle.NewWriter(ctx)
	w.ChunkSize = 0
	w.ContentType, w.CacheControl = headers.ContentType, headers.CacheControl
	w.CRC32C, w.SendCRC32C = crc, true
	w.KMSKeyName = s.target.KMSKey
	if mirror.IsArchive(key) {
		w.StorageClass = s.target.StorageClass
	}
	if _, err := remote.Copy(w, content.Reader()); err != nil {
		return err
	}
	return w.Close()
}

// Delete implements mirror.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	err := s.do(ctx, remote.Op{Root: s.root, Verb: remote.Delete, Key: key}, func(handle *storage.ObjectHandle) error { return handle.Delete(ctx) })
	if errors.Is(err, mirror.ErrNotFound) {
		return nil
	}
	return err
}

// List implements mirror.Store.
func (s *Store) List(ctx context.Context, dir string, depth mirror.Depth) ([]mirror.Entry, error) {
	prefix, err := s.root.Folder(dir)
	if err != nil {
		return nil, err
	}
	op := remote.Op{Root: s.root, Verb: remote.List, Key: dir}
	bucket, err := s.connect()
	if err != nil {
		return nil, noCredentials(op, err)
	}
	query := &storage.Query{Prefix: prefix, Projection: storage.ProjectionNoACL}
	if depth == mirror.Children {
		query.Delimiter = "/"
	}
	if err := query.SetAttrSelection([]string{"Name", "Size"}); err != nil {
		return nil, op.Wrap(err)
	}
	listing := remote.Listing{Root: s.root}
	for objects := bucket.Objects(ctx, query); ; {
		switch attrs, err := objects.Next(); {
		case errors.Is(err, iterator.Done):
			s.exists.Store(true)
			return listing.Entries, nil
		case err != nil:
			return nil, s.explain(ctx, bucket, op, err)
		case attrs.Prefix != "":
			listing.AddFolder(attrs.Prefix)
		default:
			listing.AddFile(attrs.Name, attrs.Size)
		}
	}
}
