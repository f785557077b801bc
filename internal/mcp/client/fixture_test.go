package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// TestMain runs the test binary as a stdio server when its first argument is "child"; see
// [newChildConfig].
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "child" {
		runChild(os.Args[2], os.Args[3:])
		os.Exit(0)
	}
	goleak.VerifyTestMain(m)
}

func runChild(role string, args []string) {
	if startFile := os.Getenv("START_FILE"); startFile != "" { // block until this file exists
		for _, err := os.Stat(startFile); err != nil; _, err = os.Stat(startFile) {
			time.Sleep(5 * time.Millisecond)
		}
	}
	switch role {
	case "single-instance": // a second instance fails on the lock directory
		if err := os.Mkdir(args[0], 0o700); err != nil {
			os.Exit(1)
		}
		defer os.Remove(args[0])
		fallthrough
	case "legacy", "modern", "dual", "era-specific-tools":
		_ = newSDKServer(role).Run(context.Background(), &sdk.StdioTransport{})
	default:
		runScriptedServer(role, args)
	}
}

func newChildConfig(role string, args ...string) toolserver.Config {
	self, _ := os.Executable()
	config := toolserver.Config{Name: role, Command: self, Args: []strictdecode.Scalar{"child", strictdecode.Scalar(role)}}
	config.Env = map[string]strictdecode.Scalar{"GORACE": "atexit_sleep_ms=0"}
	for _, arg := range args {
		config.Args = append(config.Args, strictdecode.Scalar(arg))
	}
	return config
}

type arguments struct {
	Text string `json:"text"`
	N    int    `json:"n"`
}

// newSDKServer returns an official Go SDK server that supports era.
//
//nolint:staticcheck // logging and sampling are deprecated, and still relayed
func newSDKServer(era string) *sdk.Server {
	var hanging, cancelled, subscribed, subscribes atomic.Int64
	options := &sdk.ServerOptions{
		Instructions: "Be brief.",
		PageSize:     5,
		SubscribeHandler: func(context.Context, *sdk.SubscribeRequest) error {
			subscribed.Add(1)
			subscribes.Add(1)
			return nil
		},
		UnsubscribeHandler: func(context.Context, *sdk.UnsubscribeRequest) error {
			subscribed.Add(-1)
			return nil
		},
	}
	if era == "legacy" {
		options.SupportedProtocolVersions = []string{mcp.LegacyVersion}
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "fixture", Version: "1"}, options)
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			if era == "modern" && method == mcp.Initialize {
				return nil, errors.New("this server is only modern")
			}
			if list, ok := request.(*sdk.ListToolsRequest); ok && era == "era-specific-tools" {
				return &sdk.ListToolsResult{Tools: []*sdk.Tool{{Name: list.ProtocolVersion()}}}, nil
			}
			return next(ctx, method, request)
		}
	})
	server.AddResource(&sdk.Resource{Name: "a", URI: "test://a"}, func(context.Context, *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
		return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{Text: "a"}}}, nil
	})
	type handler func(context.Context, *sdk.CallToolRequest, arguments) any
	add := func(name string, handle handler) {
		tool := &sdk.Tool{Name: name, Description: strings.Repeat("A tool. ", 200), InputSchema: map[string]any{"type": "object"}}
		server.AddTool(tool, func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			var in arguments
			_ = json.Unmarshal(request.Params.Arguments, &in)
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint(handle(ctx, request, in))}}}, nil
		})
	}
	for name, handle := range map[string]handler{
		"echo": func(_ context.Context, _ *sdk.CallToolRequest, in arguments) any {
			return strings.Repeat(in.Text, max(in.N, 1))
		},
		"hang": func(ctx context.Context, _ *sdk.CallToolRequest, _ arguments) any {
			hanging.Add(1)
			<-ctx.Done()
			return cancelled.Add(1)
		},
		"count": func(_ context.Context, _ *sdk.CallToolRequest, in arguments) any {
			return map[string]*atomic.Int64{"hanging": &hanging, "cancelled": &cancelled, "subscribed": &subscribed, "subscribes": &subscribes}[in.Text].Load()
		},
		"progress": func(ctx context.Context, request *sdk.CallToolRequest, in arguments) any {
			for i := range in.N {
				_ = request.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{
					ProgressToken: request.Params.GetProgressToken(), Progress: float64(i + 1), Message: in.Text,
				})
			}
			return "done"
		},
		"log": func(ctx context.Context, request *sdk.CallToolRequest, _ arguments) any {
			for _, level := range []sdk.LoggingLevel{"debug", "error"} {
				_ = request.Session.Log(ctx, &sdk.LoggingMessageParams{Level: level, Data: level})
			}
			return "done"
		},
		"elicit": func(ctx context.Context, request *sdk.CallToolRequest, in arguments) any {
			var actions []string
			for range max(in.N, 1) {
				response, err := request.Session.Elicit(ctx, &sdk.ElicitParams{Message: in.Text, RequestedSchema: map[string]any{"type": "object"}})
				if err != nil {
					cancelled.Add(1)
					return "refused"
				}
				actions = append(actions, response.Action)
			}
			return strings.Join(actions, " ")
		},
		"sample": func(ctx context.Context, request *sdk.CallToolRequest, _ arguments) any {
			response, err := request.Session.CreateMessage(ctx, &sdk.CreateMessageParams{MaxTokens: 1})
			if err != nil {
				return "refused"
			}
			return response.Model
		},
		"ping": func(ctx context.Context, request *sdk.CallToolRequest, _ arguments) any {
			return request.Session.Ping(ctx, nil)
		},
		"update": func(ctx context.Context, _ *sdk.CallToolRequest, in arguments) any {
			return server.ResourceUpdated(ctx, &sdk.ResourceUpdatedNotificationParams{URI: in.Text})
		},
		"add-tool": func(_ context.Context, _ *sdk.CallToolRequest, in arguments) any {
			add(in.Text, nil)
			return "done"
		},
		"identity": func(_ context.Context, request *sdk.CallToolRequest, _ arguments) any {
			return strconv.Itoa(os.Getpid()) + request.Session.ID()
		},
		"version": func(_ context.Context, request *sdk.CallToolRequest, _ arguments) any {
			return request.ProtocolVersion()
		},
		"env": func(_ context.Context, _ *sdk.CallToolRequest, in arguments) any { return os.Getenv(in.Text) },
		"crash": func(context.Context, *sdk.CallToolRequest, arguments) any {
			os.Exit(3)
			return nil
		},
	} {
		add(name, handle)
	}
	return server
}

func newSDKHandler(t *testing.T, era string, options sdk.StreamableHTTPOptions) http.Handler {
	server := newSDKServer(era)
	t.Cleanup(func() {
		for session := range server.Sessions() { // left open when a server is replaced
			_ = session.Close()
		}
	})
	options.Stateless, options.PropagateRequestCancellation = era == "modern", era == "modern"
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &options)
}

func serveHTTP(tb testing.TB, handler http.Handler) toolserver.Config {
	server := httptest.NewServer(handler)
	tb.Cleanup(server.Close)
	return toolserver.Config{Name: "remote", URL: strictdecode.Secret(server.URL + "/mcp")}
}

// forEachServer runs test against each era and transport of the SDK server whose subtest name contains
// nameFilter. The filter "streams" selects stdio and SSE.
func forEachServer(t *testing.T, nameFilter string, test func(t *testing.T, config toolserver.Config)) {
	t.Parallel()
	for _, era := range []string{"legacy", "modern"} {
		for _, transportName := range []string{"stdio", "sse", "json"} {
			if name := era + "-" + transportName; strings.Contains(name, nameFilter) || (nameFilter == "streams" && transportName != "json") {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					if transportName == "stdio" {
						test(t, newChildConfig(era))
					} else {
						test(t, serveHTTP(t, newSDKHandler(t, era, sdk.StreamableHTTPOptions{JSONResponse: transportName == "json"})))
					}
				})
			}
		}
	}
}

func startServer(tb testing.TB, config toolserver.Config, options Options) *Server {
	server := New(config, options)
	tb.Cleanup(server.Close)
	return server
}

// startConnected returns a connected server with the given request timeout. It retries, since startup
// may exceed timeout under load.
func startConnected(t *testing.T, config toolserver.Config, timeout time.Duration) *Server {
	server := startServer(t, config, Options{Timeout: timeout})
	server.limits.probeTimeout = 10 * time.Second
	server.limits.startupTimeout = time.Minute
	for range 100 {
		if _, err := server.For(account.ID{Tenant: "a"}).Describe(t.Context()); err == nil {
			return server
		}
	}
	t.Fatalf("the server did not start: %+v", server.Status())
	return nil
}

func newToolCall(name, text string, n int) mcp.Request {
	return mcp.Request{Method: mcp.ToolsCall, Params: rawjson.From(map[string]any{"name": name, "arguments": arguments{text, n}})}
}

func extractText(result rawjson.Value) string {
	for _, item := range result.Get("content").Items() {
		text, _ := item.Get("text").Text()
		return text
	}
	return result.String()
}

func mustCall(tb testing.TB, service mcp.Service, request mcp.Request) rawjson.Value {
	tb.Helper()
	result, err := service.Call(tb.Context(), request)
	if err != nil {
		tb.Fatalf("%.100s: %v", request.Params, err)
	}
	return result
}

func assertResultText(tb testing.TB, service mcp.Service, request mcp.Request, expected string) {
	tb.Helper()
	if got := extractText(mustCall(tb, service, request)); got != expected {
		tb.Fatalf("%.100s: result text = %.200q, expected %.200q", request.Params, got, expected)
	}
}

// notificationRecorder collects the notifications that a test receives.
type notificationRecorder struct {
	mu  sync.Mutex
	all []mcp.Notification
}

func (h *notificationRecorder) recordNotification(n mcp.Notification) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.all = append(h.all, n)
}

func (h *notificationRecorder) findParams(method string) (params []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, n := range h.all {
		if n.Method == method {
			params = append(params, n.Params.String())
		}
	}
	return params
}
