package gcs

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"os"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"cloud.google.com/go/storage"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/option"

	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// connect makes a client on our own transport, since the library's never times out.
func connect(bucket string, roots *x509.CertPool) (*storage.BucketHandle, error) {
	httpClient := &http.Client{Transport: remote.NewTransport(roots)}
	options := []option.ClientOption{storage.WithJSONReads(), storage.WithDisabledClientMetrics()}
	if os.Getenv("STORAGE_EMULATOR_HOST") == "" {
		found, err := authorize(httpClient)
		if err != nil {
			return nil, err
		}
		options = append(options, option.WithAuthCredentials(found))
	}
	client, err := storage.NewClient(context.Background(), append(options, option.WithHTTPClient(httpClient))...)
	if err != nil {
		return nil, err
	}
	// By default the library retries for ever, and deletions never.
	client.SetRetry(storage.WithPolicy(storage.RetryAlways), storage.WithMaxAttempts(remote.Attempts), storage.WithErrorFunc(passing),
		storage.WithBackoff(gax.Backoff{Initial: 2 * remote.FirstPause, Max: remote.MaxPause, Multiplier: 2}))
	return client.Bucket(bucket), nil
}

// authorize finds the default credentials, and has client send them and renew them as they lapse.
func authorize(client *http.Client) (*auth.Credentials, error) {
	found, err := credentials.DetectDefault(&credentials.DetectOptions{
		Scopes: []string{storage.ScopeReadWrite, "https://www.googleapis.com/auth/cloud-platform"},
		Client: &http.Client{Transport: client.Transport},
	})
	if err != nil {
		return nil, err
	}
	authorized, err := httptransport.NewClient(&httptransport.Options{Credentials: found, BaseRoundTripper: client.Transport, DisableTelemetry: true})
	if err != nil {
		return nil, err
	}
	client.Transport = authorized.Transport
	return found, nil
}

// passing covers 5xx, lost and silent connections, and the 429 that a second
// write to one name within a second gets.
func passing(err error) bool {
	return storage.ShouldRetry(err) || errors.Is(err, os.ErrDeadlineExceeded)
}
