package generate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// checkRelease refuses genuine sums that are another release's. A signature
// covers only the file names, so they are all that ties sums to a version.
func (s *versionSync) checkRelease(text []byte) error {
	sums, err := hashing.ParseSums(text)
	if err != nil {
		return report.Errorf(report.Alarm, "", "%v", err)
	}
	platforms := s.platforms.List
	for _, o := range s.offers {
		for p := range o.Packages {
			platforms = append(slices.Clip(platforms), p)
		}
	}
	for _, line := range sums {
		v, _, usual := s.address.ParseArchiveName(line.Name)
		couldName := func(p provider.Platform) bool { return s.address.CouldName(line.Name, s.version, p) }
		if usual && v == s.version || mirror.IsArchive(line.Name) && slices.ContainsFunc(platforms, couldName) {
			return nil
		}
	}
	return report.Errorf(report.Alarm, "", "its SHA256SUMS is genuine, but for another release: it lists %.200q", sums[0].Name)
}

// line finds a package in sums: under the name that its own registry gives, or
// else under a name with exactly its type, version and platform.
func (s *versionSync) line(sums hashing.Sums, p provider.Platform) (hashing.Line, bool) {
	for _, o := range s.offers {
		name := o.Packages[p].Name
		if digest, ok := sums.Lookup(name); ok && o.isRegistry() && s.address.CouldName(name, s.version, p) {
			return hashing.Line{Digest: digest, Name: name}, true
		}
	}
	return mirror.LineFor(sums, s.address, s.version, p)
}

// packageFor says what the bytes of a platform must be, and who may supply them.
func (s *versionSync) packageFor(p provider.Platform, v *verdict) (transfer.Package, error) {
	pkg := transfer.Package{Origins: originsOf(s.offers, p)}
	if v.evidence == nil {
		s.bindUnsigned(&pkg, p, v)
		return pkg, nil
	}
	sums, err := v.evidence.Lines()
	if err != nil {
		return pkg, err
	}
	line, found := s.line(sums, p)
	if !found {
		return pkg, s.notInSums(p, pkg.Origins)
	}
	pkg.SHA256, pkg.Signed = line.Digest, true
	if line.Name != s.address.ArchiveName(s.version, p) {
		pkg.Name = line.Name
	}
	for i, o := range s.offers {
		switch offered := o.Packages[p]; {
		case offered.Unpacked:
			pkg.Origins[i].Refusal = errors.New("it has only an unpacked folder, which signed sums cannot cover")
		case o.isRegistry() && len(offered.Hashes) > 0 && offered.Hashes[0] != line.Digest.ZH():
			pkg.Origins[i].Refusal = report.Errorf(report.Alarm, "", "wrong checksum: it gives %s, but the signed SHA256SUMS gives %s", offered.Hashes[0], line.Digest)
		}
	}
	return pkg, nil
}

func (s *versionSync) notInSums(p provider.Platform, origins []transfer.Origin) error {
	problem := &report.Problem{Severity: report.Failure, Message: "the signed SHA256SUMS has no line for this package"}
	for i, o := range s.offers {
		said := "it offers the package"
		if name := o.Packages[p].Name; name != "" && !s.address.CouldName(name, s.version, p) {
			problem.Severity, said = report.Alarm, fmt.Sprintf("it offers %.200q, which is the name of another package", name)
		} else if origins[i].Refusal != nil {
			said = origins[i].Refusal.Error()
		}
		problem.Answers = append(problem.Answers, report.Answer{Source: o.name, Said: said})
	}
	return problem
}

// bindUnsigned holds an unsigned package to all that is said about it: the
// registry's checksum, any sums found, and each source's own hashes.
func (s *versionSync) bindUnsigned(pkg *transfer.Package, p provider.Platform, v *verdict) {
	for i, o := range s.offers {
		offered, has := o.Packages[p]
		if sums, err := hashing.ParseSums(o.Sums); err == nil {
			if line, ok := s.line(sums, p); ok {
				pkg.Claims = append(pkg.Claims, []hashing.Hash{line.Digest.ZH()})
			}
		}
		if o.isRegistry() {
			pkg.Claims = append(pkg.Claims, offered.Hashes)
		}
		pkg.Origins[i].Claims = offered.Hashes
		if has && !v.anyUnsigned && !o.AllowUnsigned {
			pkg.Origins[i].Refusal = errors.New("it has the package, unsigned, but no `allow_unsigned: true`")
		}
	}
	for i, o := range s.offers {
		if o.Packages[p].Unpacked && slices.ContainsFunc(pkg.Claims, func(c []hashing.Hash) bool { return len(c) > 0 }) {
			pkg.Origins[i].Refusal = errors.New("it has only an unpacked folder, and a checksum of the original zip is known")
		}
	}
}
