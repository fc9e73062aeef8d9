package bundle

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
	"github.com/mirrorform/mirrorform/internal/transfer"
)

// Zips up to smallZip are read ahead into memory, and a few that need scratch
// disk or inflating are fetched ahead. The rest are streamed in their turn.
const (
	smallZip    = 1 << 20
	fetchWeight = window / 4
)

// zipCopier writes a zip that has been made ready, or just lets go of it.
type zipCopier func(key string, wanted bool) error

func (x *exporter) addPackage(ctx context.Context, s section, v provider.Version, p provider.Platform, pkg mirror.Package) {
	a := s.record.Provider
	weight, ready := int64(1), func() (zipCopier, error) { return func(string, bool) error { return nil }, nil }
	if !x.options.DryRun && !x.farSideHas(a, v, p, pkg) {
		origin := x.from.Package(a, v, p, pkg).Origins[0]
		ready = func() (zipCopier, error) {
			return x.stream(ctx, origin, pkg, fmt.Sprint(a.Namespace, "/", a.Type, " ", v, " ", p))
		}
		if pkg.Adopted != nil || origin.Open == nil || origin.Refusal != nil {
			weight, ready = fetchWeight, func() (copyZip zipCopier, err error) {
				copyZip, pkg, err = x.fetch(ctx, a, v, p, pkg)
				return copyZip, err
			}
		}
	}
	x.steps.add(weight, func() func() {
		copyZip, err := ready()
		return func() {
			wanted := !x.farSideHas(a, v, p, pkg)
			if err == nil {
				err = copyZip(mirror.ArchiveKey(a, v, p), wanted)
			}
			x.fail(ctx, err, report.Problem{Provider: a, Version: v, Platform: p})
			pkg.Source, pkg.BaseURL = "", ""
			s.record.Releases[v].Packages[p] = pkg
			x.selected.add(a, v, p, pkg.SHA256)
			if wanted {
				s.carried[v] = append(s.carried[v], p)
			} else {
				x.result.LeftOut++
			}
		}
	})
}

// fetch readies a zip that has to be downloaded, or whose hashes are not known yet.
func (x *exporter) fetch(ctx context.Context, a provider.Address, v provider.Version, p provider.Platform, pkg mirror.Package) (zipCopier, mirror.Package, error) {
	blob, pkg, err := x.from.Take(ctx, a, v, p, pkg, transfer.Fetching{Scratch: x.scratch, InPlace: true})
	return func(key string, wanted bool) error {
		defer blob.Close()
		if !wanted {
			return nil
		}
		return x.w.archive(key, spool.Interruptible(ctx, blob.Content.Reader()), pkg)
	}, pkg, err
}

// stream readies a recorded zip that the store holds.
func (x *exporter) stream(ctx context.Context, origin transfer.Origin, pkg mirror.Package, name string) (zipCopier, error) {
	read := func(use func(io.Reader) error) error {
		if x.w.stopped() {
			return nil
		}
		object, err := origin.Open(ctx)
		if err != nil {
			return err
		}
		defer object.Body.Close()
		if object.Size >= 0 && object.Size != pkg.Size {
			return checkArchive(pkg.SHA256, object.Size, pkg)
		}
		return use(spool.Interruptible(ctx, object.Body))
	}
	if pkg.Size > smallZip {
		return func(key string, _ bool) error {
			return read(func(body io.Reader) error {
				return x.metered(name, pkg.Size, body, func(body io.Reader) error { return x.w.archive(key, body, pkg) })
			})
		}, nil
	}
	data := bytes.NewBuffer(make([]byte, 0, pkg.Size+bytes.MinRead))
	err := read(func(body io.Reader) error {
		if _, err := data.ReadFrom(io.LimitReader(body, pkg.Size)); err != nil {
			return err
		}
		return checkArchive(hashing.Sum(data.Bytes()), int64(data.Len()), pkg)
	})
	return func(key string, _ bool) error {
		x.w.file(key, data.Bytes())
		return nil
	}, err
}

// metered shows progress while use reads body.
func (x *exporter) metered(name string, size int64, body io.Reader, use func(io.Reader) error) error {
	if x.options.Progress == nil {
		return use(body)
	}
	meter := x.options.Progress.Start(name)
	meter.SetSize(size)
	err, source := use(io.TeeReader(body, advancer{meter})), ""
	if err == nil {
		source = x.from.Location()
	}
	meter.Done(source)
	return err
}

type advancer struct{ transfer.Meter }

func (a advancer) Write(p []byte) (int, error) {
	a.Advance(len(p))
	return len(p), nil
}
