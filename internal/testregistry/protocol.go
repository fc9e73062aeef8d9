package testregistry

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	discoveryPath  = "/.well-known/terraform.json"
	apiPrefix      = "/v1/"
	filesPrefix    = "/files/"
	redirectPrefix = "/redirect/"
	providerRoute  = "{host}/{namespace}/{type}/"
)

// LinkSecret is part of the query of every signed URL, so that a test can search output for leaks.
const LinkSecret = "link-secret-"

// Document is the registry's description of one package.
type Document struct {
	Protocols    []string `json:"protocols"`
	OS           string   `json:"os"`
	Arch         string   `json:"arch"`
	FileName     string   `json:"filename"`
	DownloadURL  string   `json:"download_url"`
	SumsURL      string   `json:"shasums_url"`
	SignatureURL string   `json:"shasums_signature_url"`
	SHA256       string   `json:"shasum"`
	SigningKeys  struct {
		Keys []OfferedKey `json:"gpg_public_keys"`
	} `json:"signing_keys"`
}

// OfferedKey is a key in a [Document].
type OfferedKey struct {
	ID    string `json:"key_id"`
	Armor string `json:"ascii_armor"`
}

func (r *Registry) apiHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc(discoveryPath, func(w http.ResponseWriter, req *http.Request) {
		writeJSON(w, map[string]string{"providers.v1": apiPrefix + req.Host + "/"})
	})
	mux.HandleFunc(apiPrefix+providerRoute+"versions", r.serveVersions)
	mux.HandleFunc(apiPrefix+providerRoute+"{version}/download/{os}/{arch}", r.serveDocument)
	mux.HandleFunc(filesPrefix, r.serveFile)
	mux.HandleFunc(redirectPrefix, func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, r.signedURL(req, strings.TrimPrefix(req.URL.Path, redirectPrefix)), http.StatusFound)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r.admit(w, req) {
			mux.ServeHTTP(w, req)
		}
	})
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	body := must(json.Marshal(value))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(http.StatusOK)
	_, _ = w.Write(body)
}

func addressIn(req *http.Request) string {
	return req.PathValue("host") + "/" + req.PathValue("namespace") + "/" + req.PathValue("type")
}

func (r *Registry) serveVersions(w http.ResponseWriter, req *http.Request) {
	type platform struct {
		OS   string `json:"os"`
		Arch string `json:"arch"`
	}
	type version struct {
		Version   string     `json:"version"`
		Protocols []string   `json:"protocols"`
		Platforms []platform `json:"platforms"`
	}
	reply := struct {
		Versions []version `json:"versions"`
		Warnings []string  `json:"warnings"`
	}{Versions: []version{}}

	r.catalogMu.RLock()
	listed := r.catalog[strings.ToLower(addressIn(req))]
	if listed != nil {
		reply.Warnings = listed.warnings
		// Text order is not version order, which real registries do not keep either.
		for _, name := range slices.Sorted(maps.Keys(listed.releases)) {
			v := version{Version: name, Protocols: []string{"5.0"}}
			for _, p := range listed.releases[name].Platforms {
				os, arch, _ := strings.Cut(p, "_")
				v.Platforms = append(v.Platforms, platform{os, arch})
			}
			reply.Versions = append(reply.Versions, v)
		}
	}
	r.catalogMu.RUnlock()
	if listed == nil {
		http.NotFound(w, req)
		return
	}
	writeJSON(w, reply)
}

func (r *Registry) find(address, version string) *Built {
	r.catalogMu.RLock()
	defer r.catalogMu.RUnlock()
	if listed := r.catalog[strings.ToLower(address)]; listed != nil {
		return listed.releases[version]
	}
	return nil
}

func (r *Registry) serveDocument(w http.ResponseWriter, req *http.Request) {
	built := r.find(addressIn(req), req.PathValue("version"))
	platform := req.PathValue("os") + "_" + req.PathValue("arch")
	if built == nil || built.Zip(platform) == nil {
		http.NotFound(w, req)
		return
	}
	dir := strings.ToLower(built.Address) + "/" + built.Version + "/"
	document := Document{
		Protocols: []string{"5.0"}, OS: req.PathValue("os"), Arch: req.PathValue("arch"),
		FileName: built.FileName(platform), SHA256: built.Zip(platform).SHA256,
		DownloadURL:  r.link(req, dir+built.FileName(platform)),
		SumsURL:      r.link(req, dir+built.SumsName()),
		SignatureURL: r.link(req, dir+built.SumsName()+".sig"),
	}
	for _, armor := range built.Offer {
		document.SigningKeys.Keys = append(document.SigningKeys.Keys, OfferedKey{ID: built.Key.ID(), Armor: armor})
	}
	if built.EditDocument != nil {
		built.EditDocument(&document)
	}
	writeJSON(w, document)
}

// link is the URL that a document gives for file, which is HOST/NAMESPACE/TYPE/VERSION/NAME.
func (r *Registry) link(req *http.Request, file string) string {
	options := r.Options()
	link := url.URL{Scheme: "https", Host: r.FilesHost(), Path: filesPrefix + file}
	switch {
	case options.SignedURLs:
		return r.signedURL(req, file)
	case options.Redirect:
		link.Host, link.Path = req.Host, redirectPrefix+file
	case options.GuardFiles:
		link.Host = req.Host
	}
	if options.RelativeURLs {
		return strings.Repeat("../", strings.Count(req.URL.Path, "/")-1) + link.EscapedPath()[1:]
	}
	return link.String()
}

func (r *Registry) signedURL(req *http.Request, file string) string {
	expires := time.Now().Add(10 * time.Minute)
	if req.Context().Value(expiredKey{}) != nil {
		expires = time.Now().Add(-time.Minute)
	}
	link := url.URL{Scheme: "https", Host: r.FilesHost(), Path: filesPrefix + file}
	link.RawQuery = signedQuery(link.Path, expires.Unix())
	return link.String()
}

func signedQuery(path string, expires int64) string {
	return fmt.Sprintf("expires=%d&signature=%s%x", expires, LinkSecret, sha256.Sum256(fmt.Appendf(nil, "%s %d", path, expires)))
}

func (r *Registry) serveFromFilesOrigin(w http.ResponseWriter, req *http.Request) {
	if options := r.Options(); options.Redirect || options.SignedURLs {
		expires, _ := strconv.ParseInt(req.URL.Query().Get("expires"), 10, 64)
		if req.URL.RawQuery != signedQuery(req.URL.Path, expires) || expires < time.Now().Unix() {
			http.Error(w, "Request has expired", http.StatusForbidden)
			return
		}
	} else if !r.admit(w, req) {
		return
	}
	r.serveFile(w, req)
}

func (r *Registry) serveFile(w http.ResponseWriter, req *http.Request) {
	var content *Zip
	if parts := strings.SplitN(strings.TrimPrefix(req.URL.Path, filesPrefix), "/", 5); len(parts) == 5 {
		if built := r.find(strings.Join(parts[:3], "/"), parts[3]); built != nil {
			content = built.file(parts[4])
		}
	}
	if content == nil {
		http.NotFound(w, req)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("ETag", `"`+content.SHA256[:32]+`"`)
	if content.path != "" {
		http.ServeFile(w, req, content.path)
	} else {
		http.ServeContent(w, req, "", time.Time{}, bytes.NewReader(content.data))
	}
}

func (b *Built) file(name string) *Zip {
	switch name {
	case b.SumsName():
		return ZipBytes(b.Sums())
	case b.SumsName() + ".sig":
		return ZipBytes(b.Signature())
	}
	for _, platform := range b.Platforms {
		if b.FileName(platform) == name {
			return b.Zip(platform)
		}
	}
	return nil
}
