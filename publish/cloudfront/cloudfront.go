// Package cloudfront drops a mirror's changed files from a CloudFront distribution's cache.
package cloudfront

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/cloudfront"
	"github.com/aws/aws-sdk-go-v2/service/cloudfront/types"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/publish/internal/awsx"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

const tooMany = "TooManyInvalidationsInProgress"

// Invalidate asks the target's distribution to drop keys, which are relative to
// the mirror's root, and returns the IDs of the invalidations without waiting
// for them. With no keys or no distribution it does nothing.
func Invalidate(ctx context.Context, target config.Target, keys []string) (ids []string, err error) {
	if target.CloudFront == nil || len(keys) == 0 {
		return nil, nil
	}
	root, err := viewerRoot(target)
	if err != nil {
		return nil, err
	}
	cfg, err := awsx.Load(ctx, target)
	if err != nil {
		return nil, err
	}
	distribution := target.CloudFront.DistributionID
	op := remote.Op{Root: remote.Root{Location: "CloudFront " + distribution}, Verb: "invalidate"}
	if err := awsx.Authenticate(ctx, cfg.Credentials, op); err != nil {
		return nil, err
	}
	client := cloudfront.NewFromConfig(cfg, func(o *cloudfront.Options) {
		o.Retryer = awsx.Retryer()
		if client, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
			o.HTTPClient = client.WithTimeout(remote.Silence)
		}
	})
	for _, batch := range batches(root, keys) {
		id, err := create(ctx, client, distribution, batch)
		full := awsx.ReplyOf(err).Code == tooMany
		if full { // one wildcard counts against another quota, and covers the remaining batches
			id, err = create(ctx, client, distribution, []string{wildcard(root)})
		}
		if err != nil {
			return ids, explain(ctx, op, distribution, err)
		}
		if ids = append(ids, id); full {
			break
		}
	}
	return ids, nil
}

// viewerRoot is the mirror's root as viewers request it, with a slash at both ends.
func viewerRoot(target config.Target) (string, error) {
	if target.CloudFront.Path != "" {
		return target.CloudFront.Path, nil
	}
	switch scheme, _, _ := strings.Cut(target.URL, "://"); scheme {
	case "s3", "gs", "azblob":
		_, root, err := remote.ParseBucket(target)
		return "/" + root.Prefix, err
	}
	return "", remote.BadTarget(target, "set `path` under cloudfront to the mirror's root as viewers request it, such as /providers/",
		"only a bucket's prefix tells which CloudFront paths to invalidate")
}

func create(ctx context.Context, client *cloudfront.Client, distribution string, paths []string) (string, error) {
	out, err := client.CreateInvalidation(ctx, &cloudfront.CreateInvalidationInput{
		DistributionId: &distribution,
		InvalidationBatch: &types.InvalidationBatch{
			CallerReference: aws.String("mirrorform-" + rand.Text()), // makes the SDK's retries idempotent
			Paths:           &types.Paths{Quantity: aws.Int32(int32(len(paths))), Items: paths},
		},
	})
	if err != nil || out.Invalidation == nil {
		return "", err
	}
	return aws.ToString(out.Invalidation.Id), nil
}

func explain(ctx context.Context, op remote.Op, distribution string, err error) error {
	reply := awsx.ReplyOf(err)
	if err := awsx.Rejected(op, reply); err != nil {
		return err
	}
	switch {
	case reply.Code == "NoSuchDistribution":
		return op.Fail("correct the target's distribution_id, or use credentials of the account that owns it", "there is no such distribution")
	case reply.Code == tooMany:
		return op.Fail("wait: cached indexes expire within a minute, unless the distribution sets a longer minimum TTL", "too many invalidations are in progress")
	case reply.Status == http.StatusForbidden:
		return op.Fail("allow cloudfront:CreateInvalidation on arn:aws:cloudfront::ACCOUNT:distribution/"+distribution, "access denied (%s)", reply)
	}
	return awsx.Explain(ctx, op, err)
}
