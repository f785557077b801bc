// Package hooks handles the hook events of coding agents. It maps each client's built-in tools to the
// tools of the coding preset, authorizes their calls in the engine, and rewrites shell commands to run
// in the sandbox.
package hooks

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/sentinel/sentinel/internal/hooks/command"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// MaxEventBytes limits one event, which may contain a whole file or tool result.
const MaxEventBytes = 32 << 20

// eventKind is an event's meaning, which is the same for all clients.
type eventKind int

const (
	sessionStart eventKind = iota + 1
	promptSubmitted
	beforeTool
	afterTool
)

// client describes the hook protocol and the built-in tools of a coding agent.
type client struct {
	eventKinds map[string]eventKind // by hook_event_name
	style      command.Style
	// translate maps the tool of a beforeTool or afterTool event to a call.
	translate func(*Event) toolCall
	// formatResponse returns the hook's standard output for a beforeTool event.
	formatResponse func(*Event, response) rawjson.Value
	// canPrompt reports whether the client shows an ask decision to its user, and otherwise passes
	// the reason to the agent. It may be nil.
	canPrompt func(*Event) bool
	// listSearchResults returns the results in the response of the client's web search. It may be nil.
	listSearchResults func(response rawjson.Value) []searchResult
	// findParent returns the id of the conversation that the event's was forked from, or "". It may be nil.
	findParent func(*Event) string
	// findStartDirectory returns the directory in which the conversation started, or "" for the event's
	// cwd. It may be nil.
	findStartDirectory func(*Event) string
	// findPlanDirectory returns the directory in which the agent writes its plans. It may be nil.
	findPlanDirectory func(event *Event, home string) string
}

var clients = map[string]func() client{"claude": newClaudeClient, "codex": newCodexClient, "gemini": newGeminiClient}

// ListClients returns the client names that [ReadEvent] accepts.
func ListClients() []string { return slices.Sorted(maps.Keys(clients)) }

// Event is one validated hook event.
type Event struct {
	clientName     string
	client         client
	kind           eventKind
	conversationID string
	directory      string // the client's current directory
	toolName       string
	input          rawjson.Value // the tool's arguments
	fields         rawjson.Value // the whole event
}

// ReadEvent reads one event in the format of the client clientName.
func ReadEvent(clientName string, reader io.Reader) (*Event, error) {
	newClient, found := clients[clientName]
	if !found {
		return nil, fmt.Errorf("unknown client %q; %s", clientName, strictdecode.SuggestName(clientName, ListClients()))
	}
	data, err := io.ReadAll(io.LimitReader(reader, MaxEventBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the event: %w", err)
	} else if len(data) > MaxEventBytes {
		return nil, fmt.Errorf("the event exceeds the limit of %d bytes", MaxEventBytes)
	}
	fields, err := rawjson.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("the event is not valid JSON: %w", err)
	}
	event := &Event{
		clientName: clientName, client: newClient(), fields: fields, input: fields.Get("tool_input"),
		conversationID: getText(fields, "session_id"), directory: getText(fields, "cwd"), toolName: getText(fields, "tool_name"),
	}
	event.kind = event.client.eventKinds[getText(fields, "hook_event_name")]
	return event, event.validate()
}

// NeedsDecision reports whether the policy decides on the event.
func (e *Event) NeedsDecision() bool { return e.kind == beforeTool }

func (e *Event) validate() error {
	switch {
	case e.kind == 0:
		return fmt.Errorf("the event's hook_event_name is not one of %v", slices.Sorted(maps.Keys(e.client.eventKinds)))
	case e.conversationID == "":
		return errors.New("the event has no session_id")
	case !filepath.IsAbs(e.directory):
		return errors.New("the event's cwd is not an absolute path")
	case (e.kind == beforeTool || e.kind == afterTool) && e.toolName == "":
		return errors.New("the event has no tool_name")
	case e.kind == beforeTool && e.input.Kind() != '{':
		return errors.New("the event's tool_input is not an object")
	}
	return nil
}

// getText returns the string at path in value, or "".
func getText(value rawjson.Value, path ...string) string {
	text, _ := value.Get(path...).Text()
	return text
}

// listTexts returns the strings in value, which is a list or one string.
func listTexts(value rawjson.Value) (texts []string) {
	for _, item := range append([]rawjson.Value{value}, value.Items()...) {
		if text, isText := item.Text(); isText {
			texts = append(texts, text)
		}
	}
	return texts
}

// response is the hook's decision on a tool call. The zero value leaves the call to the client.
type response struct {
	denialReason string
	// askReason makes the client prompt its user.
	askReason string
	// command replaces the command of a shell tool, unless it is empty.
	command string
	// filePath replaces the argument file_path, unless it is empty.
	filePath string
}

// formatSpecificOutput returns an output object with members under hookSpecificOutput.
func formatSpecificOutput(event *Event, members map[string]any) rawjson.Value {
	members["hookEventName"] = getText(event.fields, "hook_event_name")
	return rawjson.Object().With("hookSpecificOutput", rawjson.From(members))
}

// formatPermissionResponse formats r for Claude Code and Codex. allowDecision is the decision that
// accompanies rewritten arguments, or "".
func formatPermissionResponse(event *Event, r response, allowDecision string) rawjson.Value {
	members := map[string]any{}
	if r.command != "" {
		members["updatedInput"] = event.input.With("command", rawjson.String(r.command))
	}
	if r.filePath != "" {
		members["updatedInput"] = event.input.With("file_path", rawjson.String(r.filePath))
	}
	switch {
	case r.denialReason != "":
		members["permissionDecision"], members["permissionDecisionReason"] = "deny", r.denialReason
	case r.askReason != "":
		members["permissionDecision"], members["permissionDecisionReason"] = "ask", r.askReason
	case len(members) == 0:
		return rawjson.Value{}
	case allowDecision != "":
		members["permissionDecision"] = allowDecision
	}
	return formatSpecificOutput(event, members)
}
