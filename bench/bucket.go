//go:build linux

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/mirrorform/mirrorform/internal/storetest"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// requests counts what a store was asked, in the classes that S3 prices.
type requests struct {
	reads, lists, writes, deletes, zips int
	// sent is the size of the replies' bodies.
	sent uint64
}

func (r requests) String() string {
	return fmt.Sprintf("%d GET, %d LIST, %d PUT, %d DELETE, %s read", r.reads, r.lists, r.writes, r.deletes, humanize.Bytes(r.sent))
}

// meter is a proxy in front of MinIO that counts requests.
type meter struct {
	env  []string
	mu   sync.Mutex
	seen requests
}

func (b *bench) startMinIO() (*storetest.Server, *meter) {
	server := must(storetest.StartMinIO(b.dir("minio")))
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(server.URL)))
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 1024}
	m := &meter{}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.count(r)
		proxy.ServeHTTP(metered{w, m}, r)
	}))
	m.env = storetest.AWSEnv(front.URL)
	b.cleanups = append(b.cleanups, server.Close, front.Close)
	return server, m
}

func (m *meter) count(r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case r.Method == http.MethodPut || r.Method == http.MethodPost:
		m.seen.writes++
	case r.Method == http.MethodDelete:
		m.seen.deletes++
	case r.URL.Query().Has("list-type"):
		m.seen.lists++
	default:
		m.seen.reads++
	}
	if strings.HasSuffix(r.URL.Path, ".zip") {
		m.seen.zips++
	}
}

type metered struct {
	http.ResponseWriter
	meter *meter
}

func (w metered) Write(p []byte) (int, error) {
	w.meter.mu.Lock()
	w.meter.seen.sent += uint64(len(p))
	w.meter.mu.Unlock()
	return w.ResponseWriter.Write(p)
}

// take returns the counts since the last call.
func (m *meter) take() requests {
	m.mu.Lock()
	defer m.mu.Unlock()
	seen := m.seen
	m.seen = requests{}
	return seen
}

func (b *bench) bucket() {
	team := b.teamWorkload()
	folder := team.mirror()
	server, counter := b.startMinIO()
	plain := team.env
	defer func() { team.env = plain }()
	team.env = slices.Concat(plain, server.Env)
	s5cmd := func(from, to string) cost {
		return b.run(command{env: server.Env, args: []string{"s5cmd", "--log", "error", "--endpoint-url", server.URL, "sync", from, to}})
	}

	var ours, theirs string
	b.add(row{
		work: "`publish`, team, to MinIO", peerName: "`s5cmd sync`", speedup: 1, memory: smallPeak,
		ours: b.median(func() cost {
			ours = must(server.NewLocation())
			return team.mirrorform("publish", "--from", folder, ours)
		}),
		theirs: b.peer(func() cost {
			theirs = must(server.NewLocation())
			return s5cmd(folder+"/", theirs+"/")
		}),
	})
	b.add(row{
		work: "`sync`, team, cold, to MinIO", peerName: peerMirror + ", `s5cmd sync`", speedup: 2, memory: smallPeak,
		ours: b.median(func() cost { return team.mirrorform("sync", must(server.NewLocation())) }),
		theirs: b.peer(func() cost {
			return team.terraform("mirror", b.dir("theirs")).plus(s5cmd(b.path("theirs")+"/", must(server.NewLocation())+"/"))
		}),
	})

	// The peer is given the same news as we are, and Terraform mirrors the whole configuration.
	var added []string
	defer func() {
		for _, version := range added {
			team.Remove("hashicorp/null", version)
		}
	}()
	release := func() {
		added = append(added, fmt.Sprintf("99.0.%d", len(added)))
		team.publish(testregistry.Release{Address: "hashicorp/null", Version: added[len(added)-1], Size: 100_000})
	}
	b.add(row{
		work: "`sync`, team in MinIO, one small new version", peerName: "download, " + peerMirror + ", upload", speedup: 30, memory: smallPeak,
		ours: b.median(func() cost {
			release()
			c := team.mirrorform("sync", ours)
			expect(strings.Contains(c.output, added[len(added)-1]+" added"), "the new version was not added: %s", c.output)
			return c
		}),
		theirs: b.peer(func() cost {
			release()
			dir := b.dir("theirs")
			return s5cmd(theirs+"/*", dir+"/").plus(team.terraform("mirror", dir)).plus(s5cmd(dir+"/", theirs+"/"))
		}),
	})

	team.mirrorform("sync", ours)
	unchanged := row{work: "`sync`, team in MinIO, unchanged", memory: smallPeak, ours: b.median(func() cost { return team.mirrorform("sync", ours) })}
	team.env = slices.Concat(plain, counter.env)
	team.ResetLog()
	team.mirrorform("sync", ours)
	seen := counter.take()
	expect(seen.reads > 0 && seen.writes+seen.deletes+seen.zips == 0 && team.ZipBytes() == 0, "an unchanged sync made %+v and fetched %d bytes", seen, team.ZipBytes())
	unchanged.note = seen.String() + "; no zip moved"
	b.add(unchanged)
	server.Close()
	check(os.RemoveAll(filepath.Join(b.dir("minio"))))
	b.dir("theirs")
}
