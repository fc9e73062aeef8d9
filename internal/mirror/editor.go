package mirror

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Editor changes one provider of a mirror. It is safe for concurrent use:
// changes that wait together share one swap of the record.
type Editor struct {
	m       *Mirror
	address provider.Address

	// These describe the provider when it was loaded, and do not change.
	view     *Record
	index    snapshot
	sizes    map[string]int64 // nil if the store cannot list
	settings Settings

	// The rest belongs to the batch that is running.
	batch   parallel.Batch[*change]
	record  *Record
	file    snapshot
	foreign foreign
	// derived holds, for each release whose derived files are known to be
	// right, the stamp that they were made from.
	derived map[provider.Version]stamp
	// clean is set while no derived file is known to need work.
	clean bool
}

// change is one edit of the record. It may be applied several times, to ever
// newer records, so it is idempotent; when it fails it has changed nothing.
type change struct {
	apply func(*Record) error
	// visible is set when the derived files must follow.
	visible bool
	err     error
}

// Edit loads a provider: its record, its index and a listing of its folder. It
// writes nothing, and fails if the record cannot be trusted to be understood.
func (m *Mirror) Edit(ctx context.Context, a provider.Address) (*Editor, error) {
	e := &Editor{m: m, address: a}
	err := parallel.All(
		func() error { return e.load(ctx) },
		func() error { return e.list(ctx) },
		func() (err error) {
			e.settings, err = m.Settings(ctx)
			return err
		},
	)
	if err != nil {
		return nil, err
	}
	// A root file that was lost must not empty a registry that clients are pointed at.
	if _, exists, _ := e.listed(Key(a, VersionsName)); exists && e.settings.RegistryProtocol == nil {
		e.settings.RegistryProtocol = new(true)
	}
	e.survey()
	return e, nil
}

func (e *Editor) load(ctx context.Context) error {
	indexKey := Key(e.address, IndexName)
	err := parallel.All(
		func() error { return e.reread(ctx) },
		func() (err error) {
			e.index, err = e.m.peek(ctx, indexKey)
			return err
		},
	)
	if err == nil && e.file.doubt != nil {
		if _, revision, _ := ClientIndex(e.index.data); revision != "" {
			err = report.Errorf(report.Failure, "let the host serve "+RecordName, "its index is one of ours, but its record cannot be had: %v", e.file.doubt)
		}
	}
	if err == nil {
		e.foreign, err = e.findForeign(ctx, map[string]snapshot{indexKey: e.index})
	}
	if err == nil && len(e.foreign) > 0 {
		// The index may have been read later than the record, and be ours.
		err = e.reread(ctx)
	}
	if err != nil {
		return err
	}
	e.view = e.record.clone()
	e.foreign.mergeInto(e.view, e.m)
	return nil
}

func (e *Editor) list(ctx context.Context) error {
	entries, err := e.m.store.List(ctx, e.address.String(), Descendants)
	if errors.Is(err, ErrCannotList) {
		return nil
	}
	e.sizes = make(map[string]int64, len(entries))
	for _, entry := range entries {
		e.sizes[entry.Key] = entry.Size
	}
	return err
}

// listed returns the size that a file had in the listing; known is false if the
// listing does not cover it.
func (e *Editor) listed(key string) (size int64, exists, known bool) {
	size, exists = e.sizes[key]
	return size, exists, exists || e.sizes != nil && strings.HasPrefix(key, e.address.String()+"/")
}

// Record returns the provider as it was loaded, with what is still to be adopted.
func (e *Editor) Record() *Record { return e.view }

// Mirror returns the mirror that the provider is in.
func (e *Editor) Mirror() *Mirror { return e.m }

// Settings returns the settings of this run.
func (e *Editor) Settings() Settings { return e.settings }

// HoldsArchives reports whether zips belong in this store, and not at an archive_base_url.
func (e *Editor) HoldsArchives() bool { return e.settings.ArchiveBaseURL == "" }

// reread fetches the record, parsing it only if it changed.
func (e *Editor) reread(ctx context.Context) error {
	file, err := e.m.peek(ctx, Key(e.address, RecordName))
	if err != nil {
		return err
	}
	record := e.record
	switch {
	case record != nil && file.exists == e.file.exists && bytes.Equal(file.data, e.file.data):
	case file.exists:
		if record, err = DecodeRecord(e.address, file.data); err != nil {
			return err
		}
	default:
		record = NewRecord(e.address)
	}
	if e.record != nil && record.Sweeps != e.record.Sweeps {
		// Another run has deleted files, so what was seen of them no longer holds.
		e.foreign, e.derived = nil, nil
	}
	e.record, e.file = record, file
	return nil
}

// Lags reports whether the provider has a record and derived files that lag it.
// Call it before any change.
func (e *Editor) Lags() bool { return e.file.exists && !e.clean }

// Adopts reports whether the provider has entries of another tool that the record lacks.
// Call it before any change.
func (e *Editor) Adopts() bool { return len(e.foreign) > 0 }

// Settle records what another tool has added and repairs derived files that lag
// the record. If there is nothing to do it makes no request.
func (e *Editor) Settle(ctx context.Context) error {
	e.m.mu.Lock()
	e.m.settled[e.address] = true
	e.m.mu.Unlock()
	return e.submit(ctx, &change{visible: true})
}

func (e *Editor) submit(ctx context.Context, c *change) error {
	err := e.batch.Submit(c, func(changes []*change) error { return e.flush(ctx, changes) })
	return cmp.Or(c.err, err)
}

// flush is the commit procedure: the root list, the record, the derived files.
func (e *Editor) flush(ctx context.Context, changes []*change) error {
	edits, visible := len(e.foreign) > 0, false
	for _, c := range changes {
		edits, visible = edits || c.apply != nil, visible || c.visible
		e.clean = e.clean && (c.apply == nil || !c.visible)
	}
	if !edits && !e.file.exists {
		return nil
	}
	if err := e.m.enter(ctx, e.address); err != nil {
		return err
	}
	if edits {
		if err := retryConflicts(ctx, func() error { return e.swapRecord(ctx, changes) }); err != nil {
			return err
		}
	}
	if !visible || e.clean {
		return nil
	}
	err := e.derive(ctx)
	e.clean = err == nil
	return err
}

// swapRecord applies changes to the newest record. Its swap is the commit point.
func (e *Editor) swapRecord(ctx context.Context, changes []*change) error {
	if err := e.reread(ctx); err != nil {
		return err
	}
	next := e.record.clone()
	e.foreign.mergeInto(next, e.m)
	for _, c := range changes {
		if c.apply != nil {
			c.err = c.apply(next)
		}
	}
	if !e.file.exists && len(next.Releases)+len(next.Pending) == 0 {
		return nil
	}
	data, err := next.Encode()
	if err != nil {
		return err
	}
	if err := e.m.swap(ctx, Key(e.address, RecordName), e.file, data); err != nil {
		return err
	}
	e.foreign, e.record, e.file = nil, next, snapshot{data: data, exists: true}
	return nil
}
