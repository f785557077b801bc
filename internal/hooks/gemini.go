package hooks

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/hooks/command"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// geminiClientTools stay inside Gemini CLI.
var geminiClientTools = []string{
	"activate_skill", "ask_user", "complete_task", "enter_plan_mode", "exit_plan_mode", "get_internal_docs", "list_background_processes",
	"list_mcp_resources", "read_background_output", "tracker_add_dependency", "tracker_create_task", "tracker_get_task",
	"tracker_list_tasks", "tracker_update_task", "tracker_visualize", "update_topic", "write_todos",
}

// geminiLocalAgents are the built-in subagents. Any other may be remote or drive a browser.
var geminiLocalAgents = []string{"cli_help", "codebase_investigator", "generalist"}

// geminiSourcePrefix starts the URL of each source that Google's search returns.
const geminiSourcePrefix = "https://vertexaisearch.cloud.google.com/grounding-api-redirect/"

func newGeminiClient() client {
	return client{
		eventKinds: map[string]eventKind{
			"SessionStart": sessionStart, "BeforeAgent": promptSubmitted, "BeforeTool": beforeTool, "AfterTool": afterTool,
		},
		style:             command.Stateless,
		translate:         translateGeminiTool,
		formatResponse:    formatGeminiResponse,
		listSearchResults: listGeminiSearchResults,
		// The transcript is in the directory chats of the project's temporary directory.
		findPlanDirectory: func(event *Event, _ string) string {
			return filepath.Join("/", getText(event.fields, "transcript_path"), "..", "..", event.conversationID, "plans")
		},
	}
}

func translateGeminiTool(event *Event) toolCall {
	if server := getText(event.fields, "mcp_context", "server_name"); server != "" {
		return newMCPCall(event, server, getText(event.fields, "mcp_context", "tool_name"))
	}
	input := event.input
	directory := getText(input, "dir_path")
	switch event.toolName {
	case "run_shell_command":
		return newShellCall(event, joinPath(event.directory, directory))
	case "read_file":
		return newReadCall(event, listTexts(input.Get("file_path")), nil)
	case "list_directory":
		return newReadCall(event, []string{directory}, nil)
	case "glob":
		return newReadCall(event, []string{directory, findGlobRoot(joinPath(event.directory, directory), getText(input, "pattern"))}, nil)
	case "grep_search", "search_file_content":
		return newReadCall(event, nil, []string{directory})
	case "read_many_files":
		var roots []string
		for _, pattern := range listTexts(input.Get("include")) {
			roots = append(roots, findGlobRoot(event.directory, pattern))
		}
		return newReadCall(event, nil, roots)
	case "write_file", "replace":
		call := newWriteCall(input, event.directory, listTexts(input.Get("file_path"))...)
		call.err = checkGeminiEditPath(event)
		return call
	case "web_fetch":
		return newFetchCall(event, append(listTexts(input.Get("url")), listPromptURLs(getText(input, "prompt"))...))
	case "google_web_search":
		return newSearchCall(event, getText(input, "query"))
	case "invoke_agent":
		if slices.Contains(geminiLocalAgents, getText(input, "agent_name")) {
			return newClientCall(event)
		}
	}
	if slices.Contains(geminiClientTools, event.toolName) {
		return newClientCall(event)
	}
	return newUnknownCall(event)
}

// checkGeminiEditPath rejects an edit of a relative path that does not exist. Gemini CLI would edit any
// file in the workspace whose path ends with it, such as .gemini/settings.json for settings.json.
func checkGeminiEditPath(event *Event) error {
	path := getText(event.input, "file_path")
	if getText(event.input, "old_string") == "" || filepath.IsAbs(path) {
		return nil
	}
	if _, err := os.Stat(filepath.Join(event.directory, path)); err != nil {
		return errors.New("the file in argument 'file_path' does not exist; give its absolute path")
	}
	return nil
}

// listPromptURLs returns the words of prompt that Gemini CLI fetches as URLs, and the other links in
// it, which the model that processes the prompt may fetch.
func listPromptURLs(prompt string) (urls []string) {
	var otherWords []string
	for word := range strings.FieldsFuncSeq(prompt, isJavaScriptSpace) {
		if strings.Contains(word, "://") {
			urls = append(urls, word)
		} else {
			otherWords = append(otherWords, word)
		}
	}
	for link := range destination.NewText(strings.Join(otherWords, " ")).Links() {
		urls = append(urls, link.Text)
	}
	return urls
}

func isJavaScriptSpace(r rune) bool { return r == '\ufeff' || unicode.IsSpace(r) && r != '\u0085' }

// formatGeminiResponse never asks: without a terminal, Gemini CLI waits forever for a response.
func formatGeminiResponse(event *Event, r response) rawjson.Value {
	switch {
	case r.denialReason != "":
		return rawjson.From(map[string]string{"decision": "deny", "reason": r.denialReason})
	case r.command != "":
		return formatSpecificOutput(event, map[string]any{"tool_input": event.input.With("command", rawjson.String(r.command))})
	}
	return rawjson.Value{}
}

// listGeminiSearchResults parses the lines "[1] SITE (URL)" that end the response. A model writes the
// text before them and could imitate them, so only Google's opaque redirect URLs count.
func listGeminiSearchResults(response rawjson.Value) (results []searchResult) {
	text := getText(response, "llmContent")
	start := strings.LastIndex(text, "\n\nSources:\n")
	if start < 0 {
		return nil
	}
	for line := range strings.Lines(text[start:]) {
		_, source, _ := strings.Cut(strings.TrimSpace(line), "] ")
		if site, token, found := strings.Cut(source, " ("+geminiSourcePrefix); found {
			results = append(results, searchResult{url: geminiSourcePrefix + strings.TrimSuffix(token, ")"), site: site})
		}
	}
	return results
}
