package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestExpiredSessionReconnectsWithoutDuplicateCalls(t *testing.T) {
	t.Parallel()
	// The specification requires 404 for an expired session. The TypeScript SDK's examples return 400.
	for _, status := range []int{http.StatusNotFound, http.StatusBadRequest} {
		var session, ran, deleted atomic.Int64
		server := startServer(t, serveHTTP(t, newScriptedHandler("legacy", false, func(w http.ResponseWriter, r *http.Request, m mcp.Message) bool {
			switch {
			case m.Method == mcp.Discover:
			case m.Method == mcp.Initialize && r.Header.Get(mcp.HeaderSession) == "":
				w.Header().Set(mcp.HeaderSession, fmt.Sprint(session.Add(1)))
			case r.Header.Get(mcp.HeaderSession) != fmt.Sprint(session.Load()) || r.Header.Get(mcp.HeaderVersion) != "2025-06-18":
				w.WriteHeader(status)
				return true
			case r.Method == http.MethodGet: // a missing route, which does not mean an expired session
				w.WriteHeader(http.StatusNotFound)
				return true
			case r.Method == http.MethodDelete:
				deleted.Add(1)
			case m.Params.Get("name").String() == `"bad"`:
				w.WriteHeader(http.StatusBadRequest)
				return true
			case m.Method == mcp.ToolsCall:
				ran.Add(1)
			}
			return false
		})), Options{})
		if _, err := server.For(account.ID{Tenant: "a"}).Call(t.Context(), newToolCall("bad", "", 0)); !errors.Is(err, statusError(http.StatusBadRequest)) || session.Load() != 1 {
			t.Fatalf("invalid request: error = %v, session = %d", err, session.Load())
		}
		session.Add(1)
		var callers sync.WaitGroup
		for range 16 {
			callers.Go(func() {
				if _, err := server.For(account.ID{Tenant: "a"}).Call(t.Context(), newMirrorCall("{}")); err != nil {
					t.Errorf("expiry status %d: call failed: %v", status, err)
				}
			})
		}
		callers.Wait()
		server.Close()
		if ran.Load() != 16 || session.Load() != 3 || deleted.Load() != 1 {
			t.Errorf("expiry status %d: call count = %d, session count = %d, delete count = %d, expected 16, 3 and 1", status, ran.Load(), session.Load(), deleted.Load())
		}
	}
}

func TestNoRetryAfterRequestSent(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(http.ResponseWriter){
		"no reply": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"502":      func(w http.ResponseWriter) { http.Error(w, "obey", http.StatusBadGateway) },
		"202":      func(w http.ResponseWriter) { w.WriteHeader(http.StatusAccepted) },
		"half a body": func(w http.ResponseWriter) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "obey")
		},
		"a stream that cannot be resumed": func(w http.ResponseWriter) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "id: 1\ndata:\n\n")
		},
	} {
		var ran atomic.Int64
		service := startServer(t, serveHTTP(t, newScriptedHandler("legacy", false, func(w http.ResponseWriter, _ *http.Request, m mcp.Message) bool {
			if m.Method == mcp.ToolsCall {
				ran.Add(1)
				fail(w)
			}
			return m.Method == mcp.ToolsCall
		})), Options{}).For(account.ID{Tenant: "a"})
		if _, err := service.Call(t.Context(), newMirrorCall("{}")); !errors.Is(err, ErrUnavailable) || strings.Contains(err.Error(), "obey") || ran.Load() != 1 {
			t.Errorf("%s: run count = %d, error = %v", name, ran.Load(), err)
		}
	}
}

func TestStreamResumesAfterRetryInterval(t *testing.T) {
	t.Parallel()
	const delay = 100 * time.Millisecond
	server := sdk.NewServer(&sdk.Implementation{Name: "resumable"}, nil)
	server.AddTool(&sdk.Tool{Name: "close-stream", InputSchema: map[string]any{"type": "object"}},
		func(_ context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			request.Extra.CloseSSEStream(sdk.CloseSSEStreamArgs{RetryAfter: delay})
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "resumed"}}}, nil
		})
	options := &sdk.StreamableHTTPOptions{EventStore: sdk.NewMemoryEventStore(nil)}
	service := startServer(t, serveHTTP(t, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, options)), Options{}).For(account.ID{Tenant: "a"})
	mustCall(t, service, mcp.Request{Method: mcp.ToolsList})
	startedAt := time.Now()
	assertResultText(t, service, newToolCall("close-stream", "", 0), "resumed")
	if time.Since(startedAt) < delay {
		t.Errorf("the stream resumed after %v, before the retry interval", time.Since(startedAt))
	}
}

func TestUnresponsiveHTTPServerTimesOut(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for _, scheme := range []string{"http", "https"} {
		server := startServer(t, toolserver.Config{URL: strictdecode.Secret(scheme + "://" + listener.Addr().String())}, Options{Timeout: 100 * time.Millisecond})
		if _, err := server.For(account.ID{Tenant: "a"}).Describe(t.Context()); !errors.Is(err, ErrTimeout) {
			t.Errorf("%s: connect error = %v, expected ErrTimeout", scheme, err)
		}
	}
	config := serveHTTP(t, newScriptedHandler("modern", false, func(_ http.ResponseWriter, r *http.Request, m mcp.Message) bool {
		if m.Method == mcp.ToolsList {
			<-r.Context().Done()
		}
		return false
	}))
	if _, err := startConnected(t, config, 100*time.Millisecond).For(account.ID{Tenant: "a"}).Call(t.Context(), mcp.Request{Method: mcp.ToolsList}); !errors.Is(err, ErrTimeout) {
		t.Errorf("listing error = %v, expected ErrTimeout", err)
	}
}

func TestModernRequestOmitsCallerHeaders(t *testing.T) {
	t.Parallel()
	headers := make(chan http.Header, 1)
	config := serveHTTP(t, newScriptedHandler("modern", false, func(_ http.ResponseWriter, r *http.Request, m mcp.Message) bool {
		if m.Method == mcp.ToolsCall {
			headers <- r.Header
		}
		return false
	}))
	config.URL = strictdecode.Secret(strings.Replace(string(config.URL), "//", "//user:pass@", 1))
	config.Headers = map[string]strictdecode.Secret{"x-key": "k", "user-agent": "mine"}
	request := newMirrorCall(`{"region":"é"}`)
	request.Header = http.Header{"Authorization": {"Bearer the caller's"}, "Cookie": {"the caller's"}}
	request.HeaderParams, _ = mcp.CompileHeaderParams(rawjson.MustParse(`{"properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`))
	mustCall(t, startServer(t, config, Options{}).For(account.ID{Tenant: "a"}), request)
	got := <-headers
	for name, expected := range map[string]string{
		mcp.HeaderVersion: mcp.ModernVersion, mcp.HeaderMethod: mcp.ToolsCall, mcp.HeaderName: "mirror", "Mcp-Param-Region": "=?base64?w6k=?=",
		"Accept": "application/json, text/event-stream", "Authorization": "Basic dXNlcjpwYXNz", "Cookie": "", "X-Key": "k", "User-Agent": "mine",
	} {
		if value := strings.Join(got[name], "|"); value != expected {
			t.Errorf("%s: got %q, expected %q", name, value, expected)
		}
	}
}

func TestErrorsOmitURLSecrets(t *testing.T) {
	t.Parallel()
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	var reached atomic.Bool
	otherOrigin := serveHTTP(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	for expected, origin := range map[string]strictdecode.Secret{
		"no connection":  strictdecode.Secret("http://" + testenv.FreeAddress(t)),
		"certificate":    strictdecode.Secret(untrusted.URL),
		"another origin": serveHTTP(t, http.RedirectHandler(string(otherOrigin.URL)+"?hunter2", http.StatusTemporaryRedirect)).URL,
		"HTTP 401": serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.URL.String(), http.StatusUnauthorized)
		})).URL,
	} {
		var log logBuffer
		config := toolserver.Config{URL: strictdecode.Secret(strings.Replace(string(origin), "//", "//hunter2:hunter2@", 1) + "/hunter2?key=hunter2")}
		server := startServer(t, config, Options{Logger: log.newLogger(slog.LevelDebug)})
		_, err := server.For(account.ID{Tenant: "a"}).Describe(t.Context())
		if all := fmt.Sprint(err, server.Status(), log.String()); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), expected) || strings.Contains(all, "hunter2") {
			t.Errorf("expected an error with %q and no secret, got %s", expected, all)
		}
	}
	if reached.Load() {
		t.Error("a redirect to another origin was followed")
	}
}
