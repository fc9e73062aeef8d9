package httpx

import "net/http"

// Offline returns a client that opens no connection: every request fails with why.
func Offline(why error) *Client {
	return newClient(refusal{why}, Options{Connections: DefaultConnections, Timeout: DefaultTimeout})
}

type refusal struct{ why error }

func (r refusal) RoundTrip(*http.Request) (*http.Response, error) { return nil, permanent{r.why} }
