package authn

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/sentinel/sentinel/internal/cache"
)

var errNoToken = errors.New("the request has no bearer token, or JWT verification is not configured")

// TokenVerifier verifies tenants' JWTs. It owns the state that all listeners share:
// the keys from jwks_url and the log of rejected tokens. It is safe for concurrent use.
type TokenVerifier struct {
	options                JWTOptions
	userClaim, groupsClaim string
	jwt                    atomic.Pointer[JWT] // for jwt_audience; nil unless [JWTConfig.AcceptsJWTs]
	plans                  atomic.Pointer[map[string]bool]
	rejections             *RejectionLog
	getClaimCache          func() cache.Cache[tokenClaim, string]
}

// NewTokenVerifier returns a verifier for a validated cfg. plans is [JWTOptions.Plans].
// ctx bounds only the first JWKS fetch, whose failure is logged and retried.
func NewTokenVerifier(ctx context.Context, cfg *JWTConfig, plans map[string]bool, log *slog.Logger) *TokenVerifier {
	v := &TokenVerifier{options: cfg.buildOptions(), rejections: NewRejectionLog(log), getClaimCache: sync.OnceValue(newClaimCache)}
	v.options.Plans, v.userClaim, v.groupsClaim = plans, cfg.UserClaim, cfg.GroupsClaim
	v.plans.Store(&plans)
	if cfg.JWKSURL != "" {
		v.options.Keys = NewKeySet(ctx, cfg.JWKSURL, log)
	}
	if cfg.AcceptsJWTs() {
		v.jwt.Store(NewJWT(v.options))
	}
	return v
}

// SetPlans replaces the [JWTOptions.Plans] of [TokenVerifier.Authenticate], and of later results of
// [TokenVerifier.ForAudience].
func (v *TokenVerifier) SetPlans(plans map[string]bool) {
	v.plans.Store(&plans)
	if current := v.jwt.Load(); current != nil && !maps.Equal(current.options.Plans, plans) {
		options := current.options
		options.Plans = plans
		v.jwt.Store(NewJWT(options))
	}
}

// Authenticate verifies the bearer JWT in header against jwt_audience, and logs the
// reason if the token is rejected.
func (v *TokenVerifier) Authenticate(header http.Header) (Claims, error) {
	token, ok := BearerToken(header)
	if !ok && len(header["Authorization"]) > 0 {
		v.rejections.Record(ErrNotBearer)
	}
	verifier := v.jwt.Load()
	if !ok || verifier == nil {
		return Claims{}, errNoToken
	}
	claims, err := verifier.Identify(token)
	if err != nil {
		v.rejections.Record(err)
	}
	return claims, err
}

// ForAudience returns a verifier for another audience, which is not checked if empty.
// The result has its own token cache and shares the keys of v. It reads user_claim and groups_claim.
func (v *TokenVerifier) ForAudience(audience string) *JWT {
	options := v.options
	options.Plans = *v.plans.Load()
	options.Audiences = listNonEmpty(audience)
	options.UserClaim, options.GroupsClaim, options.KeepsClaims = v.userClaim, v.groupsClaim, true
	return NewJWT(options)
}

// Rejections returns the log of rejected tokens, so that all listeners share its rate limits.
func (v *TokenVerifier) Rejections() *RejectionLog { return v.rejections }

// Ready returns [ErrNoKeys] if jwks_url is set and no fetch has succeeded.
func (v *TokenVerifier) Ready() error {
	if v.options.Keys == nil {
		return nil
	}
	return v.options.Keys.Ready()
}

// Close stops refreshing the JWKS. The current keys stay usable.
func (v *TokenVerifier) Close() {
	if v.options.Keys != nil {
		v.options.Keys.Close()
	}
}
