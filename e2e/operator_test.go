package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestOperatorCommandsRequireTerminalOrAdminToken(t *testing.T) {
	t.Parallel()
	fixture := startApprovalFixture(t, "")
	agent, runID := fixture.newTaintedAgent(harness.TokenA)
	id := requireApprovalID(t, agent.Call("erase", `{}`))
	for token, expected := range map[string]string{"": "needs a terminal", "self-chosen": "is not the admin token"} {
		for _, args := range [][]string{{"approvals", "approve", id}, {"runs", "reset", runID}, {"catalogue", "approve"}, {"token", "--admin"}} {
			cmd := fixture.testEnv.Command(args...)
			cmd.Env = append(cmd.Environ(), "SENTINEL_ADMIN_TOKEN="+token)
			output, _ := cmd.CombinedOutput()
			assertContains(t, string(output), expected)
			assertEqual(t, cmd.ProcessState.ExitCode(), 1)
		}
	}
	assertEqual(t, len(fixture.listOpenApprovals()), 1)

	cmd := fixture.testEnv.Command("approvals", "approve", id)
	cmd.Stdin = harness.OpenTerminal(t, "")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("approve on a terminal: %v: %s", err, output)
	}
	fixture.testEnv.Output("token", "--admin")
	assertContains(t, fixture.testEnv.Output("audit", "export"), `"by":"user:`, `"channel":"terminal","outcome":"approved"`,
		`"TokenIssued","by":"operator","channel":"token","kind":"admin"`)
}

func TestLimitResetCommandIsAudited(t *testing.T) {
	t.Parallel()
	testEnv := harness.NewTestEnv(t, "SENTINEL_REDIS_URL="+testenv.StartRedis(t).URL()).WithTenants()
	testEnv.WriteFile("sentinel.yaml", `
app: {jwt_secret: fedcba9876543210fedcba9876543210, jwt_algorithm_allowlist: [HS256]}
policies:
  api: {endpoint_id: api, algorithm: sliding_window, limit: 2, fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
`)
	for range 2 { // the first reset creates the store
		testEnv.Output("limits", "reset", "api", "--tenant", "acme")
	}
	assertEqual(t, strings.Count(testEnv.Output("audit", "export"), `"LimitReset","by":"operator","channel":"token"`), 2)
}

func TestRunResetListsConnectedClients(t *testing.T) {
	t.Parallel()
	testEnv := newPinningEnv(t, harness.NewToolServer(t, "read"), "SENTINEL_API_TOKEN=default-token")
	server := testEnv.Serve()
	assertEqual(t, server.NewAgent("default-token").Call("read", `{}`), "ok")
	server.Initialize("default-token") // creates a session, because the modern agent has none
	stdioClient := testEnv.StartStdio("-c", "sentinel.yaml").Initialize(`{}`)
	process := fmt.Sprintf("stdio process %d", stdioClient.Cmd.Process.Pid)
	path := "/console/runs/" + getStandingRunID(t, testEnv, "default") + "/clients"
	testenv.WaitUntil(t, "the stdio client is listed", func() bool {
		return strings.Contains(server.Do(http.MethodGet, path, harness.AdminToken, "").Body, process)
	})
	output, code := testEnv.Run("runs", "reset")
	assertContains(t, output, process, "HTTP session", "was not reset")
	assertEqual(t, code, 1)

	stdioClient.Quit()
	output, code = testEnv.Run("runs", "reset", "--yes")
	assertNotContains(t, output, process)
	assertEqual(t, code, 0)
}

func TestServerUpgradeReviewFormKeepsPreviousPins(t *testing.T) {
	t.Parallel()
	oldVersion, newVersion := harness.NewToolServer(t), harness.NewToolServer(t)
	oldVersion.DefineTool(formatPinnedTool("search", ""))
	newVersion.DefineTool(formatPinnedTool("search", `"title":"Search",`))
	newVersion.DefineTool(formatPinnedTool("added", ""))
	testEnv := newPinningEnv(t, oldVersion)
	oldServer := testEnv.Serve()
	waitForTools(t, oldServer.NewAgent(harness.TokenA), "search")

	noFormClient := testEnv.WithGateway(newVersion, readAnything, "").StartStdio("-c", "sentinel.yaml")
	description := noFormClient.Send(mcp.Initialize, `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"formless","version":"1"}}`)
	instructions := harness.Text(description.Result, "instructions")
	assertContains(t, instructions, `2 of the server "tools"`)
	assertNotContains(t, instructions, "approve")
	noFormClient.Quit()

	stdioClient := testEnv.StartStdio("-c", "sentinel.yaml").Initialize(`{"elicitation":{}}`)
	form := stdioClient.Next(mcp.Elicit)
	assertContains(t, harness.Text(form.Params, "message"), `2 of the server "tools"`, `+  "title": "Search"`, "tool added (added)")
	stdioClient.Post(mcp.Message{ID: form.ID, Result: rawjson.MustParse(`{"action":"accept","content":{"accept_definitions":true}}`)})
	testenv.WaitUntil(t, "both tools are served", func() bool {
		return stdioClient.Call("search", `{}`) == "ok" && stdioClient.Call("added", `{}`) == "ok"
	})

	oldServer.Stop()
	waitForTools(t, testEnv.WithGateway(oldVersion, readAnything, "").Serve().NewAgent(harness.TokenA), "search")
	assertContains(t, testEnv.Output("catalogue", "diff"), "Nothing awaits approval")
	assertContains(t, testEnv.Output("audit", "export"), `"by":"client","channel":"client_form","server":"tools"`)
}
