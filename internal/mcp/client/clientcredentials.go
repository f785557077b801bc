package client

import (
	"context"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/oauth"
)

// clientCredentials obtains bearer tokens for one server with the OAuth client credentials grant.
type clientCredentials struct {
	serverURL *url.URL
	config    toolserver.OAuth
	current   atomic.Pointer[oauth.Token]
	failure   atomic.Pointer[tokenFailure]

	verifyIssuer oauth.IssuerVerifier

	fetchLock chan struct{} // locked while a token is fetched; guards client and scopes
	// client keeps the first discovered token URL, so that the server cannot later redirect the client
	// secret to another host.
	client oauth.Client
	scopes []string
}

// tokenFailure is a failed token request. It is cached for one second, so that calls cannot flood the
// authorization server.
type tokenFailure struct {
	err error
	at  time.Time
}

func (c *clientCredentials) recordFailure(err error) { c.failure.Store(&tokenFailure{err, time.Now()}) }

func newClientCredentials(config toolserver.OAuth, serverURL *url.URL) *clientCredentials {
	return &clientCredentials{
		serverURL: serverURL, config: config, scopes: config.Scopes, fetchLock: make(chan struct{}, 1),
		client: oauth.Client{
			ID: config.ClientID, Secret: string(config.ClientSecret), TokenURL: strings.TrimSpace(string(config.TokenURL)),
			Resource: config.SelectResource(oauth.FormatResource(serverURL)), Zone: oauth.AnyZone,
		},
	}
}

// getToken returns a valid token other than rejection.token. It returns nil, nil if the token URL is
// unknown and rejection, which discovery requires, is nil.
func (c *clientCredentials) getToken(ctx context.Context, rejection *tokenRejection) (*oauth.Token, error) {
	isUsable := func(token *oauth.Token) bool {
		return token != nil && !token.NeedsRenewal() && (rejection == nil || token != rejection.token)
	}
	if token := c.current.Load(); isUsable(token) {
		return token, nil
	}
	select {
	case c.fetchLock <- struct{}{}:
		defer func() { <-c.fetchLock }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	switch token, failure := c.current.Load(), c.failure.Load(); {
	case isUsable(token):
		return token, nil
	case c.client.TokenURL == "" && rejection == nil:
		return nil, nil
	case failure != nil && time.Since(failure.at) < time.Second:
		return nil, failure.err
	}
	token, err := c.fetchToken(ctx, rejection)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		err = newUnavailableError("%v", err)
		c.recordFailure(err)
		return nil, err
	}
	c.current.Store(&token)
	return &token, nil
}

func (c *clientCredentials) fetchToken(ctx context.Context, rejection *tokenRejection) (oauth.Token, error) {
	if c.client.TokenURL == "" {
		discovery, err := oauth.Discover(ctx, c.serverURL, c.config, rejection.challenge)
		if err != nil {
			return oauth.Token{}, err
		}
		if err := c.verifyIssuer.CheckIssuer(ctx, c.serverURL, c.config, discovery.Issuer); err != nil {
			return oauth.Token{}, err
		}
		c.client.TokenURL, c.client.Resource, c.client.Zone, c.scopes = discovery.TokenEndpoint, discovery.Resource, discovery.Zone, discovery.Scopes
	}
	params := url.Values{}
	if len(c.scopes) > 0 {
		params.Set("scope", strings.Join(c.scopes, " "))
	}
	token, _, err := c.client.RequestToken(ctx, params)
	return token, err
}
