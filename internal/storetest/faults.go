package storetest

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
)

// TryAll makes each of the four operations once, and returns their errors by method name.
func TryAll(t testing.TB, store mirror.Store) map[string]error {
	errs := map[string]error{}
	_, errs["Get"] = store.Get(t.Context(), "a/index.json")
	errs["Put"] = store.Put(t.Context(), "a/index.json", mirror.Bytes([]byte("{}")), absent)
	errs["Delete"] = store.Delete(t.Context(), "a/index.json")
	_, errs["List"] = store.List(t.Context(), "a", mirror.Children)
	return errs
}

// WantProblem checks that err is a report.Problem that names a cause and a remedy.
func WantProblem(t testing.TB, err error, cause, remedy string) {
	t.Helper()
	problem, ok := errors.AsType[*report.Problem](err)
	if !ok {
		t.Errorf("got %v, want a problem about %q", err, cause)
	} else if !strings.Contains(problem.Message, cause) || !strings.Contains(problem.Remedy, remedy) {
		t.Errorf("got %q with the remedy %q, want %q and %q", problem.Message, problem.Remedy, cause, remedy)
	}
}

const cutSize = 300_000

// CutsDownloads answers every request with one archive, honouring Range but
// breaking the connection after a third of it.
func CutsDownloads() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Range", cmp.Or(r.Header.Get("Range"), r.Header.Get("X-Ms-Range")))
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(&cutter{w, cutSize/3 + 1}, r, "a.zip", time.Time{}, strings.NewReader(Noise(7, cutSize)))
	})
}

type cutter struct {
	http.ResponseWriter
	left int
}

func (c *cutter) Write(p []byte) (int, error) {
	n, err := c.ResponseWriter.Write(p[:min(len(p), c.left)])
	if c.left -= n; c.left == 0 {
		return n, io.ErrShortWrite
	}
	return n, err
}

// WantResumed checks that store reads the whole archive of CutsDownloads.
func WantResumed(t *testing.T, store mirror.Store) {
	t.Helper()
	(&harness{T: t, store: store}).want("a.zip", Noise(7, cutSize))
}
