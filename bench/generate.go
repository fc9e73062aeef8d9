//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

const (
	peerMirror = "`providers mirror`"
	smallPeak  = 128 * mib
)

// cold times both programs from nothing, and checks that they agree on every h1:.
func (w *workload) cold(name string, shaping testregistry.Options, speedup float64) row {
	w.Set(shaping)
	r := row{work: "`generate`, " + name, peerName: peerMirror, speedup: speedup, memory: smallPeak}
	r.ours = w.median(func() cost { return w.mirrorform("generate", "-o", w.dir("ours")) })
	r.theirs = w.peer(func() cost { return w.terraform("mirror", w.dir("theirs")) })
	if !w.skipPeers {
		documents := must(filepath.Glob(w.path("theirs", "*", "*", "*", "[0-9]*.json")))
		expect(len(documents) == len(w.releases), "Terraform mirrored %d of %d providers", len(documents), len(w.releases))
		for _, theirs := range documents {
			ours := must(mirror.ParseVersionDocument(must(os.ReadFile(strings.Replace(theirs, "/theirs/", "/ours/", 1)))))
			for p, archive := range must(mirror.ParseVersionDocument(must(os.ReadFile(theirs)))) {
				expect(slices.Contains(ours[p].Hashes, archive.Hashes[0]), "%s %s: we list %v, Terraform %v", theirs, p, ours[p].Hashes, archive.Hashes)
			}
		}
	}
	w.add(r)
	return r
}

func (b *bench) generate() {
	team := b.teamWorkload()
	cold := team.cold("team, cold", testregistry.Options{}, 4)

	team.ResetLog()
	again := row{work: "`generate`, team, unchanged", peerName: peerMirror, speedup: 100, memory: smallPeak}
	again.ours = b.median(func() cost { return team.mirrorform("generate", "-o", b.path("ours")) })
	expect(team.ZipBytes() == 0, "an unchanged run fetched %d bytes of zips", team.ZipBytes())
	again.note = "no zip bytes"
	again.theirs = b.peer(func() cost { return team.terraform("mirror", b.path("theirs")) })
	b.add(again)

	zips := must(filepath.Glob(b.path("ours", "*", "*", "*", "*.zip")))
	b.add(row{
		work: "`generate`, team, cold, beside its floor", ours: cold.ours, peerName: "inflating and hashing alone",
		theirs: b.median(func() cost { return b.run(command{args: append([]string{must(os.Executable()), "-floor"}, zips...)}) }),
	})

	team.cold("team, wan, cold", wan, 7)
	b.wideWorkload().cold("wide, wan, cold", wan, 20)
	b.otherWorkload().cold("other, cold", testregistry.Options{}, 2)
	b.dir("ours")
	b.dir("theirs")
}

// floor computes zh: and h1: of local zips, all at once: the work that no
// verified mirror can avoid.
func floor(zips []string) {
	parallel.Do(len(zips), zips, func(path string) {
		file := must(os.Open(path))
		defer file.Close()
		_, size, err := hashing.SumReader(file)
		check(err)
		must(hashing.ReadArchive(context.Background(), file, size, nil))
	})
}

// large is one very large package on a link that caps each connection.
func (b *bench) large() {
	aws := b.teamWorkload().releases[0]
	w := b.newWorkload("large", platforms[:1], []testregistry.Release{aws})
	w.cold(fmt.Sprintf("one zip of %d MB, wan, cold", aws.Zips[platforms[0]].Size/1e6), wan, 3)
}

// chain times a chain whose first source has all the bytes, and one whose first source is dead.
func (b *bench) chain() {
	team := b.teamWorkload()
	defer team.manifest("")
	folder := team.mirror()
	team.Set(wan)
	generate := func(args ...string) cost {
		return b.median(func() cost { return team.mirrorform(append([]string{"generate", "-o", b.dir("ours")}, args...)...) })
	}
	alone := generate()
	const peer = "`direct` alone"

	team.manifest(fmt.Sprintf("sources:\n  - filesystem_mirror: %s\n  - direct\n", folder))
	team.ResetLog()
	b.add(row{work: "team, wan, a folder before `direct`", ours: generate(), peerName: peer, theirs: alone, memory: smallPeak, note: "no zip bytes from the registry"})
	expect(team.ZipBytes() == 0, "the registry sent %d bytes of zips", team.ZipBytes())

	dead := must(testregistry.ServeDir(folder, testregistry.Options{}))
	defer dead.Stop()
	dead.Inject(testregistry.Fault{Effect: testregistry.Silence()})
	team.manifest(fmt.Sprintf("sources:\n  - network_mirror: %s\n  - direct\n", dead.URL()))
	b.add(row{work: "team, wan, a silent mirror before `direct`", ours: generate("--timeout=2s"), peerName: peer, theirs: alone, memory: smallPeak, note: "`--timeout 2s`"})
	dead.Stop()
	b.add(row{work: "team, wan, a refusing mirror before `direct`", ours: generate(), peerName: peer, theirs: alone, memory: smallPeak})
	b.dir("ours")
}
