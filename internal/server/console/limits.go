package console

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/lookup"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

// The names of the charts that belong to no endpoint. Neither is a valid endpoint id.
const (
	toolsChart      = "Tools"
	rejectionsChart = "Refusals"
)

// gatherDecisionTotals reads the counters that /metrics exports, so that the charts add no work to a
// request.
func (h *Handler) gatherDecisionTotals() Totals {
	families, _ := h.Metrics.Gather() // the counters read here cannot fail
	totals := Totals{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			var series Series
			switch family.GetName() {
			case "sentinel_decisions_total":
				id := labels["endpoint_id"]
				series = Series{Chart: id, Outcome: classifyDecision(limiter.Reason(labels["decision_reason"]), h.GetLimitPolicies()[id].FailMode)}
			case "sentinel_tool_decisions_total":
				series = Series{Chart: toolsChart, Outcome: labels["decision"]}
			case "sentinel_limit_refusals_total":
				series = Series{Chart: rejectionsChart, Outcome: labels["limit"]}
			default:
				continue
			}
			totals[series] += int64(metric.GetCounter().GetValue())
		}
	}
	return totals
}

func classifyDecision(reason limiter.Reason, mode ratelimits.FailMode) string {
	switch {
	case reason == limiter.ReasonRateLimited, reason == limiter.ReasonEmergencyLocalLimit, reason == limiter.ReasonBlocked:
		return "denied"
	case reason == limiter.ReasonFailClosed, reason == limiter.ReasonCircuitOpen && mode == ratelimits.FailClosed:
		return "unavailable"
	}
	return "allowed"
}

func (h *Handler) getLimits(w http.ResponseWriter, r *route.Request) error {
	steps, err := route.ParseIntParam("steps", r.URL.Query().Get("steps"), 1, 1)
	if err != nil {
		return err
	}
	steps = min(steps, MaxStepsPerBar)
	charts := h.history.BuildCharts(int(steps))
	var endpoints []route.Object
	policies := h.GetLimitPolicies()
	for _, id := range slices.Sorted(maps.Keys(policies)) {
		endpoint, err := h.Limiter.Endpoint(id)
		if err != nil {
			continue // a concurrent reload has removed the policy
		}
		policy := policies[id]
		endpoints = append(endpoints, route.Object{
			"endpoint_id": id, "identity": policy.Identity, "key": cmp.Or(ratelimits.FormatKey(endpoint.Key), "tenant"),
			"algorithm": policy.Algorithm, "key_parts": lookup.ListParts(endpoint), "fail_mode": policy.FailMode, "shadow": policy.Shadow,
			"numbers": endpoint.Describe("", ""), "plans": endpoint.ListPlans(), "bars": charts[id],
		})
	}
	return route.WriteOK(w, route.Object{
		"bars": Bars, "bar_seconds": steps * int64(Step.Seconds()),
		"endpoints": endpoints, "tools": charts[toolsChart], "refusals": charts[rejectionsChart],
	})
}

// counterReadTimeout bounds all reads of the counters for one response, whatever redis_timeout_ms is.
const counterReadTimeout = 2 * time.Second

// getCounterStatus probes the counter store, and responds with the result and the breaker's state.
func (h *Handler) getCounterStatus(w http.ResponseWriter, r *route.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), counterReadTimeout)
	defer cancel()
	err := h.Limiter.ProbeStore(ctx)
	return route.WriteOK(w, route.Object{"redis": h.Limiter.IsShared(), "available": err == nil, "breaker": h.Limiter.BreakerState()})
}

// limitUsage is the current use of a resource limit. A Limit of zero means unlimited.
type limitUsage struct {
	Used  int64 `json:"used"`
	Limit int64 `json:"limit"`
}

// getUsage responds with each tenant's resource limit usage. JWTs allow any number of tenants, so the
// response to the operator contains the first maxTenants tenants, or the tenant that the query names.
func (h *Handler) getUsage(w http.ResponseWriter, r *route.Request) error {
	const maxTenants = 50
	names := []string{r.TargetTenant()}
	if r.Caller.Role.Has(route.Auditors) && r.TargetTenant() == "" {
		active, err := h.Store.ListActiveTenants(r.Context(), maxTenants+1)
		if err != nil {
			return err
		}
		names = slices.Compact(slices.Sorted(slices.Values(append(active, h.API.ListKnownTenants()...))))
	}
	counterCtx, cancel := context.WithTimeout(r.Context(), counterReadTimeout)
	defer cancel()
	var tenants []route.Object
	hasLocalCounts := false
	for _, name := range names[:min(len(names), maxTenants)] {
		owner := account.ID{Tenant: name, User: r.TargetAccount().User}
		used, err := h.Store.GetUsage(r.Context(), owner)
		if err != nil {
			return err
		}
		limits := h.GetLimits(name)
		requestCount, isFallback := h.Limiter.GetGlobalUsage(counterCtx, limiter.TenantLimit, owner.Key(), limits.RatePerMinute)
		hasLocalCounts = hasLocalCounts || isFallback
		tenants = append(tenants, route.Object{
			"tenant":      name,
			"requests":    limitUsage{requestCount, limits.RatePerMinute},
			"runs":        limitUsage{used.ActiveRuns, limits.MaxActiveRuns},
			"subscribers": limitUsage{used.Subscribers, limits.MaxSubscribers},
			"sessions":    limitUsage{used.Sessions, store.MaxSessions},
			"approvals":   limitUsage{used.Approvals, run.MaxApprovals},
		})
	}
	return route.WriteOK(w, route.Object{"tenants": tenants, "has_local_counts": hasLocalCounts, "truncated": len(names) > maxTenants})
}
