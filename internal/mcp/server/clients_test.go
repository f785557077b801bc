package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/testenv"
)

// newTestMiddleware replaces authentication: the Tenant and Owner headers identify the caller.
func newTestMiddleware(lifetime context.Context, h *Handler, service mcp.Service) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		caller := Caller{Tenant: cmp.Or(r.Header.Get("Tenant"), "default"), Owner: r.Header.Get("Owner"), Service: service, Lifetime: lifetime}
		h.Serve(w, r, &caller, body)
	})
}

var discardLogger = slog.New(slog.DiscardHandler)

func serveLoopback(t *testing.T, service mcp.Service) (url string) {
	t.Helper()
	h := New(Options{Sessions: newStore(), Logger: discardLogger, Version: "1.2.3"})
	server := httptest.NewServer(newTestMiddleware(t.Context(), h, service))
	t.Cleanup(func() {
		h.Drain()
		server.Close()
	})
	return server.URL
}

// servePipes returns the client's ends of a stdio server.
func servePipes(t *testing.T, service mcp.Service, options Options) (*Stdio, io.ReadCloser, io.WriteCloser) {
	t.Helper()
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	options.Logger, options.Version = discardLogger, "1.2.3"
	server := NewStdio(serverIn, serverOut, options)
	done := make(chan error, 1)
	go func() {
		defer close(done)
		defer serverOut.Close()
		done <- server.Serve(t.Context(), service)
	}()
	t.Cleanup(func() {
		clientOut.Close()
		clientIn.Close()
		if err := <-done; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	return server, clientIn, clientOut
}

func receiveValue[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(30 * time.Second):
		t.Fatal("timed out waiting for a message")
		panic("unreachable")
	}
}

func TestGoClient(t *testing.T) {
	for _, version := range mcp.Versions {
		t.Run(version+"/http", func(t *testing.T) {
			service := newService()
			exerciseGoClient(t, service, version, &sdk.StreamableClientTransport{Endpoint: serveLoopback(t, service)})
		})
		t.Run(version+"/stdio", func(t *testing.T) {
			service := newService()
			_, in, out := servePipes(t, service, Options{})
			exerciseGoClient(t, service, version, &sdk.IOTransport{Reader: in, Writer: out})
		})
	}
}

func exerciseGoClient(t *testing.T, service *fakeService, version string, transport sdk.Transport) {
	ctx := t.Context()
	progress, changes, updates := make(chan any, 1), make(chan bool, 1), make(chan string, 1)
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, &sdk.ClientOptions{
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
		},
		ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) { progress <- r.Params.ProgressToken },
		ToolListChangedHandler:      func(context.Context, *sdk.ToolListChangedRequest) { changes <- true },
		ResourceUpdatedHandler:      func(_ context.Context, r *sdk.ResourceUpdatedNotificationRequest) { updates <- r.Params.URI },
	})
	session, err := client.Connect(ctx, transport, &sdk.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if hello := session.InitializeResult(); hello.ProtocolVersion != version || hello.ServerInfo.Version != "1.2.3" || hello.Instructions != "Be brief." {
		t.Errorf("initialize result = %+v", hello)
	}
	if list, err := session.ListTools(ctx, nil); err != nil || len(list.Tools) != 2 {
		t.Fatalf("ListTools = %v, %v, expected 2 tools", list, err)
	}
	for name, expected := range map[string]string{"echo": "héllo", "notify": "done", "ask": "Ada in []"} {
		params := &sdk.CallToolParams{Name: name, Arguments: map[string]any{"text": "héllo"}, Meta: sdk.Meta{"progressToken": "p"}}
		result, err := session.CallTool(ctx, params)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := result.Content[0].(*sdk.TextContent).Text; got != expected {
			t.Errorf("%s: got %q, expected %q", name, got, expected)
		}
	}
	if token := receiveValue(t, progress); token != "p" {
		t.Errorf("progress token = %v", token)
	}

	testenv.WaitUntil(t, "the client listens", func() bool { return service.publishNotification(toolsChanged) > 0 })
	receiveValue(t, changes)
	if err := session.Subscribe(ctx, &sdk.SubscribeParams{URI: "file:///a"}); err != nil {
		t.Fatal(err)
	}
	testenv.WaitUntil(t, "the client has subscribed", func() bool { return service.publishNotification(newResourceUpdate("file:///a")) > 0 })
	if uri := receiveValue(t, updates); uri != "file:///a" {
		t.Errorf("updated URI = %s", uri)
	}

	callCtx, cancel := context.WithCancel(ctx)
	failed := make(chan error)
	go func() {
		_, err := session.CallTool(callCtx, &sdk.CallToolParams{Name: "block"})
		failed <- err
	}()
	serviceCtx := receiveValue(t, service.blocked)
	cancel()
	receiveValue(t, serviceCtx.Done())
	if err := <-failed; !errors.Is(err, context.Canceled) {
		t.Errorf("error of a cancelled call = %v", err)
	}
	if _, err := session.CallTool(ctx, &sdk.CallToolParams{Name: "echo"}); err != nil {
		t.Errorf("the call after a cancellation failed: %v", err)
	}
}

func TestTypeScriptClients(t *testing.T) {
	dir := testenv.NodeDir(t)
	for kind, era := range map[string]string{"v1": "legacy", "v2": "legacy", "v2-modern": "modern"} {
		for _, transport := range []string{"http", "stdio"} {
			t.Run(kind+"/"+transport, func(t *testing.T) {
				target, err := os.Executable()
				if err != nil {
					t.Fatal(err)
				}
				if transport == "http" {
					target = serveLoopback(t, newService())
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				command := exec.CommandContext(ctx, "node", "endpoint-client.mjs", kind, target)
				command.Dir, command.Env = dir, append(os.Environ(), serverModeEnvVar+"=1", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR="+t.TempDir())
				output, err := command.CombinedOutput()
				expected := "era " + era + "\ntools echo,count\necho héllo\ncount [1,2]\nask Ada in []\naborted true\nupdated file:///a\n"
				if err != nil || string(output) != expected {
					t.Errorf("error = %v, output:\n%s\nexpected:\n%s", err, output, expected)
				}
			})
		}
	}
}
