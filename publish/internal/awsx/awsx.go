// Package awsx holds what the S3 store and CloudFront share: the SDK's
// configuration, its retries, and errors about credentials.
package awsx

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// Load reads the SDK's environment and shared files. It contacts nothing.
func Load(ctx context.Context, target config.Target) (aws.Config, error) {
	cfg, err := awsconfig.LoadDefaultConfig(ctx,
		awsconfig.WithRegion(target.Region),
		awsconfig.WithDefaultRegion("us-east-1"),
		awsconfig.WithLogger(logging.Nop{}),
		// A request must not set out with credentials that lapse on its way.
		awsconfig.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = max(o.ExpiryWindow, time.Minute) }))
	if err != nil {
		return cfg, remote.BadTarget(target, "check AWS_PROFILE, the other AWS_ variables and the files in ~/.aws",
			"cannot load the AWS configuration: %v", err)
	}
	return cfg, nil
}

// Retryer retries what the SDK does, status 429 and the given error codes. It
// has no retry budget, which a few dozen throttled uploads would use up.
func Retryer(codes ...string) aws.Retryer {
	return retry.AddWithErrorCodes(retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = remote.Attempts
		o.RateLimiter = ratelimit.None
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) { return remote.Pause(attempt), nil })
		o.Retryables = append(o.Retryables, retry.RetryableHTTPStatusCode{Codes: map[int]struct{}{http.StatusTooManyRequests: {}}})
	}), codes...)
}

// Reply is a service's refusal. Status is 0 if there was no answer.
type Reply struct {
	Status        int
	Code, Message string
	Header        http.Header
}

func (r Reply) String() string { return fmt.Sprintf("%d %s: %s", r.Status, r.Code, r.Message) }

// ReplyOf finds the service's answer in an error of the SDK.
func ReplyOf(err error) Reply {
	var reply Reply
	if e, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && e.Response != nil && e.Response.Response != nil && e.Response.StatusCode >= 300 {
		reply.Status, reply.Header = e.Response.StatusCode, e.Response.Header
	}
	if e, ok := errors.AsType[smithy.APIError](err); ok {
		reply.Code, reply.Message = e.ErrorCode(), e.ErrorMessage()
	}
	return reply
}

// Authenticate fetches credentials, which the SDK caches, so that their absence
// is told apart from a failure of the operation itself.
func Authenticate(ctx context.Context, credentials aws.CredentialsProvider, op remote.Op) error {
	_, err := credentials.Retrieve(ctx)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return op.Wrap(ctx.Err())
	}
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok { // its text may quote what the process printed
		return op.Fail("run the profile's credential_process by hand to see why", "the AWS credential_process gave no usable credentials")
	}
	return op.Fail("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, run `aws sso login`, or give this job a role",
		"no usable AWS credentials: %v", err)
}

// Explain reports the failures that mean the same for every service.
func Explain(ctx context.Context, op remote.Op, err error) error {
	reply := ReplyOf(err)
	switch {
	case reply.Status == 0 || ctx.Err() != nil:
		return op.Unreachable(ctx, err)
	case reply.Status >= 500 || reply.Status == http.StatusTooManyRequests:
		return op.Fail("run again later; nothing was lost", "the server keeps answering %s", reply)
	}
	return op.Fail("check the target's settings against docs/stores.md", "the server answered %s", reply)
}

// Rejected returns an error if the reply rejects the credentials themselves.
func Rejected(op remote.Op, reply Reply) error {
	switch reply.Code {
	case "ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired":
		return op.Fail("log in again, or give the role a longer session; the next run carries on from here", "the AWS credentials have expired")
	case "InvalidAccessKeyId", "InvalidClientTokenId", "InvalidToken", "InvalidTokenId", "SignatureDoesNotMatch", "Unauthorized":
		return op.Fail("check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or the profile, and that they are for this endpoint",
			"the credentials were rejected (%s)", reply.Code)
	case "RequestTimeTooSkewed":
		return op.Fail("set this machine's clock", "this machine's clock is too far from the server's")
	}
	return nil
}
