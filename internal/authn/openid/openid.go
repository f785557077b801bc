// Package openid is the console's OpenID Connect client: the authorization code flow with PKCE.
package openid

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

const requestTimeout = 10 * time.Second

// Options are the settings of a [Client].
type Options struct {
	// JWT has the issuer, the client ID (AdminAudience) and the names of the claims.
	JWT *authn.JWTConfig
	// ClientSecret is empty for a public client.
	ClientSecret strictdecode.Secret
	// Scopes replaces the default scopes, unless it is nil. The scope "openid" is always requested.
	Scopes []string
}

// Client signs users in at one provider. It first contacts the provider at the first sign-in, and is
// safe for concurrent use.
type Client struct {
	options    Options
	httpClient *http.Client
	provider   atomic.Pointer[provider] // nil until discovery succeeds
}

type provider struct {
	*oidc.Provider
	oauth oauth2.Config
}

// NewClient returns a client without sending a request.
func NewClient(options Options) *Client {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	return &Client{options: options, httpClient: &http.Client{Timeout: requestTimeout, Transport: transport}}
}

// ID identifies the provider and the client.
func (c *Client) ID() string { return c.options.JWT.Issuer + " " + c.options.JWT.AdminAudience }

func (c *Client) discoverProvider(ctx context.Context) (*provider, error) {
	if cached := c.provider.Load(); cached != nil {
		return cached, nil
	}
	discovered, err := oidc.NewProvider(oidc.ClientContext(ctx, c.httpClient), c.options.JWT.Issuer)
	if err != nil {
		return nil, fmt.Errorf("discovery at jwt_issuer failed: %.500s", err.Error()) // the error includes the response body
	}
	var metadata struct {
		Scopes  []string `json:"scopes_supported"`
		JWKSURL string   `json:"jwks_uri"`
	}
	if err := discovered.Claims(&metadata); err != nil {
		return nil, fmt.Errorf("the provider's metadata is malformed: %w", err)
	}
	endpoint := discovered.Endpoint()
	for name, address := range map[string]string{"authorization_endpoint": endpoint.AuthURL, "token_endpoint": endpoint.TokenURL, "jwks_uri": metadata.JWKSURL} {
		if err := authn.CheckKeySetURL(address); err != nil {
			return nil, fmt.Errorf("the provider's %s %w", name, err)
		}
	}
	if c.options.ClientSecret == "" {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	result := &provider{discovered, oauth2.Config{
		ClientID: c.options.JWT.AdminAudience, ClientSecret: string(c.options.ClientSecret), Endpoint: endpoint, Scopes: c.selectScopes(metadata.Scopes),
	}}
	c.provider.Store(result)
	return result, nil
}

// selectScopes returns the scopes to request from a provider that lists supported. The scope "groups"
// is not standard: some providers require it for the claim, and others reject it.
func (c *Client) selectScopes(supported []string) []string {
	scopes := slices.Clone(c.options.Scopes)
	if scopes == nil {
		scopes = []string{"profile", "email"}
		if slices.Contains(supported, "groups") {
			scopes = append(scopes, "groups")
		}
	}
	return append([]string{oidc.ScopeOpenID}, slices.DeleteFunc(scopes, func(scope string) bool { return scope == oidc.ScopeOpenID })...)
}

// Attempt is the state of one sign-in between [Client.StartSignIn] and [Client.FinishSignIn]. It is secret.
type Attempt struct {
	State, Nonce, CodeVerifier, RedirectURL string
}

// StartSignIn returns a new attempt, and the provider's URL at which the user authenticates.
func (c *Client) StartSignIn(ctx context.Context, redirectURL string) (attempt Attempt, authorizationURL string, err error) {
	discovered, err := c.discoverProvider(ctx)
	if err != nil {
		return Attempt{}, "", err
	}
	attempt = Attempt{State: rand.Text(), Nonce: rand.Text(), CodeVerifier: oauth2.GenerateVerifier(), RedirectURL: redirectURL}
	return attempt, discovered.oauth.AuthCodeURL(attempt.State, oidc.Nonce(attempt.Nonce), oauth2.S256ChallengeOption(attempt.CodeVerifier),
		oauth2.SetAuthURLParam("redirect_uri", redirectURL)), nil
}

// FinishSignIn redeems code, and returns the session of the user that the provider has authenticated. Its
// errors contain no token and no secret.
func (c *Client) FinishSignIn(ctx context.Context, attempt Attempt, code string) (session Session, err error) {
	discovered, err := c.discoverProvider(ctx)
	if err != nil {
		return Session{}, err
	}
	ctx = oidc.ClientContext(ctx, c.httpClient)
	session.Token, err = discovered.oauth.Exchange(ctx, code, oauth2.VerifierOption(attempt.CodeVerifier), oauth2.SetAuthURLParam("redirect_uri", attempt.RedirectURL))
	if err != nil {
		return Session{}, redactTokenError(err)
	}
	claims, err := discovered.verifyIDToken(ctx, session.Token, attempt.Nonce)
	if err != nil {
		return Session{}, fmt.Errorf("the ID token is invalid: %w", err)
	}
	session.Subject, _ = claims["sub"].(string)
	session.Identity, err = c.options.JWT.ReadIdentity(claims)
	if discovered.UserInfoEndpoint() == "" {
		return session, err
	}
	needsTenant := c.options.JWT.MCPAudience != "" && session.Identity.Tenant == ""
	isComplete := err == nil && session.Identity.Groups != nil && !needsTenant
	merged, err := c.fetchUserInfo(ctx, discovered, session)
	session.CanUseUserInfo, session.UserInfoGroups = !errors.Is(err, ErrSessionEnded), c.listSortedGroups(merged)
	if isComplete {
		return session, nil
	} else if err != nil {
		return Session{}, fmt.Errorf("the ID token lacks the user, groups or tenant claim: %w", err)
	}
	maps.Copy(merged, claims)
	session.Identity, err = c.options.JWT.ReadIdentity(merged)
	return session, err
}

func (p *provider) verifyIDToken(ctx context.Context, token *oauth2.Token, nonce string) (map[string]any, error) {
	text, _ := token.Extra("id_token").(string)
	idToken, err := p.Verifier(&oidc.Config{ClientID: p.oauth.ClientID}).Verify(ctx, text)
	if err != nil {
		return nil, err
	}
	if idToken.Nonce != nonce {
		return nil, errors.New(`the claim "nonce" is not the nonce of this sign-in`)
	}
	claims, err := decodeClaims(idToken.Claims)
	if party, isSet := claims["azp"]; isSet && party != p.oauth.ClientID {
		return nil, errors.New(`the claim "azp" is not admin_audience`)
	}
	return claims, err
}

// decodeClaims returns the claims that unmarshal provides, with each number as a [json.Number].
func decodeClaims(unmarshal func(target any) error) (claims map[string]any, err error) {
	var document json.RawMessage
	if err := unmarshal(&document); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	err = decoder.Decode(&claims)
	return claims, err
}
