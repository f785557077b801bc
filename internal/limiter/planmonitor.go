package limiter

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
)

const (
	// maxLoggedPlans bounds the memory and log lines spent on distinct unknown plans.
	maxLoggedPlans     = 1000
	maxLoggedPlanBytes = 64
)

// planMonitor reports requests that get a policy's base limit because no policy
// defines their plan.
type planMonitor struct {
	knownPlans map[string]bool
	counters   map[string]prometheus.Counter // by endpoint id, for the policies with plans
	log        *slog.Logger

	loggedPlans     sync.Map
	loggedPlanCount atomic.Int64
}

func newPlanMonitor(cfg *ratelimits.Config, metrics *metrics, log *slog.Logger) *planMonitor {
	m := &planMonitor{knownPlans: cfg.CollectPlans(), counters: map[string]prometheus.Counter{}, log: log}
	for id, policy := range cfg.Policies {
		if len(policy.Plans) > 0 {
			m.counters[id] = metrics.unknownPlans.WithLabelValues(id)
		}
	}
	return m
}

// warnIfUnselectable logs a warning if cfg has plans and no plan_claim. That is not an
// error, because [Limiter.Check] takes the plan as an argument.
func (m *planMonitor) warnIfUnselectable(cfg *ratelimits.Config) {
	for id, policy := range cfg.Policies {
		if len(policy.Plans) > 0 && policy.Identity == ratelimits.TenantJWT && cfg.App.PlanClaim == "" {
			m.log.Warn("a policy has plans, but no JWT can select one until app.plan_claim names the claim", "endpoint_id", id)
			return
		}
	}
}

// observeRequest counts a request whose plan is unknown, and logs each such plan once.
func (m *planMonitor) observeRequest(endpoints []*Endpoint, claims authn.Claims) {
	if claims.Plan == "" || m.knownPlans[claims.Plan] {
		return
	}
	for _, e := range endpoints {
		if counter := m.counters[e.ID]; counter != nil && e.byTenant[claims.Tenant] == nil {
			counter.Inc()
			m.logOnce(e.ID, claims.Plan[:min(len(claims.Plan), maxLoggedPlanBytes)])
		}
	}
}

func (m *planMonitor) logOnce(endpointID, plan string) {
	if _, isLogged := m.loggedPlans.Load(plan); isLogged || m.loggedPlanCount.Load() >= maxLoggedPlans {
		return
	}
	if _, isLogged := m.loggedPlans.LoadOrStore(plan, true); isLogged {
		return
	}
	m.loggedPlanCount.Add(1)
	m.log.Warn("no policy defines this plan, so the base limit applies; plan names are case-sensitive",
		"plan", plan, "endpoint_id", endpointID, "known_plans", fmt.Sprint(slices.Sorted(maps.Keys(m.knownPlans))))
}
