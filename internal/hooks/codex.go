package hooks

import (
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/hooks/command"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// codexClientTools stay inside Codex. An event joins a tool's namespace and name without a separator.
var codexClientTools = []string{
	"clockcurr_time", "clocksleep", "create_goal", "environment_info", "get_context_remaining", "get_goal", "list_agent_models",
	"list_available_plugins_to_install", "list_mcp_resource_templates", "list_mcp_resources", "memorieslist", "memoriesread",
	"memoriessearch", "new_context", "request_user_input", "request_user_input_async", "send_message_to_user_async", "skillslist",
	"skillsread", "tool_search", "update_goal", "update_plan", "wait_for_environment",
}

// codexSubagentTools exist with and without each of codexSubagentNamespaces.
var (
	codexSubagentTools = []string{
		"close_agent", "followup_task", "interrupt_agent", "list_agents", "resume_agent", "send_input", "send_message", "spawn_agent", "wait_agent",
	}
	codexSubagentNamespaces = []string{"collaboration", "multi_agent_v1"}
)

func newCodexClient() client {
	return client{
		eventKinds: map[string]eventKind{
			"SessionStart": sessionStart, "UserPromptSubmit": promptSubmitted, "PreToolUse": beforeTool, "PostToolUse": afterTool,
		},
		style:     command.Plain,
		translate: translateCodexTool,
		// Without the decision allow, Codex runs the original command.
		formatResponse: func(event *Event, r response) rawjson.Value { return formatPermissionResponse(event, r, "allow") },
		findParent:     func(event *Event) string { return getText(readCodexMetadata(event), "forked_from_id") },
		// The cwd of a tool's event is the workdir argument, which the model chooses.
		findStartDirectory: func(event *Event) string {
			if event.kind == sessionStart || event.kind == promptSubmitted {
				return ""
			}
			return getText(readCodexMetadata(event), "cwd")
		},
	}
}

func translateCodexTool(event *Event) toolCall {
	text := getText(event.input, "command")
	switch event.toolName {
	case "Bash":
		patch, isPatch := command.ParsePatch(text, event.directory)
		if !isPatch {
			return newShellCall(event, event.directory)
		}
		call := newPatchCall(patch)
		call.command = patch.Format()
		return call
	case "apply_patch":
		call := newPatchCall(command.Patch{Directory: event.directory, Text: text})
		// Codex fires a second event for a patch that it has intercepted in a shell command.
		call.isEvaluated = event.kind == beforeTool && getText(event.fields, "parent_tool_use_id") != ""
		return call
	case "view_image":
		return newReadCall(event, listTexts(event.input.Get("path")), nil)
	case "webrun":
		return translateCodexWebTool(event)
	}
	for _, namespace := range codexSubagentNamespaces {
		if slices.Contains(codexSubagentTools, strings.TrimPrefix(event.toolName, namespace)) {
			return newClientCall(event)
		}
	}
	return newOtherCall(event, codexClientTools)
}

// translateCodexWebTool maps a call that only searches or only opens pages. Any other is unknown.
func translateCodexWebTool(event *Event) toolCall {
	operations := event.input.Without("response_length")
	var values []string
	switch {
	case len(operations.Without("search_query").Members()) == 0:
		for _, item := range operations.Get("search_query").Items() {
			values = append(values, getText(item, "q"))
		}
		return newSearchCall(event, strings.Join(values, "\n"))
	case len(operations.Without("open").Members()) == 0:
		for _, item := range operations.Get("open").Items() {
			values = append(values, getText(item, "ref_id"))
		}
		return newFetchCall(event, values)
	}
	return newUnknownCall(event)
}

var patchPathMarkers = []string{"*** Add File: ", "*** Delete File: ", "*** Update File: ", "*** Move to: "}

// newPatchCall returns the call that writes the files of patch. Codex accepts spaces around a marker,
// so a context line that resembles one counts too.
func newPatchCall(patch command.Patch) toolCall {
	var paths []string
	for line := range strings.Lines(patch.Text) {
		for _, marker := range patchPathMarkers {
			if path, hasMarker := strings.CutPrefix(strings.TrimSpace(line), marker); hasMarker {
				paths = append(paths, path)
			}
		}
	}
	return newWriteCall(rawjson.Object().With("patch", rawjson.String(patch.Text)), patch.Directory, paths...)
}
