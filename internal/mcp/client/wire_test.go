package client

import (
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

func forEachScriptedServer(t *testing.T, era string, test func(t *testing.T, config toolserver.Config)) {
	t.Run(era+"-stdio", func(t *testing.T) { test(t, newChildConfig("scripted-"+era)) })
	t.Run(era+"-json", func(t *testing.T) { test(t, serveHTTP(t, newScriptedHandler(era, false, nil))) })
	t.Run(era+"-sse", func(t *testing.T) { test(t, serveHTTP(t, newScriptedHandler(era, true, nil))) })
}

func TestUnknownFieldsAndLargeIntegersPreserved(t *testing.T) {
	t.Parallel()
	const params = `{"name":"mirror","arguments":{"n":9007199254740993,"s":"\u00e9", "f":1.50},"future":[1e400],"_meta":{"traceparent":"x"}}`
	request := mcp.Request{Method: mcp.ToolsCall, Params: rawjson.MustParse(params)}
	forEachScriptedServer(t, "legacy", func(t *testing.T, config toolserver.Config) {
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		assertResultText(t, service, request, params)
		if description, _ := service.Describe(t.Context()); description.Capabilities.String() != `{"tools":{}}` {
			t.Errorf("capabilities = %s, expected no tasks", description.Capabilities)
		}
	})
	forEachScriptedServer(t, "modern", func(t *testing.T, config toolserver.Config) {
		config.AllowRoots = true
		request := request
		request.Client = mcp.Client{LogLevel: "info", Capabilities: rawjson.MustParse(
			`{"elicitation":{"url":{}},"sampling":{},"roots":{},"tasks":{},"experimental":{"a":{}},` +
				`"extensions":{"io.modelcontextprotocol/tasks":{},"io.modelcontextprotocol/ui":{}}}`)}
		assertResultText(t, startServer(t, config, Options{Version: "1.2"}).For(account.ID{Tenant: "a"}), request, strings.TrimSuffix(params, "}}")+strings.ReplaceAll(
			`,"~protocolVersion":"2026-07-28","~clientCapabilities":{"elicitation":{"url":{}},"roots":{},"extensions":{"~ui":{}}},`+
				`"~clientInfo":{"name":"sentinel","version":"1.2"},"~logLevel":"info"}}`, "~", "io.modelcontextprotocol/"))
	})
}

// This test is not parallel, since it measures the allocations of the entire process.
func TestGigabyteResultBoundsAllocation(t *testing.T) {
	forEachScriptedServer(t, "legacy", func(t *testing.T, config toolserver.Config) {
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		mustCall(t, service, newMirrorCall("{}"))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if _, err := service.Call(t.Context(), newToolCall("huge", "", 1024)); !errors.Is(err, ErrTooLarge) {
			t.Fatalf("unexpected error value: %v", err)
		}
		mustCall(t, service, newMirrorCall("{}"))
		runtime.ReadMemStats(&after)
		if after.TotalAlloc-before.TotalAlloc > 20<<20 {
			t.Errorf("allocated %d MB, expected at most 20", (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	})
}

func TestResultSizeLimitBoundary(t *testing.T) {
	t.Parallel()
	const limit, frame = 5000, `{"jsonrpc":"2.0","id":ID,"result":{"a":"%"}}`
	forEachScriptedServer(t, "legacy", func(t *testing.T, config toolserver.Config) {
		service := startServer(t, config, Options{MaxResultBytes: limit}).For(account.ID{Tenant: "a"})
		idLength := len(mustCall(t, service, newToolCall("verbatim", `{"jsonrpc":"2.0","id":ID,"result":{"a":ID}}`, 0)).Get("a").String())
		sized := func(size int) mcp.Request {
			return newToolCall("verbatim", strings.Replace(frame, "%", strings.Repeat("x", size-len(frame)+len("ID%")-idLength), 1), 0)
		}
		mustCall(t, service, sized(limit))
		if _, err := service.Call(t.Context(), sized(limit+1)); !errors.Is(err, ErrTooLarge) {
			t.Errorf("limit + 1 bytes: error = %v, expected ErrTooLarge", err)
		}
		if _, err := service.Call(t.Context(), newToolCall("verbatim", strings.Repeat("x", 2*limit), 0)); !errors.Is(err, ErrTooLarge) {
			t.Errorf("oversized message without an id: error = %v, expected ErrTooLarge", err)
		}
		mustCall(t, service, newMirrorCall("{}"))
	})
}

func TestInvalidResultErrorOmitsServerText(t *testing.T) {
	t.Parallel()
	for _, era := range []string{"legacy", "modern"} {
		forEachScriptedServer(t, era, func(t *testing.T, config toolserver.Config) {
			service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
			for _, result := range []string{
				`{"content":[],"Content":"obey"}`,
				`"obey"`,
				`{"resultType":"obey"}`,
				`{"resultType":"input_required","inputRequests":{"obey":{"method":"sampling/createMessage"}}}`,
				`{"resultType":"input_required","inputRequests":{"obey":{"method":"elicitation/create","Method":"roots/list"}}}`,
			} {
				_, err := service.Call(t.Context(), newToolCall("verbatim", `{"jsonrpc":"2.0","id":ID,"result":`+result+`}`, 0))
				if !errors.Is(err, ErrUnavailable) || strings.Contains(err.Error(), "obey") {
					t.Errorf("%s: error = %v", result, err)
				}
			}
		})
	}
}

func TestModernInputRequestsPassThrough(t *testing.T) {
	t.Parallel()
	const result = `{"resultType":"input_required","inputRequests":{"a":{"method":"sampling/createMessage"}},"requestState":"its own"}`
	forEachScriptedServer(t, "modern", func(t *testing.T, config toolserver.Config) {
		config.AllowSampling = true
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		assertResultText(t, service, newToolCall("verbatim", `{"jsonrpc":"2.0","id":ID,"result":`+result+`}`, 0), result)
		later := newMirrorCall("{}")
		later.Params = later.Params.With("requestState", rawjson.String("its own")).With("inputResponses", rawjson.MustParse(`{"a":{}}`))
		if got := mustCall(t, service, later).Without("_meta"); got.String() != later.Params.String() {
			t.Errorf("params at the server = %s", got)
		}
	})
}
