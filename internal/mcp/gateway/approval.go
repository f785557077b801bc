package gateway

import (
	"context"

	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// approvalKey identifies Sentinel's own entry in inputRequests and inputResponses.
const approvalKey = "sentinel_approval"

// SupportsForms reports whether client accepts form-mode elicitation.
func SupportsForms(client mcp.Client) bool {
	modes := client.Capabilities.Get("elicitation")
	return modes.Kind() == '{' && (modes.Get("form").Exists() || !modes.Get("url").Exists())
}

// buildApprovalInputRequest returns the input_required result that sends a modern client the approval
// form for decision.
func (g *Gateway) buildApprovalInputRequest(c *call, r *route, decision *engine.Decision) rawjson.Value {
	result := mcp.InputRequired("", mcp.NewInputRequest(approvalKey, mcp.Elicit, g.buildApprovalForm(c, r, decision)))
	return g.attachRequestState(c, result, requestState{RunID: decision.RunID, ApprovalID: decision.Approval.ID})
}

// applyClientResponse stores a modern client's response to an approval form. It returns nil unless
// c.state has an ApprovalID.
func (g *Gateway) applyClientResponse(ctx context.Context, c *call) *engine.Retry {
	if c.state == nil || c.state.ApprovalID == "" {
		return nil
	}
	result := c.request.Params.Get("inputResponses", approvalKey)
	// A response from another run does not resolve the approval, and Authorize denies the call.
	if activeRun, err := g.engine.FindRun(ctx, c.caller, c.request.Client.Session); err == nil && activeRun.Snapshot().ID == c.state.RunID {
		g.resolveFromForm(ctx, c.state.ApprovalID, result)
	}
	retry := &engine.Retry{RunID: c.state.RunID, ApprovalID: c.state.ApprovalID}
	if resolution, _ := parseFormResult(result); resolution == run.Denied {
		retry.DeclinedApprovalID = c.state.ApprovalID
	}
	return retry
}

// resolveFromForm resolves the approval approvalID with the elicitation result. If the form was
// dismissed, the approval stays pending.
func (g *Gateway) resolveFromForm(ctx context.Context, approvalID string, result rawjson.Value) {
	if resolution, choice := parseFormResult(result); resolution != run.Pending {
		g.engine.ResolveApproval(ctx, approvalID, resolution, choice)
	}
}

// waitForApproval blocks c while the approval of decision is pending. If promptsClient is set, the
// approval form is sent to the legacy client.
func (g *Gateway) waitForApproval(ctx context.Context, c *call, r *route, decision *engine.Decision, promptsClient bool) (engine.Resolution, error) {
	waiter := engine.Waiter{KeepAlive: func() { c.reportWaitProgress(decision.Approval.ID) }}
	snapshot := r.call.Catalogue
	waiter.IsUnroutable = func() bool {
		current := g.registry.Current()
		if snapshot == current {
			return false
		}
		snapshot = current
		rerouted, err := g.findRoute(ctx, c)
		return err != nil || rerouted.call.BlockReason != ""
	}
	if !promptsClient {
		return g.engine.WaitForApproval(ctx, decision, waiter)
	}
	form := g.showForm(c, r, decision)
	waiter.PromptClient = form.waitUntilClosed
	resolution, err := g.engine.WaitForApproval(ctx, decision, waiter)
	switch {
	case !resolution.IsPending:
		form.withdrawForm() // while the call's stream can still carry the cancellation
	case form.isOpen():
		resolution.DenialReason += ". The user can also still answer the approval form in this client, which covers the same call made again"
	}
	return resolution, err
}

// reportWaitProgress sends a progress notification, which resets the timeout of most clients.
func (c *call) reportWaitProgress(approvalID string) {
	token := c.request.Params.Get("_meta", "progressToken")
	if !token.Exists() || c.request.Notify == nil {
		return
	}
	c.waitProgress += 1.0 / 1024 // below the values that the tool server will report
	c.request.Notify(mcp.Notification{Method: mcp.Progress, Params: rawjson.From(map[string]any{
		"progressToken": token, "progress": c.waitProgress, "message": "SENTINEL is waiting for approval " + approvalID,
	})})
}
