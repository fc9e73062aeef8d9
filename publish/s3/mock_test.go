package s3

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

// mock opens s3://bucket/pre on a handler over HTTPS, with no region set.
func mock(t *testing.T, target config.Target, handler http.HandlerFunc, env ...string) *Store {
	t.Helper()
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	env = append([]string{"AWS_REGION=", "AWS_DEFAULT_REGION=", "AWS_CA_BUNDLE="}, env...)
	(&storetest.Server{Env: append(storetest.AWSEnv(server.URL), env...)}).Setenv(t)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	target.URL = "s3://bucket/pre"
	store, err := Open(t.Context(), target, roots)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>no</Message></Error>", code)
}

func always(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { refuse(w, status, code) }
}

type countingReader struct {
	io.ReaderAt
	read atomic.Int64
}

func (c *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.ReaderAt.ReadAt(p, offset)
	c.read.Add(int64(n))
	return n, err
}

func TestPayloadIsSignedAndReadOnce(t *testing.T) {
	data := []byte(storetest.Noise(1, 3<<20))
	store := mock(t, config.Target{}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("X-Amz-Content-Sha256") != fmt.Sprintf("%x", sha256.Sum256(body)) || r.Header.Get("Content-Encoding") != "" ||
			!strings.Contains(r.Header.Get("Authorization"), "x-amz-content-sha256") || strings.Contains(fmt.Sprint(r.Header), "Checksum") {
			t.Errorf("headers: %v", r.Header)
		}
	})
	store.checksDigest.Store(true)
	content := mirror.Bytes(data)
	counter := &countingReader{ReaderAt: content.Data}
	content.Data = counter
	if err := store.Put(t.Context(), "a.zip", content, mirror.Condition{Absent: true}); err != nil || counter.read.Load() > content.Size+1 {
		t.Errorf("read %d bytes of %d: %v", counter.read.Load(), content.Size, err)
	}
}

func TestPassingFaultsAreRetried(t *testing.T) {
	for code, status := range map[string]int{"ConditionalRequestConflict": 409, "SlowDown": 503, "TooManyRequests": 429, "InternalError": 500} {
		var bodies []string
		store := mock(t, config.Target{}, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if bodies = append(bodies, string(body)); len(bodies) == 1 {
				refuse(w, status, code)
			}
		})
		if err := store.Put(t.Context(), "a", mirror.Bytes([]byte("x")), mirror.Condition{Absent: true}); err != nil || fmt.Sprint(bodies) != "[x x]" {
			t.Errorf("%s: sent %q, %v", code, bodies, err)
		}
	}
}

func TestCutDownloadResumes(t *testing.T) {
	storetest.WantResumed(t, mock(t, config.Target{}, storetest.CutsDownloads().ServeHTTP))
}

func TestRegion(t *testing.T) {
	for status, code := range map[int]string{301: "PermanentRedirect", 400: "AuthorizationHeaderMalformed"} {
		misses := 0
		inIreland := func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); string(body) != "x" || !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/") {
				misses++
				w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
				refuse(w, status, code)
			}
		}
		put := func(store *Store) error {
			return store.Put(t.Context(), "a", mirror.Bytes([]byte("x")), mirror.Condition{})
		}
		store := mock(t, config.Target{}, inIreland)
		if err := errors.Join(put(store), put(store)); err != nil || misses != 1 {
			t.Errorf("%s: %d requests to the wrong region, %v", code, misses, err)
		}
		storetest.WantProblem(t, put(mock(t, config.Target{Region: "us-west-2"}, inIreland)), "in eu-west-1, not us-west-2", "region: eu-west-1")
	}
}

func TestDeniedNamesThePermission(t *testing.T) {
	errs := storetest.TryAll(t, mock(t, config.Target{KMSKey: "alias/mirror"}, always(403, "AccessDenied")))
	for method, remedy := range map[string]string{
		"Get": "s3:GetObject on arn:aws:s3:::bucket/pre/* and s3:ListBucket", "Put": "kms:GenerateDataKey on alias/mirror",
		"Delete": "s3:DeleteObject on arn:aws:s3:::bucket/pre/*", "List": "s3:ListBucket on arn:aws:s3:::bucket;",
	} {
		storetest.WantProblem(t, errs[method], "access denied", remedy)
	}
}

func TestCredentialFaults(t *testing.T) {
	get := func(handler http.HandlerFunc, env ...string) error {
		_, err := mock(t, config.Target{}, handler, env...).Get(t.Context(), "a")
		return err
	}
	storetest.WantProblem(t, get(always(400, "ExpiredToken"), "AWS_MAX_ATTEMPTS=1"), "have expired", "log in again")
	storetest.WantProblem(t, get(always(403, "InvalidAccessKeyId")), "were rejected", "AWS_ACCESS_KEY_ID")
	none := []string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI="}
	storetest.WantProblem(t, get(always(500, ""), none...), "no usable AWS credentials", "AWS_PROFILE")
	profile := testenv.WriteFile(t, filepath.Join(t.TempDir(), "config"), "[default]\ncredential_process = echo hunter2\n")
	err := get(always(500, ""), append(none, "AWS_CONFIG_FILE="+profile)...)
	if storetest.WantProblem(t, err, "credential_process", "by hand"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the process's output is in %q", err)
	}
}

func TestNotFoundFromSomethingElseIsNotAbsence(t *testing.T) {
	if _, err := mock(t, config.Target{}, http.NotFound).Get(t.Context(), "a"); err == nil || errors.Is(err, mirror.ErrNotFound) {
		t.Errorf("Get = %v", err)
	}
}

func TestListingThatCannotContinueFails(t *testing.T) {
	_, err := mock(t, config.Target{}, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>")
	}).List(t.Context(), "", mirror.Descendants)
	storetest.WantProblem(t, err, "cut the listing short", "ListObjectsV2")
}

// lax is a store that checks no digest, and ignores or refuses conditions.
func lax(refuses bool) http.HandlerFunc {
	var objects sync.Map
	return func(w http.ResponseWriter, r *http.Request) {
		stored, exists := objects.Load(r.URL.Path)
		switch {
		case r.Method == http.MethodPut && refuses && r.Header.Get("If-Match")+r.Header.Get("If-None-Match") != "":
			refuse(w, http.StatusNotImplemented, "NotImplemented")
		case r.Method == http.MethodPut:
			body, _ := io.ReadAll(r.Body)
			objects.Store(r.URL.Path, body)
		case r.Method == http.MethodDelete:
			objects.Delete(r.URL.Path)
		case exists:
			w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(stored.([]byte))))
			_, _ = w.Write(stored.([]byte))
		default:
			refuse(w, http.StatusNotFound, "NoSuchKey")
		}
	}
}

func TestStoresWithoutConditions(t *testing.T) {
	for _, refuses := range []bool{false, true} {
		storetest.WantProblem(t, mock(t, config.Target{}, lax(refuses)).Probe(t.Context()), "does not enforce conditional writes", "single_writer: true")

		store := storetest.Ready(t, mock(t, config.Target{SingleWriter: true}, lax(refuses)), nil)
		content, absent := mirror.Bytes([]byte("x")), mirror.Condition{Absent: true}
		if first, second := store.Put(t.Context(), "a", content, absent), store.Put(t.Context(), "a", content, absent); first != nil || !errors.Is(second, mirror.ErrConflict) {
			t.Errorf("two creates = %v, %v", first, second)
		}
		content.Digest[0]++
		if err := store.Put(t.Context(), "b", content, absent); !report.IsAlarm(err) {
			t.Errorf("a wrong digest = %v", err)
		}
	}
}

func TestAmazonAnswersASwapOfAMissingObjectWithNotFound(t *testing.T) {
	store := mock(t, config.Target{}, always(404, "NoSuchKey"))
	store.guard.Trust(remote.Full)
	if err := storetest.Ready(t, store, nil).Put(t.Context(), "a", mirror.Bytes([]byte("x")), mirror.Condition{Match: `"1"`}); !errors.Is(err, mirror.ErrConflict) {
		t.Errorf("Put = %v", err)
	}
}

func TestIsAWS(t *testing.T) {
	for endpoint, want := range map[string]bool{
		"https://s3.amazonaws.com": true, "https://s3-fips.us-east-1.amazonaws.com": true, "https://s3.cn-north-1.amazonaws.com.cn": true,
		"https://bucket.vpce-1.s3.us-east-1.vpce.amazonaws.com": true, "https://s3-minio-1.us-east-1.elb.amazonaws.com": false,
		"https://id.r2.cloudflarestorage.com": false, "https://s3.us-west-004.backblazeb2.com": false,
	} {
		if isAWS(&endpoint) != want {
			t.Errorf("isAWS(%s) is not %t", endpoint, want)
		}
	}
}
