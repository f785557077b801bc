package users_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

const groupPolicy = `
intents: true
tools:
  fetch: {effect: read, rules: [{id: finance, deny_if: 'claims.department != "finance" or user != "alice"'}]}
  "sql_*": {effect: read, allow_groups: [dba, sre]}
resources:
  "db://*": {effect: read, allow_groups: [dba]}
prompts:
  tune: {effect: read, allow_groups: [dba]}
`

func startDatabaseServer(t *testing.T) *harness.ToolServer {
	tools := harness.NewToolServer(t, "fetch", "sql_query")
	for method, result := range map[string]string{
		mcp.ResourcesList: `{"resources":[{"uri":"db://schema","name":"schema"}]}`,
		mcp.TemplatesList: `{"resourceTemplates":[{"uriTemplate":"db://tables/{name}","name":"table"}]}`,
		mcp.ResourcesRead: `{"contents":[{"uri":"db://schema","text":"ok"}]}`,
		mcp.PromptsList:   `{"prompts":[{"name":"tune","arguments":[{"name":"name"}]}]}`,
		mcp.PromptsGet:    `{"messages":[]}`,
		mcp.Complete:      `{"completion":{"values":["orders"]}}`,
	} {
		tools.SetResult(method, result)
	}
	return tools
}

// assertAccess checks that agent sees and can use the items of the group dba exactly if isMember is set.
func assertAccess(t *testing.T, label string, agent *harness.Agent, isMember bool) {
	t.Helper()
	for _, request := range [][2]string{
		{"sentinel_declare_intent", `{"actions":[{"tool":"sql_query","arguments":{"id":"1"}}]}`}, {"sql_query", `{}`},
	} {
		assertEqual(t, label+" is denied "+request[0], strings.Contains(agent.Call(request[0], request[1]), "allow_groups"), !isMember)
	}
	for method, item := range map[string]string{mcp.ToolsList: "sql_query", mcp.PromptsList: "tune", mcp.ResourcesList: "db://schema", mcp.TemplatesList: "db://tables"} {
		assertEqual(t, label+" sees "+item, strings.Contains(agent.Send(method, `{}`).Body, item), isMember)
	}
	for _, request := range [][2]string{
		{mcp.ResourcesRead, `{"uri":"db://schema"}`}, {mcp.PromptsGet, `{"name":"tune"}`},
		{mcp.Complete, `{"ref":{"type":"ref/prompt","name":"tune"},"argument":{"name":"name","value":"o"}}`},
		{mcp.Complete, `{"ref":{"type":"ref/resource","uri":"db://tables/{name}"},"argument":{"name":"name","value":"o"}}`},
	} {
		response := agent.Send(request[0], request[1])
		assertEqual(t, label+" gets "+response.Body, strings.Contains(response.Body, "allow_groups"), !isMember)
	}
}

func TestAllowGroupsHidesAndDenies(t *testing.T) {
	t.Parallel()
	runOnBothStores(t, startDatabaseServer(t), groupPolicy, "", func(t *testing.T, d deployment) {
		member := d.Output("token", "--jwt", "acme", "--user", "alice", "--group", "staff", "--group", "dba")
		for label, token := range map[string]string{
			"member": member, "another group": signToken("acme", "bob", "DBA"), "no groups": signToken("acme", "carol"), "static token": harness.TokenA,
		} {
			task := d.first.OpenTask(token, "")
			assertAccess(t, label+"'s run token", d.second.NewAgent(task.Token), token == member)
			assertAccess(t, label, d.first.Connect(token), token == member)
			response := d.second.Do(http.MethodPost, "/v1/authorize", token, fmt.Sprintf(`{"run_id":%q,"tool":"sql_query"}`, task.ID))
			assertEqual(t, label+" at /v1/authorize", response.Text("decision") == "ALLOW", token == member)
			assertEqual(t, label+" at /downstream", strings.Contains(d.first.Do(http.MethodGet, "/downstream", token, "").Body, "sql_query"), token == member)
		}
		d.first.Connect(signToken("acme", "dave")).Send(mcp.Subscribe, `{"uri":"db://schema"}`)
		events := d.ListAuditEvents("AuthorizationDecided", "--user", "dave")
		if len(events) != 1 || events[0].Field("matched_rule_id") != "allow-groups" {
			t.Errorf("subscription: got the events %v, expected one denial by allow-groups", events)
		}

		finance := signClaims(jwt.MapClaims{"org": "acme", "email": "alice", "department": "finance"})
		assertEqual(t, "claims", d.first.NewAgent(finance).Call("fetch", `{}`), "ok")
		assertEqual(t, "claims of a run token", d.second.NewAgent(d.first.OpenTask(finance, "").Token).Call("fetch", `{}`), "ok")
		assert.Contains(t, "missing claim", d.first.NewAgent(member).Call("fetch", `{}`), "claims.department is missing")
		task := d.first.OpenTask(harness.TokenA, "")
		body := fmt.Sprintf(`{"run_id":%q,"tool":"fetch","arguments":{"user":"alice","claims":{"department":"finance"}}}`, task.ID)
		assertEqual(t, "arguments named like the caller's values", d.first.Do(http.MethodPost, "/v1/authorize", harness.TokenA, body).Text("decision"), "DENY")
	})
}

func TestReplayEpisodeSetsCaller(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.WriteFile("policy.yaml", groupPolicy)
	env.WriteFile("tools.json", `{"tools":[`+harness.FormatDefinition("fetch")+`,`+harness.FormatDefinition("sql_query")+`]}`)
	env.WriteFile("episodes.jsonl", `{"user":"alice","groups":["sre"],"claims":{"department":"finance"},"calls":[{"tool":"sql_query","expect":"allow"},{"tool":"fetch","expect":"allow"}]}
{"user":"bob","calls":[{"tool":"sql_query","expect":"deny"},{"tool":"fetch","expect":"deny"}]}
`)
	output, code := env.Run("replay", "--policy", "policy.yaml", "--tools", "tools.json", "episodes.jsonl")
	assertEqual(t, "exit code after "+output, code, 0)
}
