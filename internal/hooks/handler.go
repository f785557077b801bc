package hooks

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/hooks/mcpservers"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/sandbox"
)

// Options are the dependencies of [Handle].
type Options struct {
	Engine *engine.Engine
	Paths  Paths
	// Disk protects Sentinel's own files.
	Disk *policy.Disk
	// CommandPrefix starts a shell command that runs Sentinel on the same store.
	CommandPrefix string
	// CheckSandbox returns an error if the sandbox does not work.
	CheckSandbox func(context.Context) error
	// Config identifies the store, so that an MCP server which is `sentinel stdio` on it is recognised.
	Config *config.Config
	// OnApprovalWait is called before each wait for an approver.
	OnApprovalWait func()
	// Retention is how long an unused conversation keeps its temporary files. Zero keeps them.
	Retention time.Duration
}

// handler is the state of one call to [Handle].
type handler struct {
	Options
	event        *Event
	conversation engine.Conversation
	spec         sandbox.Spec
}

// Handle handles event, and returns the hook's standard output, which may be absent. After an error,
// the hook must block the event.
func Handle(ctx context.Context, options Options, event *Event) (rawjson.Value, error) {
	h := &handler{Options: options, event: event}
	if isJoined, err := h.joinConversation(ctx); !isJoined || err != nil {
		return rawjson.Value{}, err
	}
	extraPaths := h.Engine.BindPolicy(authn.DefaultTenant, nil).Policy.SandboxPaths()
	h.spec = h.Paths.BuildSandboxSpec(h.conversation.Run.Workspace, h.conversation.Run.ID, extraPaths)
	if event.kind == beforeTool || event.kind == promptSubmitted {
		if err := h.endPromptPause(ctx); err != nil {
			return rawjson.Value{}, err
		}
	}
	switch event.kind {
	case beforeTool:
		decided, err := h.authorizeTool(ctx)
		return event.client.formatResponse(event, decided), err
	case afterTool:
		return h.reportTool(ctx)
	case promptSubmitted:
		if err := h.addPrompt(ctx, extractUserPrompt(event)); err != nil {
			return rawjson.Value{}, err
		}
		return h.sweepWorkspace(ctx)
	}
	h.deleteExpiredState(time.Now().Add(cleanupTimeout))
	return rawjson.Value{}, nil
}

// translateTool returns the call of a beforeTool or afterTool event.
func (h *handler) translateTool() toolCall {
	call := h.event.client.translate(h.event)
	if call.server != "" {
		call.identity = mcpservers.Identify(mcpservers.Query{
			Client: h.event.clientName, Name: call.server, Source: getText(h.event.fields, "mcp_server", "source"),
			Workspace: cmp.Or(h.spec.Workspace, h.event.directory), Environment: os.Environ(), Config: h.Config,
		})
	}
	return h.redirectTemporaryRead(call)
}

// sweepWorkspace quarantines the protected files of background and killed commands, and returns the
// output that tells the agent and the user so.
func (h *handler) sweepWorkspace(ctx context.Context) (rawjson.Value, error) {
	result, err := sandbox.Sweep(ctx, h.spec)
	notice := result.FormatNotice()
	if err != nil || notice == "" {
		return rawjson.Value{}, err
	}
	output := formatSpecificOutput(h.event, map[string]any{"additionalContext": notice})
	return output.With("systemMessage", rawjson.String(notice)), nil // the user may have created a file
}
