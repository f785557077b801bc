package engine

import (
	"context"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/credential"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

// Errors returned by [Engine.ReportDetached].
var (
	ErrNoDecision      = store.ErrNoDecision
	ErrAlreadyReported = store.ErrAlreadyReported
)

// Origin is the front end that made a detached decision. Only that front end can report its result.
type Origin string

// The origins.
const (
	OriginHook Origin = "hook"
	OriginAPI  Origin = "api"
)

// Detached describes a call in a task or conversation run whose result is reported by decision id,
// possibly in another process.
//
// The decision holds no lock once [Engine.Authorize] returns. Since the report may never arrive, the
// labels that every result would add are added with the decision. If only some results would taint the
// run, its calls are evaluated as tainted until the report arrives.
type Detached struct {
	Origin Origin
	// CallID is the client's id of the call, for [Engine.FindDecision]. It may be empty.
	CallID string
	// ClientPrompts means that on ASK the client asks its user, and runs the call without authorizing it
	// again. The ASK decision can then be reported, which closes its approval.
	ClientPrompts bool
}

// detachedState is the stored form of the fields of a [Decision] that its report needs.
type detachedState struct {
	Origin      Origin             `json:"origin"`
	Tenant      string             `json:"tenant"`
	User        string             `json:"user,omitzero"`
	AuditName   string             `json:"tool"`
	Labels      run.Labels         `json:"labels"`
	Rules       policy.ResultRules `json:"rules"`
	Targets     []run.Destination  `json:"targets,omitzero"`
	ActionID    string             `json:"action_id,omitzero"`
	FetchedHost string             `json:"fetched_host,omitzero"`
	IsObserved  bool               `json:"observed,omitzero"`
	// ApprovalDigest identifies the approval of an ASK decision.
	ApprovalDigest []byte `json:"approval_digest,omitzero"`
}

// detachDecision adds the state for [Engine.ReportDetached] to the admission, if the call is detached
// and may run.
func (a *authorization) detachDecision() {
	decision, detached := &a.decision, a.call.Detached
	decision.ID, a.admission.Detached = "", nil
	if detached == nil || decision.Plan != nil || decision.Decision == policy.Deny || decision.Decision == policy.Ask && !detached.ClientPrompts {
		return
	}
	state := detachedState{
		Origin: detached.Origin, Tenant: decision.tenant, User: a.principal.User, AuditName: decision.auditName, Labels: decision.evaluatedLabels,
		Rules: decision.ExportResultRules(), ActionID: a.admission.ActionID, FetchedHost: decision.FetchedHost, IsObserved: decision.isObserved,
	}
	if !state.Labels.IsTainted() { // the targets of a tainted call never become trusted
		state.Targets = decision.ListTargetsToTrust()
	}
	if decision.Decision == policy.Ask {
		digest := a.computeApprovalDigest()
		state.ApprovalDigest = digest[:]
	}
	decision.ID = run.NewID()
	labels := state.Rules.GetCertainLabels()
	isPending := !(labels | a.admission.Run.Labels).IsTainted()
	a.admission.Detached = &store.DetachedDecision{
		ID: decision.ID, CallID: detached.CallID, Labels: labels, IsPending: isPending, Sealed: a.store.SealDecisionState(decision.ID, state),
	}
	a.admission.Sync = a.admission.Sync || isPending || !a.admission.Run.Labels.Has(labels)
}

// includePendingLabels returns the labels of snapshot, with [run.Untrusted] if an unreported result may
// taint the run. Few runs have one, so the first evaluation assumes none, which its commit verifies.
func (a *authorization) includePendingLabels(ctx context.Context, snapshot run.Run) (run.Labels, error) {
	if !a.wasStale || snapshot.Labels.IsTainted() {
		return snapshot.Labels, nil
	}
	hasPending, err := a.store.HasPendingResults(ctx, snapshot.ID)
	if hasPending {
		return snapshot.Labels | run.Untrusted, err
	}
	return snapshot.Labels, err
}

// isolatesReports reports whether the destinations that the results of detached's origin make trusted
// apply only to calls of that origin. Unless run_scope is task, an agent has the tenant's credential,
// and could forge a result to get a call through the gateway.
func (e *Engine) isolatesReports(detached *Detached) bool {
	return detached != nil && detached.Origin == OriginAPI && e.options.RunScope != run.ScopeTask
}

// markAsReported returns value with a kind that no policy can name; see [Engine.isolatesReports].
func markAsReported(value run.Destination) run.Destination {
	return run.Destination{Kind: "reported " + value.Kind, Text: value.Text}
}

// FindDecision returns the id of the detached decision on callID in the run runID. Of several, it
// returns the newest that is unreported. It fails with [ErrNoDecision].
func (e *Engine) FindDecision(ctx context.Context, runID, callID string) (decisionID string, err error) {
	decisionID, err = e.store.FindDetachedDecision(ctx, runID, callID)
	return decisionID, e.maskStoreError(err, ErrNoDecision)
}

// ReportDetached is [Engine.Report] for the decision decisionID, which origin made for caller in any
// process. A repeated report returns the same outcome and changes nothing. ReportDetached fails with
// [ErrNoDecision], or with [ErrAlreadyReported] if result differs from the one reported before.
func (e *Engine) ReportDetached(ctx context.Context, caller account.ID, origin Origin, decisionID string, result Result) (Outcome, error) {
	ctx = context.WithoutCancel(ctx) // the call has run
	decision, report, err := e.loadDecision(ctx, caller, origin, decisionID)
	if isNotRunning(err) {
		return Outcome{}, ErrNoDecision
	} else if err != nil {
		return Outcome{}, e.maskStoreError(err, ErrNoDecision)
	}
	completion, content := e.buildCompletion(ctx, decision, result)
	if e.isolatesReports(&Detached{Origin: origin}) {
		for i, value := range completion.TrustedDestinations {
			completion.TrustedDestinations[i] = markAsReported(value)
		}
	}
	report.ResultHash = e.options.Keys.Value.Sum([]byte(decisionID), result.Content.Bytes(), result.ServerError.Bytes(), []byte(result.Failure))
	completion.Detached = report
	return e.commitCompletion(ctx, decision, &completion, content)
}

// ReportUndecided adds labels to principal's run for content, the result of a call that has no
// decision. auditName must not contain text that the agent chose.
func (e *Engine) ReportUndecided(ctx context.Context, principal authn.Principal, auditName string, content rawjson.Value) error {
	activeRun, err := e.FindRun(ctx, principal, "")
	if err != nil {
		return err
	}
	labels := run.Untrusted
	if _, found := credential.Find(content.Bytes()); found {
		labels |= run.Private
	}
	return e.addLabels(context.WithoutCancel(ctx), activeRun, 0, labels, auditName, "report")
}

// loadDecision restores the decision decisionID, and returns it with its report, which lacks ResultHash.
func (e *Engine) loadDecision(ctx context.Context, caller account.ID, origin Origin, decisionID string) (*Decision, *store.DetachedReport, error) {
	var state detachedState
	runID, eventID, err := e.store.LoadDetachedDecision(ctx, decisionID, &state)
	if err != nil {
		return nil, nil, err
	} else if state.Tenant != caller.Tenant || state.User != caller.User || state.Origin != origin {
		return nil, nil, ErrNoDecision
	}
	verdict, err := policy.Verdict{Targets: state.Targets, ActionID: state.ActionID, FetchedHost: state.FetchedHost}.WithResultRules(state.Rules)
	if err != nil {
		return nil, nil, err
	}
	activeRun, err := e.runs.get(ctx, runKey{kind: run.KindTask, id: runID})
	if err != nil {
		return nil, nil, err
	}
	decision := &Decision{
		Verdict: verdict, EventID: eventID, RunID: runID, ID: decisionID,
		run: activeRun, tenant: caller.Tenant, auditName: state.AuditName, evaluatedLabels: state.Labels, isObserved: state.IsObserved,
	}
	return decision, &store.DetachedReport{DecisionID: decisionID, ApprovalDigest: state.ApprovalDigest}, nil
}

// NewTextResult returns the result of a tool that is not an MCP tool, and that returned text. Trust
// rules query text as a document if it is JSON.
func NewTextResult(text string, isError bool) Result {
	block := rawjson.Object().With("type", rawjson.String("text")).With("text", rawjson.String(text))
	return Result{Content: rawjson.Object().With("content", rawjson.Array(block)).With("isError", rawjson.From(isError))}
}
