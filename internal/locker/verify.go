package locker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// recompute returns the release with the wanted packages hashed from their zips,
// which must bear out all that the mirror says of them.
func (c *catalog) recompute(ctx context.Context, id releaseID, release mirror.Release) (mirror.Release, error) {
	type outcome struct {
		pkg mirror.Package
		err error
	}
	platforms := slices.DeleteFunc(release.Platforms(), func(p provider.Platform) bool { return !c.wants(p) })
	outcomes := parallel.Map(atOnce, platforms, func(p provider.Platform) outcome {
		pkg, err := c.hash(ctx, id, p, release.Packages[p])
		return outcome{pkg, err}
	})
	release.Packages = maps.Clone(release.Packages)
	var errs []error
	for i, o := range outcomes {
		release.Packages[platforms[i]] = o.pkg
		if o.err != nil {
			errs = append(errs, c.note(id, o.err))
		}
	}
	return release, errors.Join(errs...)
}

func (c *catalog) hash(ctx context.Context, id releaseID, p provider.Platform, recorded mirror.Package) (mirror.Package, error) {
	c.fetching <- struct{}{}
	defer func() { <-c.fetching }()
	blob, pkg, err := c.mirror.Take(ctx, id.address, id.version, p, recorded, transfer.Fetching{Scratch: c.scratch, InPlace: true, Inflate: true})
	if err == nil {
		return pkg, blob.Close()
	}
	if errors.Is(err, mirror.ErrNotFound) {
		err = report.Errorf(report.Alarm, "", "the zip is listed, but missing")
	}
	return pkg, new(report.From(err, report.Problem{Platform: p, Remedy: "audit the mirror with `mirrorform verify`"}))
}
