package httpx

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

// ErrHTML reports a web page with status 200 where a file was expected.
var ErrHTML = errors.New("got an HTML page with status 200, perhaps a login page or a proxy's notice")

// StatusError is a reply with a status that was not wanted.
type StatusError struct {
	Code int
	// retryAfter is what the server asked for, or 0.
	retryAfter time.Duration
	origin     *url.URL
	// owner is the host whose token the origin is sent.
	owner string
}

func (e *StatusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("%d %s", e.Code, http.StatusText(e.Code)))
	switch {
	case e.Code == http.StatusUnauthorized || e.Code == http.StatusForbidden:
		return fmt.Sprintf("%s from %s (if it needs credentials, set %s or a netrc entry)", text, e.origin.Host, tokenVariable(e.owner))
	case e.Code == http.StatusTooManyRequests && e.retryAfter > 0:
		return fmt.Sprintf("throttled: %s, and to retry after %s", text, e.retryAfter)
	case e.Code == http.StatusTooManyRequests:
		return "throttled: " + text
	}
	return text
}

func tokenVariable(host string) string {
	return "TF_TOKEN_" + strings.NewReplacer("-", "__", ".", "_").Replace(host)
}

// HasStatus reports whether err is a reply with one of these status codes.
func HasStatus(err error, codes ...int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && slices.Contains(codes, status.Code)
}

// IsNotFound reports whether the server answered that it has no such file.
func IsNotFound(err error) bool { return HasStatus(err, http.StatusNotFound, http.StatusGone) }

// MayHaveExpired reports whether err is how a store refuses a signed URL that is too old.
func MayHaveExpired(err error) bool {
	return HasStatus(err, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusGone)
}

// refuse closes a reply and returns its status as an error. The body is never
// quoted, since servers echo credentials in it.
func refuse(response *http.Response) error {
	if response.ContentLength >= 0 && response.ContentLength < 1<<16 {
		_, _ = io.Copy(io.Discard, response.Body) // keeps the connection for reuse
	}
	_ = response.Body.Close()
	owner := response.Request.URL.Hostname()
	if granted, ok := grantFor(response.Request); ok {
		owner, _, _ = strings.Cut(string(granted), ":")
	}
	return &StatusError{Code: response.StatusCode, retryAfter: retryablehttp.DefaultBackoff(0, 0, 0, response), origin: response.Request.URL, owner: owner}
}

// permanent is a failure that another attempt would only repeat.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// requestError names the URL of a failure, with nothing secret in it.
type requestError struct {
	url   *url.URL
	cause error
}

var secrets = regexp.MustCompile(`\?[^\s"]+|//[^/\s"]*@`)

func (e *requestError) Error() string {
	cause := withoutURL(e.cause)
	text := Redact(e.url) + ": " + secrets.ReplaceAllString(cause.Error(), "…")
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](cause); untrusted {
		text += " (for a private CA, give its certificate with --ca-file)"
	}
	return text
}

// withoutURL strips the layers that only repeat a URL, secrets and all, or say which host failed.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if hop, ok := err.(hopError); ok { //nolint:errorlint // only the outermost layer is to go
		return hop.error
	}
	return err
}

func (e *requestError) Unwrap() error { return e.cause }

// Redact returns a URL without what may be a credential: user, query, fragment,
// and path segments too long to be names.
func Redact(u *url.URL) string {
	segments := strings.Split(u.EscapedPath(), "/")
	for i, segment := range segments {
		if len(segment) > 100 {
			segments[i] = "…"
		}
	}
	return u.Scheme + "://" + u.Host + strings.Join(segments, "/")
}

// MayBeMissing reports whether err is how some static hosts say that they lack a
// file: a bucket that may not be listed answers 403, and a Pages host its front page.
func MayBeMissing(err error) bool {
	return IsNotFound(err) || HasStatus(err, http.StatusForbidden) || errors.Is(err, ErrHTML)
}

// Refuse closes a reply from Do and returns its status as an error.
func Refuse(response *http.Response) error {
	return &requestError{response.Request.URL, refuse(response)}
}
