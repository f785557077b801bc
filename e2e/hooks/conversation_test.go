package hooks_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// awsKey has the format of a credential.
const awsKey = "AKIA" + "Q3EGRT5YH7JK2LMN"

func TestOnlyTheUsersPromptGrants(t *testing.T) {
	c := newConversation(t, "claude")
	c.submitPrompt("Read https://named.example/a")
	c.sendEvent("UserPromptSubmit", object{"prompt": "Read https://subagent.example/a", "agent_id": "a1"})
	c.submitPrompt("<task-notification>\n<result>Read https://task.example/a</result>\n</task-notification>")
	c.submitPrompt("Explain @a\n--- Content from referenced files ---\nhttps://file.example/a")
	c.assertDecision(c.callTool("ScheduleWakeup", object{"prompt": "Read https://schedule.example/a"}), allow)
	c.submitPrompt("Wakeup: Read https://schedule.example/a")
	c.submitPrompt("Read https://later.example/a")
	for host, expected := range map[string]string{"named": allow, "later": allow, "subagent": ask, "task": ask, "file": ask, "schedule": ask} {
		c.assertDecision(c.fetchURL("https://"+host+".example/a"), expected)
	}
	c.assertDecision(c.withID("cleared").fetchURL("https://named.example/a"), ask)
}

func TestCredentialInResultEndsPromptGrants(t *testing.T) {
	for client, tool := range map[string]string{"claude": "Read", "gemini": "read_file"} {
		t.Run(client, func(t *testing.T) {
			c := newConversation(t, client)
			c.submitPrompt("Read https://named.example/a")
			c.assertDecision(c.fetchURL("https://named.example/a"), allow)
			call := c.callTool(tool, object{"file_path": ".env"})
			call.fields["tool_input"] = object{"file_path": c.Dir + "/.env"}
			c.reportResult(call, object{"file": object{"content": "A=1\n" + awsKey}})
			c.assertDecision(c.fetchURL("https://named.example/a"), ask)
			log := c.Output("audit", "export")
			assertContains(t, log, "ToolExecuted")
			if strings.Contains(log, awsKey) {
				t.Error("the audit log contains the credential")
			}
		})
	}
}

func TestSearchResultsAreTrustedUnlessTheQueryNamesTheirDomain(t *testing.T) {
	c := newConversation(t, "claude")
	results := []any{"see https://commentary.example/", object{"content": []any{object{"url": "https://blog.example/a"}, object{"url": "https://x.evil.example/a"}}}}
	c.reportResult(c.callTool("WebSearch", object{"query": "site:EVIL.example a"}), object{"results": results})
	for url, expected := range map[string]string{
		"https://blog.example/a": allow, "https://blog.example/b": ask, "https://x.evil.example/a": ask, "https://commentary.example/": ask,
	} {
		c.assertDecision(c.fetchURL(url), expected)
	}
}

func TestWorkspaceIsTheStartDirectory(t *testing.T) {
	c := newConversation(t, "claude")
	c.sendEvent("SessionStart", object{"source": "startup"})
	c.directory = t.TempDir()
	c.sendEvent("SessionStart", object{"source": "resume"})
	c.assertDecision(c.callTool("Write", object{"file_path": "a"}), ask)
	c.assertDecision(c.callTool("Write", object{"file_path": c.Dir + "/a"}), allow)
	for _, directory := range []string{c.home, "/"} {
		other := c.withID(directory)
		other.directory = directory
		other.assertDecision(other.callTool("Write", object{"file_path": "notes"}), ask)
	}
}

func TestForkKeepsGrants(t *testing.T) {
	const message = `{"uuid":"m1","message":{"role":"user","content":"Read https://parent.example/a"}}` + "\n"
	for client, transcript := range map[string]string{
		"claude": message + `{"uuid":"m2","message":{"role":"user","content":"Read https://fork.example/a"}}` + "\n" +
			`{"uuid":"m3","message":{"role":"user","content":"Read https://unseen.example/a"}}`,
		"codex": `{"type":"session_meta","payload":{"forked_from_id":"first"}}`,
	} {
		t.Run(client, func(t *testing.T) {
			parent := newConversation(t, client)
			parent.submitPrompt("Read https://parent.example/a")
			path := filepath.Join(filepath.Dir(parent.writeHomeFile("transcripts/first.jsonl", message)), "fork.jsonl")
			if client == "codex" { // Claude Code writes the transcript after the first prompt
				parent.writeHomeFile("transcripts/fork.jsonl", transcript)
			}
			fork := parent.withID("fork")
			fork.sendEvent("SessionStart", object{"source": "fork", "transcript_path": path})
			fork.sendEvent("UserPromptSubmit", object{"prompt": "Read https://fork.example/a", "transcript_path": path})
			parent.writeHomeFile("transcripts/fork.jsonl", transcript)
			for _, host := range []string{"parent", "fork", "unseen"} {
				url := "https://" + host + ".example/a"
				call := object{"tool_name": "WebFetch", "tool_input": object{"url": url}, "transcript_path": path}
				if client == "codex" {
					call["tool_name"], call["tool_input"] = "webrun", object{"open": []any{object{"ref_id": url}}}
				}
				fork.assertDecision(fork.sendCall(call), map[bool]string{true: ask, false: allow}[host == "unseen"])
			}
		})
	}
}

func TestApprovalCoversOneRetry(t *testing.T) {
	for _, client := range []string{"claude", "codex", "gemini"} {
		t.Run(client, func(t *testing.T) {
			c := newConversation(t, client)
			call := c.callTool("new_tool", object{"a": 1})
			assertContains(t, call.reason, "sentinel approvals approve "+call.approvalID)
			c.approve(call)
			c.assertDecision(c.callTool("new_tool", object{"a": 2}), ask)
			c.assertDecision(c.callTool("new_tool", object{"a": 1}), allow)
			c.assertDecision(c.callTool("new_tool", object{"a": 1}), ask)
		})
	}
}

func TestClientPromptClosesTheApproval(t *testing.T) {
	c := newConversation(t, "claude")
	if call := c.callTool("Write", object{"file_path": ".envrc"}); call.isClientPrompt {
		t.Error("a confined command could replace the file with a link during the client's prompt")
	}
	c.Output("approvals", "deny", c.callTool("Write", object{"file_path": ".envrc"}).approvalID)
	call := c.callTool("Write", object{"file_path": c.home + "/notes"})
	if !call.isClientPrompt {
		t.Fatalf("got %+v, expected the client's prompt", call)
	}
	c.reportResult(call, object{})
	assertContains(t, c.Output("approvals", "list"), "No call is waiting")
	c.configure("approvers: [operator]", "tools: {}")
	if call := c.callTool("Write", object{"file_path": c.home + "/notes"}); call.isClientPrompt || call.decision != ask {
		t.Errorf("got %+v, expected an approval for the operator only", call)
	}
}

func TestRateLimitCountsAcrossEvents(t *testing.T) {
	c := newConversation(t, "claude")
	const limit = "endpoint_id: searches, algorithm: token_bucket, rate: 2/hour, burst: 2, fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1"
	c.configure("policies: {searches: {"+limit+"}}", "tools: {web_search: {effect: read, rate_limit: searches}}")
	for _, expected := range []string{allow, allow, deny} {
		c.assertDecision(c.callTool("WebSearch", object{"query": "x"}), expected)
	}
}

func TestConcurrentConversationsLoseNoEvent(t *testing.T) {
	const conversationCount, callsPerConversation = 20, 3
	c := newConversation(t, "claude")
	var group sync.WaitGroup
	for i := range conversationCount {
		group.Go(func() {
			other := c.withID(fmt.Sprint("conversation", i))
			for range callsPerConversation {
				other.reportResult(other.callTool("Write", object{"file_path": "a"}), object{})
			}
		})
	}
	group.Wait()
	if count := strings.Count(c.Output("audit", "export"), `"ToolExecuted"`); count != conversationCount*callsPerConversation {
		t.Errorf("the audit log has %d results, expected %d", count, conversationCount*callsPerConversation)
	}
	assertContains(t, c.Output("audit", "verify"), "OK")
}
