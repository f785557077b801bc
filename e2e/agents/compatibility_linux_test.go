package agents_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

// denyRules forbid the program touch, in each client's own syntax.
var denyRules = map[string]string{
	".claude/settings.json":      `{"permissions": {"deny": ["Bash(touch:*)"]}}`,
	".codex/rules/default.rules": `prefix_rule(pattern = ["touch"], decision = "forbidden")`,
	".gemini/policies/deny.toml": "[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = \"touch\"\ndecision = \"deny\"\npriority = 900\n",
}

// TestClientFeaturesWorkWithHooks covers the clients' own command rules, and `sentinel stdio` as their MCP server.
func TestClientFeaturesWorkWithHooks(t *testing.T) {
	runForEachClient(t, func(t *testing.T, c *client) {
		f := newFixture(t)
		f.binary = harness.Build(t, "./cmd/sentinel") // outside the directories that Gemini CLI includes
		f.writeFiles(f.home, c.buildHomeFiles(f.home, object{"command": f.binary, "args": []string{"stdio"}}))
		f.writeFiles(f.home, denyRules)
		f.writeFiles(f.home, map[string]string{
			".config/sentinel/sentinel.yaml": "{servers: [{name: tools, url: '" + f.mcpServer.URL + "'}], policy: policy.yaml, approvers: [operator]}",
			".config/sentinel/policy.yaml":   "{policy_version: 1, known: {email: [team@example.com]}, tools: {send: {effect: write, targets: {to: email}}}}",
		})
		f.installHooks(c)
		agent := f.startConversation(t, c)

		// Only the conversation's run is tainted: one of the gateway's own would allow the first call.
		findApprovalID(t, agent.callTool(c.callMCP("send", object{"to": "outsider@example.com"})))
		assert.Contains(t, "a call to a known address", agent.callTool(c.callMCP("send", object{"to": "team@example.com"})), "ok\n")
		callCount, decisionCount := len(f.mcpServer.ListReceived("tools/call")), strings.Count(f.runScript("sentinel audit export"), `"decision":"`)
		if callCount != 1 || decisionCount != 2 {
			t.Errorf("got %d calls at the server and %d decisions, expected 1 and 2", callCount, decisionCount)
		}

		result := agent.runShell("touch denied.txt")
		assertNotContains(t, "the workspace after the result "+result, f.runScript("ls"), "denied.txt")

		// Gemini CLI denies a command that contains a path from an earlier output.
		agent.runShell("echo " + f.binary)
		agent.assertSucceeds("true")
	})
}

func TestCommandInCodexSandboxNamesTheFix(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.installHooks(codex)
	sandboxed := *codex
	sandboxed.buildInvocation = func(modelURL, prompt string) (args, env []string) {
		args, env = codex.buildInvocation(modelURL, prompt)
		args[slices.Index(args, "--dangerously-bypass-approvals-and-sandbox")] = "--sandbox=workspace-write"
		return args, env
	}
	assert.Contains(t, "a command", f.startConversation(t, &sandboxed).runShell("true"), "--sandbox danger-full-access")
}
