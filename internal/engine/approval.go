package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

func formatApprovedReason(approvalID string) string { return "allowed by approval " + approvalID }

func formatDeniedReason(approvalID string) string {
	return "an approver denied it (approval " + approvalID + ")"
}

// HasApprover reports whether approver may resolve approvals.
func (e *Engine) HasApprover(approver run.Approver) bool {
	return slices.Contains(e.options.Approvers, approver)
}

// HasConsoleApprover reports whether an operator or the requester may resolve the approvals of user, which
// is empty for a tenant's own account.
func (e *Engine) HasConsoleApprover(user string) bool {
	return e.HasApprover(run.Operator) || e.allowsRequester(user)
}

func (e *Engine) allowsRequester(user string) bool { return user != "" && e.HasApprover(run.Requester) }

// findSoleApprover returns the value of [run.ApprovalRequest.OnlyApprover].
func (e *Engine) findSoleApprover() run.Approver {
	switch {
	case !e.HasApprover(run.Client) && !e.HasApprover(run.Operator):
		return run.Requester
	case !e.HasApprover(run.Client):
		return run.Operator
	case !e.HasApprover(run.Operator):
		return run.Client
	}
	return ""
}

// ResolveApproval stores the resolution and choice of a client's user for approvalID. It does nothing
// if the approval has expired, is already resolved or does not offer choice.
func (e *Engine) ResolveApproval(ctx context.Context, approvalID string, resolution run.Resolution, choice run.Choice) {
	_, err := e.store.ResolveApproval(context.WithoutCancel(ctx), approvalID, store.ApprovalResponse{Resolution: resolution, Choice: choice, By: run.Client, Actor: audit.ClientFormActor()})
	if err != nil && !errors.Is(err, run.ErrAlreadyResolved) && !errors.Is(err, run.ErrNoApproval) && !errors.Is(err, run.ErrInvalidChoice) {
		_ = e.ReportStoreFailure(err) // the approval stays open, so the call does not run
	}
}

// computeApprovalDigest returns a hash of the call and its approver role, so that a resolution is
// invalid in a process with different approvers. The hash includes the targets of the call's symbolic
// links, so that retargeting a link invalidates the approval.
func (a *authorization) computeApprovalDigest() keys.Sum {
	var digest keys.Sum
	if a.call.Digest != nil {
		digest = a.call.Digest()
	} else {
		digest = a.Digest(a.principal.Account(), a.call.Name, a.call.Arguments)
	}
	for _, path := range a.decision.LinkTargets {
		digest = a.options.Keys.Value.Sum(digest[:], []byte(path))
	}
	if a.allowsRequester(a.principal.User) {
		digest = a.options.Keys.Value.Sum(digest[:], []byte(run.Requester))
	}
	return a.options.Keys.Value.Sum(digest[:], []byte(a.findSoleApprover()))
}

// denyIfNoApprover changes ASK to DENY if the call cannot wait for an approver.
func (a *authorization) denyIfNoApprover() {
	if a.decision.Decision == policy.Ask && (a.call.NoApproval || !a.HasApprover(run.Client) && !a.HasConsoleApprover(a.principal.User)) {
		a.denyCall(audit.ByApproval, a.decision.Reason+"; no approver is available")
	}
}

// applyApproval applies the stored resolution of the call's approval, if there is one.
func (a *authorization) applyApproval(ctx context.Context) error {
	decision := &a.decision
	if decision.Decision != policy.Deny && a.call.Retry != nil && a.call.Retry.DeclinedApprovalID != "" {
		a.denyCall(audit.ByApproval, formatDeniedReason(a.call.Retry.DeclinedApprovalID))
	}
	a.denyIfNoApprover()
	switch {
	case decision.Decision == policy.Deny:
		return nil
	case decision.Decision == policy.Ask:
	case !a.mayHaveUnusedApproval():
		return nil
	case !a.wasStale:
		// Few runs have an unused approval, so skip the query: the commit verifies that none exists.
		a.admission.AssumesNoApproval = true
		return nil
	}
	id, resolution, err := a.store.FindApproval(ctx, decision.RunID, a.computeApprovalDigest())
	switch {
	case errors.Is(err, run.ErrNoApproval):
		return nil
	case resolution == run.Approved:
		decision.approved = decision.Decision == policy.Ask
		decision.Decision, decision.Reason = policy.Allow, formatApprovedReason(id)
		a.admission.ApprovalID = id
	case resolution == run.Denied && decision.Decision == policy.Ask && a.call.Retry != nil:
		a.denyCall(audit.ByApproval, formatDeniedReason(id))
	}
	return err
}

// mayHaveUnusedApproval reports whether an allowed call may have been approved before its destinations
// became trusted. The call must consume that approval, which would otherwise remain usable after the
// trust is revoked.
func (a *authorization) mayHaveUnusedApproval() bool {
	return a.decision.Decision == policy.Allow && len(a.decision.Targets)+len(a.decision.GrantIDs) > 0 &&
		a.decision.evaluatedLabels.IsTainted() && a.call.Continuation == nil
}

// commitAsk writes an ASK decision to the audit log and opens its approval. If the tenant
// has too many open approvals, it commits a denial.
func (a *authorization) commitAsk(ctx context.Context) error {
	request, err := a.buildApprovalRequest(ctx)
	if err != nil {
		return err
	}
	id, eventID, err := a.store.OpenApproval(ctx, a.finishAdmission(), a.computeApprovalDigest(), request)
	if errors.Is(err, run.ErrTooManyApprovals) {
		a.denyCall(audit.ByApproval, a.decision.Reason+"; "+err.Error())
		return a.commitDecision(ctx)
	} else if err != nil {
		return err
	}
	a.decision.EventID, a.decision.Approval = eventID, &PendingApproval{ID: id, Request: request}
	return nil
}

// buildApprovalRequest returns the details of the call that are shown to the approver.
func (a *authorization) buildApprovalRequest(ctx context.Context) (run.ApprovalRequest, error) {
	verdict := a.decision.Verdict
	request := run.ApprovalRequest{
		Tool: a.call.Audit.Name, Arguments: a.call.Audit.Arguments, Reason: verdict.Reason,
		Targets: verdict.Targets, Hint: verdict.Hint, OnlyApprover: a.findSoleApprover(), AllowsRequester: a.allowsRequester(a.principal.User),
		GrantOptions: verdict.GrantOptions,
	}
	for _, option := range request.GrantOptions {
		limitToServer(option.Covers, a.call.Server)
	}
	if !request.Arguments.Exists() {
		request.Arguments = rawjson.Object()
	}
	for _, untrusted := range verdict.UntrustedDestinations {
		request.UntrustedDestinations = append(request.UntrustedDestinations, run.UntrustedDestination(untrusted))
	}
	event, found, err := a.store.FindEvent(ctx, a.admission.Run.TaintedBy)
	if err != nil {
		return request, err
	}
	if found {
		_, tool, _ := event.Summarize()
		request.TaintedBy = &run.Taint{EventID: event.ID, Tool: tool, At: event.At}
	}
	if len(request.UntrustedDestinations) > 0 {
		request.UnmatchedTrustPaths, err = a.store.ListUnmatchedTrustPaths(ctx, a.admission.Run)
	}
	return request, err
}
