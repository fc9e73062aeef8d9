package cloudfront

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

const (
	// maxPaths is well below the 3,000 that may be in progress at once, because
	// an account gets 1,000 paths a month free and a wildcard counts as one.
	maxPaths = 300
	// maxWildcards leaves other runs some of the 15 that may be in progress.
	maxWildcards = 10
	batchSize    = 150
)

// batches returns the paths to invalidate for keys below root. Past maxPaths the
// providers with the most changes become wildcards, and failing that the whole root.
func batches(root string, keys []string) [][]string {
	byProvider := map[string][]string{}
	count := 0
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		provider := ""
		if parts := strings.SplitAfterN(key, "/", 4); len(parts) == 4 {
			provider = strings.Join(parts[:3], "")
		}
		spelt := spellings(root + key)
		byProvider[provider] = append(byProvider[provider], spelt...)
		count += len(spelt)
	}
	var paths []string
	for _, provider := range slices.SortedFunc(maps.Keys(byProvider), func(a, b string) int {
		return cmp.Or(len(byProvider[b])-len(byProvider[a]), strings.Compare(a, b))
	}) {
		own := byProvider[provider]
		if count > maxPaths && provider != "" {
			count -= len(own) - 1
			own = []string{wildcard(root + provider)}
		}
		paths = append(paths, own...)
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	if len(paths) > maxPaths || strings.Count(strings.Join(paths, ""), "*") > maxWildcards {
		paths = []string{wildcard(root)}
	}
	return slices.Collect(slices.Chunk(paths, batchSize))
}

// spellings returns the paths under which a file may be cached. A "+" is requested
// escaped or not, S3 answers an unescaped one with the key that has a space, and a
// folder's page is also requested as the folder.
func spellings(file string) []string {
	if strings.Contains(file, "~") {
		return []string{wildcard(file)}
	}
	escaped := escape(file)
	paths := []string{escaped, strings.ReplaceAll(escaped, "+", "%2B"), strings.ReplaceAll(escaped, "%20", "+")}
	if dir, name := path.Split(escaped); name == "index.html" {
		paths = append(paths, dir)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// wildcard covers all that starts with prefix. CloudFront takes no "~", even escaped.
func wildcard(prefix string) string {
	prefix, _, _ = strings.Cut(prefix, "~")
	return escape(prefix) + "*"
}

// escape encodes only what RFC 1738 calls unsafe, and what would read as a query
// or wildcard. CloudFront finds nothing under a path that is escaped needlessly.
func escape(text string) string {
	var escaped []byte
	for _, b := range []byte(text) {
		if b <= ' ' || b >= 0x7f || strings.IndexByte("<>\"#%{}|\\^[]`?*", b) >= 0 {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}
