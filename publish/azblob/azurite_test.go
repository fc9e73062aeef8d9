package azblob

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/storetest"
)

func open(t *testing.T, location string) *Store {
	t.Helper()
	store, err := Open(config.Target{URL: location}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

// useAccount replaces the connection string with an account and one more variable.
func useAccount(t *testing.T, endpoint, variable, value string) {
	for name, value := range map[string]string{"CONNECTION_STRING": "", "KEY": "", "ACCOUNT": storetest.AzureAccount, "SERVICE_ENDPOINT": endpoint} {
		t.Setenv("AZURE_STORAGE_"+name, value)
	}
	t.Setenv("AZURE_STORAGE_"+variable, value)
}

func TestConformance(t *testing.T) {
	server := storetest.Azurite(t)
	server.Setenv(t)
	storetest.Run(t, storetest.Subject{
		New: func(t *testing.T) storetest.Opener {
			location := server.Location(t)
			return func() mirror.Store { return open(t, location) }
		},
		Headers: func(t *testing.T, store mirror.Store, key string) mirror.Headers {
			s := store.(*Store)
			got, err := s.client.NewBlobClient(s.root.Prefix+key).GetProperties(t.Context(), nil)
			if err != nil {
				t.Fatal(err)
			}
			return mirror.Headers{ContentType: valueOf(got.ContentType), CacheControl: valueOf(got.CacheControl)}
		},
	})
}

func TestCredentials(t *testing.T) {
	server := storetest.Azurite(t)
	location := server.Location(t)
	useAccount(t, server.URL, "KEY", storetest.AzureKey+"\n")
	owner := open(t, location)
	if err := owner.Put(t.Context(), "a/index.json", mirror.Bytes([]byte("{}")), mirror.Condition{}); err != nil {
		t.Fatal(err)
	}
	for _, err := range storetest.TryAll(t, open(t, "azblob://no-such-container")) {
		storetest.WantProblem(t, err, "the container no-such-container does not exist", "create the container")
	}

	signed, err := owner.client.GetSASURL(sas.ContainerPermissions{Read: true, List: true}, time.Now().Add(time.Hour), nil)
	if err != nil {
		t.Fatal(err)
	}
	_, token, _ := strings.Cut(signed, "?")
	query, _ := url.ParseQuery(token)
	useAccount(t, server.URL, "SAS_TOKEN", "?"+token)
	errs := storetest.TryAll(t, open(t, location))
	if errs["Get"] != nil || errs["List"] != nil {
		t.Errorf("a SAS to read and list got %v", errs)
	}
	storetest.WantProblem(t, errs["Put"], "access denied", "a SAS with c and w")
	storetest.WantProblem(t, errs["Delete"], "access denied", "a SAS with d")
	if text := errs["Put"].Error(); strings.Contains(text, "sig=") || strings.Contains(text, query.Get("sig")) {
		t.Errorf("the SAS is in %q", text)
	}
}
