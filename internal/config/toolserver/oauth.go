package toolserver

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

// The values of [OAuth.Grant].
const (
	ClientCredentialsGrant = "client_credentials"
	AuthorizationCodeGrant = "authorization_code"
)

// OAuth contains the settings with which Sentinel obtains bearer tokens for a server.
type OAuth struct {
	// Grant defaults to ClientCredentialsGrant if the entry has a client_secret, and otherwise to
	// AuthorizationCodeGrant.
	Grant        string              `key:"grant"`
	ClientID     string              `key:"client_id"`
	ClientSecret strictdecode.Secret `key:"client_secret"`
	// ClientMetadataURL is the URL of a client ID metadata document.
	ClientMetadataURL string `key:"client_metadata_url"`
	// RedirectURL is the loopback URL on which `sentinel login` receives the authorization response.
	RedirectURL string `key:"redirect_url"`
	// TokenURL is discovered through the tool server if it is empty.
	TokenURL strictdecode.Secret `key:"token_url"`
	// Issuer is the only authorization server that OAuth discovery accepts.
	Issuer string   `key:"issuer"`
	Scopes []string `key:"scopes"`
	// Resource replaces the resource parameter if HasResource is set. An empty value omits the parameter.
	Resource    string `key:"resource"`
	HasResource bool
}

// UsesClientCredentials reports whether o selects the client credentials grant.
func (o OAuth) UsesClientCredentials() bool {
	return o.Grant == ClientCredentialsGrant || o.Grant == "" && o.ClientSecret != ""
}

// SelectResource returns the value of the resource parameter, given its default.
func (o OAuth) SelectResource(defaultValue string) string {
	if o.HasResource {
		return o.Resource
	}
	return defaultValue
}

// SupportsSignIn reports whether each account may have its own token for the server, from the
// authorization code grant. That is so for an HTTP server that has no other credential and is not shared.
func (c Config) SupportsSignIn() bool {
	if c.OAuth != nil {
		return !c.OAuth.UsesClientCredentials()
	}
	for name := range c.Headers {
		if http.CanonicalHeaderKey(name) == "Authorization" {
			return false
		}
	}
	address, isHTTP := ParseURL(string(c.URL))
	return isHTTP && address.User == nil && !c.Shared
}

func (o *OAuth) resolveFields(at strictdecode.Value, e *expander) {
	if o.Grant == "" && at.At("client_secret").IsPresent() {
		o.Grant = ClientCredentialsGrant
	}
	isClientCredentials := o.Grant == ClientCredentialsGrant
	switch o.Grant {
	case ClientCredentialsGrant:
		rejectKeys(at, "sign-in (grant: authorization_code)", "client_metadata_url", "redirect_url")
	case AuthorizationCodeGrant, "":
		rejectKeys(at, "client_secret and the grant client_credentials", "token_url")
	default:
		at.At("grant").Errorf("must be %s or %s", AuthorizationCodeGrant, ClientCredentialsGrant)
	}
	if expandField(e, at.At("client_id"), &o.ClientID) && o.ClientID == "" && (isClientCredentials || o.ClientSecret != "") {
		at.At("client_id").Errorf("is required")
	}
	if expandField(e, at.At("client_secret"), &o.ClientSecret) && o.ClientSecret == "" && isClientCredentials {
		at.At("client_secret").Errorf("is required")
	}
	o.resolveURLs(at, e)
}

func (o *OAuth) resolveURLs(at strictdecode.Value, e *expander) {
	const insecure = "must be an https URL, or an http URL on loopback"
	if expandField(e, at.At("token_url"), &o.TokenURL) && o.TokenURL != "" && !IsSecureURL(string(o.TokenURL), true) {
		at.At("token_url").Errorf(insecure)
	}
	if expandField(e, at.At("issuer"), &o.Issuer) && o.Issuer != "" && !IsSecureURL(o.Issuer, true) {
		at.At("issuer").Errorf(insecure)
	}
	if expandField(e, at.At("client_metadata_url"), &o.ClientMetadataURL) && o.ClientMetadataURL != "" {
		if address, ok := ParseURL(o.ClientMetadataURL); !ok || address.Scheme != "https" || len(address.Path) < 2 {
			at.At("client_metadata_url").Errorf("must be an https URL with a path, such as https://example.com/client.json")
		}
	}
	if expandField(e, at.At("redirect_url"), &o.RedirectURL) && o.RedirectURL != "" {
		if address, ok := ParseURL(o.RedirectURL); !ok || address.Scheme != "http" || !IsLoopback(address) || address.Port() == "" {
			at.At("redirect_url").Errorf("must be an http URL on loopback with a port, such as http://localhost:8765/callback")
		}
	}
	o.HasResource = at.At("resource").IsPresent()
	if expandField(e, at.At("resource"), &o.Resource) && o.Resource != "" {
		if address, err := url.Parse(o.Resource); err != nil || !address.IsAbs() || strings.Contains(o.Resource, "#") {
			at.At("resource").Errorf(`must be an absolute URI without a fragment, or "" to omit the parameter`)
		}
	}
}
