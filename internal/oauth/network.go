// Package oauth is the client side of the OAuth protocol for tool servers: discovery, client
// registration, token requests and revocation. It stores nothing; see package signin.
//
// The text of its errors may reach agents, so it never quotes a server or the configuration.
package oauth

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/publicip"
)

// RequestTimeout limits one request to an authorization server or for metadata.
const RequestTimeout = 20 * time.Second

const maxRedirects = 5

// Zone is a class of IP addresses. URLs that come from a server may lead only to the server's own zone
// or a lower one, which prevents server-side request forgery. The values are stored.
type Zone uint8

// The zones, from the least to the most restricted addresses.
const (
	PublicZone Zone = iota
	PrivateZone
	LoopbackZone
	// AnyZone adds link-local addresses, which include cloud metadata services, and multicast.
	AnyZone
)

// ErrForbiddenAddress means that a discovered URL leads outside the permitted [Zone].
var ErrForbiddenAddress = errors.New("the server's OAuth metadata leads to a private or local address; if that is its authorization server, set oauth.issuer")

// ClassifyAddress returns the zone of address.
func ClassifyAddress(address netip.Addr) Zone {
	address = address.Unmap().WithZone("")
	switch {
	case publicip.IsPublic(address):
		return PublicZone
	case address.IsLoopback():
		return LoopbackZone
	case address.IsGlobalUnicast():
		return PrivateZone
	}
	return AnyZone
}

// findServerZone returns the zone of the server at serverURL, whose response came from peer. It uses the
// connection, since a DNS lookup could be given a different address.
func findServerZone(serverURL *url.URL, peer net.Addr) Zone {
	address, isTCP := peer.(*net.TCPAddr)
	if !isTCP || usesProxy(serverURL) {
		return PublicZone
	}
	return ClassifyAddress(address.AddrPort().Addr())
}

func usesProxy(address *url.URL) bool {
	proxyURL, _ := http.ProxyFromEnvironment(&http.Request{URL: address}) // an invalid proxy fails the request
	return proxyURL != nil
}

// allowsURL reports whether rawURL uses https, or http on a loopback host that z includes.
func (z Zone) allowsURL(rawURL string) bool { return toolserver.IsSecureURL(rawURL, z >= LoopbackZone) }

// NewHTTPClient returns a client that connects only within z, and follows only same-origin redirects.
// It keeps no idle connections.
func (z Zone) NewHTTPClient() *http.Client {
	return &http.Client{
		Timeout:   RequestTimeout,
		Transport: zoneTransport{z},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if len(via) > maxRedirects || !IsSameOrigin(next.URL, via[0].URL) {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
}

type zoneTransport struct{ zone Zone }

func (t zoneTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if !usesProxy(request.URL) {
		transport.DialContext = (&net.Dialer{Control: t.checkDialedAddress}).DialContext
	} else if t.resolvesOutsideZone(request.Context(), request.URL.Hostname()) {
		return nil, ErrForbiddenAddress
	}
	return transport.RoundTrip(request)
}

func (t zoneTransport) checkDialedAddress(_, address string, _ syscall.RawConn) error {
	if parsed, err := netip.ParseAddrPort(address); err != nil || ClassifyAddress(parsed.Addr()) > t.zone {
		return ErrForbiddenAddress
	}
	return nil
}

func (t zoneTransport) resolvesOutsideZone(ctx context.Context, host string) bool {
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // only the proxy may be able to resolve host
	return slices.ContainsFunc(addresses, func(address netip.Addr) bool { return ClassifyAddress(address) > t.zone })
}

// IsSameOrigin reports whether a and b have the same scheme, host and port.
func IsSameOrigin(a, b *url.URL) bool {
	defaultPort := "80"
	if a.Scheme == "https" {
		defaultPort = "443"
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && cmp.Or(a.Port(), defaultPort) == cmp.Or(b.Port(), defaultPort)
}
