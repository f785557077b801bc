package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/telemetry"
)

// maxEvaluations bounds the retries after a concurrent change to the run, its policy
// or its approvals. A run can gain only five labels, so normal use stays far below it.
const maxEvaluations = 50

// ErrTooManyRetries means that every evaluation of a call was invalidated before its commit.
var ErrTooManyRetries = errors.New("its run changed during each evaluation; try again")

// authorizeCall is [Engine.Authorize] without its span.
func (e *Engine) authorizeCall(ctx context.Context, principal authn.Principal, call *Call) (*Decision, error) {
	if call.Detached != nil && principal.RunID == "" {
		return nil, errors.New("a detached call needs the id of a task or conversation run")
	}
	a := e.newAuthorization(principal, call)
	err := e.retryWhileStale(ctx, principal, call.Session, func(activeRun *ActiveRun, wasStale bool) error {
		a.decision.run, a.wasStale = activeRun, wasStale
		return a.decideCall(ctx)
	})
	if err == nil && a.decision.Decision == policy.Allow && call.Detached == nil {
		a.decision.run.callCount.Add(1)
	} else {
		a.decision.releaseLocks(false)
	}
	if err != nil {
		return nil, err
	}
	e.logDecision(&a.decision)
	return &a.decision, nil
}

// authorization is the state of one call to [Engine.Authorize].
type authorization struct {
	*Engine
	principal authn.Principal
	call      *Call

	source    *activePolicy // the policy of the latest evaluation, before binding
	decision  Decision
	admission store.Admission // the decision's audit event and its preconditions
	wasStale  bool            // an earlier evaluation failed its preconditions
}

func (e *Engine) newAuthorization(principal authn.Principal, call *Call) *authorization {
	return &authorization{Engine: e, principal: principal, call: call, decision: Decision{
		tenant: principal.Tenant, auditName: call.Audit.Name, charged: call.Continuation != nil || call.Retry != nil && call.Retry.Charged,
	}}
}

// retryWhileStale calls decide with the cached state of principal's run. The transaction that commits
// a decision rejects it if that state is stale, and decide is then called again.
func (e *Engine) retryWhileStale(ctx context.Context, principal authn.Principal, session string, decide func(activeRun *ActiveRun, wasStale bool) error) error {
	for attempt := range maxEvaluations {
		activeRun, err := e.FindRun(ctx, principal, session)
		if err != nil {
			return err
		}
		if err := decide(activeRun, attempt > 0); !errors.Is(err, store.ErrStale) {
			return err
		}
		if err := errors.Join(e.runs.refresh(ctx, activeRun), e.policies.reload(ctx, principal.Tenant)); err != nil {
			return e.ReportStoreFailure(err)
		}
	}
	return ErrTooManyRetries
}

// maskStoreError returns err if it is nil or one of expected, and otherwise reports a store failure.
func (e *Engine) maskStoreError(err error, expected ...error) error {
	if err == nil || slices.ContainsFunc(expected, func(target error) bool { return errors.Is(err, target) }) {
		return err
	}
	return e.ReportStoreFailure(err)
}

// decideCall acquires the call's locks, evaluates it once, and commits the decision.
func (a *authorization) decideCall(ctx context.Context) error {
	a.source = a.policies.get(a.principal.Tenant)
	activePolicy := a.BindPolicy(a.principal.Tenant, a.call.Catalogue).Policy
	if err := a.acquirePageLease(ctx, activePolicy); err != nil {
		return err
	}
	if err := a.lockPaths(ctx, activePolicy); err != nil {
		return err
	}
	if a.policies.get(a.principal.Tenant) != a.source { // replaced during the wait for a lock
		return store.ErrStale
	}
	return a.maskStoreError(a.evaluateAndCommit(ctx, activePolicy), store.ErrStale)
}

// evaluateAndCommit runs the stages of one evaluation in order. It returns only store errors.
func (a *authorization) evaluateAndCommit(ctx context.Context, activePolicy *policy.Policy) error {
	if err := a.evaluatePolicy(ctx, activePolicy); err != nil {
		return err
	}
	if err := a.applyApproval(ctx); err != nil {
		return err
	}
	if a.decision.Decision == policy.Ask {
		return a.commitAsk(ctx)
	}
	a.chargeRateLimit(ctx)
	return a.commitDecision(ctx)
}

// lockPaths acquires the path lock if the call writes to a path and does not hold it yet.
func (a *authorization) lockPaths(ctx context.Context, activePolicy *policy.Policy) (err error) {
	if a.decision.unlockPaths == nil && a.call.BlockReason == "" && hasPathTarget(activePolicy, a.call.Call) {
		a.decision.unlockPaths, err = a.pathLocks.lock(ctx, a.principal.Account(), a.call.RemoteFilesystem)
	}
	return err
}

// evaluatePolicy denies the call if [Call.BlockReason] is set, and otherwise sets the verdict of
// activePolicy.
func (a *authorization) evaluatePolicy(ctx context.Context, activePolicy *policy.Policy) error {
	call, decision := a.call, &a.decision
	snapshot := decision.run.Snapshot()
	labels, err := a.includePendingLabels(ctx, snapshot)
	if err != nil {
		return err
	}
	decision.RunID, decision.evaluatedLabels, decision.approved = snapshot.ID, labels, false
	a.admission = store.Admission{Run: snapshot, AssumesNoPendingResult: !labels.IsTainted(), Decided: audit.Decided{
		Tool:          audit.Text(call.Audit.Name),
		Traceparent:   telemetry.FormatTraceparent(ctx),
		PolicyVersion: activePolicy.Version(), Labels: labels.Names(), Tainted: labels.IsTainted(),
	}}
	if call.BlockReason != "" {
		decision.Verdict = policy.Verdict{}
		a.redactArguments()
		a.denyCall(audit.ByCatalogue, call.BlockReason)
		return nil
	}
	if call.Continuation != nil {
		decision.evaluatedLabels, decision.approved = call.Continuation.Labels, call.Continuation.Approved
	}
	lookup := &runLookup{ctx: ctx, store: a.store, run: snapshot, server: call.Server, continuation: call.Continuation, trustsReports: a.isolatesReports(call.Detached)}
	state := policy.State{
		Labels: decision.evaluatedLabels, Disk: a.Disk(), IsTrusted: lookup.isTrusted, Grants: lookup,
		Caller: a.DescribeCaller(a.principal), OpenPage: decision.pageLease.getOrigin(snapshot.ID),
	}
	decision.Verdict = activePolicy.Evaluate(call.Call, state)
	a.applyObserveMode(activePolicy, state)
	a.redactArguments()
	if decision.Decision == policy.Ask {
		decision.isDeniedByNewPolicy = a.newDenialCheck(state)
	}
	switch {
	case call.Retry != nil && call.Retry.RunID != snapshot.ID, call.Continuation != nil && call.Continuation.RunID != snapshot.ID:
		a.denyCall(audit.ByAuthorization, "the run in which it began has ended")
	case decision.Decision == policy.Deny:
		a.denyCall(audit.ByAuthorization, decision.Reason)
	case call.Continuation != nil:
		a.applyContinuation(activePolicy)
	}
	return lookup.err
}

// newDenialCheck returns a function that reports whether the tenant's policy has been replaced since its
// previous call, by one that denies the call in state.
func (a *authorization) newDenialCheck(state policy.State) func() bool {
	return func() bool {
		current := a.policies.get(a.principal.Tenant)
		if current == a.source {
			return false
		}
		a.source = current
		return a.BindPolicy(a.principal.Tenant, a.call.Catalogue).Policy.Evaluate(a.call.Call, state).Decision == policy.Deny
	}
}

// redactArguments sets the arguments of the decision's event, as the verdict's policy entry requires.
func (a *authorization) redactArguments() {
	event, fields := &a.admission.Decided, a.call.Audit
	event.SetClearArguments(fields.Arguments, a.decision.AuditArguments())
	event.Arguments = a.redactor.Reserve(len(event.ArgumentValues)).RedactArguments(fields.Arguments, fields.DeclaredArguments)
}

// applyContinuation allows a later round trip if the first was approved or the policy still allows the
// call.
func (a *authorization) applyContinuation(activePolicy *policy.Policy) {
	decision := &a.decision
	switch {
	case decision.approved && !slices.Equal(decision.LinkTargets, a.call.Continuation.LinkTargets):
		a.denyCall(audit.ByApproval, "a symbolic link in its paths has changed since it was approved; make the call again")
		return
	case decision.approved:
		decision.Decision, decision.Reason = policy.Allow, "continues a call that was approved"
	case decision.Decision == policy.Allow:
		decision.Reason = "continues a call that was allowed"
	default:
		return
	}
	// A read that would also be allowed as a new call gains no permission from its continuation, so its
	// nonce is not consumed and the client may repeat the read.
	isRepeatable := decision.Effect == policy.Read && decision.RateLimit == "" &&
		activePolicy.Evaluate(a.call.Call, policy.State{Labels: a.admission.Run.Labels, Caller: a.DescribeCaller(a.principal)}).Decision == policy.Allow
	if !isRepeatable {
		a.admission.Nonce = a.call.Continuation.Nonce
	}
}

// chargeRateLimit charges an allowed call to its tool's rate limit, at most once.
func (a *authorization) chargeRateLimit(ctx context.Context) {
	decision := &a.decision
	if decision.Decision != policy.Allow || decision.RateLimit == "" || decision.charged {
		return
	}
	if err := a.options.Limiter.Charge(ctx, decision.RateLimit, a.principal); err != nil {
		decision.Rule = decision.RateLimit
		a.denyCall(audit.ByRateLimit, err.Error())
		return
	}
	decision.charged = true
}

// denyCall changes the decision to DENY, which consumes no approval or nonce.
func (a *authorization) denyCall(stage audit.Blocker, reason string) {
	a.decision.Decision, a.decision.Reason = policy.Deny, reason
	a.admission.Blocked = a.decision.newBlockedEvent(stage, reason)
	a.admission.ApprovalID, a.admission.Nonce = "", store.Nonce{}
}

func (d *Decision) newBlockedEvent(stage audit.Blocker, reason string) *audit.Blocked {
	return &audit.Blocked{Tool: audit.Text(d.auditName), By: stage, RuleID: audit.Text(d.Rule), Reason: audit.Text(reason)}
}

// finishAdmission copies the current verdict into the admission, and returns the admission.
func (a *authorization) finishAdmission() *store.Admission {
	event := &a.admission.Decided
	event.Decision, event.RuleID = string(a.decision.Decision), audit.Text(a.decision.Rule)
	event.Reason, event.ApprovalID = audit.Text(a.decision.Reason), a.admission.ApprovalID
	if a.call.Retry != nil {
		event.AwaitedApprovalID = a.call.Retry.ApprovalID
	}
	event.IsObserved = a.decision.isObserved && a.decision.Decision == policy.Allow
	event.GrantIDs, a.admission.ActionID, a.admission.NewActions = nil, "", nil
	if a.decision.Decision == policy.Allow {
		event.GrantIDs = a.decision.GrantIDs
		if a.call.Continuation == nil { // only the first round trip consumes a use of the declared action
			a.admission.ActionID = a.decision.ActionID
		}
	}
	if a.decision.grantsPlan() {
		a.admission.NewActions = a.decision.Plan.Actions
	}
	a.admission.Sync = a.decision.Decision == policy.Allow && a.decision.Effect != policy.Read
	a.detachDecision()
	return &a.admission
}

// commitDecision writes an ALLOW or DENY decision to the audit log.
func (a *authorization) commitDecision(ctx context.Context) (err error) {
	a.decision.EventID, err = a.store.CommitDecision(ctx, a.finishAdmission())
	switch {
	case errors.Is(err, store.ErrNonceUsed):
		a.denyCall(audit.ByAuthorization, "its requestState has been used already")
	case errors.Is(err, run.ErrTooManyActions):
		a.denyCall(audit.ByAuthorization, err.Error())
	default:
		return err
	}
	return a.commitDecision(ctx)
}
