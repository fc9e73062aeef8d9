package live

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/mirrorform/mirrorform/internal/httpx"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// nobody is a provider that no mirror has.
const nobody = "mirrorform-verify/no-such-provider"

// Probe makes sure that there is a mirror at the URL, by its root list or the
// index of one of the providers expected, and learns how the host answers for a
// missing file. An error means that no client can use the URL at all.
func (s *Site) Probe(ctx context.Context, expected []provider.Address) error {
	host := provider.TerraformHost
	if len(expected) > 0 {
		host = expected[0].Host
	}
	u := at(s.base, string(host)+"/"+nobody+"/"+mirror.IndexName)
	absent, err := s.ask(ctx, u)
	if err != nil {
		return unreachable(err)
	}
	if !s.hasMirror(ctx, s.base, expected) {
		return s.noMirror(ctx, absent.status, expected)
	}
	switch s.absent = absent; absent.status {
	case http.StatusNotFound:
	case http.StatusOK:
		s.note(missingIsFound, u, "")
	default:
		s.note(missingIsRefused, u, status(absent.status))
	}
	return nil
}

func (s *Site) hasMirror(ctx context.Context, base *url.URL, expected []provider.Address) bool {
	var root mirror.Root
	if r, err := s.ask(ctx, at(base, mirror.RecordName)); err == nil && mirror.DecodeJSON(r.body, &root) == nil && root.Providers != nil {
		return true
	}
	return slices.ContainsFunc(expected, func(a provider.Address) bool {
		r, err := s.ask(ctx, at(base, mirror.Key(a, mirror.IndexName)))
		if err == nil {
			_, _, err = mirror.ParseIndex(r.body)
		}
		return err == nil
	})
}

// noMirror explains why nothing was found, looking for the root in the folders
// above the URL and in the one below it that the examples use.
func (s *Site) noMirror(ctx context.Context, answer int, expected []provider.Address) error {
	nearby := []*url.URL{at(s.base, "providers/")}
	for u := s.base; u.Path != "/"; {
		u = at(u, "../")
		nearby = append(nearby, u)
	}
	for _, u := range nearby {
		if s.hasMirror(ctx, u, expected[:min(len(expected), 8)]) {
			return report.Errorf(report.Failure, "use "+httpx.Redact(u)+", here and in the network_mirror block", "wrong base URL: the mirror's root is %s", httpx.Redact(u))
		}
	}
	const root = "the URL is that of the folder that holds a folder for each registry host"
	name := ""
	if len(expected) == 0 {
		name = "; for another tool's mirror, name its providers with --only HOST/NAMESPACE/TYPE, --against or -f"
	}
	switch {
	case answer == http.StatusUnauthorized || answer == http.StatusForbidden:
		return report.Errorf(report.Failure, "set the host's token, in a TF_TOKEN_ variable or a credentials block, or allow reading; check that "+root+name,
			"every request answers %s", status(answer))
	case len(expected) == 0:
		return report.Errorf(report.Failure, "check that "+root+name, "wrong base URL, or not a mirror of ours: it has no %s", mirror.RecordName)
	}
	return report.Errorf(report.Failure, "check that "+root, "wrong base URL, or an empty mirror: it has neither %s nor %s",
		mirror.RecordName, mirror.Key(expected[0], mirror.IndexName))
}

func unreachable(err error) error {
	refused, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok {
		return report.Errorf(report.Failure, "check the host name, the port and HTTPS_PROXY, and that the server is running and speaks HTTPS", "%v", err)
	}
	remedy := "serve the whole certificate chain; for a private CA, add it to each client's trust store (or SSL_CERT_FILE, on Linux) and give it here with --ca-file"
	if _, otherName := errors.AsType[x509.HostnameError](refused); otherName {
		remedy = "use a name that the certificate has, or get a certificate for this one"
	} else if invalid, ok := errors.AsType[x509.CertificateInvalidError](refused); ok && invalid.Reason == x509.Expired {
		remedy = "renew the certificate, or set this machine's clock"
	}
	return report.Errorf(report.Failure, remedy, "untrusted certificate: %v", refused.Err)
}
