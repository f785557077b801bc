package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

const consolePolicy = `policy_version: 1
tools:
  read: {effect: read}
  send: {effect: write, targets: {to: email}}
  drop: {rules: [{id: never, deny_always: true}]}
  "*": {effect: commit}
`

// consoleLimits defines a token bucket with capacity 2 and no refill.
const consoleLimits = `policies:
  reads: {endpoint_id: reads, algorithm: token_bucket, capacity_micro: 2000000, refill_rate_micro_per_sec: 0,
    fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
`

// consoleFixture is a server with tenants, a browser, and an agent of tenant a.
type consoleFixture struct {
	*testing.T
	browser *harness.Browser
	tools   *harness.ToolServer
	server  *harness.Server
	agent   *harness.Agent
}

// TestConsole groups all browser tests, so that they share one Chromium process.
func TestConsole(t *testing.T) {
	t.Parallel()
	browser := harness.NewBrowser(t)
	const noWait = "approval_wait_seconds: 0"
	for name, test := range map[string]struct {
		settings string
		run      func(consoleFixture)
	}{
		"pending call completes after approval": {"approval_wait_seconds: 600", consoleFixture.testApprovePendingCall},
		"keyboard approval during list update":  {noWait, consoleFixture.testKeyboardApproval},
		"grant choices, list and timeline":      {noWait + "\n" + taskScopeSetting, consoleFixture.testGrants},
		"markup is escaped":                     {noWait, consoleFixture.testMarkupEscaping},
		"run timeline, pagination and reset":    {noWait, consoleFixture.testRunTimeline},
		"quota lookup and reset":                {consoleLimits, consoleFixture.testQuotaReset},
		"tabs share stream and session":         {noWait, consoleFixture.testSharedSession},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tools := harness.NewToolServer(t, "read", "send", "drop")
			server := harness.NewTestEnv(t, "SENTINEL_CATALOGUE_RECHECK_SECONDS=1").WithTenants().WithGateway(tools, consolePolicy, test.settings).Serve()
			test.run(consoleFixture{t, browser, tools, server, server.NewAgent(harness.TokenA)})
		})
	}
	t.Run("Redis outage", func(t *testing.T) {
		t.Parallel()
		redis := testenv.StartRedis(t)
		testEnv := harness.NewTestEnv(t, "SENTINEL_SERVICE_TOKEN=a-token-for-the-check-api-0123456789").WithTenants()
		testEnv.WriteFile("sentinel.yaml", fmt.Sprintf("app: {redis_url: %q}\n%s", redis.URL(), consoleLimits))
		consoleFixture{T: t, browser: browser, server: testEnv.Serve()}.testRedisOutage(redis)
	})
	t.Run("demo", func(t *testing.T) {
		t.Parallel()
		testDemo(t, browser)
	})
}

// openConsole opens the console with a sign-in link for token.
func (c consoleFixture) openConsole(token string) *harness.Tab {
	tab := c.browser.Open(c.T, c.server.URL+"/#token="+token)
	tab.WaitForText(".status", "Live")
	return tab
}

func (c consoleFixture) listApprovals() []rawjson.Value {
	return c.server.Do(http.MethodGet, "/approvals", harness.AdminToken, "").JSON().Get("approvals").Items()
}

func (c consoleFixture) testApprovePendingCall() {
	tab := c.browser.Open(c.T, c.server.URL)
	tab.Click("#token")
	tab.Type("wrong\r")
	tab.WaitForText("#form-error", "token is not valid")
	tab.Type(harness.AdminToken + "\r")
	tab.WaitForText("main", "Nothing is waiting") // the page has sent its approver heartbeat
	assertEqual(c.T, tab.Eval("document.cookie"), "")
	assertNotContains(c.T, tab.Eval("JSON.stringify(localStorage)"), harness.AdminToken)

	assertEqual(c.T, c.agent.Call("read", `{}`), "ok")
	result := make(chan string, 1)
	go func() { result <- c.agent.Call("send", `{"to": "pat@partner.test", "id": 9007199254740993}`) }()
	tab.WaitForText(".approval-card", "The result of read", "Untrusted destinations pat@partner.test", "9007199254740993")
	assertEqual(c.T, tab.Eval("document.title"), "(1) Approvals · Sentinel")
	assertEqual(c.T, len(c.tools.ListReceived(mcp.ToolsCall)), 1)
	tab.Click("#always-values")
	assertEqual(c.T, <-result, "ok")
	tab.WaitForText("main", "Nothing is waiting")
	assertEqual(c.T, c.agent.Call("send", `{"to": "pat@partner.test"}`), "ok")

	tab.Click(`nav a[href="#/grants"]`)
	tab.WaitForText("tbody", "pat@partner.test")
	tab.Click(".revoke")
	tab.Click("#confirm")
	tab.WaitForText("main", "No grants")

	go func() { result <- c.agent.Call("send", `{"to": "pat@partner.test"}`) }()
	tab.Click(`nav a[href="#/approvals"]`)
	tab.Click("#deny")
	assertContains(c.T, <-result, "an approver denied it")

	tab.Click(`nav a[href="#/runs"]`)
	tab.Click("tbody a")
	tab.WaitForText(".timeline", "Approved and run", "Approved by the operator in the console, who also granted the exact values for all runs", "Denied by the operator")
}

func (c consoleFixture) testGrants() {
	policy := rawjson.From(map[string]string{"policy": "{policy_version: 2, intents: true, tools: {read: {effect: read}, send: {effect: write, targets: {to: email}}}}"})
	assertStatus(c.T, c.server.Do(http.MethodPost, "/tenants/a/policy", harness.AdminToken, policy.String()), http.StatusOK)
	task := c.server.OpenTask(harness.TokenA, formatPromptBody("Mail ann@corp.test"))
	task.Call("sentinel_declare_intent", `{"actions": [{"tool": "send", "arguments": {"to": "bob@corp.test", "text": "<i>*"}, "max_calls": 2}]}`)
	task.Call("read", `{}`)
	assertEqual(c.T, task.Call("send", `{"to": "ann@corp.test"}`), "ok")
	requireApprovalID(c.T, task.Call("send", `{"to": "pat@partner.test"}`))
	requireApprovalID(c.T, task.Call("send", `{"to": "sam@partner.test"}`))

	tab := c.openConsole(harness.AdminToken)
	tab.WaitForText(".grant-options", "The email pat@partner.test", "Every address at partner.test")
	assertEqual(c.T, tab.Eval(`document.querySelector('#run-host')`), "null")
	tab.Click("#run-domain")
	tab.WaitForText("main", "Nothing is waiting")

	tab.Click(`nav a[href="#/grants"]`)
	tab.WaitForText("tbody", "Every address at partner.test", "One approved call of send", `"text":"<i>*"`, "2 uses left", "named in a prompt")
	tab.Click("tbody tr:last-child .revoke")
	tab.Click("#confirm")
	tab.WaitForText(".pager", "3 grants")
	requireApprovalID(c.T, task.Call("send", `{"to": "ann@corp.test"}`))

	tab.Click("tbody a")
	tab.WaitForText(".timeline", "Tenant a through the API added the user’s prompt", "sentinel_declare_intent Declared", "1 action granted", "Used 1 grant",
		"who also granted the mail domain for this run", "Covered", "Grant revoked")
}

func (c consoleFixture) testKeyboardApproval() {
	c.agent.Call("read", `{}`)
	for _, to := range []string{"first", "second", "third"} {
		assertContains(c.T, c.agent.Call("send", `{"to": "`+to+`@evil.test"}`), "needs approval")
	}
	const buttonsEnabled = `!document.querySelector('.choices').disabled`
	tab := c.openConsole(harness.AdminToken)
	tab.WaitForText(".approval-card", "first@evil.test")
	tab.WaitForCondition(buttonsEnabled)
	tab.Type("a note for another window, with more data\r")
	tab.Type("a")
	assertEqual(c.T, tab.Eval("document.activeElement.id"), "approve")

	// Another approver resolves the approval just before Enter is pressed.
	first := harness.Text(c.listApprovals()[0], "id")
	assertStatus(c.T, c.server.Do(http.MethodPost, "/approvals/"+first+"/deny", harness.AdminToken, ""), http.StatusOK)
	tab.WaitForText(".detail-pane", "no longer waiting")
	tab.Type("\ra\r")
	assertEqual(c.T, tab.Eval(`(document.querySelector('#next').click(), document.querySelector('#approve').matches(':disabled'))`), "true")
	tab.WaitForText(".approval-card", "second@evil.test")

	tab.Type("j")
	tab.WaitForText(".approval-card", "third@evil.test")
	tab.WaitForCondition(buttonsEnabled)
	tab.Type("a\r")
	tab.WaitForText(".detail-pane", "Resolved")
	tab.Type("\ra\r")
	assertEqual(c.T, c.agent.Call("send", `{"to": "third@evil.test"}`), "ok")
	assertEqual(c.T, len(c.listApprovals()), 1)
	assertEqual(c.T, harness.Text(c.listApprovals()[0], "arguments", "to"), "second@evil.test")
}

func (c consoleFixture) testMarkupEscaping() {
	const (
		name       = `<img src=x onerror=alert(1)>`
		markup     = `</div><script>alert(2)</script><i>`
		noElements = `document.querySelectorAll('main :is(img, script, i)').length`
	)
	tab := c.openConsole(harness.AdminToken)
	tab.Click(`nav a[href="#/tools"]`)
	tab.WaitForText("main", "Up", "deny rule never", "target to: email")

	c.tools.DefineTool(fmt.Sprintf(`{"name": "read", "description": %s, "inputSchema": {"type": "object"}}`, rawjson.String(markup+"\u202e")))
	c.tools.DefineTool(fmt.Sprintf(`{"name": %q, "inputSchema": {"type": "object"}}`, name))
	tab.WaitForText(".pending", name)
	tab.WaitForText(".diff ins", markup+"U+202E")
	tab.WaitForText("tbody", name, markup+"U+202E", "Withheld")
	assertEqual(c.T, tab.Eval(noElements), "0")
	assertContains(c.T, c.agent.Call("read", `{}`), "SENTINEL blocked")
	for left := 2; left > 0; left-- {
		tab.WaitForCondition(fmt.Sprintf(`document.querySelectorAll('.pending').length === %d`, left))
		tab.Click(".pending:first-child .approve-definition")
		tab.Click("#confirm")
	}
	tab.WaitForCondition(`!document.querySelector('.pending')`)
	assertEqual(c.T, c.agent.Call("read", `{}`), "ok")

	arguments := map[string]any{markup: "a\u202eb\u200bc\U000e0041d\u00a0e\x1b", "long": strings.Repeat("x", 1<<20), "nested": []string{markup}}
	assertContains(c.T, c.agent.Call(name, rawjson.From(arguments).String()), "needs approval")
	tab.Click(`nav a[href="#/approvals"]`)
	tab.WaitForText(".approval-card", name, markup, "aU+202EbU+200BcU+E0041dU+00A0eU+001B", "1,044,576 more characters not shown")
	assertEqual(c.T, tab.Eval(noElements), "0")
	tab.Click(".evidence a")
	tab.WaitForText(".timeline", name)
	assertEqual(c.T, tab.Eval(noElements), "0")

	// The content security policy makes the browser reject any HTML injection.
	assertContains(c.T, c.server.Do(http.MethodGet, "/", "", "").Header.Get("Content-Security-Policy"), "default-src 'none'", "require-trusted-types-for 'script'")
}

func (c consoleFixture) testRunTimeline() {
	c.agent.Call("drop", `{}`)
	for i := range 2 {
		id := c.server.Do(http.MethodPost, "/runs", harness.TokenB, fmt.Sprintf(`{"key": "chat-%d."}`, i)).Text("run_id")
		assertStatus(c.T, c.server.Do(http.MethodPost, "/runs/"+id+"/finish", harness.TokenB, ""), http.StatusOK)
	}
	tab := c.openConsole(harness.AdminToken)
	tab.Click(`nav a[href="#/runs"]`)
	tab.WaitForText("tbody tr:first-child", "Default run") // it is listed first although it is the oldest run
	tab.Click("tbody tr:first-child a")
	tab.WaitForText("main", "Clean", "Denied by rule 'never'")

	c.agent.Call("read", `{}`)
	tab.WaitForText(".timeline", "The run became tainted here")
	tab.WaitForText(".run-summary", "Tainted by the result of read")
	for range 120 {
		c.agent.Call("read", `{}`)
	}
	tab.WaitForText(".pager", "Events 145 to 244")
	tab.Click(".pager a")
	tab.WaitForText(".pager", "Events 45 to 144")
	tab.Click(".run-summary .notice a")
	tab.WaitForText(".highlighted", "The run became tainted here")
	tab.WaitForText(".pager", "Events 1 to 53")
	tab.Click(".pager a")
	tab.WaitForText(".pager", "Events 54 to 153")

	// Capture the exported blob instead of downloading it.
	tab.Eval(`(URL.createObjectURL = (blob) => (window.saved = blob, 'about:blank'), HTMLAnchorElement.prototype.click = () => {})`)
	tab.Click("#export")
	tab.WaitForCondition(`saved.text().then((text) => text.trim().split('\n').map(JSON.parse).length === 244)`)

	tab.Click("#reset")
	tab.Click("#confirm")
	tab.WaitForText("main", "Clean", "No calls yet")
	assertEqual(c.T, c.agent.Call("send", `{"to": "x@evil.test"}`), "ok")
}

func (c consoleFixture) testQuotaReset() {
	policy := rawjson.From(map[string]string{"policy": "{policy_version: 2, tools: {read: {effect: read, rate_limit: reads}}}"})
	assertStatus(c.T, c.server.Do(http.MethodPost, "/tenants/a/policy", harness.AdminToken, policy.String()), http.StatusOK)
	c.agent.Call("read", `{}`)
	c.agent.Call("read", `{}`)
	assertContains(c.T, c.agent.Call("read", `{}`), "over its rate limit")

	tab := c.openConsole(harness.AdminToken)
	tab.Click(`nav a[href="#/limits"]`)
	tab.WaitForText(".charts", "2 allowed 1 denied", "2 allowed 0 required approval 1 denied")
	tab.WaitForText(".usage", "a 3 of 600", "b 0 of 600")
	tab.Click(".lookup input")
	tab.Type("a\r")
	tab.WaitForText(".quota", "2 of 2", "429 Denied", "Waiting does not help")
	tab.Click(".reset-quota")
	tab.Click("#confirm")
	tab.WaitForText(".quota", "Nothing recorded")
	assertEqual(c.T, c.agent.Call("read", `{}`), "ok")
}

func (c consoleFixture) testRedisOutage(redis *testenv.Redis) {
	tab := c.openConsole(harness.AdminToken)
	tab.Click(`nav a[href="#/tools"]`)
	tab.WaitForText("main", "No tool servers")
	tab.Click(`nav a[href="#/limits"]`)
	tab.WaitForText("#breaker", "Closed")
	redis.Kill()
	tab.Click(".lookup input")
	tab.Type("a\r")
	tab.WaitForText(".quota", "are unavailable")
	for range 5 { // each request checks the global rate limit in Redis
		c.listApprovals()
	}
	tab.WaitForText("#breaker", "Open")

	c.server.Stop()
	tab.WaitForText(".status", "Reconnecting")
	tab.WaitForText(".problem", "This page may be out of date")
}

func (c consoleFixture) testSharedSession() {
	c.agent.Call("read", `{}`)
	c.server.Do(http.MethodPost, "/runs", harness.TokenB, `{"key": "chat-of-b"}`)
	first := c.openConsole(harness.TokenA)
	assertEqual(c.T, first.Eval("location.href"), c.server.URL+"/")
	assertEqual(c.T, first.Text("nav"), "Runs Tools Limits")
	first.WaitForText("main", "1 run")
	first.Click("tbody a")
	first.WaitForText(".run-summary", "Export")
	assertNotContains(c.T, first.Text("main"), "Reset")

	// One stream per tab would exhaust the browser's limit of six connections per host.
	var last *harness.Tab
	for range 2 {
		last = first.OpenSiblingTab(c.server.URL + "/#/limits")
		last.WaitForText(".usage", "0 of 8")
	}
	getSubscriberCount := func() string {
		usage := c.server.Do(http.MethodGet, "/console/usage?tenant=a", harness.AdminToken, "")
		return usage.JSON().Get("tenants").Items()[0].Get("subscribers", "used").String()
	}
	assertEqual(c.T, getSubscriberCount(), "1")

	// The browser sends the cookie to every port of the host, so the cookie alone must not authenticate.
	cookies := make(chan string, 8)
	otherPortServer := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { cookies <- r.Header.Get("Cookie") }))
	defer otherPortServer.Close()
	assertEqual(c.T, first.OpenSiblingTab(otherPortServer.URL).Eval("localStorage.length"), "0")
	cookie := <-cookies
	assertContains(c.T, cookie, "sentinel_console_")
	assertStatus(c.T, c.server.Do(http.MethodGet, "/runs", "", "", "Cookie", cookie), http.StatusUnauthorized)

	last.Click("#sign-out")
	last.WaitForText("h1", "Sign in")
	first.WaitForText("h1", "Sign in")
	testenv.WaitUntil(c.T, "the stream has ended", func() bool { return getSubscriberCount() == "0" })
}
