//go:build drill

package soak_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// toolNames lists the tools of every tool server. slow and stuck first report progress. stuck never
// responds, and the others return "ok".
var toolNames = []string{"read", "send", "erase", "slow", "stuck"}

const slowCallDuration = 20 * time.Millisecond

// The tool servers, identified by their tool name prefixes.
var (
	httpServers = []string{"legacy_", "modern_"}
	allServers  = []string{"legacy_", "modern_", "stdio_"}
)

func formatProgress(call mcp.Message) string {
	return fmt.Sprintf(`{"progressToken":%s,"progress":1}`, call.Params.Get("_meta", "progressToken"))
}

func startTools(t *testing.T, era harness.Era) *harness.ToolServer {
	tools := harness.NewToolServerForEra(t, era, toolNames...)
	tools.Handle("slow", func(x *harness.Exchange) {
		x.Notify(mcp.Progress, formatProgress(x.Message))
		time.Sleep(slowCallDuration)
		x.ReplyText("ok")
	})
	tools.Handle("stuck", func(x *harness.Exchange) {
		x.Notify(mcp.Progress, formatProgress(x.Message))
		<-x.HTTP.Context().Done()
	})
	return tools
}

// stdioArgument is the command-line argument that makes the test binary run as a legacy stdio tool
// server.
const stdioArgument = "stdio-tools"

func serveStdio() {
	writeMessage := func(message mcp.Message) { _, _ = os.Stdout.Write(append(message.AppendTo(nil), '\n')) }
	var tools []any
	for _, name := range toolNames {
		tools = append(tools, rawjson.MustParse(harness.FormatDefinition(name)))
	}
	results := map[string]rawjson.Value{
		mcp.Initialize: rawjson.MustParse(`{"protocolVersion":"` + mcp.LegacyVersion + `","capabilities":{"tools":{}},"serverInfo":{"name":"stdio","version":"1"}}`),
		mcp.ToolsList:  rawjson.From(map[string]any{"tools": tools}),
		mcp.ToolsCall:  rawjson.MustParse(`{"content":[{"type":"text","text":"ok"}]}`),
	}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		request, parseErr := mcp.Parse([]byte(lines.Text()))
		if parseErr != nil || !request.IsRequest() {
			continue
		}
		response := mcp.Message{ID: request.ID, Result: results[request.Method]}
		if !response.Result.Exists() {
			response.Error = mcp.Errorf(mcp.CodeMethodNotFound, "no such method")
		}
		tool := harness.Text(request.Params, "name")
		if tool != "slow" && tool != "stuck" {
			writeMessage(response)
			continue
		}
		writeMessage(mcp.Message{Method: mcp.Progress, Params: rawjson.MustParse(formatProgress(request))})
		if tool == "slow" {
			time.AfterFunc(slowCallDuration, func() { writeMessage(response) })
		}
	}
}

// startApplication starts the upstream of the reverse proxy, and returns its URL. The response to
// ?stream never ends.
func startApplication(t *testing.T) string {
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"text":"ok","usage":{"prompt_tokens":5,"completion_tokens":15,"total_tokens":20}}`+"\n\n")
		if r.URL.Query().Has("stream") {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}))
	t.Cleanup(application.Close)
	return application.URL
}
