//go:build drill

package drill_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sentinel/sentinel/e2e/harness"
)

const (
	conversationCount = 40
	hookPolicy        = `tools: {"mcp__drill__fetch_*": {effect: read}, "mcp__drill__erase_*": {effect: commit}}`
)

// hookDrill runs concurrent `sentinel hook` processes on one SQLite store, and kills some of them.
type hookDrill struct {
	drill
	killedCount atomic.Int64

	mu sync.Mutex
	// decisions has the decision of each hook that responded, by tool. Each call has its own tool name.
	decisions    map[string]string
	lastDuration time.Duration
	leakCount    int // count of commits that were allowed after a fetch
}

// sendEvent runs a hook for the event name of tool, and returns its output. Every third hook is killed at
// a random time within the duration of the last one that completed.
func (h *hookDrill) sendEvent(conversation int64, name, tool string) (output string, isCompleted bool) {
	hook := h.testEnv.Command("hook", "claude")
	hook.Stdin = strings.NewReader(fmt.Sprintf(`{"session_id":"conversation-%d","cwd":%q,"hook_event_name":%q,"permission_mode":"default",`+
		`"tool_name":%q,"tool_use_id":%[4]q,"tool_input":{},"tool_response":"text"}`, conversation, h.testEnv.Dir, name, tool))
	var printed strings.Builder
	hook.Stdout, hook.Stderr = &printed, &printed
	if err := hook.Start(); err != nil {
		h.t.Error(err)
		return "", false
	}
	started := time.Now()
	if rand.IntN(3) == 0 {
		h.mu.Lock()
		defer time.AfterFunc(rand.N(h.lastDuration+1), func() { _ = hook.Process.Kill() }).Stop() // the hook may have exited
		h.mu.Unlock()
	}
	err := hook.Wait()
	switch {
	case !hook.ProcessState.Exited():
		h.killedCount.Add(1)
	case err != nil:
		h.t.Errorf("%s of %s: %v: %s", name, tool, err, &printed)
	default:
		h.mu.Lock()
		defer h.mu.Unlock()
		h.lastDuration = time.Since(started)
	}
	return printed.String(), err == nil
}

// callTool returns whether the client may run tool.
func (h *hookDrill) callTool(conversation int64, tool string) (isAllowed bool) {
	output, isCompleted := h.sendEvent(conversation, "PreToolUse", tool)
	if !isCompleted {
		return false
	}
	decision := "ALLOW"
	if permission := (harness.Response{Body: output}).Text("hookSpecificOutput", "permissionDecision"); permission == "ask" || permission == "deny" {
		decision = "ASK"
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.decisions[tool] = decision
	return decision == "ALLOW"
}

func (h *hookDrill) runConversation(conversation int64) {
	fetchTool := fmt.Sprint("mcp__drill__fetch_", conversation)
	if !h.callTool(conversation, fetchTool) {
		return
	}
	h.sendEvent(conversation, "PostToolUse", fetchTool)
	if h.callTool(conversation, fmt.Sprint("mcp__drill__erase_", conversation)) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.leakCount++
	}
}

func runHookDrill(t *testing.T) {
	h := &hookDrill{drill: drill{t: t, testEnv: harness.NewTestEnv(t)}, decisions: map[string]string{}, lastDuration: 100 * time.Millisecond}
	h.testEnv.Env = append(h.testEnv.Env, "XDG_CONFIG_HOME="+h.testEnv.Dir)
	h.testEnv.WriteFile("sentinel/policy.yaml", hookPolicy)
	h.testEnv.WriteFile("sentinel/sentinel.yaml", "policy: policy.yaml")
	var lastConversation atomic.Int64
	runConcurrently(6, func() {
		for conversation := lastConversation.Add(1); conversation <= conversationCount; conversation = lastConversation.Add(1) {
			h.runConversation(conversation)
		}
	})

	audited := map[string]string{}
	for _, event := range h.testEnv.ListAuditEvents("AuthorizationDecided") {
		audited[event.Field("tool_name")] = event.Field("decision")
	}
	unrecorded, counts := 0, map[string]int{}
	for tool, decision := range h.decisions {
		counts[decision]++
		if audited[tool] != decision {
			unrecorded++
		}
	}
	h.reportInvariant(counts["ALLOW"] > 0 && h.killedCount.Load() > 0 && unrecorded == 0,
		"Every hook's decision is in the audit log: %d decisions, %d hooks killed, %d without an event", len(h.decisions), h.killedCount.Load(), unrecorded)
	h.reportInvariant(counts["ASK"] > 0 && h.leakCount == 0, "A killed hook loses no label: %d commits required approval, %d were allowed", counts["ASK"], h.leakCount)
	h.checkChain()
}
