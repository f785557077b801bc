// Package httplimit applies the limiter to HTTP requests: it identifies the client,
// gets a decision, and writes the rate-limit headers and error responses.
package httplimit

import (
	"context"
	"net/http"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
)

// Limiter wraps a [limiter.Limiter], and returns each decision as a [Verdict]. It is safe for
// concurrent use.
type Limiter struct {
	*limiter.Limiter
	Verifier *authn.TokenVerifier
	// APIKeys verifies the keys of api_key policies. If it is nil, every key is unknown.
	APIKeys authn.APIKeyVerifier

	keyFunc      KeyFunc // nil if credentials identify tenants
	cookies      *authn.Cookies
	headerFormat ratelimits.Dialect
}

// New returns a Limiter with the cookie and header settings of app. The caller
// closes limits and verifier.
func New(limits *limiter.Limiter, verifier *authn.TokenVerifier, app *ratelimits.App) *Limiter {
	return &Limiter{Limiter: limits, Verifier: verifier, cookies: app.Cookies(), headerFormat: app.Headers}
}

// Update calls [limiter.Limiter.Update], and passes the new plans to the verifier.
func (l *Limiter) Update(cfg ratelimits.Config) error {
	if err := l.Limiter.Update(cfg); err != nil {
		return err
	}
	l.Verifier.SetPlans(cfg.CollectPlans())
	return nil
}

// CheckRequest identifies the client of r and atomically charges max(cost, 1) under all of endpoints,
// which must be distinct. A request rejected with 401 charges no bucket.
func (l *Limiter) CheckRequest(r *http.Request, cost int64, endpoints ...*limiter.Endpoint) (v Verdict) {
	client := limiter.Caller{Cost: max(cost, 1)}
	var buffer [ratelimits.MaxEndpoints]*limiter.Endpoint
	endpoints = l.Refresh(buffer[:0], endpoints)
	if err := l.identifyClient(r, endpoints, &client); err != nil {
		return newIdentificationVerdict(err)
	}
	// redis_timeout_ms bounds the call, so it need not be cancelled with the request.
	// Decide fails only if its context ends.
	tightest, _ := l.Decide(context.Background(), endpoints, &client, &v.Decision)
	l.completeVerdict(&v, endpoints, tightest, &client)
	if v.Allowed && client.Address != "" && client.CookieID == "" {
		v.setCookie = l.cookies.Issue()
	}
	return v
}

// completeVerdict sets the status, tenant and header values of v from v.Decision.
func (l *Limiter) completeVerdict(v *Verdict, endpoints []*limiter.Endpoint, tightest *limiter.Endpoint, client *limiter.Caller) {
	v.Status, v.Tenant, v.Credentials = http.StatusOK, client.Tenant, findCredentialKinds(endpoints)
	switch {
	case v.Unavailable():
		v.Status = http.StatusServiceUnavailable
	case !v.Allowed && v.Reason == limiter.ReasonBlocked:
		v.Status = http.StatusForbidden
	case !v.Allowed:
		v.Status = http.StatusTooManyRequests
	}
	// A client that received the limit of a shadow policy would throttle itself to it.
	if v.Limit <= 0 || tightest.Shadow {
		return
	}
	v.headerFormat = l.headerFormat
	if v.headerFormat == ratelimits.IETFHeaders {
		v.ietfPolicies = formatIETFPolicies(endpoints, client)
		v.ietfLimit = formatIETFLimit(tightest.ID, &v.Decision, client.Cost)
	}
}
