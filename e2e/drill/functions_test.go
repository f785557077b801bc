//go:build drill

package drill_test

import (
	"fmt"

	"github.com/sentinel/sentinel/e2e/harness"
)

// The function tools. Like a hook's, their decisions are stored until another request reports the result.
const (
	fetchFunction  = "fetch_function"
	deleteFunction = "delete_function"
)

// authorizeFunction returns the id of the decision as JSON, or "" unless the call is allowed.
func (t task) authorizeFunction(tool string) (decisionID string) {
	response, _ := t.sendPost("/v1/authorize", harness.TokenA, fmt.Sprintf(`{"run_id":%q,"tool":%q}`, t.runID, tool))
	if response.Text("decision") != "ALLOW" {
		return ""
	}
	t.withLock(func() { t.functionCalls[call{t.runID, tool}]++ })
	return response.JSON().Get("decision_id").String()
}

// runFunctionEpisode taints a run with an unreported call, attempts a commit, and then reports the result
// concurrently to several replicas.
func (l *load) runFunctionEpisode() bool {
	return l.runTask(func(t task) bool {
		decisionID := t.authorizeFunction(fetchFunction)
		if decisionID == "" {
			return false
		}
		t.authorizeFunction(deleteFunction)
		runConcurrently(3, func() {
			if _, ok := l.sendPost("/v1/report", harness.TokenA, `{"decision_id":`+decisionID+`,"result":"text"}`); ok {
				l.withLock(func() { l.functionResults[call{t.runID, fetchFunction}] = 1 })
			}
		})
		return true
	})
}

func (d *drill) checkFunctionCalls(auditLog []string) {
	allowed, executed := countAuditedCalls(auditLog)
	calls, unrecordedCalls := countExcess(d.load.functionCalls, allowed)
	results, unrecordedResults := countExcess(d.load.functionResults, executed)
	var repeated, leaked int
	for key := range d.load.functionCalls {
		repeated += max(0, executed[key]-1)
		if key.tool == deleteFunction {
			leaked++
		}
	}
	d.reportInvariant(results > 0 && unrecordedCalls+unrecordedResults+repeated == 0,
		"Function calls are audited once: %d allowed, %d without a decision; %d results, each reported three times, %d without an event, %d repeated",
		calls, unrecordedCalls, results, unrecordedResults, repeated)
	d.reportInvariant(leaked == 0, "An unreported call taints its run: %d commits were allowed", leaked)
}
