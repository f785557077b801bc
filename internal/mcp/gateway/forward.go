package gateway

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
	mcpclient "github.com/sentinel/sentinel/internal/mcp/client"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// forwardCall sends an allowed call to its tool server, and returns the response after the engine has
// committed the call's outcome.
func (g *Gateway) forwardCall(ctx context.Context, c *call, r *route, decision *engine.Decision) (rawjson.Value, error) {
	defer decision.Release()
	if decision.HoldsPathLock() {
		ctx = context.WithoutCancel(ctx)
	} else {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx) // released with its parent, which may span round trips
		defer context.AfterFunc(decision.RunContext(), func() { cancel(run.ErrEnded) })()
	}
	server := r.server.Server
	if r.call.Continuation != nil {
		state, _ := c.state.ServerState.Text()
		if suspendedOn := g.suspended.take(state); suspendedOn != nil {
			defer suspendedOn.EndCall()
			if suspendedOn.Name == server.Name { // a server can return any text as its state
				server = suspendedOn
			}
		}
	}
	startedAt := time.Now()
	content, callErr := r.callServer(ctx, server.For(c.caller.Account()), g.buildServerRequest(ctx, c, r, decision), decision)

	result := engine.Result{Server: r.server.Name, Duration: time.Since(startedAt)}
	serverError, isServerError := errors.AsType[*mcp.Error](callErr)
	var failureReason string
	switch {
	case callErr == nil:
		result.Content, result.NeedsInput = content, mcp.NeedsInput(content)
		g.recordResourceLinks(c, r.server, content)
	case isServerError:
		result.ServerError = serverError.Object
		if serverError.Code() == mcp.CodeHeaderMismatch { // the tool's schema may have changed
			g.registry.Relist(r.server.Server)
		}
	default:
		result.Failure, failureReason = g.classifyFailure(ctx, r.server.Name, callErr)
	}

	outcome, err := g.engine.Report(ctx, decision, result)
	switch {
	case err != nil:
		return r.formatFailure("withheld", "the call ran, but "+err.Error())
	case outcome.RunEnded:
		return r.formatFailure("withheld", "its run ended before the call completed")
	case isServerError:
		return rawjson.Value{}, serverError
	case outcome.Status == audit.Withheld:
		return r.formatFailure("withheld", failureReason)
	case callErr != nil:
		c.signIn = newPendingSignIn(r.server.Server, callErr)
		return r.formatFailure("could not complete", failureReason)
	case outcome.Status == audit.InputRequired:
		g.suspended.add(server, content)
		return g.wrapInputRequest(c, decision, content), nil
	case outcome.Content.Get("ttlMs").Exists():
		// ttlMs is 0 because a client could reuse cached content in a later run that lacks the content's
		// label.
		return outcome.Content.With("ttlMs", rawjson.Int(0)), nil
	}
	return outcome.Content, nil
}

// buildServerRequest returns the request that the tool server receives.
func (g *Gateway) buildServerRequest(ctx context.Context, c *call, r *route, decision *engine.Decision) mcp.Request {
	request := r.request
	request.Header, request.RequestInput = nil, nil
	switch {
	case r.call.Continuation != nil:
		request.Params = request.Params.With("requestState", c.state.ServerState)
	case c.state != nil:
		request.Params = request.Params.Without("requestState", "inputResponses")
	}
	if c.request.Notify != nil {
		request.Notify = func(n mcp.Notification) { g.relayNotification(context.WithoutCancel(ctx), c, decision, n) }
	}
	return request
}

// relayNotification forwards n, a notification of c, after the call's labels have been added to the
// run.
func (g *Gateway) relayNotification(ctx context.Context, c *call, decision *engine.Decision, n mcp.Notification) {
	if n.Method == mcp.Progress && c.waitProgress > 0 {
		// Progress must increase, and values up to c.waitProgress were reported during the wait for approval.
		if progress, _ := strconv.ParseFloat(n.Params.Get("progress").String(), 64); progress <= c.waitProgress {
			return
		}
	}
	if isNumericProgress(n) || g.engine.ReportMessage(ctx, decision, n.Method, n.Params) == nil {
		c.request.Notify(n)
	}
}

// isNumericProgress reports whether n contains only numbers and the client's own token.
func isNumericProgress(n mcp.Notification) bool {
	for _, member := range n.Params.Members() {
		isNumber := (member.Name == "progress" || member.Name == "total") && member.Value.Kind() == '0'
		if !isNumber && member.Name != "progressToken" {
			return false
		}
	}
	return n.Method == mcp.Progress
}

// classifyFailure returns the audit outcome of a call that failed with err and got no response, and
// the reason to send to the agent. Sentinel generates the reason text, so the reason adds no label to
// the run.
func (g *Gateway) classifyFailure(ctx context.Context, server string, err error) (audit.Outcome, string) {
	switch {
	case errors.Is(err, mcpclient.ErrTooLarge):
		return audit.Withheld, fmt.Sprintf("%v (%s)", err, g.options.OnResultTooLarge(server))
	case errors.Is(err, mcpclient.ErrTimeout):
		return audit.Timeout, fmt.Sprintf("%v (%s)", err, g.options.OnTimeout(server))
	case ctx.Err() != nil:
		return audit.Cancelled, "it was cancelled"
	}
	return audit.Error, err.Error()
}
