package consoleruns_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
)

func (f fixture) testRunSearch() {
	// GET /runs retains 10 runs, and a page of the console has 50.
	var ids []string
	for i := range 60 {
		task := f.server.OpenTask(harness.TokenB, fmt.Sprintf(`{"key": "chat-%d_%%"}`, i))
		task.Finish(harness.TokenB)
		ids = append(ids, task.ID)
	}
	tab := f.openConsole(f.server.URL, "runs")
	tab.Click("#next-page")
	tab.WaitForText(".pager", "10 runs on this page")
	tab.Click(".filters input")
	tab.Type("CHAT-1_%") // _ and % are not wildcards
	tab.WaitForText(".pager", "1 run")
	tab.WaitForText("tbody", ids[1][:8])
	for _, link := range []string{".back", `nav a[href="#/runs"]`} {
		tab.Click("tbody a")
		tab.WaitForText(".run-summary", "chat-1_%")
		tab.Click(link)
		tab.WaitForText(".pager", "1 run")
	}
	tab.Click("#clear-filters")
	tab.WaitForText(".pager", "50 runs")

	navigateTo(tab, "runs/"+strings.ToUpper(ids[0][:8]))
	tab.WaitForText(".run-summary", "chat-0_%")
	idsByDigit := map[string][]string{}
	for _, id := range ids {
		idsByDigit[id[:1]] = append(idsByDigit[id[:1]], id[:8])
	}
	for digit, matches := range idsByDigit {
		if len(matches) > 1 { // 60 ids share 16 digits
			navigateTo(tab, "runs/"+digit)
			tab.WaitForText("main", append(matches, fmt.Sprintf("%d runs have an id", len(matches)))...)
			break
		}
	}
	navigateTo(tab, "runs/unknown")
	tab.WaitForText("main", "No such run")

	for _, query := range []string{"", "id_prefix=" + ids[0][:8], "search=chat", "tenant=b"} {
		response := f.server.Do(http.MethodGet, "/console/runs?"+query, harness.TokenA, "")
		f.assertEqual(response.JSON().Get("runs").String(), "[]")
	}
	for _, query := range []string{"id_prefix=x", "status=x", "taint=x", "cursor=1", "cursor=1-2x", "search=" + strings.Repeat("x", 3000)} {
		f.assertEqual(f.server.Do(http.MethodGet, "/console/runs?"+query, harness.AdminToken, "").Status, http.StatusUnprocessableEntity)
	}
}

func (f fixture) testTimelineStates() {
	f.agent.Call("read", `{}`)
	runID := f.getNewestRunID()
	tab := f.openConsole(f.server.URL, "runs/"+runID)
	tab.WaitForText(".run-summary", "The default run")
	tab.WaitForText(".taints", "Allowed before its result tainted the run")
	const newestRow = ".timeline > li:first-child"

	arrived, release := f.tools.BlockTool("slow")
	defer close(release)
	_, disconnect := f.startCall("slow", `{}`)
	<-arrived
	disconnect()
	tab.WaitForText(newestRow, "slow Cancelled")

	_, disconnect = f.startCall("send", formatMail("gone@evil.test"))
	tab.WaitForText(newestRow, "send Held")
	disconnect()
	tab.WaitForText(newestRow, "send Cancelled", "Its client cancelled it")

	f.waitForWaitingCalls(0)
	approved, _ := f.startCall("send", formatMail("pat@partner.test"))
	f.waitForWaitingCalls(1)
	covered, _ := f.startCall("send", formatMail("sam@partner.test"))
	f.waitForWaitingCalls(2)
	approvalID := harness.Text(f.sendAsOperator(http.MethodGet, "/approvals", "").Get("approvals").Items()[1], "id")
	response := f.sendAsOperator(http.MethodPost, "/approvals/"+approvalID+"/approve", `{"scope": "run", "width": "domain"}`)
	f.assertEqual(response.Get("agent_waiting").String(), "true")
	f.assertMatches(<-approved+<-covered, `(?s)"ok".*"ok"`)
	tab.WaitForText(".timeline", "Approved and run", "Covered by a new grant")
	waitForCount(tab, ".timeline > li", 5)
	f.assertEqual(strings.Contains(tab.Text(".timeline"), "Held"), false)

	f.sendAsOperator(http.MethodPost, "/runs/"+runID+"/reset", "")
	tab.WaitForText(".run-summary", "Status Reset")
	navigateTo(tab, "runs?status=reset")
	tab.WaitForText("tbody", runID[:8], "Reset")
}

// TestCallsAcrossPages checks that each call is on exactly one page, with all of its events.
func TestCallsAcrossPages(t *testing.T) {
	t.Parallel()
	for _, database := range []string{"sqlite", "postgres"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, nil, noWait)
			if database == "postgres" {
				f.env.WithDatabase(testenv.CreateDatabase(t))
			}
			f.withServer(f.env.Serve()).testCallsAcrossPages()
		})
	}
}

func (f fixture) testCallsAcrossPages() {
	const readCount = 110
	f.agent.Call("read", `{}`)
	approvalID := f.holdCall(f.agent, "send", formatMail("pat@partner.test"))
	for i := range readCount {
		f.agent.Call("read", `{}`)
		switch i {
		case 50:
			f.holdCall(f.agent, "send", formatMail("pat@partner.test"))
		case 100: // its one event shifts the page boundaries into the calls
			f.sendAsOperator(http.MethodPost, "/approvals/"+approvalID+"/approve", "")
		}
	}
	f.assertEqual(f.agent.Call("send", formatMail("pat@partner.test")), "ok")

	path, rowCounts := "/console/runs/"+f.getNewestRunID()+"?before=", map[string]int{}
	for before := "0"; before != "null"; {
		page := f.sendAsOperator(http.MethodGet, path+before, "")
		for _, call := range page.Get("calls").Items() {
			events := call.Get("events").Items()
			last := events[len(events)-1].Get("span", "payload")
			rowCounts[fmt.Sprintf("%s %s %d", harness.Text(last, "tool_name"), harness.Text(last, "event_type"), len(events))]++
		}
		before = page.Get("older").String()
	}
	f.assertEqual(fmt.Sprint(rowCounts), fmt.Sprint(map[string]int{"read ToolExecuted 2": readCount + 1, "send ToolExecuted 7": 1}))
}
