package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/mirrorform/mirrorform/internal/report"
)

const (
	// lifetime is just within the 825 days that macOS accepts.
	lifetime = 820 * 24 * time.Hour
	// RenewBefore is how long before its end a generated certificate is replaced.
	RenewBefore = 30 * 24 * time.Hour
)

// Certificate is a certificate and key in PEM files. A given one follows its files
// when they are replaced, so that a renewal needs no restart.
type Certificate struct {
	File, KeyFile string
	// generated files are not followed: another server may replace them, for other names.
	generated bool

	mu      sync.Mutex
	pair    *tls.Certificate
	checked time.Time
}

// LoadCertificate reads a certificate, with any chain, and its key.
func LoadCertificate(file, keyFile string) (*Certificate, error) {
	pair, err := tls.LoadX509KeyPair(file, keyFile)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", file, keyFile, err)
	}
	return &Certificate{File: file, KeyFile: keyFile, pair: &pair, checked: time.Now()}, nil
}

// Leaf returns the certificate in use.
func (c *Certificate) Leaf() *x509.Certificate { return c.at(time.Now()).Leaf }

// Get is for tls.Config.GetCertificate.
func (c *Certificate) Get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return c.at(time.Now()), nil
}

func (c *Certificate) at(now time.Time) *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.generated && now.Sub(c.checked) > time.Minute {
		c.checked = now
		// A pair of which only one half has been replaced so far does not load.
		if pair, err := tls.LoadX509KeyPair(c.File, c.KeyFile); err == nil {
			c.pair = &pair
		}
	}
	return c.pair
}

// Names returns the host names and addresses that a certificate is for, sorted.
func Names(leaf *x509.Certificate) []string {
	names := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// KeepCertificate returns the self-signed certificate kept in dir. It makes a
// new one, and says why, unless that is for just these names and not near its
// end. The certificate is no authority: trusting it trusts it for these names only.
func KeepCertificate(dir string, names []string, now time.Time) (c *Certificate, whyNew string, err error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "mirrorform serve"}, NotBefore: now.Add(-48 * time.Hour), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	file, keyFile := filepath.Join(dir, "serve-cert.pem"), filepath.Join(dir, "serve-key.pem")
	if c, whyNew, err = judge(file, keyFile, template, now); whyNew == "" {
		return c, "", explainCertificate(err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, "", explainCertificate(err)
	}
	// Servers that start together must end up with the same pair.
	lock := flock.New(filepath.Join(dir, "serve.lock"))
	if err := lock.Lock(); err != nil {
		return nil, "", explainCertificate(err)
	}
	defer lock.Close()
	if c, whyNew, err = judge(file, keyFile, template, now); whyNew != "" {
		if err = generate(file, keyFile, template); err == nil {
			c, err = loadGenerated(file, keyFile)
		}
	}
	return c, whyNew, explainCertificate(err)
}

func loadGenerated(file, keyFile string) (*Certificate, error) {
	c, err := LoadCertificate(file, keyFile)
	if err == nil {
		c.generated = true
	}
	return c, err
}

func explainCertificate(err error) error {
	if err == nil {
		return nil
	}
	return report.Errorf(report.Failure, "name a folder that this user may write to with --cert-dir, or give --tls-cert and --tls-key", "keeping the certificate: %v", err)
}

// judge returns the stored pair, or why a new one is due.
func judge(file, keyFile string, want *x509.Certificate, now time.Time) (c *Certificate, whyNew string, err error) {
	c, err = loadGenerated(file, keyFile)
	_, ofDisk := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, "there was none", nil
	case ofDisk:
		return nil, "", err
	case err != nil:
		return nil, "the last one was unreadable", nil
	case !slices.Equal(Names(c.pair.Leaf), Names(want)):
		return nil, fmt.Sprintf("the last one was for %v", Names(c.pair.Leaf)), nil
	case now.Add(RenewBefore).After(c.pair.Leaf.NotAfter) || now.Before(c.pair.Leaf.NotBefore):
		return nil, "the last one was valid until " + c.pair.Leaf.NotAfter.Format(time.DateOnly), nil
	}
	return c, "", nil
}

func generate(file, keyFile string, template *x509.Certificate) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	// A file that stayed would keep its mode. If the run ends between these
	// steps, the next finds no pair and starts over.
	if err := os.Remove(keyFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600); err != nil {
		return err
	}
	return os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o644)
}
