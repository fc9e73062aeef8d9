package generate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/generate/direct"
	"github.com/mirrorform/mirrorform/generate/fsmirror"
	"github.com/mirrorform/mirrorform/generate/netmirror"
	"github.com/mirrorform/mirrorform/generate/source"
	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// link is one source of the manifest.
type link struct {
	config.Source
	source source.Source
	name   string
}

func newLinks(sources []config.Source, client *httpx.Client, overrides direct.Overrides) []*link {
	registries := direct.New(client, overrides)
	links := make([]*link, len(sources))
	for i, s := range sources {
		l := &link{Source: s, name: string(s.Kind)}
		switch s.Kind {
		case config.Direct:
			l.source = registries
		case config.FilesystemMirror:
			l.source, l.name = fsmirror.New(s.Dir), l.name+" "+s.Dir
		case config.NetworkMirror:
			l.source, l.name = netmirror.New(client, s.URL), l.name+" "+httpx.Redact(s.URL)
		}
		links[i] = l
	}
	return links
}

// chain is the sources that match one provider, with their listings.
type chain struct {
	address provider.Address
	answers []answer
	// registry is nil when the provider's registry is outside the chain.
	registry *answer

	keysOnce sync.Once
	keys     []hashing.Key
	keysErr  error
}

// answer is what one source said when asked to list a provider.
type answer struct {
	*link
	address provider.Address
	source.Listing
	err error
}

func (a answer) answered() bool { return a.err == nil || errors.Is(a.err, source.ErrAbsent) }

func (a answer) isRegistry() bool { return a.Kind == config.Direct }

// list asks every matching source at once.
func (u *Upstream) list(ctx context.Context, a provider.Address) *chain {
	var links []*link
	for _, l := range u.links {
		repeat := l.Kind == config.Direct && slices.ContainsFunc(links, func(l *link) bool { return l.Kind == config.Direct })
		if l.Filter.Matches(a) && !repeat {
			links = append(links, l)
		}
	}
	c := &chain{address: a, answers: parallel.Map(len(u.links), links, func(l *link) answer {
		listing, err := l.source.List(ctx, a)
		return answer{l, a, listing, err}
	})}
	if i := slices.IndexFunc(c.answers, answer.isRegistry); i >= 0 {
		c.registry = &c.answers[i]
	}
	return c
}

// versions is the union over the sources and extra, newest first.
func (c *chain) versions(extra ...provider.Version) []provider.Version {
	for _, a := range c.answers {
		extra = slices.AppendSeq(extra, maps.Keys(a.Versions))
	}
	slices.SortFunc(extra, provider.NewestFirst)
	return slices.Compact(extra)
}

func (a answer) lists(v provider.Version) bool {
	_, ok := a.Versions[v]
	return ok
}

func (c *chain) lists(v provider.Version) bool {
	return slices.ContainsFunc(c.answers, func(a answer) bool { return a.lists(v) })
}

// platforms returns the platforms that the listings give for v, and whether a
// source may have others: it lists v without platforms, or could not be listed.
func (c *chain) platforms(v provider.Version) (listed []provider.Platform, open bool) {
	for _, a := range c.answers {
		listed = provider.Platforms(listed, a.Versions[v].Platforms)
		open = open || !a.answered() || a.lists(v) && len(a.Versions[v].Platforms) == 0
	}
	return listed, open
}

// registryPlatforms returns the platforms that the registry lists for v.
func (c *chain) registryPlatforms(v provider.Version) []provider.Platform {
	if c.registry == nil {
		return nil
	}
	return c.registry.Versions[v].Platforms
}

func (c *chain) unlisted() []answer {
	return slices.DeleteFunc(slices.Clone(c.answers), answer.answered)
}

// mayBeStale reports whether a newer version may hide in a source that could
// not be listed. The provider's own registry knows the newest.
func (c *chain) mayBeStale() bool {
	return len(c.unlisted()) > 0 && (c.registry == nil || c.registry.err != nil)
}

// answersOf says what each source answered when asked to list.
func answersOf(answers []answer) []report.Answer {
	said := make([]report.Answer, len(answers))
	for i, a := range answers {
		said[i] = report.Answer{Source: a.name, Said: "it lists no version"}
		if versions := slices.SortedFunc(maps.Keys(a.Versions), provider.NewestFirst); a.err != nil {
			said[i].Said = a.err.Error()
		} else if len(versions) > 5 {
			said[i].Said = fmt.Sprintf("it lists %d versions, from %s to %s", len(versions), versions[len(versions)-1], versions[0])
		} else if len(versions) > 0 {
			said[i].Said = fmt.Sprintf("it lists %v", versions)
		}
	}
	return said
}

// offer is what one source has of one version.
type offer struct {
	answer
	source.Offer
	// absent is set when the source answered that it lacks the version.
	absent error
}

// offers asks every source that lists v. The registry is asked even if it could
// not be listed, as its word on the bytes is worth another try.
func (c *chain) offers(ctx context.Context, v provider.Version, platforms []provider.Platform, all bool) []offer {
	return parallel.Map(max(len(c.answers), 1), c.answers, func(a answer) offer {
		o := offer{answer: a}
		if a.lists(v) || !a.answered() && a.isRegistry() {
			o.Offer = a.source.Offer(ctx, source.Request{Address: c.address, Version: v, Listed: a.Versions[v], Platforms: platforms, All: all})
		}
		switch {
		case a.lists(v) || len(o.Packages) > 0:
		case !a.answered():
			o.Offer = source.Offer{Err: a.err}
		case a.err != nil:
			o.absent = a.err
		default:
			o.absent = fmt.Errorf("%w: it does not list %s", source.ErrAbsent, v)
		}
		return o
	})
}

// described reports whether this is the registry speaking of the version itself.
func (o offer) described() bool { return o.isRegistry() && (len(o.Packages) > 0 || len(o.Keys) > 0) }

// refusal says why the source cannot supply a platform, or is nil if it may.
func (o offer) refusal(p provider.Platform) error {
	_, has := o.Packages[p]
	switch {
	case has:
		return nil
	case o.Faults[p] != nil:
		return o.Faults[p]
	case o.absent != nil:
		return o.absent
	case o.Err != nil && len(o.Packages) == 0:
		return o.Err
	}
	return fmt.Errorf("%w: it has no %s package", source.ErrAbsent, p)
}

// registryKeys returns the keys that the registry offers with its newest release that
// is not gone. They stand for the provider when the registry does not describe a version.
func (c *chain) registryKeys(ctx context.Context) ([]hashing.Key, error) {
	c.keysOnce.Do(func() {
		r := c.registry
		if r == nil || len(r.Versions) == 0 {
			return
		}
		versions := slices.SortedFunc(maps.Keys(r.Versions), provider.NewestFirst)
		for _, v := range versions[:min(len(versions), 1+maxFallbacks)] {
			o := c.sample(ctx, v, r.Versions[v].Platforms)
			if c.keys, c.keysErr = o.Keys, nil; len(o.Keys) == 0 {
				c.keysErr = o.Err
			}
			if !httpx.IsNotFound(c.keysErr) {
				return
			}
		}
	})
	return c.keys, c.keysErr
}

// sample asks the registry about one of these platforms of v, for its evidence.
func (c *chain) sample(ctx context.Context, v provider.Version, platforms []provider.Platform) source.Offer {
	request := source.Request{Address: c.address, Version: v, Listed: c.registry.Versions[v], All: len(platforms) == 0}
	request.Platforms = platforms[:min(1, len(platforms))]
	return c.registry.source.Offer(ctx, request)
}
