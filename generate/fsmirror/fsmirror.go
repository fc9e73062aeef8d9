// Package fsmirror is the source that reads a filesystem mirror, packed or unpacked.
package fsmirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/mirrorform/mirrorform/generate/source"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/spool"
	"github.com/mirrorform/mirrorform/internal/tree"
)

// Source reads a folder in either of the clients' layouts.
type Source struct {
	folders func() (map[provider.Address][]string, error)

	mu      sync.Mutex
	scanned map[provider.Address]tree.Provider
}

// New returns the source in dir.
func New(dir string) *Source {
	return &Source{
		folders: sync.OnceValues(func() (map[provider.Address][]string, error) { return tree.Providers(dir) }),
		scanned: map[provider.Address]tree.Provider{},
	}
}

// List implements source.Source.
func (s *Source) List(_ context.Context, a provider.Address) (source.Listing, error) {
	folders, err := s.folders()
	if err != nil {
		return source.Listing{}, err
	}
	found, err := tree.Scan(a, folders[a])
	if err != nil {
		return source.Listing{}, err
	}
	if len(found.Packages) == 0 {
		return source.Listing{}, fmt.Errorf("%w: it has no package in %s", source.ErrAbsent, a)
	}
	listing := source.Listing{Versions: map[provider.Version]source.Listed{}}
	for _, pkg := range found.Packages {
		listing.Versions[pkg.Version] = source.Listed{Platforms: append(listing.Versions[pkg.Version].Platforms, pkg.Platform)}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scanned[a] = found
	return listing, nil
}

// Offer implements source.Source.
func (s *Source) Offer(_ context.Context, request source.Request) source.Offer {
	s.mu.Lock()
	found := s.scanned[request.Address]
	s.mu.Unlock()
	offer := source.Offer{Packages: map[provider.Platform]source.Package{}, Faults: map[provider.Platform]error{}}
	for _, pkg := range found.Packages {
		if have, taken := offer.Packages[pkg.Platform]; pkg.Version != request.Version || taken && !have.Unpacked {
			continue
		}
		describe := packed
		if pkg.Unpacked {
			describe = unpacked
		}
		if offered, err := describe(pkg.Path); err != nil {
			offer.Faults[pkg.Platform] = err
		} else {
			offer.Packages[pkg.Platform] = offered
		}
	}
	offer.Beside, offer.Err = mirror.FindBeside(request.Address.SumsName(request.Version), found.Others, readSmall)
	if offer.Signatures != nil && offer.Sums == nil {
		offer.Beside, offer.Err = mirror.Beside{}, errors.New("it has a signature without its SHA256SUMS file")
	}
	return offer
}

func packed(path string) (source.Package, error) {
	info, err := os.Stat(path)
	if err != nil {
		return source.Package{}, err
	}
	return source.Package{
		Size: info.Size(),
		// The zip is copied before it is hashed, so what was checked is what is stored.
		Download: func(ctx context.Context, into *spool.File) error {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			return into.Fill(ctx, file, info.Size())
		},
		Measure: func(ctx context.Context) (hashing.Hash, error) {
			digest, err := tree.Sum(ctx, path)
			return digest.ZH(), err
		},
	}, nil
}

func readSmall(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, hashing.MaxEvidenceSize+1))
	if len(data) > hashing.MaxEvidenceSize {
		return nil, fmt.Errorf("%s is larger than the limit of 1 MiB", path)
	}
	return data, err
}
