package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// Options configure Export.
type Options struct {
	Selection mirror.Selection
	// Since is what the far side has. Its zips are left out.
	Since Inventory
	// Pins, if set, are the only signers accepted.
	Pins hashing.Pins
	// DryRun checks signatures, and neither reads a zip nor writes.
	DryRun bool
	// Progress may be nil.
	Progress transfer.Progress
}

// Result is what Export wrote or, in a dry run, would write.
type Result struct {
	DryRun bool `json:"dry_run"`
	// SHA256 and Size are those of the whole tar. They are zero if there is none.
	SHA256 hashing.Digest `json:"sha256,omitzero"`
	Size   int64          `json:"size,omitempty"`
	// Files are the paths to carry across. Output.Commit gives them.
	Files    []string  `json:"files"`
	Versions []Carried `json:"versions"`
	// LeftOut counts the selected packages that the far side has.
	LeftOut  int             `json:"left_out"`
	Problems report.Problems `json:"problems"`
}

// Carried is a version with zips in the bundle.
type Carried struct {
	Provider  provider.Address    `json:"provider"`
	Version   provider.Version    `json:"version"`
	Platforms []provider.Platform `json:"platforms"`
	// Size is that of the zips. A dry run does not know it for another tool's mirror.
	Size int64 `json:"size"`
	// Signer is empty unless every package of the version is signed.
	Signer hashing.Fingerprint `json:"signer,omitempty"`
}

var errUnsound = errors.New("the mirror is not sound")

// exporter is one run of Export. Only the pipeline's finishing side touches w,
// result, selected and the records being built.
type exporter struct {
	report.Collector
	from     transfer.Reader
	options  Options
	root     mirror.Root
	steps    *pipeline
	scratch  *spool.Area
	w        *writer
	result   *Result
	selected Inventory
}

// Export writes the selected part of a mirror to out. The bytes depend only on
// the packages and their evidence. A bundle is all that was asked for or nothing:
// unless the result's problems have exit code 0, out holds no valid bundle.
func Export(ctx context.Context, from transfer.Reader, out io.Writer, options Options) *Result {
	x := &exporter{
		from: from, options: options, steps: newPipeline(), scratch: spool.Temporary(math.MaxInt64), w: newWriter(out),
		result: &Result{DryRun: options.DryRun, Files: []string{}, Versions: []Carried{}}, selected: Inventory{},
	}
	settings, _ := from.Settings(ctx) // Walk and Package report it
	x.root = mirror.Root{Format: mirror.Format, Settings: portable(settings)}
	from.Walk(ctx, options.Selection, 1, &x.Collector, func(record *mirror.Record) { x.addProvider(ctx, record) })
	x.steps.wait()

	if x.Problems().ExitCode() != 0 || ctx.Err() != nil || options.DryRun {
		x.w.abandon(errUnsound)
	}
	x.addEnd()
	if err := x.w.end(); err == nil {
		x.result.SHA256, x.result.Size = x.w.digest, x.w.size
	} else if !errors.Is(err, errUnsound) {
		x.Add(report.From(fmt.Errorf("writing the bundle: %w", report.DiskFull(err)), report.Problem{}))
	}
	x.result.Problems = x.Problems()
	return x.result
}

// portable keeps the settings that hold wherever a mirror is, in one spelling.
func portable(s mirror.Settings) (kept mirror.Settings) {
	if !s.HasSite() {
		kept.Site = s.Site
	}
	if s.HasRegistry() {
		kept.RegistryProtocol = s.RegistryProtocol
	}
	return kept
}

func (x *exporter) addEnd() {
	doc := inventoryDocument{Packages: x.selected, Earlier: Inventory{}}
	x.options.Since.each(func(a provider.Address, v provider.Version, p provider.Platform, digest hashing.Digest) {
		if _, selected := x.selected[a][v][p]; !selected {
			doc.Earlier.add(a, v, p, digest)
		}
	})
	data, err := doc.encode()
	if err != nil {
		x.w.abandon(err)
	}
	x.w.files(x.root.Files())
	x.w.file(inventoryName, data)
}

func (x *exporter) fail(ctx context.Context, err error, about report.Problem) {
	if err == nil {
		return
	}
	x.w.abandon(errUnsound)
	if errors.Is(err, mirror.ErrNotFound) {
		about.Severity = report.Alarm
	}
	about.Location = x.from.Location()
	about.Remedy = fmt.Sprintf("mend the mirror (`mirrorform verify %s` says how), or select around it", about.Location)
	if ctx.Err() == nil {
		x.Add(report.From(err, about))
	}
}

// section is one provider's part of the bundle.
type section struct {
	// record is the provider as the bundle describes it.
	record  *mirror.Record
	carried map[provider.Version][]provider.Platform
}

// addProvider writes a provider's new zips and then, if there were any, its documents.
func (x *exporter) addProvider(ctx context.Context, source *mirror.Record) {
	a, versions := source.Provider, source.Versions(mirror.Listed)
	slices.Reverse(versions)
	x.root.Providers = append(x.root.Providers, a)
	s := section{record: mirror.NewRecord(a), carried: map[provider.Version][]provider.Platform{}}
	// Another tool's releases are attested first, as that tells what their bytes must be.
	attested := map[provider.Version]bool{}
	for v, release := range source.Releases {
		if attested[v] = release.HasAdopted(); !attested[v] {
			continue
		}
		if release, err := x.from.Attest(ctx, source, v, x.options.Pins); err == nil {
			source.Releases[v] = release
		} else {
			attested[v] = false // it fails again, in its turn
		}
	}
	news := false
	for v, release := range source.Releases {
		s.record.Releases[v] = mirror.Release{
			State: mirror.Listed, Protocols: release.Protocols, Evidence: release.Evidence, Packages: map[provider.Platform]mirror.Package{},
		}
		for p, pkg := range release.Packages {
			news = news || !x.farSideHas(a, v, p, pkg)
		}
	}
	for _, v := range versions {
		if news && !attested[v] {
			x.steps.add(1, func() func() {
				_, err := x.from.Attest(ctx, source, v, x.options.Pins)
				return func() { x.fail(ctx, err, report.Problem{Provider: a, Version: v}) }
			})
		}
		for _, p := range source.Releases[v].Platforms() {
			x.addPackage(ctx, s, v, p, source.Releases[v].Packages[p])
		}
	}
	x.steps.add(fetchWeight, func() func() { return func() { x.finishProvider(ctx, s, versions) } })
}

func (x *exporter) farSideHas(a provider.Address, v provider.Version, p provider.Platform, pkg mirror.Package) bool {
	digest, listed := x.options.Since[a][v][p]
	return listed && digest == pkg.SHA256
}

func (x *exporter) finishProvider(ctx context.Context, s section, versions []provider.Version) {
	versions = slices.DeleteFunc(slices.Clone(versions), func(v provider.Version) bool { return s.carried[v] == nil })
	for _, v := range versions {
		release := s.record.Releases[v]
		carried := Carried{Provider: s.record.Provider, Version: v, Platforms: s.carried[v]}
		for _, p := range carried.Platforms {
			carried.Size += release.Packages[p].Size
		}
		if release.Signed() {
			carried.Signer = release.Evidence.Signer
		}
		x.result.Versions = append(x.result.Versions, carried)
	}
	if len(versions) > 0 && !x.options.DryRun && x.w.err == nil {
		files, err := s.record.Files(x.root.Settings, versions)
		x.fail(ctx, err, report.Problem{Provider: s.record.Provider})
		x.w.files(files)
	}
}
