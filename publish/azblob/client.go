package azblob

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

const settings = "set AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT with AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or an `az login`"

var accountName = regexp.MustCompile(`^[a-z0-9]{3,24}$`)

// newClient reads the variables that the az command reads. The SDK's errors are
// not passed on, as they may quote them.
func newClient(name string, roots *x509.CertPool) (*container.Client, error) {
	env := func(name string) string { return strings.TrimSpace(os.Getenv("AZURE_STORAGE_" + name)) }
	options := &container.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: &http.Client{Transport: remote.NewTransport(roots)},
		Retry:     policy.RetryOptions{MaxRetries: remote.Attempts - 1, RetryDelay: remote.FirstPause / 2},
	}}
	if text := env("CONNECTION_STRING"); text != "" {
		client, err := container.NewClientFromConnectionString(text, name, options)
		if err != nil {
			return nil, errors.New("AZURE_STORAGE_CONNECTION_STRING is not a connection string with an AccountKey or a SharedAccessSignature")
		}
		return client, nil
	}
	account := strings.ToLower(env("ACCOUNT"))
	if !accountName.MatchString(account) {
		return nil, errors.New("AZURE_STORAGE_ACCOUNT does not hold the name of a storage account")
	}
	service := "https://" + account + ".blob.core.windows.net"
	if endpoint := env("SERVICE_ENDPOINT"); endpoint != "" {
		service = strings.TrimRight(endpoint, "/")
	}
	url := service + "/" + name
	if key := env("KEY"); key != "" {
		credential, err := container.NewSharedKeyCredential(account, key)
		if err != nil {
			return nil, errors.New("AZURE_STORAGE_KEY is not an account key in base64")
		}
		return container.NewClientWithSharedKeyCredential(url, credential, options)
	}
	if token := env("SAS_TOKEN"); token != "" {
		return container.NewClientWithNoCredential(url+"?"+strings.TrimPrefix(token, "?"), options)
	}
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, err
	}
	return container.NewClient(url, markedCredential{credential}, options)
}

// markedCredential tells a failure to log in from a failure of the request.
type markedCredential struct{ azcore.TokenCredential }

type loginError struct{ error }

func (c markedCredential) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := c.TokenCredential.GetToken(ctx, options)
	if err != nil {
		return token, loginError{err}
	}
	return token, nil
}
