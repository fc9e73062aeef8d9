package transfer

import (
	"context"
	"io"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/spool"
)

// Release says what the right bytes of a version are and who has them.
type Release struct {
	// Evidence has been verified and is trusted, or is nil.
	Evidence  *mirror.Evidence
	Protocols []string
	// Packages covers the plan's Fetch.
	Packages map[provider.Platform]Package
	// Accept, if set, has the last word on the release before it is listed.
	Accept func(mirror.Release) error
	// About gives the place and the remedy for a package that cannot be had.
	About report.Problem
}

// Package is one wanted zip.
type Package struct {
	// SHA256 is the digest that the bytes must have, if any is known. With Signed
	// it is from the evidence, on the line for Name or else the usual name.
	SHA256 hashing.Digest
	Signed bool
	Name   string
	// Claims are further lists of hashes, each of which the bytes must fit.
	Claims [][]hashing.Hash
	// Known, if set, is a trusted description of the bytes with that SHA256,
	// which saves inflating them.
	Known *mirror.Package
	// Promised is set when the origin is a mirror that lists the package, which
	// is damaged if it lacks the zip.
	Promised bool
	// Origins are tried in order.
	Origins []Origin
}

// firstOrigin returns the origin that would be asked, or nil.
func (want Package) firstOrigin() *Origin {
	if i := slices.IndexFunc(want.Origins, func(o Origin) bool { return o.Refusal == nil }); i >= 0 {
		return &want.Origins[i]
	}
	return nil
}

// described reports whether all that the origins have to say of the bytes is known without fetching them.
func (want Package) described() bool {
	first := want.firstOrigin()
	return !want.SHA256.IsZero() || first == nil || len(first.Claims)+len(slices.Concat(want.Claims...)) > 0
}

// Origin is a place that may have a package's bytes.
type Origin struct {
	Name string
	Kind mirror.SourceKind
	// Refusal, if set, is why this origin cannot supply the package.
	Refusal error
	// Size is 0 if not known.
	Size int64
	// Claims is what the origin says of its own bytes.
	Claims []hashing.Hash
	// One of Download and Open is set. If Open's body is an io.ReaderAt it may be
	// read in place, more than once, so it must be a file that the user trusts.
	Download func(context.Context, *spool.File) error
	Open     func(context.Context) (*mirror.Object, error)
}

// downloader is a store that fetches large files better than by one Get.
type downloader interface {
	Download(ctx context.Context, key string, file *spool.File) error
}

// FromStore is the origin of a file in a mirror.
func FromStore(store mirror.Store, key string) Origin {
	origin := Origin{Name: store.Info().Location}
	if d, ok := store.(downloader); ok {
		origin.Download = func(ctx context.Context, file *spool.File) error { return d.Download(ctx, key, file) }
	} else {
		origin.Open = func(ctx context.Context) (*mirror.Object, error) { return store.Get(ctx, key) }
	}
	return origin
}

// Blob is a package that has been fetched and hashed.
type Blob struct {
	Content mirror.Content
	// Contents is empty if the zip was not inflated.
	Contents hashing.Contents
	// Unusable is set if the zip was to be inflated and could not be.
	Unusable error
	io.Closer
}
