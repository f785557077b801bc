package server

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

var relayedMethods = []string{mcp.ToolsCall, mcp.ToolsList, mcp.PromptsGet, mcp.ResourcesRead}

// FuzzResults checks that a translated result is a valid message of its era, and that translation is
// idempotent.
func FuzzResults(f *testing.F) {
	f.Add(`{"content":[{"type":"resource_link"},{"type":"audio"}],"structuredContent":[1],"resultType":"complete"}`, uint8(0), uint8(3))
	f.Add(`{"tools":[{"inputSchema":{"properties":{"a":true,"b":false}},"outputSchema":{"type":"array"}},7],"ttlMs":-1}`, uint8(1), uint8(0))
	f.Add(`{"messages":[{"content":{"type":"audio"}}],"_meta":{`+serverInfoMember+`}}`, uint8(2), uint8(3))
	f.Add(`{"resultType":"input_required","inputRequests":{"a":{"method":"roots/list"}},"cacheScope":"public"}`, uint8(3), uint8(1))
	f.Fuzz(func(t *testing.T, text string, methodIndex, versionIndex uint8) {
		method, version := relayedMethods[int(methodIndex)%len(relayedMethods)], mcp.Versions[1+int(versionIndex)%(len(mcp.Versions)-1)]
		message, rpcErr := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":1,"result":` + text + `}`))
		if rpcErr != nil || !message.Result.Exists() || strings.Count(text, "{")+strings.Count(text, "[") > rawjson.MaxDepth/2 {
			return
		}
		translated := func(translate func(rawjson.Value) rawjson.Value) rawjson.Value {
			line := mcp.Message{ID: message.ID, Result: translate(message.Result)}.AppendTo(nil)
			sent, rpcErr := mcp.Parse(line)
			if rpcErr != nil || !bytes.Equal(translate(sent.Result).Canonical(), sent.Result.Canonical()) {
				t.Fatalf("translation of %s is invalid or not idempotent: %v", line, rpcErr)
			}
			return sent.Result
		}

		legacy := translated(func(result rawjson.Value) rawjson.Value {
			return toLegacyResult(method, version, result, new(legacyToolCache))
		})
		if kind := legacy.Get("structuredContent").Kind(); legacy.Get("resultType").Exists() || method == mcp.ToolsCall && kind != 0 && kind != '{' {
			t.Fatalf("invalid legacy result %s", legacy)
		}
		if len(legacy.Get("tools").Items()) != len(message.Result.Get("tools").Items()) {
			t.Fatalf("tools were lost from %s", legacy)
		}
		modern := translated(func(result rawjson.Value) rawjson.Value { return toModernResult(method, result, emptyObject) })
		cached := (method == mcp.ToolsList || method == mcp.ResourcesRead) && !mcp.NeedsInput(modern)
		if modern.Get("resultType").Kind() != '"' || cached && modern.Get("cacheScope").String() != `"private"` {
			t.Fatalf("invalid modern result %s", modern)
		}
	})
}

// FuzzRequests checks that any body gets one response, and that the service receives only normalized
// requests.
func FuzzRequests(f *testing.F) {
	f.Add(buildModernBody(1, mcp.ToolsCall, `{"name":"a","task":{},"arguments":{"n":1e400},"requestState":"`+urlElicitationState+`"}`), true)
	f.Add(buildModernBody(1, mcp.ToolsList, `{"cursor":"x","_meta":{"`+mcp.MetaLogLevel+`":"debug","ProgressToken":1}}`), true)
	f.Add(buildModernBody(1, mcp.ToolsList, `{"_meta":{"`+mcp.MetaCapabilities+`":{"t\u0061sks":{}}}}`), true)
	f.Add(buildRequest(1, mcp.ToolsCall, `{"name":"a","_meta":{"`+mcp.MetaClientInfo+`":1}}`), false)
	f.Add(buildRequest(1, mcp.Subscribe, `{"uri":"file:///a"}`), false)
	f.Add(buildNotification(mcp.Cancelled, `{"requestId":1}`), false)
	f.Add(initialize, false)
	f.Fuzz(func(t *testing.T, body string, modern bool) {
		message, rpcErr := mcp.Parse([]byte(body))
		service := newService()
		service.call = func(_ context.Context, request mcp.Request) (rawjson.Value, error) {
			meta := request.Params.Get("_meta")
			if request.Params.Kind() != '{' || request.Params.Get("task").Exists() || request.Client.Capabilities.Get("tasks").Exists() ||
				slices.ContainsFunc(clientMetaKeys, func(key string) bool { return meta.Get(key).Exists() }) ||
				request.Params.Get("arguments").String() != message.Params.Get("arguments").String() {
				t.Errorf("the service received unexpected params %s from client %+v", request.Params, request.Client)
			}
			return emptyObject, nil
		}
		synctest.Test(t, func(t *testing.T) {
			handler := New(Options{Sessions: newStore(), Logger: discardLogger})
			handler.Drain() // so that a stream ends without a disconnect
			header := http.Header{"Content-Type": {"application/json"}}
			post := func(body string) *httptest.ResponseRecorder {
				w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", nil)
				r.Header = header
				handler.Serve(w, r, &Caller{Service: service, Lifetime: t.Context()}, []byte(body))
				return w
			}
			if modern {
				header.Set(mcp.HeaderVersion, mcp.ModernVersion)
				mcp.Request{Method: message.Method, Params: message.Params}.SetHeaders(header.Set)
			} else {
				header.Set(mcp.HeaderSession, post(initialize).Header().Get(mcp.HeaderSession))
			}
			w := post(body)
			if rpcErr == nil && !message.IsRequest() {
				return
			}
			lines := strings.Split(strings.TrimSuffix(w.Body.String(), "\n\n"), "\n")
			response, invalid := mcp.Parse([]byte(strings.TrimPrefix(lines[len(lines)-1], "data: ")))
			if invalid != nil || !response.IsResponse() || response.ID.String() != message.ID.String() || rpcErr != nil && w.Code != http.StatusBadRequest {
				t.Fatalf("invalid response: status = %d, body = %s", w.Code, w.Body)
			}
		})
	})
}
