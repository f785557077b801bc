package oauth

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/sentinel/sentinel/internal/config/toolserver"
)

// NewClientMetadata returns the metadata of a public client that is redirected to redirectURL.
func NewClientMetadata(redirectURL string) oauthex.ClientRegistrationMetadata {
	applicationType := "web"
	if address, ok := toolserver.ParseURL(redirectURL); ok && toolserver.IsLoopback(address) {
		applicationType = "native"
	}
	return oauthex.ClientRegistrationMetadata{
		ClientName: "Sentinel", RedirectURIs: []string{redirectURL}, ApplicationType: applicationType, TokenEndpointAuthMethod: authNone,
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}
}

// NewClient returns a client of the discovered authorization server. An empty secret makes it a public
// client.
func (d Discovery) NewClient(id, secret string) Client {
	client := Client{
		ID: id, Secret: secret, AuthMethod: authNone,
		Issuer: d.Issuer, TokenURL: d.TokenEndpoint, RevocationURL: d.RevocationEndpoint, Resource: d.Resource, Zone: d.Zone,
	}
	if secret != "" {
		client.AuthMethod = selectSecretMethod(d.TokenEndpointAuthMethodsSupported)
	}
	return client
}

// RegisterClient registers a client for d.Scopes and redirectURL (RFC 7591).
func (d Discovery) RegisterClient(ctx context.Context, redirectURL string) (Client, error) {
	metadata := NewClientMetadata(redirectURL)
	metadata.Scope = strings.Join(d.Scopes, " ")
	if supported := d.TokenEndpointAuthMethodsSupported; len(supported) > 0 && !slices.Contains(supported, authNone) {
		metadata.TokenEndpointAuthMethod = selectSecretMethod(supported)
	}
	response, err := oauthex.RegisterClient(ctx, d.RegistrationEndpoint, &metadata, d.Zone.NewHTTPClient())
	if errors.Is(err, ErrForbiddenAddress) {
		return Client{}, ErrForbiddenAddress
	} else if err != nil {
		return Client{}, errors.New("dynamic client registration failed; register a client with the authorization server, and set oauth.client_id")
	}
	client := d.NewClient(response.ClientID, response.ClientSecret)
	if client.Secret != "" {
		client.AuthMethod = cmp.Or(response.TokenEndpointAuthMethod, client.AuthMethod)
	}
	if client.AuthMethod == authNone {
		client.Secret = ""
	}
	return client, nil
}
