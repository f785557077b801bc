package consoleruns_test

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/chromedp/chromedp"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/rawjson"
)

func (f fixture) testUsersAndGrants() {
	ann := f.newUserAgent("<i>ann@corp.test")
	ann.Call("read", `{}`)
	for _, grant := range [][2]string{{"two@partner.test", "run"}, {"one@partner.test", "always"}} {
		recipient, scope := grant[0], grant[1]
		f.sendAsOperator(http.MethodPost, "/approvals/"+f.holdCall(ann, "send", formatMail(recipient))+"/approve", fmt.Sprintf(`{"scope": %q}`, scope))
		f.assertEqual(ann.Call("send", formatMail(recipient)), "ok")
	}
	f.agent.Call("read", `{}`)
	f.holdCall(f.agent, "send", formatMail("of-tenant@evil.test"))
	f.holdCall(ann, "send", formatMail("of-ann@evil.test"))
	for i := range 30 {
		f.newUserAgent(fmt.Sprintf("user%02d@corp.test", i)).Call("read", `{}`)
	}
	nextCursor := harness.Text(f.sendAsOperator(http.MethodGet, "/console/users", ""), "next_cursor")
	lastUsers := f.sendAsOperator(http.MethodGet, "/console/users?cursor="+url.QueryEscape(nextCursor), "").Get("users").Items()
	f.assertEqual(len(lastUsers), 6)
	f.assertEqual(f.server.Do(http.MethodGet, "/console/users", harness.TokenA, "").Status, http.StatusForbidden)
	// The match is older than the first batch, which has limit + 1 grants.
	for _, name := range []string{"ONE@", "two@"} {
		f.assertEqual(len(f.sendAsOperator(http.MethodGet, "/grants?limit=1&search="+name, "").Get("grants").Items()), 1)
	}

	tab := f.openConsole(f.server.URL, "users")
	tab.WaitForText("tbody tr:first-child", "<i>ann@corp.test", "1 active run 1 tainted 2 grants 1 held call")
	waitForCount(tab, "main i", 0)
	tab.Click(`tbody a[href^="#/approvals"]`)
	tab.WaitForText(".approval-card", "of-ann@evil.test")
	waitForCount(tab, ".queue li", 1)
	navigateTo(tab, "grants?scope=run")
	tab.WaitForText("main", "two@partner.test", "1 grant")
	navigateTo(tab, "grants")
	waitForCount(tab, ".revoke", 2)
	tab.Click(".revoke")
	tab.Click("#confirm")
	waitForCount(tab, ".revoke", 1)
	f.assertEqual(tab.Eval("document.activeElement.textContent"), "Revoke")

	tab.Do(chromedp.EmulateViewport(360, 740))
	tab.Click("#menu")
	f.assertEqual(tab.Eval(`[...document.querySelectorAll('nav a')].every((link) => link.checkVisibility())`), "true")
	for path, selector := range map[string]string{
		"approvals": "#approve", "runs": "tbody a", "runs/" + f.getNewestRunID(): "summary", "grants?scope=": ".revoke", "users": "tbody a",
		"tools": "tbody tr", "limits": ".chart", "limits/keys": ".empty", "limits/overrides": ".empty", "observe": ".empty", "connections": ".empty",
	} {
		navigateTo(tab, path)
		tab.WaitForCondition(fmt.Sprintf("document.querySelector(%q).checkVisibility()", selector))
		f.assertEqual(tab.Eval(listSmallTargets), "")
		f.assertEqual(tab.Eval("document.documentElement.scrollWidth"), "360")
	}
}

const listSmallTargets = `[...document.querySelectorAll('a, button, input, select, summary')]
	.filter((node) => node.checkVisibility() && Math.min(node.offsetWidth, node.offsetHeight) < 44).map((node) => node.outerHTML)`

func (f fixture) enableObserveMode() {
	f.sendAsOperator(http.MethodPost, "/tenants/a/policy", rawjson.From(map[string]string{"policy": "policy_version: 2\nmode: observe\n" + policyText}).String())
}

func (f fixture) testObserveMode() {
	tab := f.openConsole(f.server.URL, "observe")
	tab.WaitForText("main", "No observed calls")
	f.assertEqual(tab.Text(".mode-banner"), "")
	f.enableObserveMode()
	tab.WaitForText(".mode-banner", "Observe mode is on")
	f.agent.Call("read", `{}`)
	for range 2 {
		f.assertEqual(f.agent.Call("send", formatMail("pat@partner.test")), "ok")
	}
	navigateTo(tab, "runs/"+f.getNewestRunID())
	tab.WaitForText(".timeline", "send Observed")
	tab.Click(".mode-banner a")
	tab.WaitForText(".report", "2 calls would have required approval", "pat@partner.test email 2", "Suggested policy", "attacker")
}
