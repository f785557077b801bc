package engine

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/store"
)

// keepAliveInterval is the time between calls to [Waiter.KeepAlive].
const keepAliveInterval = 5 * time.Second

// Waiter contains the callbacks that a front end provides for a waiting call. Each may be nil.
type Waiter struct {
	// PromptClient blocks while the client's user is shown the approval, until the response has been
	// passed to [Engine.ResolveApproval]. It runs in its own goroutine, and must return when ctx ends.
	PromptClient func(ctx context.Context)
	// KeepAlive tells the client that the call is still waiting.
	KeepAlive func()
	// IsUnroutable reports whether the call's tool has been removed or withheld since the decision.
	IsUnroutable func() bool
}

// Resolution is the result of [Engine.WaitForApproval].
type Resolution struct {
	// ShouldRetry means that the front end must call [Engine.Authorize] again, with
	// [Decision.Retry]. The policy is evaluated again before the approval is consumed.
	ShouldRetry bool
	// DenialReason tells the agent why the call did not run, unless ShouldRetry is set. It
	// names no command, because the agent may have a shell.
	DenialReason string
	// IsPending reports that the approval is still open, so a later resolution applies if the call is
	// retried.
	IsPending bool
}

// WaitForApproval blocks until the approval of an ASK decision is resolved, the approval
// timeout elapses, no approver is online, or a new policy or catalogue denies the call.
// If the call is not to be retried, it writes a
// ToolBlocked event. An unresolved approval stays open for a later call.
func (e *Engine) WaitForApproval(ctx context.Context, decision *Decision, waiter Waiter) (Resolution, error) {
	decision.run.callCount.Add(1)
	defer decision.run.callCount.Add(-1)
	isRevoked := false
	status, err := e.waitForStatus(ctx, decision.Approval.ID, waiter, func() bool {
		isRevoked = decision.isDeniedByNewPolicy != nil && decision.isDeniedByNewPolicy() || waiter.IsUnroutable != nil && waiter.IsUnroutable()
		return isRevoked
	})
	isCancelled := ctx.Err() != nil
	ctx = context.WithoutCancel(ctx) // a cancelled call is recorded too
	if err == nil && !status.exists {
		// The run has ended, the approval has expired, or an identical call has consumed the approval.
		err = e.runs.refresh(ctx, decision.run)
	}
	if err != nil {
		return Resolution{}, e.ReportStoreFailure(err)
	}

	id := decision.Approval.ID
	var reason string
	switch {
	case decision.run.ctx.Err() != nil:
		reason = "its run ended while it waited for approval"
	case (status.resolution == run.Approved || !status.exists || isRevoked) && !isCancelled:
		return Resolution{ShouldRetry: true}, nil
	case status.resolution == run.Denied:
		reason = formatDeniedReason(id)
	case !e.HasApprover(run.Operator) && !decision.Approval.Request.AllowsRequester:
		reason = fmt.Sprintf("%s; it needs approval %s, which only this client's user can give", decision.Reason, id)
	default:
		reason = fmt.Sprintf("%s; it needs approval %s. Tell the user, and make the same call again after they have approved it in Sentinel",
			decision.Reason, id)
	}
	blocked := decision.newBlockedEvent(audit.ByApproval, reason)
	if isCancelled && decision.run.ctx.Err() == nil && status.resolution != run.Denied {
		blocked.Reason = audit.Text("its client cancelled it while it waited for approval " + id)
	}
	if err := e.store.RecordBlocked(ctx, decision.RunID, decision.EventID, blocked); err != nil {
		return Resolution{}, e.ReportStoreFailure(err)
	}
	e.logUnapproved(decision, status.resolution, reason)
	return Resolution{DenialReason: reason, IsPending: status.isPending()}, nil
}

// Labels returns the labels on which the call was evaluated.
func (d *Decision) Labels() run.Labels { return d.evaluatedLabels }

// WaitUntilApprovalCloses returns when the approval is resolved or deleted, or ctx ends. An
// approval is deleted when it expires, its run ends or a new grant covers its call.
func (e *Engine) WaitUntilApprovalCloses(ctx context.Context, approvalID string) {
	updates, unsubscribe := e.approvals.subscribe(approvalID)
	defer unsubscribe()
	for {
		select {
		case status := <-updates:
			if status.err == nil && !status.isPending() {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// waitForStatus blocks on approvalID as [Engine.WaitForApproval] describes, and returns its last
// status. It calls shouldStop after each poll.
func (e *Engine) waitForStatus(ctx context.Context, approvalID string, waiter Waiter, shouldStop func() bool) (approvalStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, e.options.ApprovalTimeout)
	defer cancel()
	var promptClosed chan struct{} // nil unless the client is showing the approval
	if waiter.PromptClient != nil {
		done := make(chan struct{})
		defer func() {
			cancel()
			<-done
		}()
		go func() {
			defer close(done)
			waiter.PromptClient(ctx)
		}()
		promptClosed = done
	}
	updates, unsubscribe := e.approvals.subscribe(approvalID)
	defer unsubscribe()

	shouldWait := func(status approvalStatus) bool {
		return status.isPending() && (promptClosed != nil || status.requesterOnline || status.operatorOnline && e.HasApprover(run.Operator)) &&
			!shouldStop() && ctx.Err() == nil && e.draining.Err() == nil
	}
	readStatus := func() approvalStatus { return e.approvals.readStatus(context.WithoutCancel(ctx), approvalID) }
	status := readStatus()
	if !shouldWait(status) {
		return status, status.err
	}

	deleteRecord := e.recordWait(ctx, approvalID)
	var keptAliveAt time.Time
	for isWaiting := true; isWaiting; isWaiting = shouldWait(status) {
		if waiter.KeepAlive != nil && time.Since(keptAliveAt) > keepAliveInterval {
			keptAliveAt = time.Now()
			waiter.KeepAlive()
		}
		select {
		case status = <-updates:
		case <-promptClosed:
			promptClosed = nil
			status = readStatus()
		case <-e.draining.Done():
		case <-ctx.Done():
		}
	}
	deleteRecord()
	if status.isPending() {
		// An approver who was told that the call is waiting has committed before deleteRecord.
		status = readStatus()
	}
	return status, status.err
}

// recordWait stores that a call is blocked on approvalID until the deadline of ctx, and renews that
// record until deleteRecord is called. The record only informs approvers, so a failed write is ignored.
func (e *Engine) recordWait(ctx context.Context, approvalID string) (deleteRecord func()) {
	deadline, _ := ctx.Deadline()
	wait := e.store.NewApprovalWait(approvalID, time.Until(deadline))
	ctx = context.WithoutCancel(ctx)
	stop := make(chan struct{})
	var renewal sync.WaitGroup
	renewal.Go(func() {
		for {
			_ = e.store.RenewApprovalWait(ctx, wait)
			select {
			case <-time.After(store.WaitRenewalInterval):
			case <-stop:
				_ = e.store.DeleteApprovalWait(ctx, wait)
				return
			}
		}
	})
	return func() {
		close(stop)
		renewal.Wait()
	}
}
