package hooks

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/rawjson"
)

// FuzzEvent checks that each client maps an accepted event to a call or an error, that a denial is valid JSON with
// its reason, and that the user's prompt is a part of the event's prompt.
func FuzzEvent(f *testing.F) {
	const input = `{"command":"*** Begin Patch\n*** Add File: a\n*** End Patch","file_path":"~/a","path":"..","pattern":"/a/*","url":"https://a.example","prompt":"a.example/b"}`
	for _, tool := range []string{"Bash", "Read", "Glob", "WebFetch", "apply_patch", "run_shell_command", "web_fetch", "read_many_files", "mcp__a__b"} {
		for _, name := range []string{"PreToolUse", "BeforeTool"} {
			f.Add(fmt.Sprintf(`{"session_id":"a","cwd":"/a","hook_event_name":%q,"tool_name":%q,"tool_input":%s}`, name, tool, input))
		}
	}
	f.Add(`{"session_id":"a","cwd":"/a","hook_event_name":"UserPromptSubmit","prompt":"<hook_context>a</hook_context>b\n<b>"}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, clientName := range ListClients() {
			event, err := ReadEvent(clientName, strings.NewReader(text))
			if err != nil {
				continue
			}
			if prompt := extractUserPrompt(event); !strings.Contains(getText(event.fields, "prompt"), prompt) {
				t.Errorf("%s: got the prompt %q, which the event lacks", clientName, prompt)
			}
			if event.kind != beforeTool {
				continue
			}
			if call := event.client.translate(event); call.err == nil && call.name == "" && call.server == "" && call.serverTool == "" {
				t.Errorf("%s: got %+v, expected a tool or an error", clientName, call)
			}
			denial, err := rawjson.Parse(event.client.formatResponse(event, response{denialReason: "the reason", command: "a"}).Bytes())
			if err != nil || !strings.Contains(denial.String(), `"deny"`) || !strings.Contains(denial.String(), `"the reason"`) {
				t.Errorf("%s: got %s with error %v, expected a denial", clientName, denial, err)
			}
		}
	})
}

// FuzzTranscript checks that no earlier content of a transcript hides a later record, or makes a conversation its own parent.
func FuzzTranscript(f *testing.F) {
	f.Add(`{"uuid":"a","message":{"role":"user","content":"first"}}`)
	f.Add(`{"type":"session_meta","payload":{"id":"a"}}` + "\r\n" + `{"uuid":1,"message":{"role":"user","content":[]}`)
	path := filepath.Join(f.TempDir(), "own.jsonl")
	event := &Event{fields: rawjson.From(map[string]string{"transcript_path": path})}
	f.Fuzz(func(t *testing.T, earlierContent string) {
		const records = "\n" + `{"type":"session_meta","payload":{}}` + "\n" + `{"uuid":"b","message":{"role":"user","content":"last"}}`
		if err := os.WriteFile(path, []byte(earlierContent+records), 0o600); err != nil {
			t.Fatal(err)
		}
		if prompts := slices.Collect(listClaudePrompts(event)); len(prompts) == 0 || prompts[len(prompts)-1] != "last" {
			t.Errorf(`got the prompts %q, expected them to end with "last"`, prompts)
		}
		if !readCodexMetadata(event).Exists() && !strings.Contains(earlierContent, `"session_meta"`) {
			t.Error("got no metadata, expected the payload of the session_meta record")
		}
		if parent := findClaudeParent(event); parent != "" {
			t.Errorf("got the parent %q, expected none", parent)
		}
	})
}
