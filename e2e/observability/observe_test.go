package observability_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

const trialPolicy = `tools:
  read: {effect: read}
  send:
    effect: write
    targets: {to: email}
    vouches: [{kind: email, path: "$.next"}]
    rules:
      - {id: blocked-id, deny_if: "id == 13"}
      - {id: large-id, ask_if: "id == 1000"}
`

func TestObserveMode(t *testing.T) {
	t.Parallel()
	for _, storeName := range []string{"sqlite", "postgres"} {
		t.Run(storeName, func(t *testing.T) {
			t.Parallel()
			env, tools := newGateway(t, "mode: observe\n"+trialPolicy, "")
			if storeName == "postgres" {
				env.WithDatabase(testenv.CreateDatabase(t))
			}
			tools.Handle("send", func(x *harness.Exchange) { x.ReplyText(`{"next": "vouched@example.com"}`) })
			server := env.Serve()
			agent := server.NewAgent(harness.TokenA)
			send := func(recipient string, id int) string {
				return agent.Call("send", fmt.Sprintf(`{"to": %q, "id": %d}`, recipient, id))
			}
			agent.Call("read", `{}`)
			for _, recipient := range []string{"ann@gmail.com", "ann@gmail.com", "*@gmail.com"} {
				assert.Contains(t, "observed call", send(recipient, 1), "vouched@")
			}
			assert.Contains(t, "deny_if", send("denied@example.com", 13), "denied by rule 'blocked-id'")
			assert.Contains(t, "ask_if", send("asked@example.com", 1000), "needs approval")

			task := server.OpenTask(harness.TokenB, `{}`)
			task.Call("read", `{}`)
			authorized := server.Do(http.MethodPost, "/v1/authorize", harness.TokenB,
				fmt.Sprintf(`{"run_id": %q, "tool": "send", "arguments": {"to": "bob@example.com", "id": 1}}`, task.ID))
			assert.Equal(t, "/v1/authorize", authorized.Text("decision"), "ALLOW")

			assert.Contains(t, "banner", server.Log(), "Mode     observe mode is on")
			assert.Contains(t, "check", env.Output("check", "--offline", "--json"), `"observe_mode":true`)
			assert.Contains(t, "capabilities", server.Do(http.MethodGet, "/capabilities", harness.TokenA, "").Body, `"observe_mode":true`)
			assert.Equal(t, "metrics", server.GetMetric("sentinel_observe_mode")+" "+server.GetMetric("sentinel_observed_calls_total"), "1 4")
			exported := env.Output("audit", "export")
			assert.Equal(t, "observed events", strings.Count(exported, `"observed_decision":"ASK"`), 4)
			stored, _ := os.ReadFile(filepath.Join(env.DataDir, "store.db-wal")) // absent with PostgreSQL
			assertOmits(t, "audit log, process log and store", exported+server.Log()+string(stored), "gmail.com")

			reportText := env.Output("audit", "report", "--json", "--since", "7d")
			assert.Contains(t, "report", reportText, `"calls":4,`, `{"tool_name":"send","rule_id":"unvouched-target","calls":4}`,
				`{"kind":"email","value":"ann@gmail.com","calls":2}`, `{"tenant":"a","user":"","calls":3}`)
			assert.Equal(t, "API report", server.Do(http.MethodGet, "/audit/report", harness.AdminToken, "").JSON().String(), reportText)
			assert.Equal(t, "status for a tenant", server.Do(http.MethodGet, "/audit/report", harness.TokenA, "").Status, http.StatusForbidden)
			assert.Equal(t, "status for an invalid since", server.Do(http.MethodGet, "/audit/report?since=x", harness.AdminToken, "").Status, http.StatusUnprocessableEntity)
			assert.Contains(t, "tenant's report", env.Output("audit", "report", "--tenant", "b"), "approval: 1\n", "bob@example.com", "attacker")
			assert.Contains(t, "report of the future", env.Output("audit", "report", "--since", "2999-01-01"), "No call was observed")

			// The run outlasts the trial, and trusts only the suggested entries.
			server.Stop()
			env.WriteFile("policy.yaml", harness.Text(rawjson.MustParse(reportText), "policy_text")+trialPolicy)
			server = env.Serve()
			agent = server.NewAgent(harness.TokenA)
			assert.Contains(t, "vouched by an observed call", send("vouched@example.com", 1), "needs approval")
			assert.Contains(t, "same domain", send("eve@gmail.com", 1), "needs approval")
			assert.Contains(t, "suggested entry", send("ann@gmail.com", 1), "vouched@")
			assert.Equal(t, "gauge", server.GetMetric("sentinel_observe_mode"), "0")
		})
	}
}

func TestAuditArguments(t *testing.T) {
	t.Parallel()
	env, _ := newGateway(t, "tools:\n  send: {effect: read, audit_arguments: [to, id]}\n", "")
	server := env.Serve()
	agent := server.NewAgent(harness.TokenA)
	agent.Call("send", `{"to": "ann@example.com\n\"x", "id": 12345678901234567890.50, "text": "private-text"}`)
	assert.Contains(t, "another letter case", agent.Call("send", `{"TO": "eve@example.com"}`), "differs only in case")
	exported := env.Output("audit", "export")
	assert.Contains(t, "export", exported, `"argument_values":{"to":"ann@example.com\n\"x","id":12345678901234567890.50}`)
	assertOmits(t, "export", exported, "private-text")
	assertOmits(t, "log", server.Log(), "ann@example.com")
}
