package client

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/inflight"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// callWithBudget calls a server whose handler is respond, under a budget of 256 KiB for each tenant.
func callWithBudget(t *testing.T, respond func(http.ResponseWriter, *http.Request, mcp.Message)) error {
	server := httptest.NewServer(newScriptedHandler("modern", false, func(w http.ResponseWriter, r *http.Request, message mcp.Message) bool {
		if message.Method == mcp.ToolsCall {
			respond(w, r, message)
		}
		return message.Method == mcp.ToolsCall
	}))
	t.Cleanup(server.Close)
	request := newMirrorCall("{}")
	request.Memory = inflight.NewBudget(512<<10, func() {}).NewReservation("a")
	_, err := startServer(t, toolserver.Config{URL: strictdecode.Secret(server.URL)}, Options{}).For(account.ID{Tenant: "a"}).Call(t.Context(), request)
	return err
}

func TestIncompleteResponseReservesMemory(t *testing.T) {
	t.Parallel()
	for _, header := range []http.Header{
		{"Content-Type": {"application/json"}, "Content-Length": {"900000"}},
		{"Content-Type": {"application/json"}},
		{"Content-Type": {"text/event-stream"}},
	} {
		err := callWithBudget(t, func(w http.ResponseWriter, r *http.Request, _ mcp.Message) {
			for name, values := range header {
				w.Header().Set(name, values[0])
			}
			fmt.Fprint(w, "data: ", strings.Repeat("x", 800_000))
			<-r.Context().Done()
		})
		if !errors.Is(err, inflight.ErrExhausted) {
			t.Errorf("%v: error = %v, expected ErrExhausted", header, err)
		}
	}
}

func TestDeliveredEventsReleaseMemory(t *testing.T) {
	t.Parallel()
	err := callWithBudget(t, func(w http.ResponseWriter, _ *http.Request, message mcp.Message) {
		w.Header().Set("Content-Type", "text/event-stream")
		for range 40 {
			fmt.Fprintf(w, `data: {"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":%q}}`+"\n\n", strings.Repeat("x", 50_000))
		}
		fmt.Fprintf(w, `data: {"jsonrpc":"2.0","id":%s,"result":{"content":[]}}`+"\n\n", message.ID)
	})
	if err != nil {
		t.Error(err)
	}
}
