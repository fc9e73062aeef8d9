package httpx

import "net/http"

// WithCredentials returns a client like c that knows other secrets.
func (c *Client) WithCredentials(credentials Credentials) *Client {
	hosts := &transport{base: c.hosts.base, options: c.hosts.options, hosts: map[string]*host{}}
	hosts.options.Credentials = credentials
	return &Client{http: &http.Client{Transport: hosts, CheckRedirect: checkRedirect}, hosts: hosts}
}

// FileSize returns the size of the file that a reply holds all or part of, or -1.
func FileSize(response *http.Response) int64 {
	_, size := contentRange(response)
	return size
}
