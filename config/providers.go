package config

import (
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/provider"
)

var providerKeys = []string{"source", "versions", "latest", "exclude", "platforms", "keys", "allow_unsigned"}

// trust is what every entry for an address must agree on.
type trust struct {
	signers       string
	allowUnsigned bool
}

func (l *loader) providers(n *yaml.Node, platforms Platforms) []Provider {
	var providers []Provider
	first := map[provider.Address]int{}
	for _, item := range l.list(n, "providers") {
		before := len(l.mistakes)
		entry, addresses := l.provider(item, platforms)
		if len(l.mistakes) > before {
			continue
		}
		for _, entry.Address = range addresses {
			if i, repeated := first[entry.Address]; !repeated {
				first[entry.Address] = len(providers)
			} else if earlier := providers[i]; trustOf(earlier) == trustOf(entry) {
				entry.Keys = earlier.Keys
			} else {
				l.mistake(item, "give both entries the same keys and allow_unsigned: trust is per provider, not per version",
					"%s is trusted differently on line %d", entry.Address, earlier.At.Line)
			}
			providers = append(providers, entry)
		}
	}
	return providers
}

func trustOf(p Provider) trust {
	var signers []string
	for _, fingerprint := range p.Keys.Fingerprints {
		signers = append(signers, string(fingerprint))
	}
	for _, key := range p.Keys.Keys {
		signers = append(signers, hashing.Sum([]byte(key.Armor)).String()) // copies of a key differ in what they revoke
	}
	slices.Sort(signers)
	return trust{strings.Join(slices.Compact(signers), " "), p.AllowUnsigned}
}

// provider reads one entry, which stands for each of the addresses.
func (l *loader) provider(n *yaml.Node, platforms Platforms) (Provider, []provider.Address) {
	f := fields{"source": n}
	if n.Kind != yaml.ScalarNode {
		if f = l.fields(n, "a provider", providerKeys); f != nil && !f.has("source") {
			l.mistake(n, "add its address, as in `source: hashicorp/aws`", "the provider has no source")
		}
	}
	p := Provider{
		Versions:      l.constraints(l.nonEmptyList(f["versions"], "versions"), "versions"),
		Latest:        l.latest(f["latest"]),
		Exclude:       l.constraints(l.list(f["exclude"], "exclude"), "exclude"),
		Platforms:     platforms,
		Keys:          l.keys(f["keys"]),
		AllowUnsigned: l.bool(f["allow_unsigned"], "allow_unsigned"),
		At:            l.at(n),
	}
	if len(p.Versions) == 0 {
		p.Versions = []provider.Constraint{{}}
	}
	if f.has("platforms") {
		p.Platforms = l.platforms(f["platforms"])
	}
	return p, l.addresses(f["source"])
}

func (l *loader) addresses(n *yaml.Node) []provider.Address {
	text, ok := l.text(n, "source")
	if !ok {
		return nil
	}
	const remedy = "write NAMESPACE/TYPE or HOST/NAMESPACE/TYPE as in required_providers, such as hashicorp/aws; versions go under `versions`"
	if looksLikeURL(text) {
		l.mistake(n, remedy, "source is not a provider's address")
		return nil
	}
	addresses, err := expand(l, n, text, provider.ParseAddress)
	if err != nil {
		l.mistake(n, remedy, "invalid source %.200q: %.400v", text, err)
		return nil
	}
	if len(addresses) > 0 && addresses[0].IsBuiltIn() {
		l.mistake(n, "remove the entry", "%s is part of the client, and is never downloaded", addresses[0])
	}
	return addresses
}

func (l *loader) constraints(items []*yaml.Node, what string) []provider.Constraint {
	var constraints []provider.Constraint
	for _, item := range items {
		text, ok := l.text(item, what)
		if !ok {
			continue
		}
		c, err := provider.ParseConstraint(text)
		switch word := strings.ToLower(text); {
		case err == nil && c.String() != "":
			constraints = append(constraints, c)
		case what == "versions" && slices.Contains([]string{"latest", "all", "any", "*"}, word):
			l.mistake(item, "leave versions out for the newest release, and add `latest: all` for every release", "%q is not a constraint", text)
		case err == nil:
			l.mistake(item, "give it a value, or remove it", "%s is empty", what)
		default:
			l.mistake(item, `write a version or constraint as in required_providers, such as "1.2.3" or ">= 1.2, < 2.0"`, "%.400v", err)
		}
	}
	return constraints
}

func (l *loader) latest(n *yaml.Node) int {
	if n != nil && strings.EqualFold(strings.TrimSpace(n.Value), "all") {
		return AllVersions
	}
	return l.count(n, "latest", 1, "write how many of the newest matches to mirror, such as 3, or all")
}

var hexDigits = regexp.MustCompile(`^(0[xX])?[0-9A-Fa-f ]{8,}$`)

func (l *loader) keys(n *yaml.Node) hashing.Pins {
	const remedy = "name a public key file, relative to the manifest, or write the key's full fingerprint"
	var pins hashing.Pins
	for _, item := range l.nonEmptyList(n, "keys") {
		text, ok := l.text(item, "a key")
		if !ok {
			continue
		}
		fingerprint, err := hashing.ParseFingerprint(text)
		switch {
		case err == nil:
			pins.Fingerprints = append(pins.Fingerprints, fingerprint)
		case strings.Contains(text, "-----BEGIN") || strings.Contains(text, "://"):
			l.mistake(item, remedy, "a key cannot be given in place or by URL")
		default:
			keys, fileErr := l.keyFile(l.resolve(text))
			if pins.Keys = append(pins.Keys, keys...); fileErr != nil && hexDigits.MatchString(text) {
				l.mistake(item, remedy, "%v", err)
			} else if fileErr != nil {
				l.mistake(item, remedy, "cannot use the key file %s: %v", l.resolve(text), fileErr)
			}
		}
	}
	return pins
}

func (l *loader) keyFile(path string) ([]hashing.Key, error) {
	if keys, ok := l.keyFiles[path]; ok {
		return keys, nil
	}
	data, err := readFile(path, hashing.MaxEvidenceSize)
	if err != nil {
		return nil, err
	}
	keys, err := hashing.ParseKeys(withoutBOM(data))
	if err == nil {
		l.keyFiles[path] = keys
	}
	return keys, err
}
