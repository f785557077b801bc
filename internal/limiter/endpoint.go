package limiter

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// Endpoint is a compiled policy: its bucket rules, key namespaces and metrics. It is immutable; see
// [Limiter.Refresh].
type Endpoint struct {
	ID        string
	Identity  ratelimits.Identity
	Algorithm ratelimits.Algorithm
	Shadow    bool
	MaxCost   int64 // see [Policy.MaxCost]
	Key       Key
	Addresses authn.AddressFilter
	// RoutePolicy describes the policy to [ratelimits.RouteCosts.Resolve].
	RoutePolicy ratelimits.RoutePolicy
	ForwardAuth ratelimits.ForwardAuthTerms

	set *policySet // the set that the endpoint was compiled in

	base             *quota
	byPlan, byTenant map[string]*quota
	overrides        map[string]ratelimits.Limits // the entries of byTenant that come from an [Override]
	hasAccessEntries bool                         // some entry is unlimited or blocked

	// tenantNamespaces has the namespace of tenant buckets for each window length, or
	// for length 0 if the algorithm is the token bucket.
	tenantNamespaces   map[int64]*bucket.Namespace
	cookies, addresses *bucket.Namespace

	failMode       ratelimits.FailMode
	fallbackCharge bucket.Charge

	meter         *meter
	shadowDenials prometheus.Counter
	denialLog     logSampler
}

// quota is the limit of one plan or tenant of an endpoint.
type quota struct {
	rule    bucket.Rule
	tenants *bucket.Namespace // the namespace of the bucket that rule limits
	// windowCounters count the same requests in the window lengths of the other plans. They preserve a
	// tenant's usage across a plan change, and deny requests only after [quota.enforceShorterWindows].
	windowCounters []bucket.Charge
	rate           Rate
	access         access
}

// Caller is the identity and cost of a request. Each endpoint reads the fields of its identity mode.
type Caller struct {
	authn.Claims
	Address  string // from [authn.ClientAddress]
	CookieID string // the id in a valid cookie, or empty
	Cost     int64  // at least 1
	// Keys has the key texts that were read from an HTTP request. For any other policy, the key text is
	// Tenant.
	Keys []PolicyKey
}

func newEndpoint(p *ratelimits.Policy, app *ratelimits.App, metrics *metrics, namespaces namespaceRegistry) *Endpoint {
	key := Key(p.ListKeyParts())
	suffix := fmt.Sprintf(":%s:%d%s", p.EndpointID, p.PolicyVersion, key.formatNameSuffix())
	e := &Endpoint{
		ID:        p.EndpointID,
		Identity:  p.Identity,
		Algorithm: p.Algorithm,
		Shadow:    p.Shadow,
		MaxCost:   p.MaxCost(),
		Key:       key,
		Addresses: authn.NewAddressFilter(p.AllowAddresses, p.DenyAddresses),
		cookies:   namespaces.getOrCreate(bucket.Cookie, "sentinel:v2:", "anon:cookie:", suffix),
		addresses: namespaces.getOrCreate(bucket.Address, "sentinel:v2:", "anon:ip:", suffix),
		failMode:  p.FailMode,
		fallbackCharge: bucket.Charge{
			Key:  bucket.Key{Namespace: namespaces.getOrCreate(bucket.Process, "", "", p.EndpointID), ID: p.EndpointID},
			Rule: p.BuildFallbackRule(),
			Cost: 1, // the fallback rate counts requests, regardless of their cost
		},
		meter:       metrics.newMeter(p.EndpointID),
		RoutePolicy: p.DescribeForRoute(),
	}
	if p.Shadow {
		e.shadowDenials = metrics.shadowed.WithLabelValues(p.EndpointID)
	}
	e.tenantNamespaces = map[int64]*bucket.Namespace{}
	for i, window := range p.ListWindowLengths() {
		name := suffix
		if i > 0 && p.Algorithm != ratelimits.Quota { // a store separates the periods of a quota
			name = fmt.Sprintf("%s:w%d", suffix, window)
		}
		e.tenantNamespaces[window] = namespaces.getOrCreate(key.getIdentityKind(), "sentinel:v1:", "", name)
	}
	e.setQuotas(p)
	if rule := &e.base.rule; (p.Identity == ratelimits.Anonymous || key.getIdentityKind().IsUnverified()) && rule.Window == 0 && rule.Tokens == 0 {
		rule.Expiry = app.AnonymousCookieTTLSeconds * 1e6 // otherwise anonymous clients could fill the store permanently
	}
	return e
}

// setQuotas builds the quotas of p. A tenant's plan can change on any request, so every bucket must
// retain the usage that any plan needs. A tenant override affects only the buckets of that tenant.
func (e *Endpoint) setQuotas(p *ratelimits.Policy) {
	newQuota := func(params ratelimits.LimitParams) *quota {
		rule := params.BuildRule()
		q := &quota{rule: rule, tenants: e.tenantNamespaces[rule.Window]}
		switch {
		case params.Blocked:
			q.access, e.hasAccessEntries = blockedAccess, true
		case params.Unlimited:
			q.access, e.hasAccessEntries = unlimitedAccess, true
		default:
			q.rate = computeRate(&rule)
		}
		return q
	}
	newQuotas := func(overrides map[string]ratelimits.Limits) map[string]*quota {
		quotas := make(map[string]*quota, len(overrides))
		for name, limits := range overrides {
			quotas[name] = newQuota(ratelimits.LimitParams(limits))
		}
		return quotas
	}
	e.base, e.byPlan, e.byTenant = newQuota(p.GetBaseParams()), newQuotas(p.Plans), newQuotas(p.Tenants)

	plans := slices.AppendSeq([]*quota{e.base}, maps.Values(e.byPlan))
	if p.Algorithm == ratelimits.TokenBucket {
		shareExpiry(plans)
		return
	}
	var planWindows []int64
	for _, plan := range plans {
		planWindows = append(planWindows, plan.rule.Window)
	}
	slices.Sort(planWindows)
	planWindows = slices.Compact(planWindows)
	for _, q := range slices.AppendSeq(plans, maps.Values(e.byTenant)) {
		for _, window := range planWindows {
			if window != q.rule.Window {
				q.windowCounters = append(q.windowCounters, bucket.Charge{
					Key:  bucket.Key{Namespace: e.tenantNamespaces[window]},
					Rule: q.rule.NewCounter(window),
				})
			}
		}
	}
	if e.IsConcurrency() || e.Key.hasBucketsPerTenant() {
		for _, q := range e.byTenant {
			q.enforceShorterWindows()
		}
	}
}

// enforceShorterWindows applies the limit of q to each of its counters with a shorter window. Such a
// counter has the usage from before q applied, and otherwise no more usage than the bucket of q.
func (q *quota) enforceShorterWindows() {
	for i := range q.windowCounters {
		if counter := &q.windowCounters[i].Rule; counter.Window < q.rule.Window {
			counter.Capacity = q.rule.Capacity
		}
	}
}

// shareExpiry sets the expiry of the token bucket rules in plans to the longest finite expiry among
// them. A plan that never refills disables expiry only for its own rule.
func shareExpiry(plans []*quota) {
	if len(plans) == 1 {
		return
	}
	var longest int64
	for _, plan := range plans {
		if plan.rule.Expiry < bucket.Forever {
			longest = max(longest, plan.rule.Expiry)
		}
	}
	for _, plan := range plans {
		plan.rule.Expiry, plan.rule.Shared = max(plan.rule.Expiry, longest), true
	}
}

// findQuota returns the quota of claims.Tenant if it has an override, or else the quota of
// claims.Plan, or else the base quota.
func (e *Endpoint) findQuota(claims authn.Claims) *quota {
	if len(e.byTenant)+len(e.byPlan) == 0 {
		return e.base
	}
	return cmp.Or(e.byTenant[claims.Tenant], e.byPlan[claims.Plan], e.base)
}

// Rate is a limit as advertised to clients: Requests in each Period. Period is zero
// for a token bucket that never refills.
type Rate struct {
	Requests int64
	Period   time.Duration
}

// Rate returns the limit that applies to client, or zero if client is unlimited or blocked.
func (e *Endpoint) Rate(client *Caller) Rate {
	_, q := e.selectBucket(client)
	return q.rate
}

func computeRate(rule *bucket.Rule) Rate {
	requests, periodMicros := rule.Limit(), rule.Window
	switch {
	case rule.Window > 0, rule.Tokens == 0:
	case rule.Seconds != bucket.Micro: // configured with rate, not in microtokens
		requests, periodMicros = rule.Tokens, rule.Seconds*1e6
	case rule.Tokens >= rule.Capacity: // the bucket fills within a second
		requests, periodMicros = rule.Tokens/bucket.Micro, 1e6
	default:
		periodMicros = rule.Expiry
	}
	return Rate{requests, time.Duration(periodMicros) * time.Microsecond}
}

// Describe formats the limit of tenant on plan, as in "100 a minute, burst 20". If tenant and plan are
// empty, it formats the policy's base limit.
func (e *Endpoint) Describe(tenant, plan string) string {
	_, q := e.selectBucket(&Caller{Claims: authn.Claims{Tenant: tenant, Plan: plan}})
	switch q.access {
	case unlimitedAccess:
		return "unlimited"
	case blockedAccess:
		return "blocked"
	}
	return ratelimits.FormatRule(&q.rule)
}

// appendCharges appends a charge for each bucket of client, the primary bucket first.
func (e *Endpoint) appendCharges(charges []bucket.Charge, client *Caller) []bucket.Charge {
	if e.Identity == ratelimits.Anonymous {
		if client.Address != "" {
			charges = append(charges, bucket.Charge{Key: bucket.Key{Namespace: e.addresses, ID: client.Address}, Rule: e.base.rule, Cost: client.Cost})
		}
		if client.CookieID != "" {
			charges = append(charges, bucket.Charge{Key: bucket.Key{Namespace: e.cookies, ID: client.CookieID}, Rule: e.base.rule, Cost: client.Cost})
		}
		return charges
	}
	id, q := e.selectBucket(client)
	charges = append(charges, bucket.Charge{Key: bucket.Key{Namespace: q.tenants, ID: id}, Rule: q.rule, Cost: client.Cost})
	for _, counter := range q.windowCounters {
		counter.Key.ID, counter.Cost = id, client.Cost
		charges = append(charges, counter)
	}
	return charges
}

func (e *Endpoint) hasNamespace(namespace *bucket.Namespace) bool {
	for _, tenantNamespace := range e.tenantNamespaces {
		if namespace == tenantNamespace {
			return true
		}
	}
	return namespace == e.cookies || namespace == e.addresses || namespace == e.fallbackCharge.Key.Namespace
}

// selectLogKey returns the key to log for client: its cookie key if denied is the cookie namespace,
// and otherwise its tenant or address key.
func (e *Endpoint) selectLogKey(client *Caller, denied *bucket.Namespace) bucket.Key {
	switch {
	case e.Identity != ratelimits.Anonymous:
		id, _ := e.selectBucket(client)
		return bucket.Key{Namespace: e.base.tenants, ID: id}
	case denied == e.cookies:
		return bucket.Key{Namespace: e.cookies, ID: client.CookieID}
	}
	return bucket.Key{Namespace: e.addresses, ID: client.Address}
}
