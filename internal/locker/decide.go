package locker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Action is what happens to a provider's block.
type Action string

// The actions.
const (
	Kept  Action = "kept"
	Added Action = "added"
	// Completed blocks keep their version and every hash.
	Completed Action = "completed"
	// Moved blocks get another version, and lose the hashes of the old one.
	Moved   Action = "moved"
	Removed Action = "removed"
)

// Change is the outcome for one provider of one lock file.
type Change struct {
	Provider provider.Address `json:"provider"`
	Version  provider.Version `json:"version"`
	// Previous is set for Moved.
	Previous provider.Version `json:"previous,omitzero"`
	Action   Action           `json:"action"`
	// Reason says what was wrong with the block. It is empty for Kept.
	Reason string `json:"reason,omitempty"`
	// Platforms are those whose h1: came from the mirror.
	Platforms []provider.Platform `json:"platforms,omitempty"`
	// Signer is empty unless all of the release's packages are signed.
	Signer hashing.Fingerprint `json:"signer,omitempty"`
}

type decision struct {
	entry  lockfile.Entry
	change Change
	// blocked means that the file must stay as it is. The problem has been noted.
	blocked bool
}

func (r *root) decide(ctx context.Context, s subject) decision {
	partial := len(r.Unseen) > 0
	if !s.required && (s.superseded || (!partial && !r.HiddenState)) {
		return decision{change: Change{Provider: s.Address, Version: s.old.Version, Action: Removed, Reason: "it is locked, but no longer required"}}
	}
	about := report.Problem{At: s.At, Provider: s.Address}
	if s.locked {
		about.At = r.at(s.old)
	}
	unchanged := decision{entry: s.old, change: Change{Provider: s.Address, Version: s.old.Version, Action: Kept}}
	if !s.required && !partial {
		about.Severity, about.Message = report.Warning, "the code no longer requires it; it stays locked, as the state is out of sight and may still need it"
		about.Remedy = "run `" + string(r.client) + " init`, which drops it unless the state does"
		r.problems.Add(about)
		return unchanged
	}
	d, err := r.complete(ctx, s, &about.Version)
	if err == nil {
		return d
	}
	_, noted := errors.AsType[mirrorFault](err)
	if !noted {
		r.problems.Add(report.From(err, about))
	}
	// A block that merely cannot be completed does not hold up the others.
	unchanged.blocked = noted || report.IsAlarm(err) || s.old.Address != s.Address || !r.stillAllowed(s)
	return unchanged
}

// complete makes the provider's new entry, and notes its version as soon as that is known.
func (r *root) complete(ctx context.Context, s subject, version *provider.Version) (decision, error) {
	listed, err := r.catalog.versions(ctx, s.Address)
	if err != nil {
		return decision{}, err
	}
	if *version, err = r.choose(s, listed); err != nil {
		return decision{}, r.explainAbsence(ctx, s, listed, err)
	}
	offer, err := r.catalog.offer(ctx, s.Address, *version)
	if err != nil {
		return decision{}, err
	}
	entry := lockfile.Entry{Address: s.Address, Version: *version, Constraint: r.constraintFor(s, *version), Hashes: offer.hashes}
	if s.old.Address == s.Address && s.old.Version == *version {
		if err := offer.confirms(s.old.Hashes); err != nil {
			return decision{}, err
		}
		entry.Hashes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.old.Hashes, offer.hashes))))
	}
	return decision{entry: entry, change: describe(s.old, entry, offer)}, nil
}

// stillAllowed reports whether the provider is locked at a version that the code allows.
func (r *root) stillAllowed(s subject) bool {
	constraint := s.Constraint
	if len(r.Unseen) > 0 {
		// A prerelease needs an exact term, which may be in the code out of sight.
		constraint = constraint.And(provider.Exactly(s.old.Version))
	}
	return s.locked && constraint.Allows(s.old.Version)
}

// errAbsent means that the mirror lists no version that will do.
var errAbsent = errors.New("not mirrored")

// choose picks from the listed versions, which are newest first.
func (r *root) choose(s subject, listed []provider.Version) (provider.Version, error) {
	stillAllowed := r.stillAllowed(s)
	if s.locked && !r.Upgrade && !stillAllowed {
		return s.old.Version, report.Errorf(report.Failure, "run with --upgrade", "the locked version is outside the constraints %q", s.Constraint)
	}
	if !s.locked || r.Upgrade {
		// Only the lock file remembers the constraints of code out of sight. They
		// bind unless the code in sight has left them behind.
		wanted := s.Constraint
		if len(r.Unseen) > 0 && stillAllowed {
			wanted = wanted.And(s.old.Constraint)
		}
		newest := slices.IndexFunc(listed, wanted.Allows)
		if newest >= 0 && (!stillAllowed || listed[newest].Compare(s.old.Version) > 0) {
			return listed[newest], nil
		}
		if !stillAllowed {
			return provider.Version{}, errAbsent
		}
	}
	if !slices.Contains(listed, s.old.Version) {
		return s.old.Version, errAbsent
	}
	return s.old.Version, nil
}

func (r *root) explainAbsence(ctx context.Context, s subject, listed []provider.Version, err error) error {
	if !errors.Is(err, errAbsent) {
		return err
	}
	const remedy = "add it to the mirror's manifest, under `providers` or through `lock_files`, and sync"
	where := r.catalog.mirror.Location()
	root, _ := r.catalog.mirror.Root(ctx) // without one, the location may be no mirror at all
	switch other := twin(s.Address); {
	case len(listed) == 0 && s.Short && r.catalog.has(ctx, other):
		return report.Errorf(report.Failure, "add "+string(s.Address.Host)+" to `registries` in the mirror's manifest, or choose the other client with --client",
			"not mirrored: %s has only %s", where, other)
	case len(listed) == 0 && root.Format == 0:
		return report.Errorf(report.Failure, fmt.Sprintf("check that this is the root of a mirror, with `mirrorform verify %s --quick --only %s`; if it is, %s", where, s.Address, remedy),
			"not mirrored: %s has no version of it", where)
	case len(listed) == 0:
		return report.Errorf(report.Failure, remedy, "not mirrored: %s has no version of it", where)
	case r.stillAllowed(s):
		return report.Errorf(report.Failure, remedy, "not mirrored: %s has only %s", where, list(listed))
	}
	return report.Errorf(report.Failure, remedy, "not mirrored: %s has only %s, and the constraints are %q",
		where, list(listed), cmp.Or(s.Constraint.String(), "any release"))
}

// constraintFor gives the constraints to record. Where some code is out of
// sight, the recorded ones know more than we do.
func (r *root) constraintFor(s subject, v provider.Version) provider.Constraint {
	if len(r.Unseen) > 0 && s.locked && s.old.Constraint.Allows(v) {
		return s.old.Constraint
	}
	return s.Constraint
}

func describe(old, entry lockfile.Entry, offer *offer) Change {
	c := Change{Provider: entry.Address, Version: entry.Version, Action: Completed, Platforms: offer.platforms, Signer: offer.signer()}
	switch lacking := offer.lacking(old.Hashes); {
	case old.Address != entry.Address:
		c.Action, c.Reason = Added, "it is required, but not locked"
	case old.Version != entry.Version:
		c.Action, c.Previous, c.Reason = Moved, old.Version, "it is locked at "+old.Version.String()
	case lacking != "":
		c.Reason = "it lacks " + lacking
	case old.Constraint.String() != entry.Constraint.String():
		c.Reason = fmt.Sprintf("its constraints are recorded as %q, but are %q", old.Constraint, entry.Constraint)
	case !slices.Equal(old.Hashes, entry.Hashes):
		c.Reason = "its hashes are out of order, so init would rewrite them"
	default:
		c.Action = Kept
	}
	return c
}

// list names the first few items.
func list[T fmt.Stringer](items []T) string {
	const most = 8
	var names []string
	for _, item := range items[:min(most, len(items))] {
		names = append(names, item.String())
	}
	if len(items) > most {
		names = append(names, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(names, ", ")
}
