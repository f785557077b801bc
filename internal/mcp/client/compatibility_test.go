package client

import (
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

func TestTypeScriptCompatibleResponses(t *testing.T) {
	t.Parallel()
	for _, era := range []string{"legacy", "modern"} {
		forEachScriptedServer(t, era, func(t *testing.T, config toolserver.Config) {
			service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
			for members, expected := range map[string]string{
				`"id":"ID","result":{}`:                               `{}`,
				`"id":ID.0,"result":{}`:                               `{}`,
				`"id":ID,"result":{"a":"x\ud83d","\udc00":1e400}`:     "{\"a\":\"x\uFFFD\",\"\uFFFD\":1e400}",
				`"id":ID,"result":{"a":{"b":1,"b":2},"c":3,"a":[4]}`:  `{"a":[4],"c":3}`,
				`"id":0,"id":ID,"result":{"a":1,"\u0061":2,"a":"\""}`: `{"a":"\""}`,
			} {
				result := mustCall(t, service, newToolCall("verbatim", `{"jsonrpc":"2.0",`+members+`}`, 0))
				if actual := string(result.Canonical()); actual != expected {
					t.Errorf("%s: result = %s, expected %s", members, actual, expected)
				}
			}
		})
	}
}

func TestTypeScriptCompatibleHTTPBodies(t *testing.T) {
	t.Parallel()
	for body, expected := range map[string]string{
		"\uFEFF" + `{"jsonrpc":"2.0","id":ID,"result":{}}`:                                     `{}`,
		`{"jsonrpc":"2.0","id":ID,"result":{"a":"caf` + "\xe9" + `"}}`:                         "{\"a\":\"caf\uFFFD\"}",
		`[{"jsonrpc":"2.0","method":"notifications/x"},{"jsonrpc":"2.0","id":ID,"result":{}}]`: `{}`,
	} {
		config := serveHTTP(t, newScriptedHandler("legacy", false, func(w http.ResponseWriter, _ *http.Request, message mcp.Message) bool {
			if message.Method != mcp.ToolsCall {
				return false
			}
			w.Header().Set("Content-Encoding", "gzip")
			compressor := gzip.NewWriter(w)
			fmt.Fprint(compressor, strings.Replace(body, "ID", message.ID.String(), 1))
			return compressor.Close() == nil
		}))
		assertResultText(t, startServer(t, config, Options{}).For(account.ID{Tenant: "a"}), newMirrorCall("{}"), expected)
	}
}

func TestUnusableResponseOnGETStreamFailsItsCall(t *testing.T) {
	t.Parallel()
	mock, server := startSessionlessServer(t, toolserver.Config{}, Options{MaxResultBytes: 1000})
	outcome := startCall(t, server.For(account.ID{Tenant: "a"}), newToolCall("deferred", "", 0))
	mock.sendEvent(t, 0, `"id":%s,"result":"text"`, (<-mock.deferredCalls).ID)
	if actual := <-outcome; actual != errMalformed.Error() {
		t.Errorf("outcome = %s, expected %v", actual, errMalformed)
	}
}

func TestSessionIDCanChangeInAnyResponse(t *testing.T) {
	t.Parallel()
	var currentID, rejectedCount atomic.Int64
	service := startServer(t, serveHTTP(t, newScriptedHandler("legacy", false, func(w http.ResponseWriter, r *http.Request, message mcp.Message) bool {
		if message.Method == mcp.ToolsCall && r.Header.Get(mcp.HeaderSession) != fmt.Sprint(currentID.Load()) {
			rejectedCount.Add(1)
		}
		if r.Method == http.MethodPost {
			w.Header().Set(mcp.HeaderSession, fmt.Sprint(currentID.Add(1)))
		}
		return false
	})), Options{}).For(account.ID{Tenant: "a"})
	mustCall(t, service, newMirrorCall("{}"))
	mustCall(t, service, newMirrorCall("{}"))
	if rejectedCount.Load() != 0 {
		t.Errorf("%d calls had a stale session id", rejectedCount.Load())
	}
}

func TestCookieIsolationByTenant(t *testing.T) {
	t.Parallel()
	const common = "key=configured; replica=1"
	for _, test := range []struct {
		era, sessionID string
		shared         bool
		expectedSuffix string // suffix of the Cookie header in a tenant's second call
	}{
		{"legacy", "id", false, "; user=TENANT"},
		{"legacy", "", false, "; user=TENANT"},
		{"modern", "", false, "; user=TENANT"},
		{"legacy", "id", true, ""},
	} {
		config := serveHTTP(t, newScriptedHandler(test.era, false, func(w http.ResponseWriter, r *http.Request, message mcp.Message) bool {
			w.Header().Set(mcp.HeaderSession, test.sessionID)
			if message.Method != mcp.ToolsCall {
				w.Header()["Set-Cookie"] = []string{"replica=1; Path=/", "key=replaced", "other=1; Path=/other", "expired=1; Max-Age=0"}
				return false
			}
			tenant, _ := message.Params.Get("arguments", "text").Text()
			w.Header().Set("Set-Cookie", "user="+tenant+"; Path=/")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"content":[{"text":%q}]}}`, message.ID, strings.Join(r.Header["Cookie"], "|"))
			return true
		}))
		config.Shared, config.Headers = test.shared, map[string]strictdecode.Secret{"cookie": "key=configured"}
		server := startServer(t, config, Options{})
		for _, suffix := range []string{"", test.expectedSuffix} {
			for _, tenant := range []string{"a", "b", "c"} {
				assertResultText(t, server.For(account.ID{Tenant: tenant}), newToolCall("cookies", tenant, 0), common+strings.ReplaceAll(suffix, "TENANT", tenant))
			}
		}
	}
}

func TestProgressExtendsTimeoutOnlyIfEnabled(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	for _, enabled := range []bool{true, false} {
		config := serveHTTP(t, newScriptedHandler("legacy", false, func(w http.ResponseWriter, r *http.Request, message mcp.Message) bool {
			if message.Method != mcp.ToolsCall {
				return false
			}
			w.Header().Set("Content-Type", "text/event-stream")
			ticks := time.Tick(timeout / 20)
			for step := 0; step < 30 && r.Context().Err() == nil; step++ {
				fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"method\":%q,\"params\":{\"progress\":%d,\"progressToken\":%s}}\n\n",
					mcp.Progress, step, message.Params.Get("_meta", "progressToken").AppendTo(nil))
				_ = http.NewResponseController(w).Flush()
				<-ticks
			}
			fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":{}}\n\n", message.ID)
			return true
		}))
		request := newMirrorCall("{}") // without a progress token
		if !enabled {
			request = withProgress(request, func(mcp.Notification) {})
		}
		server := startConnected(t, config, timeout)
		server.options.ProgressExtendsTimeout = enabled
		_, err := server.For(account.ID{Tenant: "a"}).Call(t.Context(), request)
		if enabled && err != nil || !enabled && !errors.Is(err, ErrTimeout) {
			t.Errorf("ProgressExtendsTimeout = %v: error = %v", enabled, err)
		}
	}
}

func TestAppsExtensionIsDeclaredInBothEras(t *testing.T) {
	t.Parallel()
	for era, method := range map[string]string{"legacy": mcp.Initialize, "modern": mcp.ToolsList} {
		params := make(chan string, 1)
		config := serveHTTP(t, newScriptedHandler(era, false, func(_ http.ResponseWriter, _ *http.Request, message mcp.Message) bool {
			if message.Method == method {
				params <- message.Params.String()
			}
			return false
		}))
		mustCall(t, startServer(t, config, Options{}).For(account.ID{Tenant: "a"}), mcp.Request{Method: mcp.ToolsList})
		if actual := <-params; !strings.Contains(actual, `"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}`) {
			t.Errorf("%s: params %s lack the MCP Apps extension", method, actual)
		}
	}
}
