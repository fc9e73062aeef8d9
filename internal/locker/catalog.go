package locker

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// catalog reads each provider and checks each release once for all root modules.
type catalog struct {
	Options
	mirror   transfer.Reader
	problems *report.Collector
	records  parallel.Memo[provider.Address, *mirror.Record]
	listed   parallel.Memo[provider.Address, []provider.Version]
	offers   parallel.Memo[releaseID, *offer]
	isEmpty  func() bool

	scratch *spool.Area
	// fetching holds a token for each zip being hashed.
	fetching chan struct{}
}

type releaseID struct {
	address provider.Address
	version provider.Version
}

func newCatalog(ctx context.Context, m transfer.Reader, options Options, problems *report.Collector) *catalog {
	return &catalog{
		Options: options, mirror: m, problems: problems,
		isEmpty: sync.OnceValue(func() bool {
			providers, err := m.Providers(ctx)
			return err == nil && len(providers) == 0
		}),
		scratch: spool.Temporary(transfer.DefaultScratch), fetching: make(chan struct{}, 2*runtime.GOMAXPROCS(0)),
	}
}

// mirrorFault is a problem of the mirror itself, which has been noted already.
type mirrorFault struct{ error }

func (f mirrorFault) Unwrap() error { return f.error }

func (c *catalog) note(id releaseID, err error) error {
	c.problems.Add(report.From(err, report.Problem{Location: c.mirror.Location(), Provider: id.address, Version: id.version}))
	return mirrorFault{err}
}

func (c *catalog) record(ctx context.Context, a provider.Address) (*mirror.Record, error) {
	return c.records.Get(a, func() (*mirror.Record, error) {
		record, err := c.mirror.Read(ctx, a)
		if errors.Is(err, mirror.ErrNotFound) {
			return mirror.NewRecord(a), nil
		}
		return record, err
	})
}

// has is for guesses and hints, so a provider that cannot be read counts as absent:
// many static hosts answer 403 for what they lack.
func (c *catalog) has(ctx context.Context, a provider.Address) bool {
	record, err := c.record(ctx, a)
	return err == nil && len(record.Releases) > 0
}

// versions returns what a client can install, newest first.
func (c *catalog) versions(ctx context.Context, a provider.Address) ([]provider.Version, error) {
	return c.listed.Get(a, func() ([]provider.Version, error) {
		record, err := c.record(ctx, a)
		if err != nil {
			return nil, c.note(releaseID{address: a}, err)
		}
		if len(record.Releases) == 0 && c.isEmpty() {
			return nil, c.note(releaseID{}, report.Errorf(report.Failure, "check --mirror, which names the folder above HOST/NAMESPACE/TYPE",
				"there is no mirror here, or it is empty"))
		}
		return record.Versions(mirror.Listed), nil
	})
}

// offer is what the mirror gives a lock file for one release.
type offer struct {
	release mirror.Release
	hashes  []hashing.Hash
	// platforms are those with an h1: among hashes.
	platforms []provider.Platform
}

// offer checks a version that versions has returned.
func (c *catalog) offer(ctx context.Context, a provider.Address, v provider.Version) (*offer, error) {
	id := releaseID{a, v}
	return c.offers.Get(id, func() (*offer, error) {
		record, err := c.record(ctx, a)
		var release mirror.Release
		if err == nil {
			release, err = c.mirror.Attest(ctx, record, v, c.Pins)
		}
		if err != nil {
			return nil, c.note(id, err)
		}
		adopted := release.HasAdopted()
		if c.Verify {
			if release, err = c.recompute(ctx, id, release); err != nil {
				return nil, err
			}
		}
		o := c.newOffer(release)
		if len(o.hashes) == 0 {
			return nil, c.note(id, report.Errorf(report.Failure, useVerify, "the mirror lists no hash for it"))
		}
		for _, gap := range c.gaps(id, o, adopted) {
			_ = c.note(id, gap) // the hashes that are there are still worth locking
		}
		return o, nil
	})
}

const useVerify = "run with --verify, which computes the hashes from the zips"

func (c *catalog) wants(p provider.Platform) bool {
	return len(c.Platforms) == 0 || slices.Contains(c.Platforms, p)
}

func (c *catalog) newOffer(release mirror.Release) *offer {
	o := &offer{release: release}
	var wanted []hashing.Hash
	for _, p := range release.Platforms() {
		if hashes := release.Packages[p].Hashes(); c.wants(p) && slices.ContainsFunc(hashes, hashing.Hash.IsH1) {
			o.platforms, wanted = append(o.platforms, p), append(wanted, hashes...)
		}
	}
	o.hashes = slices.DeleteFunc(release.LockHashes(), func(h hashing.Hash) bool { return h.IsH1() && !slices.Contains(wanted, h) })
	return o
}

// gaps says what keeps an offer from making a complete block.
func (c *catalog) gaps(id releaseID, o *offer, adopted bool) (gaps []error) {
	var unbuilt, absent, unhashed []provider.Platform
	for _, p := range provider.Platforms(c.Platforms, o.release.Platforms()) {
		switch _, mirrored := o.release.Packages[p]; {
		case !c.wants(p) || slices.Contains(o.platforms, p):
		case mirrored:
			unhashed = append(unhashed, p)
		case neverBuilt(id, o.release, p):
			unbuilt = append(unbuilt, p)
		default:
			absent = append(absent, p)
		}
	}
	add := func(platforms []provider.Platform, severity report.Severity, remedy, format string) {
		if len(platforms) > 0 {
			gaps = append(gaps, report.Errorf(severity, remedy, format, list(platforms)))
		}
	}
	add(unbuilt, report.Warning, "choose a version that was", "it was never built for %s")
	add(absent, report.Failure, "add that to `platforms` in the mirror's manifest, and sync", "not mirrored for %s")
	add(unhashed, report.Failure, useVerify, "the mirror lists no h1: for %s, so clients there would change or refuse the lock file")
	if o.release.Evidence == nil && adopted {
		add(o.release.Platforms(), report.Warning, "if its registry signs it, `mirrorform sync` into this mirror adds the signed sums",
			"another tool mirrored it, with no signed sums: the lock file gets no signed zh:, only the mirror's hashes for %s")
	}
	return gaps
}

// neverBuilt reports whether the signed sums name packages in the usual way, and none for p.
func neverBuilt(id releaseID, release mirror.Release, p provider.Platform) bool {
	if release.Evidence == nil {
		return false
	}
	sums, _ := release.Evidence.Lines() // Attest has parsed them
	var built []provider.Platform
	for _, line := range sums {
		if _, platform, ok := id.address.ParseArchiveName(line.Name); ok {
			built = append(built, platform)
		}
	}
	return len(built) > 0 && !slices.Contains(built, p)
}

// confirms returns an error unless the release is the one that a lock file's
// hashes describe. Every hash added is one more package that clients accept, so
// a release that cannot be compared adds none.
func (o *offer) confirms(locked []hashing.Hash) error {
	if err := o.release.AgreesWith(locked); err != nil {
		return err
	}
	isLocked := func(h hashing.Hash) bool { return slices.Contains(locked, h) }
	if len(locked) > 0 && !slices.ContainsFunc(o.release.LockHashes(), isLocked) {
		return report.Errorf(report.Failure, useVerify, "the mirror lists no hash of a kind that the lock file has, so the two cannot be compared")
	}
	return nil
}

func (o *offer) signer() hashing.Fingerprint {
	if !o.release.Signed() {
		return ""
	}
	return o.release.Evidence.Signer
}

// lacking names the hashes that locked does not have, or is empty.
func (o *offer) lacking(locked []hashing.Hash) string {
	lacks := func(h hashing.Hash) bool { return !slices.Contains(locked, h) }
	var parts []string
	platforms := slices.DeleteFunc(slices.Clone(o.platforms), func(p provider.Platform) bool {
		return !slices.ContainsFunc(o.release.Packages[p].Hashes(), func(h hashing.Hash) bool { return lacks(h) && h.IsH1() })
	})
	if len(platforms) > 0 {
		parts = append(parts, "h1: for "+list(platforms))
	}
	if zh := slices.DeleteFunc(slices.Clone(o.hashes), func(h hashing.Hash) bool { return !lacks(h) || h.IsH1() }); len(zh) > 0 {
		parts = append(parts, fmt.Sprintf("%d zh:", len(zh)))
	}
	return strings.Join(parts, " and ")
}
