package bundle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// CheckBase fails if the bundle is a delta and the store lacks a package that it
// leaves out. A version that the store has pruned is not missed.
func (b *Bundle) CheckBase(ctx context.Context, store mirror.Store) error {
	if !b.sealed {
		return nil
	}
	doc, err := b.inventory()
	if err != nil {
		return new(report.From(err, report.Problem{Location: b.path}))
	}
	target := mirror.Open(store, mirror.Options{})
	var unread report.Collector
	addresses := slices.SortedFunc(maps.Keys(doc.Packages), provider.Address.Compare)
	lacking := slices.Concat(parallel.Map(transfer.Versions, addresses, func(a provider.Address) []string {
		lacking, err := b.lacking(ctx, target, a, doc.Packages)
		if err != nil {
			unread.Add(report.From(err, report.Problem{Location: target.Location(), Provider: a}))
		}
		return lacking
	})...)
	if problems := unread.Problems(); len(problems) > 0 {
		return problems[:1]
	}
	if len(lacking) == 0 {
		return nil
	}
	return &report.Problem{
		Severity: report.Failure, Location: b.path,
		Message: fmt.Sprintf("it is a delta, and %s lacks packages of its base: %s", target.Location(), some(lacking)),
		Remedy: fmt.Sprintf("import the earlier bundles first; or write `mirrorform export --from %s --inventory -o FILE` here, and export again with --since FILE. Nothing was imported",
			target.Location()),
	}
}

// lacking names a provider's packages that neither the bundle nor the target has.
func (b *Bundle) lacking(ctx context.Context, target *mirror.Mirror, a provider.Address, selected Inventory) (names []string, err error) {
	var record *mirror.Record
	for _, v := range slices.SortedFunc(maps.Keys(selected[a]), provider.Version.Compare) {
		for _, p := range slices.SortedFunc(maps.Keys(selected[a][v]), provider.Platform.Compare) {
			if _, carried := b.from(mirror.ArchiveKey(a, v, p)); carried {
				continue
			}
			if record == nil {
				if record, err = target.Read(ctx, a); errors.Is(err, mirror.ErrNotFound) {
					record = mirror.NewRecord(a)
				} else if err != nil {
					return nil, err
				}
			}
			release, known := record.Releases[v]
			pkg, has := release.Packages[p]
			if pruned := known && release.State != mirror.Listed; !pruned && (!has || pkg.Adopted == nil && pkg.SHA256 != selected[a][v][p]) {
				names = append(names, fmt.Sprint(a, " ", v, " ", p))
			}
		}
	}
	return names, nil
}
