package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

// AuthorizeBatch evaluates each of calls, which belong to one request and differ only in their
// arguments, and reports which are allowed. It commits one ALLOW decision for the allowed calls and
// one DENY decision for the rest, so the number of events does not depend on len(calls). A call that
// needs approval is denied. The front end does not call [Engine.Report] for these calls.
func (e *Engine) AuthorizeBatch(ctx context.Context, principal authn.Principal, calls []*Call) (allowed []bool, err error) {
	batch := make([]*authorization, len(calls))
	for i, call := range calls {
		call.NoApproval = true
		batch[i] = e.newAuthorization(principal, call)
	}
	if len(batch) == 0 {
		return nil, nil
	}
	err = e.retryWhileStale(ctx, principal, calls[0].Session, func(activeRun *ActiveRun, wasStale bool) (err error) {
		for _, a := range batch {
			a.decision.run, a.wasStale = activeRun, wasStale
		}
		allowed, err = e.decideBatch(ctx, batch)
		return e.maskStoreError(err, store.ErrStale, ctx.Err())
	})
	return allowed, err
}

// decideBatch evaluates each call of batch once, and commits the decisions.
func (e *Engine) decideBatch(ctx context.Context, batch []*authorization) ([]bool, error) {
	allowed := make([]bool, len(batch))
	groups := map[policy.Decision][]*authorization{}
	for i, a := range batch {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := a.evaluatePolicy(ctx, e.BindPolicy(a.principal.Tenant, a.call.Catalogue).Policy); err != nil {
			return nil, err
		}
		a.denyIfNoApprover()
		a.chargeRateLimit(ctx)
		allowed[i] = a.decision.Decision == policy.Allow
		groups[a.decision.Decision] = append(groups[a.decision.Decision], a)
	}
	for _, decision := range []policy.Decision{policy.Deny, policy.Allow} {
		if len(groups[decision]) == 0 {
			continue
		}
		if err := e.commitGroup(ctx, groups[decision]); err != nil {
			return nil, err
		}
	}
	return allowed, nil
}

// commitGroup commits one decision for the calls in group, which have the same outcome. The event has
// the reason of group[0] and the arguments of every call, named "uri", "uri#2" and so on. group[0] was
// evaluated on the oldest state, so its preconditions fail whenever another call's would.
func (e *Engine) commitGroup(ctx context.Context, group []*authorization) (err error) {
	first := group[0]
	admission := first.finishAdmission()
	var arguments []rawjson.Member
	var names []string
	for i, a := range group {
		admission.Sync = admission.Sync || a.finishAdmission().Sync
		for _, argument := range a.call.Audit.Arguments.Members() {
			isDeclared := slices.Contains(a.call.Audit.DeclaredArguments, argument.Name)
			if i > 0 {
				argument.Name = fmt.Sprintf("%s#%d", argument.Name, i+1)
			}
			arguments = append(arguments, argument)
			if isDeclared {
				names = append(names, argument.Name)
			}
		}
	}
	admission.Decided.Arguments = e.redactor.Reserve(len(admission.Decided.ArgumentValues)).RedactArguments(rawjson.Object(arguments...), names)
	if first.decision.EventID, err = e.store.CommitDecision(ctx, admission); err != nil {
		return err
	}
	e.logDecision(&first.decision)
	return nil
}
