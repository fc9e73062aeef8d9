package azblob

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

var permissions = map[remote.Verb]string{
	remote.Read:   "the role Storage Blob Data Reader, or a SAS with r",
	remote.List:   "the role Storage Blob Data Reader, or a SAS with l",
	remote.Write:  "the role Storage Blob Data Contributor, or a SAS with c and w",
	remote.Delete: "the role Storage Blob Data Contributor, or a SAS with d",
}

// explain turns an error of the SDK into one that callers match or users can act
// on. It quotes neither a URL nor a reply's text: both may hold the SAS.
func (s *Store) explain(ctx context.Context, op remote.Op, err error) error {
	if login, ok := errors.AsType[loginError](err); ok && ctx.Err() == nil {
		return op.Fail("log in just before this step, as a federated login lapses; or "+settings, "no usable Azure credentials: %v", login)
	}
	reply, answered := errors.AsType[*azcore.ResponseError](err)
	if !answered || ctx.Err() != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		return op.Unreachable(ctx, err)
	}
	switch code := bloberror.Code(reply.ErrorCode); {
	case code == bloberror.BlobNotFound && op.Verb == remote.Read:
		return op.Wrap(mirror.ErrNotFound)
	case op.Verb == remote.Write && (code == bloberror.ConditionNotMet || code == bloberror.BlobAlreadyExists || code == bloberror.BlobNotFound):
		return op.Wrap(mirror.ErrConflict)
	case code == bloberror.ConditionNotMet:
		return op.Fail("run again", "it was replaced during the download")
	case code == bloberror.MD5Mismatch:
		return op.Mismatch()
	case code == bloberror.ContainerNotFound:
		return op.Fail("create the container, or correct its name or the account", "the container %s does not exist", s.name)
	case code == bloberror.SnapshotsPresent:
		return op.Fail("delete its snapshots if they are not needed", "it has snapshots")
	case code == bloberror.AuthenticationFailed, reply.StatusCode == http.StatusUnauthorized:
		return op.Fail("renew the key, SAS or login, and check this machine's clock", "the Azure credentials have expired or were rejected (%s)", code)
	case code == bloberror.AuthorizationFailure:
		return op.Fail("check that the account's firewall admits this machine, and that the key or SAS is valid", "access denied (%s)", code)
	case reply.StatusCode == http.StatusForbidden:
		return op.Fail("this needs "+permissions[op.Verb]+", on the container "+s.name, "access denied (%s)", code)
	case reply.StatusCode >= 500 || reply.StatusCode == http.StatusTooManyRequests:
		return op.Fail("run again later; nothing was lost", "the server keeps answering %d %s", reply.StatusCode, code)
	}
	return op.Fail("check the target's settings against docs/stores.md", "the server answered %d %s", reply.StatusCode, reply.ErrorCode)
}
