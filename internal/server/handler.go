package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/site"
)

// HealthPath answers 200 while the mirror's store can be read.
const HealthPath = "/healthz"

type handler struct {
	store  mirror.Store
	log    *accessLog
	recent recent
}

// local is a store that is a folder on this machine.
type local interface{ Dir() string }

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	reply := &reply{ResponseWriter: w, status: http.StatusOK}
	reply.conn, _ = r.Context().Value(connKey{}).(*conn)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch err := h.answer(reply, r); {
	case errors.Is(err, mirror.ErrNotFound):
		refuse(reply, http.StatusNotFound)
	case err != nil:
		reply.err = err
		refuse(reply, http.StatusServiceUnavailable)
	}
	access := Access{
		Time: start.UTC(), Client: r.RemoteAddr, Method: r.Method, Path: r.URL.EscapedPath(),
		Status: reply.status, Bytes: reply.bytes, Seconds: time.Since(start).Seconds(), UserAgent: r.UserAgent(),
	}
	if reply.err != nil {
		access.Error = reply.err.Error()
	}
	h.log.add(access)
	if reply.err != nil && reply.status < http.StatusBadRequest {
		panic(http.ErrAbortHandler) // or a reply of unknown length would look whole
	}
}

func refuse(w http.ResponseWriter, status int) {
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, http.StatusText(status), status)
}

// answer replies, or returns why it has not.
func (h *handler) answer(w *reply, r *http.Request) error {
	ctx, key := r.Context(), strings.TrimPrefix(r.URL.Path, "/")
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		refuse(w, http.StatusMethodNotAllowed)
		return nil
	case r.URL.Path == HealthPath:
		if err := h.exists(ctx, mirror.RecordName); err != nil && !errors.Is(err, mirror.ErrNotFound) {
			return err
		}
		w.Header().Set("Cache-Control", "no-store")
		_, w.err = io.WriteString(w, "ok\n")
		return nil
	case key == "" || strings.HasSuffix(key, "/"):
		key += site.PageName
	case strings.Count(key, "/") == 2 && mirror.IsLayoutKey(key+"/"+site.PageName):
		// The page's links are relative to its folder.
		err := h.exists(ctx, key+"/"+site.PageName)
		if err == nil {
			w.Header().Set("Location", "./"+mirror.EscapePath(path.Base(key))+"/")
			w.WriteHeader(http.StatusMovedPermanently)
		}
		return err
	}
	f, err := h.openPublic(ctx, key)
	if err != nil {
		return err
	}
	defer f.Close()
	send(w, r, key, f)
	return nil
}

func send(w *reply, r *http.Request, key string, f *file) {
	headers := mirror.HeadersFor(key)
	w.Header().Set("Content-Type", headers.ContentType)
	w.Header().Set("Cache-Control", headers.CacheControl)
	if f.etag != "" {
		w.Header().Set("ETag", `"`+f.etag+`"`)
	}
	// Several ranges would each cost a request to the store, and no client asks for them.
	if strings.Contains(r.Header.Get("Range"), ",") {
		r.Header.Del("Range")
	}
	if f.size >= 0 {
		http.ServeContent(w, r, "", time.Time{}, f.ReadSeeker)
	} else if r.Method == http.MethodGet {
		_, _ = w.ReadFrom(f) // kept in w.err
	}
}

func (h *handler) open(ctx context.Context, key string) (*file, error) {
	folder, ok := h.store.(local)
	if !ok {
		return openInStore(ctx, h.store, key)
	}
	if doc := h.recent.get(folder.Dir(), key); doc != nil {
		return doc.open(), nil
	}
	return openInFolder(folder.Dir(), key, &h.recent)
}

func (h *handler) exists(ctx context.Context, key string) error {
	f, err := h.open(ctx, key)
	if err != nil {
		return err
	}
	return f.Close()
}

// openPublic opens a file only if it belongs to the mirror: it is named as the
// layout has it, or it is a zip that another tool's entry points at.
func (h *handler) openPublic(ctx context.Context, key string) (*file, error) {
	if mirror.IsLayoutKey(key) {
		return h.open(ctx, key)
	}
	a, _, inProvider := mirror.SplitKey(key)
	if !inProvider || !mirror.IsVisible(key) || !mirror.IsArchive(key) {
		return nil, mirror.ErrNotFound
	}
	if err := h.exists(ctx, key); err != nil {
		return nil, err
	}
	record, err := mirror.Open(h.store, mirror.Options{}).Read(ctx, a)
	if err != nil {
		return nil, err
	}
	for v, release := range record.Releases {
		for p, pkg := range release.Packages {
			if listed, _ := mirror.PackageKey(a, v, p, pkg); listed == key {
				return h.open(ctx, key)
			}
		}
	}
	return nil, mirror.ErrNotFound
}
