package app

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
)

// logForwardAuthGaps names the policies that need a settlement, which forward auth cannot make. It warns if
// no front end that can settle is configured.
func logForwardAuthGaps(log *slog.Logger, cfg *config.Config) {
	endpointIDs := map[string]bool{}
	for id, policy := range cfg.Policies {
		if policy.Algorithm == ratelimits.Concurrency {
			endpointIDs[id] = true
		}
	}
	level := slog.LevelInfo
	if cfg.Proxy != nil {
		for _, route := range cfg.Proxy.Routes {
			if route.CostFrom != "" || len(route.CountOn) > 0 {
				for _, id := range route.CostAppliesTo {
					endpointIDs[id] = true
				}
			}
		}
	} else if cfg.ServiceToken == "" {
		level = slog.LevelWarn
	}
	if len(endpointIDs) > 0 {
		log.Log(context.Background(), level, "forward auth cannot settle these policies, because it does not see responses: it holds each "+
			"concurrency lease until lease_seconds elapse, charges max_cost if all of a policy's routes have cost_from, and applies no count_on; "+
			"use the reverse proxy or the check API",
			"endpoint_ids", slices.Sorted(maps.Keys(endpointIDs)))
	}
}
