package observability_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

const clientSpanID = "00f067aa0ba902b7"

func formatTraceparent(traceID string) string { return "00-" + traceID + "-" + clientSpanID + "-01" }

// collector is an OTLP trace receiver.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans []*tracepb.Span
}

func (c *collector) Export(_ context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

// startCollector returns a collector for protocol, and its endpoint.
func startCollector(t *testing.T, protocol string) (*collector, string) {
	c := &collector{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request collectorpb.ExportTraceServiceRequest
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, &request); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("export to %s: %v", r.URL.Path, err)
		}
		_, _ = c.Export(r.Context(), &request) // it cannot fail
		w.Header().Set("Content-Type", "application/x-protobuf")
	}))
	t.Cleanup(server.Close)
	if protocol == "grpc" {
		grpcServer := grpc.NewServer()
		collectorpb.RegisterTraceServiceServer(grpcServer, c)
		go func() { _ = grpcServer.Serve(server.Listener) }() // it returns an error when stopped
		t.Cleanup(grpcServer.Stop)
	} else {
		server.Start()
	}
	return c, "http://" + server.Listener.Addr().String()
}

// waitForChild returns the span called name whose parent is parentID, in the trace traceID.
func (c *collector) waitForChild(t *testing.T, traceID, parentID, name string) (child *tracepb.Span) {
	t.Helper()
	testenv.WaitUntil(t, fmt.Sprintf("the span %q of %s arrives", name, traceID), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, span := range c.spans {
			if span.Name == name && hex.EncodeToString(span.TraceId) == traceID && hex.EncodeToString(span.ParentSpanId) == parentID {
				child = span
			}
		}
		return child != nil
	})
	return child
}

func formatSpan(span *tracepb.Span) string {
	return fmt.Sprintf("00-%x-%x-01", span.TraceId, span.SpanId)
}

func formatTracedCall(tool, traceID string) string {
	return fmt.Sprintf(`{"name": %q, "arguments": {"text": "private-argument"},
		"_meta": {"traceparent": %q, "tracestate": "a=private-state", "Baggage": "a=private-baggage"}}`, tool, formatTraceparent(traceID))
}

func TestTraceJoinsClientDecisionAndToolServer(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			spans, endpoint := startCollector(t, protocol)
			env, tools := newGateway(t, mailPolicy, "", "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "OTEL_BSP_SCHEDULE_DELAY=20")
			received := make(chan rawjson.Value, 10)
			tools.Handle("read", func(x *harness.Exchange) {
				assert.Equal(t, "traceparent header", x.HTTP.Header.Get("Traceparent"), harness.Text(x.Params, "_meta", "traceparent"))
				received <- x.Params.Get("_meta")
				x.ReplyText("private-result")
			})
			server := env.Serve()
			agent := server.NewAgent(harness.TokenA)

			traceID := strings.Repeat("a1", 16)
			agent.Send(mcp.ToolsCall, formatTracedCall("read", traceID))
			serverSpan := spans.waitForChild(t, traceID, clientSpanID, "tools/call read")
			decisionSpan := spans.waitForChild(t, traceID, hex.EncodeToString(serverSpan.SpanId), "sentinel.authorize")
			toolSpan := spans.waitForChild(t, traceID, hex.EncodeToString(serverSpan.SpanId), "tools/call read")
			assert.Equal(t, "span kinds", fmt.Sprint(serverSpan.Kind, toolSpan.Kind), "SPAN_KIND_SERVER SPAN_KIND_CLIENT")
			assert.Contains(t, "server span", serverSpan.String(), "mcp.method.name", "gen_ai.tool.name", "execute_tool")
			assert.Contains(t, "decision span", decisionSpan.String(), "ALLOW")
			assert.Equal(t, "tool server's parent", harness.Text(<-received, "traceparent"), formatSpan(toolSpan))
			assert.Equal(t, "audit event", env.ListAuditEvents("AuthorizationDecided")[0].Field("traceparent"), formatSpan(decisionSpan))

			// The run is tainted. The earlier trace continues, and a later one does not reach the tool server.
			agent.Send(mcp.ToolsCall, formatTracedCall("read", traceID))
			meta := (<-received).String()
			assert.Contains(t, "_meta in the earlier trace", meta, traceID)
			assertOmits(t, "_meta in the earlier trace", meta, "private")
			lateTraceID := strings.Repeat("b2", 16)
			agent.Send(mcp.ToolsCall, formatTracedCall("read", lateTraceID))
			lateMeta := <-received
			assertOmits(t, "_meta in a later trace", lateMeta.String(), lateTraceID, clientSpanID, "private")
			linkedSpan := spans.waitForChild(t, strings.Split(harness.Text(lateMeta, "traceparent"), "-")[1], "", "tools/call read")
			assert.Equal(t, "linked trace", hex.EncodeToString(linkedSpan.Links[0].TraceId), lateTraceID)

			headerTraceID := strings.Repeat("c3", 16)
			request := server.Connect(harness.TokenA).Request(mcp.ToolsCall, `{"name": "read"}`)
			request.Header.Set("Traceparent", formatTraceparent(headerTraceID))
			harness.Send(request)
			assertOmits(t, "_meta after a header", (<-received).String(), headerTraceID)
			spans.waitForChild(t, headerTraceID, clientSpanID, "tools/call read")

			agent.Send(mcp.ToolsCall, formatTracedCall("private-name", traceID))
			assert.Contains(t, "span of an unknown tool", spans.waitForChild(t, traceID, clientSpanID, "tools/call").String(), "error.type")

			body := fmt.Sprintf(`{"run_id": %q, "tool": "read"}`, server.OpenTask(harness.TokenB, `{}`).ID)
			server.Do(http.MethodPost, "/v1/authorize", harness.TokenB, body, "Traceparent", formatTraceparent(traceID))
			routeSpan := spans.waitForChild(t, traceID, clientSpanID, "POST /v1/authorize")
			spans.waitForChild(t, traceID, hex.EncodeToString(routeSpan.SpanId), "sentinel.authorize")
			server.Stop()
			assertOmits(t, "spans", fmt.Sprint(spans.spans), "private")
		})
	}
}

func TestTaintedRunSendsNoTraceContextWithoutTracing(t *testing.T) {
	t.Parallel()
	env, tools := newGateway(t, mailPolicy, "")
	agent, traceID := env.Serve().NewAgent(harness.TokenA), strings.Repeat("a1", 16)
	for range 2 {
		agent.Send(mcp.ToolsCall, formatTracedCall("read", traceID))
	}
	calls := tools.ListReceived(mcp.ToolsCall)
	assert.Contains(t, "untainted call", calls[0].Params.String(), traceID, "private-state", "private-baggage")
	assertOmits(t, "tainted call", calls[1].Params.String(), traceID, "private-state", "private-baggage")
}

// recordingScript is a stdio server that saves its environment and its input.
const recordingScript = `env > "$1/environment"
while read -r line; do
  printf '%s\n' "$line" >> "$1/input"
  id=$(printf '%s' "$line" | sed -n 's/^{[^{]*"id":\([^,}]*\).*/\1/p')
  case $line in
  *'"initialize"'*) body='"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
  *'"tools/list"'*) body='"result":{"tools":[{"name":"read","inputSchema":{"type":"object"}}]}' ;;
  *'"tools/call"'*) body='"result":{"content":[{"type":"text","text":"ok"}]}' ;;
  *) body='"error":{"code":-32601,"message":"no such method"}' ;;
  esac
  [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$body"
done
`

// The collector never responds and the export timeout is an hour, so a call or shutdown that waited for it
// would exceed the test's deadline.
func TestUnresponsiveCollectorWithStdioServer(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		env := harness.NewTestEnv(t, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol,
			"OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000", "OTEL_BSP_MAX_QUEUE_SIZE=2", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1",
			"OTEL_EXPORTER_OTLP_HEADERS=key=private-key,private-malformed").WithTenants()
		recordings := t.TempDir()
		env.WriteFile("policy.yaml", mailPolicy)
		env.WriteFile("sentinel.yaml", "policy: policy.yaml\n")
		server := env.Serve("--", "sh", env.WriteFile("server.sh", recordingScript), recordings) // it inherits the environment
		traceID := strings.Repeat("a1", 16)
		for range 10 {
			assert.Contains(t, "response", server.NewAgent(harness.TokenA).Send(mcp.ToolsCall, formatTracedCall("read", traceID)).Body, `"ok"`)
		}
		assert.Equal(t, "exit code", server.Stop(), 0)
		input, _ := os.ReadFile(filepath.Join(recordings, "input"))
		environment, _ := os.ReadFile(filepath.Join(recordings, "environment"))
		assert.Contains(t, "tool server's input", string(input), `"traceparent":"00-`+traceID)
		assert.Contains(t, "tool server's environment", string(environment), "OTEL_EXPORTER_OTLP_ENDPOINT")
		assertOmits(t, "environment and log", string(environment)+server.Log(), "private-key", "private-malformed")
	}
}
