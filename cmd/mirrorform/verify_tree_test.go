package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const (
	demoUnpacked = "plugins/" + demoAddress + "/1.1.0/linux_amd64/"
	demoProgram  = demoUnpacked + "terraform-provider-demo_v1.1.0_x5"
)

func (w *auditWorld) unpack(args string) *ran {
	w.t.Helper()
	return w.run(strings.Fields("unpack --mirror mirror -o plugins " + args)...)
}

func TestVerifyNamesEachWrongFileOfATree(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *auditWorld{"ours": newAuditWorld, "another tool's": newForeignAuditWorld} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t)
			w.unpack("--platform linux_amd64").exits(0)
			w.wantNoFinding("plugins --against mirror")

			w.erase(demoUnpacked + "LICENSE.txt")
			w.write(demoUnpacked+"docs/notes.md", "other")
			w.write(demoUnpacked+".DS_Store", "")
			w.wantNoFinding("plugins")
			w.obey(w.verify("plugins --against mirror").exits(3).says(
				"LICENSE.txt is missing, so h1 will differ from the lock file",
				"docs/notes.md was changed, so h1 will differ", ".DS_Store is not part of the package", "3 alarms"))
			w.wantNoFinding("plugins --against mirror")
		})
	}
}

func TestVerifyCatchesAStrayZip(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	w.unpack("").exits(0)
	stray := demoUnpacked + filepath.Base(demoArchive)
	w.write(stray, w.read(demoArchive))
	for _, args := range []string{"plugins", "plugins --quick", "plugins --against mirror"} {
		w.verify(args).exits(3).says(filepath.FromSlash(stray), "this zip was left in the folder and Terraform will try to run it", "delete it", "1 alarm.")
	}
	w.erase(stray)
	w.wantNoFinding("plugins --against mirror")
	w.erase(demoProgram)
	w.verify("plugins").exits(3).says("no provider executable")
}

func TestVerifyATreeWithKeys(t *testing.T) {
	t.Parallel()
	w := newAuditWorld(t)
	w.unpack("").exits(0)
	w.verify("plugins --against mirror").exits(0).says("is consistent", "0 B of zips read")
	w.verify("plugins --against mirror --key key.asc").exits(0).says("is verified")
	w.verify("plugins --against mirror --key other.asc").exits(3).says("not pinned")
	w.verify("plugins --key key.asc").exits(1).says("--against")

	// No signature covers the record's h1:, so with keys it must count for nothing.
	right := directoryH1(t, w.path(demoUnpacked))
	w.write(demoProgram, "another program")
	w.verify("plugins --against mirror --quick").exits(3).says("without --quick")
	w.substitute(demoFolder+"mirrorform.json", right, directoryH1(t, w.path(demoUnpacked)))
	w.verify("plugins --against mirror --key key.asc").exits(3)
	w.unpack("--key key.asc").exits(3)

	w.write("plugins/"+demoAddress+"/9.0.0/windows_amd64/terraform-provider-demo.exe", "")
	w.verify("plugins --against mirror").exits(1).says("9.0.0 windows_amd64: mirror does not have this package")
}

func TestVerifyModesAndLinksOfATree(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has neither modes nor, for most users, links")
	}
	t.Parallel()
	w := newAuditWorld(t)
	w.unpack("").exits(0)
	w.write(strings.TrimSuffix(demoUnpacked, "/")+".lock", "")
	link := w.path("linked/" + demoAddress + "/1.1.0/linux_amd64")
	w.must(os.MkdirAll(filepath.Dir(link), 0o755))
	w.must(os.Symlink(w.path(demoUnpacked), link))
	w.wantNoFinding("plugins --against mirror")
	w.wantNoFinding("linked --against mirror")

	w.must(os.Chmod(w.path(demoProgram), 0o644))
	w.verify("linked").exits(3).says("is not executable", "chmod +x")
	w.unpack("").exits(0).says("1 replaced")
	w.wantNoFinding("linked")

	// A link is replaced, and what it led to is left alone.
	w.erase(demoUnpacked + "LICENSE.txt")
	before := w.snapshot("plugins")
	w.obey(w.verify("linked --against mirror").exits(3).says("LICENSE.txt is missing"))
	w.wantNoFinding("linked --against mirror")
	w.wantUntouched("plugins", before)

	w.must(os.RemoveAll(link))
	w.must(os.Symlink(w.path("gone"), link))
	w.verify("linked").exits(3).says("a link to a folder that is gone")
}
