package oauth

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/sentinel/sentinel/internal/config/toolserver"
)

// The metadata functions of oauthex are unsuitable: they reject every private IP address, and
// authorization servers that do not advertise PKCE, which the client credentials grant does not use.

const maxMetadataBytes = 1 << 20

var errNoMetadata = errors.New("no metadata document")

// Discovery is the result of [Discover].
type Discovery struct {
	oauthex.AuthServerMeta
	// Zone contains the addresses that the authorization server's endpoints may have.
	Zone Zone
	// Resource is the value of the resource parameter, or empty to omit the parameter.
	Resource string
	// Scopes are the configured scopes, or else those of the challenge, or else those in the
	// protected-resource metadata.
	Scopes []string
}

// FormatResource returns serverURL without its userinfo, query and fragment, which may be secret.
func FormatResource(serverURL *url.URL) string {
	return (&url.URL{Scheme: serverURL.Scheme, Host: strings.ToLower(serverURL.Host), Path: serverURL.Path, RawPath: serverURL.RawPath}).String()
}

// Discover finds the authorization server of the tool server at serverURL, through the protected-resource
// metadata (RFC 9728) and the authorization server's metadata (RFC 8414 or OpenID Connect).
func Discover(ctx context.Context, serverURL *url.URL, config toolserver.OAuth, challenge Challenge) (Discovery, error) {
	resource, err := fetchResourceMetadata(ctx, serverURL, config, challenge)
	if errors.Is(err, errNoMetadata) {
		if config.UsesClientCredentials() {
			return Discovery{}, errors.New("the server publishes no valid OAuth metadata; set oauth.token_url")
		}
		// In MCP revision 2025-03-26, the server's origin is its authorization server.
		origin, _ := splitOrigin(serverURL)
		resource = oauthex.ProtectedResourceMetadata{Resource: FormatResource(serverURL), AuthorizationServers: []string{cmp.Or(config.Issuer, origin)}}
	} else if err != nil {
		return Discovery{}, err
	}
	result := Discovery{Zone: challenge.Zone, Resource: config.SelectResource(resource.Resource), Scopes: config.Scopes}
	issuer := resource.AuthorizationServers[0]
	if config.Issuer != "" {
		issuer, result.Zone = config.Issuer, AnyZone // the operator chose this server
		if !slices.Contains(resource.AuthorizationServers, issuer) {
			return Discovery{}, errors.New("the server's metadata does not list oauth.issuer as an authorization server")
		}
	}
	if result.Scopes == nil {
		result.Scopes = challenge.Scopes
		if len(result.Scopes) == 0 {
			result.Scopes = ParseScopes(strings.Join(resource.ScopesSupported, " "))
		}
	}
	result.AuthServerMeta, err = fetchIssuerMetadata(ctx, result.Zone, issuer)
	if errors.Is(err, errNoMetadata) {
		hint := "check the server entry's url and headers, or set oauth.issuer"
		if config.UsesClientCredentials() {
			hint = "set oauth.token_url"
		}
		err = errors.New("the authorization server publishes no valid metadata; " + hint)
	}
	return result, err
}

func fetchResourceMetadata(ctx context.Context, serverURL *url.URL, config toolserver.OAuth, challenge Challenge) (oauthex.ProtectedResourceMetadata, error) {
	const wellKnown = "/.well-known/oauth-protected-resource"
	origin, path := splitOrigin(serverURL)
	urls := []string{origin + wellKnown + path, origin + wellKnown}
	if challenge.MetadataURL != "" {
		urls = []string{challenge.MetadataURL}
	}
	failure := errNoMetadata
	for _, rawURL := range slices.Compact(urls) {
		zone := challenge.Zone
		if strings.HasPrefix(rawURL, origin+"/") && usesProxy(serverURL) { // the server's zone is unknown
			zone = max(zone, PrivateZone)
		}
		var metadata oauthex.ProtectedResourceMetadata
		err := fetchMetadata(ctx, zone, rawURL, &metadata)
		if errors.Is(err, ErrForbiddenAddress) {
			return metadata, err
		} else if err != nil || len(metadata.AuthorizationServers) == 0 {
			continue
		}
		// The server could misuse a token that is issued for any other resource.
		if resourceID := strings.TrimSuffix(metadata.Resource, "/"); resourceID == origin+path || resourceID == origin || config.HasResource {
			return metadata, nil
		}
		failure = errors.New("the server's OAuth metadata describes another resource; check the server entry's url, or set oauth.resource")
	}
	return oauthex.ProtectedResourceMetadata{}, failure
}

func fetchIssuerMetadata(ctx context.Context, zone Zone, issuer string) (oauthex.AuthServerMeta, error) {
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	address, ok := toolserver.ParseURL(issuer)
	if !ok {
		return oauthex.AuthServerMeta{}, errNoMetadata
	}
	origin, path := splitOrigin(address)
	for _, rawURL := range slices.Compact([]string{origin + oauth + path, origin + openID + path, origin + path + openID}) {
		var metadata oauthex.AuthServerMeta
		err := fetchMetadata(ctx, zone, rawURL, &metadata)
		if errors.Is(err, ErrForbiddenAddress) {
			return metadata, err
		} else if err != nil || metadata.Issuer != issuer || !zone.allowsURL(metadata.TokenEndpoint) {
			continue
		}
		for _, endpoint := range []*string{&metadata.AuthorizationEndpoint, &metadata.RegistrationEndpoint, &metadata.RevocationEndpoint} {
			if !zone.allowsURL(*endpoint) {
				*endpoint = ""
			}
		}
		return metadata, nil
	}
	return oauthex.AuthServerMeta{}, errNoMetadata
}

func splitOrigin(address *url.URL) (origin, path string) {
	return address.Scheme + "://" + strings.ToLower(address.Host), strings.TrimSuffix(address.EscapedPath(), "/")
}

// fetchMetadata decodes the JSON document at rawURL into metadata. Except for
// [ErrForbiddenAddress], its errors may quote rawURL.
func fetchMetadata(ctx context.Context, zone Zone, rawURL string, metadata any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, rawURL, nil)
	if err != nil || !zone.allowsURL(rawURL) {
		return errNoMetadata
	}
	request.Header.Set("Accept", "application/json")
	response, err := zone.NewHTTPClient().Do(request)
	if errors.Is(err, ErrForbiddenAddress) {
		return ErrForbiddenAddress
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errNoMetadata
	}
	return json.UnmarshalRead(io.LimitReader(response.Body, maxMetadataBytes), metadata)
}
