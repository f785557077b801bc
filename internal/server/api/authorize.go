package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

const (
	// functionServer stands for the tool server of function tools. No configured server can have this name.
	functionServer = "/v1/authorize"
	maxNameBytes   = 128
	maxParameters  = 256
	// maxWaitingCalls limits an account's requests that wait for approval in one process.
	maxWaitingCalls = run.MaxApprovals
)

type authorizeResponse struct {
	Decision   policy.Decision `json:"decision"`
	DecisionID string          `json:"decision_id,omitzero"`
	Reason     string          `json:"reason"`
	RuleID     string          `json:"rule_id,omitzero"`
	ApprovalID string          `json:"approval_id,omitzero"`
	// Result is the result of an allowed declaration of intent, which Sentinel itself handles.
	Result string `json:"result,omitzero"`
}

// authorizeCall serves POST /v1/authorize.
func (h *Handler) authorizeCall(w http.ResponseWriter, r *route.Request) error {
	var body struct {
		RunID      string   `key:"run_id"`
		Tool       string   `key:"tool"`
		ShouldWait bool     `key:"wait"`
		Arguments  struct{} `key:"arguments"` // only for the hint on an unknown key; see takePayload
	}
	payload, err := takePayload(r, "arguments")
	if err != nil {
		return err
	}
	arguments := payload.Get("arguments")
	err = r.DecodeBody(&body, func(root strictdecode.Value) {
		checkID(root, "run_id", body.RunID)
		if !isName(body.Tool, "_-./:") {
			root.At("tool").Errorf("must be the tool's name: 1 to %d ASCII letters, digits and _-./:", maxNameBytes)
		}
		if kind := arguments.Kind(); kind != 0 && kind != 'n' && kind != '{' {
			root.At("arguments").Errorf("must be an object; decode it first if the model sent it as JSON text")
		}
	})
	if err != nil {
		return err
	}
	principal, err := h.findTaskPrincipal(r, body.RunID)
	if err != nil {
		return err
	}
	if body.ShouldWait {
		if !h.waitingCalls.TryAcquire(principal.Account().Key(), maxWaitingCalls) {
			return route.Errorf(http.StatusTooManyRequests, "this caller has %d requests with wait set in progress", maxWaitingCalls).WithHeader("Retry-After", "1")
		}
		defer h.waitingCalls.Release(principal.Account().Key())
	}
	response, err := h.decideCall(r.Context(), principal, h.newFunctionCall(principal, body.Tool, arguments), body.ShouldWait)
	if err != nil {
		return translateEngineError(err)
	}
	return route.WriteOK(w, response)
}

// takePayload removes the members called names from r.BodyBytes, and returns the original body. Those
// members are a tool's data, which must reach the policy unchanged and may have any number of values.
func takePayload(r *route.Request, names ...string) (rawjson.Value, error) {
	body, err := rawjson.Parse(r.BodyBytes)
	if err != nil {
		return body, route.Errorf(http.StatusUnprocessableEntity, "body: %v", err)
	} else if body.Kind() != '{' {
		return body, route.Errorf(http.StatusUnprocessableEntity, "body: must be a JSON object")
	}
	r.BodyBytes = body.Without(names...).Bytes()
	return body, nil
}

// checkID records an error on root unless id, the value of the required member key, is usable as an id.
func checkID(root strictdecode.Value, key, id string) {
	if !root.At(key).IsPresent() {
		root.Errorf("must contain the key %s", key)
	}
	checkText(root.At(key), id)
}

// isName reports whether text has 1 to maxNameBytes bytes, each an ASCII letter, a digit or in punctuation.
func isName(text, punctuation string) bool {
	const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return text != "" && len(text) <= maxNameBytes && strings.Trim(text, alphanumerics+punctuation) == ""
}

// listParameterNames returns the names in arguments that stand in for a function's schema: at most
// maxParameters identifiers. The policy does not scan names, so any other name counts as undeclared.
func listParameterNames(arguments rawjson.Value) (names []string) {
	for _, member := range arguments.Members() {
		if len(names) < maxParameters && isName(member.Name, "_-") {
			names = append(names, member.Name)
		}
	}
	return names
}

// findTaskPrincipal returns the principal of the caller's active task run runID.
func (h *Handler) findTaskPrincipal(r *route.Request, runID string) (authn.Principal, error) {
	found, err := h.Store.GetRun(r.Context(), runID)
	switch {
	case err != nil:
		return authn.Principal{}, err
	case found.Account() != r.Caller.Account():
		return authn.Principal{}, run.ErrNotFound
	case found.Kind != run.KindTask:
		return authn.Principal{}, route.Errorf(http.StatusConflict, "run %s has the kind %s; use a run that POST /runs opened", found.ID, found.Kind)
	case found.Status != run.Running:
		return authn.Principal{}, run.ErrEnded
	}
	principal := r.Caller
	principal.RunID = found.ID
	return principal, nil
}

// newFunctionCall returns the call of the function tool. The audit log redacts the tool's name if no
// policy entry matches it, and the arguments' names that the entry does not mention.
func (h *Handler) newFunctionCall(principal authn.Principal, tool string, arguments rawjson.Value) *engine.Call {
	if arguments.Kind() != '{' {
		arguments = rawjson.Object()
	}
	call := engine.Call{
		Call:  policy.Call{Kind: policy.Tool, Name: tool, Arguments: arguments},
		Audit: engine.AuditFields{Name: tool, Arguments: arguments},
	}
	activePolicy := h.Engine.BindPolicy(principal.Tenant, nil).Policy
	switch entry := activePolicy.Tool(tool); {
	case activePolicy.IsIntentCall(policy.Tool, tool):
		call = engine.NewIntentCall(nil, arguments)
	case entry == nil:
		call.Audit.Name = h.Engine.RedactName(tool)
	default:
		call.DeclaredArguments = listParameterNames(arguments)
		call.Audit.DeclaredArguments = slices.Concat(entry.ReferencedArguments, entry.ReviewedArguments)
	}
	call.Server, call.RemoteFilesystem = functionServer, functionServer
	call.Detached = &engine.Detached{Origin: engine.OriginAPI}
	call.NoApproval = !h.Engine.HasConsoleApprover(principal.User)
	// A caller polls by repeating its request, and must receive DENY after a denial, not a new approval.
	call.Retry = &engine.Retry{RunID: principal.RunID}
	return &call
}

// decideCall authorizes call. If shouldWait is set and the decision is ASK, it waits for the approval.
func (h *Handler) decideCall(ctx context.Context, principal authn.Principal, call *engine.Call, shouldWait bool) (authorizeResponse, error) {
	decision, err := h.Engine.Authorize(ctx, principal, call)
	if err != nil {
		return authorizeResponse{}, err
	}
	response := authorizeResponse{Decision: decision.Decision, DecisionID: decision.ID, Reason: decision.Reason, RuleID: decision.Rule}
	if decision.Decision == policy.Allow && decision.Plan != nil {
		response.Result = decision.FormatPlanResult()
	}
	if decision.Decision != policy.Ask {
		return response, nil
	}
	response.ApprovalID = decision.Approval.ID
	if !shouldWait {
		return response, nil
	}
	resolution, err := h.Engine.WaitForApproval(ctx, decision, engine.Waiter{})
	switch {
	case err != nil:
		return authorizeResponse{}, err
	case resolution.ShouldRetry:
		call.Retry = decision.Retry()
		return h.decideCall(ctx, principal, call, false)
	case !resolution.IsPending:
		response.Decision, response.Reason = policy.Deny, resolution.DenialReason
	}
	return response, nil
}

// translateEngineError returns the HTTP error for an engine error, whose text is safe to send.
func translateEngineError(err error) error {
	switch {
	case errors.Is(err, engine.ErrRunEnded):
		return run.ErrEnded
	case errors.Is(err, engine.ErrNoDecision):
		return route.Errorf(http.StatusNotFound, "%v", err)
	case errors.Is(err, engine.ErrAlreadyReported):
		return route.Errorf(http.StatusConflict, "%v", err)
	}
	return route.Errorf(http.StatusServiceUnavailable, "%v", err)
}
