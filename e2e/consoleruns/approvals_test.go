package consoleruns_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

const approveButtonTop = `document.querySelector('#approve').getBoundingClientRect().top + scrollY`

func (f fixture) testWaitTimeout() {
	f.agent.Call("read", `{}`)
	tab := f.openConsole(f.server.URL, "approvals")
	result, _ := f.startCall("send", formatMail("pat@partner.test"))
	tab.WaitForText(".wait-status", "The agent is waiting: 0:0")
	top := tab.Eval(approveButtonTop)
	f.assertMatches(<-result, "needs approval")
	tab.WaitForText(".wait-status", "The agent is not waiting")
	f.assertEqual(tab.Eval(approveButtonTop), top)
	tab.Click("#approve")
	tab.WaitForText(".detail-pane", "Approved, but send has not run", "must retry")
	f.assertEqual(tab.Eval("document.activeElement.className"), "detail-pane")

	navigateTo(tab, "runs/"+f.getNewestRunID())
	tab.WaitForText(".timeline", "Approved, not run")
	f.assertEqual(f.agent.Call("send", formatMail("pat@partner.test")), "ok")
	tab.WaitForText(".timeline", "Approved and run")
	waitForCount(tab, ".timeline > li", 2)
}

func (f fixture) testOrderAndSelection() {
	f.agent.Call("read", `{}`)
	var ids []string
	for _, name := range []string{"first", "second", "third"} { // no approver is online, so these do not wait
		ids = append(ids, f.holdCall(f.agent, "send", formatMail(name+"@evil.test")))
	}
	tab := f.openConsole(f.server.URL, "approvals")
	tab.Click(".queue li:nth-child(3) button")
	tab.Click(".meta a")
	tab.WaitForText(".timeline", "Held, not run")
	tab.Eval("history.back()")
	tab.WaitForText(".approval-card", "third@evil.test")

	_, disconnect := f.startCall("send", formatMail("live@evil.test"))
	tab.WaitForText(".queue li:first-child", "live@evil.test", "9:5")
	f.assertMatches(tab.Text(".approval-card"), "third@evil.test")
	disconnect()
	tab.WaitForText(".queue li:last-child", "live@evil.test", "Must retry")

	// A notification's link keeps its approval across the sign-in.
	linked := f.browser.Open(f.T, f.server.URL+"/#/approvals/"+ids[1])
	linked.Click("#token")
	linked.Type(harness.AdminToken + "\r")
	linked.WaitForText(".approval-card", "second@evil.test")
	navigateTo(linked, "approvals/000000000000")
	linked.WaitForText(".detail-pane", "no longer waiting")
	waitForCount(linked, "#approve", 0)
}

// newHookCommand returns a Claude Code hook for an event of one conversation.
func (f fixture) newHookCommand(workspace, eventName, callID, tool string, input any) *exec.Cmd {
	command := f.env.Command("hook", "claude", "--config", f.env.WriteFile("hook.yaml", longWait))
	command.Stdin = strings.NewReader(rawjson.From(map[string]any{
		"session_id": "chat", "cwd": workspace, "hook_event_name": eventName, "permission_mode": "default",
		"tool_use_id": callID, "tool_name": tool, "tool_input": input, "tool_response": "text",
	}).String())
	return command
}

// startHook starts a PreToolUse hook. kill sends it SIGKILL.
func (f fixture) startHook(workspace, tool string, input any) (kill func()) {
	command := f.newHookCommand(workspace, "PreToolUse", "call-of-"+tool, tool, input)
	if err := command.Start(); err != nil {
		f.Fatal(err)
	}
	kill = func() {
		_ = command.Process.Kill() // fails if the hook has exited
		_ = command.Wait()
	}
	f.Cleanup(kill)
	return kill
}

// taintConversation reports an untrusted result, and returns the conversation's workspace.
func (f fixture) taintConversation() string {
	workspace := f.TempDir()
	for _, eventName := range []string{"PreToolUse", "PostToolUse"} {
		if output, err := f.newHookCommand(workspace, eventName, "search", "WebSearch", map[string]string{"query": "news"}).CombinedOutput(); err != nil {
			f.Fatalf("%s hook: %v: %s", eventName, err, output)
		}
	}
	return workspace
}

func (f fixture) testHook() {
	workspace := f.taintConversation()
	tab := f.openConsole(f.server.URL, "approvals")
	kill := f.startHook(workspace, "Bash", map[string]string{"command": "sentinel unconfined -- echo '<i>'\necho done"})
	tab.WaitForText(".approval-card", "Client Claude Code", workspace, "The agent is waiting")
	tab.WaitForText(".code-block", "echo '<i>' echo done")
	kill() // the wait's record expires, although the hook cannot delete it

	f.startHook(workspace, "Edit", map[string]any{"file_path": workspace + "/.git/config", "old_string": "kept\nold", "new_string": "kept\nnew", "replace_all": true})
	tab.WaitForText(".wait-status", "The agent is not waiting")
	tab.WaitForText(".queue li:first-child", "write_files")
	tab.Click(".queue li:first-child button")
	tab.WaitForText(".approval-card", ".git/config", "replace_all")
	f.assertEqual(tab.Text(".file-diff del")+"/"+tab.Text(".file-diff ins"), "old/new")
	f.assertEqual(strings.Contains(tab.Text(".approval-card"), "vouches"), false)

	navigateTo(tab, "runs?search="+url.QueryEscape(workspace))
	tab.WaitForText("tbody", "Claude Code", workspace)
	tab.Click("tbody a")
	tab.WaitForText(".run-summary", "Client Claude Code", "Workspace "+workspace)
}

func (f fixture) testGrantOptions() {
	f.agent.Call("read", `{}`)
	ruleID := f.holdCall(f.agent, "wire", formatMail("pat@partner.test"))
	tab := f.openConsole(f.server.URL, "approvals")
	tab.WaitForText(".approval-card", "review-payments")
	waitForCount(tab, ".grant-option", 0)
	f.sendAsOperator(http.MethodPost, "/approvals/"+ruleID+"/deny", "")

	// Each option of a call that is held for its recipient and a link must exempt the repeated call.
	const arguments = `{"to": "pat@partner.test", "text": "see https://evil.test/page"}`
	for index, optionCount := 0, 1; index < optionCount; index++ {
		agent := f.newUserAgent(fmt.Sprintf("user%d@corp.test", index))
		agent.Call("read", `{}`)
		navigateTo(tab, "approvals/"+f.holdCall(agent, "send", arguments))
		tab.WaitForText(".approval-card", "evil.test/page")
		if _, err := fmt.Sscan(tab.Eval(`document.querySelectorAll('.grant-option').length`), &optionCount); err != nil {
			f.Fatal(err)
		}
		tab.Click(fmt.Sprintf(".grant-option:nth-child(%d) button.small", index+1))
		tab.WaitForText("main", "Nothing is waiting")
		for range 2 { // the first call consumes the approval itself
			f.assertEqual(agent.Call("send", arguments), "ok")
		}
	}
}

func (f fixture) newReverseProxy(server *harness.Server) *httputil.ReverseProxy {
	target, err := url.Parse(server.URL)
	if err != nil {
		f.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return proxy
}

// closeOnCleanup stops proxy after the tabs that are opened later have closed.
func (f fixture) closeOnCleanup(proxy *httptest.Server) {
	f.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
}

func (f fixture) testStalledRequests() {
	f.agent.Call("read", `{}`)
	f.holdCall(f.agent, "send", formatMail("first@evil.test"))
	forwarder := f.newReverseProxy(f.server)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/grants": // stalls in the body
			fmt.Fprint(w, `{"grants": [`)
			w.(http.Flusher).Flush()
		case !strings.HasSuffix(r.URL.Path, "/approve") && r.URL.Path != "/console/limits/counters":
			forwarder.ServeHTTP(w, r)
			return
		}
		<-f.Context().Done()
	}))
	f.closeOnCleanup(proxy)
	tab := f.openConsole(proxy.URL, "approvals")
	tab.Click("#approve")
	f.holdCall(f.agent, "send", formatMail("second@evil.test"))
	tab.Click(".queue li:nth-child(2) button")
	tab.WaitForText(".approval-card", "second@evil.test")
	f.assertEqual(tab.Text(".toasts"), "") // the approve request is still in flight

	tab.Click(`nav a[href="#/limits"]`)
	tab.WaitForText("main", "Loading…", "Tool calls", "Resource limits") // no panel waits for the stalled one

	tab.Click(`nav a[href="#/grants"]`)
	tab.WaitForText(".toasts", "did not respond within 10 s", "may still take effect")
	tab.WaitForText(".problem", "This page may be out of date", "did not respond within 10 s")
}

func (f fixture) testPreviews() {
	f.agent.Call("read", `{}`)
	planID := f.holdCall(f.agent, "sentinel_declare_intent",
		`{"actions": [{"tool": "send", "arguments": {"to": "bob@corp.test", "text": "<i>*"}, "max_calls": 2}, {"tool": "send", "arguments": {"to": "ann@corp.test"}}]}`)
	editID := f.holdCall(f.agent, "edit_file", `{"path": "/srv/a.txt", "dryRun": false, "edits": [{"oldText": "a\nb\nc", "newText": "a\n<i>\nc"}]}`)
	unknownKeyID := f.holdCall(f.agent, "edit_file", `{"path": "/srv/a.txt", "edits": [{"oldText": "a", "newText": "b", "run": "hidden"}]}`)

	tab := f.openConsole(f.server.URL, "approvals")
	navigateTo(tab, "approvals/"+editID)
	tab.WaitForText(".approval-card", "/srv/a.txt a b <i> c", "dryRun")
	f.assertEqual(tab.Text(".file-diff del")+"/"+tab.Text(".file-diff ins"), "b/<i>")
	navigateTo(tab, "approvals/"+unknownKeyID)
	tab.WaitForText(".arguments", "hidden")

	navigateTo(tab, "approvals/"+planID)
	tab.WaitForText(".plan", "send Up to 2 calls to bob@corp.test text <i>*", "send Once to ann@corp.test")
	waitForCount(tab, "main i", 0)
	tab.Click("#approve")
	tab.WaitForText(".detail-pane", "Resolved", "must retry")
}

func (f fixture) testReplicasBehindTLS() {
	replicas := f.env.WithDatabase(testenv.CreateDatabase(f.T)).ServeReplicas(2)
	f = f.withServer(replicas[0])
	forwarders := []http.Handler{f.newReverseProxy(replicas[0]), f.newReverseProxy(replicas[1])}
	var requestCount atomic.Uint64
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("X-Forwarded-Proto", "https")
		index := requestCount.Add(1) % 2
		if strings.HasPrefix(r.URL.Path, "/approvals") {
			index = 1 // not the replica on which the call waits
		}
		forwarders[index].ServeHTTP(w, r)
	}))
	f.closeOnCleanup(proxy)
	tab := f.browser.Open(f.T, proxy.URL+"/#token="+harness.AdminToken)
	tab.WaitForText("main", "Nothing is waiting")

	f.agent = f.newUserAgent("ann@corp.test")
	f.agent.Call("read", `{}`)
	result, _ := f.startCall("send", formatMail("pat@partner.test"))
	tab.WaitForText(".wait-status", "The agent is waiting")
	tab.Click("#always-values")
	f.assertMatches(<-result, `"ok"`)
	tab.WaitForText("main", "Nothing is waiting")
	f.assertEqual(strings.Contains(tab.Text("body"), "must retry"), false)

	navigateTo(tab, "users?search=ANN")
	tab.WaitForText("tbody", "ann@corp.test", "1 active run 1 tainted", "1 grant")
	navigateTo(tab, "grants?scope=always&search=partner&user=ann@corp.test")
	tab.WaitForText("tbody", "pat@partner.test")
	navigateTo(tab, "runs?search=Ann&taint=tainted&status=running&tenant=acme")
	tab.WaitForText("tbody", "Default run")
	navigateTo(tab, "runs/"+f.getNewestRunID()[:8])
	tab.WaitForText(".timeline", "Approved and run")
	waitForCount(tab, ".timeline > li", 2)
}
