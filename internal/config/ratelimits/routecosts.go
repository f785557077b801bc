package ratelimits

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

const (
	maxRouteCost  = 1_000_000_000_000_000
	maxHTTPStatus = 599
	// minTokenLimit is the smallest capacity that may be a limit on tokens although it is below max_cost.
	minTokenLimit = 1000
)

// RouteCosts is what the requests of a proxy route or a middleware cost.
type RouteCosts struct {
	Cost int64 `key:"cost"` // zero means 1; an estimate if MaxCost is set
	// MaxCost is the cost of a response that reports none. It is zero unless responses report their cost.
	MaxCost int64 `key:"max_cost"`
	// CountOn lists the statuses that keep the charge. If it is empty, all do.
	CountOn []int `key:"count_on"`
	// CostAppliesTo lists the policies that the other fields apply to. Any other policy is charged 1.
	CostAppliesTo strictdecode.Strings `key:"cost_applies_to"`

	hasEstimate bool // Cost was set before it got its default
}

// GetInFlightCost returns what a request counts as until its response reports the cost. Without an
// estimate that is MaxCost, since parallel requests could otherwise exceed a limit by a factor of MaxCost.
func (c *RouteCosts) GetInFlightCost() int64 {
	if c.hasEstimate {
		return c.Cost
	}
	return c.MaxCost
}

// RoutePolicy describes one policy of a route.
type RoutePolicy struct {
	ID            string
	Capacity      int64 // see [Policy.MaxCost]
	IsConcurrency bool
	recoveryTime  int64 // of an exhausted bucket under the base limit, in microseconds
}

// DescribeForRoute returns the description of p, which must be validated.
func (p *Policy) DescribeForRoute() RoutePolicy {
	return RoutePolicy{p.EndpointID, p.MaxCost(), p.Algorithm == Concurrency, new(p.GetBaseParams()).BuildRule().Expiry}
}

// Resolve sets the defaults of c for a route with policies, and records the validation errors on at.
func (c *RouteCosts) Resolve(at strictdecode.Value, policies []RoutePolicy) {
	c.validateValues(at)
	if appliesTo := at.At("cost_applies_to"); appliesTo.IsPresent() || len(c.CostAppliesTo) > 0 {
		c.validateCostAppliesTo(appliesTo, policies)
	} else {
		c.inferCostAppliesTo(at, policies)
	}
	for _, policy := range policies {
		if slices.Contains(c.CostAppliesTo, policy.ID) && c.Cost > max(policy.Capacity, 1) {
			at.At("cost").Errorf("exceeds the capacity of policy %q, which is %d", policy.ID, policy.Capacity)
		}
	}
}

func (c *RouteCosts) validateValues(at strictdecode.Value) {
	cost, maxCost, countOn := at.At("cost"), at.At("max_cost"), at.At("count_on")
	if isSet(cost, c.Cost) && c.Cost < 1 {
		cost.Errorf("must be at least 1; for a route with no limit, set unlimited: true")
	}
	c.Cost, c.hasEstimate = max(c.Cost, 1), c.Cost > 0
	if isSet(maxCost, c.MaxCost) {
		validateRange(maxCost, c.MaxCost, 1, maxRouteCost)
	}
	if c.MaxCost > 0 && c.Cost > c.MaxCost {
		cost.Errorf("is the estimate, so it must not exceed max_cost, which is %d", c.MaxCost)
	}
	if countOn.IsPresent() && len(c.CountOn) == 0 {
		countOn.Errorf("must be a list of HTTP statuses, such as [401]")
	}
	for i, status := range c.CountOn {
		if status < http.StatusOK || status > maxHTTPStatus {
			countOn.Index(i).Errorf("must be an HTTP status from %d to %d, not %d", http.StatusOK, maxHTTPStatus, status)
		}
	}
}

func (c *RouteCosts) validateCostAppliesTo(at strictdecode.Value, policies []RoutePolicy) {
	if len(c.CostAppliesTo) == 0 {
		at.Errorf("must name at least one of the route's policies")
	}
	for i, id := range c.CostAppliesTo {
		switch index := slices.IndexFunc(policies, func(policy RoutePolicy) bool { return policy.ID == id }); {
		case index < 0:
			locateItem(at, i).Errorf("names %q, which is not in the route's endpoint_id", id)
		case slices.Contains(c.CostAppliesTo[:i], id):
			locateItem(at, i).Errorf("is listed twice; remove the duplicate")
		case policies[index].IsConcurrency:
			locateItem(at, i).Errorf("names the concurrency policy %q, where a request always takes one lease; remove it", id)
		}
	}
}

// mayCountRequestsBeside reports whether p may be larger than other only because its period is longer, as
// with requests a month beside tokens a minute.
func (p RoutePolicy) mayCountRequestsBeside(other RoutePolicy) bool {
	return !other.IsConcurrency && other.Capacity >= minTokenLimit && other.recoveryTime < p.recoveryTime
}

// inferCostAppliesTo selects every policy that is not a concurrency limit. If responses report their
// cost and there are several, it selects the only one whose capacity admits MaxCost, if the others must be
// request limits.
func (c *RouteCosts) inferCostAppliesTo(at strictdecode.Value, policies []RoutePolicy) {
	var candidateIDs []string
	var large []RoutePolicy
	for _, policy := range policies {
		if policy.IsConcurrency {
			continue
		}
		candidateIDs = append(candidateIDs, policy.ID)
		if policy.Capacity >= c.MaxCost {
			large = append(large, policy)
		}
	}
	switch {
	case len(candidateIDs) == 0 && (c.Cost > 1 || c.MaxCost > 0 || len(c.CountOn) > 0):
		at.At("endpoint_id").Errorf("names only concurrency policies, where a request always takes one lease; remove cost, cost_from, max_cost and count_on")
	case c.MaxCost == 0 || len(candidateIDs) == 1:
		c.CostAppliesTo = candidateIDs
	case len(large) == 1 && !slices.ContainsFunc(policies, large[0].mayCountRequestsBeside):
		c.CostAppliesTo = []string{large[0].ID}
	default:
		at.At("cost_applies_to").Errorf("is required, because the response's cost could apply to any of %s; "+
			"list the policies that count it, and the others are charged 1 for each request", strings.Join(candidateIDs, ", "))
	}
}
