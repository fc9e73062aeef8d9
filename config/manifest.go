// Package config reads and validates the manifest. docs/manifest.md describes it.
package config

import (
	"net/url"
	"time"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Manifest is a valid manifest, with defaults applied, short addresses expanded,
// key and lock files read, and paths resolved against the manifest's folder.
type Manifest struct {
	// Path is the manifest's file, as the user named it.
	Path string
	// Platforms applies to providers that only a lock file names.
	Platforms Platforms
	// Providers has one element per entry and registry, in file order. An
	// address may come several times, always with the same Keys and AllowUnsigned.
	Providers []Provider
	// Locks has one element per provider of each lock file.
	Locks []Lock
	// Sources is never empty.
	Sources []Source
	// Output is the folder that generate writes; by default "mirror".
	Output  string
	Publish []Target
	// Retention is nil when the manifest has none.
	Retention *Retention
	// MinAge holds back releases that were signed more recently.
	MinAge time.Duration
	// CAFile holds certificates to trust besides the system's. It may be empty.
	CAFile string
	// Site and RegistryProtocol are nil when the manifest leaves the mirror's
	// own setting as it is.
	Site, RegistryProtocol *bool
}

// Platforms is a list of platforms, or all that upstream offers.
type Platforms struct {
	All bool
	// List is sorted and unique.
	List []provider.Platform
	At   report.Position
}

// AllVersions is the value of Provider.Latest for `latest: all`.
const AllVersions = int(^uint(0) >> 1)

// Provider says which versions of a provider to mirror.
type Provider struct {
	Address provider.Address
	// Versions is never empty; by default it holds the zero Constraint.
	Versions []provider.Constraint
	// Latest is how many of the newest matches each constraint selects.
	Latest int
	// Exclude holds versions or constraints whose matches are never selected.
	Exclude []provider.Constraint
	// Platforms is the entry's own list, or else the manifest's.
	Platforms     Platforms
	Keys          hashing.Pins
	AllowUnsigned bool
	At            report.Position
}

// Lock is one provider block of a lock file.
type Lock struct {
	Address provider.Address
	Version provider.Version
	Hashes  []hashing.Hash
	// At is the block in the lock file.
	At report.Position
}

// SourceKind is the manifest key of a kind of source.
type SourceKind string

// The kinds of source.
const (
	Direct           SourceKind = "direct"
	FilesystemMirror SourceKind = "filesystem_mirror"
	NetworkMirror    SourceKind = "network_mirror"
)

// Source is one link of the chain.
type Source struct {
	Kind SourceKind
	// Dir is set for a FilesystemMirror. It need not exist.
	Dir string
	// URL is set for a NetworkMirror, and its path ends in a slash.
	URL           *url.URL
	Filter        provider.Filter
	AllowUnsigned bool
	At            report.Position
}

// Target is a place to publish to.
type Target struct {
	// URL is a LOCATION: a folder's path, or a URL.
	URL string
	// SingleWriter promises that no two runs write here at once.
	SingleWriter bool
	// Region, Endpoint, PathStyle and KMSKey (sse_kms_key) are for S3, where
	// they override the SDK's environment. KMSKey and StorageClass, which
	// applies to archives only, also serve GCS.
	Region, Endpoint     string
	PathStyle            *bool
	KMSKey, StorageClass string
	// CloudFront is nil unless changed paths are to be invalidated.
	CloudFront *CloudFront
	// ArchiveBaseURL is where clients get the zips, when this target is to hold
	// everything but them. Its path ends in a slash.
	ArchiveBaseURL *url.URL
	// Pages names the kind of Pages host that serves this target, or is empty.
	Pages PagesHost
	At    report.Position
}

// CloudFront is the distribution in front of a target.
type CloudFront struct {
	DistributionID string
	// Path is the mirror's root as viewers request it, with a slash at both
	// ends. Empty means the target's own prefix.
	Path string
}

// PagesHost is a static host with size limits and files of its own.
type PagesHost string

// The kinds of Pages host.
const (
	GitHubPages     PagesHost = "github"
	GitLabPages     PagesHost = "gitlab"
	CloudflarePages PagesHost = "cloudflare"
)

// Retention is what prune spares besides the selected and locked versions.
type Retention struct {
	// Keep is how many other versions of each provider stay, newest first.
	Keep int
	// Grace is the time between delisting and deleting; by default 24 hours.
	Grace time.Duration
	At    report.Position
}
