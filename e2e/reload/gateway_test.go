package reload_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func writeServerEntry(testEnv *harness.TestEnv, tools *harness.ToolServer, keys string) {
	testEnv.WriteFile("sentinel.yaml", fmt.Sprintf("policy: policy.yaml\napproval_wait_seconds: 600\nservers: [{name: tools, url: %q, %s}]", tools.URL, keys))
}

func TestCallOnDisabledServerFinishes(t *testing.T) {
	t.Parallel()
	tools := harness.NewToolServer(t, "slow")
	arrived, release := tools.BlockTool("slow")
	testEnv := newTestEnv(t).WithGateway(tools, allowAllPolicy, "approval_wait_seconds: 600")
	server := testEnv.Serve()
	agent, result := server.NewAgent(harness.TokenA), make(chan string, 1)
	go func() { result <- agent.Call("slow", `{}`) }()
	<-arrived
	writeServerEntry(testEnv, tools, `disabled: true, headers: {X-Key: "${UNSET}"}`)
	reloadBySignal(t, server, "applied")
	assertTools(t, agent, "")
	close(release)
	assert.Equal(t, "result of the call in flight", <-result, "ok")
	writeServerEntry(testEnv, tools, "disabled: false")
	reloadBySignal(t, server, "applied")
	assertTools(t, agent, "slow")
}

func TestServerLimitsOverrideGlobalLimits(t *testing.T) {
	t.Parallel()
	tools := harness.NewToolServer(t, "slow", "large")
	tools.BlockTool("slow")
	largeText := strings.Repeat("x", 2<<20)
	tools.Handle("large", func(x *harness.Exchange) { x.ReplyText(largeText) })
	testEnv := newTestEnv(t).WithGateway(tools, allowAllPolicy, "approval_wait_seconds: 600")
	server := testEnv.Serve()
	agent := server.NewAgent(harness.TokenA)
	assert.Contains(t, "result above the global limit", agent.Call("large", `{}`), "SENTINEL_MAX_RESULT_BYTES")
	writeServerEntry(testEnv, tools, "max_result_bytes: 3000000")
	reloadBySignal(t, server, "applied")
	assert.Equal(t, "length of the result", len(agent.Call("large", `{}`)), len(largeText))
	writeServerEntry(testEnv, tools, "timeout_seconds: 2")
	reloadBySignal(t, server, "applied")
	assert.Contains(t, "blocked call", agent.Call("slow", `{}`), "the server's timeout_seconds")
	writeServerEntry(testEnv, tools, "timeout_seconds: 0")
	reloadBySignal(t, server, "failed")
}

func TestReloadEndsWaitForApproval(t *testing.T) {
	t.Parallel()
	const policy = "tools: {read: {effect: read}, send: {effect: write, targets: {to: email}}}"
	tools := harness.NewToolServer(t, "read", "send")
	for name, revoke := range map[string]func(*harness.TestEnv){
		"policy": func(testEnv *harness.TestEnv) { testEnv.WriteFile("policy.yaml", "tools: {read: {effect: read}}") },
		"server": func(testEnv *harness.TestEnv) { writeServerEntry(testEnv, tools, "tools: {exclude: [send]}") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testEnv := newTestEnv(t).WithGateway(tools, policy, "approval_wait_seconds: 600")
			client := testEnv.StartStdio("-c", "sentinel.yaml").Initialize(`{"elicitation":{}}`)
			client.Call("read", `{}`)
			client.SendAsync(mcp.ToolsCall, `{"name":"send","arguments":{"to":"a@example.com"}}`)
			client.Next(mcp.Elicit)
			revoke(testEnv)
			result := client.Next("").Result.String()
			assert.Contains(t, "result", result, "blocked")
			assert.Equal(t, "the result mentions an approval", strings.Contains(result, "needs approval"), false)
		})
	}
}

func TestNewPolicyFileIsProtected(t *testing.T) {
	t.Parallel()
	tools := harness.NewToolServer(t, "read", "write")
	const policy = "{known: {path: [workspace]}, tools: {read: {effect: read}, write: {effect: write, targets: {to: path}}}}"
	testEnv := newTestEnv(t).WithGateway(tools, policy, "")
	arguments := fmt.Sprintf(`{"to":%q}`, testEnv.WriteFile("workspace/b.yaml", allowAllPolicy))
	server := testEnv.Serve()
	agent := server.NewAgent(harness.TokenA)
	agent.Call("read", `{}`)
	assert.Equal(t, "write to an ordinary file", agent.Call("write", arguments), "ok")
	testEnv.WithGateway(tools, policy, "tenant_policies: {b: "+filepath.Join("workspace", "b.yaml")+"}")
	reloadBySignal(t, server, "applied")
	assert.Contains(t, "write to a policy file", agent.Call("write", arguments), "needs approval")
}

func TestTokenLimitsAndLogLevelApply(t *testing.T) {
	t.Parallel()
	tools := harness.NewToolServer(t, "a")
	testEnv := newTestEnv(t).WithGateway(tools, allowAllPolicy, "api_token: first-token\nlog_level: ERROR")
	server := testEnv.Serve()
	testEnv.WithGateway(tools, allowAllPolicy, "api_token: second-token\ntenant_limits: {default: {rate_limit_per_minute: 1}}")
	reloadBySignal(t, server, "applied")
	server.WaitForOutput(`INFO.*reloaded the configuration.*\[api_token log_level tenant_limits\]`)
	assert.Equal(t, "status with the first token", server.Initialize("first-token").Status, http.StatusUnauthorized)
	assert.Equal(t, "status with the second token", server.Initialize("second-token").Status, http.StatusOK)
	assert.Equal(t, "status above the limit", server.Initialize("second-token").Status, http.StatusTooManyRequests)
}

func TestPostedPolicyIsReportedAndDeleted(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(*testing.T, *harness.TestEnv){
		"SQLite":     func(*testing.T, *harness.TestEnv) {},
		"PostgreSQL": func(t *testing.T, testEnv *harness.TestEnv) { testEnv.WithDatabase(testenv.CreateDatabase(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testEnv := newTestEnv(t).WithGateway(harness.NewToolServer(t, "a", "b"), "tools: {a: {effect: read}}", "")
			configure(t, testEnv)
			first := testEnv.Serve()
			postPolicy := func() {
				body := rawjson.From(map[string]string{"policy": "{policy_version: 2, tools: {b: {effect: read}}}"}).String()
				assert.Equal(t, "POST status", first.Do(http.MethodPost, "/tenants/a/policy", harness.AdminToken, body).Status, http.StatusOK)
			}
			postPolicy()
			second := testEnv.Serve()
			const warning = `a posted policy overrides.*tenant=a posted_version=2`
			second.WaitForOutput(warning)
			reloadBySignal(t, first, "applied")
			first.WaitForOutput(warning)
			waitForFilePolicy := func(server *harness.Server) {
				testenv.WaitUntil(t, "the policy file applies", func() bool { return server.NewAgent(harness.TokenA).Call("a", `{}`) == "ok" })
			}

			assertTools(t, second.NewAgent(harness.TokenA), "b")
			assert.Equal(t, "DELETE status for a tenant", first.Do(http.MethodDelete, "/tenants/a/policy", harness.TokenA, "").Status, http.StatusForbidden)
			assert.Equal(t, "DELETE status", first.Do(http.MethodDelete, "/tenants/a/policy", harness.AdminToken, "").Status, http.StatusOK)
			assertTools(t, first.NewAgent(harness.TokenA), "a")
			waitForFilePolicy(second)
			assert.Contains(t, "events", getEvents(second), `"PolicyDeleted","by":"operator","channel":"api","previous_version":2`)

			postPolicy()
			testEnv.Output("policy", "delete", "a")
			waitForFilePolicy(first)
		})
	}
}

func TestSuspendedCallResumesOnReplacedServer(t *testing.T) {
	t.Parallel()
	tools, answered := harness.NewToolServer(t, "ask"), make(chan struct{})
	tools.Handle("", func(x *harness.Exchange) {
		x.W.WriteHeader(http.StatusAccepted)
		close(answered)
	})
	tools.Handle("ask", func(x *harness.Exchange) {
		x.SendRequest("q", mcp.Elicit, `{"message":"Continue?","requestedSchema":{"type":"object","properties":{}}}`)
		select {
		case <-answered:
			x.ReplyText("answered")
		case <-x.HTTP.Context().Done():
		}
	})
	testEnv := newTestEnv(t).WithGateway(tools, allowAllPolicy, "approval_wait_seconds: 600")
	server := testEnv.Serve()
	agent := server.NewAgentForEra(harness.Modern, harness.TokenA, `{"elicitation":{}}`)
	state := agent.Send(mcp.ToolsCall, `{"name":"ask"}`).Text("result", "requestState")
	writeServerEntry(testEnv, tools, "timeout_seconds: 60")
	reloadBySignal(t, server, "applied")
	response := agent.Send(mcp.ToolsCall, fmt.Sprintf(`{"name":"ask","requestState":%q,"inputResponses":{"question":{"action":"accept","content":{}}}}`, state))
	assert.Contains(t, "response", response.Body, `"text":"answered"`)
}

func TestSubscriptionMovesToReplacementServer(t *testing.T) {
	t.Parallel()
	const uri = "docs://a"
	var toolServers [2]*harness.ToolServer
	for i := range toolServers {
		toolServers[i] = harness.NewToolServer(t)
		toolServers[i].SetResult(mcp.Initialize, `{"protocolVersion":"`+mcp.LegacyVersion+`","capabilities":{"resources":{"subscribe":true}},"serverInfo":{"name":"a","version":"1"}}`)
		toolServers[i].SetResult(mcp.ResourcesList, `{"resources":[{"name":"a","uri":"`+uri+`"}]}`)
		toolServers[i].SetResult(mcp.Subscribe, `{}`)
	}
	const policy = `resources: {"docs://*": {effect: read}}`
	testEnv := newTestEnv(t).WithGateway(toolServers[0], policy, "")
	server := testEnv.Serve()
	stream := server.NewAgent(harness.TokenA).Listen(uri)
	defer stream.Close()
	for _, tools := range toolServers {
		testEnv.WithGateway(tools, policy, "")
		reloadBySignal(t, server, "applied")
		testenv.WaitUntil(t, "the current server has the subscription", func() bool { return len(tools.ListReceived(mcp.Subscribe)) > 0 })
	}
	stream.Next(mcp.ResourcesChanged)
}

func TestRolesApply(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-of-at-least-thirty-two-bytes"
	const app = "app: {redis_url: 'memory://', jwt_secret: " + secret + ", jwt_algorithm_allowlist: [HS256], " +
		"mcp_audience: agents, admin_audience: operators, allow_any_tenant: true, user_claim: sub, groups_claim: groups, tenant_claim: org}\n"
	tools := harness.NewToolServer(t, "a")
	testEnv := newTestEnv(t).WithGateway(tools, allowAllPolicy, app+"roles: {admin: [platform]}")
	server := testEnv.Serve()
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
		"aud": "operators", "sub": "dana", "groups": []string{"security"}, "exp": time.Now().Add(time.Hour).Unix(),
	}).SignedString([]byte(secret))
	require.NoError(t, err)
	getStatus := func() int { return server.Do(http.MethodGet, "/events", token, "").Status }
	assert.Equal(t, "status without a role", getStatus(), http.StatusUnauthorized)
	testEnv.WithGateway(tools, allowAllPolicy, app+"roles: {admin: [security]}")
	reloadBySignal(t, server, "applied")
	assert.Equal(t, "status with a role", getStatus(), http.StatusOK)
	testEnv.Env = append(testEnv.Env, "SENTINEL_ADMIN_TOKEN="+token)
	testEnv.Output("keys", "create", "--tenant", "acme") // requires the registered settings to match the file
}
