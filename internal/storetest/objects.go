package storetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mirrorform/mirrorform/internal/mirror"
)

// large is past the sizes at which SDKs change how they send a body.
const large = 3<<20 + 17

// Noise returns size bytes that depend only on seed.
func Noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return string(data)
}

func testRoundTrip(h *harness) {
	for key, text := range map[string]string{"top.json": "{}", "a/b/c/empty.json": "", "a/b/c/empty.zip": "", "a/b/c/large.zip": Noise(1, large)} {
		h.put(key, text, always)
		h.want(key, text)
		h.put(key, "replaced", always)
		h.want(key, "replaced")
	}
	if h.store.Info().Location == "" {
		h.Error("Info has no Location")
	}
}

func testOddKeys(h *harness) {
	dirs := []string{"plus+dir", "plus dir", "plus%2Bdir", "bücher.例え", "a&b=c#d"}
	if !h.subject.HidesDotFiles {
		dirs = append(dirs, ".well-known")
	}
	if runtime.GOOS != "windows" {
		dirs = append(dirs, "localhost:8443", "what?")
	}
	var files, folders []mirror.Entry
	for _, dir := range dirs {
		key := dir + "/1.0.0+" + dir + ".json"
		h.put(key, key, absent)
		files, folders = append(files, file(key, len(key))), append(folders, folder(dir))
	}
	h.wantList("", mirror.Descendants, files...)
	h.wantList("", mirror.Children, folders...)
	for i, f := range files {
		h.wantList(dirs[i], mirror.Children, f)
		h.put(f.Key, "swapped", mirror.Condition{Match: h.want(f.Key, f.Key)})
		if err := h.store.Delete(h.Context(), f.Key); err != nil {
			h.Fatal(err)
		}
		h.wantMissing(f.Key)
	}
}

func testMissing(h *harness) {
	h.wantMissing("index.json")
	h.wantMissing("no/such/folder/index.json")
	h.wantList("", mirror.Children)
	h.wantList("", mirror.Descendants)
	h.put("a/present.json", "x", always)
	h.wantMissing("a/present")
	h.wantList("no/such", mirror.Children)
	h.wantList("no/such", mirror.Descendants)
}

func testDelete(h *harness) {
	h.put("a/x.zip", "x", always)
	h.put("a/x.zip.sig", "y", always)
	for _, key := range []string{"a/x.zip", "a/x.zip", "never/there.zip"} {
		if err := h.store.Delete(h.Context(), key); err != nil {
			h.Fatalf("Delete(%q): %v", key, err)
		}
		h.wantMissing(key)
	}
	h.wantList("", mirror.Descendants, file("a/x.zip.sig", 1))
	h.put("a/x.zip", "again", absent)
}

func testInvalidKeys(h *harness) {
	h.put("a/b", "kept", always)
	for _, key := range []string{"", "/a/b", "a/b/", "a//b", "./a/b", "a/./b", "a/../a/b", "../outside", "..", "bad\xff"} {
		if _, err := h.store.Get(h.Context(), key); err == nil || errors.Is(err, mirror.ErrNotFound) {
			h.Errorf("Get(%q) = %v, want a refusal", key, err)
		}
		if h.try(key, "x", always) == nil {
			h.Errorf("Put(%q) succeeded", key)
		}
		if h.store.Delete(h.Context(), key) == nil {
			h.Errorf("Delete(%q) succeeded", key)
		}
		if _, err := h.store.List(h.Context(), key, mirror.Descendants); err == nil && key != "" {
			h.Errorf("List(%q) succeeded", key)
		}
	}
	h.want("a/b", "kept")
	h.wantList("", mirror.Descendants, file("a/b", 4))
}

func testWrongContent(h *harness) {
	h.put("old.zip", "old", always)
	for _, size := range []int{0, 10, large} {
		good := mirror.Bytes([]byte(Noise(2, size)))
		wrongDigest, short, cut := good, good, good
		wrongDigest.Digest[0]++
		short.Size++
		cut.Size /= 2
		for name, content := range map[string]mirror.Content{"a wrong digest": wrongDigest, "a short body": short, "too small a size": cut} {
			if content == good {
				continue
			}
			for _, key := range []string{"new.zip", "old.zip"} {
				if err := h.store.Put(h.Context(), key, content, always); err == nil || errors.Is(err, mirror.ErrConflict) {
					h.Fatalf("Put(%q) of %d bytes with %s = %v", key, size, name, err)
				}
			}
			h.wantMissing("new.zip")
			h.want("old.zip", "old")
		}
	}
	h.wantList("", mirror.Descendants, file("old.zip", 3))
}

func testCancelled(h *harness) {
	h.put("a.json", "old", always)
	ctx, cancel := context.WithCancel(h.Context())
	cancel()
	errs := map[string]error{"Put": h.store.Put(ctx, "a.json", mirror.Bytes([]byte("new")), always), "Delete": h.store.Delete(ctx, "a.json")}
	_, errs["Get"] = h.store.Get(ctx, "a.json")
	if !h.subject.CannotList {
		_, errs["List"] = h.store.List(ctx, "", mirror.Descendants)
	}
	for name, err := range errs {
		if !errors.Is(err, context.Canceled) {
			h.Errorf("%s = %v, want context.Canceled", name, err)
		}
	}
	h.want("a.json", "old")
}

// tripwire cancels a Put that reads the second quarter of its content.
type tripwire struct {
	io.ReaderAt
	cancel func()
}

func (w tripwire) ReadAt(p []byte, offset int64) (int, error) {
	if offset < large/2 && offset+int64(len(p)) > large/4 {
		w.cancel()
		return 0, context.Canceled
	}
	return w.ReaderAt.ReadAt(p, offset)
}

func testCancelledMidway(h *harness) {
	ctx, cancel := context.WithCancel(h.Context())
	defer cancel()
	content := mirror.Bytes([]byte(Noise(3, large)))
	content.Data = tripwire{content.Data, cancel}
	if err := h.store.Put(ctx, "a/x.zip", content, absent); !errors.Is(err, context.Canceled) {
		h.Fatalf("Put = %v, want context.Canceled", err)
	}
	h.wantMissing("a/x.zip")
	h.wantList("", mirror.Descendants)
	h.put("a/x.zip", "whole", absent)
}

func testAtomic(h *harness) {
	texts := []string{strings.Repeat("a", 300_000), strings.Repeat("b", 200_000)}
	h.put("a.json", texts[0], always)
	done := make(chan error, 1)
	go func() {
		var err error
		for i := 1; i <= 6 && err == nil; i++ {
			err = h.try("a.json", texts[i%2], always)
		}
		done <- err
	}()
	for len(done) == 0 {
		if got, _ := h.get("a.json"); got != texts[0] && got != texts[1] {
			h.Errorf("read %d bytes that nobody wrote", len(got))
		}
	}
	if err := <-done; err != nil {
		h.Fatal(err)
	}
}

func testHeaders(h *harness) {
	for key, want := range map[string]mirror.Headers{
		"h/n/t/index.json": {ContentType: "application/json", CacheControl: "max-age=60"},
		"h/n/t/x.zip":      {ContentType: "application/zip", CacheControl: "max-age=31536000"},
		"index.html":       {ContentType: "text/html; charset=utf-8", CacheControl: "max-age=60"},
	} {
		h.put(key, "bytes that look like plain text", always)
		if got := h.subject.Headers(h.T, h.store, key); got != want {
			h.Errorf("%s has %+v, want %+v", key, got, want)
		}
	}
}

func testList(h *harness) {
	files := []mirror.Entry{
		file("h/n/aws/index.json", 1), file("h/n/aws/deep/er/x.zip", 2), file("h/n/aws/empty", 0),
		file("h/n/aws.json", 3), file("h/n/awscc/index.json", 4), file("h/n/aws-x/index.json", 5), file("top.json", 6),
	}
	for _, f := range files {
		h.put(f.Key, strings.Repeat("x", int(f.Size)), absent)
	}
	h.wantList("", mirror.Descendants, files...)
	h.wantList("h/n/aws", mirror.Descendants, files[:3]...)
	h.wantList("", mirror.Children, folder("h"), files[6])
	h.wantList("h/n", mirror.Children, folder("h/n/aws"), folder("h/n/awscc"), folder("h/n/aws-x"), files[3])
	h.wantList("h/n/aws", mirror.Children, files[0], files[2], folder("h/n/aws/deep"))
	h.wantList("h/n/aw", mirror.Children)
	h.wantList("h/n/aw", mirror.Descendants)
}

func testListPages(h *harness) {
	var files, children []mirror.Entry
	var group errgroup.Group
	group.SetLimit(16)
	for i := range 1030 {
		key := fmt.Sprintf("p/%04d+x", i)
		child := file(key, 1)
		if i%10 == 0 {
			key, child = key+"/inner", folder(key)
		}
		files, children = append(files, file(key, 1)), append(children, child)
		group.Go(func() error { return h.try(key, "x", always) })
	}
	if err := group.Wait(); err != nil {
		h.Fatal(err)
	}
	h.wantList("p", mirror.Descendants, files...)
	h.wantList("p", mirror.Children, children...)
}

func testCannotList(h *harness) {
	h.put("a/b.json", "x", always)
	for _, dir := range []string{"", "a", "missing"} {
		if _, err := h.store.List(h.Context(), dir, mirror.Children); !errors.Is(err, mirror.ErrCannotList) {
			h.Errorf("List(%q) = %v, want ErrCannotList", dir, err)
		}
	}
}
