package gateway

import (
	"context"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// call is one MCP request that is routed to a tool server.
type call struct {
	caller  authn.Principal
	request mcp.Request
	state   *requestState // set on a round trip after the first

	server *registry.Server // set by acquireRoute; a reload does not stop it until releaseServer

	// workspace lists the known directories among the client's roots.
	workspace []string
	// conversationWorkspace is the workspace of the conversation that the call has joined, if any.
	conversationWorkspace string
	// hasWorkspace reports whether this round trip contains the response to Sentinel's roots/list request.
	hasWorkspace bool

	// signIn is set if the tool server rejected the call because its user must sign in.
	signIn *pendingSignIn

	// waitProgress is the last progress value that was reported during a wait for approval.
	waitProgress float64
}

// maxApprovalRounds limits the number of approvals that one request creates. A request creates another
// approval only if an identical concurrent call has consumed the previous approval.
const maxApprovalRounds = 50

// handleCall routes, authorizes and forwards one request.
func (g *Gateway) handleCall(ctx context.Context, c *call) (rawjson.Value, error) {
	g.takeRootsResponse(c)
	var err error
	if c.state, err = g.openRequestState(c); err != nil {
		return rawjson.Value{}, err
	}
	if err := g.joinConversation(ctx, c); err != nil {
		return rawjson.Value{}, err
	}
	retry := g.applyClientResponse(ctx, c)
	defer c.releaseServer()
	for range maxApprovalRounds {
		r, err := g.acquireRoute(ctx, c)
		if err != nil || r.localResult.Exists() {
			return r.localResult, err
		}
		if inputRequired := g.loadWorkspace(ctx, c, r); inputRequired.Exists() {
			return inputRequired, nil
		}
		nameServerSpan(ctx, r)
		decision, err := g.authorizeCall(ctx, c, r, retry)
		switch {
		case err != nil:
			return r.formatFailure("blocked", err.Error())
		case decision.Decision == policy.Deny:
			return r.formatFailure("blocked", decision.Reason)
		case decision.Decision == policy.Allow && decision.Plan != nil:
			decision.Release()
			return newTextResult(decision.FormatPlanResult()), nil
		case decision.Decision == policy.Allow:
			return g.forwardCall(ctx, c, r, decision)
		}

		c.releaseServer()
		promptsClient := c.state == nil && g.engine.HasApprover(run.Client) && SupportsForms(c.request.Client)
		if promptsClient && c.request.RequestInput == nil {
			return g.buildApprovalInputRequest(c, r, decision), nil
		}
		resolution, err := g.waitForApproval(ctx, c, r, decision, promptsClient)
		if err != nil {
			return r.formatFailure("blocked", err.Error())
		} else if !resolution.ShouldRetry {
			return r.formatFailure("blocked", resolution.DenialReason)
		}
		retry = decision.Retry()
	}
	return rawjson.Value{}, mcp.Errorf(mcp.CodeDenied, "identical calls consumed %d approvals of this call; try again", maxApprovalRounds)
}

// acquireRoute calls findRoute, and registers c as a call in flight on the route's server.
func (g *Gateway) acquireRoute(ctx context.Context, c *call) (*route, error) {
	for {
		r, err := g.findRoute(ctx, c)
		if err != nil || r.server == nil {
			return r, err
		}
		if r.server.BeginCall() {
			c.server = r.server.Server
			return r, nil
		}
	}
}

func (c *call) releaseServer() {
	if c.server != nil {
		c.server.EndCall()
		c.server = nil
	}
}

// authorizeCall passes a routed request to the engine. retry may be nil.
func (g *Gateway) authorizeCall(ctx context.Context, c *call, r *route, retry *engine.Retry) (*engine.Decision, error) {
	r.call.Session = c.request.Client.Session
	r.call.NoApproval = c.request.Method == mcp.Complete || c.request.Method == mcp.Subscribe
	r.call.Digest = func() keys.Sum { return g.computeDigest(c) }
	r.call.Retry = retry
	r.call.Workspace = c.workspace
	if c.conversationWorkspace != "" {
		r.call.Workspace = append([]string{c.conversationWorkspace}, c.workspace...)
	}
	r.call.Continuation = c.state.toContinuation()
	return g.engine.Authorize(ctx, c.caller, &r.call)
}
