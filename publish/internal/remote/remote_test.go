package remote

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
)

func TestParseBucket(t *testing.T) {
	for location, want := range map[string]Root{
		"s3://b": {"s3://b", ""}, "S3://b/": {"s3://b", ""}, "gs://b/a b/c%20/": {"gs://b/a b/c%20", "a b/c%20/"},
	} {
		if bucket, root, err := ParseBucket(config.Target{URL: location}); bucket != "b" || root != want || err != nil {
			t.Errorf("%s = %q, %+v, %v", location, bucket, root, err)
		}
	}
	for _, location := range []string{"s3://", "s3:///a", "s3://key:hunter2@b/a", "s3://key:hunter/2@b", "azblob://c/a?sig=hunter2", "s3://b/a/../c", "s3://b/a//c"} {
		if _, _, err := ParseBucket(config.Target{URL: location}); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s = %v", location, err)
		}
	}
}

func TestListingKeepsOnlyKeys(t *testing.T) {
	listing := Listing{Root: Root{Prefix: "p/"}}
	for _, name := range []string{"p/", "p/marker/", "p/a//b", "p/.mirrorform/probe", "other/a", "p/.mirrorform.json"} {
		listing.AddFile(name, 1)
	}
	listing.AddFolder("p/.mirrorform/")
	if !slices.Equal(listing.Entries, []mirror.Entry{{Key: ".mirrorform.json", Size: 1}}) {
		t.Error(listing.Entries)
	}
}

func TestOnlySilenceTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		conn, start := watchedConn{near}, time.Now()
		go func() { // a long upload
			for range 10 {
				time.Sleep(Silence / 2)
				_, _ = conn.Write([]byte("x"))
			}
		}()
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != 6*Silence {
			t.Errorf("the wait for a reply ended after %s with %v", time.Since(start), err)
		}
	})
}

func TestRetriesEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		err := Retry(t.Context(), func(error) bool { return true }, func() error { tries++; return io.EOF })
		if !errors.Is(err, io.EOF) || tries != Attempts {
			t.Errorf("%d tries: %v", tries, err)
		}
		dead := func(int64) (io.ReadCloser, error) {
			r, w := io.Pipe()
			return r, w.CloseWithError(io.ErrUnexpectedEOF)
		}
		first, _ := dead(0)
		if _, err := io.ReadAll(Resume(t.Context(), Op{}, first, dead)); err == nil {
			t.Error("a download that never moves succeeded")
		}
	})
}
