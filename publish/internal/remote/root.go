// Package remote holds what the stores on other machines share: names, errors,
// connections, retries and the test for conditional writes.
package remote

import (
	"context"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
)

// WorkDir is the folder at a mirror's root that holds locks, temporary files
// and probes. It is never listed.
const WorkDir = ".mirrorform"

// Root is where a mirror lies in its store.
type Root struct {
	// Location names the mirror in messages, with no trailing slash.
	Location string
	// Prefix comes before every key. It is empty or ends in a slash.
	Prefix string
}

var bucketName = regexp.MustCompile(`^[A-Za-z0-9$][A-Za-z0-9._-]*$`)

// ParseBucket parses SCHEME://BUCKET/PREFIX. The prefix is taken as typed, with
// no percent-decoding, as the vendors' own tools take it.
func ParseBucket(target config.Target) (bucket string, root Root, err error) {
	scheme, rest, _ := strings.Cut(target.URL, "://")
	scheme = strings.ToLower(scheme)
	bucket, prefix, _ := strings.Cut(rest, "/")
	prefix = strings.Trim(prefix, "/")
	form := "write it as " + scheme + "://BUCKET/PREFIX; credentials come from the environment"
	switch {
	case !bucketName.MatchString(bucket):
		return "", Root{}, BadTarget(target, form, "this %s:// location does not start with a bucket's name", scheme)
	case strings.Contains(prefix, "?"):
		return "", Root{}, BadTarget(target, form, "the location in %s://%s has a query", scheme, bucket)
	case prefix == "":
		return bucket, Root{Location: scheme + "://" + bucket}, nil
	case !validKey(prefix):
		return "", Root{}, BadTarget(target, form, `the prefix %q has an empty, "." or ".." part`, prefix)
	}
	return bucket, Root{Location: scheme + "://" + bucket + "/" + prefix, Prefix: prefix + "/"}, nil
}

// BadTarget is a mistake in a target. Callers leave its URL out, which may hold a secret.
func BadTarget(target config.Target, remedy, format string, args ...any) error {
	return &report.Problem{Severity: report.Mistake, At: target.At, Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

func validKey(key string) bool { return mirror.CheckKey(key) == nil }

// Object is the store's name for key.
func (r Root) Object(key string) (string, error) {
	if !validKey(key) {
		return "", fmt.Errorf("%s: key %q: %w", r.Location, key, fs.ErrInvalid)
	}
	return r.Prefix + key, nil
}

// Folder is what the names of all objects below dir start with.
func (r Root) Folder(dir string) (string, error) {
	if dir == "" {
		return r.Prefix, nil
	}
	name, err := r.Object(dir)
	return name + "/", err
}

// Listing gathers the entries of one List.
type Listing struct {
	Root    Root
	Entries []mirror.Entry
}

// AddFile adds an object by the store's name for it. The markers that consoles
// make for empty folders end in a slash, and are left out with all else that is no key.
func (l *Listing) AddFile(name string, size int64) { l.add(name, mirror.Entry{Size: size}) }

// AddFolder adds a folder, whose name may end in a slash.
func (l *Listing) AddFolder(name string) {
	l.add(strings.TrimSuffix(name, "/"), mirror.Entry{IsDir: true})
}

func (l *Listing) add(name string, entry mirror.Entry) {
	key, below := strings.CutPrefix(name, l.Root.Prefix)
	if top, _, _ := strings.Cut(key, "/"); below && validKey(key) && top != WorkDir {
		entry.Key = key
		l.Entries = append(l.Entries, entry)
	}
}

// Verb is a kind of operation, as messages name it.
type Verb string

// The operations of a store.
const (
	Read   Verb = "read"
	Write  Verb = "write"
	Delete Verb = "delete"
	List   Verb = "list"
)

// Op is one operation on one key, and makes its errors.
type Op struct {
	Root Root
	Verb Verb
	Key  string
}

func (o Op) String() string {
	if o.Key == "" {
		return "cannot " + string(o.Verb) + " the mirror"
	}
	return "cannot " + string(o.Verb) + " " + o.Key
}

// Wrap adds the place to an error that callers match, such as mirror.ErrNotFound.
func (o Op) Wrap(err error) error { return fmt.Errorf("%s: %s: %w", o.Root.Location, o, err) }

// Fail reports the operation's failure. The cause may hold a server's words.
func (o Op) Fail(remedy, format string, args ...any) error {
	return o.problem(report.Failure, remedy, fmt.Sprintf(format, args...))
}

// Mismatch reports content that is not what its size and digest say.
func (o Op) Mismatch() error {
	return o.problem(report.Alarm, "check the file's source with `mirrorform verify`, and this machine's disk",
		"its bytes do not match their size and checksum, so nothing was stored")
}

// Unreachable reports a request that got no usable answer, or the end of ctx.
func (o Op) Unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return o.Wrap(ctx.Err())
	}
	if untrusted(err) {
		return o.Fail("for a private certificate authority, give its certificate with --ca-file", "%v", err)
	}
	return o.Fail("check the address, the network and any proxy, then run again", "%v", err)
}

func (o Op) problem(severity report.Severity, remedy, cause string) error {
	message := fmt.Sprintf("%s: %.600s", o, report.Plain(cause))
	return &report.Problem{Severity: severity, Location: o.Root.Location, Message: message, Remedy: remedy}
}
