// Package s3 keeps a mirror in Amazon S3 or a compatible store.
package s3

import (
	"context"
	"crypto/x509"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/awsx"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// Store is a prefix in a bucket. It implements mirror.Store and mirror.Prober.
type Store struct {
	client      *s3.Client
	credentials aws.CredentialsProvider
	target      config.Target
	bucket      string
	root        remote.Root
	guard       remote.Guard
	// region starts as configured, and becomes the bucket's once a reply names it.
	region atomic.Pointer[string]
	// checksDigest is set once the server is known to check the payload hash.
	checksDigest atomic.Bool
}

// Open opens s3://BUCKET/PREFIX, contacting nothing. Roots, unless nil or
// overridden by AWS_CA_BUNDLE, are the certificates to trust.
func Open(ctx context.Context, target config.Target, roots *x509.CertPool) (*Store, error) {
	bucket, root, err := remote.ParseBucket(target)
	if err != nil {
		return nil, err
	}
	cfg, err := awsx.Load(ctx, target)
	if err != nil {
		return nil, err
	}
	s := &Store{credentials: cfg.Credentials, target: target, bucket: bucket, root: root}
	s.guard.SingleWriter = target.SingleWriter
	s.region.Store(&cfg.Region)
	s.client = s3.NewFromConfig(cfg, func(o *s3.Options) { configure(o, target, roots) })

	endpoint := s.client.Options().BaseEndpoint
	if endpoint != nil {
		if u, err := url.Parse(*endpoint); err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, remote.BadTarget(target, "write the target's endpoint, or AWS_ENDPOINT_URL, as https://HOST[:PORT]",
				"the S3 endpoint for %s is not a plain http or https URL", root.Location)
		}
	}
	if isAWS(endpoint) {
		s.guard.Trust(remote.Full)
		s.checksDigest.Store(true)
	}
	return s, nil
}

func configure(o *s3.Options, target config.Target, roots *x509.CertPool) {
	if target.Endpoint != "" {
		o.BaseEndpoint = &target.Endpoint
	}
	o.UsePathStyle = !isAWS(o.BaseEndpoint)
	if target.PathStyle != nil {
		o.UsePathStyle = *target.PathStyle
	}
	// The signed SHA-256 is stronger than the SDK's CRC, which compatible stores refuse.
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	o.Retryer = awsx.Retryer("ConditionalRequestConflict", "OperationAborted")
	if client, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
		// The SDK's read timeout would also run out during a long upload.
		o.HTTPClient = client.WithReadTimeout(0).WithTransportOptions(func(t *http.Transport) { remote.Tune(t, roots) })
	}
}

// isAWS reports whether an endpoint is S3 itself, and not a load balancer or
// machine in AWS that runs another store.
func isAWS(endpoint *string) bool {
	if endpoint == nil {
		return true
	}
	u, err := url.Parse(*endpoint)
	if err != nil {
		return false
	}
	host := "." + strings.TrimSuffix(strings.ToLower(u.Hostname()), ".cn")
	return strings.HasSuffix(host, ".amazonaws.com") && !strings.Contains(host, ".elb.") &&
		(strings.Contains(host, ".s3.") || strings.Contains(host, ".s3-"))
}

// Info implements mirror.Store.
func (s *Store) Info() mirror.Info {
	return mirror.Info{Location: s.root.Location, PlusReadsAsSpace: true}
}

// do makes a request, and makes it again in the bucket's region if the reply
// names another than was tried and the target fixes none.
func (s *Store) do(ctx context.Context, op remote.Op, request func(inRegion func(*s3.Options)) error) error {
	if err := awsx.Authenticate(ctx, s.credentials, op); err != nil {
		return err
	}
	region := *s.region.Load()
	inRegion := func(o *s3.Options) { o.Region = region }
	err := request(inRegion)
	if actual := otherRegion(awsx.ReplyOf(err), region); actual != "" && s.target.Region == "" {
		region = actual
		s.region.Store(&actual)
		err = request(inRegion)
	}
	if err != nil {
		return s.explain(ctx, op, region, err)
	}
	return nil
}

// Get implements mirror.Store. A download that is cut carries on where it was.
func (s *Store) Get(ctx context.Context, key string) (*mirror.Object, error) {
	name, err := s.root.Object(key)
	if err != nil {
		return nil, err
	}
	op := remote.Op{Root: s.root, Verb: remote.Read, Key: key}
	var first *s3.GetObjectOutput
	err = s.do(ctx, op, func(inRegion func(*s3.Options)) (err error) {
		first, err = s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: &name}, inRegion)
		return err
	})
	if err != nil {
		return nil, err
	}
	object := &mirror.Object{Size: -1, ETag: mirror.ETag(aws.ToString(first.ETag))}
	if first.ContentLength != nil {
		object.Size = *first.ContentLength
	}
	object.Body = remote.Resume(ctx, op, first.Body, func(offset int64) (io.ReadCloser, error) {
		return s.GetFrom(ctx, key, object.ETag, offset)
	})
	return object, nil
}

// Delete implements mirror.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	name, err := s.root.Object(key)
	if err != nil {
		return err
	}
	return s.do(ctx, remote.Op{Root: s.root, Verb: remote.Delete, Key: key}, func(inRegion func(*s3.Options)) error {
		_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: &name}, inRegion)
		if awsx.ReplyOf(err).Code == "NoSuchKey" { // S3 itself answers 204
			return nil
		}
		return err
	})
}

// List implements mirror.Store.
func (s *Store) List(ctx context.Context, dir string, depth mirror.Depth) ([]mirror.Entry, error) {
	prefix, err := s.root.Folder(dir)
	if err != nil {
		return nil, err
	}
	op := remote.Op{Root: s.root, Verb: remote.List, Key: dir}
	in := &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &prefix, EncodingType: types.EncodingTypeUrl}
	if depth == mirror.Children {
		in.Delimiter = aws.String("/")
	}
	listing := remote.Listing{Root: s.root}
	for {
		var page *s3.ListObjectsV2Output
		err := s.do(ctx, op, func(inRegion func(*s3.Options)) (err error) {
			page, err = s.client.ListObjectsV2(ctx, in, inRegion)
			return err
		})
		if err != nil {
			return nil, err
		}
		addPage(&listing, page)
		if !aws.ToBool(page.IsTruncated) {
			return listing.Entries, nil
		}
		if next := aws.ToString(page.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return nil, op.Fail("use a server that implements ListObjectsV2", "the server cut the listing short and gave no way to continue it")
		}
		in.ContinuationToken = page.NextContinuationToken
	}
}

// addPage decodes names itself, as the SDK does not. They are asked for encoded
// because XML cannot carry every key, and one odd key would fail the whole listing.
func addPage(listing *remote.Listing, page *s3.ListObjectsV2Output) {
	decode := func(name *string) string {
		if decoded, err := url.QueryUnescape(aws.ToString(name)); err == nil && page.EncodingType == types.EncodingTypeUrl {
			return decoded
		}
		return aws.ToString(name)
	}
	for _, object := range page.Contents {
		listing.AddFile(decode(object.Key), aws.ToInt64(object.Size))
	}
	for _, folder := range page.CommonPrefixes {
		listing.AddFolder(decode(folder.Prefix))
	}
}
