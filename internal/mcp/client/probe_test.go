package client

import (
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestProbesKeepNoIdleConnectionOpen(t *testing.T) {
	forEachServer(t, "", func(t *testing.T, config toolserver.Config) {
		server := startServer(t, config, Options{ProbeInterval: 10 * time.Millisecond, ProbeTimeout: time.Minute})
		server.limits.idleTimeout, server.limits.probeTimeout = 100*time.Millisecond, 10*time.Second
		filter := mcp.Filter{ToolsChanged: true, AnyTenant: true}
		if _, err := server.For(account.ID{Tenant: "default"}).Listen(t.Context(), filter, func(mcp.Notification) {}); err != nil {
			t.Fatal(err)
		}
		mustCall(t, server.For(account.ID{Tenant: "a", User: "alice"}), mcp.Request{Method: mcp.ToolsList})
		for _, getStatus := range []func() Status{server.Status, server.ObserveStatus} {
			startedAt := time.Now()
			testenv.WaitUntil(t, "a probe succeeds with only the listener's connection open", func() bool {
				status := getStatus()
				server.mu.Lock()
				defer server.mu.Unlock()
				return status.Up && status.CheckedAt.After(startedAt) && len(server.connections) == 1
			})
		}
		if status := server.Status(); status.LastError != "" || status.Restarts != 0 {
			t.Errorf("status = %+v, expected no error and no restart", status)
		}
	})
}
