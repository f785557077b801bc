package signin

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/backoff"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/oauth"
	"github.com/sentinel/sentinel/internal/store"
)

const (
	// leaseDuration is how long one process may take to refresh a grant and store the result.
	leaseDuration = oauth.RequestTimeout + 10*time.Second
	// leaseRetryInterval is the interval at which a caller checks for another caller's refresh.
	leaseRetryInterval = 50 * time.Millisecond
	// failureDelay separates the attempts after a failed refresh, across all processes.
	failureDelay = time.Second
)

var errStoreFailure = errors.New("the account's token cannot be read from the store, or saved in it")

// GetToken returns owner's access token, or an empty token if owner must sign in. It refreshes a token that
// is about to expire or equals rejected, and returns rejected only if the grant has no refresh token.
func (s *Service) GetToken(ctx context.Context, owner account.ID, rejected string) (oauth.Token, error) {
	for staleVersion := int64(-1); ; {
		current, err := s.loadGrant(ctx, owner)
		if errors.Is(err, store.ErrNoOAuthGrant) {
			return oauth.Token{}, nil
		} else if err != nil {
			return oauth.Token{}, errStoreFailure
		}
		isRejected := current.Token.Value == rejected
		isUsable := !isRejected && !current.Token.IsExpired()
		switch {
		case s.config.Issuer != "" && s.config.Issuer != current.Client.Issuer:
			return oauth.Token{}, nil
		case staleVersion >= 0 && current.Version != staleVersion, !isRejected && !current.Token.NeedsRenewal():
			return current.Token, nil
		case current.RefreshToken == "" && current.Token.IsExpired():
			return oauth.Token{}, s.deleteInvalidGrant(ctx, owner, current, audit.SignInExpired)
		case current.RefreshToken == "":
			return current.Token, nil
		}
		staleVersion = current.Version
		didRefresh, err := s.refreshIfUnleased(ctx, owner, current)
		switch {
		case didRefresh:
		case isUsable:
			return current.Token, nil
		case err != nil:
			return oauth.Token{}, err
		case !backoff.Sleep(ctx, leaseRetryInterval):
			return oauth.Token{}, context.Cause(ctx)
		}
	}
}

// refreshIfUnleased refreshes stale unless another caller holds its lease. The refresh continues if ctx
// ends, because the authorization server may already have invalidated the stored refresh token.
func (s *Service) refreshIfUnleased(ctx context.Context, owner account.ID, stale grant) (didRefresh bool, err error) {
	if stale.IsLeased {
		return false, nil
	}
	type result struct {
		didRefresh bool
		err        error
	}
	done := make(chan result, 1)
	s.refreshes.RLock()
	if s.isStopped {
		s.refreshes.RUnlock()
		return false, errors.New("the account's token is not refreshed during a shutdown")
	}
	go func() {
		defer s.refreshes.RUnlock()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseDuration)
		defer cancel()
		didRefresh, err := s.refreshGrant(ctx, owner, stale)
		done <- result{didRefresh, err}
	}()
	select {
	case r := <-done:
		return r.didRefresh, r.err
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}

// refreshGrant leases stale, and replaces its tokens or deletes it. It reports whether it did so.
func (s *Service) refreshGrant(ctx context.Context, owner account.ID, stale grant) (bool, error) {
	if isLeased, err := s.Store.LeaseOAuthGrant(ctx, stale.OAuthGrant, leaseDuration); err != nil {
		return false, errStoreFailure
	} else if !isLeased {
		return false, nil
	}
	renewed := stale.credentials
	var err error
	renewed.Token, renewed.RefreshToken, err = s.addConfiguredSecret(stale.Client).RequestToken(ctx,
		url.Values{"grant_type": {"refresh_token"}, "refresh_token": {stale.RefreshToken}})
	if s.isGrantRevoked(err, stale.Client) {
		err = s.deleteInvalidGrant(ctx, owner, stale, audit.SignInRevoked)
		return err == nil, err
	} else if err != nil {
		_ = s.Store.ShortenOAuthLease(ctx, stale.OAuthGrant, failureDelay) // otherwise the lease expires
		return false, err
	}
	renewed.Token.GrantID = stale.ID
	for {
		switch err := s.Store.UpdateOAuthGrant(ctx, s.server, owner, stale.OAuthGrant, renewed); {
		case err == nil:
			return true, nil
		case errors.Is(err, store.ErrNoOAuthGrant):
			if _, err := s.loadGrant(ctx, owner); errors.Is(err, store.ErrNoOAuthGrant) { // signed out during the refresh
				_ = s.revokeTokens(ctx, renewed)
			}
			return true, nil
		case !backoff.Sleep(ctx, failureDelay):
			s.Logger.Error("cannot store a refreshed token", "server", s.server.Name, "error", err)
			return false, errStoreFailure
		}
	}
}

// isGrantRevoked reports whether err, the result of a refresh by client, requires a new sign-in. A
// rejection of the configured client does not, since correcting its secret restores every grant.
func (s *Service) isGrantRevoked(err error, client oauth.Client) bool {
	rejection, ok := errors.AsType[*oauth.TokenError](err)
	if !ok {
		return false
	}
	switch rejection.Code {
	case "invalid_grant", "bad_refresh_token": // GitHub sends bad_refresh_token
		return true
	case "invalid_client", "unauthorized_client":
		return !s.isConfiguredClient(client)
	}
	return false
}

func (s *Service) deleteInvalidGrant(ctx context.Context, owner account.ID, invalid grant, outcome string) error {
	event := audit.ServerSignIn{Actor: audit.Actor{By: "server"}, Outcome: outcome}
	if err := s.Store.DeleteOAuthGrant(ctx, s.server, owner, invalid.ID, event, new(credentials)); err != nil && !errors.Is(err, store.ErrNoOAuthGrant) {
		return errStoreFailure
	}
	return nil
}

// RequireScopes adds scopes to those that owner's next sign-in requests.
func (s *Service) RequireScopes(ctx context.Context, owner account.ID, scopes []string) error {
	current, err := s.loadGrant(ctx, owner)
	required := strings.Join(oauth.MergeScopes(oauth.ParseScopes(current.RequiredScopes), scopes), " ")
	if err == nil && required != current.RequiredScopes {
		err = s.Store.SetRequiredOAuthScopes(ctx, current.ID, required)
	}
	if err != nil && !errors.Is(err, store.ErrNoOAuthGrant) {
		return errStoreFailure
	}
	return nil
}
