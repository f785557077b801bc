package roles_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

// signInWithBrowser opens the console at fragment, and signs in as user at the provider.
func (f *team) signInWithBrowser(browser *harness.Browser, user, fragment string) *harness.Tab {
	f.t.Helper()
	tab := browser.Open(f.t, f.server.URL+"/"+fragment)
	tab.Click("#provider")
	tab.Click("a#" + user)
	tab.WaitForText(".identity", user)
	return tab
}

// sendFromPage sends a request with the session of tab, and returns the response's status.
func sendFromPage(tab *harness.Tab, method, path string) string {
	return tab.Eval(fmt.Sprintf(`fetch(%q, {method: %q, headers: {'X-Sentinel-Proof': JSON.parse(localStorage['sentinel.session']).proof}}).then((r) => r.status)`, path, method))
}

func TestConsoleRoles(t *testing.T) {
	t.Parallel()
	browser := harness.NewBrowser(t)
	for name, test := range map[string]func(*testing.T, *harness.Browser){
		"approver": testApproverConsole, "requester": testRequesterConsole, "auditor": testAuditorConsole,
	} {
		t.Run(name, func(t *testing.T) { test(t, browser) })
	}
}

func testApproverConsole(t *testing.T, browser *harness.Browser) {
	f := startTeam(t, providerOptions{}, "approval_wait_seconds: 0")
	dana, sam := f.newTaintedAgent("dana"), f.server.NewAgent(f.fetchAgentToken("sam"))
	assert.Equal(t, "dana has the tool query", slices.Contains(dana.ListTools(), "query"), true)
	assert.Equal(t, "sam has the tool query", slices.Contains(sam.ListTools(), "query"), false)
	assertCallRan(t, sendMail(sam, "first@example.org")) // dana's read has not tainted sam's run
	requestApproval(t, dana, "first@example.org")
	linkedID := requestApproval(t, dana, "second@example.org")
	ownID := requestApproval(t, f.newTaintedAgent("apollo"), "own@example.org")

	tab := f.signInWithBrowser(browser, "apollo", "#/approvals/"+linkedID)
	assert.Equal(t, "URL after sign-in", tab.Eval("location.href"), f.server.URL+"/#/approvals/"+linkedID)
	assert.Equal(t, "identity", tab.Text(".identity"), "apollo Approver")
	assert.Equal(t, "link to Tools", strings.Contains(tab.Text("nav"), "Tools"), false)
	tab.WaitForText(".approval-card", "second@example.org")
	tab.Click("#comment")
	tab.Type("asked dana <b>")
	tab.Click("#approve")
	tab.WaitForText(".detail-pane", "Resolved")
	assertCallRan(t, sendMail(dana, "second@example.org"))
	assert.Equal(t, "resolutions", f.describeResolutions(), "approved oidc:apollo console asked dana <b>")

	tab.Click(fmt.Sprintf(`[data-id="%s"]`, ownID))
	tab.WaitForText(".approval-card", "another approver must approve it")
	assert.Equal(t, "approve button on the approver's own call", tab.Text("#approve"), "")
	assert.Equal(t, "status of approving the approver's own call", sendFromPage(tab, "POST", "approvals/"+ownID+"/approve"), "403")

	tab.Click("#sign-out")
	tab.WaitForText("h1", "Sign in")
}

func testRequesterConsole(t *testing.T, browser *harness.Browser) {
	f := startTeam(t, providerOptions{usesUserInfo: true}, "approvers: [requester]\napproval_wait_seconds: 600")
	dana, sam := f.newTaintedAgent("dana"), f.newTaintedAgent("sam")
	ownID, otherID := requestApproval(t, dana, "first@example.org"), requestApproval(t, sam, "private@example.org")
	assertResponse(t, "agent's token", f.server.Do("POST", "/approvals/"+ownID+"/approve", f.fetchAgentToken("dana"), ""), 403, "")
	assertResponse(t, "admin token", f.server.Do("POST", "/approvals/"+ownID+"/approve", harness.AdminToken, ""), 403, "only the requester")

	tab := f.signInWithBrowser(browser, "dana", "")
	tab.WaitForText(".approval-card", "first@example.org")
	assert.Equal(t, "another user's call is displayed", strings.Contains(tab.Text("body"), "private@"), false)
	assert.Equal(t, "status of resolving another user's call", sendFromPage(tab, "POST", "approvals/"+otherID+"/approve"), "404")
	assert.Equal(t, "status of listing events", sendFromPage(tab, "GET", "events"), "403")
	tab.Click("#deny")
	tab.WaitForText(".detail-pane", "Nothing is waiting")

	// Only the calls of the user who is online wait.
	requestApproval(t, sam, "second@example.org")
	result := make(chan string, 1)
	go func() { result <- sendMail(dana, "second@example.org") }()
	tab.WaitForText(".queue", "second@example.org")
	tab.Click(".queue button")
	tab.Click("#always-values")
	assertCallRan(t, <-result)
	assert.Equal(t, "resolutions", f.describeResolutions(), "denied oidc:dana console; approved oidc:dana console")
	assertCallRan(t, sendMail(dana, "second@example.org"))
	requestApproval(t, sam, "second@example.org")

	tab.Click(`nav a[href="#/grants"]`)
	tab.WaitForText("main", "second@example.org")
	tab.Click(".revoke")
	tab.Click("#confirm")
	tab.WaitForText("main", "No grants")
}

func testAuditorConsole(t *testing.T, browser *harness.Browser) {
	f := startTeam(t, providerOptions{}, "approval_wait_seconds: 0")
	dana := f.newTaintedAgent("dana")
	granted := f.server.Do("POST", "/approvals/"+requestApproval(t, dana, "first@example.org")+"/approve", harness.AdminToken, `{"scope": "always"}`)
	pendingID, runID := requestApproval(t, dana, "private@example.org"), granted.Text("run_id")

	tab := f.signInWithBrowser(browser, "audrey", "#/runs/"+runID)
	tab.WaitForText("main", "Export", "send")
	assert.Equal(t, "reset button", tab.Text("#reset"), "")
	assert.Equal(t, "a pending call's argument is displayed", strings.Contains(tab.Text("body"), "private@"), false)
	tab.Click(`nav a[href="#/approvals"]`)
	tab.WaitForText("main", "Nothing is waiting") // the auditor is also a user, who has no pending call
	tab.Click(`nav a[href="#/grants"]`)
	tab.WaitForText("main", "first@example.org")
	assert.Equal(t, "revoke button", tab.Text(".revoke"), "")
	assert.Equal(t, "status of denying a call", sendFromPage(tab, "POST", "approvals/"+pendingID+"/deny"), "404")
	assert.Equal(t, "status of resetting a run", sendFromPage(tab, "POST", "runs/"+runID+"/reset"), "403")
}
