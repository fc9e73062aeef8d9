package locker

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/mirrorform/mirrorform/internal/lockfile"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/internal/tfconfig"
)

// root is one root module: what it requires, and what it has locked so far.
type root struct {
	*run
	*tfconfig.Result
	dir    string
	client tfconfig.Client
	// old is empty unless the lock file exists.
	old    *lockfile.File
	exists bool
}

func (r *run) open(ctx context.Context, dir string) (*root, error) {
	old, client, err := r.finder.Lock(dir)
	if err != nil {
		return nil, err
	}
	if client = cmp.Or(r.Client, client); client == "" {
		if client, err = r.clientOfMirror(ctx, dir); err != nil {
			return nil, err
		}
	}
	required, err := r.finder.Requirements(dir, client)
	return &root{run: r, Result: required, dir: dir, client: client, old: cmp.Or(old, &lockfile.File{}), exists: old != nil}, err
}

// clientOfMirror picks the client whose registry the mirror has the root
// module's short addresses from.
func (r *run) clientOfMirror(ctx context.Context, dir string) (tfconfig.Client, error) {
	required, err := r.finder.Requirements(dir, tfconfig.Terraform)
	if err != nil {
		return "", err
	}
	var candidates []provider.Address
	for _, p := range required.Providers {
		if p.Short {
			candidates = append(candidates, p.Address, twin(p.Address))
		} else if p.Address.Host == provider.OpenTofuHost {
			return tfconfig.OpenTofu, nil
		}
	}
	hosts := parallel.Map(atOnce, candidates, func(a provider.Address) provider.Host {
		if r.catalog.has(ctx, a) {
			return a.Host
		}
		return ""
	})
	switch {
	case !slices.Contains(hosts, provider.OpenTofuHost):
		return tfconfig.Terraform, nil
	case !slices.Contains(hosts, provider.TerraformHost):
		return tfconfig.OpenTofu, nil
	}
	return "", report.Errorf(report.Mistake, "lock this folder by itself, with --client terraform or --client tofu",
		"there is no lock file to tell which client this code is for, and the mirror serves both")
}

// twin is the provider of the same name in the other public registry, or a itself.
func twin(a provider.Address) provider.Address {
	switch a.Host {
	case provider.TerraformHost:
		a.Host = provider.OpenTofuHost
	case provider.OpenTofuHost:
		a.Host = provider.TerraformHost
	}
	return a
}

// subject is a provider that is required, locked or both.
type subject struct {
	tfconfig.Requirement
	required bool
	// old is the provider's entry, if locked. After a change of client, it is the twin's.
	old    lockfile.Entry
	locked bool
	// superseded marks the entry of a twin that the required provider takes over from.
	superseded bool
}

func (r *root) subjects() []subject {
	requires := func(a provider.Address) (tfconfig.Requirement, bool) {
		i, ok := slices.BinarySearchFunc(r.Providers, a, func(p tfconfig.Requirement, a provider.Address) int { return p.Address.Compare(a) })
		if !ok {
			return tfconfig.Requirement{}, false
		}
		return r.Providers[i], true
	}
	var subjects []subject
	for _, p := range r.Providers {
		s := subject{Requirement: p, required: true}
		if s.old, s.locked = r.old.Find(p.Address); !s.locked && p.Short {
			s.old, s.locked = r.old.Find(twin(p.Address))
		}
		subjects = append(subjects, s)
	}
	for _, e := range r.old.Entries {
		if _, ok := requires(e.Address); !ok {
			successor, _ := requires(twin(e.Address))
			subjects = append(subjects, subject{Requirement: tfconfig.Requirement{Address: e.Address}, old: e, locked: true, superseded: successor.Short})
		}
	}
	slices.SortFunc(subjects, func(a, b subject) int { return a.Address.Compare(b.Address) })
	return subjects
}

// at is the place of an entry in the lock file, or of the file if there is no entry.
func (r *root) at(e lockfile.Entry) report.Position {
	return report.Position{File: filepath.Join(r.dir, lockfile.Name), Line: e.Line}
}
