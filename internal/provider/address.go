// Package provider holds the names that Terraform and OpenTofu give to things:
// provider addresses, address patterns, versions, constraints and platforms.
// Every type is parsed and normalised exactly as the clients do it.
package provider

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"golang.org/x/net/idna"
)

// Host is a registry's name in comparison form: lower case, punycode, no ":443".
type Host = svchost.Hostname

// The hosts that a short address stands for in each client.
const (
	TerraformHost Host = "registry.terraform.io"
	OpenTofuHost  Host = "registry.opentofu.org"
)

// ErrShortAddress reports an address with no host where none may be assumed.
var ErrShortAddress = errors.New("the address has no host")

// ParseHost normalises a host name as a user types it.
func ParseHost(s string) (Host, error) {
	host, err := svchost.ForComparison(s)
	if err == nil {
		// Some names fold into one that cannot be displayed, on which svchost panics.
		name, _, _ := strings.Cut(string(host), ":")
		_, err = idna.Lookup.ToUnicode(name)
	}
	if err != nil {
		return "", fmt.Errorf("invalid host %q: %w", s, err)
	}
	return host, nil
}

// Address identifies a provider. The host is part of the identity: the public
// registries serve different bytes under the same namespace and type.
type Address struct {
	Host      Host
	Namespace string
	Type      string
}

// ParseAddress parses [[HOST/]NAMESPACE/]TYPE. A bare type is in the namespace
// "hashicorp". A short address gets defaultHost; if that is empty the error is
// ErrShortAddress.
func ParseAddress(s string, defaultHost Host) (Address, error) {
	parsed, err := tfaddr.ParseProviderSource(s)
	if err != nil {
		if detail, ok := errors.AsType[*tfaddr.ParserError](err); ok {
			return Address{}, errors.New(strings.Join(strings.Fields(strings.TrimSuffix(detail.Detail, `"`)), " "))
		}
		return Address{}, err
	}
	if parsed.Namespace == tfaddr.LegacyProviderNamespace {
		return Address{}, fmt.Errorf("%q has the legacy namespace \"-\"; name the real one, such as hashicorp/%s", s, parsed.Type)
	}
	if host, _, _ := strings.Cut(s, "/"); strings.Count(s, "/") == 2 {
		if _, err := ParseHost(host); err != nil {
			return Address{}, err
		}
	}
	a := Address{Host: parsed.Hostname, Namespace: parsed.Namespace, Type: parsed.Type}
	if !parsed.HasKnownNamespace() {
		a.Namespace = "hashicorp"
	}
	if strings.Count(s, "/") < 2 {
		if defaultHost == "" {
			return Address{}, fmt.Errorf("%q: %w", s, ErrShortAddress)
		}
		a.Host = defaultHost
	}
	return a, nil
}

// MustAddress parses a full address that is known to be valid.
func MustAddress(s string) Address { return must(ParseAddress(s, "")) }

// String is HOST/NAMESPACE/TYPE with the host in Unicode, as in lock files.
// It is also the provider's folder in a mirror.
func (a Address) String() string {
	host := string(a.Host)
	if strings.Contains(host, "xn--") {
		host = a.Host.ForDisplay()
	}
	return host + "/" + a.Namespace + "/" + a.Type
}

// URLPath is HOST/NAMESPACE/TYPE with the host in punycode, as a client asks a
// network mirror for it.
func (a Address) URLPath() string { return string(a.Host) + "/" + a.Namespace + "/" + a.Type }

// IsBuiltIn reports whether the provider is part of the client itself.
func (a Address) IsBuiltIn() bool { return a.Host == "terraform.io" && a.Namespace == "builtin" }

// Compare orders addresses as lock files do: by host, namespace and type.
func (a Address) Compare(b Address) int {
	return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Type, b.Type))
}

// MarshalText implements encoding.TextMarshaler.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText accepts full addresses only.
func (a *Address) UnmarshalText(text []byte) (err error) {
	*a, err = ParseAddress(string(text), "")
	return err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
