package gcs

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

const loginAgain = "log in again; federated credentials can lapse within minutes, so do it just before this step. The next run carries on from here"

var permissions = map[remote.Verb]string{
	remote.Read:   "storage.objects.get and storage.objects.list (roles/storage.objectViewer)",
	remote.List:   "storage.objects.list (roles/storage.objectViewer)",
	remote.Write:  "storage.objects.create and, to replace a file, storage.objects.delete (roles/storage.objectUser)",
	remote.Delete: "storage.objects.delete (roles/storage.objectUser)",
}

func noCredentials(op remote.Op, err error) error {
	return op.Fail("set GOOGLE_APPLICATION_CREDENTIALS, run `gcloud auth application-default login`, or give this job a service account",
		"no usable Google credentials: %v", err)
}

// explain turns an error of the library into one that callers match or users can act on.
func (s *Store) explain(ctx context.Context, bucket *storage.BucketHandle, op remote.Op, err error) error {
	if _, ok := errors.AsType[*auth.Error](err); ok && ctx.Err() == nil {
		return op.Fail(loginAgain, "the Google credentials gave no token: %v", err)
	}
	if errors.Is(err, storage.ErrObjectNotExist) {
		// A missing bucket gets the same status as a missing object.
		if err = s.findBucket(ctx, bucket); err == nil {
			return op.Wrap(mirror.ErrNotFound)
		}
	}
	reply, answered := errors.AsType[*googleapi.Error](err)
	if errors.Is(err, storage.ErrBucketNotExist) || answered && reply.Code == http.StatusNotFound {
		return op.Fail("create the bucket, or correct its name", "the bucket %s does not exist", s.name)
	}
	if !answered || ctx.Err() != nil {
		return op.Unreachable(ctx, err)
	}
	said := cmp.Or(reply.Message, reply.Body, http.StatusText(reply.Code))
	switch {
	case reply.Code == http.StatusPreconditionFailed && isConflict(reply):
		return op.Wrap(mirror.ErrConflict)
	case reply.Code == http.StatusBadRequest && strings.Contains(said, "CRC32C"):
		return op.Mismatch()
	case reply.Code == http.StatusUnauthorized:
		return op.Fail(loginAgain, "the Google credentials have expired or were rejected (%s)", said)
	case reply.Code == http.StatusForbidden && strings.Contains(said, "KMS"):
		return op.Fail("grant the project's Cloud Storage service agent roles/cloudkms.cryptoKeyEncrypterDecrypter on the key", "access denied (%s)", said)
	case reply.Code == http.StatusForbidden:
		return op.Fail("grant "+permissions[op.Verb]+" on the bucket "+s.name, "access denied (%s)", said)
	case passing(reply):
		return op.Fail("run again later; nothing was lost", "the server keeps answering %d: %s", reply.Code, said)
	}
	return op.Fail("check the target's settings against docs/stores.md", "the server answered %d: %s", reply.Code, said)
}

// isConflict tells a failed condition from an organisation policy, which also answers 412.
func isConflict(reply *googleapi.Error) bool {
	return len(reply.Errors) == 0 || reply.Errors[0].Reason != "orgPolicyConstraintFailed"
}

// findBucket fails if the bucket may not exist. It lists, since reading the
// bucket itself takes a permission that nothing else needs.
func (s *Store) findBucket(ctx context.Context, bucket *storage.BucketHandle) error {
	if s.exists.Load() {
		return nil
	}
	objects := bucket.Objects(ctx, &storage.Query{Prefix: s.root.Prefix})
	objects.PageInfo().MaxSize = 1
	_, err := objects.Next()
	if reply, ok := errors.AsType[*googleapi.Error](err); err == nil || errors.Is(err, iterator.Done) || ok && reply.Code == http.StatusForbidden {
		s.exists.Store(true)
		return nil
	}
	return err
}
