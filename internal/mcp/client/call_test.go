package client

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestCallAcrossErasAndTransports(t *testing.T) {
	forEachServer(t, "", func(t *testing.T, config toolserver.Config) {
		server := startServer(t, config, Options{})
		service := server.For(account.ID{Tenant: "a"})
		description, err := service.Describe(t.Context())
		if err != nil || description.Instructions != "Be brief." || !description.Capabilities.Get("tools").Exists() {
			t.Fatalf("description = %v, error = %v", description, err)
		}
		if status := server.Status(); !status.Up || !strings.Contains(t.Name(), status.Era+"-") || status.LastError != "" {
			t.Errorf("status = %+v", status)
		}
		var callers sync.WaitGroup
		for i := range 16 {
			callers.Go(func() {
				text, n := strconv.Itoa(i), 1+i*i*200
				if result, err := service.Call(t.Context(), newToolCall("echo", text, n)); err != nil || extractText(result) != strings.Repeat(text, n) {
					t.Errorf("caller %d: result = %.50s, error = %v, expected the echoed text", i, result, err)
				}
			})
		}
		callers.Wait()

		_, err = service.Call(t.Context(), newToolCall("unknown", "", 0))
		if own, ok := errors.AsType[*mcp.Error](err); !ok || own.Code() != mcp.CodeInvalidParams {
			t.Errorf("unknown tool: error = %v", err)
		}
		if status := server.Status(); status.Restarts != 0 {
			t.Errorf("status = %+v", status)
		}
	})
}

func TestListingPaginatesAndExceedsResultLimit(t *testing.T) {
	forEachServer(t, "", func(t *testing.T, config toolserver.Config) {
		service := startServer(t, config, Options{MaxResultBytes: 1000}).For(account.ID{Tenant: "a"})
		var tools int
		for params := rawjson.Object(); ; {
			page := mustCall(t, service, mcp.Request{Method: mcp.ToolsList, Params: params})
			tools += len(page.Get("tools").Items())
			params = params.With("cursor", page.Get("nextCursor"))
			if !params.Get("cursor").Exists() {
				break
			}
		}
		if tools != 14 {
			t.Errorf("tool count = %d, expected 14", tools)
		}
		if _, err := service.Call(t.Context(), newToolCall("echo", "x", 1000)); !errors.Is(err, ErrTooLarge) {
			t.Errorf("oversized result: error = %v, expected ErrTooLarge", err)
		}
		assertResultText(t, service, newToolCall("echo", "next", 1), "next")
	})
}

func waitForCount(t *testing.T, service mcp.Service, what string, expected int) {
	t.Helper()
	testenv.WaitUntil(t, what+" is "+strconv.Itoa(expected), func() bool {
		result, _ := service.Call(t.Context(), newToolCall("count", what, 0))
		return extractText(result) == strconv.Itoa(expected)
	})
}

func TestConcurrentCallsCancelIndependently(t *testing.T) {
	forEachServer(t, "stdio", func(t *testing.T, config toolserver.Config) {
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		cancelFirst := startBlockingCall(t, service, mcp.Client{})
		go func() { _, _ = service.Call(t.Context(), newToolCall("hang", "", 0)) }()
		waitForCount(t, service, "hanging", 2)
		_ = cancelFirst()
		waitForCount(t, service, "cancelled", 1)
	})
}

func TestTimeoutCancelsCall(t *testing.T) {
	forEachServer(t, "", func(t *testing.T, config toolserver.Config) {
		service := startConnected(t, config, time.Second).For(account.ID{Tenant: "a"})
		if _, err := service.Call(t.Context(), newToolCall("hang", "", 0)); !errors.Is(err, ErrTimeout) {
			t.Fatalf("unexpected error value: %v", err)
		}
		waitForCount(t, service, "cancelled", 1)
	})
}

// startBlockingCall starts a call that blocks until cancel is called. cancel returns the call's error.
func startBlockingCall(t *testing.T, service mcp.Service, client mcp.Client) (cancel func() error) {
	ctx, stop := context.WithCancel(t.Context())
	failed := make(chan error, 1)
	go func() {
		request := newToolCall("hang", "", 0)
		request.Client = client
		_, err := service.Call(ctx, request)
		failed <- err
	}()
	waitForCount(t, service, "hanging", 1)
	return func() error { stop(); return <-failed }
}

func TestCancellationPropagatesToServer(t *testing.T) {
	for name, client := range map[string]mcp.Client{"plain": {}, "accepts input": newInteractiveClient("")} {
		t.Run(name, func(t *testing.T) {
			forEachServer(t, "", func(t *testing.T, config toolserver.Config) {
				service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
				if err := startBlockingCall(t, service, client)(); !errors.Is(err, context.Canceled) {
					t.Fatalf("unexpected error value: %v", err)
				}
				waitForCount(t, service, "cancelled", 1)
			})
		})
	}
}

// newInteractiveClient returns a client that accepts every input request. A non-empty session makes it
// a legacy client.
func newInteractiveClient(session string) mcp.Client {
	return mcp.Client{
		Capabilities: rawjson.MustParse(`{"elicitation":{},"sampling":{},"roots":{}}`),
		Session:      session,
		Legacy:       session != "",
	}
}

func withProgress(request mcp.Request, notify mcp.Notify) mcp.Request {
	request.Params = request.Params.With("_meta", rawjson.MustParse(`{"progressToken":"same"}`))
	request.Notify = notify
	return request
}

func TestProgressUsesCallerToken(t *testing.T) {
	forEachServer(t, "streams", func(t *testing.T, config toolserver.Config) {
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		var callers sync.WaitGroup
		for _, name := range []string{"first", "second", "third"} {
			callers.Go(func() {
				var h notificationRecorder
				_, err := service.Call(t.Context(), withProgress(newToolCall("progress", name, 20), h.recordNotification))
				all := strings.Join(h.findParams(mcp.Progress), "")
				if err != nil || len(h.all) != 20 || strings.Count(all, `"progressToken":"same"`) != 20 || strings.Count(all, name) != 20 {
					t.Errorf("%s: notifications = %s, error = %v, expected only its own 20", name, all, err)
				}
			})
		}
		callers.Wait()
	})
}

func TestSlowClientQueueIsBoundedAndNonBlocking(t *testing.T) {
	forEachServer(t, "legacy-stdio", func(t *testing.T, config toolserver.Config) {
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		const sent = 2 * maxQueuedEvents
		var h notificationRecorder
		assertResultText(t, service, withProgress(newToolCall("progress", "", sent), func(n mcp.Notification) {
			h.recordNotification(n)
			if len(h.all) == 1 {
				assertResultText(t, service, newToolCall("echo", "other", 1), "other")
				session := service.(accountView).server.connections[connectionKey{owner: account.ID{Tenant: "a"}}].state.Load().session
				testenv.WaitUntil(t, "the response has arrived", func() bool { return len(session.listInFlightCalls()) == 0 })
			}
		}), "done")
		got := h.findParams(mcp.Progress)
		if len(got) > maxQueuedEvents+1 || !strings.Contains(got[len(got)-1], strconv.Itoa(sent)) {
			t.Errorf("message count = %d, last message = %s; expected a bounded queue that keeps the newest", len(got), got[len(got)-1])
		}
	})
}

func TestLogFilteringByClientLevel(t *testing.T) {
	forEachServer(t, "streams", func(t *testing.T, config toolserver.Config) {
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		for _, step := range []struct {
			level    string
			expected int
		}{{"", 0}, {"warning", 1}, {"debug", 2}, {"warning", 1}, {"", 0}} {
			var h notificationRecorder
			request := newToolCall("log", "", 0)
			request.Client.LogLevel, request.Notify = step.level, h.recordNotification
			mustCall(t, service, request)
			if len(h.findParams(mcp.LogMessage)) != step.expected {
				t.Errorf("level %q: notifications = %v", step.level, h.all)
			}
		}
	})
}

func TestLegacyServerPing(t *testing.T) {
	forEachServer(t, "legacy", func(t *testing.T, config toolserver.Config) {
		assertResultText(t, startServer(t, config, Options{}).For(account.ID{Tenant: "a"}), newToolCall("ping", "", 0), "<nil>")
	})
}

func TestSessionSharingRequiresSharedOption(t *testing.T) {
	forEachServer(t, "legacy", func(t *testing.T, config toolserver.Config) {
		for _, config.Shared = range []bool{false, true} {
			server := startServer(t, config, Options{})
			identity := func(tenant string) string {
				return extractText(mustCall(t, server.For(account.ID{Tenant: tenant}), newToolCall("identity", "", 0)))
			}
			if a, b, repeated := identity("a"), identity("b"), identity("a"); a != repeated || (a == b) != config.Shared {
				t.Errorf("Shared = %t: identities of a, b, a = %s, %s, %s", config.Shared, a, b, repeated)
			}
		}
	})
}

func TestCloseFailsInFlightAndLaterCalls(t *testing.T) {
	forEachServer(t, "", func(t *testing.T, config toolserver.Config) {
		server := startServer(t, config, Options{})
		failed := make(chan error)
		go func() {
			_, err := server.For(account.ID{Tenant: "a"}).Call(t.Context(), newToolCall("hang", "", 0))
			failed <- err
		}()
		waitForCount(t, server.For(account.ID{Tenant: "a"}), "hanging", 1)
		server.Close()
		_, later := server.For(account.ID{Tenant: "a"}).Describe(t.Context())
		if err := <-failed; !errors.Is(err, ErrUnavailable) || !errors.Is(later, ErrUnavailable) {
			t.Errorf("in-flight call error = %v, later error = %v, expected ErrUnavailable", err, later)
		}
	})
}
