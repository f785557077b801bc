package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	mcpclient "github.com/sentinel/sentinel/internal/mcp/client"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// signInKey identifies Sentinel's URL elicitation in inputRequests and inputResponses. It also starts the
// requestState, which is not sealed because it only selects the sign-in to wait for.
const signInKey = "sentinel_sign_in"

const (
	// signInTimeout is how long a call waits for a sign-in after its user has agreed to open the link. It is
	// below the 60 s request timeout of common clients.
	signInTimeout = 50 * time.Second
	// signInPromptTimeout is how long a legacy client may take to respond to the elicitation.
	signInPromptTimeout = 5 * time.Minute
)

// pendingSignIn is the sign-in that a rejected call requires.
type pendingSignIn struct {
	server *registry.Server
	*mcpclient.SignInRequiredError
}

// newPendingSignIn returns nil unless callErr can be resolved by opening a link.
func newPendingSignIn(server *registry.Server, callErr error) *pendingSignIn {
	if required, ok := errors.AsType[*mcpclient.SignInRequiredError](callErr); ok && required.Link != "" {
		return &pendingSignIn{server, required}
	}
	return nil
}

func (p *pendingSignIn) buildElicitation() rawjson.Value {
	return rawjson.From(map[string]string{"mode": "url", "url": p.Link, "message": fmt.Sprintf("Sign in to %s, so that Sentinel can call it for you.", p.server.Name)})
}

// handleCallWithSignIn is [Gateway.handleCall]. If the tool server requires a sign-in and the client accepts
// URL elicitation, it sends the link once, waits for the sign-in, and handles the call again from the start.
func (g *Gateway) handleCallWithSignIn(ctx context.Context, c *call) (rawjson.Value, error) {
	wasElicited := g.takeSignInResponse(ctx, c)
	request := c.request
	result, err := g.handleCall(ctx, c)
	// A tool server's own round trips cannot be repeated.
	if c.signIn == nil || wasElicited || c.state.toContinuation() != nil ||
		!mcp.TakesInput(request.Method) || !request.Client.Capabilities.Get("elicitation", "url").Exists() {
		return result, err
	}
	if request.RequestInput == nil {
		state := signInKey + " " + c.signIn.GrantID + " " + c.signIn.server.Name
		return mcp.InputRequired(state, mcp.NewInputRequest(signInKey, mcp.Elicit, c.signIn.buildElicitation())), nil
	}
	if !g.elicitLegacySignIn(ctx, c) {
		return result, err
	}
	return g.handleCall(ctx, &call{caller: c.caller, request: request, waitProgress: c.waitProgress})
}

// takeSignInResponse removes a modern client's response to the URL elicitation from the request, waits for
// the sign-in if the user accepted, and reports whether there was a response.
func (g *Gateway) takeSignInResponse(ctx context.Context, c *call) bool {
	params := c.request.Params
	state, _ := params.Get("requestState").Text()
	state, isResponse := strings.CutPrefix(state, signInKey+" ")
	if !isResponse {
		return false
	}
	c.request.Params = params.Without("requestState", "inputResponses")
	grantID, serverName, _ := strings.Cut(state, " ")
	for _, server := range g.registry.Current().Servers {
		if server.Name == serverName && server.WaitForSignIn != nil && isAccepted(params.Get("inputResponses", signInKey)) {
			g.waitForSignIn(ctx, c, server.Server, grantID)
		}
	}
	return true
}

// elicitLegacySignIn sends the link of c.signIn to a legacy client, and reports whether the user signed in.
func (g *Gateway) elicitLegacySignIn(ctx context.Context, c *call) bool {
	id := rawjson.String(run.NewID())
	waitForResponse, err := c.request.RequestInput(mcp.Elicit, c.signIn.buildElicitation().With("elicitationId", id))
	if err != nil {
		return false
	}
	promptCtx, cancel := g.limitWait(ctx, signInPromptTimeout)
	defer cancel()
	if response, err := waitForResponse(promptCtx); err != nil || !isAccepted(response) || !g.waitForSignIn(ctx, c, c.signIn.server, c.signIn.GrantID) {
		return false
	}
	if c.request.Notify != nil {
		c.request.Notify(mcp.Notification{Method: "notifications/elicitation/complete", Params: rawjson.Object().With("elicitationId", id)})
	}
	return true
}

func isAccepted(elicitationResult rawjson.Value) bool {
	action, _ := elicitationResult.Get("action").Text()
	return action == "accept"
}

func (g *Gateway) waitForSignIn(ctx context.Context, c *call, server *registry.Server, previousGrantID string) bool {
	ctx, cancel := g.limitWait(ctx, signInTimeout)
	defer cancel()
	return server.WaitForSignIn(ctx, c.caller.Account(), previousGrantID)
}

// limitWait returns a context that ends with ctx, after timeout, or when a shutdown begins.
func (g *Gateway) limitWait(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	stop := context.AfterFunc(g.draining, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
