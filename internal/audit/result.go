package audit

import "github.com/mirrorform/mirrorform/internal/report"

// Verdict sums an audit up.
type Verdict string

const (
	// Verified means that every package was read and is what a trusted key signed.
	Verified Verdict = "verified"
	// Consistent means that nothing contradicts anything else. Whoever can write
	// to a mirror can make it so.
	Consistent Verdict = "consistent"
	// Failed means that something could not be checked, or that clients cannot use it.
	Failed Verdict = "failed"
	// Damaged means an alarm.
	Damaged Verdict = "damaged"
)

// Result is what an audit found.
type Result struct {
	Location string  `json:"location"`
	Against  string  `json:"against,omitempty"`
	Verdict  Verdict `json:"verdict"`
	Quick    bool    `json:"quick"`
	// Upstream is set if the registries were asked too.
	Upstream bool `json:"upstream"`
	Counts
	Problems report.Problems `json:"problems"`
}

// Counts say what was looked at.
type Counts struct {
	Providers int `json:"providers"`
	Versions  int `json:"versions"`
	// Retired versions are among Versions: delisted, with their files still there.
	Retired int `json:"retired"`
	// Each of Packages is Signed or Unsigned.
	Packages int `json:"packages"`
	Signed   int `json:"signed"`
	Unsigned int `json:"unsigned"`
	// Verified packages were read and are what a trusted key signed.
	Verified int `json:"verified"`
	// Adopted packages are another tool's, and Unpacked ones are folders.
	Adopted  int `json:"adopted"`
	Unpacked int `json:"unpacked"`
	// Leftovers are zips of an unfinished sync or prune. They are not among Packages.
	Leftovers int `json:"leftovers"`
	// BytesRead counts zips.
	BytesRead int64 `json:"bytes_read"`
}

func (c *Counts) add(more Counts) {
	c.Providers += more.Providers
	c.Versions += more.Versions
	c.Retired += more.Retired
	c.Packages += more.Packages
	c.Signed += more.Signed
	c.Unsigned += more.Unsigned
	c.Verified += more.Verified
	c.Adopted += more.Adopted
	c.Unpacked += more.Unpacked
	c.Leftovers += more.Leftovers
	c.BytesRead += more.BytesRead
}

func (r *Result) judge(finished bool) Verdict {
	switch code := r.Problems.ExitCode(); {
	case code == report.Alarm.ExitCode():
		return Damaged
	case code != 0 || !finished:
		return Failed
	// A filesystem client would install a leftover, which nothing vouches for.
	case r.Verified == r.Packages && r.Leftovers == 0:
		return Verified
	}
	return Consistent
}
