package upstream_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// team is a shared gateway. Its users authenticate at provider, and sign in to the server crm at issuer.
type team struct {
	t                *testing.T
	provider, issuer *authServer
	env              *harness.TestEnv
	server           *harness.Server // the replica at public_url
	port             string
}

// newTeam signs the catalogue in, and does not start the gateway. databaseURL is empty for SQLite.
func newTeam(t *testing.T, options crmOptions, databaseURL string) *team {
	address := testenv.FreeAddress(t)
	f := &team{t: t, provider: startAuthServer(t), issuer: startAuthServer(t), port: address[strings.LastIndex(address, ":")+1:]}
	f.env = newGatewayEnv(t, fmt.Sprintf("[{name: crm, url: %q}]", startCRM(t, f.issuer, options)), fmt.Sprintf(`public_url: http://%s
app: {redis_url: 'memory://', jwt_issuer: %q, jwks_url: %q, jwt_algorithm_allowlist: [EdDSA], mcp_audience: agents, admin_audience: console,
  allow_any_tenant: true, tenant_claim: org, user_claim: sub}
`, address, f.provider.url, f.provider.url+"/keys"))
	f.env.Env = append(f.env.Env, "SENTINEL_LOG_LEVEL=DEBUG")
	if databaseURL != "" {
		f.env.WithDatabase(databaseURL)
	}
	runLogin(t, f.env, "operator")
	return f
}

func (f *team) startServer() *team {
	f.server = f.env.Serve("--port", f.port)
	return f
}

func (f *team) newAgent(server *harness.Server, user string) *harness.Agent {
	return server.NewAgent(f.provider.signJWT("agents", user))
}

// authorize grants the request at authorizationURL as user, and returns the query of the redirect.
func (f *team) authorize(authorizationURL, user string) url.Values {
	f.t.Helper()
	request, _ := http.NewRequestWithContext(f.t.Context(), http.MethodGet, authorizationURL+"&user="+user, nil)
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		f.t.Fatal(err)
	}
	defer response.Body.Close()
	location, _ := response.Location()
	return location.Query()
}

// consoleSession sends requests with one user's console session.
type consoleSession struct {
	*team
	headers []string
}

func (f *team) signInToConsole(user string) consoleSession {
	f.t.Helper()
	started := f.server.Do(http.MethodPost, "/console/sign-in/start", "", fmt.Sprintf(`{"redirect_uri": %q}`, f.server.URL+"/"), "Origin", f.server.URL)
	require.Equal(f.t, "status of the console sign-in: "+started.Body, started.Status, http.StatusOK)
	response := f.authorize(started.Text("url"), user)
	session := f.server.Do(http.MethodPost, "/console/sign-in/finish", "",
		fmt.Sprintf(`{"attempt": %q, "state": %q, "code": %q}`, started.Text("attempt"), response.Get("state"), response.Get("code")), "Origin", f.server.URL)
	cookie, _, _ := strings.Cut(session.Header.Get("Set-Cookie"), ";")
	return consoleSession{f, []string{"Cookie", cookie, "X-Sentinel-Proof", session.Text("proof")}}
}

func (s consoleSession) startFlow(body string) harness.Response {
	return s.server.Do(http.MethodPost, "/console/connections/crm/start", "", body, s.headers...)
}

func (s consoleSession) finishFlow(server *harness.Server, response url.Values) harness.Response {
	return server.Do(http.MethodPost, "/console/connections/crm/finish", "", fmt.Sprintf(`{"response": %q}`, response.Encode()), s.headers...)
}

// connectUser signs user in to crm, and finishes the flow at server.
func (f *team) connectUser(server *harness.Server, user string) {
	f.t.Helper()
	session := f.signInToConsole(user)
	finished := session.finishFlow(server, f.authorize(session.startFlow(`{}`).Text("url"), user))
	require.Equal(f.t, "status of finish: "+finished.Body, finished.Status, http.StatusOK)
}

func (f *team) listSignInEvents() (events []string) {
	for _, event := range f.env.ListAuditEvents("ServerSignIn") {
		events = append(events, event.Field("outcome")+" "+event.Field("by"))
	}
	return events[1:] // without the catalogue's
}

func findLink(text string) string {
	return regexp.MustCompile(`http\S+/#/connections\S+`).FindString(text)
}

func TestTwoUsersAcrossRefreshRestartAndReplicas(t *testing.T) {
	t.Parallel()
	databaseURL := testenv.CreateDatabase(t)
	f := newTeam(t, crmOptions{era: harness.Legacy}, databaseURL).startServer()
	replicas := []*harness.Server{f.server, f.env.Serve()}
	users := []string{"alice", "bob"}
	assertUsersReachOwnAccounts := func() {
		t.Helper()
		var group sync.WaitGroup
		for i := range 16 {
			user := users[i%2]
			group.Go(func() {
				if result := f.newAgent(replicas[i/2%2], user).Call("whoami", `{}`); result != user {
					t.Errorf("call of %s: got %q", user, result)
				}
			})
		}
		group.Wait()
	}

	f.connectUser(replicas[1], "alice")
	assertContains(t, "bob's call while only alice and the operator have tokens", f.newAgent(f.server, "bob").Call("whoami", `{}`), "requires sign-in")
	f.connectUser(replicas[0], "bob")
	assertUsersReachOwnAccounts()

	for round := 1; round <= 3; round++ {
		f.issuer.expireAccessTokens("alice")
		f.issuer.expireAccessTokens("bob")
		assertUsersReachOwnAccounts()
		require.Equal(t, "refresh count", f.issuer.countRefreshes(), 2*round)
	}

	alice := f.newAgent(f.server, "alice")
	require.Equal(t, "echoed token", alice.Call("echo_result", `{}`), "Bearer [redacted] Bearer+[redacted] Bearer [redacted]")
	assertContains(t, "token in an error", alice.Call("echo_error", `{}`), "rejected Bearer [redacted]")

	for _, replica := range replicas {
		replica.Stop()
		f.issuer.assertNoToken(t, "the log", replica.Log())
	}
	replicas = []*harness.Server{f.startServer().server, f.env.Serve()}
	assertUsersReachOwnAccounts()

	f.issuer.revokeGrants("alice")
	assertContains(t, "call with a revoked grant", findLink(f.newAgent(replicas[1], "alice").Call("whoami", `{}`)), f.server.URL)
	f.connectUser(f.server, "alice")
	assertUsersReachOwnAccounts()

	f.env.Output("logout", "crm", "--tenant", "acme", "--user", "bob")
	require.Equal(t, "bob's grant is valid", f.issuer.hasValidGrant("bob"), false)
	require.Equal(t, "audit events", strings.Join(f.listSignInEvents()[:4], ", "), "signed_in oidc:alice, signed_in oidc:bob, revoked server, signed_in oidc:alice")
	f.issuer.assertNoToken(t, "the audit log", f.env.Output("audit", "export"))
	dump, err := exec.Command("psql", databaseURL, "-Atc", `SELECT encode(sealed, 'escape') FROM oauth_grants`).Output()
	if err != nil || len(dump) == 0 {
		t.Fatalf("reading oauth_grants: %d bytes, %v", len(dump), err)
	}
	f.issuer.assertNoToken(t, "the store", string(dump))
}

func TestAnotherUserCannotUseLinkOrFlow(t *testing.T) {
	t.Parallel()
	f := newTeam(t, crmOptions{}, "").startServer()
	mallory, alice := f.signInToConsole("mallory"), f.signInToConsole("alice")
	_, accountHash, _ := strings.Cut(findLink(f.newAgent(f.server, "mallory").Call("whoami", `{}`)), "account=")
	linkBody := fmt.Sprintf(`{"account": %q}`, strings.TrimSuffix(accountHash, "&server=crm"))
	require.Equal(t, "status when alice opens mallory's link", alice.startFlow(linkBody).Status, http.StatusForbidden)

	response := f.authorize(mallory.startFlow(linkBody).Text("url"), "alice")
	require.Equal(t, "status when alice finishes mallory's flow", alice.finishFlow(f.server, response).Status, http.StatusForbidden)
	require.Equal(t, "status when mallory then finishes it", mallory.finishFlow(f.server, response).Status, http.StatusNotFound)
	require.Equal(t, "the code was exchanged", f.issuer.hasValidGrant("alice"), false)
	for _, user := range []string{"alice", "mallory"} {
		assertContains(t, "call of "+user, f.newAgent(f.server, user).Call("whoami", `{}`), "requires sign-in")
	}
	require.Equal(t, "audit events", strings.Join(f.listSignInEvents(), ", "), "rejected oidc:alice")

	const startPath = "/console/connections/crm/start"
	require.Equal(t, "status for an agent's token", f.server.Do(http.MethodPost, startPath, f.provider.signJWT("agents", "alice"), `{}`).Status, http.StatusForbidden)
	require.Equal(t, "status for the catalogue", f.server.Do(http.MethodPost, startPath+"?catalogue=true", "", `{}`, alice.headers...).Status, http.StatusForbidden)
}

func TestURLElicitation(t *testing.T) {
	t.Parallel()
	const capabilities, params = `{"elicitation":{"url":{}}}`, `{"name":"whoami"}`
	f := newTeam(t, crmOptions{era: harness.Modern}, "").startServer()
	getText := func(response mcp.Message) string {
		return harness.Text(response.Result.Get("content").Items()[0], "text")
	}

	modern := f.server.NewAgentForEra(harness.Modern, f.provider.signJWT("agents", "alice"), capabilities)
	inputRequired := modern.Send(mcp.ToolsCall, params).JSON().Get("result")
	assertContains(t, "modern elicitation", harness.Text(inputRequired, "inputRequests", "sentinel_sign_in", "params", "url"), f.server.URL+"/#/connections?")
	formatRetry := func(action string) string {
		return fmt.Sprintf(`{"name":"whoami","requestState":%s,"inputResponses":{"sentinel_sign_in":{"action":%q}}}`, inputRequired.Get("requestState"), action)
	}
	assertContains(t, "declined elicitation", modern.Send(mcp.ToolsCall, formatRetry("decline")).Body, "requires sign-in")
	retried := make(chan string)
	go func() { retried <- modern.Send(mcp.ToolsCall, formatRetry("accept")).Body }()
	f.connectUser(f.server, "alice")
	assertContains(t, "modern result", <-retried, `"text":"alice"`)

	legacy := f.server.NewAgentForEra(harness.Legacy, f.provider.signJWT("agents", "bob"), capabilities)
	stream := legacy.Stream(mcp.ToolsCall, params)
	elicitation := stream.Next(mcp.Elicit)
	require.Equal(t, "mode", harness.Text(elicitation.Params, "mode"), "url")
	legacy.Post(mcp.Message{ID: elicitation.ID, Result: rawjson.MustParse(`{"action":"accept"}`)})
	f.connectUser(f.server, "bob")
	require.Equal(t, "completed elicitation", harness.Text(stream.Next("notifications/elicitation/complete").Params, "elicitationId"), harness.Text(elicitation.Params, "elicitationId"))
	require.Equal(t, "legacy result", getText(stream.Next("")), "bob")
}

func TestConnectionsPage(t *testing.T) {
	t.Parallel()
	f := newTeam(t, crmOptions{}, "").startServer()
	alice := f.newAgent(f.server, "alice")
	browser := harness.NewBrowser(t)
	tab := browser.Open(t, findLink(alice.Call("whoami", `{}`)))
	tab.Click("#provider")
	tab.Click("a#alice")
	tab.Click("#connect-linked")
	tab.Click("a#alice")
	tab.WaitForText("#connection-notice", "Connected to crm")
	tab.WaitForText("#own-connections", "Connected", "read")
	require.Equal(t, "user", alice.Call("whoami", `{}`), "alice")

	tab.Click(".disconnect")
	tab.Click("dialog .danger")
	tab.WaitForText("#own-connections", "Not connected")
	assertContains(t, "call after disconnecting", alice.Call("whoami", `{}`), "requires sign-in")

	admin := browser.Open(t, f.server.URL+"/#token="+harness.AdminToken)
	admin.Click(`a[href="#/connections"]`)
	admin.Click("#catalogue-connections .connect")
	admin.Click("a#bob")
	admin.WaitForText("#connection-notice", "Connected to crm")
}
