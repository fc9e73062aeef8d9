package transfer

import (
	"context"
	"maps"
	"slices"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// pointElsewhere moves a recorded package to the target's archive_base_url, which
// needs none of its bytes. The caller holds s.mu.
func (s *supply) pointElsewhere(l *leg) {
	pkg := l.was.Packages[s.platform]
	l.packages[s.platform], l.changed = pkg, append(l.changed, s.platform)
	s.supplied[s.platform] = Supplied{
		Platform: s.platform, Source: l.Settings().ArchiveBaseURL, Signed: pkg.Signed, Size: pkg.Size, H1: pkg.H1, ZH: pkg.SHA256.ZH(),
	}
}

// checkElsewhere makes sure that clients can have the zips of a target that holds
// none. It asks the URL even when another target of the run has just taken them,
// since nothing else says that the URL leads there.
func (d *delivery) checkElsewhere(ctx context.Context, l *leg) error {
	if l.HoldsArchives() {
		return nil
	}
	if slices.ContainsFunc(d.legs, func(other *leg) bool { return other.HoldsArchives() && other.contradicted }) {
		return report.Errorf(report.Failure, "settle the alarm about that target", "a target that holds zips has other bytes for this version")
	}
	// Asking for a zip that is yet to be sent would leave a 404 in a CDN's cache.
	if d.run.options.DryRun && slices.ContainsFunc(d.legs, func(other *leg) bool { return other.HoldsArchives() && !other.failed }) {
		return nil
	}
	due := map[provider.Platform]mirror.Package{}
	if l.was.State == mirror.Retired {
		maps.Copy(due, l.was.Only(func(p provider.Platform) bool { return l.was.Packages[p].BaseURL != "" }).Packages)
	}
	maps.Copy(due, l.packages)
	platforms := slices.SortedFunc(maps.Keys(due), provider.Platform.Compare)
	failures := parallel.Map(packages, platforms, func(p provider.Platform) error {
		return d.run.options.CheckURL(ctx, mirror.ArchiveURL(l.Settings().ArchiveBaseURL, d.address, d.plan.Version, p), due[p].Size)
	})
	first := slices.IndexFunc(failures, func(err error) bool { return err != nil })
	if first < 0 {
		return nil
	}
	outcome := "is not listed"
	if l.was.State == mirror.Listed {
		outcome = "stays as it was"
	}
	return report.Errorf(report.Failure,
		"correct archive_base_url, or publish the zips there, readable without a token: add the target behind that URL to this run, or run again once it is deployed",
		"the version %s, as its %s zip is not at archive_base_url: %v", outcome, platforms[first], failures[first])
}
