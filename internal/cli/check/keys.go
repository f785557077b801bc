package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
)

// findUnboundedKeys returns a warning for each route on which every enforced policy has a key that a
// client can invent, so that no policy bounds the client. A policy that no proxy route uses gets a
// warning unless it may serve only the check API, or another policy could bound it in forward auth.
func findUnboundedKeys(cfg *config.Config) (warnings []string) {
	routedIDs := map[string]bool{}
	if cfg.Proxy != nil {
		for _, route := range cfg.Proxy.Routes {
			for _, id := range route.EndpointIDs {
				routedIDs[id] = true
				if warning := describeUnboundedKey(cfg, id, route.EndpointIDs); warning != "" {
					warnings = append(warnings, fmt.Sprintf("proxy route %q: %s", route.Match, warning))
				}
			}
		}
	}
	allIDs := slices.Sorted(maps.Keys(cfg.Policies))
	for _, id := range allIDs {
		if warning := describeUnboundedKey(cfg, id, allIDs); warning != "" && !routedIDs[id] && cfg.ServiceToken == "" {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// describeUnboundedKey returns a warning if a client can invent a value of the key of policy id, and no
// enforced policy in companionIDs bounds that client. It returns "" otherwise.
func describeUnboundedKey(cfg *config.Config, id string, companionIDs []string) string {
	parts := listClientChosenParts(cfg.Policies[id])
	isBounded := slices.ContainsFunc(companionIDs, func(companionID string) bool {
		companion := cfg.Policies[companionID]
		return !companion.Shadow && len(listClientChosenParts(companion)) == 0
	})
	if len(parts) == 0 || isBounded {
		return ""
	}
	return fmt.Sprintf("a caller gets a fresh bucket of policies.%s for each value of %s that it invents, and no other policy bounds it; "+
		"add a policy whose key is tenant, address or global", id, ratelimits.FormatKey(parts))
}

func listClientChosenParts(policy ratelimits.Policy) []ratelimits.KeyPart {
	return slices.DeleteFunc(policy.ListKeyParts(), func(part ratelimits.KeyPart) bool { return !part.IsClientChosen() })
}
