//go:build linux

package main

import (
	"archive/zip"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

var (
	platforms = []string{"darwin_arm64", "linux_amd64", "windows_amd64"}
	teamTypes = []string{"aws", "azurerm", "google", "kubernetes", "local", "null", "random", "tls"}
	wan       = testregistry.Options{Latency: 40 * time.Millisecond, Rate: 50e6}
)

// workload is a registry, with a manifest and a root module that ask for all it has.
type workload struct {
	*bench
	*testregistry.Registry
	home      string
	platforms []string
	releases  []testregistry.Release
	env       []string
}

func (b *bench) newWorkload(name string, platforms []string, releases []testregistry.Release) *workload {
	w := &workload{bench: b, Registry: must(testregistry.New(testregistry.Options{})), home: b.dir(name), platforms: platforms}
	b.cleanups = append(b.cleanups, w.Stop)
	for _, release := range releases {
		w.publish(release)
	}
	w.env = []string{"TF_CLI_CONFIG_FILE=" + write(filepath.Join(w.home, "cli.tfrc"), w.CLIConfig())}
	w.releases = releases
	write(filepath.Join(w.home, "main.tf"), rootModule(releases))
	w.manifest("")
	return w
}

// publisher has a key of the size that HashiCorp's has.
var publisher *testregistry.Key

func (w *workload) publish(release testregistry.Release) *testregistry.Built {
	if publisher == nil {
		publisher = testregistry.NewRSAKey("Benchmark publisher", 4096)
	}
	if release.Platforms = w.platforms; release.Key == nil {
		release.Key = publisher
	}
	built := w.Add(release)
	built.Signature() // so that no timed request pays for making the release
	return built
}

func rootModule(releases []testregistry.Release) string {
	text, seen := "terraform {\n  required_providers {\n", map[string]bool{}
	for _, r := range releases {
		if !seen[r.Address] {
			seen[r.Address] = true
			text += fmt.Sprintf("    %s = { source = %q }\n", filepath.Base(r.Address), r.Address)
		}
	}
	return text + "  }\n}\n"
}

// manifest writes mirror.yaml, with extra at its end.
func (w *workload) manifest(extra string) {
	text := "registries: [registry.terraform.io]\nplatforms: [" + strings.Join(w.platforms, ", ") + "]\nproviders:\n"
	for _, r := range w.releases {
		text += "  - source: " + r.Address + "\n"
	}
	write(filepath.Join(w.home, "mirror.yaml"), text+extra)
}

func (w *workload) mirrorform(args ...string) cost {
	return w.run(command{dir: w.home, env: w.env, args: append([]string{w.binary}, args...)})
}

func (w *workload) terraform(subcommand string, args ...string) cost {
	line := []string{"terraform", "providers", subcommand}
	for _, p := range w.platforms {
		line = append(line, "-platform="+p)
	}
	return w.run(command{dir: w.home, env: w.env, args: append(line, args...)})
}

// mirror returns a folder that holds the whole workload.
func (w *workload) mirror() string {
	dir := filepath.Join(w.home, "mirror")
	w.Set(testregistry.Options{})
	w.mirrorform("generate", "-o", dir)
	return dir
}

// teamWorkload is eight real providers on three platforms.
func (b *bench) teamWorkload() *workload {
	if b.team == nil {
		b.team = b.newWorkload("team", platforms, parallel.Map(2, teamTypes, func(kind string) testregistry.Release {
			found := must(filepath.Glob(filepath.Join(b.plugins, "*", "hashicorp", kind, "*", "*", "terraform-provider-*")))
			expect(len(found) > 0, "no provider %s below -plugins %q; bench/run installs them", kind, b.plugins)
			return b.realRelease(kind, filepath.Base(filepath.Dir(filepath.Dir(found[0]))), found[0])
		}))
	}
	return b.team
}

// otherWorkload is real programs that are not Terraform providers, so that no
// tuning was done on their bytes or sizes.
func (b *bench) otherWorkload() *workload {
	return b.newWorkload("other", platforms, parallel.Map(2, []string{"terraform", "minio", "s5cmd", "go"}, func(program string) testregistry.Release {
		return b.realRelease("like"+program, "1.0.0", must(exec.LookPath(program)))
	}))
}

// wideWorkload is forty providers of about 100 kB.
func (b *bench) wideWorkload() *workload {
	releases := make([]testregistry.Release, 40)
	for i := range releases {
		releases[i] = testregistry.Release{Address: fmt.Sprintf("acme/small%02d", i), Version: "1.0.0", Size: 100_000}
	}
	return b.newWorkload("wide", platforms, releases)
}

// realRelease zips an executable for each platform, once for all runs.
func (b *bench) realRelease(kind, version, executable string) testregistry.Release {
	release := testregistry.Release{Address: "hashicorp/" + kind, Version: version, Zips: map[string]*testregistry.Zip{}}
	first := ""
	for _, p := range platforms {
		path := filepath.Join(b.cache, fmt.Sprintf("terraform-provider-%s_%s_%s.zip", kind, version, p))
		if _, err := os.Stat(path); err != nil {
			log.Printf("making %s", filepath.Base(path))
			b.makeZip(path, p, "terraform-provider-"+kind+"_v"+version, executable, first)
		}
		first, release.Zips[p] = path, must(testregistry.ZipFile(path))
	}
	return release
}

// makeZip compresses the stripped executable, or takes it from the zip like. A
// small second file makes each platform's bytes distinct.
func (b *bench) makeZip(path, platform, name, executable, like string) {
	out := must(os.Create(path + ".part"))
	archive := zip.NewWriter(out)
	if like != "" {
		other := must(zip.OpenReader(like))
		defer other.Close()
		check(archive.Copy(other.File[0]))
	} else {
		stripped := b.path(name)
		if exec.Command("strip", "-o", stripped, executable).Run() == nil {
			defer func() { check(os.Remove(stripped)) }()
			executable = stripped
		}
		in := must(os.Open(executable))
		defer in.Close()
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		header.SetMode(0o755)
		must(io.Copy(must(archive.CreateHeader(header)), in))
	}
	must(io.WriteString(must(archive.Create("LICENSE.txt")), "Built for "+platform+".\n"))
	check(archive.Close())
	check(out.Close())
	check(os.Rename(path+".part", path))
}
