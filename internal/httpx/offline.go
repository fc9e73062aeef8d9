package httpx

import "net/http"

// Offline returns a client that opens no connection: every request fails with why.
func Offline(why error) *Client {
	options := Options{Connections: DefaultConnections, Timeout: DefaultTimeout}
	hosts := &transport{base: refusal{why}, options: options, hosts: map[string]*host{}}
	return &Client{http: &http.Client{Transport: refusal{why}}, hosts: hosts}
}

type refusal struct{ why error }

func (r refusal) RoundTrip(*http.Request) (*http.Response, error) { return nil, permanent{r.why} }
