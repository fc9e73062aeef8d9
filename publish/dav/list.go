package dav

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/publish/internal/remote"
)

const propfind = xml.Header + `<propfind xmlns="DAV:"><prop><resourcetype/><getcontentlength/></prop></propfind>`

// resource is one response of a multistatus.
type resource struct {
	Href       string     `xml:"href"`
	Collection []struct{} `xml:"propstat>prop>resourcetype>collection"`
	Lengths    []string   `xml:"propstat>prop>getcontentlength"`
}

// List implements mirror.Store with one PROPFIND a folder, as servers refuse deeper ones.
func (s *Store) List(ctx context.Context, dir string, depth mirror.Depth) ([]mirror.Entry, error) {
	if _, err := s.root.Folder(dir); err != nil {
		return nil, err
	}
	return remote.Walk(ctx, dir, depth, s.children)
}

func (s *Store) children(ctx context.Context, dir string) ([]mirror.Entry, error) {
	folder, err := s.root.Folder(dir)
	if err != nil {
		return nil, err
	}
	op := remote.Op{Root: s.root, Verb: remote.List, Key: dir}
	resources, err := s.find(ctx, folder, "1")
	// A 404 means an empty folder only from a server that knows PROPFIND, so ask above it.
	for above := folder; httpx.IsNotFound(err) && !s.lists.Load() && above != ""; {
		above, _ = path.Split(strings.TrimSuffix(above, "/"))
		_, err = s.find(ctx, above, "0")
	}
	switch {
	case s.lists.Load() && httpx.IsNotFound(err):
		return nil, nil
	case !s.lists.Load() && httpx.HasStatus(err, http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented):
		return nil, op.Wrap(fmt.Errorf("%w (PROPFIND %w)", mirror.ErrCannotList, err))
	case err != nil:
		return nil, explain(ctx, op, err)
	}
	listing := remote.Listing{Root: s.root}
	for _, r := range resources {
		href, err := url.Parse(strings.TrimSpace(r.Href))
		if err != nil {
			return nil, op.Fail("check the server's WebDAV module", "the server lists a name that is no URL: %q", r.Href)
		}
		name := strings.Trim(href.Path, "/")
		if strings.TrimPrefix(name+"/", "/") == folder {
			continue
		}
		if parent, _ := path.Split(name); parent != folder {
			return nil, op.Fail("have any proxy pass paths on unchanged", "the server lists /%s, which is not in /%s", name, folder)
		}
		if len(r.Collection) > 0 {
			listing.AddFolder(name)
		} else if size, err := strconv.ParseInt(strings.TrimSpace(strings.Join(r.Lengths, "")), 10, 64); err == nil {
			listing.AddFile(name, size)
		} else {
			return nil, op.Wrap(fmt.Errorf("%w (it gives no size for /%q)", mirror.ErrCannotList, name))
		}
	}
	return listing.Entries, nil
}

func (s *Store) find(ctx context.Context, folder, depth string) ([]resource, error) {
	header := http.Header{"Depth": {depth}, "Content-Type": {"application/xml"}}
	response, err := s.send(ctx, "PROPFIND", folder, header, new(mirror.Bytes([]byte(propfind))))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusMultiStatus { // a page about the folder
		return nil, &httpx.StatusError{Code: http.StatusNotImplemented}
	}
	var reply struct {
		Resources []resource `xml:"response"`
	}
	if err := xml.NewDecoder(io.LimitReader(response.Body, mirror.MaxDocumentSize)).Decode(&reply); err != nil {
		return nil, fmt.Errorf("the listing is cut short, damaged or larger than %d MiB: %w", mirror.MaxDocumentSize>>20, err)
	}
	s.lists.Store(true)
	return reply.Resources, nil
}
