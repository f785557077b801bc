package openid

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/sentinel/sentinel/internal/authn"
)

// ErrSessionEnded means that the provider does not confirm a [Session]. Any other error of
// [Client.RefreshSession] or [Client.CheckSession] means that the provider is unavailable.
var ErrSessionEnded = errors.New("the identity provider has ended the session")

// Session is a user's sign-in at the provider. It is secret.
type Session struct {
	Identity authn.Identity
	// Subject is the claim "sub".
	Subject string
	Token   *oauth2.Token
	// CanUseUserInfo is false if the provider has no userinfo endpoint that accepts its access tokens.
	CanUseUserInfo bool
	// UserInfoGroups are the sorted groups in the userinfo response at sign-in.
	UserInfoGroups []string
	// RefreshLeaseEnd is the time until which one process has the exclusive right to use the refresh token.
	RefreshLeaseEnd time.Time
}

// RefreshSession returns session with new tokens.
func (c *Client) RefreshSession(ctx context.Context, session Session) (Session, error) {
	if session.Token.RefreshToken == "" {
		return session, fmt.Errorf("%w: the access token has expired, and there is no refresh token", ErrSessionEnded)
	}
	discovered, err := c.discoverProvider(ctx)
	if err != nil {
		return session, err
	}
	token, err := discovered.oauth.TokenSource(oidc.ClientContext(ctx, c.httpClient), &oauth2.Token{RefreshToken: session.Token.RefreshToken}).Token()
	if rejection, ok := errors.AsType[*oauth2.RetrieveError](err); ok && isRejection(rejection.Response.StatusCode) {
		return session, fmt.Errorf("%w: %w", ErrSessionEnded, redactTokenError(err))
	} else if err != nil {
		return session, redactTokenError(err)
	}
	session.Token, session.RefreshLeaseEnd = token, time.Time{}
	return session, nil
}

// CheckSession returns nil if the provider accepts the access token of session, and reports the same groups
// as at sign-in.
func (c *Client) CheckSession(ctx context.Context, session Session) error {
	if !session.CanUseUserInfo {
		return nil
	}
	discovered, err := c.discoverProvider(ctx)
	if err != nil {
		return err
	}
	claims, err := c.fetchUserInfo(ctx, discovered, session)
	if err == nil && len(session.UserInfoGroups) > 0 && !slices.Equal(c.listSortedGroups(claims), session.UserInfoGroups) {
		return fmt.Errorf("%w: the user's groups have changed", ErrSessionEnded)
	}
	return err
}

func (c *Client) listSortedGroups(claims map[string]any) []string {
	return slices.Sorted(slices.Values(c.options.JWT.ReadOperatorGroups(claims)))
}

// fetchUserInfo returns the userinfo claims for the access token of session.
func (c *Client) fetchUserInfo(ctx context.Context, discovered *provider, session Session) (map[string]any, error) {
	client := &http.Client{Timeout: requestTimeout, Transport: rejectionTransport{c.httpClient.Transport}}
	info, err := discovered.UserInfo(oidc.ClientContext(ctx, client), oauth2.StaticTokenSource(session.Token))
	if errors.Is(err, ErrSessionEnded) {
		return nil, fmt.Errorf("%w: the userinfo endpoint rejected the access token", ErrSessionEnded)
	} else if err != nil { // err includes the response body, which may quote the token
		return nil, errors.New("the userinfo request failed")
	}
	if info.Subject == "" || info.Subject != session.Subject {
		return nil, errors.New(`the claim "sub" differs between the ID token and the userinfo response`)
	}
	return decodeClaims(info.Claims)
}

// isRejection reports whether statusCode rejects a token, as in RFC 6749 section 5.2 and RFC 6750 section 3.1.
func isRejection(statusCode int) bool {
	return statusCode == http.StatusBadRequest || statusCode == http.StatusUnauthorized || statusCode == http.StatusForbidden
}

// rejectionTransport converts the rejection of a token to [ErrSessionEnded], since go-oidc reports a status
// only as text.
type rejectionTransport struct{ next http.RoundTripper }

func (t rejectionTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil && isRejection(response.StatusCode) {
		return nil, errors.Join(ErrSessionEnded, response.Body.Close())
	}
	return response, err
}

// redactTokenError returns the token endpoint's error err without its description, which may quote the request.
func redactTokenError(err error) error {
	if rejection, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return fmt.Errorf("the token endpoint responded with status %d and the error %.64q", rejection.Response.StatusCode, rejection.ErrorCode)
	}
	return fmt.Errorf("the token request failed: %w", err)
}
