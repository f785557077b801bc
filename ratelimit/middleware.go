package ratelimit

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// KeyFunc returns the tenant and the plan of a request, which it must authenticate. The plan may be empty.
// An error or a blank tenant rejects the request with 401.
type KeyFunc func(*http.Request) (tenant, plan string, err error)

// For returns middleware that charges each request to its tenant, under all the policies or none. The
// tenant comes from [WithKeyFunc], or else from the bearer JWT. For panics unless each id names a different
// policy that is not [Anonymous], and whose clients the guard can identify.
func (g *Guard) For(endpointIDs ...string) func(http.Handler) http.Handler {
	return g.ForN(1, endpointIDs...)
}

// ForN is like [Guard.For], but charges cost tokens per request. It also panics if cost is below 1, or
// above the capacity of a policy under every plan.
func (g *Guard) ForN(cost int64, endpointIDs ...string) func(http.Handler) http.Handler {
	return g.newMiddleware(cost, endpointIDs, false)
}

// AnonymousFor returns middleware that atomically charges each request to its client address and, if
// present, to its cookie. An allowed request without a cookie is issued one, and its response is
// marked Cache-Control: private. AnonymousFor panics unless each id names a different [Anonymous]
// policy.
func (g *Guard) AnonymousFor(endpointIDs ...string) func(http.Handler) http.Handler {
	return g.newMiddleware(1, endpointIDs, true)
}

func (g *Guard) newMiddleware(cost int64, endpointIDs []string, isAnonymous bool) func(http.Handler) http.Handler {
	endpoints := g.mustGetEndpoints(endpointIDs)
	for _, e := range endpoints {
		switch {
		case e.Identity == Anonymous && !isAnonymous:
			panic(fmt.Sprintf("ratelimit: policy %q has identity %s; use AnonymousFor", e.ID, e.Identity))
		case e.Identity != Anonymous && e.Identity != NoIdentity && isAnonymous:
			panic(fmt.Sprintf("ratelimit: policy %q has identity %s; use For", e.ID, e.Identity))
		case cost < 1 || cost > max(e.MaxCost, 1) && !e.IsConcurrency():
			panic(fmt.Sprintf("ratelimit: policy %q admits a cost from 1 to %d, not %d", e.ID, e.MaxCost, cost))
		}
	}
	return g.Middleware(Route{EndpointIDs: endpointIDs, Cost: cost})
}

// Route is the argument of [Guard.Middleware].
type Route struct {
	EndpointIDs []string // up to 16 policies; all are charged, or none
	KeyFunc     KeyFunc  // replaces the function of [WithKeyFunc], or the JWT

	// Cost is charged before the handler runs; zero means one. With MaxCost, it is an estimate. If it
	// is then zero, a request counts as MaxCost until it ends, so that parallel requests stay within the limit.
	Cost int64
	// MaxCost, if positive, lets the handler report the true cost with [SetCost]. If the handler does not,
	// the cost is MaxCost, or zero for an error or a redirect.
	MaxCost int64
	// CountOn, if not empty, lists the response statuses that keep the charge. It is also kept if the
	// handler panics, or if the client disconnects before the status is written.
	CountOn []int
	// CostAppliesTo lists the policies that Cost, MaxCost and CountOn apply to; each other policy is charged
	// 1. The default is all but the Concurrency policies. With MaxCost and several of those, the default is
	// the only one whose capacity is at least MaxCost, unless another has a shorter period and a capacity of
	// 1,000 or more.
	CostAppliesTo []string
}

// Middleware returns middleware that applies the policies of route, whatever their identities. It renews
// [Concurrency] leases until the handler returns or panics and, for a hijacked connection, until that is
// closed. It panics if route is invalid.
func (g *Guard) Middleware(route Route) func(http.Handler) http.Handler {
	limits, keyFunc := g.limiter, route.KeyFunc
	if keyFunc == nil {
		keyFunc = g.keyFunc
	}
	if keyFunc != nil {
		limits = limits.WithKeyFunc(httplimit.KeyFunc(keyFunc))
	}
	endpoints := g.mustGetEndpoints(route.EndpointIDs)
	var policies []ratelimits.RoutePolicy
	for _, e := range endpoints {
		readsClaim := slices.ContainsFunc(e.Key, func(part ratelimits.KeyPart) bool { return part.Source == ratelimits.ClaimKey })
		switch {
		case readsClaim && !g.acceptsJWTs:
			panic(fmt.Sprintf("ratelimit: the key of policy %q lists a claim; set App.JWTSecret or App.JWKSURL", e.ID))
		case keyFunc == nil && (e.Identity == ratelimits.APIKey || e.Identity == TenantJWT && !g.acceptsJWTs):
			panic(fmt.Sprintf("ratelimit: nothing identifies the tenants of policy %q; pass WithKeyFunc to New, or configure JWTs", e.ID))
		}
		policies = append(policies, e.RoutePolicy)
	}
	costs := ratelimits.RouteCosts{Cost: route.Cost, MaxCost: route.MaxCost, CountOn: route.CountOn, CostAppliesTo: route.CostAppliesTo}
	problems := strictdecode.NewEmptyDocument()
	costs.Resolve(problems, policies)
	if err := problems.Err(); err != nil {
		panic("ratelimit: invalid Route: " + err.Error())
	}
	return limits.NewMiddleware(costs.Cost, endpoints, httplimit.NewChargeRules(endpoints, costs))
}

func (g *Guard) mustGetEndpoints(endpointIDs []string) []*limiter.Endpoint {
	endpoints, err := g.limiter.Endpoints(endpointIDs...)
	if err != nil {
		panic("ratelimit: " + err.Error())
	}
	return endpoints
}

// SetCost reports the true cost of the request with context ctx, which is settled when the response ends.
// The last call wins, and a negative cost counts as none. It returns false if no [Route] with a MaxCost
// applies to the request.
func SetCost(ctx context.Context, cost int64) bool { return httplimit.SetCost(ctx, cost) }

// FromContext returns the decision that allowed the request with context ctx.
func FromContext(ctx context.Context) (Decision, bool) {
	decision, ok := httplimit.DecisionFromContext(ctx)
	return Decision(decision), ok
}

// TenantFromContext returns the tenant that [Guard.For] verified, so that a handler
// need not parse the token again.
func TenantFromContext(ctx context.Context) (string, bool) {
	return httplimit.TenantFromContext(ctx)
}

// TrustProxies returns middleware for a server behind proxies. Wrap it around the guard's middleware,
// which reads only RemoteAddr.
//
// If a request's peer is within prefixes, RemoteAddr becomes the rightmost X-Forwarded-For entry
// outside prefixes. From any other peer the header is ignored, and a rate-limited warning is logged to
// [slog.Default].
func TrustProxies(prefixes ...netip.Prefix) func(http.Handler) http.Handler {
	return authn.Proxies(slices.Clone(prefixes)).Middleware(slog.Default())
}
