package transfer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/spool"
)

// Fetching says how to get a package's bytes.
type Fetching struct {
	Scratch *spool.Area
	// InPlace reads a local file where it is instead of copying it to Scratch.
	InPlace bool
	// Inflate computes the contents too, and Extract, if set, receives them.
	Inflate bool
	Extract hashing.Extractor
	Watch   spool.Watcher
}

// Fetch gets an origin's bytes and hashes them as they arrive. It judges nothing:
// the caller compares the hashes, and closes the blob.
func Fetch(ctx context.Context, origin Origin, how Fetching) (Blob, error) {
	download := origin.Download
	if origin.Open != nil {
		object, err := origin.Open(ctx)
		if err != nil {
			return Blob{}, err
		}
		if local, ok := object.Body.(io.ReaderAt); ok && how.InPlace {
			return fetchInPlace(ctx, local, object, how)
		}
		download = func(ctx context.Context, file *spool.File) error { return copyObject(ctx, origin, object, file) }
	}
	file := how.Scratch.New()
	file.Watch = how.Watch
	var blob Blob
	var hashErr error
	err := parallel.All(
		func() error {
			if err := file.End(download(ctx, file)); err != nil {
				return err
			}
			return file.Flush()
		},
		func() error {
			blob, hashErr = hash(ctx, file, file.Size, how)
			return nil
		},
	)
	if err = cmp.Or(err, hashErr); err != nil {
		_ = file.Close()
		return Blob{}, err
	}
	blob.Content.Scratch, blob.Closer = file.Name(), file
	return blob, nil
}

// copyObject copies an open object into file. A stream is not held open while
// the file waits for room, since its server would hang up.
func copyObject(ctx context.Context, origin Origin, object *mirror.Object, file *spool.File) error {
	waited := false
	err := file.Reserve(ctx, object.Size, func() { waited = true; _ = object.Body.Close() })
	if waited && err == nil {
		object, err = origin.Open(ctx)
	} else if !waited && err != nil {
		_ = object.Body.Close()
	}
	if err != nil {
		return err
	}
	defer object.Body.Close()
	_, err = file.CopyAt(spool.Interruptible(ctx, object.Body), 0)
	return err
}

func fetchInPlace(ctx context.Context, local io.ReaderAt, object *mirror.Object, how Fetching) (Blob, error) {
	blob, err := Blob{}, spool.ErrTooLarge
	if object.Size <= hashing.MaxArchiveSize {
		if how.Watch != nil {
			how.Watch.SetSize(object.Size)
		}
		blob, err = hash(ctx, local, func() (int64, error) { return object.Size, nil }, how)
	}
	if err != nil {
		_ = object.Body.Close()
		return Blob{}, err
	}
	blob.Closer = object.Body
	return blob, nil
}

// hash computes zh: and h1: side by side, from the bytes as they are on disk.
func hash(ctx context.Context, data io.ReaderAt, size func() (int64, error), how Fetching) (Blob, error) {
	blob := Blob{Content: mirror.Content{Data: data}}
	err := parallel.All(
		func() (err error) {
			blob.Content.Digest, blob.Content.Size, err = hashing.SumReader(spool.Interruptible(ctx, io.NewSectionReader(data, 0, math.MaxInt64)))
			return err
		},
		func() error {
			n, err := size()
			if err == nil && how.Inflate {
				blob.Contents, err = hashing.ReadArchive(ctx, data, n, how.Extract)
			}
			if errors.Is(err, hashing.ErrBadArchive) {
				blob.Unusable, err = err, nil
			}
			return err
		},
	)
	return blob, err
}
