package location

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/storetest"
)

func TestOpen(t *testing.T) {
	(&storetest.Server{Env: storetest.AWSEnv("http://127.0.0.1:1")}).Setenv(t)
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "BlobEndpoint=http://127.0.0.1:1;SharedAccessSignature=sig=x")
	client, err := httpx.New(httpx.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for location, kind := range map[string]string{
		"mirror": "folder", "https://127.0.0.1/m/": "web", "S3://b/p": "s3", "gs://b/p": "gcs", "azblob://$web/p": "azblob",
		"sftp://me@127.0.0.1/srv": "sftp", "davs://127.0.0.1/m": "dav",
	} {
		if store, err := Open(t.Context(), config.Target{URL: location}, client); fmt.Sprintf("%T", store) != "*"+kind+".Store" {
			t.Errorf("%s opens a %T: %v", location, store, err)
		}
	}
	for _, location := range []string{
		"", "ftp://host/m", "http://host/m", "s3:/bucket/p", "s3:bucket", "gs//bucket", "s3://", "s3://id:hunter2@b/p", "davs://hunter2@host/m", "azblob://c/p?sig=hunter2",
	} {
		store, err := Open(t.Context(), config.Target{URL: location}, client)
		if store != nil || report.From(err, report.Problem{}).Severity != report.Mistake || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q opens %v: %v", location, store, err)
		}
	}
}
