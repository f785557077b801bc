package hooks

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/hooks/command"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// claudeClientTools stay inside Claude Code.
var claudeClientTools = []string{
	"AskUserQuestion", "BashOutput", "CronDelete", "CronList", "EnterPlanMode", "ExitPlanMode", "KillBash", "KillShell",
	"ListAgents", "ListMcpResourcesTool", "ProposeGoal", "ReadNotifications", "RefreshMcpTools", "ReportFindings", "Skill",
	"StructuredOutput", "TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "TaskUpdate", "TodoWrite", "ToolSearch",
}

func newClaudeClient() client {
	return client{
		eventKinds: map[string]eventKind{
			"SessionStart": sessionStart, "UserPromptSubmit": promptSubmitted,
			"PreToolUse": beforeTool, "PostToolUse": afterTool, "PostToolUseFailure": afterTool,
		},
		style:              command.Stateful,
		translate:          translateClaudeTool,
		formatResponse:     formatClaudeResponse,
		canPrompt:          canClaudePrompt,
		listSearchResults:  listClaudeSearchResults,
		findParent:         findClaudeParent,
		findStartDirectory: func(event *Event) string { return getText(event.fields, "session_root_dir") },
		findPlanDirectory: func(_ *Event, home string) string {
			return filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(home, ".claude")), "plans")
		},
	}
}

// canClaudePrompt reports whether the decision ask is sure to reach a person. In the mode
// bypassPermissions, Claude Code runs the call if its own safety check would ask too, as for a Git hook.
func canClaudePrompt(event *Event) bool {
	return slices.Contains([]string{"default", "acceptEdits", "plan"}, getText(event.fields, "permission_mode"))
}

func translateClaudeTool(event *Event) toolCall {
	input := event.input
	searchDirectory := joinPath(event.directory, getText(input, "path"))
	switch event.toolName {
	case "Bash":
		return newShellCall(event, event.directory)
	case "Monitor":
		if !input.Get("ws").Exists() {
			return newShellCall(event, event.directory)
		}
	case "PowerShell":
		return newCall(toolShellUnconfined, map[string]any{"command": input.Get("command"), "directory": event.directory})
	case "Read":
		call := newReadCall(event, listTexts(input.Get("file_path")), nil)
		call.isRedirectableRead = true
		return call
	case "LSP":
		return newReadCall(event, listTexts(input.Get("filePath")), nil)
	case "Glob":
		return newReadCall(event, []string{findGlobRoot(searchDirectory, getText(input, "pattern"))}, nil)
	case "Grep":
		return newReadCall(event, nil, []string{searchDirectory})
	case "Write", "Edit", "MultiEdit":
		return newWriteCall(input, event.directory, listTexts(input.Get("file_path"))...)
	case "NotebookEdit":
		return newWriteCall(input, event.directory, listTexts(input.Get("notebook_path"))...)
	case "WebFetch":
		return newFetchCall(event, listTexts(input.Get("url")))
	case "WebSearch":
		return newSearchCall(event, getText(input, "query"))
	case "Agent", "Task":
		if getText(input, "isolation") != "remote" {
			return newClientCall(event)
		}
	case "SendMessage": // any other recipient may be another session, on any machine
		if isSubagentID(getText(input, "to")) {
			return newClientCall(event)
		}
	case "ScheduleWakeup", "CronCreate":
		call := newClientCall(event)
		if durable := input.Get("durable"); durable.Exists() && durable.Kind() != 'f' { // it outlives the conversation
			call = newUnknownCall(event)
		}
		call.scheduledPrompt = getText(input, "prompt")
		return call
	}
	call := newOtherCall(event, claudeClientTools)
	if server := getText(event.fields, "mcp_server", "name"); call.server != "" && server != "" {
		call.server = server // a name that contains __ splits ambiguously
	}
	return call
}

// isSubagentID reports whether text is the letter a and 16 hexadecimal digits.
func isSubagentID(text string) bool {
	return len(text) == 17 && text[0] == 'a' && strings.Trim(text, "0123456789abcdef") == ""
}

// formatClaudeResponse skips the client's prompt for a rewritten command, which the user's allow rules
// cannot match. The user's deny and ask rules still apply, and so does plan mode.
func formatClaudeResponse(event *Event, r response) rawjson.Value {
	if getText(event.fields, "permission_mode") == "plan" {
		return formatPermissionResponse(event, r, "")
	}
	return formatPermissionResponse(event, r, "allow")
}

func listClaudeSearchResults(response rawjson.Value) (results []searchResult) {
	for _, group := range response.Get("results").Items() { // a string is a model's commentary
		for _, item := range group.Get("content").Items() {
			results = append(results, searchResult{url: getText(item, "url"), site: getText(item, "url")})
		}
	}
	return results
}
