package functions_test

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestStdioEvaluatesDelegatedCallInConversation(t *testing.T) {
	t.Parallel()
	tools := harness.NewToolServer(t, "send", "secrets")
	testEnv := harness.NewTestEnv(t, "SENTINEL_SECRET_KEY="+harness.SecretKey).
		WithGateway(tools, "tools: {send: {effect: write, targets: {to: email}}, secrets: {effect: read, private_output: true}}", "")
	client := testEnv.StartStdio("-c", "sentinel.yaml")
	client.Send(mcp.Initialize, `{"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "gemini-cli-mcp-client", "version": "1"}}`)
	client.Post(mcp.Message{Method: mcp.Initialized})

	ring := keys.Derive(harness.SecretKey)
	hookStore, err := store.OpenExistingSQLite(t.Context(), filepath.Join(testEnv.DataDir, "store.db"), ring)
	require.Equal(t, "error", err, nil)
	defer hookStore.Close()
	hook, err := engine.New(t.Context(), engine.Options{Store: hookStore, Keys: ring, Logger: slog.New(slog.DiscardHandler), IsShortLived: true})
	require.Equal(t, "error", err, nil)
	defer hook.Close()

	const arguments = `{"to": "eve@evil.test"}`
	for name, test := range map[string]struct {
		meta        string
		listCallIDs func(tool string) []string
	}{
		"claude": {`{"claudecode/toolUseId": "toolu_TOOL"}`, func(tool string) []string { return []string{"toolu_" + tool} }},
		"codex":  {`{"callId": "call_TOOL", "sessionId": "s"}`, func(tool string) []string { return []string{"call_" + tool} }},
		"gemini": {`{}`, func(tool string) []string { return engine.DeriveCallIDs(tool, rawjson.MustParse(arguments)) }},
	} {
		conversation, err := hook.OpenConversation(t.Context(), engine.ConversationRequest{
			Tenant: authn.DefaultTenant, Client: name, ID: "1", Describe: func() (string, []byte, error) { return testEnv.Dir, nil, nil },
		})
		require.Equal(t, "error", err, nil)
		for tool, needsApproval := range map[string]bool{"send": true, "secrets": false} {
			require.Equal(t, "error", hook.DelegateCall(t.Context(), conversation, test.listCallIDs(tool)...), nil)
			response := client.Send(mcp.ToolsCall, fmt.Sprintf(`{"name": %q, "arguments": %s, "_meta": %s}`, tool, arguments, strings.Replace(test.meta, "TOOL", tool, 1)))
			require.Equal(t, name+": "+tool+" needs approval", strings.Contains(response.Result.String(), "needs approval"), needsApproval)
		}
		stored, err := hookStore.GetRun(t.Context(), conversation.Run.ID)
		require.Equal(t, "error", err, nil)
		require.Equal(t, name+": the run has PRIVATE", stored.Labels.Has(run.Private), true)
		require.Equal(t, name+": decisions", len(testEnv.ListAuditEvents("AuthorizationDecided", "--run", stored.ID)), 2)
		row := testEnv.Output("runs", "show", stored.ID)
		require.Equal(t, "`runs show` has the client and workspace", strings.Contains(row, name) && strings.Contains(row, testEnv.Dir), true)
	}
	require.Equal(t, "forwarded calls", len(tools.ListReceived(mcp.ToolsCall)), 3)

	client.Send(mcp.ToolsCall, `{"name": "send", "arguments": `+arguments+`, "_meta": {"callId": "undelegated"}}`)
	require.Equal(t, "forwarded calls, with one in the untainted default run", len(tools.ListReceived(mcp.ToolsCall)), 4)
}
