// Package clientconfig writes the CLI configuration that points Terraform and
// OpenTofu at a mirror. It knows nothing of the stored format.
package clientconfig

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Provider is a provider that the mirror lists.
type Provider struct {
	Address provider.Address
	// Registry is set if the mirror's registry documents offer every listed version.
	Registry bool
}

// Mirror is what the configuration is made from.
type Mirror struct {
	// One of URL, which ends in a slash, and Path is set.
	URL, Path string
	Providers []Provider
	// Closed leaves out the clients' way to any registry.
	Closed bool
}

// Config is a CLI configuration, in its parts and as text.
type Config struct {
	Hosts   []Host   `json:"hosts"`
	Methods []Method `json:"methods"`
	Text    string   `json:"config"`
	// Problems are warnings on what the configuration cannot do.
	Problems report.Problems `json:"problems"`
}

// Host is a host block, which replaces all service discovery for a host.
type Host struct {
	Name      string `json:"name"`
	Providers string `json:"providers_url"`
	Modules   string `json:"modules_url,omitempty"`
}

// Method is a block in provider_installation.
type Method struct {
	Kind    string   `json:"kind"`
	URL     string   `json:"url,omitempty"`
	Path    string   `json:"path,omitempty"`
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
}

// ParseURL returns a mirror's base URL as clients need it.
func ParseURL(text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "" {
		// The text is not quoted, as it may hold a password.
		return "", report.Errorf(report.Mistake, "write it like https://mirror.example.com/providers/",
			"clients take only an https:// URL for a mirror, with no user or query")
	}
	return strings.TrimRight(u.String(), "/") + "/", nil
}

// For returns the configuration for a mirror. Each provider has exactly one
// source: a client that had two would pick versions that the mirror lacks.
func For(m Mirror) Config {
	c := Config{Hosts: []Host{}, Problems: report.Problems{}}
	var mirrored, registered []string
	for _, p := range m.Providers {
		switch {
		case p.Registry && m.URL != "":
			registered = append(registered, p.Address.String())
			c.takeOver(p.Address.Host, m)
		case m.URL != "" && strings.Contains(string(p.Address.Host), ":"):
			c.warn(p.Address, "use the mirror as a folder, or set `registry_protocol: true`",
				"clients cannot take a provider whose host has a port from a network mirror")
		default:
			mirrored = append(mirrored, p.Address.String())
		}
	}
	method := Method{Kind: "network_mirror", URL: m.URL}
	if m.URL == "" {
		method = Method{Kind: "filesystem_mirror", Path: m.Path}
	}
	switch {
	case m.Closed:
		// With no include list, providers that come later need no new configuration.
		method.Exclude = registered
		if c.Methods = []Method{method}; registered != nil {
			c.Methods = append(c.Methods, Method{Kind: "direct", Include: registered})
		}
	case mirrored == nil:
		c.Methods = []Method{{Kind: "direct"}}
	default:
		method.Include = mirrored
		c.Methods = []Method{method, {Kind: "direct", Exclude: mirrored}}
	}
	c.Text = c.render()
	return c
}

func (c *Config) warn(a provider.Address, remedy, format string, args ...any) {
	c.Problems = append(c.Problems, report.Problem{Severity: report.Warning, Provider: a, Message: fmt.Sprintf(format, args...), Remedy: remedy})
}

// takeOver adds the host block that sends clients to the mirror's registry documents.
func (c *Config) takeOver(name provider.Host, m Mirror) {
	host := Host{Name: name.ForDisplay(), Providers: m.URL + url.PathEscape(name.ForDisplay()) + "/"}
	if slices.ContainsFunc(c.Hosts, func(h Host) bool { return h.Name == host.Name }) {
		return
	}
	const remedy = "if that is not wanted, add --no-registry"
	if public := name == provider.TerraformHost || name == provider.OpenTofuHost; !public {
		c.warn(provider.Address{}, remedy, "the host block takes over all of %s: clients find only the mirror's providers there, "+
			"no modules, login or remote state, and send their token for it to the mirror", host.Name)
	} else if !m.Closed {
		host.Modules = "https://" + string(name) + "/v1/modules/"
		c.warn(provider.Address{}, remedy, "the host block takes over all providers of %s: one that the mirror lacks cannot be installed", host.Name)
	}
	c.Hosts = append(c.Hosts, host)
}

func (c *Config) render() string {
	var text []byte
	line := func(format string, args ...any) { text = fmt.Appendf(text, format+"\n", args...) }
	if len(c.Hosts) > 0 {
		line("# For these hosts, \"direct\" is the mirror, and the client checks each publisher's signature.")
	}
	for _, host := range c.Hosts {
		line("host %s {\n  services = {\n    \"providers.v1\" = %s", quote(host.Name), quote(host.Providers))
		if host.Modules != "" {
			line("    \"modules.v1\"   = %s", quote(host.Modules))
		}
		line("  }\n}\n")
	}
	line("provider_installation {")
	for _, method := range c.Methods {
		line("  %s {", method.Kind)
		if method.URL != "" {
			line("    url = %s", quote(method.URL))
		}
		if method.Path != "" {
			line("    path = %s", quote(method.Path))
		}
		list := func(name string, patterns []string) {
			if len(patterns) == 0 {
				return
			}
			line("    %s = [", name)
			for _, pattern := range patterns {
				line("      %s,", quote(pattern))
			}
			line("    ]")
		}
		list("include", method.Include)
		list("exclude", method.Exclude)
		line("  }")
	}
	line("}")
	return string(text)
}

// quote writes a string of HCL 1, in which the CLI configuration is written. It
// has Go's escapes, and none of its own for the "${" that would suspend them.
func quote(s string) string { return strings.ReplaceAll(strconv.Quote(s), "${", `\u0024{`) }
