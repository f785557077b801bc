package engine

import (
	"context"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

// Call is one agent request, with the details that the front end has resolved.
type Call struct {
	// Call contains the fields that the policy evaluates.
	policy.Call
	// Catalogue describes the tool servers that the policy is bound to. It may be nil.
	Catalogue Catalogue
	// Server names the tool's server. A grant of [run.WidthTool] covers only the tool of one server.
	Server string
	// Session selects the run under run_scope: session.
	Session string
	// BlockReason denies the call without evaluating the policy, for example because
	// no server offers the tool. It is shown to the agent.
	BlockReason string
	// RemoteFilesystem names the filesystem that the call's paths refer to. It is empty for the local
	// filesystem. Path writes to one filesystem are serialized.
	RemoteFilesystem string
	// Process identifies the tool server if it is a child process. Otherwise it is the zero value.
	Process ServerProcess
	// NoApproval turns ASK into DENY, for a request that cannot wait for an approver.
	NoApproval bool

	Audit AuditFields
	// Digest returns a hash of the exact call, so that an approval covers no other call; see
	// [Engine.Digest]. If Digest is nil, the call's name and arguments identify the call.
	Digest func() keys.Sum

	// Retry is set when the call follows an ASK decision of the same request.
	Retry *Retry
	// Continuation is set when an earlier round trip of the call reached its tool server.
	Continuation *Continuation
	// Detached is set if the result will be passed to [Engine.ReportDetached].
	Detached *Detached
}

// AuditFields describe a call in the audit log and to approvers.
type AuditFields struct {
	// Name is stored as given, so it must not contain text that the agent chose.
	Name string
	// Arguments are redacted in the audit log, and shown in full to approvers.
	Arguments rawjson.Value
	// DeclaredArguments are the argument names that the audit log may store as given.
	DeclaredArguments []string
}

// Retry links a call to the ASK decision that preceded it.
type Retry struct {
	// RunID is the run of the ASK decision. The call is denied in any other run.
	RunID string
	// Charged reports whether the tool's rate limit was already charged.
	Charged bool
	// ApprovalID is the approval of the ASK decision.
	ApprovalID string
	// DeclinedApprovalID is set if the client's user declined that approval's form. The call is then
	// denied, even if a grant has covered it since the form was sent.
	DeclinedApprovalID string
}

// Continuation is the state that a multi-round-trip call carries between round trips.
// The front end must authenticate it if the client stores it.
type Continuation struct {
	RunID string
	// Labels are the run labels on which the first round trip was evaluated. A server's input request
	// taints the run, and must not invalidate the call that caused the request.
	Labels   run.Labels
	Approved bool
	// LinkTargets is the first round trip's [policy.Verdict.LinkTargets], which an approval is limited to.
	LinkTargets []string
	// ActionID is the declared action of which the first round trip consumed a use, if any.
	ActionID string
	// Nonce prevents the client from using the state twice.
	Nonce store.Nonce
}

// Decision is the committed result of [Engine.Authorize].
type Decision struct {
	policy.Verdict
	// EventID is the store's reference to the decision's event, the parent of the call's later events. On
	// PostgreSQL it may be provisional, so it must not be shown.
	EventID int64
	RunID   string
	// ID is the argument of [Engine.ReportDetached]. It is empty unless a detached call may run.
	ID string
	// Approval is set if the decision is ASK.
	Approval *PendingApproval

	run             *ActiveRun
	tenant          string
	auditName       string
	evaluatedLabels run.Labels
	approved        bool
	isObserved      bool // observe mode allowed the call
	charged         bool
	// isDeniedByNewPolicy is set for an ASK decision. It must not be called concurrently.
	isDeniedByNewPolicy func() bool
	unlockPaths         func()     // nil unless the decision holds a path lock
	pageLease           *pageLease // nil unless [Call.Process] is set
}

// PendingApproval is the approval that an ASK decision opened or found open.
type PendingApproval struct {
	ID      string
	Request run.ApprovalRequest
}

// RunContext returns a context that is cancelled when the decision's run ends.
func (d *Decision) RunContext() context.Context { return d.run.ctx }

// HoldsPathLock reports whether other path writes wait for [Decision.Release]. The
// front end must then not cancel the call, because a tool server may finish a cancelled
// call after the next one has been evaluated.
func (d *Decision) HoldsPathLock() bool { return d.unlockPaths != nil }

// Retry returns the value of [Call.Retry] for the call that follows this ASK decision.
func (d *Decision) Retry() *Retry {
	return &Retry{RunID: d.RunID, Charged: d.charged, ApprovalID: d.Approval.ID}
}

// Continuation returns the state for the next round trip of this allowed call, without a nonce.
func (d *Decision) Continuation() Continuation {
	return Continuation{RunID: d.RunID, Labels: d.evaluatedLabels, Approved: d.approved, LinkTargets: d.LinkTargets, ActionID: d.ActionID}
}

// Release ends an allowed call: its run may become idle, and the next path write may
// start. It must be called exactly once for each ALLOW decision that is not detached, and for no other.
func (d *Decision) Release() {
	d.run.callCount.Add(-1)
	d.releaseLocks(true)
}

// releaseLocks releases the page lease and the path lock. wasAllowed reports whether a tool server may
// have received the call.
func (d *Decision) releaseLocks(wasAllowed bool) {
	d.pageLease.release(wasAllowed)
	if d.unlockPaths != nil {
		d.unlockPaths()
	}
	d.pageLease, d.unlockPaths = nil, nil
}

// Digest returns a keyed hash of a request of caller, regardless of the order of keys
// and the spacing in params.
func (e *Engine) Digest(caller account.ID, operation string, params rawjson.Value) keys.Sum {
	// The fourth hash input separates these hashes from those of trusted destinations, which have three
	// inputs.
	return e.options.Keys.Value.Sum([]byte(caller.Key()), []byte(operation), params.Canonical(), nil)
}

// RedactName returns the value of [AuditFields.Name] for a name that the agent chose.
func (e *Engine) RedactName(name string) string { return e.redactor.RedactName(name) }
