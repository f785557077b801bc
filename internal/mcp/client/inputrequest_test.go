package client

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

func withClient(client mcp.Client, request mcp.Request) mcp.Request {
	request.Client = client
	return request
}

// buildContinuation returns the request first with response added as the input response to the single
// input request in result. That input request must have the given method.
func buildContinuation(t *testing.T, first mcp.Request, result rawjson.Value, method, response string) mcp.Request {
	t.Helper()
	inputRequests := result.Get("inputRequests").Members()
	if len(inputRequests) != 1 || inputRequests[0].Value.Get("method").String() != `"`+method+`"` || result.Get("resultType").String() != `"input_required"` {
		t.Fatalf("result = %s, expected one %s input request", result, method)
	}
	first.Params = first.Params.With("requestState", result.Get("requestState")).
		With("inputResponses", rawjson.Object(rawjson.Member{Name: inputRequests[0].Name, Value: rawjson.MustParse(response)}))
	return first
}

const (
	accept  = `{"action":"accept","content":{}}`
	decline = `{"action":"decline"}`
)

func TestLegacyInputRequestRoundTrips(t *testing.T) {
	forEachServer(t, "legacy", func(t *testing.T, config toolserver.Config) {
		server := startServer(t, config, Options{})
		service := server.For(account.ID{Tenant: "a"})
		first := withClient(newInteractiveClient(""), newToolCall("elicit", "Sure?", 2))
		ctx, cancelRoundTrip := context.WithCancel(t.Context())
		result, err := service.Call(ctx, first)
		cancelRoundTrip()
		if err != nil {
			t.Fatal(err)
		}
		second := buildContinuation(t, first, result, mcp.Elicit, accept)
		assertUnknownState := func(reason string, service mcp.Service, roundTrip mcp.Request) {
			if _, err := service.Call(t.Context(), roundTrip); !errors.Is(err, errUnknownState) {
				t.Errorf("%s: error = %v", reason, err)
			}
		}
		assertUnknownState("another tenant", server.For(account.ID{Tenant: "b"}), second)
		assertUnknownState("another client", service, withClient(newInteractiveClient("other"), second))
		assertUnknownState("another tool", service, buildContinuation(t, newToolCall("echo", "", 0), result, mcp.Elicit, accept))
		assertUnknownState("unknown state", service, buildContinuation(t, first, result.With("requestState", rawjson.String("x")), mcp.Elicit, accept))

		withoutResponses := second
		withoutResponses.Params = second.Params.Without("inputResponses")
		second = buildContinuation(t, first, mustCall(t, service, withoutResponses), mcp.Elicit, accept)
		third := buildContinuation(t, first, mustCall(t, service, second), mcp.Elicit, decline)
		assertUnknownState("a used state", service, second)
		assertResultText(t, service, third, "accept decline")
	})
}

func TestTimeoutPausedDuringInputRequest(t *testing.T) {
	forEachServer(t, "legacy", func(t *testing.T, config toolserver.Config) {
		service := startConnected(t, config, time.Second).For(account.ID{Tenant: "a"})
		first := withClient(newInteractiveClient("s"), newToolCall("elicit", "", 1))
		second := buildContinuation(t, first, mustCall(t, service, first), mcp.Elicit, accept)
		if _, err := service.Call(t.Context(), newToolCall("hang", "", 0)); !errors.Is(err, ErrTimeout) { // lets a full timeout elapse
			t.Fatalf("unexpected error value: %v", err)
		}
		assertResultText(t, service, second, "accept")
	})
}

func TestSuspendedCallCancellationAndExpiry(t *testing.T) {
	forEachServer(t, "legacy", func(t *testing.T, config toolserver.Config) {
		server := startServer(t, config, Options{})
		service := server.For(account.ID{Tenant: "a"})
		first := withClient(newInteractiveClient("s"), newToolCall("elicit", "", 1))
		ctx, cancel := context.WithCancel(t.Context())
		result, _ := service.Call(ctx, first)
		cancel()
		waitForCount(t, service, "cancelled", 1)
		if _, err := service.Call(t.Context(), buildContinuation(t, first, result, mcp.Elicit, accept)); !errors.Is(err, errUnknownState) {
			t.Errorf("unexpected error value: %v", err)
		}

		server.limits.suspensionTimeout = time.Millisecond
		buildContinuation(t, first, mustCall(t, service, first), mcp.Elicit, accept)
		waitForCount(t, service, "cancelled", 2)
		server.mu.Lock()
		defer server.mu.Unlock()
		if users := server.connections[connectionKey{owner: account.ID{Tenant: "a"}}].referenceCount; users != 0 {
			t.Errorf("connection reference count = %d, expected 0", users)
		}
	})
}

func TestSuspendedCallLimitPerTenant(t *testing.T) {
	forEachServer(t, "legacy-sse", func(t *testing.T, config toolserver.Config) {
		config.Shared = true
		server := startServer(t, config, Options{})
		server.limits.maxSuspendedCalls = 1
		request := withClient(newInteractiveClient(""), newToolCall("elicit", "", 1))
		second := buildContinuation(t, request, mustCall(t, server.For(account.ID{Tenant: "a"}), request), mcp.Elicit, accept)
		assertResultText(t, server.For(account.ID{Tenant: "a"}), request, "refused")
		buildContinuation(t, request, mustCall(t, server.For(account.ID{Tenant: "b"}), request), mcp.Elicit, accept)
		assertResultText(t, server.For(account.ID{Tenant: "a"}), second, "accept")
		buildContinuation(t, request, mustCall(t, server.For(account.ID{Tenant: "a"}), request), mcp.Elicit, accept)
	})
}

func TestInputRequestRequiresConfigAndCapability(t *testing.T) {
	forEachServer(t, "legacy", func(t *testing.T, config toolserver.Config) {
		sample := withClient(newInteractiveClient("s"), newToolCall("sample", "", 0))
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		assertResultText(t, service, sample, "refused")
		assertResultText(t, service, newToolCall("elicit", "", 1), "refused")
		onlyURLs := mcp.Client{Capabilities: rawjson.MustParse(`{"elicitation":{"url":{}}}`)}
		assertResultText(t, service, withClient(onlyURLs, newToolCall("elicit", "", 1)), "refused")

		config.AllowSampling = true
		service = startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		assertResultText(t, service, withClient(onlyURLs, sample), "refused")
		const sampled = `{"role":"assistant","model":"m","content":{"type":"text","text":""}}`
		assertResultText(t, service, buildContinuation(t, sample, mustCall(t, service, sample), mcp.Sample, sampled), "m")
	})
}

// On stdio, and on the GET stream of a server in JSON mode, an input request has no call id.
func TestAmbiguousInputRequestRejected(t *testing.T) {
	forEachServer(t, "legacy", func(t *testing.T, config toolserver.Config) {
		config.Shared = true
		server := startServer(t, config, Options{})
		cancel := startBlockingCall(t, server.For(account.ID{Tenant: "a"}), newInteractiveClient("s"))
		ownRequest, otherClientRequest := withClient(newInteractiveClient("s"), newToolCall("elicit", "", 1)), withClient(newInteractiveClient("other"), newToolCall("elicit", "", 1))
		if strings.HasSuffix(t.Name(), "sse") {
			assertResultText(t, server.For(account.ID{Tenant: "a"}), buildContinuation(t, otherClientRequest, mustCall(t, server.For(account.ID{Tenant: "a"}), otherClientRequest), mcp.Elicit, accept), "accept")
			return
		}
		assertResultText(t, server.For(account.ID{Tenant: "a"}), otherClientRequest, "refused")
		_ = cancel() // the server may still be executing the cancelled call
		assertResultText(t, server.For(account.ID{Tenant: "a"}), buildContinuation(t, ownRequest, mustCall(t, server.For(account.ID{Tenant: "a"}), ownRequest), mcp.Elicit, accept), "accept")
		// Once a second tenant has made a call, an input request may concern a finished call of either tenant.
		assertResultText(t, server.For(account.ID{Tenant: "b"}), ownRequest, "refused")
		assertResultText(t, server.For(account.ID{Tenant: "a"}), ownRequest, "refused")
	})
}

func TestInputRequestsForParallelCallsOfOneClient(t *testing.T) {
	forEachServer(t, "legacy-stdio", func(t *testing.T, config toolserver.Config) {
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		request := withClient(newInteractiveClient("s"), newToolCall("elicit", "", 1))
		outcomes := make(chan string)
		for range 4 {
			go func() {
				result, err := service.Call(t.Context(), request)
				for err == nil && result.Get("requestState").Exists() {
					result, err = service.Call(t.Context(), buildContinuation(t, request, result, mcp.Elicit, accept))
				}
				outcomes <- extractText(result)
			}()
		}
		for range 4 {
			if got := <-outcomes; got != "accept" {
				t.Errorf("result = %q", got)
			}
		}
	})
}
