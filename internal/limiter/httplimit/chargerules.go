package httplimit

import (
	"slices"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
)

// ChargeRule is how a request is charged and settled under one policy. Its fields are those of
// [ratelimits.RouteCosts].
type ChargeRule struct {
	Cost, MaxCost, InFlightCost int64
	CountOn                     []int
}

// ChargeRules has a rule for each policy of a route, by endpoint id. It is nil if all of them are charged
// one fixed cost.
type ChargeRules map[string]ChargeRule

// NewChargeRules returns the rules of a route with endpoints, whose costs have been resolved.
func NewChargeRules(endpoints []*limiter.Endpoint, costs ratelimits.RouteCosts) ChargeRules {
	if costs.MaxCost == 0 && len(costs.CountOn) == 0 && (costs.Cost <= 1 || len(costs.CostAppliesTo) == len(endpoints)) {
		return nil
	}
	rules := make(ChargeRules, len(endpoints))
	for _, e := range endpoints {
		rules[e.ID] = ChargeRule{Cost: 1}
	}
	for _, id := range costs.CostAppliesTo {
		rules[id] = ChargeRule{costs.Cost, costs.MaxCost, costs.GetInFlightCost(), slices.Clone(costs.CountOn)}
	}
	return rules
}

// GetRule returns the rule of endpointID, or a rule that charges fixedCost if rules is nil.
func (rules ChargeRules) GetRule(endpointID string, fixedCost int64) ChargeRule {
	if rules == nil {
		return ChargeRule{Cost: fixedCost}
	}
	return rules[endpointID]
}

// MergeRule returns the rule for a request that either rule or other could apply to.
func (rule ChargeRule) MergeRule(other ChargeRule) ChargeRule {
	merged := ChargeRule{Cost: max(rule.Cost, other.Cost), MaxCost: max(rule.MaxCost, other.MaxCost), InFlightCost: max(rule.InFlightCost, other.InFlightCost)}
	if merged.MaxCost > 0 {
		merged.MaxCost = max(merged.MaxCost, merged.Cost)
	}
	if len(rule.CountOn) > 0 && len(other.CountOn) > 0 {
		merged.CountOn = slices.Concat(rule.CountOn, other.CountOn)
	}
	return merged
}

func (rule ChargeRule) needsSettlement() bool { return rule.MaxCost > 0 || len(rule.CountOn) > 0 }

// CostBasis says how [Usage.Cost] determines the cost under a rule that has a MaxCost.
type CostBasis uint8

// The values of [CostBasis].
const (
	CostEstimated CostBasis = iota // the estimate stays charged
	CostReported                   // Cost is the cost
	CostMissing                    // Cost is a lower bound, and MaxCost applies unless the request has failed
)

// Usage is what is known about a request when it ends. The zero value keeps every charge.
type Usage struct {
	Status    int  // zero if the response's status is unknown
	HasFailed bool // the response is an error or a redirect
	Cost      int64
	Basis     CostBasis
}

// computeCost returns the final cost of a request under rule.
func (rule ChargeRule) computeCost(usage Usage) int64 {
	switch {
	case usage.Status != 0 && len(rule.CountOn) > 0 && !slices.Contains(rule.CountOn, usage.Status):
		return 0
	case rule.MaxCost == 0 || usage.Basis == CostEstimated:
		return rule.Cost
	case usage.Basis == CostMissing && !usage.HasFailed:
		return max(usage.Cost, rule.MaxCost)
	}
	return usage.Cost
}
