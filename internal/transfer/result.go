package transfer

import (
	"time"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Result is what a run did or, in a dry run, would do.
type Result struct {
	DryRun  bool    `json:"dry_run"`
	Changed bool    `json:"changed"`
	Added   []Added `json:"added"`
	// Unchanged counts the wanted versions that every target already had.
	Unchanged int `json:"unchanged"`
	// Pruned lists the versions that a copy left out because a target has pruned them.
	Pruned []provider.Ref `json:"pruned,omitempty"`
	// Held lists the versions that are too young.
	Held []Held `json:"held,omitempty"`
	// Fetched is the size of the zips that were taken from sources.
	Fetched  int64           `json:"fetched_bytes"`
	Targets  []Target        `json:"targets"`
	Problems report.Problems `json:"problems"`
}

// Action says how a version changed.
type Action string

const (
	// New versions were not in the mirror.
	New Action = "added"
	// Completed versions gained platforms.
	Completed Action = "completed"
	// Checked versions were adopted or unsigned, and have now been checked.
	Checked Action = "checked"
	// Restored versions had files that were missing or damaged.
	Restored Action = "restored"
	// Moved versions have their zips in a new place, as archive_base_url changed.
	Moved Action = "moved"
	// Revived versions had been retired.
	Revived Action = "revived"
)

// Added is one version that changed in at least one target.
type Added struct {
	Provider provider.Address `json:"provider"`
	Version  provider.Version `json:"version"`
	Action   Action           `json:"action"`
	// Signer is empty for an unsigned version.
	Signer     hashing.Fingerprint `json:"signer,omitempty"`
	SignerName string              `json:"signer_name,omitempty"`
	Packages   []Supplied          `json:"packages"`
	Locations  []string            `json:"locations"`
}

// Size is the size of the packages, as far as it is known.
func (a Added) Size() (size int64) {
	for _, p := range a.Packages {
		size += p.Size
	}
	return size
}

// Supplied is one package and where it came from. A dry run knows no h1:, and
// not always the size.
type Supplied struct {
	Platform provider.Platform `json:"platform"`
	Source   string            `json:"source"`
	Signed   bool              `json:"signed"`
	Size     int64             `json:"size,omitempty"`
	H1       hashing.Hash      `json:"h1,omitempty"`
	ZH       hashing.Hash      `json:"zh,omitempty"`
	// Passed is what the sources before Source answered.
	Passed []report.Answer `json:"passed,omitempty"`
}

// Held is a version that min_age holds back.
type Held struct {
	Provider provider.Address `json:"provider"`
	Version  provider.Version `json:"version"`
	Until    time.Time        `json:"until"`
}

// Target is what changed in one mirror.
type Target struct {
	Location string `json:"location"`
	// ChangedPaths is every file written or deleted, relative to the mirror's root.
	ChangedPaths []string `json:"changed_paths"`
	// StalePaths is the part of ChangedPaths that a CDN may have cached: what
	// was replaced or deleted, and new documents, whose absence may be cached.
	StalePaths []string `json:"stale_paths"`
	// Invalidations are the IDs of CloudFront invalidations.
	Invalidations []string `json:"invalidations,omitempty"`
}

// Changes returns what has changed in each mirror, and whether anything has.
func Changes(mirrors []*mirror.Mirror) (targets []Target, changed bool) {
	for _, m := range mirrors {
		t := Target{Location: m.Location(), ChangedPaths: []string{}, StalePaths: []string{}}
		for _, change := range m.Changes() {
			changed = true
			t.ChangedPaths = append(t.ChangedPaths, change.Key)
			if change.Kind != mirror.Created || !mirror.IsImmutable(change.Key) {
				t.StalePaths = append(t.StalePaths, change.Key)
			}
		}
		targets = append(targets, t)
	}
	return targets, changed
}
