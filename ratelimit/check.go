package ratelimit

import (
	"cmp"
	"context"

	"github.com/sentinel/sentinel/internal/limiter"
)

// Allow calls [Guard.AllowN] with a cost of 1.
func (g *Guard) Allow(ctx context.Context, endpointID, tenant string) (Decision, error) {
	return g.AllowN(ctx, endpointID, tenant, 1)
}

// AllowN charges cost requests to tenant under the policy endpointID, as [Guard.Check] does with no
// plan.
func (g *Guard) AllowN(ctx context.Context, endpointID, tenant string, cost int64) (Decision, error) {
	decision, err := g.limiter.AllowN(ctx, endpointID, tenant, cost)
	return Decision(decision), err
}

// Request is a cost to charge to a tenant. Beside other policies, a [Concurrency] policy is charged one
// lease, whatever the cost.
type Request struct {
	EndpointIDs []string // up to 16 policies that are not anonymous; all are charged, or none
	Tenant      string   // any key text, such as a user or a host
	Plan        string   // an unknown or empty plan gets each policy's base limits
	Cost        int64    // in requests; zero means one
}

// Check charges request.Tenant, which the caller has authenticated, such as by an API
// key. A denial charges nothing. A [Concurrency] lease is held until it expires; see [Guard.Acquire].
//
// A store failure is a [Decision], not an error. An error means that an id names no
// tenant policy, that the tenant is blank or the cost is negative, or that ctx has ended.
func (g *Guard) Check(ctx context.Context, request Request) (Decision, error) {
	if request.Cost > 1 && len(request.EndpointIDs) > 1 {
		return g.CheckAll(ctx, request) // the cost may not apply to every policy
	}
	request.Cost = cmp.Or(request.Cost, 1)
	decision, err := g.limiter.Check(ctx, limiter.Request(request))
	return Decision(decision), err
}

// CheckAll is like [Guard.Check] for requests with their own tenants and costs, which name up to 16
// policies in total. It charges all of them or none.
func (g *Guard) CheckAll(ctx context.Context, requests ...Request) (Decision, error) {
	outcome, err := g.decideList(ctx, requests, g.limiter.CheckList)
	return Decision(outcome.Decision), err
}

// Peek returns whether [Guard.CheckAll] would allow requests, and charges nothing. A store failure is an
// error that wraps [ErrStore].
func (g *Guard) Peek(ctx context.Context, requests ...Request) (Decision, error) {
	outcome, err := g.decideList(ctx, requests, g.limiter.PeekList)
	return Decision(outcome.Decision), err
}

// Reset clears the usage of tenant under the policy endpointID: immediately in this process, and within a
// second in others. A store failure is an error that wraps [ErrStore].
func (g *Guard) Reset(ctx context.Context, endpointID, tenant string) error {
	return g.limiter.Reset(ctx, endpointID, limiter.Subject{Tenant: tenant})
}

func (g *Guard) decideList(ctx context.Context, requests []Request, decide func(context.Context, []limiter.Check) (limiter.Outcome, error)) (limiter.Outcome, error) {
	checks, err := g.buildChecks(requests)
	if err != nil {
		return limiter.Outcome{}, err
	}
	return decide(ctx, checks)
}

func (g *Guard) buildChecks(requests []Request) ([]limiter.Check, error) {
	converted := make([]limiter.Request, 0, 4)
	for _, request := range requests {
		request.Cost = cmp.Or(request.Cost, 1)
		converted = append(converted, limiter.Request(request))
	}
	return g.limiter.BuildChecks(converted)
}
