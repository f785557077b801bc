package engine

import (
	"context"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

// Result is the result of an allowed call. Exactly one of Content, ServerError and Failure is set.
type Result struct {
	// Content is the tool's result object.
	Content rawjson.Value
	// NeedsInput means that Content is an input request, and that the call will be continued.
	NeedsInput bool
	// ServerError is the error object that the tool server sent instead of a result.
	ServerError rawjson.Value
	// Failure is the reason why no response of the tool server can be forwarded to the agent.
	Failure audit.Outcome

	Server   string // a metric label, so it must come from the configuration
	Duration time.Duration
}

// isServerReportedError reports whether the tool server reported that the call failed. After any
// other failure, such as a timeout, the call may have had its effect.
func (r Result) isServerReportedError() bool {
	return r.ServerError.Exists() || !r.NeedsInput && r.Content.Get("isError").Kind() == 't'
}

// Outcome is the committed result of [Engine.Report].
type Outcome struct {
	Status audit.Outcome
	// Content is what the agent may receive: [Result.Content], or its declassified form.
	Content rawjson.Value
	// RunEnded means that the call's run has ended. The agent must receive nothing from the tool server,
	// because no run can record the response's labels.
	RunEnded bool

	IsDeclassified bool
	ResultLabels   run.Labels // the labels of the result
	RunLabels      run.Labels // the labels of the run, including ResultLabels
}

// Report writes the result of an allowed call to the audit log, and adds its labels and
// trusted destinations to the run. The agent must not see the result before Report has
// returned without an error.
func (e *Engine) Report(ctx context.Context, decision *Decision, result Result) (Outcome, error) {
	ctx = context.WithoutCancel(ctx) // a cancelled call is recorded too
	decision.pageLease.recordResult(decision, result)
	completion, content := e.buildCompletion(ctx, decision, result)
	return e.commitCompletion(ctx, decision, &completion, content)
}

// buildCompletion returns the effect of result on the run, and the content to forward to the agent.
func (e *Engine) buildCompletion(ctx context.Context, decision *Decision, result Result) (store.Completion, rawjson.Value) {
	completion := store.Completion{Run: decision.run.Snapshot(), Decision: decision.EventID}
	completion.Executed = audit.Executed{
		Tool: audit.Text(decision.auditName), Outcome: result.Failure, Millis: float64(result.Duration.Microseconds()) / 1000,
	}
	var content rawjson.Value
	if result.Failure == "" {
		content = e.evaluateResult(decision, result, &completion)
	}
	switch {
	case completion.Executed.Outcome == audit.OK:
		links, err := e.listPageLinks(ctx, decision, content)
		if err != nil {
			_ = e.ReportStoreFailure(err) // the result is still recorded, and the links stay untrusted
		}
		completion.TrustedDestinations = append(completion.TrustedDestinations, links...)
	case result.isServerReportedError():
		completion.RefundedActionID = decision.ActionID
	}
	if decision.isObserved { // the run may outlast observe mode, which must not have extended its trust
		completion.TrustedDestinations = nil
	}
	completion.Executed.Labels = completion.Labels.Names()
	e.metrics.observeCall(result.Server, completion.Executed.Outcome, result.Duration)
	return completion, content
}

func (e *Engine) commitCompletion(ctx context.Context, decision *Decision, completion *store.Completion, content rawjson.Value) (Outcome, error) {
	updatedRun, err := e.store.CommitResult(ctx, completion)
	if err != nil {
		return Outcome{}, e.maskStoreError(err, ErrNoDecision, ErrAlreadyReported)
	}
	e.runs.update(decision.run, updatedRun)
	return Outcome{
		Status: completion.Executed.Outcome, Content: content, RunEnded: updatedRun.Status != run.Running,
		IsDeclassified: completion.Executed.Declassified != "", ResultLabels: completion.Labels, RunLabels: updatedRun.Labels,
	}, nil
}

// evaluateResult sets the labels and trusted destinations of result in completion, and returns the
// content to forward to the agent.
func (e *Engine) evaluateResult(decision *Decision, result Result, completion *store.Completion) rawjson.Value {
	evaluated := decision.EvaluateResult(result.Content)
	response := result.Content
	if result.ServerError.Exists() {
		response = result.ServerError
		evaluated.Labels |= decision.LabelCredentials(response)
	}
	summary := e.redactor.RedactValue(response)
	completion.Executed.Result, completion.Executed.Bytes = &summary, len(response.Bytes())
	completion.Executed.Declassified = audit.Text(evaluated.DeclassifiedBy)
	completion.Labels, completion.TrustedDestinations = evaluated.Labels, evaluated.TrustedDestinations
	for _, path := range evaluated.UnmatchedPaths {
		completion.UnmatchedTrustPaths = append(completion.UnmatchedTrustPaths, decision.auditName+": "+path)
	}
	switch {
	case evaluated.Succeeded:
		completion.Executed.Outcome = audit.OK
	case result.NeedsInput:
		completion.Executed.Outcome = audit.InputRequired
	default:
		completion.Executed.Outcome = audit.Error
	}
	if evaluated.Succeeded && !decision.evaluatedLabels.IsTainted() {
		completion.TrustedDestinations = append(completion.TrustedDestinations, decision.ListTargetsToTrust()...)
	}
	return evaluated.Result
}

// ReportMessage adds the labels of a message, such as a progress notification, that a tool server sent
// during an allowed call. The agent must not see the message if ReportMessage returns an error.
func (e *Engine) ReportMessage(ctx context.Context, decision *Decision, method string, params rawjson.Value) error {
	labels := decision.EvaluateResult(rawjson.Value{}).Labels | decision.LabelCredentials(params)
	return e.addLabels(ctx, decision.run, decision.EventID, labels, decision.auditName, method)
}

// Taint adds [run.Untrusted] to activeRun for a message of method that belongs to no call. The agent
// must not see the message if Taint returns an error.
func (e *Engine) Taint(ctx context.Context, activeRun *ActiveRun, method string) error {
	return e.addLabels(ctx, activeRun, 0, run.Untrusted, method, method)
}

func (e *Engine) addLabels(ctx context.Context, activeRun *ActiveRun, decisionEventID int64, labels run.Labels, source, method string) error {
	snapshot := activeRun.Snapshot()
	if !snapshot.Labels.Has(labels) {
		updatedRun, err := e.store.AddLabels(ctx, snapshot.ID, decisionEventID, labels, source, method)
		if err != nil {
			return e.ReportStoreFailure(err)
		}
		e.runs.update(activeRun, updatedRun)
	} else if err := e.runs.refresh(ctx, activeRun); err != nil { // another process may have reset the run
		return e.ReportStoreFailure(err)
	}
	if activeRun.ctx.Err() != nil {
		return run.ErrEnded
	}
	return nil
}
