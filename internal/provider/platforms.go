package provider

import "slices"

// Platforms returns the union of lists of platforms, sorted.
func Platforms(lists ...[]Platform) []Platform {
	all := slices.Concat(lists...)
	slices.SortFunc(all, Platform.Compare)
	return slices.Compact(all)
}
