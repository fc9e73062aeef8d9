package provider

import "cmp"

// Ref names one version of a provider.
type Ref struct {
	Address Address `json:"provider"`
	Version Version `json:"version"`
}

func (r Ref) String() string { return r.Address.String() + " " + r.Version.String() }

// Compare orders by address, then by version.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(r.Address.Compare(other.Address), r.Version.Compare(other.Version))
}
