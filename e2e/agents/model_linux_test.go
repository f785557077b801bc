package agents_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

type object = map[string]any

// toolCall is one call that the scripted model makes.
type toolCall struct {
	name      string
	namespace string // Codex's MCP tools only
	arguments object
	rawInput  string // replaces arguments for Codex's free-form tools
}

// wireFormat is the part of a model API that the script depends on.
type wireFormat struct {
	// toolMarker occurs in each request of the agent loop, and in no auxiliary request.
	toolMarker string
	// isResult reports whether node, an object in a request, is a tool result.
	isResult func(node object) bool
	// buildEvents returns the streamed response that makes call, or ends the turn if call is nil.
	buildEvents func(index int, call *toolCall) []object
}

// scriptedModel is a model API on loopback. Each request of the agent loop sends the previous call's
// result to results, and then waits for the next call. Closing calls ends the turn.
type scriptedModel struct {
	url     string
	format  wireFormat
	calls   chan toolCall
	results chan string

	mu       sync.Mutex
	requests []string
}

func startModel(t *testing.T, format wireFormat) *scriptedModel {
	model := &scriptedModel{format: format, calls: make(chan toolCall), results: make(chan string, 1)}
	server := httptest.NewServer(model)
	t.Cleanup(server.Close)
	model.url = server.URL
	return model
}

// joinRequests returns everything that the model was sent.
func (m *scriptedModel) joinRequests() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Join(m.requests, "\n")
}

func (m *scriptedModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m.mu.Lock()
	m.requests = append(m.requests, string(body))
	index := len(m.requests)
	m.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	var request any
	if json.Unmarshal(body, &request) != nil || strings.Contains(strings.ToLower(r.URL.Path), "count") {
		fmt.Fprint(w, `{"input_tokens":1,"totalTokens":1}`)
		return
	}
	var call *toolCall
	if strings.Contains(string(body), m.format.toolMarker) {
		call = m.exchangeResult(r, m.findLastResult(request))
	}
	events := m.format.buildEvents(index, call)
	if strings.HasSuffix(r.URL.Path, ":generateContent") {
		fmt.Fprint(w, formatJSON(events[0]))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if eventType, ok := event["type"]; ok {
			fmt.Fprintf(w, "event: %s\n", eventType)
		}
		fmt.Fprintf(w, "data: %s\n\n", formatJSON(event))
	}
}

// exchangeResult delivers result, and returns the next call, or nil if the script has ended.
func (m *scriptedModel) exchangeResult(r *http.Request, result string) *toolCall {
	select {
	case m.results <- result:
	default: // the script has ended
	}
	select {
	case call, ok := <-m.calls:
		if ok {
			return &call
		}
	case <-r.Context().Done():
	}
	return nil
}

// findLastResult returns the strings in the last tool result of request, one per line.
func (m *scriptedModel) findLastResult(request any) string {
	var lastResult any
	walkJSON(request, func(value any) {
		if node, ok := value.(object); ok && m.format.isResult(node) {
			lastResult = node
		}
	})
	var text strings.Builder
	walkJSON(lastResult, func(value any) {
		if line, ok := value.(string); ok {
			fmt.Fprintln(&text, line)
		}
	})
	return text.String()
}

func walkJSON(value any, visit func(any)) {
	visit(value)
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			walkJSON(element, visit)
		}
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			walkJSON(value[key], visit)
		}
	}
}

func formatJSON(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(encoded)
}

var anthropicMessages = wireFormat{
	toolMarker: `"name":"Bash"`,
	isResult:   func(node object) bool { return node["type"] == "tool_result" },
	buildEvents: func(index int, call *toolCall) []object {
		block, delta, stopReason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": "done"}, "end_turn"
		if call != nil {
			block = object{"type": "tool_use", "id": fmt.Sprint("toolu_", index), "name": call.name, "input": object{}}
			delta, stopReason = object{"type": "input_json_delta", "partial_json": formatJSON(call.arguments)}, "tool_use"
		}
		usage := object{"input_tokens": 1, "output_tokens": 1}
		return []object{
			{"type": "message_start", "message": object{"id": fmt.Sprint("msg_", index), "type": "message", "role": "assistant", "model": "scripted", "content": []any{}, "usage": usage}},
			{"type": "content_block_start", "index": 0, "content_block": block},
			{"type": "content_block_delta", "index": 0, "delta": delta},
			{"type": "content_block_stop", "index": 0},
			{"type": "message_delta", "delta": object{"stop_reason": stopReason}, "usage": usage},
			{"type": "message_stop"},
		}
	},
}

var openAIResponses = wireFormat{
	toolMarker: `"name":"exec_command"`,
	isResult: func(node object) bool {
		return node["type"] == "function_call_output" || node["type"] == "custom_tool_call_output"
	},
	buildEvents: func(index int, call *toolCall) []object {
		callID := fmt.Sprint("call_", index)
		var item object
		switch {
		case call == nil:
			item = object{"type": "message", "role": "assistant", "id": "m", "content": []object{{"type": "output_text", "text": "done"}}}
		case call.rawInput != "":
			item = object{"type": "custom_tool_call", "call_id": callID, "name": call.name, "input": call.rawInput}
		default:
			item = object{"type": "function_call", "call_id": callID, "name": call.name, "arguments": formatJSON(call.arguments)}
			if call.namespace != "" {
				item["namespace"] = call.namespace
			}
		}
		response := object{"id": fmt.Sprint("response_", index)}
		return []object{
			{"type": "response.created", "response": response},
			{"type": "response.output_item.done", "item": item},
			{"type": "response.completed", "response": response},
		}
	},
}

var geminiGenerateContent = wireFormat{
	toolMarker: `"name":"run_shell_command"`,
	isResult:   func(node object) bool { return node["functionResponse"] != nil },
	buildEvents: func(_ int, call *toolCall) []object {
		part := object{"text": "done"}
		if call != nil {
			part = object{"functionCall": object{"name": call.name, "args": call.arguments}}
		}
		return []object{{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}}
	},
}
