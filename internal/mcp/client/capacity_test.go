package client

import (
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestSubscriptionsLeaveConnectionsForCalls(t *testing.T) {
	t.Parallel()
	server := startServer(t, serveHTTP(t, newSDKHandler(t, "legacy", sdk.StreamableHTTPOptions{})), Options{})
	server.limits.maxConnections = 4
	subscribeUser := func(user string) *testListener {
		return startListener(t, server.For(account.ID{Tenant: "acme", User: user}), mcp.Filter{Resources: []string{"test://a"}})
	}
	first := subscribeUser("a")
	for _, test := range []struct {
		user          string
		expectedCount int
	}{{"b", 1}, {"c", 1}, {"d", 0}, {"e", 0}, {"b", 1}} {
		if accepted := subscribeUser(test.user).accepted.Resources; len(accepted) != test.expectedCount {
			t.Errorf("accepted resources of user %s = %v, expected %d", test.user, accepted, test.expectedCount)
		}
	}
	mustCall(t, server.For(account.ID{Tenant: "acme", User: "f"}), newToolCall("echo", "text", 1))
	first.stop()
	testenv.WaitUntil(t, "another user can subscribe", func() bool { return len(subscribeUser("d").accepted.Resources) == 1 })
}
