package server

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// discardWriter is an http.ResponseWriter that discards the response.
type discardWriter struct{ header http.Header }

func (s *discardWriter) Header() http.Header            { return s.header }
func (*discardWriter) WriteHeader(int)                  {}
func (*discardWriter) Write(body []byte) (int, error)   { return len(body), nil }
func (*discardWriter) SetWriteDeadline(time.Time) error { return nil }

// BenchmarkServe measures the transport alone: its service returns a constant result.
func BenchmarkServe(b *testing.B) {
	const params = `{"name":"echo","arguments":{"to":"team@corp.example","text":"The quick brown fox"}}`
	response, _ := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":1,"result":` + newTextResult("The quick brown fox").String() + `}`))
	tool := parseJSON(`{"name":"echo","description":"Returns its text.","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}`)
	tools := emptyObject.With("tools", rawjson.Array(slices.Repeat([]rawjson.Value{tool}, 1000)...))
	service := &fakeService{call: func(_ context.Context, request mcp.Request) (rawjson.Value, error) {
		if request.Method == mcp.ToolsList {
			return tools, nil
		}
		return response.Result, nil
	}}
	for name, body := range map[string]string{
		"legacy": buildRequest(1, mcp.ToolsCall, params), "modern": buildModernBody(1, mcp.ToolsCall, params), "list": buildRequest(1, mcp.ToolsList, `{}`),
	} {
		b.Run(name+"/http", func(b *testing.B) {
			handler, caller := New(Options{Sessions: newStore()}), Caller{Service: service, Lifetime: context.Background()}
			w, r := &discardWriter{http.Header{}}, httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/mcp", nil)
			r.Header.Set("Content-Type", "application/json")
			handler.Serve(w, r, &caller, []byte(initialize))
			if name == "modern" {
				r.Header.Set(mcp.HeaderVersion, mcp.ModernVersion)
				mcp.Request{Method: mcp.ToolsCall, Params: parseJSON(params)}.SetHeaders(r.Header.Set)
			}
			r.Header.Set(mcp.HeaderSession, w.header.Get(mcp.HeaderSession))
			for data := []byte(body); b.Loop(); {
				handler.Serve(w, r, &caller, data)
			}
		})
		b.Run(name+"/stdio", func(b *testing.B) {
			in, toServer := io.Pipe()
			fromServer, out := io.Pipe()
			defer toServer.Close()
			go func() { _ = NewStdio(in, out, Options{}).Serve(b.Context(), service) }()
			responses := bufio.NewReaderSize(fromServer, 1<<20)
			exchange := func(line []byte) {
				_, _ = toServer.Write(line)
				_, _ = responses.ReadSlice('\n')
			}
			exchange([]byte(initialize + "\n"))
			for line := []byte(body + "\n"); b.Loop(); {
				exchange(line)
			}
		})
	}
}
