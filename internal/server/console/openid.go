package console

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"time"

	"github.com/sentinel/sentinel/internal/authn/openid"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// attemptLifetime is how long a user may take to authenticate at the provider.
const attemptLifetime = 15 * time.Minute

// pendingSignIn is encrypted and kept in the session storage of the tab that started the sign-in. That
// binds the state parameter to the browser, and lets any replica finish the sign-in. The provider
// redirects to the console's page, which posts the code, so the server never redirects.
type pendingSignIn struct {
	openid.Attempt
	ExpiresAt time.Time
}

var errNoProvider = route.Errorf(http.StatusNotFound, "OpenID Connect is not configured; set app.jwt_issuer and app.admin_audience")

func (h *Handler) listSignInMethods(w http.ResponseWriter, _ *route.Request) error {
	return route.WriteOK(w, route.Object{"openid": h.OpenID != nil})
}

// getAssociatedData binds a ciphertext to its purpose, and to the provider and the client.
func (h *Handler) getAssociatedData(purpose string) []byte {
	return []byte("console " + purpose + " " + h.OpenID.ID())
}

// startOpenIDSignIn responds with the provider's URL, and with the attempt for finishOpenIDSignIn. The
// page sends its own URL, which a proxy may have changed; the provider accepts only a registered one.
func (h *Handler) startOpenIDSignIn(w http.ResponseWriter, r *route.Request) error {
	if h.OpenID == nil {
		return errNoProvider
	}
	var body struct {
		RedirectURL string `key:"redirect_uri"`
	}
	err := r.DecodeBody(&body, func(root strictdecode.Value) {
		if body.RedirectURL == "" {
			root.At("redirect_uri").Errorf("is required: the URL of the console's page")
		}
	})
	if err != nil {
		return err
	}
	attempt, authorizationURL, err := h.OpenID.StartSignIn(r.Context(), body.RedirectURL)
	if err != nil {
		h.Logger.Warn("a console sign-in could not start", "error", err)
		return route.Errorf(http.StatusBadGateway, "the identity provider is unavailable; Sentinel's log has the cause")
	}
	pending := rawjson.From(pendingSignIn{attempt, time.Now().Add(attemptLifetime)})
	sealed := h.Keys.State.Seal(pending.Bytes(), h.getAssociatedData("attempt"))
	return route.WriteOK(w, route.Object{"url": authorizationURL, "attempt": base64.RawURLEncoding.EncodeToString(sealed)})
}

// openAttempt decrypts an attempt of startOpenIDSignIn, and reports whether it is unexpired and has state.
func (h *Handler) openAttempt(encoded, state string) (attempt openid.Attempt, isValid bool) {
	sealed, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return attempt, false
	}
	var pending pendingSignIn
	text, err := h.Keys.State.Open(sealed, h.getAssociatedData("attempt"))
	if err != nil || json.Unmarshal(text, &pending) != nil {
		return attempt, false
	}
	return pending.Attempt, pending.State == state && time.Now().Before(pending.ExpiresAt)
}

func (h *Handler) finishOpenIDSignIn(w http.ResponseWriter, r *route.Request) error {
	if h.OpenID == nil {
		return errNoProvider
	}
	var body struct {
		Attempt string `key:"attempt"`
		State   string `key:"state"`
		Code    string `key:"code"`
	}
	if err := r.DecodeBody(&body, nil); err != nil {
		return err
	}
	attempt, isValid := h.openAttempt(body.Attempt, body.State)
	if !isValid {
		return route.Errorf(http.StatusUnprocessableEntity, "this sign-in has expired, or was not started in this tab; sign in again")
	}
	signIn, err := h.OpenID.FinishSignIn(r.Context(), attempt, body.Code)
	if err != nil {
		h.Logger.Warn("a console sign-in failed", "error", err)
		return route.Errorf(http.StatusForbidden, "the identity provider did not confirm the sign-in; Sentinel's log has the cause")
	}
	identity := signIn.Identity
	caller := h.Authenticator.IdentifySignIn(identity)
	h.Logger.Info("the identity provider authenticated a console user", "user", identity.User, "roles", caller.Role.ListNames(), "group_count", len(identity.Groups))
	if caller.Role == 0 {
		return route.Errorf(http.StatusForbidden, "%s has no role in Sentinel, and belongs to none of its tenants", identity.User)
	}
	return h.startSession(w, r, caller, h.encodeProviderSession(signIn))
}
