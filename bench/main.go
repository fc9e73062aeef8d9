//go:build linux

// Command bench times mirrorform beside its peers on loopback, and prints ratios
// and peak memory. bench/run installs what it needs; docs/performance.md has the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type suite struct {
	name string
	run  func(*bench)
}

var suites = []suite{
	{"generate", (*bench).generate},
	{"chain", (*bench).chain},
	{"large", (*bench).large},
	{"bucket", (*bench).bucket},
	{"lock", (*bench).lock},
	{"airgap", (*bench).airgap},
	{"serve", (*bench).serve},
	{"scale", (*bench).scaleInFolder},
	{"scale-minio", (*bench).scaleInMinIO},
}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && helpers[os.Args[1]] != nil {
		helpers[os.Args[1]](os.Args[2:])
		return
	}
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	b := &bench{}
	flag.StringVar(&b.plugins, "plugins", "", "unpacked tree of the real providers of the team workload")
	flag.StringVar(&b.cache, "cache", filepath.Join(os.TempDir(), "mirrorform-bench"), "folder for the workload's zips, which are made once, and for scratch files")
	flag.StringVar(&b.binary, "binary", "", "the mirrorform to time (default: build this checkout)")
	flag.IntVar(&b.runs, "runs", 3, "runs of each command that takes under ten seconds; the median counts")
	flag.BoolVar(&b.skipPeers, "skip-peers", false, "time only mirrorform, while tuning")
	flag.IntVar(&b.providers, "providers", 500, "providers in the larger mirror of the scale suites")
	flag.Usage = func() {
		log.Printf("usage: bench [flags] [SUITE...]\nsuites: %s\nThe default is all but the scale suites.", strings.Join(names, " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	if slices.ContainsFunc(flag.Args(), func(name string) bool { return !slices.Contains(names, name) }) {
		flag.Usage()
		os.Exit(2)
	}
	os.Exit(b.main(flag.Args()))
}

func (b *bench) main(chosen []string) int {
	defer b.cleanUp()
	b.prepare()
	for _, s := range suites {
		if slices.Contains(chosen, s.name) || len(chosen) == 0 && !strings.HasPrefix(s.name, "scale") {
			log.Printf("== %s", s.name)
			s.run(b)
		}
	}
	fmt.Print(b.table())
	if slices.ContainsFunc(b.rows, func(r row) bool { return r.missed() }) {
		return 1
	}
	return 0
}

// must ends the benchmark on an error, through the deferred clean-up.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// expect ends the benchmark if the work that was timed was not done right.
func expect(ok bool, format string, args ...any) {
	if !ok {
		log.Panicf(format, args...)
	}
}
