package gateway

import (
	"context"
	"errors"

	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
)

// geminiClientName is the clientInfo.name of Gemini CLI.
const geminiClientName = "gemini-cli-mcp-client"

// listCallIDs returns the ids by which a coding agent's hook may have delegated request.
func listCallIDs(request mcp.Request) []string {
	for _, key := range []string{"claudecode/toolUseId", "callId"} { // Claude Code and Codex
		if callID, found := request.Params.Get("_meta", key).Text(); found {
			return []string{callID}
		}
	}
	if client, _ := request.Client.Info.Get("name").Text(); client != geminiClientName {
		return nil
	}
	tool, _ := request.Params.Get("name").Text()
	return engine.DeriveCallIDs(tool, request.Params.Get("arguments"))
}

// joinConversation moves c to the run of a conversation, if that conversation's hook has delegated c.
// It applies only to a gateway with a single client, since a caller must not choose its run.
func (g *Gateway) joinConversation(ctx context.Context, c *call) error {
	if g.options.Workspace == nil || c.request.Method != mcp.ToolsCall {
		return nil
	}
	found, err := g.engine.FindDelegatedRun(ctx, c.caller.Tenant, listCallIDs(c.request))
	switch {
	case errors.Is(err, run.ErrNotFound):
	case err != nil:
		return mcp.Errorf(mcp.CodeDenied, "cannot find the call's conversation: %v", err)
	default:
		c.caller.RunID, c.conversationWorkspace = found.ID, found.Workspace
	}
	return nil
}
