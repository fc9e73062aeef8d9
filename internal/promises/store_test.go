package promises

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/storetest"
)

// bucket is an object store in memory. Its ETags depend on content alone, as
// S3's do, which is the hard case for compare-and-swap.
type bucket struct {
	mu    sync.Mutex
	files map[string][]byte
	// after, if set, sees the files after each change, before anyone else can.
	after func(files map[string][]byte)
}

func newBucket() *bucket { return &bucket{files: map[string][]byte{}} }

func TestBucketIsAStore(t *testing.T) {
	t.Parallel()
	storetest.Run(t, storetest.Subject{New: func(*testing.T) storetest.Opener {
		b := newBucket()
		return func() mirror.Store { return b }
	}})
}

func (b *bucket) Info() mirror.Info { return mirror.Info{Location: "bucket"} }

func (b *bucket) snapshot() map[string][]byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.files)
}

func (b *bucket) Get(ctx context.Context, key string) (*mirror.Object, error) {
	if err := errors.Join(ctx.Err(), mirror.CheckKey(key)); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	data, ok := b.files[key]
	if !ok {
		return nil, mirror.ErrNotFound
	}
	object := mirror.ObjectOf(data)
	object.Body = io.NopCloser(object.Body) // a stream, as from a network
	return object, nil
}

func (b *bucket) Put(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error {
	data, err := io.ReadAll(content.Reader())
	if err = errors.Join(err, ctx.Err(), mirror.CheckKey(key)); err != nil {
		return err
	}
	if hashing.Sum(data) != content.Digest || int64(len(data)) != content.Size {
		return errors.New("bad digest")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	old, exists := b.files[key]
	if when.Absent && exists || when.Match != "" && (!exists || mirror.ObjectOf(old).ETag != when.Match) {
		return mirror.ErrConflict
	}
	b.files[key] = data
	if b.after != nil {
		b.after(b.files)
	}
	return nil
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	if err := errors.Join(ctx.Err(), mirror.CheckKey(key)); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.files, key)
	if b.after != nil {
		b.after(b.files)
	}
	return nil
}

func (b *bucket) List(ctx context.Context, dir string, depth mirror.Depth) ([]mirror.Entry, error) {
	if err := mirror.CheckKey(dir); err != nil && dir != "" {
		return nil, err
	}
	prefix := strings.TrimPrefix(dir+"/", "/")
	found := map[string]mirror.Entry{}
	for key, data := range b.snapshot() {
		rest, inside := strings.CutPrefix(key, prefix)
		if child, _, deeper := strings.Cut(rest, "/"); inside && deeper && depth == mirror.Children {
			found[child] = mirror.Entry{Key: prefix + child, IsDir: true}
		} else if inside {
			found[rest] = mirror.Entry{Key: key, Size: int64(len(data))}
		}
	}
	return slices.Collect(maps.Values(found)), ctx.Err()
}

// op is one operation on a store.
type op struct{ verb, key string }

func (o op) writes() bool { return o.verb != "get" && o.verb != "list" }

// hook stands between a run and its store. It calls do, or does not.
type hook func(o op, do func() error) error

var errInjected = errors.New("injected fault")

// hooked passes every operation through a hook.
type hooked struct {
	mirror.Store
	hook hook
}

// withHook keeps the store's ability to stage.
func withHook(store mirror.Store, h hook) mirror.Store {
	if h == nil {
		return store
	}
	if stager, ok := store.(mirror.Stager); ok {
		return hookedStager{hooked{store, h}, stager}
	}
	return hooked{store, h}
}

func (h hooked) Get(ctx context.Context, key string) (object *mirror.Object, err error) {
	err = h.hook(op{"get", key}, func() error {
		object, err = h.Store.Get(ctx, key)
		return err
	})
	if err != nil && object != nil {
		_ = object.Body.Close()
	}
	return object, err
}

func (h hooked) Put(ctx context.Context, key string, content mirror.Content, when mirror.Condition) error {
	return h.hook(op{"put", key}, func() error { return h.Store.Put(ctx, key, content, when) })
}

func (h hooked) Delete(ctx context.Context, key string) error {
	return h.hook(op{"delete", key}, func() error { return h.Store.Delete(ctx, key) })
}

func (h hooked) List(ctx context.Context, dir string, depth mirror.Depth) (entries []mirror.Entry, err error) {
	err = h.hook(op{"list", dir}, func() error {
		entries, err = h.Store.List(ctx, dir, depth)
		return err
	})
	return entries, err
}

type hookedStager struct {
	hooked
	stager mirror.Stager
}

func (h hookedStager) ScratchDir() (string, error) { return h.stager.ScratchDir() }

func (h hookedStager) Stage(ctx context.Context, key string, content mirror.Content, when mirror.Condition) (file mirror.Staged, err error) {
	err = h.hook(op{"stage", key}, func() error {
		file, err = h.stager.Stage(ctx, key, content, when)
		return err
	})
	return file, err
}

func (h hookedStager) Reveal(ctx context.Context, files []mirror.Staged) error {
	return h.hook(op{"reveal", fmt.Sprint(len(files))}, func() error { return h.stager.Reveal(ctx, files) })
}

// unlistable is a host that cannot list.
type unlistable struct{ mirror.Store }

func (unlistable) List(context.Context, string, mirror.Depth) ([]mirror.Entry, error) {
	return nil, mirror.ErrCannotList
}

// counter is a hook that counts.
type counter struct {
	mu  sync.Mutex
	ops []op
}

func (c *counter) hook(o op, do func() error) error {
	c.mu.Lock()
	c.ops = append(c.ops, o)
	c.mu.Unlock()
	return do()
}

func (c *counter) writes() []op {
	return slices.DeleteFunc(slices.Clone(c.ops), func(o op) bool { return !o.writes() })
}
