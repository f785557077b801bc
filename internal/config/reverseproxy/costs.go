package reverseproxy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// CostSource is the part of a response that reports its cost: [LLMUsage], or "header:NAME".
type CostSource string

// LLMUsage is the `usage` of an OpenAI or Anthropic response.
const LLMUsage CostSource = "llm_usage"

// HeaderName returns the canonical name of the header or trailer that s names, or "".
func (s CostSource) HeaderName() string {
	name, isHeader := strings.CutPrefix(string(s), "header:")
	if !isHeader || !httpguts.ValidHeaderFieldName(name) {
		return ""
	}
	return http.CanonicalHeaderKey(name)
}

// ListEstimateWarnings returns a warning for each route on which parallel LLM requests can exceed a token
// limit by any factor up to max_cost. c must have been validated with limits.
func (c *Config) ListEstimateWarnings(limits *ratelimits.Config) (warnings []string) {
	for _, route := range c.Routes {
		hasConcurrencyLimit := slices.ContainsFunc(route.EndpointIDs, func(id string) bool {
			return limits.Policies[id].Algorithm == ratelimits.Concurrency && !limits.Policies[id].Shadow
		})
		if route.CostFrom == LLMUsage && route.GetInFlightCost() == 1 && !hasConcurrencyLimit {
			warnings = append(warnings, fmt.Sprintf("proxy route %q charges 1 token until a response ends, so parallel requests can far exceed the limit; "+
				"remove cost, set it to a typical request's tokens, or add a concurrency policy", route.Match))
		}
	}
	return warnings
}

// resolveCosts validates the cost keys of r and sets their defaults.
func (r *Route) resolveCosts(at strictdecode.Value, limits *ratelimits.Config) {
	if r.Unlimited {
		for _, key := range []string{"cost", "cost_from", "max_cost", "count_on", "cost_applies_to"} {
			if at.At(key).IsPresent() {
				at.At(key).Errorf("does not apply to an unlimited route; remove it")
			}
		}
		return
	}
	switch costFrom, maxCost := at.At("cost_from"), at.At("max_cost"); {
	case costFrom.IsPresent() && r.CostFrom != LLMUsage && r.CostFrom.HeaderName() == "":
		costFrom.Errorf(`must be %s, or a response header as in "header:X-Cost"`, LLMUsage)
	case costFrom.IsPresent() && !maxCost.IsPresent():
		maxCost.Errorf("is required with cost_from; it is the cost of a response that reports none, or whose client disconnects first")
		return
	case maxCost.IsPresent() && !costFrom.IsPresent():
		maxCost.Errorf("applies only with cost_from; for a fixed cost, set cost")
	}
	var policies []ratelimits.RoutePolicy
	for _, id := range r.EndpointIDs {
		policy, isKnown := limits.Policies[id]
		if !isKnown {
			return // checkPolicies reports it
		}
		policies = append(policies, policy.DescribeForRoute())
	}
	if len(policies) > 0 {
		r.Resolve(at, policies)
	}
}
