package config

import (
	"crypto/x509"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

func (l *loader) string(n *yaml.Node, what string) string {
	text, _ := l.text(n, what)
	return text
}

func (l *loader) optionalBool(n *yaml.Node, what string) *bool {
	text, ok := l.text(n, what)
	if !ok {
		return nil
	}
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return new(true)
	case "false", "no", "off":
		return new(false)
	}
	l.mistake(n, "write true or false", "%s cannot be %.40q", what, text)
	return nil
}

func (l *loader) bool(n *yaml.Node, what string) bool {
	value := l.optionalBool(n, what)
	return value != nil && *value
}

func (l *loader) count(n *yaml.Node, what string, least int, remedy string) int {
	text, ok := l.text(n, what)
	if !ok {
		return least
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < least {
		l.mistake(n, remedy, "%s must be a whole number from %d up, not %.40q", what, least, text)
	}
	return count
}

var days = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)d(\d.*)?$`)

// duration reads Go's syntax, with days allowed as the first unit.
func (l *loader) duration(n *yaml.Node, what string) time.Duration {
	text, ok := l.text(n, what)
	if !ok {
		return 0
	}
	compact := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if m := days.FindStringSubmatch(compact); m != nil {
		count, _ := strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
		compact = strconv.FormatFloat(count*24, 'f', -1, 64) + "h" + m[2]
	}
	d, err := time.ParseDuration(compact)
	// A capital M is as likely to mean months as minutes.
	if err != nil || d < 0 || strings.Contains(text, "M") {
		l.mistake(n, "write a number and a unit (s, m, h or d), such as 36h or 7d", "%s cannot be %.40q", what, text)
	}
	return d
}

func looksLikeURL(s string) bool { return strings.Contains(s, "://") || strings.Contains(s, "@") }

func (l *loader) path(n *yaml.Node, what string) string {
	text, ok := l.text(n, what)
	if !ok {
		return ""
	}
	if strings.Contains(text, "://") {
		l.mistake(n, "write a local path; URLs belong under `publish` or `network_mirror`", "%s is a URL", what)
		return ""
	}
	return l.resolve(text)
}

func (l *loader) caFile(n *yaml.Node) string {
	path := l.path(n, "ca_file")
	if path == "" {
		return ""
	}
	const remedy = "name a file of PEM certificates, relative to the manifest"
	if data, err := readFile(path, MaxSize); err != nil {
		l.mistake(n, remedy, "cannot read %s: %v", path, err)
	} else if !x509.NewCertPool().AppendCertsFromPEM(data) {
		l.mistake(n, remedy, "%s holds no certificate", path)
	}
	return path
}

// url reads a URL with one of the schemes. Its mistakes never quote the text,
// which may hold a secret.
func (l *loader) url(n *yaml.Node, what string, schemes ...string) *url.URL {
	text, ok := l.text(n, what)
	if !ok {
		return nil
	}
	const keepOut = "remove it: credentials come from the environment, such as TF_TOKEN_ variables, netrc or the cloud's own"
	form := "write " + strings.Join(schemes, "://…, ") + "://…"
	u, err := url.Parse(text)
	if err != nil {
		l.mistake(n, form+", with no credentials in it", "%s is not a valid URL", what)
		return nil
	}
	_, hasPassword := u.User.Password()
	switch {
	case hasPassword || (u.User != nil && u.Scheme != "sftp"):
		l.mistake(n, keepOut, "%s has a user name or password in its URL", what)
	case u.RawQuery != "" || u.Fragment != "":
		l.mistake(n, keepOut, "%s has a ? or # part in its URL", what)
	case u.Scheme == "http" && slices.Equal(schemes, []string{"https"}):
		l.mistake(n, form+"; for a private certificate authority, set ca_file", "%s must use https, as the clients demand", what)
	case !slices.Contains(schemes, u.Scheme) || u.Hostname() == "":
		l.mistake(n, form, "%s is not a URL of a kind that works here", what)
	default:
		return u
	}
	return nil
}

// baseURL reads an https URL that others are relative to.
func (l *loader) baseURL(n *yaml.Node, what string) *url.URL {
	u := l.url(n, what, "https")
	if u == nil {
		return nil
	}
	u.Host = strings.ToLower(u.Host)
	if !strings.HasSuffix(u.Path, "/") {
		u.Path += "/"
		if u.RawPath != "" {
			u.RawPath += "/"
		}
	}
	return u
}
