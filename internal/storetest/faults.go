package storetest

import (
	"errors"
	"strings"
	"testing"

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
