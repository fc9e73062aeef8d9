// Package azblob keeps a mirror in Azure Blob Storage.
package azblob

import (
	"context"
	"crypto/md5" //nolint:gosec // Azure's check on the transfer; SHA-256 is checked here
	"crypto/x509"
	"io"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// Store is a prefix in a container. It implements mirror.Store.
type Store struct {
	client *container.Client
	name   string
	root   remote.Root
}

// Open opens azblob://CONTAINER/PREFIX in the account that the environment names,
// contacting nothing. Roots, unless nil, are the certificates to trust.
func Open(target config.Target, roots *x509.CertPool) (*Store, error) {
	name, root, err := remote.ParseBucket(target)
	if err != nil {
		return nil, err
	}
	client, err := newClient(name, roots)
	if err != nil {
		return nil, remote.BadTarget(target, settings, "%s: %v", root.Location, err)
	}
	return &Store{client: client, name: name, root: root}, nil
}

// Info implements mirror.Store.
func (s *Store) Info() mirror.Info { return mirror.Info{Location: s.root.Location} }

// Get implements mirror.Store. A download that is cut carries on where it was.
func (s *Store) Get(ctx context.Context, key string) (*mirror.Object, error) {
	name, err := s.root.Object(key)
	if err != nil {
		return nil, err
	}
	op := remote.Op{Root: s.root, Verb: remote.Read, Key: key}
	client := s.client.NewBlobClient(name)
	first, err := client.DownloadStream(ctx, nil)
	if err != nil {
		return nil, s.explain(ctx, op, err)
	}
	object := &mirror.Object{Body: first.Body, Size: -1, ETag: mirror.ETag(valueOf(first.ETag))}
	if first.ContentLength == nil { // decoded from gzip, so offsets mean nothing to the server
		return object, nil
	}
	object.Size = *first.ContentLength
	object.Body = remote.Resume(ctx, op, first.Body, func(offset int64) (io.ReadCloser, error) {
		return s.GetFrom(ctx, key, object.ETag, offset)
	})
	return object, nil
}

// Put implements mirror.Store. One pass checks the SHA-256 and takes the MD5 that
// the server checks; a second streams the bytes in one request, which takes up to 5,000 MiB.
func (s *Store) Put(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error {
	name, err := s.root.Object(key)
	if err != nil {
		return err
	}
	op := remote.Op{Root: s.root, Verb: remote.Write, Key: key}
	sum := md5.New() //nolint:gosec // see the import
	if err := op.Check(ctx, content, sum); err != nil {
		return err
	}
	headers := mirror.HeadersFor(key)
	_, err = s.client.NewBlockBlobClient(name).Upload(ctx, streaming.NopCloser(content.Reader()), &blockblob.UploadOptions{
		TransactionalValidation: blob.TransferValidationTypeMD5(sum.Sum(nil)),
		HTTPHeaders:             &blob.HTTPHeaders{BlobContentType: &headers.ContentType, BlobCacheControl: &headers.CacheControl},
		AccessConditions:        conditions(when),
	})
	if err != nil {
		return s.explain(ctx, op, err)
	}
	return nil
}

func conditions(when mirror.Condition) *blob.AccessConditions {
	var conditions blob.ModifiedAccessConditions
	if when.Absent {
		conditions.IfNoneMatch = new(azcore.ETagAny)
	}
	if when.Match != "" {
		conditions.IfMatch = new(azcore.ETag(when.Match))
	}
	return &blob.AccessConditions{ModifiedAccessConditions: &conditions}
}

// Delete implements mirror.Store. It leaves a blob that has snapshots, which are
// somebody's backup, and says so.
func (s *Store) Delete(ctx context.Context, key string) error {
	name, err := s.root.Object(key)
	if err != nil {
		return err
	}
	if _, err := s.client.NewBlobClient(name).Delete(ctx, nil); err != nil && !bloberror.HasCode(err, bloberror.BlobNotFound) {
		return s.explain(ctx, remote.Op{Root: s.root, Verb: remote.Delete, Key: key}, err)
	}
	return nil
}

// List implements mirror.Store.
func (s *Store) List(ctx context.Context, dir string, depth mirror.Depth) ([]mirror.Entry, error) {
	prefix, err := s.root.Folder(dir)
	if err != nil {
		return nil, err
	}
	listing, list := remote.Listing{Root: s.root}, s.listDescendants
	if depth == mirror.Children {
		list = s.listChildren
	}
	if err := list(ctx, prefix, &listing); err != nil {
		return nil, s.explain(ctx, remote.Op{Root: s.root, Verb: remote.List, Key: dir}, err)
	}
	return listing.Entries, nil
}

func (s *Store) listDescendants(ctx context.Context, prefix string, listing *remote.Listing) error {
	for pager := s.client.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: &prefix}); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return err
		}
		addBlobs(listing, valueOf(page.Segment).BlobItems)
	}
	return nil
}

func (s *Store) listChildren(ctx context.Context, prefix string, listing *remote.Listing) error {
	for pager := s.client.NewListBlobsHierarchyPager("/", &container.ListBlobsHierarchyOptions{Prefix: &prefix}); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return err
		}
		addBlobs(listing, valueOf(page.Segment).BlobItems)
		for _, folder := range valueOf(page.Segment).BlobPrefixes {
			listing.AddFolder(valueOf(folder.Name))
		}
	}
	return nil
}

// addBlobs leaves out folders, which an account with a hierarchical namespace lists as empty blobs.
func addBlobs(listing *remote.Listing, blobs []*container.BlobItem) {
	for _, item := range blobs {
		if properties := valueOf(item.Properties); valueOf(properties.ResourceType) != "directory" {
			listing.AddFile(valueOf(item.Name), valueOf(properties.ContentLength))
		}
	}
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
