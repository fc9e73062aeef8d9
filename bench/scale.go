//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

const (
	scaleVersions = 40
	scalePeak     = 256 * mib
)

var scalePlatforms = []string{"darwin_amd64", "darwin_arm64", "linux_amd64", "linux_arm64", "windows_amd64"}

func (b *bench) scaleInFolder() {
	for _, providers := range []int{b.providers / 10, b.providers} {
		b.scale(providers, "a folder", b.dir("scale-mirror"), nil)
	}
}

func (b *bench) scaleInMinIO() {
	server, counter := b.startMinIO()
	for _, providers := range []int{b.providers / 10, b.providers} {
		b.scale(providers, "MinIO", must(server.NewLocation()), counter)
	}
}

// scale times each command on a mirror of many small archives. With a counter,
// the store is reached through it.
func (b *bench) scale(providers int, store, location string, counter *meter) {
	key := testregistry.DefaultKey()
	var releases []testregistry.Release
	manifest := "registries: [registry.terraform.io]\nplatforms: [" + strings.Join(scalePlatforms, ", ") + "]\nretention: {keep: 0, grace: 0s}\nproviders:\n"
	for i := range providers {
		address := fmt.Sprintf("team%02d/provider%03d", i%50, i)
		manifest += fmt.Sprintf("  - {source: %s, latest: %d}\n", address, scaleVersions)
		for minor := range scaleVersions {
			releases = append(releases, testregistry.Release{Address: address, Version: fmt.Sprintf("1.%d.0", minor), Key: key})
		}
	}
	w := b.newWorkload("scale", scalePlatforms, releases)
	defer w.Stop()
	write(filepath.Join(w.home, "main.tf"), rootModule(releases[:min(10, providers)*scaleVersions]))
	write(filepath.Join(w.home, "mirror.yaml"), manifest)
	if counter != nil {
		w.env = slices.Concat(w.env, counter.env)
	}
	time := func(work, wantOutput string, args ...string) {
		w.ResetLog()
		r := row{work: fmt.Sprintf("%s, %d archives in %s", work, len(releases)*len(scalePlatforms), store), memory: scalePeak}
		if counter != nil {
			counter.take()
		}
		r.ours = w.mirrorform(append(args, "--quiet")...)
		expect(strings.Contains(r.ours.output, wantOutput), "%s: no %q in %s", r.work, wantOutput, tail(r.ours.output))
		if counter != nil {
			r.note = counter.take().String()
		} else if w.Count() > 0 {
			r.note = fmt.Sprintf("%d registry requests", w.Count())
		}
		b.add(r)
	}
	copyDir, inventory := b.dir("scale-copy"), b.path("inventory.json")
	time("first `sync`", humanize.Comma(int64(len(releases)))+" versions", "sync", location)
	time("unchanged `sync`", "nothing added", "sync", location)
	w.mirrorform("export", "--from", location, "--inventory", "-o", inventory)
	time("`publish` of all to an empty folder", humanize.Comma(int64(len(releases)))+" versions", "publish", "--from", location, copyDir)
	w.publish(testregistry.Release{Address: releases[0].Address, Version: "2.0.0", Key: key})
	time("`sync` of one new version", "2.0.0 added", "sync", location)
	time("delta `export`", "1 version", "export", "--from", location, "--since", inventory, "-o", filepath.Join(b.dir("scale-delta"), "delta.tar"))
	time("`verify --quick`", "consistent", "verify", "--quick", location)
	time("`lock` of 10 providers", "", "lock", "--mirror", location)
	time("`prune` of one version", "1 deleted", "prune", location)
	// Turning the site off and on again makes every page's provider be derived anew.
	write(filepath.Join(w.home, "mirror.yaml"), manifest+"site: false\n")
	w.mirrorform("sync", location)
	write(filepath.Join(w.home, "mirror.yaml"), manifest+"site: true\n")
	time("`sync` that renders the whole site", "brought up to date", "sync", location)
	w.publish(testregistry.Release{Address: releases[0].Address, Version: "2.1.0", Key: key})
	w.mirrorform("sync", copyDir)
	time("`publish` of one new version from a folder", "1 version (", "publish", "--from", copyDir, location)
	b.dir("scale-copy")
}
