package ratelimits

import (
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

func TestInferredCostPolicies(t *testing.T) {
	for name, test := range map[string]struct {
		policies []Policy
		expected string // empty if cost_applies_to is required
	}{
		"requests and tokens a minute":         {[]Policy{{EndpointID: "requests", Rate: "6000/min"}, {EndpointID: "tokens", Rate: "90000/min"}}, "tokens"},
		"requests a minute and tokens a month": {[]Policy{{EndpointID: "requests", Rate: "60/min"}, {EndpointID: "tokens", Algorithm: Quota, Limit: 1e6, Period: "month"}}, "tokens"},
		"tokens a minute and requests a month": {[]Policy{{EndpointID: "tokens", Rate: "2000/min"}, {EndpointID: "requests", Algorithm: Quota, Limit: 1e6, Period: "month"}}, ""},
	} {
		var policies []RoutePolicy
		for _, policy := range test.policies {
			policies = append(policies, policy.DescribeForRoute())
		}
		costs, problems := RouteCosts{MaxCost: 8000}, strictdecode.NewEmptyDocument()
		costs.Resolve(problems, policies)
		if actual := strings.Join(costs.CostAppliesTo, ","); actual != test.expected || (problems.Err() != nil) != (test.expected == "") {
			t.Errorf("%s: CostAppliesTo = %q, error = %v; expected %q", name, actual, problems.Err(), test.expected)
		}
	}
}
