package engine

import (
	"context"

	"go.opentelemetry.io/otel/attribute"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/telemetry"
)

// Authorize evaluates call in principal's run, and commits the decision to the audit log. An error
// means that no decision was committed and that the call must not run. The error text is safe to show
// to the agent.
func (e *Engine) Authorize(ctx context.Context, principal authn.Principal, call *Call) (*Decision, error) {
	if !telemetry.IsEnabled() {
		return e.authorizeCall(ctx, principal, call)
	}
	spanContext, span := telemetry.StartInternalSpan(ctx, "sentinel.authorize")
	defer span.End()
	decision, err := e.authorizeCall(spanContext, principal, call)
	if err != nil {
		telemetry.SetErrorType(span, "no_decision")
		return nil, err
	}
	span.SetAttributes(
		attribute.String("sentinel.decision", string(decision.Decision)), attribute.Bool("sentinel.observed", decision.isObserved),
		attribute.String("sentinel.run.id", decision.RunID), attribute.Bool("sentinel.run.tainted", decision.evaluatedLabels.IsTainted()),
		attribute.String("sentinel.tenant", principal.Tenant),
	)
	if decision.Rule != "" {
		span.SetAttributes(attribute.String("sentinel.rule.id", decision.Rule))
	}
	if decision.Approval != nil {
		span.SetAttributes(attribute.String("sentinel.approval.id", decision.Approval.ID))
	}
	if !decision.IsTainted() {
		telemetry.RecordUntaintedTrace(ctx, decision.RunID)
	}
	return decision, nil
}

// IsTainted reports whether the decision's run is tainted, or was evaluated as tainted.
func (d *Decision) IsTainted() bool { return (d.evaluatedLabels | d.run.Snapshot().Labels).IsTainted() }
