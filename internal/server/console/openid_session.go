package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/authn/openid"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// providerSessionPrefix starts the credential of an OpenID Connect session. No bearer token contains this byte.
const providerSessionPrefix = "\x00"

const (
	// providerCheckInterval is how long a check at the provider suffices for a session's GET requests.
	providerCheckInterval = 5 * time.Second
	// providerCheckTimeout bounds the delay of a request while the provider is unavailable.
	providerCheckTimeout = 3 * time.Second
	// refreshLeaseDuration exceeds the time to refresh the tokens and to store them.
	refreshLeaseDuration = 10 * time.Second
	maxCheckedSessions   = 10_000
)

// encodeProviderSession returns the credential of signIn. The browser knows the session's key, so signIn is
// encrypted with the server's key too.
func (h *Handler) encodeProviderSession(signIn openid.Session) string {
	return providerSessionPrefix + string(h.Keys.Stored.Seal(rawjson.From(signIn).Bytes(), h.getAssociatedData("identity")))
}

// authenticateProviderSession returns the principal of ciphertext, which is the credential of stored without
// its prefix, with the roles that the current configuration grants.
func (h *Handler) authenticateProviderSession(r *http.Request, stored storedSession, ciphertext []byte) (authn.Principal, error) {
	if h.OpenID == nil {
		return authn.Principal{}, authn.ErrUnauthenticated
	}
	var signIn openid.Session
	text, err := h.Keys.Stored.Open(ciphertext, h.getAssociatedData("identity"))
	if err != nil || json.Unmarshal(text, &signIn) != nil {
		return authn.Principal{}, authn.ErrUnauthenticated
	}
	caller := h.Authenticator.IdentifySignIn(signIn.Identity)
	if caller.Role == 0 {
		return authn.Principal{}, authn.ErrUnauthenticated
	}
	id := string(stored.ID())
	checkedAt, _ := h.checkedSessions.GetIfPresent(id)
	if time.Since(checkedAt) < providerCheckInterval && r.Method == http.MethodGet {
		return caller, nil
	}
	_, err, _ = h.providerChecks.Do(id, func() (any, error) {
		return nil, h.enforceProviderSession(context.WithoutCancel(r.Context()), stored, signIn)
	})
	if err != nil {
		return authn.Principal{}, err
	}
	return caller, nil
}

// enforceProviderSession deletes stored and fails if the provider has ended signIn. An outage of the
// provider ends no session.
func (h *Handler) enforceProviderSession(ctx context.Context, stored storedSession, signIn openid.Session) error {
	id := string(stored.ID())
	err := h.checkProviderSession(ctx, stored, signIn)
	if errors.Is(err, openid.ErrSessionEnded) {
		h.Logger.Info("a console session has ended", "user", signIn.Identity.User, "cause", err)
		h.checkedSessions.Invalidate(id)
		return cmp.Or(h.Store.DeleteSignIn(ctx, stored.ID()), authn.ErrUnauthenticated)
	} else if err != nil {
		h.Logger.Warn("a console session could not be checked at the identity provider", "user", signIn.Identity.User, "error", err)
	}
	h.checkedSessions.Set(id, time.Now())
	return nil
}

// checkProviderSession checks signIn at the provider, after it has refreshed an expired access token.
func (h *Handler) checkProviderSession(ctx context.Context, stored storedSession, signIn openid.Session) error {
	providerCtx, cancel := context.WithTimeout(ctx, providerCheckTimeout)
	defer cancel()
	if signIn.Token.Valid() {
		return h.OpenID.CheckSession(providerCtx, signIn)
	}
	// A provider may revoke a refresh token that is used twice, so one process takes a lease.
	if time.Now().Before(signIn.RefreshLeaseEnd) {
		return nil
	}
	signIn.RefreshLeaseEnd = time.Now().Add(refreshLeaseDuration)
	leased := stored.Seal(h.encodeProviderSession(signIn))
	if hasLease, err := h.Store.ReplaceSignIn(ctx, stored.ID(), stored.sealed, leased); err != nil || !hasLease {
		return err
	}
	refreshed, err := h.OpenID.RefreshSession(providerCtx, signIn)
	if err != nil {
		return err
	}
	if _, err := h.Store.ReplaceSignIn(ctx, stored.ID(), leased, stored.Seal(h.encodeProviderSession(refreshed))); err != nil {
		return err
	}
	return h.OpenID.CheckSession(providerCtx, refreshed)
}
