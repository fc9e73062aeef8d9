package transfer

import (
	"fmt"
	"slices"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// Check decides whether a blob is the wanted package of provider a, and describes
// it. Wrong bytes are an alarm; the right bytes may still be no usable zip.
func (want Package) Check(a provider.Address, blob Blob, claims ...[]hashing.Hash) (mirror.Package, error) {
	got := blob.Content.Digest
	if !want.SHA256.IsZero() && got != want.SHA256 {
		whose := "expected"
		if want.Signed {
			whose = "signed"
		}
		return mirror.Package{}, report.Errorf(report.Alarm, "", "wrong bytes: their SHA-256 is %s, not the %s %s", got, whose, want.SHA256)
	}
	pkg := mirror.NewPackage(blob.Content.Size, got, blob.Contents)
	if want.Known != nil {
		pkg.H1, pkg.ZipH1 = want.Known.H1, want.Known.ZipH1
	}
	for _, claimed := range slices.Concat(want.Claims, claims) {
		if !pkg.Fits(claimed) {
			return mirror.Package{}, report.Errorf(report.Alarm, "", "wrong bytes: they hash to %v, not to the listed %v",
				slices.DeleteFunc(pkg.Hashes(), func(h hashing.Hash) bool { return h == "" }), claimed)
		}
	}
	if blob.Unusable != nil {
		return mirror.Package{}, blob.Unusable
	}
	if want.Known == nil && !slices.ContainsFunc(blob.Contents.Files, func(f hashing.File) bool { return a.IsExecutable(f.Name) }) {
		return mirror.Package{}, fmt.Errorf("%w: it has no provider executable, a top-level file named %s", hashing.ErrBadArchive, a.ExecutableName())
	}
	pkg.Signed, pkg.Name = want.Signed, want.Name
	return pkg, nil
}
