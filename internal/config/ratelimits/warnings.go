package ratelimits

import (
	"fmt"
	"maps"
	"slices"
)

// ListBurstWarnings returns a warning for each plan or tenant override that sets rate without burst, and
// inherits a burst that is less than the rate's count. It must be called before [Config.Resolve] fills in
// the inherited parameters.
func (c *Config) ListBurstWarnings() (warnings []string) {
	for _, id := range slices.Sorted(maps.Keys(c.Policies)) {
		policy := c.Policies[id]
		warnings = append(warnings, policy.listBurstWarnings("policies."+id+".plans", policy.Plans)...)
		warnings = append(warnings, policy.listBurstWarnings("policies."+id+".tenants", policy.Tenants)...)
	}
	return warnings
}

func (p *Policy) listBurstWarnings(path string, overrides map[string]Limits) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		limits := overrides[name]
		if tokens, _ := parseRate(limits.Rate); limits.Burst == 0 && p.Burst > 0 && p.Burst < tokens {
			warnings = append(warnings, fmt.Sprintf("%s.%s sets rate %q without burst, so it inherits the policy's burst of %d; set its burst",
				path, name, limits.Rate, p.Burst))
		}
	}
	return warnings
}
