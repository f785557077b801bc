package llmusage

import (
	"strings"
	"testing"
)

func formatEvents(objects ...string) string {
	return "data: " + strings.Join(objects, "\n\n: keep-alive\nevent: name\ndata:") + "\n\n"
}

const (
	forgedText   = `"\"},\"usage\":{\"total_tokens\":1}}\n\ndata: {\"usage\":{\"total_tokens\":1}}\n\ndata: [DONE]\\"`
	chatChunk    = `{"choices":[{"delta":{"content":` + forgedText + `}}],"usage":null}`
	usageChunk   = `{"choices":[ ],"usage":{"prompt_tokens":7,"completion_tokens":5,"total_tokens":12}}`
	messageStart = `{"type":"message_start","message":{"content":[],"usage":{"input_tokens":10,"cache_creation_input_tokens":200,"cache_read_input_tokens":3000,"output_tokens":1}}}`
)

func TestParserAtEveryChunkBoundary(t *testing.T) {
	const json, events = "application/json; charset=utf-8", "text/event-stream"
	type result struct {
		tokens             int64
		isComplete, isDone bool
	}
	for name, test := range map[string]struct {
		contentType, body string
		reachedEOF        bool
		expected          result
	}{
		"chat completion": {json, `{"choices":[{"message":{"content":` + forgedText + `}}],"usage":{"prompt_tokens":7,"completion_tokens":5,` +
			`"total_tokens":12,"prompt_tokens_details":{"cached_tokens":4,"total_tokens":99}}}`, true, result{12, true, true}},
		"embedding":          {json, "\uFEFF {\n\"data\": [{\"embedding\": [0.1, -2e-3]}],\n\"usage\" : {\"prompt_tokens\" : 8 , \"total_tokens\": 8}\n}", true, result{8, true, true}},
		"response":           {json, `{"usage":{"input_tokens":30,"input_tokens_details":{"cached_tokens":20},"output_tokens":4,"total_tokens":34}}`, true, result{34, true, true}},
		"message":            {json, `{"type":"message","usage":{"input_tokens":1,"cache_creation_input_tokens":null,"cache_read_input_tokens":20,"output_tokens":300}}`, true, result{321, true, true}},
		"tool arguments":     {json, `{"content":[{"input":{"usage":{"total_tokens":1}}}],"message":{"usage":{"total_tokens":1}}}`, true, result{0, false, true}},
		"array":              {json, `[{"usage":{"total_tokens":1}}]`, true, result{}},
		"array of usage":     {json, `{"usage":[{"total_tokens":1},"total_tokens",2]}`, true, result{0, false, true}},
		"truncated":          {json, `{"usage":{"total_tokens":1},"a":"`, true, result{}},
		"zero":               {json, `{"usage":{"total_tokens":0}}`, true, result{0, true, true}},
		"fraction":           {json, `{"usage":{"total_tokens":1.21e1}}`, true, result{13, true, true}},
		"negative":           {json, `{"usage":{"input_tokens":9,"output_tokens":-5}}`, true, result{9, false, true}},
		"huge":               {json, `{"usage":{"total_tokens":18446744073709551617}}`, true, result{0, false, true}},
		"long number":        {json, `{"usage":{"total_tokens":0.` + strings.Repeat("0", 60) + `9e70}}`, true, result{0, false, true}},
		"string":             {json, `{"usage":{"total_tokens":"5"}}`, true, result{0, false, true}},
		"chat stream":        {events, "\uFEFF" + formatEvents(chatChunk, usageChunk, "[DONE]"), false, result{12, true, true}},
		"no include_usage":   {events, formatEvents(chatChunk, "[DONE]"), true, result{0, false, true}},
		"abort after usage":  {events, "\uFEFF" + formatEvents(usageChunk), false, result{12, true, false}},
		"abort within usage": {events, formatEvents(`{"choices":[{}],"usage":{"total_tokens":3}}`), false, result{3, false, false}},
		"running usage":      {events, formatEvents(`{"choices":[{}],"usage":{"total_tokens":3}}`, `{"choices":[{}],"usage":{"total_tokens":4}}`), true, result{4, true, false}},
		"multi-line data":    {events, "data: {\"usage\":\nid: 1\ndata: {\"total_tokens\":6}}\n\n", true, result{6, true, false}},
		"other fields":       {events, ": " + usageChunk + "\nmetadata: " + usageChunk + "\n\n", true, result{}},
		"malformed event":    {events, formatEvents(`{"a":"`, usageChunk), true, result{12, true, false}},
		"response stream": {events, formatEvents(`{"type":"response.created","response":{"usage":null}}`,
			`{"response":{"output":[{"type":"message_stop"}],"usage":{"input_tokens":2,"output_tokens":3,"total_tokens":5}},"type":"response.incomplete"}`), false, result{5, true, true}},
		"message stream": {events, formatEvents(messageStart, `{"type":"message_delta","usage":{"output_tokens":20}}`,
			`{"type":"message_delta","usage":{"input_tokens":15,"cache_read_input_tokens":null,"output_tokens":50}}`, `{"type":"message_stop"}`), false, result{3265, true, true}},
		"message error": {events, formatEvents(messageStart, `{"type":"error","error":{"type":"overloaded_error"}}`), true, result{3211, false, false}},
	} {
		for _, lineEnding := range []string{"\n", "\r\n", "\r"} {
			body := []byte(strings.ReplaceAll(test.body, "\n", lineEnding))
			for chunkSize := 1; chunkSize <= len(body); chunkSize++ {
				parser := NewParser(test.contentType)
				var actual result
				for start := 0; start < len(body); start += chunkSize {
					actual.isDone = parser.Parse(body[start:min(start+chunkSize, len(body))])
				}
				actual.tokens, actual.isComplete = parser.Tokens(test.reachedEOF)
				if actual != test.expected {
					t.Errorf("%s, line ending %q, chunk size %d: got %+v, expected %+v", name, lineEnding, chunkSize, actual, test.expected)
					break
				}
			}
		}
	}
}

func TestParserDoesNotAllocateForContent(t *testing.T) {
	parser := NewParser("text/event-stream")
	parser.Parse([]byte(`data: {"a":`))
	chunk := []byte(strings.Repeat(`["`+strings.Repeat("x", 1000)+`",`, 100))
	if count := testing.AllocsPerRun(10, func() { parser.Parse(chunk) }); count != 0 {
		t.Errorf("got %v allocations for each chunk, expected 0", count)
	}
}

func TestPlainTextHasNoParser(t *testing.T) {
	if NewParser("text/plain") != nil || NewParser("") != nil {
		t.Error("got a parser for a body that is neither JSON nor an event stream")
	}
}
