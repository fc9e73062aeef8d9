package gcs

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

func mock(t *testing.T, target config.Target, handler http.HandlerFunc) mirror.Store {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv("STORAGE_EMULATOR_HOST", server.URL)
	target.URL = "gs://bucket/pre"
	return open(t, target)
}

func refusal(status int, reason, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, `{"error": {"code": %d, "message": %q, "errors": [{"reason": %q}]}}`, status, message, reason)
	}
}

func TestUploadIsRetriedWholeWithItsChecksum(t *testing.T) {
	var sent []string
	store := mock(t, config.Target{KMSKey: "my-key", StorageClass: "NEARLINE"}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if sent = append(sent, r.URL.RawQuery+string(body)); len(sent) == 1 {
			refusal(429, "rateLimitExceeded", "one write a second")(w, r)
			return
		}
		_, _ = fmt.Fprint(w, `{"crc32c": "4waSgw=="}`)
	})
	content := mirror.Bytes([]byte("123456789")) // whose CRC32C is the standard's check value, E3069283
	if err := errors.Join(store.Put(t.Context(), "a.zip", content, mirror.Condition{Match: "7"}), store.Put(t.Context(), "a.json", content, mirror.Condition{})); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"crc32c":"4waSgw=="`, "123456789", "ifGenerationMatch=7", "kmsKeyName=my-key", `"storageClass":"NEARLINE"`, "uploadType=multipart"} {
		if !strings.Contains(sent[1], want) {
			t.Errorf("the retry lacks %s: %s", want, sent[1])
		}
	}
	if strings.Contains(sent[2], "NEARLINE") {
		t.Error("an index got the archives' storage class")
	}
}

func TestLargeUploadRefusedBeforeItsEnd(t *testing.T) {
	store := mock(t, config.Target{}, refusal(412, "conditionNotMet", "no"))
	if err := store.Put(t.Context(), "a.zip", mirror.Bytes(make([]byte, 16<<20)), mirror.Condition{Absent: true}); !errors.Is(err, mirror.ErrConflict) {
		t.Errorf("Put = %v", err)
	}
}

func TestReadNamesTheGenerationAndSurvivesItsReplacement(t *testing.T) {
	generation := 0
	store := mock(t, config.Target{}, func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Get("alt") != "media":
			generation++
			_, _ = fmt.Fprintf(w, `{"generation": "%d", "size": "3"}`, generation)
		case query.Get("generation") == "2":
			_, _ = fmt.Fprint(w, "new")
		default:
			refusal(404, "notFound", "No such object")(w, r)
		}
	})
	object, err := store.Get(t.Context(), "a.json")
	if err != nil {
		t.Fatal(err)
	}
	defer object.Body.Close()
	if data, err := io.ReadAll(object.Body); string(data) != "new" || object.ETag != "2" || err != nil {
		t.Errorf("read %q with ETag %q: %v", data, object.ETag, err)
	}
}

func TestRefusals(t *testing.T) {
	try := func(status int, reason, message string) map[string]error {
		return storetest.TryAll(t, mock(t, config.Target{}, refusal(status, reason, message)))
	}
	denied := try(403, "forbidden", "no")
	for method, permission := range map[string]string{"Get": "get", "Put": "create", "Delete": "delete", "List": "list"} {
		storetest.WantProblem(t, denied[method], "access denied", "storage.objects."+permission)
	}
	storetest.WantProblem(t, try(401, "authError", "Invalid Credentials")["Get"], "expired or were rejected", "log in again")
	storetest.WantProblem(t, try(412, "orgPolicyConstraintFailed", "violates constraint")["Put"], "violates constraint", "settings")
	if err := try(400, "invalid", "Provided CRC32C doesn't match calculated CRC32C")["Put"]; !report.IsAlarm(err) {
		t.Errorf("a CRC32C mismatch = %v", err)
	}
}

func TestCredentials(t *testing.T) {
	t.Setenv("STORAGE_EMULATOR_HOST", "")
	file := filepath.Join(t.TempDir(), "key.json")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	for _, err := range storetest.TryAll(t, open(t, config.Target{URL: "gs://bucket"})) {
		storetest.WantProblem(t, err, "no usable Google credentials", "GOOGLE_APPLICATION_CREDENTIALS")
	}

	granted := false
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/bucket":
			w.Header().Set("Seen", r.Header.Get("Authorization"))
		case granted:
			_, _ = fmt.Fprint(w, `{"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}`)
		default:
			http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		}
	}))
	defer tokens.Close()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	account, _ := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "mirror@example.com", "token_uri": tokens.URL,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	testenv.WriteFile(t, file, string(account))
	client := &http.Client{Transport: remote.NewTransport(nil)}
	if _, err := authorize(client); err != nil {
		t.Fatal(err)
	}
	send := func() (string, error) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, tokens.URL+"/bucket", nil)
		response, err := client.Do(request)
		if err != nil {
			return "", err
		}
		return response.Header.Get("Seen"), response.Body.Close()
	}
	_, err = send()
	storetest.WantProblem(t, new(Store).explain(t.Context(), nil, remote.Op{}, err), "gave no token", "log in again")
	granted = true
	if seen, err := send(); seen != "Bearer granted" {
		t.Errorf("sent %q: %v", seen, err)
	}
}

// withMedia serves an object's metadata, and leaves its bytes to media.
func withMedia(media http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("alt") == "media" {
			media(w, r)
			return
		}
		_, _ = fmt.Fprint(w, `{"generation": "1", "size": "300000"}`)
	}
}

func TestCutDownloadResumes(t *testing.T) {
	storetest.WantResumed(t, mock(t, config.Target{}, withMedia(storetest.CutsDownloads().ServeHTTP)))
}

func TestDownloadThatNeverMovesEnds(t *testing.T) {
	store := mock(t, config.Target{}, withMedia(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "300000") }))
	store.(*Store).patience = 50 * time.Millisecond
	object, err := store.Get(t.Context(), "a.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer object.Body.Close()
	_, err = io.ReadAll(object.Body)
	storetest.WantProblem(t, err, "makes no progress", "run again")
}
