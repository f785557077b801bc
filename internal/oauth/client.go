package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// Client is an OAuth client of one authorization server. Its JSON form is stored.
type Client struct {
	ID     string `json:"id"`
	Secret string `json:"secret,omitempty"`
	// AuthMethod is the token_endpoint_auth_method. If it is empty, Basic authentication is tried first,
	// and then the request is repeated with the secret in its body.
	AuthMethod    string `json:"auth_method"`
	Issuer        string `json:"issuer"`
	TokenURL      string `json:"token_url"`
	RevocationURL string `json:"revocation_url,omitempty"`
	// Resource is the value of the resource parameter, or empty to omit the parameter.
	Resource string `json:"resource,omitempty"`
	Zone     Zone   `json:"zone"`
}

// The values of [Client.AuthMethod].
const (
	authNone  = "none"
	authBasic = "client_secret_basic"
	authPost  = "client_secret_post"
)

// Token is an access token for a tool server. It is empty if an account has none.
type Token struct {
	Value string `json:"value"`
	// GrantID identifies the sign-in from which the token descends. It is not secret.
	GrantID string `json:"grant_id"`
	// RenewAt precedes ExpiresAt by a margin. Both are zero if the lifetime is unknown.
	RenewAt   time.Time `json:"renew_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// NeedsRenewal reports whether t is close to its expiry, or past it.
func (t Token) NeedsRenewal() bool { return !t.RenewAt.IsZero() && time.Now().After(t.RenewAt) }

// IsExpired reports whether t is past its expiry.
func (t Token) IsExpired() bool { return !t.ExpiresAt.IsZero() && time.Now().After(t.ExpiresAt) }

const (
	// maxRenewalMargin is the longest time before its expiry at which a token is renewed.
	maxRenewalMargin = 30 * time.Second
	maxTokenBytes    = 64 << 10
)

// TokenError is an error response of a token endpoint.
type TokenError struct {
	Status int
	// Code is the response's error code, or empty. It comes from the server, so Error omits it.
	Code string
}

func (e *TokenError) Error() string {
	return fmt.Sprintf("the authorization server rejected the token request with HTTP %d; check the server entry's oauth", e.Status)
}

// RequestToken sends params to the token endpoint. grant_type defaults to client_credentials. refreshToken
// is the one in the response, or else the one in params.
func (c Client) RequestToken(ctx context.Context, params url.Values) (token Token, refreshToken string, err error) {
	if c.Resource != "" {
		params.Set("resource", c.Resource)
	}
	// clientcredentials accepts any grant_type, and unlike oauth2.Config it can add resource to a refresh.
	config := clientcredentials.Config{ClientID: c.ID, ClientSecret: c.Secret, TokenURL: c.TokenURL, EndpointParams: params, AuthStyle: c.selectAuthStyle()}
	response, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, c.Zone.NewHTTPClient()))
	if rejection, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return Token{}, "", &TokenError{rejection.Response.StatusCode, rejection.ErrorCode}
	} else if errors.Is(err, ErrForbiddenAddress) {
		return Token{}, "", ErrForbiddenAddress
	} else if err != nil || len(response.AccessToken) > maxTokenBytes || !httpguts.ValidHeaderFieldValue(response.AccessToken) {
		return Token{}, "", errors.New("the authorization server is unreachable or returned an invalid token")
	}
	token = Token{Value: response.AccessToken, ExpiresAt: response.Expiry}
	if !response.Expiry.IsZero() {
		token.RenewAt = response.Expiry.Add(-min(maxRenewalMargin, time.Until(response.Expiry)/4))
	}
	return token, response.RefreshToken, nil
}

func (c Client) selectAuthStyle() oauth2.AuthStyle {
	switch c.AuthMethod {
	case "":
		return oauth2.AuthStyleAutoDetect
	case authBasic:
		return oauth2.AuthStyleInHeader
	}
	return oauth2.AuthStyleInParams
}

// selectSecretMethod returns the method with which a client sends its secret to a server that supports
// the given methods. RFC 8414 defaults to Basic authentication.
func selectSecretMethod(supported []string) string {
	if slices.Contains(supported, authPost) && !slices.Contains(supported, authBasic) {
		return authPost
	}
	return authBasic
}

// RevokeToken revokes token (RFC 7009). tokenType is "access_token" or "refresh_token".
func (c Client) RevokeToken(ctx context.Context, token, tokenType string) error {
	if c.RevocationURL == "" {
		return errors.New("the authorization server has no revocation endpoint")
	}
	params := url.Values{"token": {token}, "token_type_hint": {tokenType}}
	if c.AuthMethod != authBasic {
		params.Set("client_id", c.ID)
	}
	if c.AuthMethod == authPost {
		params.Set("client_secret", c.Secret)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.RevocationURL, strings.NewReader(params.Encode()))
	if err != nil {
		return errors.New("the revocation endpoint is not a valid URL")
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if c.AuthMethod == authBasic {
		request.SetBasicAuth(url.QueryEscape(c.ID), url.QueryEscape(c.Secret))
	}
	response, err := c.Zone.NewHTTPClient().Do(request)
	if err != nil {
		return errors.New("the revocation endpoint is unreachable")
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the revocation endpoint responded with HTTP %d", response.StatusCode)
	}
	return nil
}
