package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// metrics contains the engine's collectors. No label value comes from a caller, so the number of
// series is bounded.
type metrics struct {
	decisions     *prometheus.CounterVec
	calls         *prometheus.HistogramVec
	storeFailures prometheus.Counter
	observedCalls prometheus.Counter
	failureLog    *rate.Sometimes
}

func newMetrics(registerer prometheus.Registerer) metrics {
	factory := promauto.With(registerer)
	return metrics{
		decisions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "sentinel_tool_decisions_total", Help: "Calls that were allowed, needed approval or were denied.",
		}, []string{"decision"}),
		calls: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sentinel_tool_call_seconds", Help: "Duration of the calls that were forwarded to tool servers.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"server", "outcome"}),
		storeFailures: factory.NewCounter(prometheus.CounterOpts{
			Name: "sentinel_store_failures_total", Help: "Reads and writes of the store that failed.",
		}),
		observedCalls: factory.NewCounter(prometheus.CounterOpts{
			Name: "sentinel_observed_calls_total", Help: "Calls that observe mode allowed, and that would have needed approval.",
		}),
		failureLog: &rate.Sometimes{Interval: 10 * time.Second},
	}
}

func (m metrics) observeCall(server string, outcome audit.Outcome, duration time.Duration) {
	m.calls.WithLabelValues(server, string(outcome)).Observe(duration.Seconds())
}

// logDecision counts and logs a committed decision.
func (e *Engine) logDecision(decision *Decision) {
	e.metrics.decisions.WithLabelValues(string(decision.Decision)).Inc()
	switch decision.Decision {
	case policy.Allow:
		if decision.isObserved {
			e.metrics.observedCalls.Inc()
		}
		e.writeLogLine(slog.LevelInfo, "ALLOW", decision)
	case policy.Ask:
		e.writeLogLine(slog.LevelWarn, "ASK", decision, slog.String("approval", decision.Approval.ID), slog.String("reason", decision.Reason))
	case policy.Deny:
		e.writeLogLine(slog.LevelWarn, "BLOCK", decision, slog.String("reason", decision.Reason))
	}
}

// logUnapproved logs a call that waited for approval and did not run. The call counts as a denial only
// if an approver denied it: an unresolved approval is already counted as ASK.
func (e *Engine) logUnapproved(decision *Decision, resolution run.Resolution, reason string) {
	if resolution == run.Denied {
		e.metrics.decisions.WithLabelValues(string(policy.Deny)).Inc()
	}
	e.writeLogLine(slog.LevelWarn, "BLOCK", decision, slog.String("reason", reason))
}

// writeLogLine logs a decision without the call's arguments.
func (e *Engine) writeLogLine(level slog.Level, message string, decision *Decision, attributes ...slog.Attr) {
	ctx, handler := context.Background(), e.logger.Handler()
	if !handler.Enabled(ctx, level) {
		return
	}
	const maxLoggedNameBytes = 200
	line := slog.NewRecord(time.Now(), level, message, 0) // a Logger would walk the stack to find its caller
	line.AddAttrs(slog.String("tool", audit.Truncate(decision.auditName, maxLoggedNameBytes)), slog.String("rule", decision.Rule),
		slog.String("tenant", decision.tenant), slog.String("run", decision.RunID))
	line.AddAttrs(attributes...)
	_ = handler.Handle(ctx, line) // a failure to log cannot be logged
}
