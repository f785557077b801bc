package oauth_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/oauth"
)

func TestClassifyAddress(t *testing.T) {
	for expected, addresses := range map[oauth.Zone][]string{
		oauth.PublicZone:   {"203.0.113.7", "2001:db8::1", "::ffff:203.0.113.7"},
		oauth.PrivateZone:  {"10.0.0.1", "::ffff:192.168.0.1", "100.64.0.1", "fd00::1", "64:ff9b::a00:1"},
		oauth.LoopbackZone: {"127.0.0.2", "::1"},
		oauth.AnyZone:      {"169.254.1.1", "fe80::1%eth0", "0.0.0.0", "::", "224.0.0.1"},
	} {
		for _, address := range addresses {
			if zone := oauth.ClassifyAddress(netip.MustParseAddr(address)); zone != expected {
				t.Errorf("zone of %s: got %d, expected %d", address, zone, expected)
			}
		}
	}
}

func TestRequestsStayWithinZone(t *testing.T) {
	var connectionCount atomic.Int32
	local := httptest.NewUnstartedServer(http.NotFoundHandler())
	local.Config.ConnState = func(net.Conn, http.ConnState) { connectionCount.Add(1) }
	local.Start()
	defer local.Close()
	serverURL, _ := url.Parse(local.URL + "/mcp")
	secureURL := "https://" + serverURL.Host

	for _, zone := range []oauth.Zone{oauth.PublicZone, oauth.PrivateZone} {
		for _, metadataURL := range []string{secureURL, "https://localhost:" + serverURL.Port()} {
			_, err := oauth.Discover(t.Context(), serverURL, toolserver.OAuth{}, oauth.Challenge{MetadataURL: metadataURL, Zone: zone})
			if !errors.Is(err, oauth.ErrForbiddenAddress) {
				t.Errorf("discovery at %s in zone %d: got %v, expected ErrForbiddenAddress", metadataURL, zone, err)
			}
		}
		if _, err := oauth.Discover(t.Context(), serverURL, toolserver.OAuth{}, oauth.Challenge{MetadataURL: local.URL, Zone: zone}); err == nil {
			t.Errorf("discovery over http in zone %d succeeded", zone)
		}
		client := oauth.Client{TokenURL: secureURL, RevocationURL: secureURL, Zone: zone}
		_, _, tokenErr := client.RequestToken(t.Context(), url.Values{})
		discovery := oauth.Discovery{Zone: zone}
		discovery.RegistrationEndpoint = secureURL
		_, registrationErr := discovery.RegisterClient(t.Context(), local.URL)
		if tokenErr == nil || registrationErr == nil || client.RevokeToken(t.Context(), "token", "access_token") == nil {
			t.Errorf("a request in zone %d succeeded", zone)
		}
	}
	if count := connectionCount.Load(); count != 0 {
		t.Errorf("connection events on loopback: got %d, expected 0", count)
	}
}

func TestDiscoveryDropsEndpointsThatAreNotHTTP(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%[1]q],"issuer":%[1]q,"token_endpoint":%[1]q,
			"authorization_endpoint":"javascript:void(0)","registration_endpoint":"file:///register"}`, "http://"+r.Host)
	}))
	defer server.Close()
	serverURL, _ := url.Parse(server.URL)
	discovery, err := oauth.Discover(t.Context(), serverURL, toolserver.OAuth{}, oauth.Challenge{Zone: oauth.LoopbackZone})
	if err != nil || discovery.TokenEndpoint != server.URL || discovery.AuthorizationEndpoint != "" || discovery.RegistrationEndpoint != "" {
		t.Errorf("got %+v and %v, expected only a token endpoint", discovery, err)
	}
}
