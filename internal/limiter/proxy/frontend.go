// Package proxy exposes the limiter over HTTP to applications in any language. It has three front
// ends: a reverse proxy, forward auth for other proxies, and the check API.
package proxy

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
)

const (
	tenantHeader = "X-Sentinel-Tenant"
	// maxNameBytes limits the length of an endpoint ID, tenant or plan in a request.
	maxNameBytes = 1 << 10
)

// Options contains the settings that all front ends share.
type Options struct {
	// PerMinute is the per-address limit on requests that fail authentication, and separately on CORS
	// preflights. Zero means no limit.
	PerMinute int64
	// OnLimitExceeded is called for each request that exceeds PerMinute. It may be nil.
	OnLimitExceeded func()
	// Trusted lists the peers whose X-Forwarded headers are trusted. The reverse proxy and forward auth
	// resolve the client address themselves, so they need no middleware.
	Trusted authn.Proxies
	// CORSOrigins lists the origins that may read the responses that a front end generates.
	CORSOrigins []string
	// Dialect is the limiter's header format, which determines the headers exposed through CORS.
	Dialect ratelimits.Dialect
	Log     *slog.Logger
	// OnAuthenticated is called for each allowed request that has a tenant's JWT or API key. It may be nil.
	OnAuthenticated func(*http.Request)

	stallTimeout         time.Duration // zero selects defaultStallTimeout
	revalidationInterval time.Duration // zero selects defaultRevalidationInterval
}

// frontend contains the state and logic common to all front ends.
type frontend struct {
	Options
	limiter        *httplimit.Limiter
	exposedHeaders string // the value of Access-Control-Expose-Headers
}

func newFrontend(limits *httplimit.Limiter, options Options) frontend {
	options.Log = cmp.Or(options.Log, slog.Default())
	return frontend{options, limits, strings.Join(append(httplimit.HeaderNames(options.Dialect), "Retry-After", "WWW-Authenticate"), ", ")}
}

// routeCharge is the charge for a request: cost on all of endpoints, atomically.
type routeCharge struct {
	endpoints      []*limiter.Endpoint // empty for an unlimited route
	cost           int64
	addressFilters []*authn.AddressFilter // the client must pass all of them
	pathValues     []pathValue
	metering       *metering // nil if cost applies to all of endpoints, and is final
}

// mergeCharge merges other into c: the union of the endpoints, at the higher cost.
func (c *routeCharge) mergeCharge(other routeCharge) {
	c.mergeMetering(&other)
	c.addressFilters = append(c.addressFilters, other.addressFilters...)
	c.pathValues = append(c.pathValues, other.pathValues...)
	for _, endpoint := range other.endpoints {
		c.cost = max(c.cost, other.cost)
		if !slices.Contains(c.endpoints, endpoint) {
			c.endpoints = append(c.endpoints, endpoint)
		}
	}
}

// checkRequest authenticates an end client's request r and applies charge, unless r is exempt or
// denied beforehand. chargeClient charges the policies.
func (f *frontend) checkRequest(r *http.Request, charge routeCharge, chargeClient func() httplimit.Verdict) httplimit.Verdict {
	switch {
	case slices.ContainsFunc(charge.addressFilters, func(filter *authn.AddressFilter) bool { return !filter.Allows(r.RemoteAddr) }),
		isPreflight(r) && !f.limiter.AllowsAddress(r, charge.endpoints):
		return httplimit.Verdict{Status: http.StatusForbidden}
	case len(charge.endpoints) == 0:
		return httplimit.Verdict{Status: http.StatusOK}
	case isPreflight(r):
		return f.chargeAddressLimit(r, limiter.PreflightLimit, http.StatusOK)
	}
	verdict := chargeClient()
	if verdict.Status == http.StatusUnauthorized {
		return f.chargeAddressLimit(r, limiter.AddressLimit, http.StatusUnauthorized)
	}
	if verdict.Status == http.StatusOK && verdict.Tenant != "" && f.OnAuthenticated != nil {
		f.OnAuthenticated(r)
	}
	return verdict
}

// chargeAddressLimit charges the per-address limit of r's client. The verdict has the given status, or 429 if the
// limit is exceeded.
func (f *frontend) chargeAddressLimit(r *http.Request, limit limiter.GlobalLimit, status int) httplimit.Verdict {
	verdict := httplimit.Verdict{Status: status}
	if allowed, retryAfter := f.limiter.AllowGlobal(r.Context(), limit, authn.ClientAddress(r), f.PerMinute); !allowed {
		verdict.Status, verdict.RetryAfter = http.StatusTooManyRequests, retryAfter
		if f.OnLimitExceeded != nil {
			f.OnLimitExceeded()
		}
	}
	return verdict
}

// writeStatus writes a response with status, and the status text as its detail.
func writeStatus(w http.ResponseWriter, status int) {
	httplimit.WriteDetail(w, status, strings.ToLower(http.StatusText(status)))
}
