package roles_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

func TestRolesAcrossPostgresReplicas(t *testing.T) {
	t.Parallel()
	f := newTeam(t, providerOptions{}, "approvers: [operator, requester]\napproval_wait_seconds: 600")
	f.env.WithDatabase(testenv.CreateDatabase(t))
	replicas := f.env.ServeReplicas(2)
	f.server = replicas[0]
	f.provider.registerRedirect(f.server.URL + "/")
	sessions := map[string][]string{}
	for _, user := range []string{"dana", "sam", "audrey"} {
		sessions[user] = getSessionHeaders(f.signIn(f.server, user))
	}
	sendAs := func(user, method, path, body string) harness.Response {
		return replicas[1].Do(method, path, "", body, sessions[user]...)
	}
	dana, sam := f.newTaintedAgent("dana"), f.newTaintedAgent("sam")

	samID := requestApproval(t, sam, "sam@example.org")
	withAdminToken(f.env, f.fetchOperatorToken("apollo")).Output("approvals", "approve", samID, "--scope", "always", "--comment", "ticket 12")
	assertResponse(t, "heartbeat", sendAs("dana", "GET", "/approvals?watch=1", ""), 200, "")
	result := make(chan string, 1)
	go func() { result <- sendMail(dana, "dana@example.org") }()
	var danaID string
	testenv.WaitUntil(t, "dana's call is held", func() bool {
		for _, id := range sendAs("dana", "GET", "/approvals?watch=1", "").JSON().Get("open").Items() {
			danaID, _ = id.Text()
		}
		return danaID != ""
	})
	assertResponse(t, "another user's approval", sendAs("sam", "POST", "/approvals/"+danaID+"/approve", ""), 404, "")
	assertResponse(t, "own approval", sendAs("dana", "POST", "/approvals/"+danaID+"/approve", `{"scope": "always"}`), 200, "")
	assertCallRan(t, <-result)
	assert.Equal(t, "resolutions", f.describeResolutions(), "approved oidc:apollo token ticket 12; approved oidc:dana console")

	grants := sendAs("dana", "GET", "/grants?scope=always&user=sam", "")
	assertResponse(t, "dana's grants", grants, 200, "dana@example.org")
	assert.Equal(t, "dana sees sam's grant", strings.Contains(grants.Body, "sam@"), false)
	grantPath := fmt.Sprint("/grants/", harness.Text(grants.JSON().Get("grants").Items()[0], "id"))
	assertResponse(t, "revocation by another user", sendAs("sam", "DELETE", grantPath, ""), 404, "")
	assertResponse(t, "revocation by an auditor", sendAs("audrey", "DELETE", grantPath, ""), 404, "")
	assertResponse(t, "revocation by the agent", f.server.Do("DELETE", grantPath, f.fetchAgentToken("dana"), ""), 403, "")
	assertResponse(t, "revocation by the owner", sendAs("dana", "DELETE", grantPath, ""), 204, "")
	assertResponse(t, "remaining grants", sendAs("audrey", "GET", "/grants?scope=always", ""), 200, "sam@example.org")
	assert.Contains(t, "audit verify", f.env.Output("audit", "verify"), "events verify")
}
