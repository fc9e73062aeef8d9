package cloudfront

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/storetest"
)

type request struct {
	CallerReference string
	Quantity        int      `xml:"Paths>Quantity"`
	Paths           []string `xml:"Paths>Items>Path"`
}

type refusal struct {
	status int
	code   string
}

// mock gives the refusals in turn and then accepts, noting every request.
func mock(t *testing.T, refusals ...refusal) *[]request {
	var requests []request
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var got request
		if err := xml.NewDecoder(r.Body).Decode(&got); err != nil || got.Quantity != len(got.Paths) || r.URL.Path != "/2020-05-31/distribution/E123/invalidation" {
			t.Errorf("%s: %+v, %v", r.URL.Path, got, err)
		}
		if requests = append(requests, got); len(requests) <= len(refusals) {
			w.WriteHeader(refusals[len(requests)-1].status)
			_, _ = fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code></Error></ErrorResponse>", refusals[len(requests)-1].code)
			return
		}
		w.WriteHeader(http.StatusCreated)
		_, _ = fmt.Fprintf(w, "<Invalidation><Id>I%d</Id></Invalidation>", len(requests))
	}))
	t.Cleanup(server.Close)
	(&storetest.Server{Env: storetest.AWSEnv("http://127.0.0.1:1")}).Setenv(t)
	t.Setenv("AWS_ENDPOINT_URL_CLOUDFRONT", server.URL)
	return &requests
}

func target(url, path string) config.Target {
	return config.Target{URL: url, CloudFront: &config.CloudFront{DistributionID: "E123", Path: path}}
}

func manyKeys(providers, each int) []string {
	var keys []string
	for i := range providers * each {
		keys = append(keys, fmt.Sprintf("h/n/p%d/%03d.json", i%providers, i))
	}
	return keys
}

func TestPaths(t *testing.T) {
	for name, c := range map[string]struct {
		url, path  string
		keys, want []string
	}{
		"prefix":      {"s3://b/pre/fix/", "", []string{"b.json", "a.json", "b.json"}, []string{"/pre/fix/a.json", "/pre/fix/b.json"}},
		"bucket root": {"s3://b", "", []string{"a.json"}, []string{"/a.json"}},
		"origin path": {"s3://b/pre", "/", []string{"a.json"}, []string{"/a.json"}},
		"escaping":    {"s3://b/ü", "", []string{"h:8443/a[1]&b=%.json"}, []string{"/%C3%BC/h:8443/a%5B1%5D&b=%25.json"}},
		"plus":        {"s3://b", "", []string{"1+m.json", "1 m.json"}, []string{"/1%20m.json", "/1%2Bm.json", "/1+m.json"}},
		"page":        {"s3://b/p", "", []string{"index.html"}, []string{"/p/", "/p/index.html"}},
		"tilde":       {"s3://b/a~b", "", []string{"x.json", "y.json"}, []string{"/a*"}},
		"one large provider": {
			"s3://b/p", "", append(manyKeys(1, 400), "h/n/small/index.json", "mirrorform.json"),
			[]string{"/p/h/n/p0/*", "/p/h/n/small/index.json", "/p/mirrorform.json"},
		},
		"many providers": {"s3://b/p", "", manyKeys(100, 10), []string{"/p/*"}},
	} {
		t.Run(name, func(t *testing.T) {
			requests := mock(t)
			ids, err := Invalidate(t.Context(), target(c.url, c.path), c.keys)
			if err != nil || !slices.Equal(ids, []string{"I1"}) {
				t.Fatal(ids, err)
			}
			if diff := cmp.Diff(c.want, (*requests)[0].Paths); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestBatchesAndRetries(t *testing.T) {
	requests := mock(t, refusal{http.StatusBadRequest, "Throttling"})
	ids, err := Invalidate(t.Context(), target("s3://b", ""), manyKeys(2, 100))
	if err != nil || !slices.Equal(ids, []string{"I2", "I3"}) {
		t.Fatal(ids, err)
	}
	throttled, first, second := (*requests)[0], (*requests)[1], (*requests)[2]
	if first.Quantity != 150 || second.Quantity != 50 {
		t.Errorf("batches of %d and %d", first.Quantity, second.Quantity)
	}
	if throttled.CallerReference != first.CallerReference || first.CallerReference == second.CallerReference {
		t.Error("a retry must keep its reference, and a new batch must not")
	}
}

func TestFullQueueFallsBackToOneWildcard(t *testing.T) {
	requests := mock(t, refusal{http.StatusBadRequest, tooMany})
	ids, err := Invalidate(t.Context(), target("s3://b/p", ""), manyKeys(2, 100))
	if err != nil || len(ids) != 1 || !slices.Equal((*requests)[1].Paths, []string{"/p/*"}) {
		t.Fatal(ids, err, *requests)
	}
}

func TestNothingChanged(t *testing.T) {
	requests := mock(t)
	if ids, err := Invalidate(t.Context(), target("s3://b", ""), nil); ids != nil || err != nil || len(*requests) > 0 {
		t.Fatal(ids, err, *requests)
	}
}

func TestErrors(t *testing.T) {
	mock(t, refusal{403, "AccessDenied"}, refusal{404, "NoSuchDistribution"})
	for _, c := range [][3]string{
		{"s3://b", "access denied", "cloudfront:CreateInvalidation"},
		{"s3://b", "no such distribution", "distribution_id"},
		{"sftp://host/srv", "which CloudFront paths", "`path`"},
	} {
		_, err := Invalidate(t.Context(), target(c[0], ""), []string{"a.json"})
		storetest.WantProblem(t, err, c[1], c[2])
	}
}
