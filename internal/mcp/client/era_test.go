package client

import (
	"net/http"
	"path/filepath"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

func TestEraSelectionByClient(t *testing.T) {
	t.Parallel()
	sessions := newSDKHandler(t, "legacy", sdk.StreamableHTTPOptions{})
	stateless := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return newSDKServer("dual") }, &sdk.StreamableHTTPOptions{Stateless: true})
	both := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(mcp.HeaderVersion) == mcp.ModernVersion {
			stateless.ServeHTTP(w, r)
		} else {
			sessions.ServeHTTP(w, r)
		}
	})
	const legacy, modern = mcp.LegacyVersion, mcp.ModernVersion
	lock := func() string { return filepath.Join(t.TempDir(), "lock") }
	legacyClient, modernClient, noInputClient := newInteractiveClient("session"), newInteractiveClient(""), mcp.Client{Capabilities: rawjson.Object()}
	type step struct {
		client   mcp.Client
		expected string
	}
	for name, c := range map[string]struct {
		config          toolserver.Config
		steps           []step
		connectionCount int
	}{
		"stdio legacy client first": {newChildConfig("dual"), []step{{legacyClient, legacy}, {noInputClient, legacy}}, 1},
		"stdio modern client first": {newChildConfig("dual"), []step{{noInputClient, modern}, {modernClient, modern}}, 1},
		"stdio secondary modern":    {newChildConfig("dual"), []step{{legacyClient, legacy}, {modernClient, modern}, {legacyClient, legacy}}, 2},
		"stdio secondary legacy":    {newChildConfig("dual"), []step{{modernClient, modern}, {legacyClient, legacy}, {modernClient, modern}}, 2},
		"stdio single instance":     {newChildConfig("single-instance", lock()), []step{{modernClient, modern}, {legacyClient, modern}, {legacyClient, modern}}, 2},
		"stdio era-specific tools":  {newChildConfig("era-specific-tools"), []step{{modernClient, legacy}, {legacyClient, legacy}}, 1},
		"stdio modern only":         {newChildConfig("modern"), []step{{legacyClient, modern}, {modernClient, modern}}, 1},
		"HTTP with sessions":        {serveHTTP(t, both), []step{{legacyClient, legacy}, {modernClient, modern}, {noInputClient, modern}}, 2},
		"HTTP without sessions":     {serveHTTP(t, stateless), []step{{legacyClient, modern}, {legacyClient, modern}}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := startServer(t, c.config, Options{})
			service := server.For(account.ID{Tenant: "a"})
			startListener(t, service, mcp.Filter{ToolsChanged: true}).waitForNotifications(t, mcp.ToolsChanged, 1)
			for _, step := range c.steps {
				assertResultText(t, service, withClient(step.client, newToolCall("version", "", 0)), step.expected)
				if step.client.Legacy && step.expected == legacy {
					first := withClient(legacyClient, newToolCall("elicit", "Sure?", 1))
					assertResultText(t, service, buildContinuation(t, first, mustCall(t, service, first), mcp.Elicit, accept), "accept")
				}
			}
			if status := server.Status(); !status.Up || status.LastError != "" || status.Restarts != 0 || countConnections(server) != c.connectionCount {
				t.Errorf("status = %+v, with %d connections", status, countConnections(server))
			}
		})
	}
}
