// Package fakegcs runs fake-gcs-server in this process. It is apart from
// storetest so that only its importers link the emulator.
package fakegcs

import (
	"io"
	"testing"

	"github.com/fsouza/fake-gcs-server/fakestorage"

	"github.com/mirrorform/mirrorform/internal/storetest"
)

// New runs Start's server until the test ends.
func New(t testing.TB) *storetest.Server {
	t.Helper()
	server, err := Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

// Start starts the emulator, which holds its objects in memory. Each location is
// gs://BUCKET/providers in a new bucket.
func Start() (*storetest.Server, error) {
	fake, err := fakestorage.NewServerWithOptions(fakestorage.Options{Scheme: "http", Host: "127.0.0.1", Writer: io.Discard})
	if err != nil {
		return nil, err
	}
	return &storetest.Server{
		URL: fake.URL(), Env: []string{"STORAGE_EMULATOR_HOST=" + fake.URL()}, Close: fake.Stop,
		Create: func(bucket string) (string, error) {
			fake.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: bucket})
			return "gs://" + bucket + "/providers", nil
		},
	}, nil
}
