// Package direct is the source that asks each provider's own registry.
package direct

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"

	"github.com/mirrorform/mirrorform/generate/source"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
)

const (
	maxDiscoverySize = 1 << 20
	// maxValues bounds the memory that a reply takes once decoded. A real version
	// with a dozen platforms has 27 commas.
	maxValues = 1_000_000
	// maxWarnings is how many of a listing's warnings are worth showing.
	maxWarnings = 10
)

// Overrides are the `host` blocks of the clients' CLI configuration.
type Overrides interface {
	// ProvidersURL returns a nil URL for a block with no providers service.
	ProvidersURL(host provider.Host) (u *url.URL, overridden bool)
}

// Source speaks the provider registry protocol.
type Source struct {
	client    *httpx.Client
	overrides Overrides
	services  parallel.Memo[provider.Host, *url.URL]
}

// New returns the source.
func New(client *httpx.Client, overrides Overrides) *Source {
	return &Source{client: client, overrides: overrides}
}

func (s *Source) discover(ctx context.Context, host provider.Host) (*url.URL, error) {
	noRegistry := fmt.Errorf("%w: %s has no provider registry", source.ErrAbsent, host)
	if u, overridden := s.overrides.ProvidersURL(host); overridden && u == nil {
		return nil, noRegistry
	} else if overridden {
		return u, nil
	}
	var services struct {
		Providers string `json:"providers.v1"`
	}
	doc, err := getJSON(ctx, s.client, &url.URL{Scheme: "https", Host: string(host), Path: "/.well-known/terraform.json"}, maxDiscoverySize, &services)
	if httpx.IsNotFound(err) || err == nil && services.Providers == "" {
		return nil, noRegistry
	}
	if err != nil {
		return nil, err
	}
	u, err := doc.Resolve(services.Providers)
	if err == nil && u.User != nil {
		return nil, fmt.Errorf("%s names its registry with a user name in the URL", host)
	}
	return u, err
}

// endpoint returns the URL of a path below a provider, and the context in which
// requests to the registry carry its token.
func (s *Source) endpoint(ctx context.Context, a provider.Address, path string) (context.Context, *url.URL, error) {
	base, err := s.services.Get(a.Host, func() (*url.URL, error) { return s.discover(ctx, a.Host) })
	if err != nil {
		return ctx, nil, err
	}
	return httpx.OnBehalfOf(ctx, a.Host, base), base.ResolveReference(&url.URL{Path: a.Namespace + "/" + a.Type + "/" + path}), nil
}

func getJSON[T any](ctx context.Context, client *httpx.Client, u *url.URL, limit int64, into *T) (httpx.Document, error) {
	doc, err := client.Get(ctx, u, limit)
	if err != nil {
		return doc, err
	}
	if bytes.Count(doc.Data, []byte(",")) > maxValues {
		return doc, fmt.Errorf("%s: the reply has more values than the limit of 1,000,000", httpx.Redact(u))
	}
	if err := mirror.DecodeJSON(doc.Data, into); err != nil {
		return doc, fmt.Errorf("%s: %w", httpx.Redact(u), err)
	}
	return doc, nil
}

// namesVersions tells an empty list, which may be null, from a gateway's error
// with status 200. Taking that for an answer would let `allow_unsigned` apply.
func namesVersions(reply []byte) bool {
	var fields struct {
		Versions json.RawMessage `json:"versions"`
	}
	return mirror.DecodeJSON(reply, &fields) == nil && fields.Versions != nil
}

// List implements source.Source.
func (s *Source) List(ctx context.Context, a provider.Address) (source.Listing, error) {
	ctx, u, err := s.endpoint(ctx, a, "versions")
	if err != nil {
		return source.Listing{}, err
	}
	var reply struct {
		Versions []struct {
			Version   string   `json:"version"`
			Protocols []string `json:"protocols"`
			Platforms []struct {
				OS   string `json:"os"`
				Arch string `json:"arch"`
			} `json:"platforms"`
		} `json:"versions"`
		Warnings []string `json:"warnings"`
	}
	switch doc, err := getJSON(ctx, s.client, u, mirror.MaxDocumentSize, &reply); {
	case httpx.IsNotFound(err):
		return source.Listing{}, fmt.Errorf("%w: %s does not know this provider", source.ErrAbsent, a.Host)
	case err != nil:
		return source.Listing{}, err
	case reply.Versions == nil && !namesVersions(doc.Data):
		return source.Listing{}, fmt.Errorf("%s: the reply is JSON, but no list of versions", httpx.Redact(u))
	}
	listing := source.Listing{Versions: make(map[provider.Version]source.Listed, len(reply.Versions)), Warnings: reply.Warnings[:min(len(reply.Warnings), maxWarnings)]}
	for _, entry := range reply.Versions {
		v, err := provider.ParseVersion(entry.Version)
		if err != nil {
			if len(listing.Warnings) < maxWarnings {
				listing.Warnings = append(listing.Warnings, fmt.Sprintf("it lists %.100q, which is no version and was skipped", entry.Version))
			}
			continue
		}
		listed := source.Listed{Protocols: entry.Protocols, Platforms: listing.Versions[v].Platforms}
		for _, platform := range entry.Platforms {
			if p, err := provider.ParsePlatform(platform.OS + "_" + platform.Arch); err == nil {
				listed.Platforms = append(listed.Platforms, p)
			}
		}
		listing.Versions[v] = listed
	}
	return listing, nil
}
