package upstream_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// newCRMEnv configures the server crm with the additional YAML keys in entryKeys.
func newCRMEnv(t *testing.T, options crmOptions, entryKeys string) (*harness.TestEnv, *authServer) {
	issuer := startAuthServer(t)
	return newGatewayEnv(t, fmt.Sprintf("[{name: crm, url: %q, %s}]", startCRM(t, issuer, options), entryKeys), ""), issuer
}

func TestRunningGatewayFollowsLoginAndLogout(t *testing.T) {
	for _, era := range harness.Eras {
		t.Run(string(era), func(t *testing.T) {
			t.Parallel()
			env, issuer := newCRMEnv(t, crmOptions{era: era}, "")
			client := env.StartStdio("-c", "sentinel.yaml").Initialize(`{}`)
			require.Equal(t, "tools before login", client.Send(mcp.ToolsList, `{}`).Result.Get("tools").String(), "[]")
			client.WaitForOutput("requires sign-in.* login crm`")

			runLogin(t, env, "alice")
			client.Next(mcp.ToolsChanged)
			require.Equal(t, "user", client.Call("whoami", `{}`), "alice")

			assertContains(t, "call without the scope", client.Call("update", `{}`), "a new sign-in with more scopes")
			runLogin(t, env, "bob")
			require.Equal(t, "user after the step-up", client.Call("update", `{}`), "bob")

			assertContains(t, "logout", env.Output("logout", "crm", "--json"), `"revoked":true`)
			require.Equal(t, "the grant is valid after logout", issuer.hasValidGrant("bob"), false)
			assertContains(t, "call after logout", client.Call("whoami", `{}`), "requires sign-in")
			output, code := env.Run("logout", "crm")
			require.Equal(t, "exit code of a second logout: "+output, code, 1)

			var outcomes []string
			for _, event := range env.ListAuditEvents("ServerSignIn") {
				outcomes = append(outcomes, event.Field("outcome")+" "+event.Field("scopes"))
			}
			require.Equal(t, "audit events", strings.Join(outcomes, ", "), "signed_in read, signed_in read write, signed_out ")
			issuer.assertNoToken(t, "the log", client.Log())
		})
	}
}

func TestServerAwaitingSignInDoesNotBlockOthers(t *testing.T) {
	t.Parallel()
	issuer := startAuthServer(t)
	env := newGatewayEnv(t, fmt.Sprintf("[{name: crm, url: %q}, {name: open, url: %q}]",
		startCRM(t, issuer, crmOptions{}), harness.NewToolServer(t, "read").URL), "")
	assertContains(t, "check", env.Output("check"), "login crm")
	assertContains(t, "scaffold", env.Output("scaffold"), "read")

	server := env.Serve()
	getStatus := func() string {
		return server.Do(http.MethodGet, "/downstream", harness.AdminToken, "").JSON().Get("servers").Items()[0].String()
	}
	assertContains(t, "status", getStatus(), `"sign_in_required":true`)
	runLogin(t, env, "alice")
	testenv.WaitUntil(t, "the status changes", func() bool { return !strings.Contains(getStatus(), "sign_in_required") })
	assertContains(t, "scaffold after login", env.Output("scaffold"), "whoami")
}

func TestStdioInstructionsNameLoginCommand(t *testing.T) {
	t.Parallel()
	env, _ := newCRMEnv(t, crmOptions{}, "")
	response := env.StartStdio("-c", "sentinel.yaml").Send(mcp.Initialize, `{"protocolVersion":"`+mcp.LegacyVersion+`","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
	assertContains(t, "instructions", harness.Text(response.Result, "instructions"), "sentinel.yaml login crm`")
}

func TestRejectedAPIKeyIsNotMistakenForSignIn(t *testing.T) {
	t.Parallel()
	tools := harness.NewToolServer(t)
	tools.Handle(mcp.Initialize, func(x *harness.Exchange) { x.W.WriteHeader(http.StatusUnauthorized) })
	output, code := newGatewayEnv(t, fmt.Sprintf("[{name: crm, url: %q, headers: {X-API-Key: wrong}}]", tools.URL), "").Run("check")
	assertContains(t, "check", output, "HTTP 401; check the server entry's headers")
	require.Equal(t, "exit code", code, 1)
}

func TestLoginOpensBrowserVariable(t *testing.T) {
	t.Parallel()
	redirectURL := "http://" + testenv.FreeAddress(t) + "/done"
	env, _ := newCRMEnv(t, crmOptions{}, fmt.Sprintf(`oauth: {client_id: registered, resource: "", scopes: [api], redirect_url: %q}`, redirectURL))
	script := env.WriteFile("browser.sh", `printf '%s\n' "$1" > opened`)
	env.Env = append(env.Env, "BROWSER=/bin/sh "+script+" %s")
	login := env.StartOnTerminal("login", "crm")
	var opened []byte
	testenv.WaitUntil(t, "the browser starts", func() bool {
		opened, _ = os.ReadFile(env.Dir + "/opened")
		return len(opened) > 0
	})
	address, _ := url.Parse(strings.TrimSpace(string(opened)))
	query := address.Query()
	require.Equal(t, "authorization request", fmt.Sprint(query["client_id"], query["scope"], query["resource"], query["redirect_uri"]), "[registered] [api] [] ["+redirectURL+"]")
	require.Equal(t, "status for another state", openURL(t, redirectURL+"?code=x&state=other").Status, http.StatusBadRequest)
	require.Equal(t, "status of the callback", openURL(t, address.String()+"&user=alice").Status, http.StatusOK)
	require.Equal(t, "exit code", login.Wait(), 0)
}

func TestServerThatProtectsOnlyCalls(t *testing.T) {
	t.Parallel()
	env, _ := newCRMEnv(t, crmOptions{era: harness.Modern, protectsOnlyCalls: true}, "")
	server := env.WithTenants().Serve()
	first, second := server.NewAgent(harness.TokenA), server.NewAgent(harness.TokenB)
	assertContains(t, "call before login", first.Call("whoami", `{}`), "sentinel login --tenant a crm")
	runLogin(t, env, "alice", "--tenant", "a")
	require.Equal(t, "user of tenant a", first.Call("whoami", `{}`), "alice")
	assertContains(t, "call of tenant b", second.Call("whoami", `{}`), "requires sign-in")
}

func TestRefreshSurvivesCancellation(t *testing.T) {
	t.Parallel()
	env, issuer := newCRMEnv(t, crmOptions{}, "")
	runLogin(t, env, "alice")
	client := env.StartStdio("-c", "sentinel.yaml").Initialize(`{}`)
	require.Equal(t, "user", client.Call("whoami", `{}`), "alice")

	rotated, release := make(chan struct{}), make(chan struct{})
	issuer.update(func() {
		issuer.beforeResponse = func() {
			close(rotated)
			<-release
		}
	})
	issuer.expireAccessTokens("alice")
	client.SendAsync(mcp.ToolsCall, `{"name":"whoami"}`)
	<-rotated
	_ = client.Cmd.Process.Signal(os.Interrupt)
	testenv.WaitUntil(t, "the call is cancelled", func() bool { return len(env.ListAuditEvents("ToolExecuted")) == 2 })
	close(release)
	client.Wait()

	require.Equal(t, "user after a restart", env.StartStdio("-c", "sentinel.yaml").Initialize(`{}`).Call("whoami", `{}`), "alice")
	require.Equal(t, "refresh count", issuer.countRefreshes(), 1)
}

func TestTokenIsRefreshedBeforeExpiry(t *testing.T) {
	t.Parallel()
	env, issuer := newCRMEnv(t, crmOptions{}, "")
	issuer.update(func() { issuer.expiresIn = 1 })
	runLogin(t, env, "alice")
	client := env.StartStdio("-c", "sentinel.yaml").Initialize(`{}`)
	testenv.WaitUntil(t, "the token is refreshed twice", func() bool {
		require.Equal(t, "user", client.Call("whoami", `{}`), "alice")
		return issuer.countRefreshes() >= 2
	})
}

func TestTokenIsBoundToServerURL(t *testing.T) {
	t.Parallel()
	env, issuer := newCRMEnv(t, crmOptions{}, "")
	runLogin(t, env, "alice")
	env.WriteFile("sentinel.yaml", fmt.Sprintf("policy: policy.yaml\nservers: [{name: crm, url: %q}]", startCRM(t, issuer, crmOptions{})))
	assertContains(t, "check", env.Output("check"), "requires sign-in")
}
