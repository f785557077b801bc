package client

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

// sessionlessServer is a legacy HTTP server without sessions that writes events to its GET streams. It
// responds to a call of the tool "deferred" with 202.
type sessionlessServer struct {
	deferredCalls chan mcp.Message
	responses     chan mcp.Message // responses to the requests that this server sent

	mu      sync.Mutex
	streams []chan string
}

func startSessionlessServer(t *testing.T, config toolserver.Config, options Options) (*sessionlessServer, *Server) {
	s := &sessionlessServer{deferredCalls: make(chan mcp.Message, 16), responses: make(chan mcp.Message, 16)}
	config.URL = serveHTTP(t, newScriptedHandler("legacy", false, s.interceptMessage)).URL
	return s, startServer(t, config, options)
}

func (s *sessionlessServer) interceptMessage(w http.ResponseWriter, r *http.Request, message mcp.Message) (handled bool) {
	switch {
	case r.Method == http.MethodGet:
		s.serveStream(w, r)
	case message.Method == mcp.Initialize:
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-06-18","capabilities":{"resources":{"subscribe":true}}}}`, message.ID)
	case message.Method == mcp.Subscribe:
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{}}`, message.ID)
	case message.IsResponse():
		s.responses <- message
	case message.Params.Get("name").String() == `"deferred"`:
		w.WriteHeader(http.StatusAccepted)
		s.deferredCalls <- message
	default:
		return false
	}
	return true
}

func (s *sessionlessServer) serveStream(w http.ResponseWriter, r *http.Request) {
	events := make(chan string, 64)
	s.mu.Lock()
	s.streams = append(s.streams, events)
	s.mu.Unlock()
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		_ = http.NewResponseController(w).Flush()
		select {
		case event := <-events:
			fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",%s}\n\n", event)
		case <-r.Context().Done():
			return
		}
	}
}

// sendEvent writes a message to the GET stream at streamIndex. format and args produce the members
// that follow "jsonrpc".
func (s *sessionlessServer) sendEvent(t *testing.T, streamIndex int, format string, args ...any) {
	testenv.WaitUntil(t, "the GET stream is open", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if streamIndex >= len(s.streams) {
			return false
		}
		s.streams[streamIndex] <- fmt.Sprintf(format, args...)
		return true
	})
}

// startCall returns a channel that receives the result of request as JSON, or its error's text.
func startCall(t *testing.T, service mcp.Service, request mcp.Request) <-chan string {
	outcome := make(chan string, 1)
	go func() {
		result, err := service.Call(t.Context(), request)
		if err != nil {
			outcome <- err.Error()
			return
		}
		outcome <- result.String()
	}()
	return outcome
}

func TestSessionlessRequestOnGETStreamReachesNoTenant(t *testing.T) {
	t.Parallel()
	for _, method := range []string{mcp.Elicit, mcp.Sample, mcp.RootsList} {
		// The first tenant has its own connection, and the others share a second connection.
		mock, server := startSessionlessServer(t, toolserver.Config{AllowSampling: true, AllowRoots: true}, Options{})
		for streamIndex, tenant := range []string{"a", "b"} {
			outcome := startCall(t, server.For(account.ID{Tenant: tenant}), withClient(newInteractiveClient("s"), newToolCall("deferred", "", 0)))
			call := <-mock.deferredCalls
			mock.sendEvent(t, streamIndex, `"id":"q","method":%q,"params":{"message":"of another tenant"}`, method)
			mock.sendEvent(t, streamIndex, `"id":%s,"result":{"done":true}`, call.ID)
			if actual := <-outcome; actual != `{"done":true}` {
				t.Fatalf("%s: tenant %s received %s", method, tenant, actual)
			}
			if response := <-mock.responses; response.Error == nil {
				t.Errorf("%s: the server received %s, expected an error", method, response.Result)
			}
		}
	}
}

func TestSessionlessRequestOnGETStreamReachesSingleTenant(t *testing.T) {
	t.Parallel()
	mock, server := startSessionlessServer(t, toolserver.Config{}, Options{SingleTenant: true})
	outcome := startCall(t, server.For(account.ID{Tenant: "a"}), withClient(newInteractiveClient("s"), newToolCall("deferred", "", 0)))
	<-mock.deferredCalls
	mock.sendEvent(t, 0, `"id":"q","method":%q,"params":{"message":"Continue?"}`, mcp.Elicit)
	if actual := <-outcome; !strings.Contains(actual, "Continue?") {
		t.Errorf("result = %s, expected the elicitation", actual)
	}
}

func TestSessionlessNotificationsCarryNoOtherTenantsData(t *testing.T) {
	t.Parallel()
	mock, server := startSessionlessServer(t, toolserver.Config{}, Options{})
	subscriber := startListener(t, server.For(account.ID{Tenant: "a"}), mcp.Filter{Resources: []string{"file:///"}, Client: mcp.Client{LogLevel: "debug"}})
	mock.sendEvent(t, 0, `"method":%q,"params":{"level":"error","data":"of tenant b"}`, mcp.LogMessage)
	mock.sendEvent(t, 0, `"method":%q,"params":{"uri":"file:///of-tenant-b","title":"of tenant b"}`, mcp.ResourceUpdated)
	subscriber.waitForNotifications(t, mcp.ResourceUpdated, 1)
	if logs, update := subscriber.findParams(mcp.LogMessage), subscriber.findParams(mcp.ResourceUpdated)[0]; len(logs) > 0 || update != `{"uri":"file:///"}` {
		t.Errorf("log messages = %v and update = %s, expected only the subscribed URI", logs, update)
	}
}

func TestSessionlessMessagesRoutedAcrossConnections(t *testing.T) {
	t.Parallel()
	mock, server := startSessionlessServer(t, toolserver.Config{}, Options{})
	var notificationsA, notificationsB notificationRecorder
	outcomeA := startCall(t, server.For(account.ID{Tenant: "a"}), withProgress(newToolCall("deferred", "", 0), notificationsA.recordNotification))
	callA := <-mock.deferredCalls
	outcomeB := startCall(t, server.For(account.ID{Tenant: "b"}), withProgress(newToolCall("deferred", "", 0), notificationsB.recordNotification))
	callB := <-mock.deferredCalls
	mock.sendEvent(t, 0, `"method":%q,"params":{"progress":1,"progressToken":%s}`, mcp.Progress, callB.Params.Get("_meta", "progressToken"))
	mock.sendEvent(t, 0, `"id":%s,"result":{"tenant":"b"}`, callB.ID)
	mock.sendEvent(t, 0, `"id":%s,"result":{"tenant":"a"}`, callA.ID)
	if a, b := <-outcomeA, <-outcomeB; a != `{"tenant":"a"}` || b != `{"tenant":"b"}` {
		t.Errorf("tenant a received %s, and tenant b %s", a, b)
	}
	if a, b := len(notificationsA.findParams(mcp.Progress)), len(notificationsB.findParams(mcp.Progress)); a != 0 || b != 1 {
		t.Errorf("progress counts = %d for a and %d for b, expected 0 and 1", a, b)
	}
}

func TestSharedProcessDropsLogsAfterSecondTenant(t *testing.T) {
	t.Parallel()
	config := newChildConfig("modern")
	config.Shared = true
	server := startServer(t, config, Options{})
	for tenantIndex, expectedCount := range []int{2, 0} {
		var notifications notificationRecorder
		request := withClient(mcp.Client{Capabilities: rawjson.Object(), LogLevel: "debug"}, newToolCall("log", "", 0))
		request.Notify = notifications.recordNotification
		mustCall(t, server.For(account.ID{Tenant: fmt.Sprint(tenantIndex)}), request)
		if count := len(notifications.findParams(mcp.LogMessage)); count != expectedCount {
			t.Errorf("tenant %d received %d log messages, expected %d", tenantIndex, count, expectedCount)
		}
	}
}

func TestSubresourceUpdateIsUnchangedForOneTenant(t *testing.T) {
	t.Parallel()
	const params = `{"uri":"file:///directory/file"}`
	const update = `"method":"` + mcp.ResourceUpdated + `","params":` + params
	for _, isSingleTenant := range []bool{true, false} {
		mock, server := startSessionlessServer(t, toolserver.Config{}, Options{SingleTenant: isSingleTenant})
		subscriber := startListener(t, server.For(account.ID{Tenant: "a"}), mcp.Filter{Resources: []string{"file:///directory"}})
		if isSingleTenant {
			mock.sendEvent(t, 0, "%s", update)
		} else { // the call's own response identifies the tenant
			mustCall(t, server.For(account.ID{Tenant: "a"}), newToolCall("verbatim", `[{"jsonrpc":"2.0",`+update+`},{"jsonrpc":"2.0","id":ID,"result":{}}]`, 0))
		}
		subscriber.waitForNotifications(t, mcp.ResourceUpdated, 1)
		if actual := subscriber.findParams(mcp.ResourceUpdated)[0]; actual != params {
			t.Errorf("SingleTenant = %t: update = %s, expected %s", isSingleTenant, actual, params)
		}
	}
}
