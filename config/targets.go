package config

import (
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

var (
	targetKeys = []string{
		"url", "single_writer", "region", "endpoint", "path_style", "sse_kms_key", "storage_class",
		"cloudfront", "archive_base_url", "pages",
	}
	cloudFrontKeys = []string{"distribution_id", "path"}
	targetSchemes  = []string{"s3", "gs", "azblob", "sftp", "davs"}
	// storeKeys are the keys that only some stores obey. Elsewhere they are
	// mistakes: nobody should believe that a mirror is encrypted when it is not.
	storeKeys = map[string][]string{
		"region": {"s3"}, "endpoint": {"s3"}, "path_style": {"s3"}, "sse_kms_key": {"s3", "gs"}, "storage_class": {"s3", "gs"},
	}
)

func (l *loader) targets(n *yaml.Node) []Target {
	var targets []Target
	lines := map[[2]string]int{}
	for _, item := range l.list(n, "publish") {
		t := l.target(item)
		place := [2]string{t.Endpoint, strings.TrimRight(t.URL, "/")}
		if line, repeated := lines[place]; repeated && t.URL != "" {
			l.mistake(item, "keep one of the two", "this target is already given on line %d", line)
		}
		lines[place] = item.Line
		targets = append(targets, t)
	}
	return targets
}

func (l *loader) target(n *yaml.Node) Target {
	f := fields{"url": n}
	if n.Kind != yaml.ScalarNode {
		if f = l.fields(n, "a publish target", targetKeys); f != nil && !f.has("url") {
			l.mistake(n, "add one, as in `url: s3://bucket/providers`", "the publish target has no url")
		}
	}
	t := Target{
		URL:            l.location(f["url"]),
		SingleWriter:   l.bool(f["single_writer"], "single_writer"),
		Region:         strings.ToLower(l.string(f["region"], "region")),
		PathStyle:      l.optionalBool(f["path_style"], "path_style"),
		KMSKey:         l.string(f["sse_kms_key"], "sse_kms_key"),
		StorageClass:   strings.ToUpper(l.string(f["storage_class"], "storage_class")),
		CloudFront:     l.cloudFront(f["cloudfront"]),
		ArchiveBaseURL: l.baseURL(f["archive_base_url"], "archive_base_url"),
		Pages:          l.pages(f["pages"]),
		At:             l.at(n),
	}
	if endpoint := l.url(f["endpoint"], "endpoint", "https", "http"); endpoint != nil {
		t.Endpoint = endpoint.String()
	}
	scheme, _, _ := strings.Cut(t.URL, "://")
	for _, key := range targetKeys {
		if schemes := storeKeys[key]; schemes != nil && f[key] != nil && t.URL != "" && !slices.Contains(schemes, scheme) {
			l.mistake(f[key], "remove it", "%s applies only to %s:// targets", key, strings.Join(schemes, ":// and "))
		}
	}
	return t
}

// schemeSlip matches "s3:/bucket" and "s3//bucket", which would pass for folders.
var schemeSlip = regexp.MustCompile(`(?i)^(` + strings.Join(targetSchemes, "|") + `|https?)(:|//)`)

func (l *loader) location(n *yaml.Node) string {
	text, ok := l.text(n, "url")
	if !ok {
		return ""
	}
	scheme, rest, isURL := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	switch {
	case !isURL && !schemeSlip.MatchString(text):
		return l.resolve(text)
	case scheme == "https":
		l.mistake(n, "name the bucket or folder behind it, or write davs:// for a server that accepts HTTP PUT", "an https:// location is read-only")
	case l.url(n, "the publish target", targetSchemes...) != nil:
		return scheme + "://" + rest
	}
	return ""
}

var distributionID = regexp.MustCompile(`^[A-Z0-9]+$`)

func (l *loader) cloudFront(n *yaml.Node) *CloudFront {
	if n == nil {
		return nil
	}
	const remedy = "write the distribution's ID, such as E2QWRUHAPOMQZL"
	f := fields{"distribution_id": n}
	if n.Kind != yaml.ScalarNode {
		if f = l.fields(n, "cloudfront", cloudFrontKeys); f != nil && !f.has("distribution_id") {
			l.mistake(n, remedy, "cloudfront has no distribution_id")
		}
	}
	c := &CloudFront{DistributionID: strings.ToUpper(l.string(f["distribution_id"], "distribution_id"))}
	if c.DistributionID != "" && !distributionID.MatchString(c.DistributionID) {
		l.mistake(f["distribution_id"], remedy, "this is not the ID of a CloudFront distribution")
	}
	if path, ok := l.text(f["path"], "path"); strings.Contains(path, "://") || strings.ContainsAny(path, "*?") {
		l.mistake(f["path"], "write the mirror's root as viewers request it, such as /providers/", "path must be a plain path")
	} else if ok {
		c.Path = strings.TrimSuffix("/"+strings.Trim(path, "/"), "/") + "/"
	}
	return c
}

func (l *loader) pages(n *yaml.Node) PagesHost {
	text, ok := l.text(n, "pages")
	host := PagesHost(strings.ToLower(text))
	if ok && !slices.Contains([]PagesHost{GitHubPages, GitLabPages, CloudflarePages}, host) {
		l.mistake(n, "write github, gitlab or cloudflare", "pages cannot be %.40q", text)
	}
	return host
}
