package users_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

func TestUsersHaveSeparateRunsApprovalsAndGrants(t *testing.T) {
	t.Parallel()
	runOnBothStores(t, harness.NewToolServer(t, "fetch", "send"), mailPolicy, "", func(t *testing.T, d deployment) {
		const alice = `ali"ce\@corp.example`
		aliceToken, bobToken := signToken("acme", alice), signToken("acme", "bob")
		assertEqual(t, "alice reads", d.first.NewAgent(aliceToken).Call("fetch", `{}`), "ok")
		assert.Contains(t, "alice sends", sendMail(d.second.NewAgent(aliceToken)), heldText)
		assertEqual(t, "alice of another tenant sends", sendMail(d.second.NewAgent(signToken("globex", alice))), "ok")
		assertEqual(t, "bob sends", d.second.Connect(bobToken).Call("send", `{"to":"carol@corp.example"}`), "ok")
		d.first.NewAgent(bobToken).Call("fetch", `{}`)
		assert.Contains(t, "bob sends after reading", sendMail(d.first.NewAgent(bobToken)), heldText)

		approvals := d.first.Do(http.MethodGet, "/approvals", harness.AdminToken, "")
		assertEqual(t, "requesters", listField(approvals, "approvals", "user"), []string{alice, "bob"})
		assertEqual(t, "filtered requesters", listField(d.first.Do(http.MethodGet, "/approvals?user=bob", harness.AdminToken, ""), "approvals", "user"), []string{"bob"})
		assert.Contains(t, "approvals list", d.Output("approvals", "list", "--user", "bob"), "of the user bob of the tenant acme")
		assert.Contains(t, "approve", d.Output("approvals", "approve", listField(approvals, "approvals", "id")[0], "--scope", "always"), "in all of the user's runs")
		assertEqual(t, "alice's grant in a new run", sendMail(d.second.OpenTask(aliceToken, "").Agent), "ok")
		assert.Contains(t, "bob after alice's grant", sendMail(d.second.NewAgent(bobToken)), "needs approval "+listField(approvals, "approvals", "id")[1])
		assert.Contains(t, "alice's grants", d.Output("grants", "list", "--user", alice), "eve@evil.test")
		assertEqual(t, "bob's grants", d.Output("grants", "list", "--user", "bob"), "No grants.")

		d.Output("runs", "reset", "--tenant", "acme", "--user", "bob", "--yes")
		assertEqual(t, "bob after a reset", sendMail(d.second.NewAgent(bobToken)), "ok")
		assert.Contains(t, "alice after bob's reset", d.second.NewAgent(aliceToken).Call("send", `{"to":"x@evil.test"}`), heldText)

		for line := range strings.Lines(d.Output("audit", "export", "--tenant", "acme")) {
			assert.Contains(t, "event", line, `"tenant":"acme","user":"`)
		}
		assertEqual(t, "bob's resets", len(d.ListAuditEvents("RunReset", "--user", "bob")), 1)
		assertEqual(t, "alice's resets", len(d.ListAuditEvents("RunReset", "--user", alice)), 0)
		assert.Contains(t, "runs list", d.Output("runs", "list", "--user", "bob"), "USER")
		assert.Contains(t, "audit verify", d.Output("audit", "verify"), "OK")
	})
}

func TestUserCannotReachAnotherUsersState(t *testing.T) {
	t.Parallel()
	runOnBothStores(t, harness.NewToolServer(t, "fetch", "send"), mailPolicy, "", func(t *testing.T, d deployment) {
		alice, bob := signToken("acme", "alice"), signToken("acme", "bob")
		stream := d.second.Subscribe(d.second.Request(http.MethodGet, "/events/stream?user=alice", bob, nil))
		defer stream.Close()
		task := d.first.OpenTask(alice, `{"key":"chat"}`)
		task.Call("fetch", `{}`)
		authorize := fmt.Sprintf(`{"run_id":%q,"tool":"fetch"}`, task.ID)
		report := fmt.Sprintf(`{"decision_id":%q,"result":null}`, d.first.Do(http.MethodPost, "/v1/authorize", alice, authorize).Text("decision_id"))
		path := "/runs/" + task.ID
		for _, request := range [][3]string{
			{"GET", path}, {"GET", path + "/replay"}, {"GET", path + "/audit"}, {"GET", "/console" + path},
			{"POST", "/runs", fmt.Sprintf(`{"parent":%q}`, task.ID)}, {"POST", "/v1/authorize", authorize}, {"POST", "/v1/report", report},
			{"POST", path + "/finish"},
		} {
			assertEqual(t, "bob: "+request[1], d.second.Do(request[0], request[1], bob, request[2]).Status, http.StatusNotFound)
			assertEqual(t, "alice: "+request[1], d.second.Do(request[0], request[1], alice, request[2]).Status, http.StatusOK)
		}

		session := d.first.Connect(alice).Session
		for _, method := range []string{http.MethodGet, http.MethodDelete} {
			assertEqual(t, method+" of alice's session", d.second.Do(method, "/mcp", bob, "", mcp.HeaderSession, session).Status, http.StatusNotFound)
		}
		assert.Contains(t, "bob in alice's session", (&harness.Agent{Server: d.second, Token: bob, Session: session}).Call("fetch", `{}`), "HTTP 404")
		assertEqual(t, "alice in her session", sendMail(&harness.Agent{Server: d.second, Token: alice, Session: session}), "ok")

		assert.Contains(t, "alice resumes her key", d.second.OpenTask(alice, `{"key":"chat"}`).Call("send", `{"to":"x@evil.test"}`), heldText)
		assertEqual(t, "bob uses the same key", sendMail(d.second.OpenTask(bob, `{"key":"chat"}`).Agent), "ok")
		for _, query := range []string{"", "?user=alice", "?tenant=acme&user="} {
			assertEqual(t, "/runs"+query, listField(d.second.Do(http.MethodGet, "/runs"+query, bob, ""), "runs", "user"), []string{"bob"})
			assertEqual(t, "/events"+query, slices.Compact(listField(d.second.Do(http.MethodGet, "/events"+query, bob, ""), "events", "span", "user")), []string{"bob"})
		}
		assertEqual(t, "events of alice's run", len(d.second.Do(http.MethodGet, "/events?trace_id="+task.ID, bob, "").Events()), 0)
		event, _ := stream.Next()
		assertEqual(t, "user of the first streamed event", harness.Text(event.Value, "span", "user"), "bob")
		assertEqual(t, "JWT without a user", d.first.Do(http.MethodGet, "/runs", signClaims(jwt.MapClaims{"org": "acme"}), "").Status, http.StatusUnauthorized)
	})
}

func TestEnablingUserClaimKeepsTaint(t *testing.T) {
	t.Parallel()
	for _, scope := range []string{"credential", "session"} {
		tools, alice := harness.NewToolServer(t, "fetch", "send"), signToken("acme", "alice")
		env := newTestEnv(t).WithGateway(tools, mailPolicy, formatApp("")+"run_scope: "+scope)
		before := env.Serve()
		task := before.OpenTask(signToken("globex", "alice"), `{"key":"chat"}`)
		task.Call("fetch", `{}`)
		before.Connect(alice).Call("fetch", `{}`)
		before.Stop()

		after := env.WithGateway(tools, mailPolicy, formatApp(userClaims)+"run_scope: "+scope).Serve()
		assert.Contains(t, scope+": the chat continues", sendMail(after.Connect(alice)), heldText)
		assert.Contains(t, "the run token continues", sendMail(after.NewAgent(task.Token)), heldText)
		assert.Contains(t, "the key is resumed", sendMail(after.OpenTask(signToken("globex", "alice"), `{"key":"chat"}`).Agent), heldText)
		assertEqual(t, "another key", sendMail(after.OpenTask(signToken("globex", "alice"), `{"key":"other"}`).Agent), "ok")
		if scope == "credential" {
			env.Output("runs", "reset", "--tenant", "acme", "--user", "alice", "--yes")
			assertEqual(t, "after the user's reset", sendMail(after.NewAgent(alice)), "ok")
			env.Output("runs", "reset", "--tenant", "acme", "--yes")
			assertEqual(t, "a new user after the tenant's reset", sendMail(after.NewAgent(signToken("acme", "bob"))), "ok")
		}
	}
}

func TestDefaultLimitsAdmitHundredsOfUsers(t *testing.T) {
	t.Parallel()
	server := newTestEnv(t).WithGateway(harness.NewToolServer(t, "fetch", "send"), mailPolicy, formatApp(userClaims)).Serve()
	heavyUser := signToken("acme", "heavy")
	for range 8 {
		server.OpenTask(heavyUser, "")
	}
	assert.Contains(t, "ninth run", server.Do(http.MethodPost, "/runs", heavyUser, "").Body, "SENTINEL_MAX_ACTIVE_RUNS")
	status := http.StatusOK
	for i := 0; i < 1000 && status == http.StatusOK; i++ {
		status = server.Do(http.MethodGet, "/capabilities", heavyUser, "").Status
	}
	assertEqual(t, "status at the per-minute limit", status, http.StatusTooManyRequests)
	for i := range 300 {
		token := signToken("acme", fmt.Sprint("user", i))
		server.OpenTask(token, "")
		server.Connect(token).Call("fetch", `{}`)
		if result := sendMail(server.Connect(token)); !strings.Contains(result, heldText) {
			t.Fatalf("user %d: got %q, expected an approval", i, result)
		}
	}
}
