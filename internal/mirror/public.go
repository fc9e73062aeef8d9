package mirror

import (
	"context"
	"io"
	"io/fs"
	"slices"
	"strings"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/site"
)

// RangeReader is a Store that can start reading in the middle of an object.
type RangeReader interface {
	// GetFrom reads an object from offset on. It fails unless the object still has this ETag.
	GetFrom(ctx context.Context, key string, etag ETag, offset int64) (io.ReadCloser, error)
}

// SplitKey returns the provider whose folder holds a key, with its host in
// Unicode or in punycode, and the rest of the key.
func SplitKey(key string) (a provider.Address, name string, ok bool) {
	parts := strings.SplitN(key, "/", 4)
	if len(parts) < 4 {
		return a, "", false
	}
	a, err := provider.ParseAddress(svchost.ForDisplay(parts[0])+"/"+parts[1]+"/"+parts[2], "")
	return a, parts[3], err == nil
}

// IsVisible reports whether key is a valid one with nothing hidden on its way.
// A backslash separates folders on Windows.
func IsVisible(key string) bool {
	return fs.ValidPath(key) && !strings.Contains("/"+key, "/.") && !strings.ContainsFunc(key, func(r rune) bool { return r == '\\' || r < ' ' })
}

// IsLayoutKey reports whether key is the name of a file that a mirror publishes.
func IsLayoutKey(key string) bool {
	a, name, inProvider := SplitKey(key)
	if !inProvider || !IsVisible(key) {
		return key == RecordName || key == site.PageName
	}
	isVersion := func(text string, found bool) bool {
		_, err := provider.ParseVersion(text)
		return found && err == nil
	}
	if parts := strings.Split(name, "/"); len(parts) > 1 {
		if len(parts) != 4 || !isVersion(parts[0], parts[1] == "download") {
			return false
		}
		_, err := provider.ParsePlatform(parts[2] + "_" + parts[3])
		return err == nil
	}
	_, _, isZip := a.ParseArchiveName(name)
	sums, ofProvider := strings.CutPrefix(strings.TrimSuffix(name, ".sig"), a.ExecutableName()+"_")
	return isZip || slices.Contains([]string{IndexName, RecordName, VersionsName, site.PageName}, name) ||
		isVersion(strings.CutSuffix(name, ".json")) || ofProvider && isVersion(strings.CutSuffix(sums, "_SHA256SUMS")) ||
		strings.HasPrefix(name, "signing-key_") && strings.HasSuffix(name, ".asc")
}
