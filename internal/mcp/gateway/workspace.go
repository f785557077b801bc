package gateway

import (
	"context"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Workspace supplies the roots of a gateway's only client, which count as known directories.
type Workspace interface {
	// FetchRoots returns a legacy client's current roots/list result, or the zero value.
	FetchRoots(ctx context.Context) rawjson.Value
	// ListDirectories returns the directories in a roots/list result that may be trusted.
	ListDirectories(roots rawjson.Value) []string
}

// rootsKey is both the key and the requestState of Sentinel's roots/list input request. The state is
// not sealed, because it grants no access: the client chooses its roots.
const rootsKey = "sentinel_roots"

// takeRootsResponse moves a modern client's response to Sentinel's roots/list from the request
// to c.workspace. The request then counts as the first round trip of its call.
func (g *Gateway) takeRootsResponse(c *call) {
	params := c.request.Params
	if state, _ := params.Get("requestState").Text(); state == rootsKey && g.options.Workspace != nil {
		c.workspace, c.hasWorkspace = g.options.Workspace.ListDirectories(params.Get("inputResponses", rootsKey)), true
		c.request.Params = params.Without("requestState", "inputResponses")
	}
}

// loadWorkspace sets c.workspace if the policy decision can depend on the workspace. A modern client
// does not report changes to its roots, so the client must send its roots for each such call;
// loadWorkspace then returns the input_required result that requests the roots.
func (g *Gateway) loadWorkspace(ctx context.Context, c *call, r *route) (inputRequired rawjson.Value) {
	switch {
	case g.options.Workspace == nil, c.hasWorkspace:
	case c.state != nil:
		c.workspace = c.state.Workspace
	case !mcp.Declares(c.request.Client.Capabilities, "roots") || !g.usesPaths(c, r):
	case c.request.Client.Legacy:
		c.workspace = g.options.Workspace.ListDirectories(g.options.Workspace.FetchRoots(ctx))
	default:
		return mcp.InputRequired(rootsKey, mcp.NewInputRequest(rootsKey, mcp.RootsList, rawjson.Object()))
	}
	return rawjson.Value{}
}

// usesPaths reports whether r is a declaration of intent, or calls a tool that has a path target.
func (g *Gateway) usesPaths(c *call, r *route) bool {
	if c.request.Method != mcp.ToolsCall || r.call.BlockReason != "" {
		return false
	}
	activePolicy := g.engine.BindPolicy(c.caller.Tenant, r.call.Catalogue).Policy
	return activePolicy.IsIntentCall(policy.Tool, r.call.Name) || activePolicy.Tool(r.call.Name).CountPathTargets() > 0
}
