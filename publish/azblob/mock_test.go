package azblob

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

func mock(t *testing.T, handler http.HandlerFunc) *Store {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	useAccount(t, server.URL, "SAS_TOKEN", "sv=1&sig=hunter2")
	return open(t, "azblob://$web")
}

func TestListFollowsShortPagesAndDropsFolderBlobs(t *testing.T) {
	pages := map[string]string{
		"":  `<Blobs><Blob><Name>a</Name><Properties><ResourceType>directory</ResourceType></Properties></Blob></Blobs><NextMarker>2</NextMarker>`,
		"2": `<Blobs/><NextMarker>3</NextMarker>`,
		"3": `<Blobs><Blob><Name>a/x</Name><Properties><Content-Length>5</Content-Length></Properties></Blob></Blobs><NextMarker/>`,
	}
	store := mock(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "<EnumerationResults>", pages[r.URL.Query().Get("marker")], "</EnumerationResults>")
	})
	for _, depth := range []mirror.Depth{mirror.Children, mirror.Descendants} {
		if got, err := store.List(t.Context(), "", depth); err != nil || len(got) != 1 || got[0] != (mirror.Entry{Key: "a/x", Size: 5}) {
			t.Errorf("List = %v, %v", got, err)
		}
	}
}

func TestUploadIsRetriedWithItsChecksum(t *testing.T) {
	var sent []string
	store := mock(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if sent = append(sent, string(body)+" "+r.Header.Get("Content-MD5")); len(sent) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("X-Ms-Error-Code", "Md5Mismatch")
		w.WriteHeader(http.StatusBadRequest)
	})
	err := store.Put(t.Context(), "a", mirror.Bytes([]byte("abc")), mirror.Condition{})
	if !report.IsAlarm(err) || len(sent) != 2 || sent[1] != "abc kAFQmDzST7DWlj99KOF/cg==" { // RFC 1321's example
		t.Errorf("sent %q: %v", sent, err)
	}
}

func TestCutDownloadResumes(t *testing.T) {
	storetest.WantResumed(t, mock(t, storetest.CutsDownloads().ServeHTTP))
}

func TestErrorsHoldNoSecret(t *testing.T) {
	store := mock(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Ms-Error-Code", "AuthenticationFailed")
		http.Error(w, r.URL.String(), http.StatusForbidden)
	})
	errs := storetest.TryAll(t, store)
	storetest.WantProblem(t, errs["Get"], "expired or were rejected", "renew")
	errs["network"] = store.explain(t.Context(), remote.Op{}, fmt.Errorf("sending: %w", &url.Error{URL: store.client.URL(), Err: io.EOF}))
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "AccountName=a;AccountKey=hunter2!")
	_, errs["Open"] = Open(config.Target{URL: "azblob://c"}, nil)
	for name, err := range errs {
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s = %v", name, err)
		}
	}
}
