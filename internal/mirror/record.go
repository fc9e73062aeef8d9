package mirror

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Format is the version of the stored format that this program writes.
const Format = 1

// Record is all that a mirror knows about one provider. Every other file in the
// provider's folder but the zips is derived from it. A Record that this package
// hands out is shared and must not be changed.
type Record struct {
	Format   int                          `json:"format"`
	Provider provider.Address             `json:"provider"`
	Releases map[provider.Version]Release `json:"versions"`
	// Keys holds the signers' armored keys by file name. It is filled from the
	// releases when the record is encoded.
	Keys map[string]string `json:"keys,omitempty"`
	// Pending names zips that we may have written and no release lists, with the
	// time of the attempt. It is how prune tells our leftovers from other files.
	Pending map[string]time.Time `json:"pending,omitempty"`
	// Claims are the deletions under way, and Sweeps counts all ever begun.
	Claims []Claim `json:"claims,omitempty"`
	Sweeps int     `json:"sweeps,omitempty"`
}

// Claim gives one run the right to delete files of some versions until a time.
// While it holds, no run adds to those versions.
type Claim struct {
	ID       string             `json:"id"`
	Until    time.Time          `json:"until"`
	Versions []provider.Version `json:"versions"`
}

// NewRecord returns the record of a provider with no versions.
func NewRecord(a provider.Address) *Record {
	return &Record{Format: Format, Provider: a, Releases: map[provider.Version]Release{}, Pending: map[string]time.Time{}}
}

// Versions returns the versions in the given states, newest first.
func (r *Record) Versions(states ...State) []provider.Version {
	var versions []provider.Version
	for v, release := range r.Releases {
		if slices.Contains(states, release.State) {
			versions = append(versions, v)
		}
	}
	slices.SortFunc(versions, provider.NewestFirst)
	return versions
}

// checkUnclaimed fails while another run may be deleting files of v.
func (r *Record) checkUnclaimed(v provider.Version, now time.Time) error {
	for _, claim := range r.Claims {
		if now.Before(claim.Until) && slices.Contains(claim.Versions, v) {
			return report.Errorf(report.Failure, "run again when that prune has ended, or after "+claim.Until.Format(time.RFC3339),
				"a prune is deleting files of this version")
		}
	}
	return nil
}

// clone returns a copy whose maps and lists can be changed. A release's own
// maps are still shared: Release.clone copies those.
func (r *Record) clone() *Record {
	c := *r
	c.Releases, c.Pending, c.Claims = maps.Clone(r.Releases), maps.Clone(r.Pending), slices.Clone(r.Claims)
	return &c
}

// Encode returns the record as it is stored.
func (r *Record) Encode() ([]byte, error) {
	stored := *r
	stored.Keys = map[string]string{}
	for v, release := range r.Releases {
		if err := release.validate(); err != nil {
			return nil, fmt.Errorf("refusing to write a record that could not be read back: version %s: %w", v, err)
		}
		if release.Evidence != nil {
			stored.Keys[release.Evidence.KeyFile] = release.Evidence.Armor
		}
	}
	data := encodeJSON(stored)
	if len(data) > MaxDocumentSize {
		return nil, report.Errorf(report.Failure, "mirror fewer versions of this provider, and drop old ones with `mirrorform prune --forget`",
			"the provider's record would pass the limit of 32 MiB")
	}
	return data, nil
}

// DecodeRecord reads and validates the stored record of a.
func DecodeRecord(a provider.Address, data []byte) (*Record, error) {
	r := &Record{}
	err := DecodeJSON(data, r)
	if err != nil || r.Format != Format {
		if newer := checkFormat(Key(a, RecordName), data); newer != nil {
			return nil, newer
		}
	}
	if err == nil {
		err = r.validate(a)
	}
	if err != nil {
		return nil, report.Errorf(report.Alarm,
			"restore that file, or delete it: the next sync adopts the listed versions and checks them again",
			"%s is unreadable: %v", Key(a, RecordName), err)
	}
	return r, nil
}

// checkFormat refuses a document that a later release wrote.
func checkFormat(key string, data []byte) error {
	var head struct {
		Format int `json:"format"`
	}
	if DecodeJSON(data, &head) == nil && head.Format > Format {
		return report.Errorf(report.Failure, "upgrade mirrorform", "%s has format %d, and this mirrorform knows format %d", key, head.Format, Format)
	}
	return nil
}

func (r *Record) validate(a provider.Address) error {
	switch {
	case r.Format != Format || r.Releases == nil:
		return errors.New("it is not a provider's record")
	case r.Provider != a:
		return fmt.Errorf("it is the record of %s", r.Provider)
	}
	if r.Pending == nil {
		r.Pending = map[string]time.Time{}
	}
	for name := range r.Pending {
		if v, p, ok := a.ParseArchiveName(name); !ok || name != a.ArchiveName(v, p) {
			return fmt.Errorf("pending file %q is no archive of this provider", name)
		}
	}
	named := map[string]bool{}
	for v, release := range r.Releases {
		if e := release.Evidence; e != nil {
			e.Armor = r.Keys[e.KeyFile]
			if !named[e.KeyFile] && (e.Armor == "" || e.KeyFile != keyFileName(e.Armor)) {
				return fmt.Errorf("version %s: its signer's key is missing or altered", v)
			}
			named[e.KeyFile] = true
		}
		if err := release.validate(); err != nil {
			return fmt.Errorf("version %s: %w", v, err)
		}
	}
	return nil
}
