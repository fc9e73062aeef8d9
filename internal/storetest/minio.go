package storetest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/mirrorform/mirrorform/hashing"
)

// The credentials of every MinIO started here, and the name of its one KMS key.
const (
	AWSAccessKey = "mirrorform-test"
	AWSSecretKey = "mirrorform-test-secret"
	MinIOKMSKey  = "mirror-key"
)

// AWSEnv points every AWS client at endpoint, and keeps the machine's own settings out.
func AWSEnv(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ENDPOINT_URL_S3=" + endpoint, "S3_ENDPOINT_URL=" + endpoint, // the last for s5cmd
		"AWS_ACCESS_KEY_ID=" + AWSAccessKey, "AWS_SECRET_ACCESS_KEY=" + AWSSecretKey, "AWS_SESSION_TOKEN=",
		"AWS_REGION=us-east-1", "AWS_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// MinIO runs StartMinIO's server until the test ends.
func MinIO(t testing.TB) *Server {
	t.Helper()
	return forTest(t, "minio", StartMinIO)
}

// StartMinIO starts the minio on PATH, with its files in dir. Each location is
// s3://BUCKET/providers in a new bucket, whose objects anyone may read at
// URL/BUCKET/providers/, as a CDN would.
func StartMinIO(dir string) (*Server, error) {
	address, stop, err := daemon{
		dir: dir,
		env: []string{
			"MINIO_ROOT_USER=" + AWSAccessKey, "MINIO_ROOT_PASSWORD=" + AWSSecretKey, "MINIO_UPDATE=off", "MINIO_BROWSER=off",
			"MINIO_CALLHOME_ENABLE=off", "MINIO_SCANNER_SPEED=slowest", "MINIO_KMS_SECRET_KEY=" + MinIOKMSKey + ":" + strings.Repeat("A", 43) + "=",
		},
		command: func(port int) ([]string, error) {
			return []string{"minio", "server", "--quiet", "--address", fmt.Sprint("127.0.0.1:", port), filepath.Join(dir, "data")}, nil
		},
		ready: func(address string) error { return s3Request(http.MethodGet, "http://"+address+"/", "") },
	}.start()
	if err != nil {
		return nil, err
	}
	url := "http://" + address
	return &Server{URL: url, Env: AWSEnv(url), Dir: filepath.Join(dir, "data"), Close: stop, Create: func(bucket string) (string, error) {
		if err := s3Request(http.MethodPut, url+"/"+bucket, ""); err != nil {
			return "", err
		}
		return "s3://" + bucket + "/providers", s3Request(http.MethodPut, url+"/"+bucket+"?policy=", fmt.Sprintf(publicRead, bucket))
	}}, nil
}

const publicRead = `{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*",
	"Action": ["s3:GetObject", "s3:ListBucket"], "Resource": ["arn:aws:s3:::%[1]s", "arn:aws:s3:::%[1]s/*"]}]}`

func s3Request(method, url, body string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	digest := hashing.Sum([]byte(body)).String()
	request.Header.Set("X-Amz-Content-Sha256", digest)
	credentials := aws.Credentials{AccessKeyID: AWSAccessKey, SecretAccessKey: AWSSecretKey}
	if err := v4.NewSigner().SignHTTP(ctx, credentials, request, digest, "s3", "us-east-1", time.Now()); err != nil {
		return err
	}
	return send(request)
}

// send makes a request that must succeed.
func send(request *http.Request) error {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	said, err := io.ReadAll(response.Body)
	if response.StatusCode >= 300 {
		return fmt.Errorf("%s %s: %s: %s", request.Method, request.URL.Path, response.Status, said)
	}
	return err
}
