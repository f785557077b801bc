package roles_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// startSignIn does what the console's page does until the provider redirects back to it.
func (f *team) startSignIn(server *harness.Server, user string) (attempt string, response url.Values) {
	f.t.Helper()
	started := server.Do("POST", "/console/sign-in/start", "", fmt.Sprintf(`{"redirect_uri": %q}`, server.URL+"/"), "Origin", server.URL)
	assertResponse(f.t, "start", started, 200, "attempt")
	return started.Text("attempt"), f.provider.authenticateUser(f.t, started.Text("url"), user)
}

func finishSignIn(server *harness.Server, attempt string, response url.Values) harness.Response {
	body := fmt.Sprintf(`{"attempt": %q, "state": %q, "code": %q}`, attempt, response.Get("state"), response.Get("code"))
	return server.Do("POST", "/console/sign-in/finish", "", body, "Origin", server.URL)
}

func (f *team) signIn(server *harness.Server, user string) harness.Response {
	attempt, response := f.startSignIn(server, user)
	return finishSignIn(server, attempt, response)
}

func getSessionHeaders(session harness.Response) []string {
	cookie, _, _ := strings.Cut(session.Header.Get("Set-Cookie"), ";")
	return []string{"Cookie", cookie, "X-Sentinel-Proof", session.Text("proof")}
}

func TestSignInNeedsOnlyIssuerAndAudience(t *testing.T) {
	t.Parallel()
	f := &team{t: t, provider: startProvider(t, providerOptions{clientSecret: "client-secret"}), env: harness.NewTestEnv(t, "SENTINEL_ADMIN_CLIENT_SECRET=client-secret")}
	f.env.WithGateway(harness.NewToolServer(t, "read"), "policy_version: 1\ntools: {read: {effect: read}}", fmt.Sprintf("app: {redis_url: 'memory://', jwt_issuer: %q, admin_audience: %s}\n%s", f.provider.url, consoleClientID, rolesSetting))
	f.provider.isDown.Store(true)
	server := f.env.Serve()
	f.provider.registerRedirect(server.URL + "/")
	assertResponse(t, "start during an outage", server.Do("POST", "/console/sign-in/start", "", `{"redirect_uri": "x"}`), 502, "unavailable")
	f.provider.isDown.Store(false)

	assertResponse(t, "user without a role", f.signIn(server, "dana"), 403, "dana has no role")
	session := f.signIn(server, "ada")
	assertResponse(t, "admin", session, 200, `"roles":["admin"]`)
	f.provider.isDown.Store(true)
	assertResponse(t, "request during an outage", server.Do("GET", "/keys", "", "", getSessionHeaders(session)...), 200, "")
	assertResponse(t, "session at /mcp", server.Do("POST", "/mcp", "", "{}", getSessionHeaders(session)...), 401, "")
	assertResponse(t, "sign-out", server.Do("DELETE", "/console/session", "", "", getSessionHeaders(session)...), 204, "")
	assertResponse(t, "request after sign-out", server.Do("GET", "/keys", "", "", getSessionHeaders(session)...), 401, "")
	assert.Equal(t, "the log contains the client secret", strings.Contains(server.Log(), "client-secret"), false)
}

func TestSignInRejectsMismatchedResponses(t *testing.T) {
	t.Parallel()
	edits := make(chan func(*authRequest), 1)
	f := startTeam(t, providerOptions{editRequest: func(request *authRequest) {
		if len(edits) > 0 {
			(<-edits)(request)
		}
	}}, "")
	for expectedLog, edit := range map[string]func(*authRequest){
		"not the nonce of this sign-in": func(r *authRequest) { r.Nonce = "another" },
		"is also for the audience":      func(r *authRequest) { r.audiences = append(r.audiences, mcpAudience) },
	} {
		edits <- edit
		assertResponse(t, expectedLog, f.signIn(f.server, "ada"), 403, "did not confirm")
		f.server.WaitForOutput("(" + expectedLog + ")")
	}
	attempt, response := f.startSignIn(f.server, "ada")
	_, otherResponse := f.startSignIn(f.server, "apollo")
	assertResponse(t, "another tab's response", finishSignIn(f.server, attempt, otherResponse), 422, "not started in this tab")
	assertResponse(t, "malformed attempt", finishSignIn(f.server, attempt[4:], response), 422, "not started in this tab")
	otherResponse.Set("state", response.Get("state"))
	assertResponse(t, "another tab's code", finishSignIn(f.server, attempt, otherResponse), 403, "did not confirm")
	assertResponse(t, "matching response", finishSignIn(f.server, attempt, response), 200, `"user":"ada"`)
	assertResponse(t, "repeated response", finishSignIn(f.server, attempt, response), 403, "did not confirm")
	assertResponse(t, "user of no tenant", f.signIn(f.server, "guest"), 403, "guest has no role")
	assertResponse(t, "large body", f.server.Do("POST", "/console/sign-in/finish", "", strings.Repeat(" ", 100<<10)), 413, "")
}

// The proxy terminates TLS, replaces Host, and sends the end of each sign-in to a second replica.
func TestBehindTLSProxy(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewUnstartedServer(nil)
	publicURL := "https://" + proxy.Listener.Addr().String()
	f := newTeam(t, providerOptions{}, "public_url: "+publicURL+"/")
	first, second := f.env.Serve(), f.env.Serve()
	proxy.Config.Handler = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		replica := first
		if strings.HasSuffix(r.In.URL.Path, "/finish") {
			replica = second
		}
		r.SetURL(&url.URL{Scheme: "http", Host: strings.TrimPrefix(replica.URL, "http://")})
	}}
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	f.provider.registerRedirect(publicURL + "/")
	public := (&harness.Server{Process: first.Process, URL: publicURL}).WithClient(proxy.Client())

	session := f.signIn(public, "audrey")
	assert.Contains(t, "cookie", session.Header.Get("Set-Cookie"), "Secure")
	assertResponse(t, "session on the other replica", public.Do("GET", "/events", "", "", getSessionHeaders(session)...), 200, "")

	assert.Equal(t, "challenge", public.Do("POST", "/mcp", "", "{}").Header.Get("WWW-Authenticate"),
		fmt.Sprintf(`Bearer resource_metadata="%s/.well-known/oauth-protected-resource/mcp", scope=%q`, publicURL, mcpScope))
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		PreregisteredClient: &oauthex.ClientCredentials{ClientID: agentClientID}, RedirectURL: agentRedirect, Client: proxy.Client(),
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			assert.Contains(t, "authorization URL", args.URL, "resource="+url.QueryEscape(publicURL+"/mcp"))
			response := f.provider.authenticateUser(t, args.URL, "dana")
			return &auth.AuthorizationResult{Code: response.Get("code"), State: response.Get("state")}, nil
		},
	})
	require.NoError(t, err)
	transport := &mcp.StreamableClientTransport{Endpoint: publicURL + "/mcp", HTTPClient: &http.Client{Transport: proxy.Client().Transport}, OAuthHandler: handler}
	client, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	require.NoError(t, err)
	defer client.Close()
	result, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: "query"})
	require.NoError(t, err)
	assert.Equal(t, "isError", result.IsError, false)
}
