package audit

import (
	"context"
	"slices"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// compareUpstream compares a provider with its registry. Another tool's packages
// take part with the SHA-256 that the audit found for them.
func (r *auditor) compareUpstream(ctx context.Context, a provider.Address) {
	inspection, err := r.mirror.Inspect(ctx, a)
	if err != nil {
		r.fail(ctx, err, report.Problem{Provider: a})
		return
	}
	record := mirror.NewRecord(a)
	for v, release := range inspection.Record.Releases {
		record.Releases[v] = release.Only(func(p provider.Platform) bool { return release.Packages[p].Adopted == nil })
	}
	for _, it := range r.foreign[a] {
		release, known := record.Releases[it.version]
		if !known {
			release = mirror.Release{State: mirror.Listed, Packages: map[provider.Platform]mirror.Package{}}
			record.Releases[it.version] = release
		}
		pkg := mirror.Package{SHA256: it.digest}
		if i := slices.IndexFunc(it.listed, isZH); i >= 0 && it.digest.IsZero() {
			pkg.SHA256, _ = it.listed[i].Digest()
		}
		if it.dir == "" && !pkg.SHA256.IsZero() {
			release.Packages[it.platform] = pkg
			continue
		}
		r.Add(report.Problem{
			Severity: report.Warning, Provider: a, Message: "packages whose zip was not read were not compared with the registry",
			Remedy: "verify the mirror that holds the zips, without --quick",
		})
	}
	if len(record.Versions(mirror.Listed)) == 0 {
		return
	}
	if problems := r.Upstream(ctx, record); ctx.Err() == nil {
		r.Add(problems...)
	}
}
