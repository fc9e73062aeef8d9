// Package fsmirror is the source that reads a filesystem mirror, packed or unpacked.
package fsmirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/mirrorform/mirrorform/generate/source"
	"github.com/mirrorform/mirrorform/hashing"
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
	offer.Err = readEvidence(found.Others, request.Address.SumsName(request.Version), &offer)
	return offer
}

func packed(path string) (source.Package, error) {
	info, err := os.Stat(path)
	if err != nil {
		return source.Package{}, err
	}
	// The zip is copied before it is hashed, so what was checked is what is stored.
	return source.Package{Size: info.Size(), Download: func(ctx context.Context, into *spool.File) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return into.Fill(ctx, file, info.Size())
	}}, nil
}

// readEvidence reads the sums, their signatures (NAME.sig, or NAME.KEYID.sig as
// HashiCorp has them) and any key files.
func readEvidence(paths []string, sumsName string, offer *source.Offer) (err error) {
	sumsName = strings.ToLower(sumsName)
	var keyFiles []string
	for _, path := range paths {
		var signature []byte
		switch name := strings.ToLower(filepath.Base(path)); {
		case name == sumsName:
			offer.Sums, err = readSmall(path)
		case strings.HasPrefix(name, sumsName+".") && strings.HasSuffix(name, ".sig"):
			if signature, err = readSmall(path); err == nil {
				offer.Signatures = append(offer.Signatures, signature)
			}
		case slices.Contains([]string{".asc", ".gpg", ".pub"}, filepath.Ext(name)):
			keyFiles = append(keyFiles, path)
		}
		if err != nil {
			return err
		}
	}
	if offer.Signatures == nil {
		return nil
	}
	if offer.Sums == nil {
		return errors.New("it has a signature without its SHA256SUMS file")
	}
	for _, path := range keyFiles {
		data, _ := readSmall(path) // a file that is no key is none of our business
		keys, _ := hashing.ParseKeys(data)
		offer.Keys = append(offer.Keys, keys...)
	}
	return nil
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
