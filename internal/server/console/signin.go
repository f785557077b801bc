package console

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

const sessionPath = "/console/session"

// storedSession is a session with its encrypted credential, as read from the store.
type storedSession struct {
	Session
	sealed []byte
}

// Identify authenticates r by its console session. A session cannot call /mcp, and a tenant's session
// is read-only.
func (h *Handler) Identify(r *http.Request) (authn.Principal, error) {
	if strings.HasPrefix(r.URL.Path, "/mcp") {
		return authn.Principal{}, authn.ErrUnauthenticated
	}
	caller, err := h.authenticateSession(r)
	if caller.Role == authn.Tenant && r.Method != http.MethodGet && r.URL.Path != sessionPath {
		return authn.Principal{}, route.Errorf(http.StatusForbidden, "a tenant's console session is read-only")
	}
	return caller, err
}

func (h *Handler) authenticateSession(r *http.Request) (authn.Principal, error) {
	session, ok := parseSession(r)
	if !ok {
		return authn.Principal{}, authn.ErrUnauthenticated
	}
	sealed, err := h.Store.GetSignIn(r.Context(), session.ID())
	if err != nil && !errors.Is(err, store.ErrSignedOut) {
		return authn.Principal{}, err
	}
	credential, ok := session.Open(sealed)
	if !ok {
		return authn.Principal{}, authn.ErrUnauthenticated
	}
	if ciphertext, isFromProvider := strings.CutPrefix(credential, providerSessionPrefix); isFromProvider {
		return h.authenticateProviderSession(r, storedSession{session, sealed}, []byte(ciphertext))
	}
	return h.Authenticator.IdentifyToken(credential)
}

// signIn exchanges a bearer token for a session. A session cannot renew itself.
func (h *Handler) signIn(w http.ResponseWriter, r *route.Request) error {
	token, ok := authn.BearerToken(r.Header)
	if !ok {
		return authn.ErrUnauthenticated
	}
	return h.startSession(w, r, r.Caller, token)
}

// startSession stores a session of caller, which credential authenticates, and responds with the session's
// secrets and permissions.
func (h *Handler) startSession(w http.ResponseWriter, r *route.Request, caller authn.Principal, credential string) error {
	owner := caller.Account()
	if caller.Subject.User != "" { // without a tenant, so that the user's agent cannot reach the session limit of this owner
		owner.User = caller.Subject.Key()
	}
	session, expires := NewSession(), time.Now().Add(SessionLifetime)
	err := h.Store.AddSignIn(r.Context(), store.SignIn{ID: session.ID(), Tenant: owner.Tenant, User: owner.User, Expires: expires, Sealed: session.Seal(credential)})
	if err != nil {
		return err
	}
	http.SetCookie(w, session.Cookie(r.Request, SessionLifetime))
	return route.WriteOK(w, route.Object{
		"proof": session.Proof, "expires_at": expires.UTC(),
		"tenant": caller.Tenant, "user": cmp.Or(caller.Subject.User, caller.User), "user_tenant": cmp.Or(caller.Subject.Tenant, caller.Tenant), "roles": caller.Role.ListNames(),
		"operator": caller.Role.Has(route.Auditors),
		"permissions": route.Object{
			"administer": caller.Role.Has(authn.Operator), "read": caller.Role.Has(route.Readers), "read_runs": caller.Role.Has(route.RunReaders),
			"resolve": caller.Role.Has(route.Approvers), "resolve_own": caller.Role.Has(authn.ConsoleUser),
		},
	})
}

func (h *Handler) signOut(w http.ResponseWriter, r *route.Request) error {
	// Reject a bearer token: it would authenticate a request with an arbitrary cookie, and so allow store
	// writes that are exempt from the rate limit.
	session, ok := parseSession(r.Request)
	if !ok || len(r.Header["Authorization"]) > 0 {
		return route.Errorf(http.StatusUnprocessableEntity, "send the session's cookie and %s, and no token", ProofHeader)
	}
	if err := h.Store.DeleteSignIn(r.Context(), session.ID()); err != nil {
		return err
	}
	http.SetCookie(w, session.Cookie(r.Request, -time.Second))
	w.WriteHeader(http.StatusNoContent)
	return nil
}
