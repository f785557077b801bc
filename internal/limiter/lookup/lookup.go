// Package lookup predicts the result of a caller's next request under every rate limit policy and on
// every route of the reverse proxy. It charges nothing.
package lookup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
)

type reportBuilder struct {
	limiter *limiter.Limiter
	caller  Caller
	report  Report
}

// BuildReport returns the predictions for the routes and policies that a value of caller applies to. An
// error wraps [limiter.ErrStore], or else describes an invalid value.
func BuildReport(ctx context.Context, limits *limiter.Limiter, routes []reverseproxy.Route, caller Caller) (Report, error) {
	if _, isValid := authn.ParseAddress(caller.Values[AddressPart]); caller.hasPart(AddressPart) && !isValid {
		return Report{}, fmt.Errorf("%q is not an IP address", caller.Values[AddressPart])
	}
	b := reportBuilder{limits, caller, Report{IsRecorded: len(caller.APIKeyPlans) > 0}}
	for _, route := range routes {
		endpoints, err := limits.Endpoints(route.EndpointIDs...)
		if err != nil {
			endpoints = nil // the route is unlimited, or a concurrent reload has removed its policy
		}
		if !slices.ContainsFunc(endpoints, caller.isSubjectTo) && !b.isAddressDenied(route, endpoints) {
			continue
		}
		if err := b.addPredictions(ctx, route, endpoints); err != nil {
			return Report{}, err
		}
	}
	for _, e := range limits.ListEndpoints() {
		if !caller.isSubjectTo(e) && len(ListParts(e)) > 0 {
			continue
		}
		if err := b.addPredictions(ctx, reverseproxy.Route{}, []*limiter.Endpoint{e}); err != nil {
			return Report{}, err
		}
	}
	return b.report, nil
}

// addPredictions adds a prediction for each possible plan, or only one if the plan has no effect. route
// is the zero value for a single policy.
func (b *reportBuilder) addPredictions(ctx context.Context, route reverseproxy.Route, endpoints []*limiter.Endpoint) error {
	plans := b.caller.listPlans(endpoints)
	if len(plans) > 1 && !slices.ContainsFunc(endpoints, b.hasPlanLimits) {
		plans = []string{""}
	}
	for _, plan := range plans {
		prediction, err := b.predictRequest(ctx, route, endpoints, plan)
		if err == nil && route.Match == "" {
			prediction.Buckets, err = b.readBuckets(ctx, endpoints[0], plan)
		}
		if err != nil {
			return err
		}
		prediction.DependsOnPlan = len(plans) > 1
		b.report.Predictions = append(b.report.Predictions, prediction)
	}
	return nil
}

// hasPlanLimits reports whether the plan selects the caller's limit under e.
func (b *reportBuilder) hasPlanLimits(e *limiter.Endpoint) bool {
	return len(e.ListPlans()) > 0 && slices.ContainsFunc(b.caller.listSubjects(e, ""), func(subject limiter.Subject) bool {
		return !e.HasTenantEntry(subject.GetKeyText())
	})
}

func (b *reportBuilder) isAddressDenied(route reverseproxy.Route, endpoints []*limiter.Endpoint) bool {
	address, isKnown := b.caller.Values[AddressPart]
	routeFilter := authn.NewAddressFilter(route.AllowAddresses, route.DenyAddresses)
	return isKnown && (!routeFilter.Allows(address) ||
		slices.ContainsFunc(endpoints, func(e *limiter.Endpoint) bool { return !e.Shadow && !e.Addresses.Allows(address) }))
}

func (b *reportBuilder) predictRequest(ctx context.Context, route reverseproxy.Route, endpoints []*limiter.Endpoint, plan string) (Prediction, error) {
	prediction := Prediction{Route: route.Match, Cost: cmp.Or(route.Cost, 1), Plan: plan, Outcome: Allowed, MissingParts: b.caller.listMissingParts(endpoints)}
	if route.Match == "" {
		prediction.EndpointID = endpoints[0].ID
	}
	checks, err := b.buildChecks(route, endpoints, plan)
	switch {
	case err != nil:
		return prediction, err
	case b.isAddressDenied(route, endpoints):
		prediction.Outcome, b.report.IsRecorded = AddressDenied, true
	case b.caller.HasInvalidAPIKey && slices.ContainsFunc(endpoints, needsAPIKey):
		prediction.Outcome = InvalidAPIKey
	case len(checks) > 0:
		result, err := b.limiter.PeekList(ctx, checks)
		if err != nil {
			return prediction, err
		}
		decision := result.Decision
		prediction.EndpointID, prediction.IsShadowed = checks[result.Index].Endpoint.ID, decision.Shadowed
		if !decision.Allowed && decision.Reason == limiter.ReasonBlocked {
			prediction.Outcome = Blocked
		} else if !decision.Allowed {
			prediction.Outcome, prediction.RetryAfterMS = Limited, decision.RetryAfter.Milliseconds()
		}
	}
	return prediction, nil
}

// buildChecks returns a check, at the cost of route, for each of endpoints under which the caller has a
// known bucket.
func (b *reportBuilder) buildChecks(route reverseproxy.Route, endpoints []*limiter.Endpoint, plan string) (checks []limiter.Check, err error) {
	rules := httplimit.NewChargeRules(endpoints, route.RouteCosts)
	for _, e := range endpoints {
		subjects := b.caller.listSubjects(e, plan)
		if len(subjects) == 0 {
			continue
		}
		check := limiter.Check{Endpoint: e, Caller: limiter.Caller{Cost: 1}}
		for _, subject := range subjects {
			client, err := b.limiter.ResolveCaller(e.ID, subject)
			if err != nil {
				return nil, err
			}
			check.Caller.Claims = client.Claims
			check.Caller.Address, check.Caller.CookieID = cmp.Or(client.Address, check.Caller.Address), cmp.Or(client.CookieID, check.Caller.CookieID)
		}
		if !e.IsConcurrency() {
			check.Caller.Cost = rules.GetRule(e.ID, cmp.Or(route.Cost, 1)).Cost
		}
		checks = append(checks, check)
	}
	return checks, nil
}

func (b *reportBuilder) readBuckets(ctx context.Context, e *limiter.Endpoint, plan string) (buckets []Bucket, err error) {
	for _, subject := range b.caller.listSubjects(e, plan) {
		state, err := b.limiter.Peek(ctx, e.ID, subject)
		if err != nil {
			return nil, err
		}
		keyText := subject.GetKeyText()
		bucket := Bucket{
			Subject: Subject(subject), Rule: e.Describe(keyText, subject.Plan), IsOverride: e.HasOverride(keyText), IsGlobal: len(ListParts(e)) == 0,
			Used: state.Limit - state.Remaining, Limit: state.Limit, ResetMS: state.Reset.Milliseconds(),
		}
		if !bucket.IsGlobal && (bucket.Used > 0 || e.HasTenantEntry(keyText)) {
			b.report.IsRecorded = true
		}
		buckets = append(buckets, bucket)
	}
	return buckets, nil
}
