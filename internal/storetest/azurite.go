package storetest

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"
)

// The account of every Azurite started here.
const (
	AzureAccount = "mirrorform"
	AzureKey     = "bWlycm9yZm9ybS10ZXN0LWtleQ=="
)

// Azurite runs StartAzurite's server until the test ends.
func Azurite(t testing.TB) *Server {
	t.Helper()
	return forTest(t, "azurite-blob", StartAzurite)
}

// StartAzurite starts the azurite-blob on PATH, with its files in dir. Each
// location is azblob://CONTAINER/providers in a new container. URL ends in the account.
func StartAzurite(dir string) (*Server, error) {
	address, stop, err := daemon{
		dir: dir, env: []string{"AZURITE_ACCOUNTS=" + AzureAccount + ":" + AzureKey}, ready: accepts,
		command: func(port int) ([]string, error) {
			return []string{
				"azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", strconv.Itoa(port), "--location", dir,
				"--silent", "--disableTelemetry", "--skipApiVersionCheck",
			}, nil
		},
	}.start()
	if err != nil {
		return nil, err
	}
	url := "http://" + address + "/" + AzureAccount
	return &Server{
		URL: url, Dir: dir, Close: stop,
		Env: []string{fmt.Sprintf("AZURE_STORAGE_CONNECTION_STRING=AccountName=%s;AccountKey=%s;BlobEndpoint=%s", AzureAccount, AzureKey, url)},
		Create: func(name string) (string, error) {
			return "azblob://" + name + "/providers", createContainer(url, name)
		},
	}, nil
}

// createContainer signs its one request itself, so that importers need not link the SDK.
func createContainer(url, name string) error {
	const version = "2021-12-02"
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPut, url+"/"+name+"?restype=container", nil)
	if err != nil {
		return err
	}
	key, err := base64.StdEncoding.DecodeString(AzureKey)
	if err != nil {
		return err
	}
	date := time.Now().UTC().Format(http.TimeFormat)
	signature := hmac.New(sha256.New, key)
	signature.Write(fmt.Appendf(nil, "PUT\n\n\n\n\n\n\n\n\n\n\n\nx-ms-date:%s\nx-ms-version:%s\n/%s%s\nrestype:container", date, version, AzureAccount, request.URL.Path))
	request.Header.Set("X-Ms-Date", date)
	request.Header.Set("X-Ms-Version", version)
	request.Header.Set("Authorization", "SharedKey "+AzureAccount+":"+base64.StdEncoding.EncodeToString(signature.Sum(nil)))
	return send(request)
}
