package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// requests is how many small files of one provider are read or written at once.
const requests = 16

// Options adjust a Mirror. The zero value suits reading.
type Options struct {
	// Settings are stored in the mirror by the first write; those left unset
	// keep their stored value.
	Settings Settings
	// SetsHosting makes an empty ArchiveBaseURL or PagesHost mean none.
	SetsHosting bool
	// Repair compares derived files by content instead of by size.
	Repair bool
	// Now is the clock; nil means time.Now.
	Now func() time.Time
}

// Mirror is the mirror in one store, for the length of one run. It is safe for
// concurrent use.
type Mirror struct {
	store     Store
	options   Options
	inherited Settings

	probe     sync.Once
	probeErr  error
	root      rootState
	folders   parallel.Memo[provider.Address, []string]
	rootBatch parallel.Batch[provider.Address]

	mu      sync.Mutex
	changes map[string]ChangeKind
	settled map[provider.Address]bool
}

// Open returns the mirror in a store. It reads nothing yet.
func Open(store Store, options Options) *Mirror {
	return &Mirror{store: store, options: options, changes: map[string]ChangeKind{}, settled: map[provider.Address]bool{}}
}

// Store returns the mirror's store, for reading.
func (m *Mirror) Store() Store { return m.store }

// Location names the mirror in messages.
func (m *Mirror) Location() string { return m.store.Info().Location }

// Close releases what the store holds.
func (m *Mirror) Close() error {
	if closer, ok := m.store.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// Now is the time as the mirror records it: UTC, in whole seconds.
func (m *Mirror) Now() time.Time {
	now := time.Now
	if m.options.Now != nil {
		now = m.options.Now
	}
	return now().UTC().Truncate(time.Second)
}

// ReadFile reads a file other than a zip.
func (m *Mirror) ReadFile(ctx context.Context, key string) ([]byte, ETag, error) {
	object, err := m.store.Get(ctx, key)
	if err != nil {
		return nil, "", err
	}
	defer object.Body.Close()
	var data bytes.Buffer
	if object.Size <= MaxDocumentSize {
		data.Grow(int(max(object.Size, 0)) + bytes.MinRead)
		if _, err := data.ReadFrom(io.LimitReader(object.Body, MaxDocumentSize+1)); err != nil {
			return nil, "", fmt.Errorf("reading %s: %w", key, err)
		}
	}
	if max(object.Size, int64(data.Len())) > MaxDocumentSize {
		return nil, "", fmt.Errorf("%s is larger than the limit of 32 MiB", key)
	}
	return data.Bytes(), object.ETag, nil
}

// snapshot is a small file as it was at one moment.
type snapshot struct {
	data   []byte
	etag   ETag
	exists bool
	// doubt is set for a file that may only be hidden.
	doubt error
}

func (m *Mirror) peek(ctx context.Context, key string) (snapshot, error) {
	data, etag, err := m.ReadFile(ctx, key)
	if errors.Is(err, ErrMaybeHidden) {
		return snapshot{doubt: err}, nil
	}
	if errors.Is(err, ErrNotFound) {
		return snapshot{}, nil
	}
	return snapshot{data: data, etag: etag, exists: true}, err
}

// swap replaces a small file if it is still as it was.
func (m *Mirror) swap(ctx context.Context, key string, was snapshot, data []byte) error {
	if was.exists && bytes.Equal(was.data, data) {
		return nil
	}
	return m.put(ctx, key, Bytes(data), Condition{Absent: !was.exists, Match: was.etag})
}

func (m *Mirror) put(ctx context.Context, key string, content Content, when Condition) error {
	if err := m.checkWritable(ctx); err != nil {
		return err
	}
	err := m.store.Put(ctx, key, content, when)
	if err == nil {
		m.noteWrite(key, when)
	}
	return err
}

// checkWritable makes sure, once, that the store enforces conditions.
func (m *Mirror) checkWritable(ctx context.Context) error {
	m.probe.Do(func() {
		if prober, ok := m.store.(Prober); ok {
			m.probeErr = prober.Probe(ctx)
		}
	})
	return m.probeErr
}

// retryConflicts repeats attempt for as long as other writers get in its way.
// Each conflict means that another writer made progress.
func retryConflicts(ctx context.Context, attempt func() error) error {
	const attempts = 100
	for i := range attempts {
		if err := attempt(); !errors.Is(err, ErrConflict) {
			return err
		}
		select {
		case <-time.After(rand.N(time.Duration(1+i*i) * time.Millisecond / 2)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return report.Errorf(report.Failure, "run again, with fewer runs at once on the same providers", "other writers got in the way %d times", attempts)
}

// ChangeKind says what happened to a file.
type ChangeKind string

// The kinds of change.
const (
	Created  ChangeKind = "created"
	Replaced ChangeKind = "replaced"
	Removed  ChangeKind = "removed"
)

// Change is a file that this run wrote or deleted.
type Change struct {
	Key  string
	Kind ChangeKind
}

func (m *Mirror) noteWrite(key string, when Condition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch was := m.changes[key]; {
	case was == "" && when.Absent:
		m.changes[key] = Created
	case was != Created:
		m.changes[key] = Replaced
	}
}

func (m *Mirror) touched(key string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changes[key] != ""
}

func (m *Mirror) delete(ctx context.Context, key string) error {
	err := m.store.Delete(ctx, key)
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.changes[key] = Removed
	}
	return err
}

// Changes returns what this run has written or deleted so far, sorted by key.
func (m *Mirror) Changes() []Change {
	m.mu.Lock()
	defer m.mu.Unlock()
	changes := make([]Change, 0, len(m.changes))
	for key, kind := range m.changes {
		changes = append(changes, Change{key, kind})
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Key, b.Key) })
	return changes
}
