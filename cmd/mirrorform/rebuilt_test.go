package main

import (
	"testing"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

// An in-house provider has no registry, and is the kind that gets rebuilt under one version.
func TestAReleaseRebuiltInAMirrorSourceIsAnAlarm(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]struct {
		entry  string
		served bool
		write  func(*world, *testregistry.Built) error
	}{
		"signed":   {"keys: [key.asc]", false, func(w *world, b *testregistry.Built) error { return b.WriteSigned(w.path("src")) }},
		"unsigned": {"allow_unsigned: true", false, func(w *world, b *testregistry.Built) error { return b.WriteZips(w.path("src")) }},
		"served":   {"allow_unsigned: true", true, func(w *world, b *testregistry.Built) error { return b.WritePlainMirror(w.path("src")) }},
		"unpacked": {"allow_unsigned: true, platforms: [linux_amd64]", false, func(w *world, b *testregistry.Built) error {
			w.write("src/"+demoDir+"/1.0.0/linux_amd64/terraform-provider-demo_v1.0.0", "build "+b.Build)
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.write("key.asc", testregistry.DefaultKey().Armor)
			build := func(id string) {
				w.must(source.write(w, testregistry.Build(testregistry.Release{Address: "acme/demo", Version: "1.0.0", Build: id})))
			}
			build("1")
			from := "filesystem_mirror: src"
			if source.served {
				from = networkSource(testregistry.StartDir(t, w.path("src"), testregistry.Options{}))
			}
			w.chain(source.entry, from)
			w.run("generate").exits(0)
			w.run("generate").exits(0).says("1 version unchanged")
			before := w.snapshot("mirror")

			build("2")
			w.run("generate").exits(3).says("the release has changed", "_mirror ", "prune --forget "+demoDir+"@1.0.0")
			w.wantUntouched("mirror", before)
			w.run("prune", "--forget", demoDir+"@1.0.0").exits(0)
			w.run("generate").exits(0).says("1.0.0 added")
		})
	}
}

func TestExcludeEndsTheAlarmOfVerifyUpstreamToo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.demo("1.0.0")
	w.demo("1.1.0")
	w.manifest("providers: [acme/demo]")
	w.run("generate").exits(0)
	w.registry.Add(testregistry.Release{Address: "acme/demo", Version: "1.1.0", Build: "again"})
	w.run("verify", "mirror", "--upstream", "-f", "mirror.yaml").exits(3).says("or upstream has changed", "prune then spares it only")
	w.manifest("providers: [{source: acme/demo, exclude: [1.1.0]}]")
	w.run("verify", "mirror", "--upstream", "-f", "mirror.yaml").exits(0).says("the first ones stay")
	w.run("verify", "mirror", "--upstream").exits(3)
}
