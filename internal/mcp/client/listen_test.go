package client

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/strictdecode"
	"github.com/sentinel/sentinel/internal/testenv"
)

type testListener struct {
	notificationRecorder
	accepted mcp.Filter
	stop     context.CancelFunc
}

func startListener(t *testing.T, service mcp.Service, filter mcp.Filter) *testListener {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	l := &testListener{stop: stop}
	var err error
	if l.accepted, err = service.Listen(ctx, filter, l.recordNotification); err != nil {
		t.Fatal(err)
	}
	return l
}

func (l *testListener) waitForNotifications(t *testing.T, method string, count int) {
	t.Helper()
	testenv.WaitUntil(t, method+" has arrived "+strconv.Itoa(count)+" times", func() bool { return len(l.findParams(method)) >= count })
}

// waitForUpdate makes the server update uri repeatedly until the listener receives an update.
func (l *testListener) waitForUpdate(t *testing.T, service mcp.Service, uri string) {
	t.Helper()
	before := len(l.findParams(mcp.ResourceUpdated))
	testenv.WaitUntil(t, "an update arrives", func() bool {
		_, _ = service.Call(t.Context(), newToolCall("update", uri, 0))
		return len(l.findParams(mcp.ResourceUpdated)) > before
	})
}

func TestListenersShareSubscriptionsAndFilterEvents(t *testing.T) {
	forEachServer(t, "", func(t *testing.T, config toolserver.Config) {
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		first := startListener(t, service, mcp.Filter{ToolsChanged: true, Resources: []string{"test://a"}})
		first.waitForNotifications(t, mcp.ToolsChanged, 1)
		second := startListener(t, service, mcp.Filter{Resources: []string{"test://a", "test://b", "test://b"}})
		if !slices.Equal(second.accepted.Resources, []string{"test://a", "test://b"}) {
			t.Errorf("accepted filter = %v", second.accepted)
		}
		waitForCount(t, service, "subscribes", 2)

		second.waitForUpdate(t, service, "test://b")
		first.waitForUpdate(t, service, "test://a")
		mustCall(t, service, newToolCall("add-tool", "new", 0))
		first.waitForNotifications(t, mcp.ToolsChanged, 2)
		if got := slices.Compact(first.findParams(mcp.ResourceUpdated)); !slices.Equal(got, []string{`{"uri":"test://a"}`}) {
			t.Errorf("updates of the first listener = %v", got)
		}
		if len(first.findParams(mcp.PromptsChanged))+len(second.findParams(mcp.ToolsChanged)) > 0 {
			t.Error("a listener received a notification that its filter excludes")
		}

		second.stop()
		waitForCount(t, service, "subscribed", 1)
		first.waitForUpdate(t, service, "test://a")
		first.stop()
		waitForCount(t, service, "subscribed", 0)
		startListener(t, service, mcp.Filter{Resources: []string{"test://a"}}).stop()
		startListener(t, service, mcp.Filter{Resources: []string{"test://a"}}).waitForUpdate(t, service, "test://a")
	})
}

func TestSubscriptionsRestoredAfterCrash(t *testing.T) {
	forEachServer(t, "stdio", func(t *testing.T, config toolserver.Config) {
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		l := startListener(t, service, mcp.Filter{PromptsChanged: true, Resources: []string{"test://a"}})
		l.waitForNotifications(t, mcp.PromptsChanged, 1) // sent on connect, although the server has no prompts
		_, _ = service.Call(t.Context(), newToolCall("crash", "", 0))
		l.waitForNotifications(t, mcp.PromptsChanged, 2)
		l.waitForUpdate(t, service, "test://a")
	})
}

// replaceableServer is an HTTP server whose handler can be replaced. A nil handler returns 502.
type replaceableServer struct {
	handler atomic.Pointer[http.Handler]
	server  *httptest.Server
}

func newReplaceableServer(t *testing.T) (*replaceableServer, toolserver.Config) {
	r := &replaceableServer{}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		handler := r.handler.Load()
		if *handler == nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		(*handler).ServeHTTP(w, request)
	}))
	t.Cleanup(r.server.Close)
	r.setHandler(nil)
	return r, toolserver.Config{URL: strictdecode.Secret(r.server.URL)}
}

func (r *replaceableServer) setHandler(handler http.Handler) {
	r.handler.Store(&handler)
	r.server.CloseClientConnections()
}

func TestReconnectAcrossEras(t *testing.T) {
	t.Parallel()
	address, config := newReplaceableServer(t)
	server := startServer(t, config, Options{})
	l := startListener(t, server.For(account.ID{Tenant: "a"}), mcp.Filter{ToolsChanged: true, Resources: []string{"test://a"}})
	testenv.WaitUntil(t, "the status has an error", func() bool { return server.Status().LastError != "" })
	for _, era := range []string{"legacy", "legacy", "modern", "modern", "legacy"} {
		before := len(l.findParams(mcp.ToolsChanged))
		address.setHandler(newSDKHandler(t, era, sdk.StreamableHTTPOptions{}))
		l.waitForNotifications(t, mcp.ToolsChanged, before+1)
		l.waitForUpdate(t, server.For(account.ID{Tenant: "a"}), "test://a")
		if status := server.Status(); !status.Up || status.Era != era {
			t.Fatalf("era %s: status = %+v, expected Up in that era", era, status)
		}
	}
}

func TestRecoveryBroadcastsListChangesWithoutGETStream(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	var rejectionCount atomic.Int64
	server := startServer(t, serveHTTP(t, newScriptedHandler("legacy", false, func(w http.ResponseWriter, _ *http.Request, _ mcp.Message) bool {
		if !down.Load() {
			return false
		}
		rejectionCount.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})), Options{})
	l := startListener(t, server.For(account.ID{Tenant: "a"}), mcp.Filter{ToolsChanged: true})
	l.waitForNotifications(t, mcp.ToolsChanged, 1)
	down.Store(true)
	if _, err := server.For(account.ID{Tenant: "a"}).Call(t.Context(), mcp.Request{Method: mcp.ToolsList}); err == nil || server.Status().Up {
		t.Fatalf("error = %v, status = %+v", err, server.Status())
	}
	testenv.WaitUntil(t, "health checks were sent", func() bool { return rejectionCount.Load() > 2 })
	down.Store(false)
	l.waitForNotifications(t, mcp.ToolsChanged, 2)
	if accepted := startListener(t, server.For(account.ID{Tenant: "a"}), mcp.Filter{Resources: []string{"test://a"}}).accepted; len(accepted.Resources) > 0 {
		t.Errorf("accepted filter = %+v, expected no resources", accepted)
	}
}

func TestUnattributedLogDroppedWhenShared(t *testing.T) {
	t.Parallel()
	const responseThenNotifications = `{"jsonrpc":"2.0","id":ID,"result":{}}
{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"debug"}}
{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error"}}
{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`
	for shared, expected := range map[bool]int{false: 1, true: 0} {
		config := newChildConfig("scripted-legacy")
		config.Shared = shared
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		l := startListener(t, service, mcp.Filter{ToolsChanged: true, Client: mcp.Client{LogLevel: "info"}})
		l.waitForNotifications(t, mcp.ToolsChanged, 1)
		mustCall(t, service, newToolCall("verbatim", responseThenNotifications, 0))
		l.waitForNotifications(t, mcp.ToolsChanged, 2)
		if len(l.findParams(mcp.LogMessage)) != expected {
			t.Errorf("shared = %t: log messages = %v, expected %d", shared, l.findParams(mcp.LogMessage), expected)
		}
	}
}

func TestPassiveListenerDoesNotRetainConnection(t *testing.T) {
	t.Parallel()
	server := startServer(t, newChildConfig("scripted-legacy"), Options{})
	server.limits.idleTimeout = 200 * time.Millisecond
	l := startListener(t, server.For(account.ID{Tenant: "a"}), mcp.Filter{ResourcesChanged: true, Client: mcp.Client{LogLevel: mcp.LogLevelUnset}})
	if countConnections(server) != 0 {
		t.Fatal("listening started a process")
	}
	for range 2 {
		before := len(l.findParams(mcp.ResourcesChanged))
		mustCall(t, server.For(account.ID{Tenant: "a"}), newToolCall("verbatim", `{"jsonrpc":"2.0","method":"notifications/resources/list_changed"}
{"jsonrpc":"2.0","id":ID,"result":{}}`, 0))
		l.waitForNotifications(t, mcp.ResourcesChanged, before+1)
		testenv.WaitUntil(t, "the idle process has stopped", func() bool { return countConnections(server) == 0 })
	}
}

func TestSubscriptionLimitPerTenant(t *testing.T) {
	forEachServer(t, "legacy-json", func(t *testing.T, config toolserver.Config) {
		config.Shared = true
		server := startServer(t, config, Options{})
		server.limits.maxSubscribedURIs = 1
		for _, step := range [][3]string{{"a", "test://a", "test://a"}, {"a", "test://b", "test://a"}, {"b", "test://b", "test://b"}} {
			got := startListener(t, server.For(account.ID{Tenant: step[0]}), mcp.Filter{Resources: []string{step[1], "test://a"}}).accepted.Resources
			if !slices.Equal(got, step[2:]) {
				t.Errorf("%v: accepted URIs = %v", step, got)
			}
		}
	})
}

func TestFullEventQueueAcceptsListChanges(t *testing.T) {
	var b eventQueue
	for i := range 3 * maxQueuedEvents {
		b.push(event{size: 1 << 10})
		b.push(event{key: mcp.ResourceUpdated + strconv.Itoa(i)})
	}
	b.push(event{key: mcp.ToolsChanged})
	b.push(event{key: mcp.ToolsChanged})
	if len(b.events) != maxQueuedEvents+1 || b.bytes != 0 || b.events[0].key != mcp.ResourceUpdated+"0" || b.events[maxQueuedEvents].key != mcp.ToolsChanged {
		t.Errorf("unexpected queue state: event count = %d, byte count = %d", len(b.events), b.bytes)
	}
}
