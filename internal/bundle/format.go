// Package bundle writes and reads air-gap bundles: a mirror as one reproducible
// tar, whole or as a delta, in one file or in parts. docs/air-gap.md has the format.
package bundle

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"time"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Format is the version of bundles and inventories that this program writes.
const Format = 1

// A bundle's own entries: the first, the last but one, and the last. They lie in
// the folder that every reader of a mirror ignores.
const (
	headName      = mirror.WorkDir + "/bundle.json"
	inventoryName = mirror.WorkDir + "/inventory.json"
	sealName      = mirror.WorkDir + "/seal"
)

// entryTime is the time of every entry. GNU tar warns about one in 1970.
var entryTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

type head struct {
	Format int `json:"bundle_format"`
}

func checkFormat(format int) error {
	if format > Format {
		return report.Errorf(report.Failure, "upgrade mirrorform", "it has format %d, and this mirrorform knows format %d", format, Format)
	}
	return nil
}

// seal is a digest of every entry's name and size, and of the bytes of all but
// the zips, whose digests are in the records. It finds damage without reading a
// zip. It is no signature: whoever alters a bundle can seal it again.
type seal struct{ hash.Hash }

func newSeal() seal { return seal{sha256.New()} }

// entry starts an entry, and reports whether its bytes are to follow.
func (s seal) entry(name string, size int64) bool {
	_, _ = fmt.Fprintf(s, "%s\x00%d\x00", name, size) // hashes take all bytes
	return !mirror.IsArchive(name)
}

func (s seal) text() string { return digestOf(s).String() + "\n" }

func digestOf(h hash.Hash) hashing.Digest { return hashing.Digest(h.Sum(nil)) }

const copyAgain = "copy it again, or export it again; nothing was imported"

func damaged(format string, args ...any) error {
	return report.Errorf(report.Alarm, copyAgain, format, args...)
}
