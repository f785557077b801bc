//go:build drill

package soak_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/policy"
)

// useGrants makes calls that a declared intent covers, and calls function tools, of which the last is never reported.
func (c *simulatedClient) useGrants() error {
	const callCount = 5
	c.token = c.newTenantToken(mcpAudience) // a static tenant's task would inherit the taint of its default run
	task, err := c.openTaskAndCall(0)
	if err != nil {
		return err
	}
	tool, arguments := pickRandom(c, httpServers...)+"erase", fmt.Sprintf(`{"id":"record-%d"}`, c.soak.serial.Add(1))
	declaration := fmt.Sprintf(`{"actions":[{"tool":%q,"arguments":%s,"max_calls":%d}]}`, tool, arguments, callCount)
	if got := task.Call(policy.IntentTool, declaration); got != "Declared actions recorded: 1." {
		return fmt.Errorf("%s: got %.300s, expected one recorded action", policy.IntentTool, got)
	}
	if err := c.callServers(task.Agent, len(httpServers), httpServers); err != nil {
		return err
	}
	for i := range callCount {
		c.soak.calls.Add(2)
		if got := task.Call(tool, arguments); got != "ok" {
			return fmt.Errorf("%s: got %.300s, expected ok", tool, got)
		}
		decision := c.Do(http.MethodPost, "/v1/authorize", c.token, fmt.Sprintf(`{"run_id":%q,"tool":"function","arguments":%s}`, task.ID, arguments))
		if decision.Text("decision") != "ALLOW" {
			return fmt.Errorf("/v1/authorize: got %.300s, expected ALLOW", decision.Body)
		}
		if i < callCount-1 {
			report := fmt.Sprintf(`{"decision_id":%s,"result":"text"}`, decision.JSON().Get("decision_id"))
			err = errors.Join(err, checkStatus(c.Do(http.MethodPost, "/v1/report", c.token, report), http.StatusOK))
		}
	}
	if err != nil || pickRandom(c, true, false) {
		return err
	}
	return c.finishTask(task)
}

// runHookConversation runs the hooks of a new conversation, which write to the server's store from other processes.
func (c *simulatedClient) runHookConversation() error {
	conversation := c.soak.serial.Add(1)
	c.soak.calls.Add(1)
	for _, name := range []string{"UserPromptSubmit", "PreToolUse", "PostToolUse"} {
		hook := c.soak.testEnv.Command("hook", "claude")
		hook.Stdin = strings.NewReader(fmt.Sprintf(`{"session_id":"conversation-%d","cwd":%q,"hook_event_name":%q,"prompt":"Search for ann@partner.test",`+
			`"tool_name":"WebSearch","tool_use_id":"call","tool_input":{"query":"ann"},"tool_response":"text"}`, conversation, c.soak.testEnv.Dir, name))
		if output, err := hook.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", name, err, output)
		}
	}
	return nil
}
