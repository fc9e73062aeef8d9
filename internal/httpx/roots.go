package httpx

import (
	"crypto/x509"
	"net/http"
)

// Roots returns the certificates that the client trusts, for SDKs that bring a
// client of their own. Nil stands for the system's.
func (c *Client) Roots() *x509.CertPool {
	if base, ok := c.hosts.base.(*http.Transport); ok {
		return base.TLSClientConfig.RootCAs
	}
	return nil
}
