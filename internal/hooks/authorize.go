package hooks

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/escape"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// authorizeTool evaluates the call of a beforeTool event.
func (h *handler) authorizeTool(ctx context.Context) (response, error) {
	call := h.translateTool()
	if call.isEvaluated {
		return response{}, nil
	}
	if call.identity.IsSentinel {
		return response{}, h.delegateCall(ctx, call)
	}
	if call.name == toolShell && call.err == nil {
		call = h.classifyShellCall(ctx, call)
	}
	if err := h.recordScheduledPrompt(call.scheduledPrompt); err != nil {
		return response{}, err
	}
	callID := h.getCallID(call)
	request := h.buildEngineCall(call, callID)
	for {
		decision, err := h.authorizePaused(ctx, call, request)
		if err != nil {
			return response{}, err
		}
		switch decision.Decision {
		case policy.Allow:
			return response{command: call.command, filePath: call.temporaryPath}, nil
		case policy.Deny:
			return response{denialReason: formatDenial(request, decision.Reason)}, nil
		}
		h.OnApprovalWait()
		resolution, err := h.Engine.WaitForApproval(ctx, decision, engine.Waiter{})
		switch {
		case err != nil:
			return response{}, err
		case resolution.ShouldRetry:
			request.Retry = decision.Retry()
		case !resolution.IsPending:
			return response{denialReason: formatDenial(request, resolution.DenialReason)}, nil
		case request.Detached.ClientPrompts:
			return h.askInClient(request, call, decision), nil
		default:
			return response{denialReason: formatDenial(request, resolution.DenialReason+"."+formatSandboxError(call)+formatTemporaryHint(call)+h.formatApprovalSteps(decision))}, nil
		}
	}
}

// delegateCall leaves the evaluation of call to `sentinel stdio`, in the conversation's run.
func (h *handler) delegateCall(ctx context.Context, call toolCall) error {
	if id := getText(h.event.fields, "tool_use_id"); id != "" {
		return h.Engine.DelegateCall(ctx, h.conversation, id)
	}
	return h.Engine.DelegateCall(ctx, h.conversation, engine.DeriveCallIDs(call.serverTool, call.arguments)...)
}

// askInClient returns the response that makes the client prompt for decision.
func (h *handler) askInClient(request *engine.Call, call toolCall, decision *engine.Decision) response {
	var reason strings.Builder
	fmt.Fprintf(&reason, "Sentinel: '%s' needs approval %s: %s.", request.Audit.Name, decision.Approval.ID, decision.Reason)
	if call.script != "" {
		fmt.Fprintf(&reason, "\nCommand: %s\n", escape.Line(call.script))
	}
	for _, untrusted := range decision.UntrustedDestinations {
		fmt.Fprintf(&reason, " Destination: %s.", escape.Line(untrusted.Text))
	}
	return response{askReason: reason.String() + formatSandboxError(call) + h.formatApprovalSteps(decision), command: call.command}
}

// formatApprovalSteps tells how the user approves decision. The agent cannot: its shell is confined.
func (h *handler) formatApprovalSteps(decision *engine.Decision) string {
	if !h.Engine.HasApprover(run.Operator) {
		return ""
	}
	steps := fmt.Sprintf(" The user can approve it in their own terminal with `%s approvals approve %s`", h.CommandPrefix, decision.Approval.ID)
	if len(decision.GrantOptions) > 0 {
		steps += ", adding `--scope run` or `--scope always` to cover later calls"
	}
	return steps + "; the same call then runs."
}

// formatSandboxError tells why a shell command cannot be confined, or returns "".
func formatSandboxError(call toolCall) string {
	if call.sandboxErr == nil {
		return ""
	}
	return " The command would run unconfined: " + call.sandboxErr.Error() + "."
}

func formatDenial(request *engine.Call, reason string) string {
	return fmt.Sprintf("SENTINEL blocked '%s': %s", request.Audit.Name, reason)
}

// catalogue describes the one server that a call addresses.
type catalogue struct{ server policy.Server }

func (c *catalogue) PolicyServers() []policy.Server { return []policy.Server{c.server} }

func newCatalogue(call toolCall) *catalogue {
	server := policy.Server{IsExternal: true, Preset: policy.CodingPreset}
	name := call.name
	if call.server != "" {
		name = call.serverTool
		server.Preset, server.Prefix = call.identity.Preset, strings.TrimSuffix(call.name, name)
	}
	server.Tools = []rawjson.Value{rawjson.Object().With("name", rawjson.String(name))}
	return &catalogue{server}
}

func (h *handler) buildEngineCall(call toolCall, callID string) *engine.Call {
	request := &engine.Call{
		Call:      policy.Call{Kind: policy.Tool, Name: call.name, Arguments: call.arguments, Workspace: h.listWritableDirectories()},
		Catalogue: newCatalogue(call),
		Server:    call.server,
		Audit:     engine.AuditFields{Name: call.name, Arguments: call.arguments}, // a client fires events only for its own tools
		Detached:  &engine.Detached{Origin: engine.OriginHook, CallID: callID},
	}
	if findPlanDirectory := h.event.client.findPlanDirectory; findPlanDirectory != nil {
		request.Workspace = append(request.Workspace, findPlanDirectory(h.event, h.Paths.Home))
	}
	if call.err != nil {
		request.BlockReason = call.err.Error()
	}
	// An event has no schema, so every argument counts as declared. A preset's reviewed arguments still apply.
	for _, member := range call.arguments.Members() {
		request.DeclaredArguments = append(request.DeclaredArguments, member.Name)
	}
	entry := h.Engine.BindPolicy(h.conversation.Run.Tenant, request.Catalogue).Policy.Tool(call.name)
	if entry == nil {
		return request
	}
	request.Audit.DeclaredArguments = request.DeclaredArguments
	if call.server != "" || strings.HasPrefix(call.name, builtinPrefix) { // the agent chose the names
		request.Audit.DeclaredArguments = entry.ReviewedArguments
	}
	request.Detached.ClientPrompts = entry.RateLimit == "" && h.canPromptInClient(call) // nothing would charge the limit
	return request
}

// canPromptInClient reports whether the client's own prompt may approve call. No event follows the
// user's response, so the call must not depend on a path that a confined command can change meanwhile.
func (h *handler) canPromptInClient(call toolCall) bool {
	canPrompt := h.event.client.canPrompt
	return canPrompt != nil && canPrompt(h.event) && h.Engine.HasApprover(run.Client) &&
		call.identity.Preset != policy.FilesystemPreset && !slices.ContainsFunc(call.paths, h.isRedirectable)
}

// isRedirectable reports whether a confined command may be able to change the file that path leads to.
func (h *handler) isRedirectable(path string) bool {
	if resolved, _ := h.Disk.Resolve(path); resolved != path || !filepath.IsAbs(path) {
		return true
	}
	return slices.ContainsFunc(h.listWritableDirectories(), func(directory string) bool {
		resolved, _ := h.Disk.Resolve(directory)
		return destination.IsUnder(strings.ToLower(path), strings.ToLower(resolved))
	})
}

func (h *handler) listWritableDirectories() []string {
	if h.spec.Workspace == "" {
		return slices.Clone(h.spec.WritePaths)
	}
	return append([]string{h.spec.Workspace}, h.spec.WritePaths...)
}

// getCallID returns an id that is the same in both events of a call. Gemini CLI sends none, and changes
// some arguments between the events.
func (h *handler) getCallID(call toolCall) string {
	if id := getText(h.event.fields, "tool_use_id"); id != "" {
		return id
	}
	identity := string(h.event.input.Canonical())
	switch {
	case call.command != "":
		identity = call.command
	case call.script != "":
		identity = call.script
	case len(call.paths) > 0:
		identity, _ = policy.NewDisk().Resolve(filepath.Clean(call.paths[0]))
	}
	return h.hashText(h.event.toolName + " " + identity)
}
