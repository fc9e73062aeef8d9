package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// listFlag is a flag that may be repeated or hold several values with commas between.
type listFlag[T any] struct {
	values *[]T
	kind   string
	parse  func(string) (T, error)
}

func (f listFlag[T]) Type() string   { return f.kind }
func (f listFlag[T]) String() string { return "" }

func (f listFlag[T]) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		value, err := f.parse(strings.TrimSpace(item))
		if err != nil {
			return err
		}
		*f.values = append(*f.values, value)
	}
	return nil
}

func addOnlyFlag(flags *pflag.FlagSet, into *provider.Filter) {
	flags.Var(listFlag[provider.Pattern]{&into.Include, "pattern", provider.ParseSelector}, "only",
		"only providers that match [HOST/]NAMESPACE/TYPE, with * for any; may be repeated")
}

func addPlatformFlag(flags *pflag.FlagSet, into *[]provider.Platform, usage string) {
	flags.Var(listFlag[provider.Platform]{into, "os_arch", config.ParsePlatform}, "platform", usage)
}

// addSelectionFlags adds the flags that choose a part of a mirror.
func addSelectionFlags(flags *pflag.FlagSet, into *mirror.Selection) {
	addOnlyFlag(flags, &into.Only)
	addPlatformFlag(flags, &into.Platforms, "only these platforms; may be repeated")
	flags.Var(locksFlag{&into.Locks}, "lock-file", "only the versions in this lock file, or in the one in this folder; may be repeated")
}

type locksFlag struct{ locks *[]mirror.Lock }

func (f locksFlag) Type() string   { return "file" }
func (f locksFlag) String() string { return "" }

func (f locksFlag) Set(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, lockfile.Name)
	}
	file, err := lockfile.Read(path)
	if err != nil {
		return err
	}
	if len(file.Entries) == 0 {
		return errors.New("it locks no provider")
	}
	for _, p := range file.Entries {
		*f.locks = append(*f.locks, mirror.Lock{Address: p.Address, Version: p.Version, Hashes: p.Hashes, At: report.Position{File: path, Line: p.Line}})
	}
	return nil
}

func addKeyFlag(flags *pflag.FlagSet, into *hashing.Pins) {
	flags.Var(keyFlag{into}, "key", "accept only what this key signed: a public key file or a full fingerprint; may be repeated")
}

type keyFlag struct{ pins *hashing.Pins }

func (f keyFlag) Type() string   { return "key" }
func (f keyFlag) String() string { return "" }

func (f keyFlag) Set(text string) error {
	if fingerprint, err := hashing.ParseFingerprint(text); err == nil {
		f.pins.Fingerprints = append(f.pins.Fingerprints, fingerprint)
		return nil
	}
	data, err := os.ReadFile(text)
	if err != nil {
		return fmt.Errorf("neither a full fingerprint nor a key file: %w", err)
	}
	keys, err := hashing.ParseKeys(data)
	f.pins.Keys = append(f.pins.Keys, keys...)
	return err
}

// sizeFlag is a number of bytes, written like 700MB or 2GiB.
type sizeFlag int64

func (f *sizeFlag) Type() string { return "size" }

func (f *sizeFlag) String() string {
	if *f == 0 {
		return ""
	}
	return size(int64(*f))
}

func (f *sizeFlag) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt64 {
		return errors.New("write a size above zero, such as 700MB or 2GiB")
	}
	*f = sizeFlag(n)
	return nil
}

// shardFlag is one of several disjoint shares of the work. The share of a thing
// depends on its name alone, so runs agree whatever else they see.
type shardFlag struct{ index, count uint32 }

func (f *shardFlag) Type() string   { return "I/N" }
func (f *shardFlag) String() string { return "" }

func (f *shardFlag) Set(text string) error {
	if n, _ := fmt.Sscanf(text+"\n", "%d/%d\n", &f.index, &f.count); n != 2 || f.index < 1 || f.index > f.count {
		return errors.New("write I/N with I from 1 to N, such as 2/4")
	}
	return nil
}

func (f *shardFlag) has(name string) bool {
	digest := hashing.Sum([]byte(name))
	return f.count == 0 || binary.BigEndian.Uint32(digest[:])%f.count == f.index-1
}
