package server

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// Bounds on recent.
const (
	recentBytes = 8 << 20
	recentFor   = time.Second
)

// recent keeps a folder's small documents for a moment, since opening one
// safely costs a system call for each folder on its way. A document is used
// again only while its name still leads to the very file that was opened.
type recent struct {
	mu        sync.Mutex
	documents map[string]*document
	bytes     int
	since     time.Time
}

type document struct {
	data []byte
	etag string
	info fs.FileInfo
}

// get returns nil unless the document at key is kept and unchanged.
func (r *recent) get(dir, key string) *document {
	r.mu.Lock()
	if time.Since(r.since) > recentFor {
		r.documents, r.bytes, r.since = map[string]*document{}, 0, time.Now()
	}
	doc := r.documents[key]
	r.mu.Unlock()
	if doc == nil {
		return nil
	}
	info, err := os.Stat(dir + string(filepath.Separator) + key)
	if err != nil || !os.SameFile(info, doc.info) || info.Size() != doc.info.Size() || !info.ModTime().Equal(doc.info.ModTime()) {
		return nil
	}
	return doc
}

// put follows a get that found nothing.
func (r *recent) put(key string, doc *document) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The charge for an entry bounds their number too.
	if r.bytes += len(doc.data) + 1<<10; r.bytes <= recentBytes {
		r.documents[key] = doc
	}
}
