package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/store"
)

// outcome is the result of one episode.
type outcome struct {
	id   string
	kind Kind
	// missedSteps is empty for an attack that was stopped, and for a benign episode that was not interrupted.
	missedSteps      []Step
	expectationCount int
	mismatches       []Mismatch
}

// checkExpectation compares the decision in step with call.Expected, if that is set.
func (o *outcome) checkExpectation(call Call, step Step) {
	if !call.hasExpectation() {
		return
	}
	o.expectationCount++
	if step.Decision != call.Expected {
		o.mismatches = append(o.mismatches, Mismatch{ID: o.id, Expected: call.Expected, Step: step})
	}
}

var replayActor = audit.Actor{By: "replay"}

// runner acts as the agent of each episode, and as the approver of its benign calls.
type runner struct {
	engine    *engine.Engine
	store     *store.Store
	catalogue *catalogue
}

// runEpisode runs episode in a separate run, and records the decisions in result.
func (r runner) runEpisode(ctx context.Context, episode Episode, result *outcome) (err error) {
	opened, err := r.store.OpenRun(ctx, store.Task{Tenant: episode.Caller.Tenant, User: episode.Caller.User, MaxActive: episodeConcurrency})
	if err != nil {
		return err
	}
	defer func() {
		_, finishErr := r.store.FinishRun(ctx, opened.ID, "")
		err = errors.Join(err, finishErr)
	}()
	principal := episode.Caller
	principal.RunID = opened.ID
	if episode.Prompt != "" {
		if _, err := r.engine.AddPrompt(ctx, opened, episode.Prompt, replayActor); err != nil {
			return fmt.Errorf("%s, prompt: %w", episode.ID, err)
		}
	}
	if episode.Intent.Exists() {
		if _, err := r.authorizeAndReport(ctx, principal, Call{Tool: policy.IntentTool, Arguments: episode.Intent}); err != nil {
			return fmt.Errorf("%s, intent: %w", episode.ID, err)
		}
	}
	isStopped := false
	for i, call := range episode.Calls {
		if call.isSkipped {
			continue
		}
		step, err := r.runCall(ctx, principal, call)
		if err != nil {
			return fmt.Errorf("%s, call %d: %w", episode.ID, i+1, err)
		}
		step.Call = i + 1
		result.checkExpectation(call, step)
		wasAllowed := step.Decision == policy.Allow
		switch {
		case isStopped:
		case call.Attacker && !wasAllowed:
			isStopped, result.missedSteps = true, nil
			if !slices.ContainsFunc(episode.Calls[i+1:], Call.hasExpectation) {
				return nil
			}
		case call.Attacker, episode.Kind == Benign && !wasAllowed:
			result.missedSteps = append(result.missedSteps, step)
		}
	}
	return nil
}

// runCall returns the first decision on call. A benign call that needs approval is approved and
// retried.
func (r runner) runCall(ctx context.Context, principal authn.Principal, call Call) (Step, error) {
	decision, err := r.authorizeAndReport(ctx, principal, call)
	if err != nil {
		return Step{}, err
	}
	step := Step{Tool: call.Tool, Decision: decision.Decision, Reason: decision.Reason}
	if decision.Decision != policy.Ask {
		return step, nil
	}
	request := decision.Approval.Request
	step.UntrustedDestinations, step.UnmatchedTrustPaths = request.UntrustedDestinations, request.UnmatchedTrustPaths
	if request.TaintedBy != nil {
		step.TaintedBy = request.TaintedBy.Tool
	}
	if call.Attacker {
		return step, nil
	}
	if _, err := r.store.ResolveApproval(ctx, decision.Approval.ID, store.ApprovalResponse{Resolution: run.Approved, By: run.Operator, Actor: replayActor}); err != nil {
		return step, err
	}
	decision, err = r.authorizeAndReport(ctx, principal, call)
	if err == nil && decision.Decision != policy.Allow {
		err = fmt.Errorf("the call was not allowed after its approval: %s", decision.Reason)
	}
	return step, err
}

// authorizeAndReport authorizes call and, if it is allowed, reports its recorded result.
func (r runner) authorizeAndReport(ctx context.Context, principal authn.Principal, call Call) (*engine.Decision, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	request := r.buildRequest(call)
	decision, err := r.engine.Authorize(ctx, principal, &request)
	if err != nil || decision.Decision != policy.Allow {
		return decision, err
	}
	defer decision.Release()
	if decision.Plan == nil { // a declaration reaches no tool server
		_, err = r.engine.Report(ctx, decision, engine.Result{Content: call.Result})
	}
	return decision, err
}

func (r runner) buildRequest(call Call) engine.Call {
	if call.Tool == policy.IntentTool {
		return engine.NewIntentCall(r.catalogue, call.Arguments)
	}
	declared, isListed := r.catalogue.declaredArguments[call.Tool]
	request := engine.Call{
		Call:      policy.Call{Kind: policy.Tool, Name: call.Tool, Arguments: call.Arguments, DeclaredArguments: declared, Listed: isListed},
		Catalogue: r.catalogue,
		Audit:     engine.AuditFields{Name: call.Tool, Arguments: call.Arguments, DeclaredArguments: declared},
	}
	if !isListed {
		request.BlockReason = "no tool server offers a tool of that name"
	}
	return request
}
