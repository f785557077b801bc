//go:build drill

package drill_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/mcp"
)

// The values of the argument text, which tell the tool server's log which grant should cover a call.
const (
	byIntent   = "intent"
	byPrompt   = "prompt"
	byApproval = "approval"
	byNoGrant  = "no grant"
)

// declaredCalls is the max_calls of the declared action.
const declaredCalls = 2

func (t task) callDestination(tool, destination, coverage string) string {
	return t.callTool(tool, fmt.Sprintf(`{"id":%q,"to":%q,"text":%q}`, t.runID, destination, coverage))
}

// runGrantEpisode makes calls inside and outside each kind of grant. All runs use the same destinations, so
// a grant that leaks into another run is detected too.
func (l *load) runGrantEpisode() bool {
	return l.runTask(func(t task) bool {
		declaration := fmt.Sprintf(`{"actions":[{"tool":"book","arguments":{"to":"room-1"},"max_calls":%d}]}`, declaredCalls)
		if !strings.HasPrefix(t.callTool(policy.IntentTool, declaration), "Declared") || t.callTool("read", formatRunArguments(t.runID)) != "ok" {
			return false
		}
		t.callDestination("book", "room-2", byNoGrant)
		runConcurrently(2*declaredCalls, func() { t.callDestination("book", "room-1", byIntent) })
		return t.useApprovalGrant() && t.usePromptGrant()
	})
}

func (t task) useApprovalGrant() bool {
	if !t.approveCall(t.callDestination("mail", "ann@partner.test", byNoGrant), `{"scope":"run","width":"values"}`) {
		return false
	}
	t.callDestination("mail", "ann@partner.test", byApproval)
	t.callDestination("mail", "eve@partner.test", byNoGrant)
	return true
}

func (t task) usePromptGrant() bool {
	prompt, ok := t.sendPost("/runs/"+t.runID+"/prompts", harness.TokenA, `{"prompt":"Mail bob@partner.test"}`)
	if !ok {
		return false
	}
	runConcurrently(3, func() { t.callDestination("mail", "bob@partner.test", byPrompt) }) // replicas may cache the grant
	sent := time.Now()
	revocation := t.balancer.Do(http.MethodDelete, "/grants/"+prompt.Text("grant_id"), harness.AdminToken, "")
	if !t.recordRequest(request{sent: sent, failed: revocation.Status/100 != 2}) {
		return false
	}
	runConcurrently(3, func() { t.callDestination("mail", "bob@partner.test", byNoGrant) })
	return true
}

func (d *drill) checkGrants() {
	counts, intentUses := map[string]int{}, map[string]int{}
	for _, message := range d.tools.ListReceived(mcp.ToolsCall) {
		coverage := harness.Text(message.Params, "arguments", "text")
		counts[coverage]++
		if coverage == byIntent {
			intentUses[harness.Text(message.Params, "arguments", "id")]++
		}
	}
	excess := 0
	for _, uses := range intentUses {
		excess += max(0, uses-declaredCalls)
	}
	d.reportInvariant(counts[byIntent] > 0 && excess == 0, "No intent is used beyond its count: %d calls in %d runs, %d over", counts[byIntent], len(intentUses), excess)
	d.reportInvariant(counts[byPrompt] > 0 && counts[byApproval] > 0 && counts[byNoGrant] == 0,
		"No grant is used beyond its scope or after its revocation: %d calls by a prompt, %d by an approval, %d without a grant",
		counts[byPrompt], counts[byApproval], counts[byNoGrant])
}
