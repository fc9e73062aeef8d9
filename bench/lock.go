//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

func (b *bench) lock() {
	team := b.teamWorkload()
	folder := team.mirror()
	server := must(testregistry.ServeDir(folder, testregistry.Options{}))
	defer server.Stop()
	lockFile := filepath.Join(team.home, lockfile.Name)
	defer func() { check(os.RemoveAll(lockFile)) }()
	fresh := func(work func() cost) func() cost {
		return func() cost {
			check(os.RemoveAll(lockFile))
			return work()
		}
	}

	const peer = "`providers lock`"
	ours := b.median(fresh(func() cost { return team.mirrorform("lock", "--mirror", server.URL()) }))
	written := must(os.ReadFile(lockFile))
	theirs := b.peer(fresh(func() cost { return team.terraform("lock") }))
	expect(server.ZipBytes() == 0 && bytes.Equal(written, must(os.ReadFile(lockFile))), "lock fetched zips, or differs from Terraform's file")
	b.add(row{work: "`lock`, team, over HTTPS", ours: ours, peerName: peer, theirs: theirs, speedup: 100, memory: smallPeak, note: "the same file; no zip bytes"})

	b.add(row{work: "`lock`, 500 root modules", peerName: peer + " for one", theirs: theirs, speedup: 1, memory: smallPeak, ours: b.median(func() cost {
		repo := b.dir("monorepo")
		for i := range 500 {
			write(filepath.Join(repo, fmt.Sprintf("stack%03d", i), "main.tf"), rootModule(team.releases))
		}
		c := team.mirrorform("lock", "--mirror", server.URL(), "--recursive", repo)
		expect(len(must(filepath.Glob(filepath.Join(repo, "*", lockfile.Name)))) == 500, "not every module was locked")
		return c
	})})

	one := filepath.Dir(write(b.path("one", "main.tf"), rootModule(team.releases[5:6])))
	b.add(row{work: "`lock`, one provider, from a folder", ours: b.median(func() cost {
		check(os.RemoveAll(filepath.Join(one, lockfile.Name)))
		return team.mirrorform("lock", "--mirror", folder, one)
	})})
	b.add(row{
		work: "`--version`", ours: b.median(func() cost { return team.mirrorform("--version") }), peerName: "`terraform version`",
		theirs: b.peer(func() cost { return b.run(command{env: team.env, args: []string{"terraform", "version"}}) }),
	})

	b.add(row{
		work: "`verify`, team", ours: b.median(func() cost { return team.mirrorform("verify", folder) }), speedup: 1, memory: smallPeak,
		peerName: "cold `generate`", theirs: b.median(func() cost { return team.mirrorform("generate", "-o", b.dir("ours")) }),
	})
	b.add(row{
		work: "`unpack`, team, one platform", memory: smallPeak, peerName: "`terraform init` from the folder",
		ours: b.median(func() cost {
			return team.mirrorform("unpack", "--mirror", folder, "-o", b.dir("ours"), "--platform", "linux_amd64")
		}),
		theirs: b.peer(func() cost {
			module := filepath.Dir(write(filepath.Join(b.dir("theirs"), "main.tf"), rootModule(team.releases)))
			return b.run(command{dir: module, env: team.env, args: []string{"terraform", "init", "-plugin-dir", folder}})
		}),
	})
	b.dir("ours")
	b.dir("theirs")
}
