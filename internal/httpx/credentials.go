package httpx

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/idna"

	"github.com/mirrorform/mirrorform/internal/provider"
)

// Credentials finds the secrets that a user has set for a host.
type Credentials interface {
	// Token returns "" if there is none.
	Token(ctx context.Context, host provider.Host) (string, error)
	Login(hostname string) (user, password string, ok bool)
}

type grantKey struct{}

type grant struct {
	owner  provider.Host
	origin string
}

// OnBehalfOf returns a context in which requests to the origin of service carry
// the token of owner, the registry that named that service. Requests to any other
// origin, through a redirect or not, do not.
func OnBehalfOf(ctx context.Context, owner provider.Host, service *url.URL) context.Context {
	return context.WithValue(ctx, grantKey{}, grant{owner, originOf(service)})
}

// grantFor returns the registry on whose behalf the request's own origin is asked.
func grantFor(request *http.Request) (provider.Host, bool) {
	g, ok := request.Context().Value(grantKey{}).(grant)
	return g.owner, ok && g.origin == originOf(request.URL)
}

func originOf(u *url.URL) string {
	host := strings.ToLower(u.Host)
	if u.Scheme == "https" {
		host = strings.TrimSuffix(host, ":443")
	}
	return u.Scheme + "://" + host
}

// authorize adds the credential for the request's own host. It runs for each
// hop of a redirect anew, so nothing is carried over from the hop before.
func authorize(request *http.Request, credentials Credentials) error {
	u := request.URL
	inClear := u.Scheme != "https" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
	if credentials == nil || inClear || request.Header.Get("Authorization") != "" {
		return nil
	}
	var owners []provider.Host
	if owner, ok := grantFor(request); ok {
		owners = append(owners, owner)
	}
	name, _ := idna.ToUnicode(u.Host) // a name that fails here fails ParseHost too
	if own, err := provider.ParseHost(name); err == nil {
		owners = append(owners, own)
	}
	for _, owner := range owners {
		token, err := credentials.Token(request.Context(), owner)
		if err != nil {
			return permanent{err}
		}
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
			return nil
		}
	}
	if user, password, ok := credentials.Login(u.Hostname()); ok {
		request.SetBasicAuth(user, password)
	}
	return nil
}
