// Package consoleruns_test tests the console's pages for approvals, runs, grants, users and observe mode,
// with the real binary and headless Chromium.
package consoleruns_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	jwtSecret = "5f1c0b7e9a2d4c68b3e7f0a1d9c2468e"
	audience  = "https://tools.corp.example/mcp"

	userSettings = "app: {redis_url: 'memory://', mcp_audience: '" + audience + "', jwt_algorithm_allowlist: [HS256], tenant_claim: org, user_claim: email, allow_any_tenant: true}\n"

	noWait   = "approval_wait_seconds: 0\n"
	longWait = "approval_wait_seconds: 600\n"

	policyText = `intents: true
tools:
  read: {effect: read}
  slow: {effect: read}
  send: {effect: write, targets: {to: email}}
  edit_file: {effect: write, targets: {path: path}, links: ignore}
  wire: {effect: write, targets: {to: email}, rules: [{id: review-payments, ask_always: true}]}
`
)

// fixture is a gateway with the tenants a and b, and an agent of tenant a.
type fixture struct {
	*testing.T
	browser *harness.Browser
	env     *harness.TestEnv
	tools   *harness.ToolServer
	server  *harness.Server
	agent   *harness.Agent
}

// newFixture configures a gateway with settings, but does not start it.
func newFixture(t *testing.T, browser *harness.Browser, settings string) fixture {
	tools := harness.NewToolServer(t, "read", "slow", "send", "edit_file", "wire")
	env := harness.NewTestEnv(t, "SENTINEL_JWT_SECRET="+jwtSecret, "SENTINEL_RATE_LIMIT_PER_MINUTE=0", "SENTINEL_MAX_RETAINED_RUNS=10")
	return fixture{T: t, browser: browser, tools: tools, env: env.WithTenants().WithGateway(tools, policyText, userSettings+settings)}
}

func (f fixture) withServer(server *harness.Server) fixture {
	f.server, f.agent = server, server.NewAgent(harness.TokenA)
	return f
}

// TestConsole groups the browser tests, so that they share one Chromium process.
func TestConsole(t *testing.T) {
	t.Parallel()
	browser := harness.NewBrowser(t)
	for name, test := range map[string]struct {
		settings string
		run      func(fixture)
	}{
		"wait timeout":        {"approval_wait_seconds: 5", fixture.testWaitTimeout},
		"order and selection": {longWait, fixture.testOrderAndSelection},
		"hook":                {longWait, fixture.testHook},
		"grant options":       {noWait, fixture.testGrantOptions},
		"stalled requests":    {noWait, fixture.testStalledRequests},
		"previews":            {noWait, fixture.testPreviews},
		"run search":          {noWait, fixture.testRunSearch},
		"timeline states":     {longWait, fixture.testTimelineStates},
		"users and grants":    {noWait, fixture.testUsersAndGrants},
		"observe mode":        {noWait, fixture.testObserveMode},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, browser, test.settings)
			test.run(f.withServer(f.env.Serve()))
		})
	}
	t.Run("replicas behind TLS", func(t *testing.T) {
		t.Parallel()
		newFixture(t, browser, longWait).testReplicasBehindTLS()
	})
}

// openConsole signs in as the operator at baseURL, and navigates to #/path.
func (f fixture) openConsole(baseURL, path string) *harness.Tab {
	tab := f.browser.Open(f.T, baseURL+"/#token="+harness.AdminToken)
	tab.WaitForText(".detail-pane", "e") // any text shows that the first poll, which is a heartbeat, has completed
	if path != "approvals" {
		navigateTo(tab, path)
	}
	return tab
}

func navigateTo(tab *harness.Tab, path string) {
	tab.Eval(fmt.Sprintf("(history.pushState(null, '', %q), dispatchEvent(new Event('hashchange')))", "#/"+path))
}

func waitForCount(tab *harness.Tab, selector string, expected int) {
	tab.WaitForCondition(fmt.Sprintf("document.querySelectorAll(%q).length === %d", selector, expected))
}

// sendAsOperator sends a request that must succeed.
func (f fixture) sendAsOperator(method, path, body string) rawjson.Value {
	f.Helper()
	response := f.server.Do(method, path, harness.AdminToken, body)
	if response.Status != http.StatusOK {
		f.Fatalf("%s %s: got status %d and body %s, expected status 200", method, path, response.Status, response.Body)
	}
	return response.JSON()
}

var approvalPattern = regexp.MustCompile(`needs approval (\w+)`)

// holdCall makes a call that must require approval without waiting, and returns the approval's id.
func (f fixture) holdCall(agent *harness.Agent, tool, arguments string) string {
	f.Helper()
	result := agent.Call(tool, arguments)
	match := approvalPattern.FindStringSubmatch(result)
	if match == nil {
		f.Fatalf("%s %s: got %q, expected an approval id", tool, arguments, result)
	}
	return match[1]
}

// startCall makes a call in a goroutine. disconnect closes its connection.
func (f fixture) startCall(tool, arguments string) (result <-chan string, disconnect func()) {
	ctx, cancel := context.WithCancel(f.Context())
	request := f.agent.Request(mcp.ToolsCall, fmt.Sprintf(`{"name": %q, "arguments": %s}`, tool, arguments)).WithContext(ctx)
	body := make(chan string, 1)
	go func() { body <- harness.Send(request).Body }()
	return body, cancel
}

func (f fixture) waitForWaitingCalls(expected int) {
	f.Helper()
	testenv.WaitUntil(f.T, fmt.Sprintf("wait_ms has %d members", expected), func() bool {
		return len(f.sendAsOperator(http.MethodGet, "/approvals", "").Get("wait_ms").Members()) == expected
	})
}

func (f fixture) newUserAgent(user string) *harness.Agent {
	claims := jwt.MapClaims{"aud": audience, "exp": time.Now().Add(time.Hour).Unix(), "org": "acme", "email": user}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(jwtSecret))
	if err != nil {
		f.Fatal(err)
	}
	return f.server.NewAgent(token)
}

func (f fixture) getNewestRunID() string {
	return harness.Text(f.sendAsOperator(http.MethodGet, "/console/runs", "").Get("runs").Items()[0], "run_id")
}

func (f fixture) assertEqual(actual, expected any) {
	f.Helper()
	if actual != expected {
		f.Errorf("got %v, expected %v", actual, expected)
	}
}

func (f fixture) assertMatches(text, pattern string) {
	f.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		f.Errorf("got %q, expected a match of %q", text, pattern)
	}
}

func formatMail(recipient string) string { return fmt.Sprintf(`{"to": %q}`, recipient) }
