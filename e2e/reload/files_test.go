package reload_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestChangedFileIsApplied(t *testing.T) {
	t.Parallel()
	const before, after = "tools: {a: {effect: read}}", "tools: {b: {effect: read}}"
	for name, change := range map[string]func(*testing.T, *harness.TestEnv){
		"write in place": func(_ *testing.T, testEnv *harness.TestEnv) { testEnv.WriteFile("policy.yaml", after) },
		"rename":         func(t *testing.T, testEnv *harness.TestEnv) { replaceFile(t, testEnv, "policy.yaml", after) },
		"ConfigMap update": func(t *testing.T, testEnv *harness.TestEnv) {
			testEnv.WriteFile("..second/policy.yaml", after)
			require.NoError(t, os.Symlink("..second", filepath.Join(testEnv.Dir, "..data_tmp")))
			require.NoError(t, os.Rename(filepath.Join(testEnv.Dir, "..data_tmp"), filepath.Join(testEnv.Dir, "..data")))
			require.NoError(t, os.RemoveAll(filepath.Join(testEnv.Dir, "..first")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testEnv := newTestEnv(t)
			testEnv.WriteFile("..first/policy.yaml", before)
			require.NoError(t, os.Symlink("..first", filepath.Join(testEnv.Dir, "..data")))
			require.NoError(t, os.Symlink("..data/policy.yaml", filepath.Join(testEnv.Dir, "policy.yaml")))
			testEnv.WithGateway(harness.NewToolServer(t, "a", "b"), before, "")
			client := testEnv.StartStdio("-c", "sentinel.yaml").Initialize(`{}`)
			assert.Equal(t, "a before the change", client.Call("a", `{}`), "ok")
			change(t, testEnv)
			client.WaitForOutput(`reloaded the configuration`)
			client.Next(mcp.ToolsChanged)
			assert.Contains(t, "a after the change", client.Call("a", `{}`), "blocked")
			assert.Equal(t, "b after the change", client.Call("b", `{}`), "ok")
		})
	}
}

func TestInvalidFileChangesNothing(t *testing.T) {
	t.Parallel()
	tools := harness.NewToolServer(t, "a", "b")
	const policy = "tools: {a: {effect: read}}"
	testEnv := newTestEnv(t).WithGateway(tools, policy, "")
	server := testEnv.Serve()
	entry := fmt.Sprintf("{name: tools, url: %q}", tools.URL)
	for content, expectedLog := range map[string]string{
		"# only a comment\n":                            "sentinel.yaml: is empty",
		"policy: policy.yaml\nservers:\n":               "servers: has no entry",
		"servers: [" + entry + "]":                      "policy: is missing",
		"confidential_key: 1":                           "confidential_key",
		"policy: absent.yaml\nservers: [" + entry + "]": "absent.yaml",
		fmt.Sprintf("policy: policy.yaml\nservers: [%s, {name: other, url: %q}]", entry, tools.URL): "both have a tool named",
	} {
		testEnv.WriteFile("sentinel.yaml", content)
		reloadBySignal(t, server, "failed")
		server.WaitForOutput(expectedLog)
		assertTools(t, server.NewAgent(harness.TokenA), "a")
		ready := server.Do(http.MethodGet, "/readyz", "", "")
		assert.Equal(t, "/readyz status", ready.Status, http.StatusOK)
		assert.Contains(t, "/readyz", ready.Text("reload"), "failed")
		assert.Equal(t, "/readyz contains the cause", strings.Contains(ready.Body, expectedLog), false)
		assert.Equal(t, "gauge", server.GetMetric("sentinel_config_last_reload_successful"), "0")
	}
	testEnv.WithGateway(tools, policy+"\n", "")
	reloadBySignal(t, server, "applied")
	assert.Equal(t, "/readyz after a valid file", server.Do(http.MethodGet, "/readyz", "", "").Text("reload"), "")
	assert.Equal(t, "gauge after a valid file", server.GetMetric("sentinel_config_last_reload_successful"), "1")
	assert.Contains(t, "events", getEvents(server), `"ConfigReloaded","trigger":"signal","outcome":"failed"`)
	assert.Contains(t, "events", getEvents(server), `"outcome":"applied","policy_files":[{"path":`)
}

func TestRestartKeysDoNotHoldBackOtherKeys(t *testing.T) {
	t.Parallel()
	testEnv := newTestEnv(t)
	testEnv.WriteFile("policy.yaml", allowAllPolicy)
	writeConfig := func(secondEntry, settings string) {
		testEnv.WriteFile("sentinel.yaml", "policy: policy.yaml\nservers: ["+formatChildEntry("a", "")+secondEntry+"]\n"+settings)
	}
	writeConfig(", "+formatChildEntry("b", ""), "")
	server := testEnv.Serve()

	writeConfig("", "run_scope: session\napp: {redis_url: 'memory://', headers: ietf}\napi_token: token-in-the-file")
	reloadBySignal(t, server, "restart_required")
	server.WaitForOutput(`need a restart.*run_scope\].*\[api_token servers\]`)
	assertTools(t, server.NewAgent(harness.TokenA), "a_process_id")
	assert.Equal(t, "status with the new token", server.Initialize("token-in-the-file").Status, http.StatusOK)
	reloadBySignal(t, server, "restart_required")

	writeConfig("", "")
	reloadBySignal(t, server, "applied")
}

func TestFileInServedDirectoryNeedsSignal(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ policyPath, serverKey string }{
		"argument":       {"workspace/policy.yaml", "args: [" + childArgument + ", workspace]"},
		"variable":       {"workspace/policy.yaml", "args: [" + childArgument + "], env: {ALLOWED: 'other,workspace'}"},
		"link to a link": {"link.yaml", "args: [" + childArgument + "], cwd: workspace"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testEnv := newTestEnv(t)
			testEnv.WriteFile("workspace/policy.yaml", "tools: {}")
			testEnv.WriteFile("outside/policy.yaml", "tools: {}")
			require.NoError(t, os.Symlink("../outside", filepath.Join(testEnv.Dir, "workspace", "link")))
			require.NoError(t, os.Symlink("workspace/link/policy.yaml", filepath.Join(testEnv.Dir, "link.yaml")))
			testEnv.WriteFile("sentinel.yaml", fmt.Sprintf("policy: %s\nservers: [{name: files, command: %q, %s}]", test.policyPath, os.Args[0], test.serverKey))
			server := testEnv.Serve()
			expectReload(t, server, "failed", func() { testEnv.WriteFile(test.policyPath, allowAllPolicy) })
			server.WaitForOutput(`the tool server ..files.. can write it`)
			assertTools(t, server.NewAgent(harness.TokenA), "")
			reloadBySignal(t, server, "applied")
			assertTools(t, server.NewAgent(harness.TokenA), "process_id")
		})
	}
}

func TestFileInClientRootNeedsSignal(t *testing.T) {
	t.Parallel()
	tools := harness.NewToolServer(t, "a")
	testEnv := newTestEnv(t)
	testEnv.WriteFile("policy.yaml", allowAllPolicy)
	testEnv.WriteFile("sentinel.yaml", fmt.Sprintf("policy: policy.yaml\nservers: [{name: tools, url: %q, allow_roots: true}]", tools.URL))
	server := testEnv.Serve()
	server.NewAgent(harness.TokenA).Send(mcp.ToolsCall, fmt.Sprintf(`{"name":"a","inputResponses":{"roots":{"roots":[{"uri":"file://%s"}]}}}`, testEnv.Dir))
	expectReload(t, server, "failed", func() { testEnv.WriteFile("policy.yaml", "tools: {}") })
	server.WaitForOutput(`the tool server ..tools.. can write it`)
}
