package limiter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/redisstore"
)

// Request is the input of a decision for a tenant that the caller has already identified.
type Request struct {
	// EndpointIDs identify tenant policies, which are charged atomically.
	EndpointIDs []string
	Tenant      string
	// Plan selects one of a policy's plans. An unknown plan uses the policy's base limits.
	Plan string
	// Cost is at least 1.
	Cost int64
}

// Caller returns the identity and cost in r.
func (r *Request) Caller() Caller {
	return Caller{Claims: authn.Claims{Tenant: r.Tenant, Plan: r.Plan}, Cost: r.Cost}
}

// Check evaluates request against its rate limit policies. A store failure is reported in d. err is
// either an invalid-argument error, which is safe to show to the client, or ctx.Err().
func (l *Limiter) Check(ctx context.Context, request Request) (d Decision, err error) {
	endpoints, err := l.Endpoints(request.EndpointIDs...)
	if err == nil {
		_, err = l.DecideForTenant(ctx, endpoints, new(request.Caller()), &d)
	}
	return d, err
}

// AllowN is [Limiter.Check] for one policy and no plan. It allocates nothing.
func (l *Limiter) AllowN(ctx context.Context, endpointID, tenant string, cost int64) (d Decision, err error) {
	e, err := l.Endpoint(endpointID)
	if err == nil {
		_, err = l.DecideForTenant(ctx, []*Endpoint{e}, &Caller{Claims: authn.Claims{Tenant: tenant}, Cost: cost}, &d)
	}
	return d, err
}

// DecideForTenant validates endpoints and client, and then calls [Limiter.Decide].
func (l *Limiter) DecideForTenant(ctx context.Context, endpoints []*Endpoint, client *Caller, d *Decision) (*Endpoint, error) {
	if err := ValidateTenant(endpoints, client); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return l.Decide(ctx, endpoints, client, d)
}

// ValidateTenant returns an error that is safe to show to the client, unless endpoints can be charged to
// the tenant of client at its cost.
func ValidateTenant(endpoints []*Endpoint, client *Caller) error {
	for _, e := range endpoints {
		if e.Identity == ratelimits.Anonymous {
			return fmt.Errorf("policy %q is anonymous, so it cannot be charged to a tenant", e.ID)
		}
	}
	if strings.TrimSpace(client.Tenant) == "" {
		return errors.New("the tenant must not be blank")
	}
	return validateCost(client.Cost)
}

func validateCost(cost int64) error {
	if cost < 1 {
		return fmt.Errorf("the cost must be at least 1, not %d", cost)
	}
	return nil
}

func isShadow(e *Endpoint) bool { return e.Shadow }

// Decide atomically charges client under all of endpoints, which must be distinct. It writes the
// decision to d, and returns the endpoint that d describes. It returns an error only if ctx is done.
func (l *Limiter) Decide(ctx context.Context, endpoints []*Endpoint, client *Caller, d *Decision) (*Endpoint, error) {
	l.policies.Load().plans.observeRequest(endpoints, client.Claims)
	if !slices.ContainsFunc(endpoints, isShadow) {
		return l.chargeEndpoints(ctx, endpoints, client, d)
	}
	// Shadow policies are charged separately afterwards, so that they do not affect the enforced policies,
	// and count only the requests that they would count if enforced.
	enforced := slices.DeleteFunc(slices.Clone(endpoints), isShadow)
	shadows := slices.DeleteFunc(slices.Clone(endpoints), func(e *Endpoint) bool { return !e.Shadow })
	if len(enforced) == 0 {
		tightest, err := l.chargeEndpoints(ctx, shadows, client, d)
		if err == nil {
			d.allowInShadow()
		}
		return tightest, err
	}
	shadowCtx, cancel := context.WithTimeoutCause(ctx, l.timeout, redisstore.ErrTimeout)
	defer cancel()
	tightest, err := l.chargeEndpoints(ctx, enforced, client, d)
	if err == nil && d.Allowed {
		var shadow Decision
		_, err := l.chargeEndpoints(shadowCtx, shadows, client, &shadow)
		if err == nil && !shadow.Allowed {
			d.Reason, d.Shadowed = shadow.Reason, true
		}
	}
	return tightest, err
}

// chargeEndpoints atomically charges the buckets of client under all of endpoints, unless one of them
// blocks client.
func (l *Limiter) chargeEndpoints(ctx context.Context, endpoints []*Endpoint, client *Caller, d *Decision) (*Endpoint, error) {
	if !slices.ContainsFunc(endpoints, func(e *Endpoint) bool { return e.hasAccessEntries }) {
		return l.chargeBuckets(ctx, endpoints, client, d)
	}
	var buffer [ratelimits.MaxEndpoints]*Endpoint
	limited, blocking := listLimitedEndpoints(buffer[:0], endpoints, client)
	switch {
	case blocking != nil:
		*d = Decision{Reason: ReasonBlocked}
		l.recordBlocked(blocking, client)
		return blocking, nil
	case len(limited) > 0:
		return l.chargeBuckets(ctx, limited, client, d)
	}
	*d = Decision{Allowed: true, Reason: ReasonAllowed}
	for _, e := range endpoints {
		e.meter.observeDecision(ReasonAllowed, 0)
	}
	return endpoints[0], nil
}

// chargeBuckets is [Limiter.chargeEndpoints] for endpoints whose rules all apply to client.
func (l *Limiter) chargeBuckets(ctx context.Context, endpoints []*Endpoint, client *Caller, d *Decision) (*Endpoint, error) {
	startedAt := time.Since(l.startTime)
	buffer := chargesPool.Get().(*[]bucket.Charge)
	defer chargesPool.Put(buffer)
	charges := (*buffer)[:0]
	for _, e := range endpoints {
		charges = e.appendCharges(charges, client)
	}
	*buffer = charges

	result, err := l.store.Take(ctx, charges)
	namespace := charges[result.Index].Key.Namespace
	if err != nil && isCancelled(ctx) {
		return nil, ctx.Err()
	}
	if err == nil {
		d.setFromResult(&result, ReasonAllowed, ReasonRateLimited)
	} else {
		namespace = l.applyFailModes(ctx, endpoints, charges, cmp.Or(context.Cause(ctx), err), d)
	}

	now, tightest := time.Since(l.startTime), endpoints[0]
	for _, e := range endpoints[1:] {
		if e.hasNamespace(namespace) {
			tightest = e
		}
	}
	if d.Allowed {
		for _, e := range endpoints {
			e.meter.observeDecision(d.Reason, now-startedAt)
		}
		return tightest, nil
	}
	d.OverCapacity = !d.Unavailable() && slices.ContainsFunc(charges, func(c bucket.Charge) bool { return c.Cost > c.Rule.Limit() })
	l.recordDenial(tightest, client, bucket.Key{Namespace: namespace, ID: charges[result.Index].Key.ID}, d.Reason, result.Unreadable, startedAt, now)
	return tightest, nil
}

// isCancelled reports whether ctx has ended for another cause than the store's timeout.
func isCancelled(ctx context.Context) bool {
	return ctx.Err() != nil && !errors.Is(context.Cause(ctx), redisstore.ErrTimeout)
}

// recordDenial counts and logs the denial of client by the bucket of e that has key.
func (l *Limiter) recordDenial(e *Endpoint, client *Caller, key bucket.Key, reason Reason, isUnreadable bool, startedAt, now time.Duration) {
	e.meter.observeDecision(reason, now-startedAt)
	if e.Shadow {
		e.shadowDenials.Inc()
	}
	l.logDenial(e, e.selectLogKey(client, key.Namespace), reason, startedAt, now)
	if isUnreadable {
		l.logUnreadable(key, now)
	}
}

// reportFailure logs the store error failure, and returns its reason.
func (l *Limiter) reportFailure(failure error) Reason {
	reason := classifyStoreError(failure)
	if reason != ReasonCircuitOpen {
		l.logFailure(failure)
	}
	return reason
}

// applyFailModes sets d from the fail modes of endpoints after the store error failure, and returns
// the namespace of the bucket that determined d.
func (l *Limiter) applyFailModes(ctx context.Context, endpoints []*Endpoint, charges []bucket.Charge, failure error, d *Decision) *bucket.Namespace {
	reason := l.reportFailure(failure)
	callerChargeCount := len(charges)
	for _, e := range endpoints {
		if e.failMode == ratelimits.FailClosed {
			*d = newFailClosedDecision(reason)
			return e.fallbackCharge.Key.Namespace
		}
		charges = append(charges, e.fallbackCharge)
	}
	// Charging the per-client buckets too prevents one client from consuming the entire fallback rate.
	result, err := l.fallbackStore.Take(ctx, charges)
	if err != nil {
		charges = charges[callerChargeCount:]
		result, _ = l.fallbackStore.Take(ctx, charges) // buckets of kind Process have no capacity bound
	}
	d.setFromResult(&result, reason, ReasonEmergencyLocalLimit)
	return charges[result.Index].Key.Namespace
}
