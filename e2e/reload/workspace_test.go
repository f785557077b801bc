package reload_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestFileInCodingAgentWorkspaceNeedsSignal(t *testing.T) {
	t.Parallel()
	tools := harness.NewToolServer(t, "a")
	testEnv := newTestEnv(t)
	workspace := filepath.Dir(testEnv.WriteFile("project/policy.yaml", "tools: {}"))
	testEnv.WriteFile("sentinel.yaml", fmt.Sprintf("policy: project/policy.yaml\nservers: [{name: tools, url: %q}]", tools.URL))
	server := testEnv.Serve()
	expectReload(t, server, "applied", func() { testEnv.WriteFile("project/policy.yaml", "tools: {b: {effect: read}}") })

	hook := testEnv.Command("hook", "claude")
	hook.Stdin, hook.Stderr = strings.NewReader(fmt.Sprintf(`{"session_id":"a","cwd":%q,"hook_event_name":"SessionStart"}`, workspace)), os.Stderr
	require.NoError(t, hook.Run())
	expectReload(t, server, "failed", func() { testEnv.WriteFile("project/policy.yaml", allowAllPolicy) })
	server.WaitForOutput(`a coding agent in \S+project can write it`)
	assertTools(t, server.NewAgent(harness.TokenA), "")
	reloadBySignal(t, server, "applied")
	assertTools(t, server.NewAgent(harness.TokenA), "a")
}
