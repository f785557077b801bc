package check

import (
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/pin"
)

// maxToolNameLength is the limit that model providers' APIs put on a tool's name.
const maxToolNameLength = 64

// findLongToolNames returns a warning for each tool whose name, with its server's
// prefix, exceeds maxToolNameLength.
func findLongToolNames(items []*registry.Item) (warnings []string) {
	for _, item := range items {
		if length := utf8.RuneCountInString(item.Name); item.Kind == pin.Tool && length > maxToolNameLength {
			warnings = append(warnings, fmt.Sprintf("the tool name %q has %d characters, and model providers reject more than %d; "+
				"shorten the server's prefix, or the tool's own name", item.Name, length, maxToolNameLength))
		}
	}
	return warnings
}

// findUnreachablePlans returns a warning for each policy that has plans and applies to JWT callers
// while app.plan_claim is unset. If cfg.ServiceToken is set, a policy that no proxy route uses is
// assumed to serve the check API, whose requests specify the plan.
func findUnreachablePlans(cfg *config.Config) (warnings []string) {
	if cfg.App.PlanClaim != "" {
		return nil
	}
	isJWTOnly := cfg.ServiceToken == "" && (cfg.App.AcceptsJWTs() || cfg.App.MCPAudience != "")
	for _, id := range slices.Sorted(maps.Keys(cfg.Policies)) {
		isRouted := cfg.Proxy != nil &&
			slices.ContainsFunc(cfg.Proxy.Routes, func(route reverseproxy.Route) bool { return slices.Contains(route.EndpointIDs, id) })
		if len(cfg.Policies[id].Plans) > 0 && cfg.Policies[id].Identity == ratelimits.TenantJWT && (isRouted || isJWTOnly) {
			warnings = append(warnings, fmt.Sprintf("policies.%s has plans, but app.plan_claim is not set, so every JWT gets the base limit", id))
		}
	}
	return warnings
}
