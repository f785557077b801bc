package server_test

import (
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/testenv"
)

// These tests run on a fake clock, since the timeouts that they cover last minutes.

var minimalConfig = map[string]string{"sentinel.yaml": "port: 0"}

func TestRateLimitResetsAfterRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestServer(t, minimalConfig)
		for range 2 {
			for range 600 {
				r.expectStatus(200, "GET /capabilities", agentToken, "")
			}
			time.Sleep(20 * time.Second)
			wait, _ := strconv.Atoi(r.expectStatus(429, "GET /capabilities", agentToken, "").Header.Get("Retry-After"))
			time.Sleep(time.Duration(wait-2) * time.Second)
			r.expectStatus(429, "GET /capabilities", agentToken, "")
			time.Sleep(2 * time.Second)
		}
		r.expectStatus(200, "GET /capabilities", agentToken, "")
	})
}

func TestIdleSessionsReleaseSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestServer(t, minimalConfig)
		openSession := func() string {
			return r.expectStatus(200, "POST /mcp", agentToken, initializeRequest).Header.Get(mcp.HeaderSession)
		}
		const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
		used, idle := openSession(), openSession()
		for range store.MaxSessions - 2 {
			openSession()
		}
		time.Sleep(14 * time.Minute)
		r.expectStatus(200, "POST /mcp", agentToken, ping, mcp.HeaderSession, used)
		if openSession() != "" {
			t.Error("a session was opened before an idle session expired")
		}
		time.Sleep(61 * time.Second)
		r.expectStatus(200, "POST /mcp", agentToken, ping, mcp.HeaderSession, used)
		r.expectStatus(404, "POST /mcp", agentToken, ping, mcp.HeaderSession, idle)
		if openSession() == "" {
			t.Error("no session was opened after the idle sessions expired")
		}
	})
}

func TestRunActivityResetsIdleTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestServer(t, minimalConfig, "SENTINEL_RUN_IDLE_SECONDS=20")
		token := r.expectStatus(200, "POST /runs", agentToken, "").Text("token")
		for _, idleSeconds := range []time.Duration{19, 1, 19, 4, 19} {
			time.Sleep(idleSeconds * time.Second)
			r.expectStatus(200, "POST /mcp", token, initializeRequest) // writes no audit event
		}
		time.Sleep(28 * time.Second)
		r.expectStatus(401, "POST /mcp", token, initializeRequest)
	})
}

func TestRetentionDeletesEventsAndKeepsLabels(t *testing.T) {
	data := "SENTINEL_DATA_DIR=" + t.TempDir()
	synctest.Test(t, func(t *testing.T) { // the fake clock starts in the year 2000
		r := newTestServer(t, minimalConfig, data)
		opened := r.expectStatus(200, "POST /runs", agentToken, `{"key":"chat"}`)
		for range 3 {
			token := opened.Text("token")
			r.expectStatus(200, "POST /mcp", token, formatToolCall("none", "{}"), mcp.HeaderSession, r.expectStatus(200, "POST /mcp", token, initializeRequest).Header.Get(mcp.HeaderSession))
		}
		if _, err := r.app.Store.AddLabels(t.Context(), opened.Text("run_id"), 0, run.Untrusted, "read", mcp.Progress); err != nil {
			t.Fatal(err)
		}
		r.expectStatus(200, "POST /runs/"+opened.Text("run_id")+"/finish", agentToken, "")
	})

	r := newTestServer(t, minimalConfig, data, "SENTINEL_RATE_LIMIT_PER_MINUTE=0")
	testenv.WaitUntil(t, "the expired events are deleted", func() bool { return len(r.expectStatus(200, "GET /events", agentToken, "").Events()) == 0 })
	for _, route := range []string{"GET /events?since=6", "GET /events/stream?since=6"} {
		if body := r.expectStatus(409, route, agentToken, "").Body; !strings.Contains(body, `"oldest_event_id":8`) {
			t.Errorf("%s: body = %s, expected oldest_event_id 8", route, body)
		}
	}
	r.expectStatus(200, "GET /events?since=7", agentToken, "")
	if body := r.expectStatus(200, "POST /runs", agentToken, `{"key":"chat"}`).Body; !strings.Contains(body, "RETRIEVED_CONTENT") {
		t.Errorf("the new run of the conversation lacks the label RETRIEVED_CONTENT: %s", body)
	}
	if _, err := r.app.Store.VerifyAuditLog(t.Context(), nil, nil); err != nil {
		t.Error(err)
	}
}
