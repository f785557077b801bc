package client

import (
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestSharedConnectionRequiresSessionlessServer(t *testing.T) {
	t.Parallel()
	for _, era := range []string{"legacy", "modern"} {
		address, config := newReplaceableServer(t)
		address.setHandler(newScriptedHandler(era, false, nil))
		server := startServer(t, config, Options{})
		for i := range 100 {
			mustCall(t, server.For(account.ID{Tenant: strconv.Itoa(i)}), newMirrorCall("{}"))
		}
		if connectionCount := countConnections(server); connectionCount != 2 { // the first tenant's connection and the shared connection
			t.Errorf("%s: connection count for 100 tenants = %d, expected 2", era, connectionCount)
		}

		address.setHandler(newSDKHandler(t, "legacy", sdk.StreamableHTTPOptions{}))
		identity := func(tenant string) (text string) {
			testenv.WaitUntil(t, "a call works", func() bool {
				result, err := server.For(account.ID{Tenant: tenant}).Call(t.Context(), newToolCall("identity", "", 0))
				text = extractText(result)
				return err == nil
			})
			return text
		}
		if a, b, repeated := identity("1"), identity("2"), identity("1"); a == b || a != repeated {
			t.Errorf("era %s: sessions of tenants 1, 2, 1 = %s, %s, %s, expected one session per tenant", era, a, b, repeated)
		}
	}
}

// newNotifyingRequest returns a request that makes a scripted server send notifications on the call's
// own stream before the response.
func newNotifyingRequest(notifications ...string) mcp.Request {
	var events string
	for _, notification := range notifications {
		events += `{"jsonrpc":"2.0",` + notification + "}\n\ndata: "
	}
	return newToolCall("verbatim", events+`{"jsonrpc":"2.0","id":ID,"result":{}}`, 0)
}

func TestAnyTenantListenerReceivesListChanges(t *testing.T) {
	t.Parallel()
	for _, id := range []string{"", "a-session"} {
		server := startServer(t, serveHTTP(t, newScriptedHandler("legacy", true, func(w http.ResponseWriter, _ *http.Request, _ mcp.Message) bool {
			w.Header().Set(mcp.HeaderSession, id)
			return false
		})), Options{})
		watcher := startListener(t, server.For(account.ID{Tenant: "a"}), mcp.Filter{ToolsChanged: true, AnyTenant: true})
		watcher.waitForNotifications(t, mcp.ToolsChanged, 1)
		passive := startListener(t, server.For(account.ID{Tenant: "b"}), mcp.Filter{ResourcesChanged: true})
		mustCall(t, server.For(account.ID{Tenant: "b"}), newNotifyingRequest(`"method":"`+mcp.ResourcesChanged+`"`, `"method":"`+mcp.ToolsChanged+`","params":{"of":"b"}`))
		passive.waitForNotifications(t, mcp.ResourcesChanged, 1)
		watcher.waitForNotifications(t, mcp.ToolsChanged, 2)
		if watcher.findParams(mcp.ToolsChanged)[1] != "" || len(watcher.findParams(mcp.ResourcesChanged)) > 0 {
			t.Errorf("watcher notifications = %v", watcher.all)
		}
	}
}

// A notification during the outage would make the client list again, fail and be notified again,
// without backoff.
func TestPassiveListenerNotifiedAfterRecovery(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	var rejectionCount atomic.Int64
	service := startServer(t, serveHTTP(t, newScriptedHandler("legacy", false, func(w http.ResponseWriter, _ *http.Request, _ mcp.Message) bool {
		if !down.Load() {
			return false
		}
		rejectionCount.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})), Options{}).For(account.ID{Tenant: "a"})
	l := startListener(t, service, mcp.Filter{ResourcesChanged: true})
	mustCall(t, service, newMirrorCall("{}"))
	down.Store(true)
	_, err := service.Call(t.Context(), mcp.Request{Method: mcp.ResourcesList})
	testenv.WaitUntil(t, "health checks were sent", func() bool { return rejectionCount.Load() > 2 })
	if got := l.findParams(mcp.ResourcesChanged); err == nil || len(got) > 0 {
		t.Fatalf("error = %v, list change count = %d", err, len(got))
	}
	down.Store(false)
	l.waitForNotifications(t, mcp.ResourcesChanged, 1)
}
