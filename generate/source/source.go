// Package source is what a link of the source chain has to offer. A source only
// reports: nothing it says is trusted until package generate has checked it.
package source

import (
	"context"
	"errors"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/spool"
)

// ErrAbsent means that the source answered and does not have the thing. Any
// other error means that it did not answer.
var ErrAbsent = errors.New("absent")

// Source is a place that has providers. It is safe for concurrent use.
type Source interface {
	// List returns the versions of a provider, or ErrAbsent.
	List(ctx context.Context, a provider.Address) (Listing, error)
	// Offer returns what the source has of one version, fetching no zip.
	Offer(ctx context.Context, request Request) Offer
}

// Listing is the versions that a source has.
type Listing struct {
	Versions map[provider.Version]Listed
	// Warnings are for the user. They are outside text.
	Warnings []string
}

// Listed is one version of a listing.
type Listed struct {
	// Platforms is empty if the listing does not tell.
	Platforms []provider.Platform
	Protocols []string
}

// Request asks for one version.
type Request struct {
	Address provider.Address
	Version provider.Version
	// Listed is what the source's own listing said of the version.
	Listed Listed
	// Platforms are those wanted; with All, any others that the source has are too.
	Platforms []provider.Platform
	All       bool
}

// Offer is what a source has of one version.
type Offer struct {
	// Packages may hold more platforms than were asked for.
	Packages map[provider.Platform]Package
	// Faults holds the platforms that the source should have, or gave no answer on.
	Faults map[provider.Platform]error
	// Beside is the evidence found.
	mirror.Beside
	Protocols []string
	// Err is set if the source gave no answer on the version or its evidence.
	Err error
}

// Package is one package that a source has.
type Package struct {
	// Name is the file name under which a registry says the sums list it.
	Name string
	// Hashes and Size are what the source claims; Size may be 0.
	Hashes []hashing.Hash
	Size   int64
	// Unpacked is set for a folder that we zip ourselves, which no sums can cover.
	Unpacked bool
	Download func(context.Context, *spool.File) error
	// Measure, which only a local source has, reads the package for one of its hashes.
	Measure func(context.Context) (hashing.Hash, error)
}
