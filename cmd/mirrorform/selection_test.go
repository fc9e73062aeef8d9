package main

import (
	"testing"

	"github.com/mirrorform/mirrorform/internal/testregistry"
)

func TestWhatIsSelectedAndNotThereIsAFailure(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	for _, command := range []string{"export --from mirror -o part.tar", "publish --from mirror part", "unpack --mirror mirror -o plugins"} {
		w.do(command + " --only hashicorp/null --only hashicorp/typo").exits(1).says("--only */hashicorp/typo selects no package")
		w.do(command + " --only hashicorp/null --only registry.terraform.io/hashicorp/typo").exits(1).says("hashicorp/typo selects no package")
		w.do(command + " --platform linux_amd64,windows_amd64").exits(1).says("none of the selected versions for windows_amd64")
	}
	w.wantNoFile("part.tar*")
	w.wantVersions("part", "hashicorp/null", "3.2.3")
	w.do("verify mirror --only hashicorp/null --only hashicorp/typo").exits(1).says("hashicorp/typo selects no package")
}

func TestAPlatformThatOnlySomeVersionsLackIsAWarning(t *testing.T) {
	t.Parallel()
	w := newGapWorld(t)
	w.registry.Add(testregistry.Release{Address: "hashicorp/null", Version: "2.0.0", Platforms: []string{"linux_amd64"}})
	w.run("generate").exits(0)
	w.do("export --from mirror -o mac.tar --platform darwin_arm64").exits(0).says("null 2.0.0 darwin_arm64: the mirror lacks this platform", "2 versions")
}

func TestAnotherToolsURLNeedsOnlyTheProvidersNames(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	url := w.plainNetworkMirror("theirs", w.demo("1.0.0")).URL()
	w.run("publish", "--from", url, "copy").exits(1).says("--only HOST/NAMESPACE/TYPE")
	w.run("publish", "--from", url, "copy", "--only", demoDir).exits(0)
	w.wantVersions("copy", "acme/demo", "1.0.0")
	w.run("client-config", url).exits(1).says("--no-direct")
	w.run("client-config", url, "--no-direct").exits(0).says("network_mirror", url)
}
