//go:build linux

package main

import "path/filepath"

// airgap compares bundles with what an operator does without them: tar and a
// checksum on one side, and tar and an audit on the other.
func (b *bench) airgap() {
	team := b.teamWorkload()
	folder := team.mirror()
	bundle, plain := b.path("bundle", "providers.tar"), b.path("plain", "providers.tar")
	tool := func(args ...string) cost { return b.run(command{args: args}) }

	export := row{work: "`export`, team", peerName: "`tar c`, `sha256sum`", memory: smallPeak}
	export.ours = b.median(func() cost {
		b.dir("bundle")
		return team.mirrorform("export", "--from", folder, "-o", bundle)
	})
	var packing cost
	export.theirs = b.peer(func() cost {
		b.dir("plain")
		packing = tool("tar", "-cf", plain, "-C", folder, ".")
		return packing.plus(tool("sha256sum", plain))
	})
	b.add(export)

	load := row{work: "`import`, team", peerName: "`tar x`, `verify`", memory: smallPeak}
	load.ours = b.median(func() cost { return team.mirrorform("import", bundle, b.dir("ours")) })
	load.theirs = b.peer(func() cost {
		return tool("tar", "-xf", plain, "-C", b.dir("theirs")).plus(team.mirrorform("verify", b.path("theirs")))
	})
	b.add(load)
	expect(len(must(filepath.Glob(b.path("ours", "*", "*", "*", "*.zip")))) == len(teamTypes)*len(platforms), "the import is incomplete")
	for _, dir := range []string{"bundle", "plain", "ours", "theirs"} {
		b.dir(dir)
	}
}
