package httpx

import "net/http"

// WithCredentials returns a client like c that knows other secrets.
func (c *Client) WithCredentials(credentials Credentials) *Client {
	options := c.hosts.options
	options.Credentials = credentials
	return newClient(c.hosts.base, options)
}

// FileSize returns the size of the file that a reply holds all or part of, or -1.
func FileSize(response *http.Response) int64 {
	_, size := contentRange(response)
	return size
}
