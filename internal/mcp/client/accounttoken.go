package client

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/sentinel/sentinel/internal/oauth"
)

// tokenCacheLifetime is how long a session uses its account's token without reading the store. It bounds
// the use of a token after a sign-out.
const tokenCacheLifetime = time.Second

// cachedToken is the token of a session's account. token is nil if the account has none.
type cachedToken struct {
	token    *oauth.Token
	grantID  string
	loadedAt time.Time
}

// sendWithAccountToken implements sendRequest for a server to which each account signs in. A rejected POST
// returns a [*SignInRequiredError].
func (t *streamableTransport) sendWithAccountToken(ctx context.Context, method string, header http.Header, body []byte) (*httpResponse, error) {
	token, err := t.session.getAccountToken(ctx)
	if err != nil {
		return nil, err
	}
	response, err := t.sendWithToken(ctx, method, header, body, token)
	if err == nil && response.Status == http.StatusUnauthorized && method != http.MethodDelete {
		challenge := t.remote.parseChallenge(response)
		if !challenge.IsPresent && !t.remote.isProtected.Load() && t.remote.mayHaveAPIKey() {
			return response, nil
		}
		t.remote.isProtected.Store(true)
		t.remote.latestChallenge.Store(&challenge)
		response.DrainAndClose()
		rejected := token
		if token, err = t.session.loadAccountToken(ctx, rejected); err != nil {
			return nil, err
		} else if token == nil || rejected != nil && token.Value == rejected.Value {
			return nil, t.newRejectionError(method, rejected)
		}
		response, err = t.sendWithToken(ctx, method, header.Clone(), body, token)
	}
	if err != nil || method != http.MethodPost {
		return response, err
	}
	if err := t.checkAuthorization(ctx, response, token); err != nil {
		response.DrainAndClose()
		return nil, err
	}
	return response, nil
}

// mayHaveAPIKey reports whether the server's entry has headers or a query, which may be what an HTTP 401
// without a Bearer challenge rejects.
func (r *remote) mayHaveAPIKey() bool {
	return len(r.server.config.Headers) > 0 || r.address.RawQuery != ""
}

// newRejectionError returns the error for an HTTP 401 that no other token can resolve. A server that
// allows calls without a token may still reject the GET stream.
func (t *streamableTransport) newRejectionError(method string, token *oauth.Token) error {
	switch {
	case method == http.MethodGet:
		return statusError(http.StatusUnauthorized)
	case t.session.conn.owner == sharedAccount:
		return errHasSessions
	}
	return t.remote.newSignInError(t.session.conn.owner, http.StatusUnauthorized, token)
}

// checkAuthorization fails if response, to a POST with token, requires a sign-in. token may be nil.
func (t *streamableTransport) checkAuthorization(ctx context.Context, response *httpResponse, token *oauth.Token) error {
	owner := t.session.conn.owner
	switch {
	case response.Status == http.StatusUnauthorized:
		return t.remote.newSignInError(owner, response.Status, token)
	case token == nil:
	case response.Status == http.StatusForbidden:
		challenge := t.remote.parseChallenge(response)
		if !challenge.IsInsufficientScope {
			return nil
		}
		if _, err := t.session.loadAccountToken(ctx, nil); err != nil { // the account may have just signed in again
			return err
		}
		if err := t.remote.signIn.Tokens.RequireScopes(ctx, owner, challenge.Scopes); err != nil {
			return newUnavailableError("%v", err)
		}
		return t.remote.newSignInError(owner, response.Status, token)
	case owner == catalogueAccount:
		t.remote.awaitsSignIn.Store(false)
	}
	return nil
}

// getAccountToken returns the token of the session's account, or nil. The shared connection has no token.
func (s *session) getAccountToken(ctx context.Context) (*oauth.Token, error) {
	cached := s.accountToken.Load()
	switch {
	case cached == nil:
	case cached.token == nil && !s.server.remote.isProtected.Load():
		return nil, nil
	case time.Since(cached.loadedAt) < tokenCacheLifetime && (cached.token == nil || !cached.token.IsExpired()):
		return cached.token, nil
	}
	return s.loadAccountToken(ctx, nil)
}

// loadAccountToken is getAccountToken without the cache. It tries to replace rejected, which may be nil.
func (s *session) loadAccountToken(ctx context.Context, rejected *oauth.Token) (*oauth.Token, error) {
	source := s.server.remote.signIn.Tokens
	if source == nil || s.conn.owner == sharedAccount {
		return nil, nil
	}
	var rejectedValue string
	if rejected != nil {
		rejectedValue = rejected.Value
	}
	token, err := source.GetToken(ctx, s.conn.owner, rejectedValue)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, newUnavailableError("%v", err)
	}
	if s.handshake.Load() != nil && s.closeIfGrantChanged(token.GrantID) {
		return nil, notRunError{errGrantChanged}
	}
	cached := &cachedToken{grantID: token.GrantID, loadedAt: time.Now()}
	if token.Value != "" {
		cached.token = &token
	}
	s.accountToken.Store(cached)
	return cached.token, nil
}

// closeIfGrantChanged closes s, and reports true, if s has used a grant other than grantID. An empty
// grantID stands for no token.
func (s *session) closeIfGrantChanged(grantID string) bool {
	cached := s.accountToken.Load()
	hasChanged := cached != nil && cached.grantID != grantID
	if hasChanged {
		s.cancel(errGrantChanged)
	}
	return hasChanged
}

// isAccountError reports whether err concerns one account's token, and not the server's availability.
func isAccountError(err error) bool {
	return IsSignInRequired(err) || errors.Is(err, errGrantChanged) || errors.Is(err, errHasSessions)
}
