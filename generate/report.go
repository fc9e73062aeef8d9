package generate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// reportListings tells of sources that could not be listed, of what registries
// have to say, and of selectors that got nothing.
func (p *providerSync) reportListings(picks []*pick) {
	about := report.Problem{Severity: report.Warning, Provider: p.address, At: p.at}
	for _, a := range p.chain.answers {
		for _, warning := range a.Warnings {
			about.Message = "its registry says: " + warning
			p.Add(about)
		}
	}
	if strings.Contains(string(p.address.Host), ":") && len(picks) > 0 {
		about.Message = "its host has a port, so clients can install it from a filesystem mirror but not from a network mirror"
		p.Add(about)
	}
	stale := slices.ContainsFunc(picks, func(k *pick) bool { return !k.exact() && len(k.matches) > 0 })
	if unlisted := p.chain.unlisted(); stale && p.chain.mayBeStale() {
		p.Add(report.Problem{
			Severity: report.Failure, Provider: p.address, At: cmp.Or(unlisted[0].At, p.at), Answers: answersOf(p.chain.answers),
			Message: "a source could not be listed, so a newer version may have been missed",
			Remedy:  fmt.Sprintf("mend that source, give it `exclude: [%q]`, or ask for exact versions", p.address),
		})
	} else {
		p.noteUnlisted(unlisted)
	}
	for _, k := range picks {
		if len(k.got) == 0 && k.seen[broken] == 0 && k.seen[young] == 0 {
			p.Add(p.nothingFor(k))
		}
	}
}

func (p *providerSync) nothingFor(k *pick) report.Problem {
	problem := report.Problem{
		Severity: report.Failure, Provider: p.address, At: k.at, Answers: answersOf(p.chain.answers),
		Message: "no source has a version that " + k.String(), Remedy: "correct `source` or `versions` here, or add a source that has it",
	}
	if k.locked {
		problem.Remedy = "lock another version, take this file out of `lock_files`, or add a source that has it"
	}
	switch {
	case len(p.chain.answers) == 0:
		problem.Message, problem.Remedy = "no source matches this provider", "widen `include` or narrow `exclude` on a source"
	case len(k.matches) > 0:
		problem.Message = fmt.Sprintf("no version that %s was built for any of %v", k, k.platforms.List)
		problem.Remedy = "change `platforms` for this provider"
	case len(p.chain.unlisted()) > 0:
		problem.Message = "a source did not answer, and no other has a version that " + k.String()
		problem.Remedy = "run again when that source answers, or add another that has the provider"
	case len(p.chain.versions()) == 0:
		problem.Message = "no source has this provider"
	case len(k.exclude) > 0:
		problem.Message += " and is not excluded"
	}
	return problem
}

func (s *syncer) noteUnlisted(answers []answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range answers {
		s.unlisted[a.link] = append(s.unlisted[a.link], a)
	}
}

// warnOfUnlisted warns once for each source that could not be listed.
func (s *syncer) warnOfUnlisted() {
	for l, answers := range s.unlisted {
		first := slices.MinFunc(answers, func(a, b answer) int { return a.address.Compare(b.address) })
		problem := report.Problem{
			Severity: report.Warning, At: l.At, Provider: first.address, Answers: answersOf([]answer{first}),
			Message: "a source could not be listed", Remedy: s.mendSource(),
		}
		if len(answers) > 1 {
			problem.Message += fmt.Sprintf(" for this provider and %d more", len(answers)-1)
		}
		s.Add(problem)
	}
}

// mendSource is the remedy for a source that does not answer.
func (u *Upstream) mendSource() string {
	if len(u.links) == 1 {
		return "run again when that source answers"
	}
	return "mend that source, or take it out of `sources`"
}

func (p *providerSync) noteNeverBuilt(v provider.Version, platforms []provider.Platform) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, platform := range platforms {
		if p.neverBuilt[platform] == nil {
			p.neverBuilt[platform] = map[provider.Version]bool{}
		}
		p.neverBuilt[platform][v] = true
	}
}

// reportNeverBuilt speaks once for each platform, however many versions lack it.
func (p *providerSync) reportNeverBuilt() {
	for platform, lacking := range p.neverBuilt {
		versions := slices.SortedFunc(maps.Keys(lacking), provider.NewestFirst)
		problem := report.Problem{
			Severity: report.Warning, Provider: p.address, Version: versions[0], Platform: platform, At: p.at,
			Message: "upstream never built this platform", Remedy: "give this provider `platforms` without it, or ask for versions that have it",
		}
		if len(versions) > 1 {
			problem.Message += fmt.Sprintf(" for this version and %d older, back to %s", len(versions)-1, versions[len(versions)-1])
		}
		if p.options.Strict {
			problem.Severity = report.Failure
		}
		p.Add(problem)
	}
}
