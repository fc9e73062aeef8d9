package s3

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/awsx"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

var (
	expectedRegion = regexp.MustCompile(`expecting '([a-z0-9-]+)'`)
	regionName     = regexp.MustCompile(`^[a-z0-9-]+$`)
)

// otherRegion returns the bucket's region if the reply says it is not the one tried.
func otherRegion(reply awsx.Reply, tried string) string {
	region := reply.Header.Get("X-Amz-Bucket-Region")
	if match := expectedRegion.FindStringSubmatch(reply.Message); match != nil {
		region = cmp.Or(region, match[1])
	}
	if region == tried || !regionName.MatchString(region) || reply.Status != http.StatusMovedPermanently && reply.Status != http.StatusBadRequest {
		return ""
	}
	return region
}

// explain turns an error of the SDK into one that callers match or users can act on.
func (s *Store) explain(ctx context.Context, op remote.Op, region string, err error) error {
	reply := awsx.ReplyOf(err)
	if err := awsx.Rejected(op, reply); err != nil {
		return err
	}
	writing := op.Verb == remote.Write
	switch actual := otherRegion(reply, region); {
	case reply.Code == "NoSuchKey" && op.Verb == remote.Read:
		return op.Wrap(mirror.ErrNotFound)
	case writing && (reply.Status == http.StatusPreconditionFailed || reply.Code == "NoSuchKey" || reply.Code == "ConditionalRequestConflict"):
		return op.Wrap(mirror.ErrConflict)
	case reply.Status == http.StatusPreconditionFailed:
		return op.Fail("run again", "it was replaced during the download")
	case reply.Code == "XAmzContentSHA256Mismatch", reply.Code == "BadDigest":
		return op.Mismatch()
	case writing && refusesConditions(reply):
		return op.Wrap(fmt.Errorf("%w (%w)", remote.ErrUnsupported, awsx.Explain(ctx, op, err)))
	case reply.Code == "NoSuchBucket":
		return op.Fail("create the bucket, or correct its name or the endpoint", "the bucket %s does not exist", s.bucket)
	case actual != "":
		return op.Fail("set `region: "+actual+"` on the target", "the bucket is in %s, not %s", actual, region)
	case reply.Status == http.StatusMovedPermanently, reply.Code == "IllegalLocationConstraintException":
		return op.Fail("set the target's region, or AWS_REGION, to the bucket's", "the bucket is not in %s", region)
	case reply.Code == "InvalidStorageClass":
		return op.Fail("correct or remove the target's storage_class", "the server has no storage class %q", s.target.StorageClass)
	case reply.Code == "InvalidObjectState":
		return op.Fail("restore it, and keep archives in a storage class that can be read at once", "it is in an archival storage class")
	case strings.HasPrefix(reply.Code, "KMS."):
		return op.Fail("check that the target's sse_kms_key names an enabled key in the bucket's region", "%s", reply)
	case reply.Status == http.StatusForbidden:
		return op.Fail("allow "+s.permissions(op)+"; docs/stores.md has whole policies", "access denied (%s)", reply)
	}
	return awsx.Explain(ctx, op, err)
}

// refusesConditions knows the answers of stores without conditional writes.
func refusesConditions(reply awsx.Reply) bool {
	message := strings.ToLower(reply.Message)
	if strings.Contains(message, "kms") || strings.Contains(message, "encryption") {
		return false
	}
	return reply.Status == http.StatusNotImplemented || reply.Code == "NotImplemented" ||
		reply.Status == http.StatusBadRequest && (strings.Contains(message, "-match") || strings.Contains(message, "conditional"))
}

// permissions names what IAM must allow for an operation.
func (s *Store) permissions(op remote.Op) string {
	bucket := "arn:aws:s3:::" + s.bucket
	objects := bucket + "/" + s.root.Prefix + "*"
	switch op.Verb {
	case remote.Read:
		return "s3:GetObject on " + objects + " and s3:ListBucket on " + bucket +
			", without which a missing file is denied too (and kms:Decrypt if a KMS key encrypts the bucket)"
	case remote.Write:
		return "s3:PutObject and s3:GetObject on " + objects + " (and kms:GenerateDataKey on " + cmp.Or(s.target.KMSKey, "the bucket's KMS key, if it has one") + ")"
	case remote.Delete:
		return "s3:DeleteObject on " + objects
	default:
		return "s3:ListBucket on " + bucket
	}
}
