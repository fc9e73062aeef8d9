package audit

import (
	"context"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

type archives = map[provider.Platform]mirror.Archive

// checkVersion checks a version that the record or the index has, and keeps its packages.
func (s *survey) checkVersion(ctx context.Context, v provider.Version) {
	s.checkListing(v)
	release, recorded := s.Record.Releases[v]
	if ctx.Err() != nil || recorded && !release.Stored() {
		return
	}
	key := mirror.Key(s.address, mirror.VersionName(v))
	listed := s.readArchives(ctx, key, v)
	if recorded {
		s.checkRecorded(ctx, v, release, listed)
	}
	for p, archive := range listed {
		if _, known := release.Packages[p]; known {
			continue
		}
		if s.Recorded {
			s.add(report.Warning, subject{v, p}, "find out who added it; to adopt it, "+s.run.repair(), "%s lists this package, and the record does not", s.name(key))
		}
		s.keepForeign(subject{v, p}, archive, nil)
	}
}

// readArchives returns what a VERSION.json lists, or nil after saying why not.
func (s *survey) readArchives(ctx context.Context, key string, v provider.Version) archives {
	remedy := s.run.repair()
	if !s.Recorded {
		remedy = "restore that file, or take the version out of " + mirror.IndexName
	}
	data, state := s.read(ctx, key)
	listed, err := mirror.ClientArchives(data)
	switch {
	case state == missing && s.isStale(v):
	case state == missing && !s.indexed[v]:
		s.reportBehind(subject{version: v}, "%s is missing", s.name(key))
	case state == missing:
		s.add(report.Alarm, subject{version: v}, remedy, "%s is missing, so every network client that picks this version fails", s.name(key))
	case state == present && err != nil:
		s.add(report.Alarm, subject{version: v}, remedy, "clients cannot use %s: %v", s.name(key), err)
	}
	return listed
}

// checkRecorded checks a stored release against the record, and keeps its packages.
func (s *survey) checkRecorded(ctx context.Context, v provider.Version, release mirror.Release, listed archives) {
	sound, trusted := s.checkEvidence(v, release)
	if !sound {
		// Nothing can be held to a record that contradicts itself.
		for p, pkg := range release.Packages {
			s.keep(&item{address: s.address, subject: subject{v, p}, key: mirror.ArchiveKey(s.address, v, p), recorded: &pkg, broken: true})
		}
		return
	}
	wanted := s.checkDerived(ctx, v, listed)
	for p, pkg := range release.Packages {
		archive, isListed := listed[p]
		if !isListed || pkg.Adopted == nil && !s.sameZip(subject{v, p}, archive, wanted[p]) {
			archive = wanted[p]
		}
		if pkg.Adopted != nil {
			s.keepForeign(subject{v, p}, archive, pkg.Hashes())
			continue
		}
		it := &item{
			address: s.address, subject: subject{v, p}, link: archive.URL, recorded: &pkg,
			retired: release.State == mirror.Retired, signed: pkg.Signed, trusted: trusted && pkg.Signed,
		}
		// A zip that has moved to an archive_base_url may have left a copy here.
		key := mirror.ArchiveKey(s.address, v, p)
		if _, exists, _ := s.listing(key); exists || pkg.BaseURL == "" {
			it.key = key
		}
		s.keepZip(it)
	}
}

// checkDerived checks a release's derived files, given what its VERSION.json
// lists, and returns what that should list.
func (s *survey) checkDerived(ctx context.Context, v provider.Version, listed archives) (wanted archives) {
	for _, file := range s.ReleaseFiles(v) {
		if !mirror.IsProtocolDocument(file.Key) {
			s.checkBytes(ctx, file, subject{version: v})
			continue
		}
		want, _ := mirror.ClientArchives(file.Render()) // ours are readable
		if file.Key == mirror.Key(s.address, mirror.VersionName(v)) {
			wanted = want
			s.compareArchives(file.Key, v, listed, want)
			continue
		}
		// Some clients ask for the document under another spelling.
		alias := s.readArchives(ctx, file.Key, v)
		s.compareArchives(file.Key, v, alias, want)
		for p := range alias {
			if _, recorded := want[p]; !recorded {
				s.add(report.Alarm, subject{v, p}, s.run.repair(), "%s lists this package, and the record does not", s.name(file.Key))
			}
		}
	}
	return wanted
}

// checkEvidence reports whether the release's evidence holds, and whether a trusted key gave it.
func (s *survey) checkEvidence(v provider.Version, release mirror.Release) (sound, trusted bool) {
	pins := s.run.pins(s.address)
	// Packages without a signature are left to bindToSums, which names each.
	release = release.Only(func(p provider.Platform) bool { return release.Packages[p].Signed })
	if len(release.Packages) == 0 {
		pins = hashing.Pins{}
	}
	pinned := release.Check(s.address, v, pins)
	if pinned == nil {
		return true, !pins.IsZero()
	}
	problem := report.From(pinned, subject{version: v}.of(s.address))
	problem.Remedy = s.run.withdraw(s.address, v)
	if sound = release.Check(s.address, v, hashing.Pins{}) == nil; sound && !pins.Allows(release.Evidence.Signer) {
		problem.Remedy = "if you trust that key, pin it too; otherwise " + problem.Remedy
	}
	s.Add(problem)
	return sound, false
}

// compareArchives holds a VERSION.json to the record. Clients accept a zip that
// has any one of the listed hashes, so each has to be right.
func (s *survey) compareArchives(key string, v provider.Version, listed, wanted archives) {
	if listed == nil {
		return
	}
	for p, want := range wanted {
		about, pkg := subject{v, p}, s.Record.Releases[v].Packages[p]
		got, has := listed[p]
		wrong := slices.IndexFunc(got.Hashes, func(h hashing.Hash) bool { return !slices.Contains(pkg.Hashes(), h) })
		remedy := s.run.repair()
		if pkg.Adopted != nil {
			remedy = "delete that file and " + remedy
		}
		switch {
		case !has && s.isServedStale(about):
		case !has && pkg.Adopted == nil:
			s.reportBehind(about, "%s hides this package, which the record lists", s.name(key))
		case !has:
			s.add(report.Alarm, about, remedy, "%s hides this package, which the record lists", s.name(key))
		case !s.sameZip(about, got, want):
			s.add(report.Alarm, about, remedy, "%s sends clients to %s instead of %s", s.name(key), shown(got.URL), shown(want.URL))
		case pkg.Adopted != nil && !contradict(pkg.Hashes(), got.Hashes):
		case wrong >= 0:
			s.add(report.Alarm, about, remedy, "%s lists %.100s, which is not a hash of the recorded package", s.name(key), got.Hashes[wrong])
		case slices.ContainsFunc(want.Hashes, func(h hashing.Hash) bool { return !slices.Contains(got.Hashes, h) }):
			s.add(report.Alarm, about, remedy, "%s lacks a hash that the record has", s.name(key))
		}
	}
}

func (s *survey) sameZip(about subject, got, want mirror.Archive) bool {
	if got.URL == want.URL {
		return true
	}
	gotKey, wantKey := s.keyOf(about, got), s.keyOf(about, want)
	return gotKey != "" && gotKey == wantKey
}

// keyOf returns the key of an entry's zip, or "" if it is outside the mirror.
func (s *survey) keyOf(about subject, archive mirror.Archive) string {
	if key, local := mirror.PackageKey(s.address, about.version, about.platform, mirror.Package{Adopted: &archive}); local {
		return key
	}
	return ""
}

// keepForeign keeps a package that only another tool's entry describes.
func (s *survey) keepForeign(about subject, archive mirror.Archive, adopted []hashing.Hash) {
	if len(archive.Hashes) == 0 {
		s.add(report.Warning, about, "with a manifest that selects this version, "+s.run.repair(),
			"%s lists no hash for this package, so clients do not check their download", mirror.VersionName(about.version))
	}
	s.keepZip(&item{address: s.address, subject: about, key: s.keyOf(about, archive), link: archive.URL, listed: archive.Hashes, adopted: adopted})
}

// keepZip keeps a zip, having checked what the listing says of it.
func (s *survey) keepZip(it *item) {
	size, exists, known := s.listing(it.key)
	if it.size, it.sized = size, known; known {
		if err := s.run.checkSize(it, size, exists); err != nil {
			s.Add(report.From(err, it.of(s.address)))
			it.broken = true
		}
	} else if it.recorded != nil {
		it.size = it.recorded.Size
	}
	s.keep(it)
}
