// Package roles_test tests operator roles and console sign-in with the real binary, an OpenID provider
// and a browser.
package roles_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestMain(m *testing.M) { harness.Main(m) }

const teamPolicy = `policy_version: 1
tools:
  read: {effect: read}
  send: {effect: write, targets: {to: email}}
  query: {effect: read, allow_groups: [dba]}
`

const rolesSetting = "roles: {admin: [platform], approver: [security], auditor: [compliance]}\n"

// team is a gateway whose users and operators authenticate at one provider.
type team struct {
	t        *testing.T
	provider *provider
	env      *harness.TestEnv
	server   *harness.Server
}

// newTeam writes the configuration with extraSettings, and does not start the server.
func newTeam(t *testing.T, options providerOptions, extraSettings string) *team {
	p := startProvider(t, options)
	app := fmt.Sprintf(`app: {redis_url: 'memory://', jwt_issuer: %q, jwks_url: %q, jwt_algorithm_allowlist: [ES256], mcp_audience: %q, mcp_scopes: [%q], admin_audience: %s,
  allow_any_tenant: true, tenant_claim: org, user_claim: sub, groups_claim: groups}
`, p.url, p.url+"/keys", mcpAudience, mcpScope, consoleClientID)
	env := harness.NewTestEnv(t, "SENTINEL_ADMIN_TOKEN="+harness.AdminToken).
		WithGateway(harness.NewToolServer(t, "read", "send", "query"), teamPolicy, app+rolesSetting+extraSettings)
	return &team{t: t, provider: p, env: env}
}

func startTeam(t *testing.T, options providerOptions, extraSettings string) *team {
	f := newTeam(t, options, extraSettings)
	f.server = f.env.Serve()
	f.provider.registerRedirect(f.server.URL + "/")
	return f
}

// fetchAccessToken runs the authorization code flow as user.
func (f *team) fetchAccessToken(user, clientID, scope string) string {
	f.t.Helper()
	config := oauth2.Config{
		ClientID: clientID, RedirectURL: agentRedirect, Scopes: []string{scope},
		Endpoint: oauth2.Endpoint{AuthURL: f.provider.url + "/authorize", TokenURL: f.provider.url + "/oauth/token", AuthStyle: oauth2.AuthStyleInParams},
	}
	verifier := oauth2.GenerateVerifier()
	response := f.provider.authenticateUser(f.t, config.AuthCodeURL("state", oauth2.S256ChallengeOption(verifier)), user)
	token, err := config.Exchange(f.t.Context(), response.Get("code"), oauth2.VerifierOption(verifier))
	require.NoError(f.t, err)
	return token.AccessToken
}

func (f *team) fetchAgentToken(user string) string {
	return f.fetchAccessToken(user, agentClientID, mcpScope)
}

func (f *team) fetchOperatorToken(user string) string {
	return f.fetchAccessToken(user, consoleClientID, "openid")
}

// newTaintedAgent returns an agent of user that has read untrusted content.
func (f *team) newTaintedAgent(user string) *harness.Agent {
	agent := f.server.NewAgent(f.fetchAgentToken(user))
	agent.Call("read", `{}`)
	return agent
}

func sendMail(agent *harness.Agent, address string) string {
	return agent.Call("send", fmt.Sprintf(`{"to": %q}`, address))
}

// requestApproval makes a call that requires approval while no approver is online, and returns the approval's ID.
func requestApproval(t *testing.T, agent *harness.Agent, address string) string {
	t.Helper()
	result := sendMail(agent, address)
	match := regexp.MustCompile(`needs approval (\w+)`).FindStringSubmatch(result)
	if match == nil {
		t.Fatalf("result = %q, expected a request for approval", result)
	}
	return match[1]
}

func assertCallRan(t *testing.T, result string) {
	t.Helper()
	if strings.HasPrefix(result, "SENTINEL") || strings.HasPrefix(result, "HTTP") {
		t.Errorf("result = %q, expected the tool's result", result)
	}
}

// describeResolutions returns the outcome, actor, channel and comment of each ApprovalResolved event.
func (f *team) describeResolutions() string {
	var lines []string
	for _, event := range f.env.ListAuditEvents("ApprovalResolved") {
		lines = append(lines, strings.TrimSpace(strings.Join([]string{event.Field("outcome"), event.Field("by"), event.Field("channel"), event.Field("comment")}, " ")))
	}
	return strings.Join(lines, "; ")
}

func assertResponse(t *testing.T, label string, response harness.Response, expectedStatus int, expectedText string) {
	t.Helper()
	if response.Status != expectedStatus || !strings.Contains(response.Body, expectedText) {
		t.Errorf("%s: response = %d %s, expected %d with %q", label, response.Status, response.Body, expectedStatus, expectedText)
	}
}
