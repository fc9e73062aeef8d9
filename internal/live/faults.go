package live

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/report"
)

// fault is something wrong with the host. It is reported once, however many
// files it touches. In the message, {url} is the first of them and {detail} what was seen.
type fault struct {
	severity        report.Severity
	message, remedy string
}

var (
	noSlash = fault{
		report.Warning, "{url} does not end in a slash, and clients would drop its last part",
		"end `url` in the network_mirror block with a slash",
	}
	wrongType = fault{
		report.Failure, "{url} is served as {detail}, and clients accept only application/json",
		"serve .json files as application/json: `types { application/json json; }` in nginx, or that Content-Type on each object of a bucket",
	}
	missingIsRefused = fault{
		report.Failure, "a missing file answers {detail} instead of 404, so a client fails on any provider that the mirror lacks instead of trying its next source",
		"make the host answer 404; for S3 behind CloudFront, allow the distribution s3:ListBucket on the bucket",
	}
	missingIsFound = fault{
		report.Failure, "a missing file answers 200 instead of 404, so a client fails on any provider that the mirror lacks instead of trying its next source",
		"turn off the fallback page: `try_files $uri =404;` in nginx, no custom error response in a CDN, a 404.html at the root of a Pages site",
	}
	guardedArchive = fault{
		report.Failure, "{url} needs a token or a login, and clients send no token for zips",
		"let zips be read without a token, or by basic authentication from netrc, which Terraform 1.11 and later reads",
	}
	encodedArchive = fault{
		report.Failure, "{url} is served with Content-Encoding {detail}, so clients may get other bytes than the zip's, and never its size",
		"turn compression off for zips, and remove Content-Encoding from the stored objects",
	}
	plusMisread = fault{
		report.Failure, `{url} is found only when its "+" is written %2B, and clients send it as it is`,
		`have the host or CDN rewrite "+" to %2B in paths; on S3, publish with mirrorform to the s3:// location, which stores both spellings`,
	}
)

type sighting struct {
	url, detail string
	files       map[string]bool
}

func (s *Site) note(f fault, u *url.URL, detail string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	where, seen := httpx.Redact(u), s.faults[f]
	if seen == nil {
		seen = &sighting{url: where, files: map[string]bool{}}
		s.faults[f] = seen
	}
	if seen.files[where] = true; where <= seen.url {
		seen.url, seen.detail = where, detail
	}
}

// Problems returns the faults of the host that have shown so far.
func (s *Site) Problems() report.Problems {
	s.mu.Lock()
	defer s.mu.Unlock()
	var problems report.Problems
	for f, seen := range s.faults {
		message := strings.NewReplacer("{url}", seen.url, "{detail}", seen.detail).Replace(f.message)
		if len(seen.files) > 1 {
			message += fmt.Sprintf(" (%d files in all)", len(seen.files))
		}
		problems = append(problems, report.Problem{Severity: f.severity, Message: message, Remedy: f.remedy})
	}
	return problems
}
