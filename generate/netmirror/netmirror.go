// Package netmirror is the source that reads a network mirror, anyone's or ours.
package netmirror

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/mirrorform/mirrorform/generate/source"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/spool"
)

// Source speaks the network mirror protocol, and looks for signed sums beside the zips.
type Source struct {
	client  *httpx.Client
	base    *url.URL
	records parallel.Memo[provider.Address, *mirror.Record]
}

// New returns the source whose root is base.
func New(client *httpx.Client, base *url.URL) *Source {
	return &Source{client: client, base: base}
}

func (s *Source) get(ctx context.Context, key string, limit int64) (httpx.Document, error) {
	return s.client.Get(ctx, s.base.JoinPath(mirror.EscapePath(key)), limit)
}

// List implements source.Source.
func (s *Source) List(ctx context.Context, a provider.Address) (source.Listing, error) {
	doc, err := s.get(ctx, a.URLPath()+"/"+mirror.IndexName, mirror.MaxDocumentSize)
	if httpx.IsNotFound(err) {
		return source.Listing{}, fmt.Errorf("%w: it does not have this provider", source.ErrAbsent)
	}
	if err != nil {
		return source.Listing{}, err
	}
	versions, _, err := mirror.ParseIndex(doc.Data)
	if err != nil {
		return source.Listing{}, fmt.Errorf("%s: %w", httpx.Redact(doc.URL), err)
	}
	listing := source.Listing{Versions: make(map[provider.Version]source.Listed, len(versions))}
	for _, v := range versions {
		listing.Versions[v] = source.Listed{}
	}
	return listing, nil
}

// Offer implements source.Source.
func (s *Source) Offer(ctx context.Context, request source.Request) source.Offer {
	a, v := request.Address, request.Version
	var offer source.Offer
	var signature []byte
	optional := func(name string, into *[]byte) func() error {
		return func() error {
			doc, err := s.get(ctx, mirror.Key(a, name), hashing.MaxEvidenceSize)
			switch {
			case err == nil:
				*into = doc.Data
			// A 403 or a page is how some hosts say "no such file", but not for
			// one that the mirror's own record says it has.
			case !httpx.MayBeMissing(err), !httpx.IsNotFound(err) && s.record(ctx, a).Releases[v].Evidence != nil:
				return err
			}
			return nil
		}
	}
	offer.Err = parallel.All(
		func() (err error) {
			offer.Packages, err = s.packages(ctx, a, v)
			return err
		},
		optional(a.SumsName(v), &offer.Sums),
		optional(a.SignatureName(v), &signature),
	)
	if offer.Sums != nil && signature != nil {
		offer.Signatures, offer.Keys = [][]byte{signature}, recordedKeys(s.record(ctx, a))
	}
	return offer
}

func (s *Source) packages(ctx context.Context, a provider.Address, v provider.Version) (map[provider.Platform]source.Package, error) {
	doc, err := s.get(ctx, a.URLPath()+"/"+mirror.VersionName(v), mirror.MaxDocumentSize)
	if err != nil {
		return nil, err
	}
	archives, err := mirror.ParseVersionDocument(doc.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", httpx.Redact(doc.URL), err)
	}
	packages := make(map[provider.Platform]source.Package, len(archives))
	for p, archive := range archives {
		packages[p] = source.Package{Hashes: archive.Hashes, Download: func(ctx context.Context, file *spool.File) error {
			u, err := doc.Resolve(archive.URL)
			if err != nil {
				return err
			}
			return s.client.Download(ctx, u, nil, file)
		}}
	}
	return packages, nil
}

// record returns the provider's record if the mirror is one of ours, or else an
// empty one. Nothing in it is trusted, so failing to get it is no fault.
func (s *Source) record(ctx context.Context, a provider.Address) *mirror.Record {
	record, err := s.records.Get(a, func() (*mirror.Record, error) {
		doc, _ := s.get(ctx, mirror.Key(a, mirror.RecordName), mirror.MaxDocumentSize)
		return mirror.DecodeRecord(a, doc.Data)
	})
	if err != nil {
		return mirror.NewRecord(a)
	}
	return record
}

// recordedKeys gives material to a pinned fingerprint.
func recordedKeys(record *mirror.Record) (keys []hashing.Key) {
	for _, name := range slices.Sorted(maps.Keys(record.Keys)) {
		parsed, _ := hashing.ParseKeys([]byte(record.Keys[name]))
		keys = append(keys, parsed...)
	}
	return keys
}
