package engine

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sentinel/sentinel/internal/engine/policy"
)

// applyObserveMode allows the call if activePolicy is in observe mode and only taint makes it need approval.
func (a *authorization) applyObserveMode(activePolicy *policy.Policy, state policy.State) {
	decision := &a.decision
	decision.isObserved = false
	if decision.approved {
		return
	}
	verdict, observation := activePolicy.Observe(a.call.Call, state, decision.Verdict)
	if observation == nil {
		return
	}
	decision.Verdict, decision.isObserved = verdict, true
	if a.call.Continuation == nil { // the report counts a call once
		observation.Tool = a.call.Audit.Name
		a.admission.Observation = observation
	}
}

// IsObserving reports whether the active policy of tenant is in observe mode. If tenant is empty, it
// reports whether any active policy is.
func (e *Engine) IsObserving(tenant string) bool {
	tenants := []string{tenant}
	if tenant == "" {
		tenants = append(tenants, e.PolicyTenants()...)
	}
	return slices.ContainsFunc(tenants, func(name string) bool { return e.BindPolicy(name, nil).Policy.IsObserving() })
}

func (e *Engine) registerObserveGauge(registerer prometheus.Registerer) {
	options := prometheus.GaugeOpts{Name: "sentinel_observe_mode", Help: "1 if an active policy has mode: observe, and otherwise 0."}
	promauto.With(registerer).NewGaugeFunc(options, func() float64 {
		if e.IsObserving("") {
			return 1
		}
		return 0
	})
}
