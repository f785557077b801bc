// Package signin obtains, stores and refreshes each account's own token for a tool server, with the
// OAuth authorization code grant.
package signin

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/backoff"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/oauth"
	"github.com/sentinel/sentinel/internal/store"
)

// pollInterval is the interval at which the store is read for other processes' sign-ins and sign-outs.
const pollInterval = 500 * time.Millisecond

// Options are the dependencies of a [Service].
type Options struct {
	Store  *store.Store
	Logger *slog.Logger
	// Server must satisfy [toolserver.Config.SupportsSignIn].
	Server toolserver.Config
	// FetchChallenge returns the server's challenge to a request of owner that has no token.
	FetchChallenge func(ctx context.Context, owner account.ID) (oauth.Challenge, error)
	// IsProtected reports whether the server is known to take tokens.
	IsProtected func() bool
}

// Service manages the tokens for one tool server. It is safe for concurrent use, also by processes that
// share the store.
type Service struct {
	Options
	config    toolserver.OAuth
	serverURL *url.URL
	server    store.OAuthServer

	refreshes sync.RWMutex // read-locked by each refresh in flight; guards isStopped
	isStopped bool
}

// New returns the service of options.Server.
func New(options Options) *Service {
	s := &Service{Options: options, server: store.OAuthServer{Name: options.Server.Name, URL: string(options.Server.URL)}}
	s.serverURL, _ = toolserver.ParseURL(s.server.URL) // validated with the configuration
	if options.Server.OAuth != nil {
		s.config = *options.Server.OAuth
	}
	return s
}

// credentials is the encrypted content of a stored grant.
type credentials struct {
	Client       oauth.Client `json:"client"`
	Token        oauth.Token  `json:"token"`
	RefreshToken string       `json:"refresh_token,omitempty"`
	// Scopes are those that the sign-in requested.
	Scopes []string `json:"scopes,omitempty"`
}

// grant is one account's stored sign-in.
type grant struct {
	store.OAuthGrant
	credentials
}

func (s *Service) loadGrant(ctx context.Context, owner account.ID) (loaded grant, err error) {
	loaded.OAuthGrant, err = s.Store.GetOAuthGrant(ctx, s.server, owner, &loaded.credentials)
	return loaded, err
}

// isConfiguredClient reports whether client is the pre-registered client of the configuration.
func (s *Service) isConfiguredClient(client oauth.Client) bool {
	return client.ID == s.config.ClientID && (s.config.Issuer == "" || s.config.Issuer == client.Issuer)
}

// addConfiguredSecret returns client with the configuration's secret, which is never stored, so that it
// can be rotated.
func (s *Service) addConfiguredSecret(client oauth.Client) oauth.Client {
	if s.isConfiguredClient(client) {
		client.Secret = string(s.config.ClientSecret)
	}
	return client
}

// Status is the state of an account's sign-in.
type Status struct {
	IsSignedIn bool      `json:"signed_in"`
	SignedInAt time.Time `json:"signed_in_at,omitzero"`
	Issuer     string    `json:"issuer,omitempty"`
	Scopes     []string  `json:"scopes"`
	// RequiredScopes are those for which the server has rejected a call since the sign-in.
	RequiredScopes []string `json:"required_scopes"`
}

// GetStatus returns the state of owner's sign-in.
func (s *Service) GetStatus(ctx context.Context, owner account.ID) (Status, error) {
	current, err := s.loadGrant(ctx, owner)
	if errors.Is(err, store.ErrNoOAuthGrant) {
		return Status{}, nil
	}
	return Status{true, current.SignedInAt, current.Client.Issuer, current.Scopes, oauth.ParseScopes(current.RequiredScopes)}, err
}

// SignOut deletes owner's tokens, and then revokes them. It fails with [store.ErrNoOAuthGrant].
// revocationErr is set if the tokens were deleted but may still be valid.
func (s *Service) SignOut(ctx context.Context, owner account.ID, actor audit.Actor) (revocationErr, err error) {
	var deleted credentials
	if err := s.Store.DeleteOAuthGrant(ctx, s.server, owner, "", audit.ServerSignIn{Actor: actor, Outcome: audit.SignedOut}, &deleted); err != nil {
		return nil, err
	}
	return s.revokeTokens(context.WithoutCancel(ctx), deleted), nil
}

func (s *Service) revokeTokens(ctx context.Context, revoked credentials) error {
	client := s.addConfiguredSecret(revoked.Client)
	if revoked.RefreshToken == "" {
		return client.RevokeToken(ctx, revoked.Token.Value, "access_token")
	}
	if err := client.RevokeToken(ctx, revoked.RefreshToken, "refresh_token"); err != nil {
		return err
	}
	_ = client.RevokeToken(ctx, revoked.Token.Value, "access_token") // RFC 7009 makes this token type optional
	return nil
}

// WaitForSignIn blocks until owner has a grant other than previousGrantID, and reports false if ctx ends
// first.
func (s *Service) WaitForSignIn(ctx context.Context, owner account.ID, previousGrantID string) bool {
	for {
		if current, err := s.loadGrant(ctx, owner); err == nil && current.ID != previousGrantID {
			return true
		}
		if !backoff.Sleep(ctx, pollInterval) {
			return false
		}
	}
}

// WatchGrants calls onChange with the grant id of each signed-in account: at the start, and after each
// sign-in or sign-out in any process. It returns once ctx has ended and no refresh is in flight.
func (s *Service) WatchGrants(ctx context.Context, onChange func(grantIDs map[account.ID]string)) {
	defer s.stopRefreshes()
	for appliedVersion := int64(-1); ; {
		if versions, err := s.Store.GetVersions(ctx); err == nil && versions.Settings != appliedVersion {
			if grantIDs, err := s.Store.ListOAuthGrantIDs(ctx, s.server); err == nil {
				appliedVersion = versions.Settings
				onChange(grantIDs)
			}
		}
		if !backoff.Sleep(ctx, pollInterval) {
			return
		}
	}
}

// stopRefreshes waits for the refreshes in flight and prevents others, whose results could not be stored.
func (s *Service) stopRefreshes() {
	s.refreshes.Lock()
	defer s.refreshes.Unlock()
	s.isStopped = true
}
