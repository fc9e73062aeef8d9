// Package location opens the store that a LOCATION names.
package location

import (
	"context"
	"net/url"
	"strings"

	"github.com/mirrorform/mirrorform/config"
	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
	"github.com/mirrorform/mirrorform/publish/azblob"
	"github.com/mirrorform/mirrorform/publish/dav"
	"github.com/mirrorform/mirrorform/publish/folder"
	"github.com/mirrorform/mirrorform/publish/gcs"
	"github.com/mirrorform/mirrorform/publish/s3"
	"github.com/mirrorform/mirrorform/publish/sftp"
	"github.com/mirrorform/mirrorform/publish/web"
)

const forms = "a location is a folder, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, azblob://CONTAINER/PREFIX, " +
	"sftp://USER@HOST/PATH, davs://HOST/PATH or a read-only https:// URL"

// Open returns the store of a target, with no request to it. The store may be an io.Closer.
func Open(ctx context.Context, target config.Target, client *httpx.Client) (mirror.Store, error) {
	if target.URL == "" {
		return nil, report.Errorf(report.Mistake, forms, "the location is empty")
	}
	if !strings.Contains(target.URL, "://") && !config.StartsLikeURL(target.URL) {
		return folder.Open(target.URL), nil
	}
	// The text is not quoted in errors, as it may hold a password.
	u, err := url.Parse(target.URL)
	if err != nil || u.Host == "" {
		return nil, report.Errorf(report.Mistake, forms, "the location is not a valid URL")
	}
	if _, hasPassword := u.User.Password(); hasPassword || u.RawQuery != "" {
		return nil, report.Errorf(report.Mistake, "give credentials in the environment or in netrc", "the location %s has a password or a query", httpx.Redact(u))
	}
	switch u.Scheme {
	case "https":
		return web.Open(client, u), nil
	case "s3":
		return opened(s3.Open(ctx, target, client.Roots()))
	case "gs":
		return opened(gcs.Open(target, client.Roots()))
	case "azblob":
		return opened(azblob.Open(target, client.Roots()))
	case "sftp":
		return opened(sftp.Open(target))
	case "davs":
		return opened(dav.Open(target, client))
	}
	return nil, report.Errorf(report.Mistake, forms, "unknown kind of location %s://", u.Scheme)
}

// opened keeps a nil pointer from becoming a Store that is not nil.
func opened(store mirror.Store, err error) (mirror.Store, error) {
	if err != nil {
		return nil, err
	}
	return store, nil
}
