package oauth

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// maxScopeBytes limits a scope parameter that comes from a server.
const maxScopeBytes = 4 << 10

// Challenge is the Bearer challenge in a tool server's response. Without one, only Zone is set.
type Challenge struct {
	IsPresent   bool
	MetadataURL string
	Scopes      []string
	// IsInsufficientScope is set if the token is valid but lacks Scopes.
	IsInsufficientScope bool
	// Zone is the zone of the server that sent the response.
	Zone Zone
}

// ParseChallenge parses the header of a response to a request for serverURL. peer is the remote address
// of the connection, or nil.
func ParseChallenge(serverURL *url.URL, header http.Header, peer net.Addr) Challenge {
	result := Challenge{Zone: findServerZone(serverURL, peer)}
	parsed, _ := oauthex.ParseWWWAuthenticate(header.Values("Www-Authenticate")) // without a valid challenge, the well-known URLs are used
	for _, challenge := range parsed {
		if challenge.Scheme == "bearer" {
			result.IsPresent = true
			result.MetadataURL = challenge.Params["resource_metadata"]
			result.Scopes = ParseScopes(challenge.Params["scope"])
			result.IsInsufficientScope = challenge.Params["error"] == "insufficient_scope"
		}
	}
	return result
}

// ParseScopes splits a scope parameter. It omits values that are not printable ASCII, and returns nil
// if text exceeds maxScopeBytes.
func ParseScopes(text string) []string {
	if len(text) > maxScopeBytes {
		return nil
	}
	return slices.DeleteFunc(strings.Fields(text), func(scope string) bool {
		return strings.ContainsFunc(scope, func(r rune) bool { return r < '!' || r > '~' })
	})
}

// MergeScopes returns the sorted union of lists.
func MergeScopes(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
