package httplimit

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
)

// AdmitRequest is [Limiter.CheckRequest] for a front end that sees the response. It charges each policy
// by its rule, or cost if rules is nil, and takes one lease under each concurrency policy. If the
// reservation is not nil, the caller must settle it.
func (l *Limiter) AdmitRequest(r *http.Request, cost int64, endpoints []*limiter.Endpoint, rules ChargeRules) (Verdict, *Reservation) {
	var buffer [ratelimits.MaxEndpoints]*limiter.Endpoint
	endpoints = l.Refresh(buffer[:0], endpoints)
	if rules == nil && !slices.ContainsFunc(endpoints, (*limiter.Endpoint).IsConcurrency) {
		return l.CheckRequest(r, cost, endpoints...), nil
	}
	var client limiter.Caller
	if err := l.identifyClient(r, endpoints, &client); err != nil {
		return newIdentificationVerdict(err), nil
	}
	checks, needsSettlement := make([]limiter.Check, len(endpoints)), false
	for i, e := range endpoints {
		rule := rules.GetRule(e.ID, cost)
		checks[i] = limiter.Check{Endpoint: e, Caller: client, Metered: rule.needsSettlement(), InFlightCost: rule.InFlightCost}
		checks[i].Caller.Cost = rule.Cost
		if e.IsConcurrency() {
			checks[i].Caller.Cost = 1
		}
		needsSettlement = needsSettlement || rule.needsSettlement() || e.IsConcurrency()
	}
	decide := l.CheckList
	if needsSettlement {
		decide = l.Reserve
	}
	outcome, err := decide(context.Background(), checks) // redis_timeout_ms bounds the call
	if err != nil {
		return Verdict{Status: http.StatusBadRequest, detail: "the request matches too many rate limit policies"}, nil
	}
	verdict := l.NewListVerdict(checks, &outcome)
	if verdict.Allowed && client.Address != "" && client.CookieID == "" {
		verdict.setCookie = l.cookies.Issue()
	}
	if !verdict.Allowed || !needsSettlement {
		return verdict, nil
	}
	return verdict, l.StartRenewal(&outcome, rules)
}

// BuildChecks validates requests, and returns a check for each of their policies, in order. If a request
// names several policies, it takes one lease under a concurrency policy, whatever its cost.
func (l *Limiter) BuildChecks(requests []limiter.Request) ([]limiter.Check, error) {
	checks := make([]limiter.Check, 0, min(len(requests), ratelimits.MaxEndpoints))
	for i, request := range requests {
		client := request.Caller()
		endpoints, err := l.Endpoints(request.EndpointIDs...)
		if err == nil {
			err = limiter.ValidateTenant(endpoints, &client)
		}
		if err != nil && len(requests) > 1 {
			err = fmt.Errorf("checks[%d]: %w", i, err)
		}
		if err != nil {
			return nil, err
		}
		for _, e := range endpoints {
			check := limiter.Check{Endpoint: e, Caller: client}
			if len(endpoints) > 1 && e.IsConcurrency() {
				check.Caller.Cost = 1
			}
			checks = append(checks, check)
		}
		if len(checks) > ratelimits.MaxEndpoints {
			return nil, fmt.Errorf("the checks must name at most %d policies in total", ratelimits.MaxEndpoints)
		}
	}
	return checks, nil
}

// NewListVerdict returns the verdict for the outcome of checks. Its headers describe the limits of the
// tenant in the most restrictive check.
func (l *Limiter) NewListVerdict(checks []limiter.Check, outcome *limiter.Outcome) Verdict {
	tightest := &checks[outcome.Index]
	endpoints := make([]*limiter.Endpoint, 0, ratelimits.MaxEndpoints)
	for i := range checks {
		if check := &checks[i]; check.Caller.Tenant == tightest.Caller.Tenant && !slices.Contains(endpoints, check.Endpoint) {
			endpoints = append(endpoints, check.Endpoint)
		}
	}
	verdict := Verdict{Decision: outcome.Decision}
	l.completeVerdict(&verdict, endpoints, tightest.Endpoint, &tightest.Caller)
	return verdict
}
