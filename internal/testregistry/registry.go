// Package testregistry is a signing provider registry and a static host, in process on loopback
// over TLS, with switches for latency, rate and faults. Only tests and benchmarks import it, and it
// shares no code with what they test.
//
//	registry := testregistry.Start(t, testregistry.Options{})
//	null := registry.Add(testregistry.Release{Address: "hashicorp/null", Version: "3.2.3"})
//	registry.Inject(testregistry.Fault{Kind: testregistry.KindZip, Times: 1, Effect: testregistry.CutAfter(100)})
//
// A client reaches it with [Registry.CLIConfig] in TF_CLI_CONFIG_FILE and [CertPEM] in
// SSL_CERT_FILE. Providers whose address starts with [Server.Host] are found by service discovery.
package testregistry

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

// The public registries' hosts, which [Registry.CLIConfig] always covers.
const (
	TerraformHost = "registry.terraform.io"
	OpenTofuHost  = "registry.opentofu.org"
)

// Registry serves the registry protocol for any number of hosts from its first origin, and the
// releases' files from a second.
type Registry struct {
	*Server

	catalogMu sync.RWMutex
	// catalog is keyed by full address in lower case.
	catalog map[string]*listing
}

type listing struct {
	releases map[string]*Built
	warnings []string
}

// New starts an empty registry. [Server.Stop] ends it.
func New(options Options) (*Registry, error) {
	r := &Registry{Server: &Server{options: options}, catalog: map[string]*listing{}}
	return r, r.open(r.apiHandler(), http.HandlerFunc(r.serveFromFilesOrigin))
}

// Start is [New] for the length of a test.
func Start(t testing.TB, options Options) *Registry {
	t.Helper()
	r, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Stop)
	return r
}

// FilesHost is the 127.0.0.1:PORT of the origin that serves zips, sums and signatures.
func (r *Registry) FilesHost() string { return r.host(1) }

// Add publishes a release, replacing any of the same address and version.
func (r *Registry) Add(release Release) *Built {
	built := Build(release)
	r.edit(built.Address, func(l *listing) { l.releases[built.Version] = built })
	return built
}

// AddVersions publishes ordinary releases of one provider.
func (r *Registry) AddVersions(address string, versions ...string) []*Built {
	built := make([]*Built, len(versions))
	for i, version := range versions {
		built[i] = r.Add(Release{Address: address, Version: version})
	}
	return built
}

// Remove withdraws a version. A provider with none left has an empty list.
func (r *Registry) Remove(address, version string) {
	r.edit(address, func(l *listing) { delete(l.releases, version) })
}

// Warn sets the warnings that come with a provider's versions.
func (r *Registry) Warn(address string, warnings ...string) {
	r.edit(address, func(l *listing) { l.warnings = warnings })
}

func (r *Registry) edit(address string, change func(*listing)) {
	r.catalogMu.Lock()
	defer r.catalogMu.Unlock()
	key := strings.ToLower(fullAddress(address))
	if r.catalog[key] == nil {
		r.catalog[key] = &listing{releases: map[string]*Built{}}
	}
	change(r.catalog[key])
}

// ProvidersURL is the providers.v1 service for a host.
func (r *Registry) ProvidersURL(host string) string { return r.URL() + apiPrefix[1:] + host + "/" }

// HostBlock is the CLI configuration that points one host here.
func (r *Registry) HostBlock(host string) string {
	return fmt.Sprintf("host %q {\n  services = {\n    \"providers.v1\" = %q\n  }\n}\n", host, r.ProvidersURL(host))
}

// CLIConfig has a host block for both public registries, the hosts given, and the host of every
// release added so far other than the registry's own.
func (r *Registry) CLIConfig(hosts ...string) string {
	all := map[string]bool{TerraformHost: true, OpenTofuHost: true}
	for _, host := range hosts {
		all[host] = true
	}
	r.catalogMu.RLock()
	for address := range r.catalog {
		host, _, _ := strings.Cut(address, "/")
		all[host] = true
	}
	r.catalogMu.RUnlock()
	delete(all, r.Host())
	var config strings.Builder
	for _, host := range slices.Sorted(maps.Keys(all)) {
		config.WriteString(r.HostBlock(host))
	}
	return config.String()
}
