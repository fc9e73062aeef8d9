package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// referenceProviders returns the providers of Against, as far as it can tell them.
func (r *auditor) referenceProviders(ctx context.Context) ([]provider.Address, error) {
	if r.Against == nil {
		return nil, nil
	}
	addresses, err := r.Against.Providers(ctx)
	if errors.Is(err, mirror.ErrCannotList) {
		return nil, nil
	}
	if err == nil && len(addresses) == 0 {
		err = report.Errorf(report.Failure, "give --against the root of a mirror", "it has no provider")
	}
	if err != nil {
		return nil, new(report.From(err, report.Problem{Location: r.Against.Location()}))
	}
	return addresses, nil
}

func (s *survey) readReference(ctx context.Context) {
	against := s.run.Against
	if against == nil {
		return
	}
	var err error
	if s.reference, err = against.Read(ctx, s.address); errors.Is(err, mirror.ErrNotFound) {
		s.reference = mirror.NewRecord(s.address)
	} else if err != nil {
		s.Add(report.From(err, report.Problem{Location: against.Location(), Provider: s.address, Remedy: tryAgain}))
	}
}

// bindToReference pairs the packages of one version with those of Against. A
// folder has no evidence of its own, and takes that of its pair.
func (s *survey) bindToReference(ctx context.Context, v provider.Version, items []*item) {
	pins := s.run.pins(s.address)
	for _, it := range items {
		if s.run.Against == nil && it.dir != "" && !pins.IsZero() {
			s.add(report.Failure, it.subject, "name the mirror that it came from with --against", "no signature covers an unpacked folder")
		}
		if s.reference == nil {
			continue
		}
		against, release := s.run.Against, s.reference.Releases[v]
		pkg, has := release.Packages[it.platform]
		switch {
		case !has && it.dir != "":
			s.add(report.Failure, it.subject, "add it to that mirror, or delete "+it.dir, "%s does not have this package, so there is nothing to compare it with", against.Location())
		case !has && !it.retired && !s.isStale(v):
			s.add(report.Warning, it.subject, "publish it there too, or prune it here", "%s does not have this package", against.Location())
		case has && it.dir != "":
			if _, err := against.Attest(ctx, s.reference, v, pins); err != nil {
				s.Add(report.From(err, report.Problem{Location: against.Location(), Provider: s.address, Version: v}))
				continue
			}
			it.signed, it.trusted, it.size = pkg.Signed, !pins.IsZero(), pkg.Size
		}
		if has {
			it.reference = &pkg
		}
	}
}

// isStale reports whether a live index and its origin disagree on a version that the origin knows.
func (s *survey) isStale(v provider.Version) bool {
	if s.run.site == nil || s.reference == nil {
		return false
	}
	release, known := s.reference.Releases[v]
	return known && s.indexed[v] != (release.State == mirror.Listed)
}

// isServedStale reports that a live VERSION.json lacks a package, if its origin has it.
func (s *survey) isServedStale(about subject) bool {
	if s.run.site == nil || s.reference == nil {
		return false
	}
	_, has := s.reference.Releases[about.version].Packages[about.platform]
	if has {
		s.reportStale(about, mirror.VersionName(about.version), "lacks this package")
	}
	return has
}

func (s *survey) reportStale(about subject, name, how string) {
	s.add(report.Failure, about,
		fmt.Sprintf("invalidate %s/%s in the CDN, and have it honour Cache-Control or keep JSON for a minute at most", s.address.URLPath(), name),
		"the %s that is served is older than its origin's: it %s", name, how)
}

// findLacking finds what Against lists and the location does not.
func (s *survey) findLacking(items map[provider.Version][]*item) {
	if s.reference == nil {
		return
	}
	for v, release := range s.reference.Releases {
		switch listed := release.State == mirror.Listed; {
		case s.isStale(v) && listed:
			s.reportStale(subject{version: v}, mirror.IndexName, "lacks this version")
		case s.isStale(v):
			s.reportStale(subject{version: v}, mirror.IndexName, "still lists this version")
		case listed:
			lacks := slices.DeleteFunc(release.Platforms(), func(p provider.Platform) bool {
				return slices.ContainsFunc(items[v], func(it *item) bool { return it.platform == p }) || s.isServedStale(subject{v, p})
			})
			// What was pruned here does not come back with a publish, and is not missed.
			if here, known := s.Record.Releases[v]; len(lacks) > 0 && (!known || here.State == mirror.Listed) {
				s.lacking = append(s.lacking, s.run.lacks(s.address, v, lacks))
			}
		}
	}
}

func (r *auditor) lacks(a provider.Address, v provider.Version, platforms []provider.Platform) report.Problem {
	return report.Problem{
		Severity: report.Failure, Provider: a, Version: v, Message: fmt.Sprintf("it lacks %v, which %s has", platforms, r.Against.Location()),
		Remedy: "run " + r.command("publish --from "+quoted(r.Against.Location())),
	}
}

// reportLacking reports what the surveys missed, and the providers that only Against has.
func (r *auditor) reportLacking(ctx context.Context, theirs, surveyed []provider.Address) {
	r.Add(r.lacking...)
	parallel.Do(providersAtOnce, r.selected(theirs), func(a provider.Address) {
		if _, done := slices.BinarySearchFunc(surveyed, a, provider.Address.Compare); !done {
			s := &survey{run: r, Inspection: &mirror.Inspection{Record: mirror.NewRecord(a)}, address: a}
			s.readReference(ctx)
			s.findLacking(nil)
			r.Add(append(s.Problems(), s.lacking...)...)
		}
	})
}

// compareZip compares what is known of a zip with its pair in Against.
func (r *auditor) compareZip(ctx context.Context, it *item, ours []hashing.Hash) error {
	if it.reference == nil {
		return nil
	}
	theirs := it.reference.Hashes()
	if !r.Quick && !slices.ContainsFunc(theirs, isZH) {
		_, pkg, err := r.takeReference(ctx, it)
		if err != nil {
			return err
		}
		theirs = pkg.Hashes()
	}
	if contradict(ours, theirs) {
		return report.Errorf(report.Alarm, "find out which is right with --upstream; if it is the other, "+r.withdraw(it.address, it.version),
			"%s has other bytes for this package: %v there, %v here", r.Against.Location(), theirs, ours)
	}
	if !slices.ContainsFunc(ours, func(h hashing.Hash) bool { return slices.Contains(theirs, h) }) {
		return report.Errorf(report.Warning, "verify without --quick", "it was not compared with %s: they list no hash of the same kind", r.Against.Location())
	}
	return nil
}

// takeReference reads the zip of a package's pair in Against.
func (r *auditor) takeReference(ctx context.Context, it *item) (hashing.Contents, mirror.Package, error) {
	how, done := r.fetching(it)
	defer done()
	blob, pkg, err := r.Against.Take(ctx, it.address, it.version, it.platform, *it.reference, how)
	if err != nil {
		where := r.Against.Location()
		return hashing.Contents{}, pkg, new(report.From(err, report.Problem{Location: where, Remedy: "mend that mirror; `mirrorform verify " + quoted(where) + "` says how"}))
	}
	r.count(Counts{BytesRead: pkg.Size})
	return blob.Contents, pkg, blob.Close()
}

func isZH(h hashing.Hash) bool {
	_, ok := h.Digest()
	return ok
}

// contradict reports whether two lists of hashes have a scheme in common, and no hash in it.
func contradict(a, b []hashing.Hash) bool {
	return slices.ContainsFunc([]func(hashing.Hash) bool{isZH, hashing.Hash.IsH1}, func(inScheme func(hashing.Hash) bool) bool {
		return slices.ContainsFunc(a, inScheme) && slices.ContainsFunc(b, inScheme) &&
			!slices.ContainsFunc(a, func(h hashing.Hash) bool { return inScheme(h) && slices.Contains(b, h) })
	})
}
