//go:build drill

package drill_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

// The values of the lossy parameter, which is true if Redis may lose writes during an injected fault.
const noLostWrites, mayLoseWrites = false, true

// checkInvariants stops the load, and checks and prints each invariant. lossy is true if Redis may
// have lost writes.
func (d *drill) checkInvariants(lossy bool) {
	d.load.waitForProgress(d.t)
	d.load.stop()
	d.load.workers.Wait()
	d.reportPhases()

	toolCalls := map[call]int{}
	for _, message := range d.tools.ListReceived(mcp.ToolsCall) {
		toolCalls[call{harness.Text(message.Params, "arguments", "id"), harness.Text(message.Params, "name")}]++
	}
	auditLog := strings.Split(d.testEnv.Output("audit", "export"), "\n")
	d.checkAuditLog(toolCalls, auditLog)
	d.checkLabels(toolCalls)
	d.checkApprovals(toolCalls)
	d.checkGrants()
	d.checkFunctionCalls(auditLog)
	d.checkEventStream(auditLog)
	d.checkQuotas(lossy)
	d.checkSettlements(lossy)
	d.checkLeases(lossy)
	fmt.Println()
}

func (d *drill) reportInvariant(isSatisfied bool, format string, args ...any) {
	fmt.Printf("%-6s %s\n", map[bool]string{true: "PASS", false: "FAIL"}[isSatisfied], fmt.Sprintf(format, args...))
	if !isSatisfied {
		d.t.Fail()
	}
}

func (d *drill) reportPhases() {
	fmt.Println("\n| Fault | Requests | Failed | Slowest | Recovery time | Admitted without Redis | Fallback quota |\n|---|---|---|---|---|---|---|")
	withinQuota, droppedCounts := true, map[string]int{}
	for i, p := range d.phases {
		var count, failed, dropped, fallbackCount int
		var slowest time.Duration
		first, last := time.Now(), time.Time{} // time range of the requests that the fallback limiter allowed
		for _, r := range d.load.requests {
			if (i > 0 && r.completed.Before(p.start)) || (i+1 < len(d.phases) && !r.completed.Before(d.phases[i+1].start)) {
				continue
			}
			count, slowest = count+1, max(slowest, r.completed.Sub(r.sent))
			if r.failed && !r.isRedisFailure {
				dropped++
			}
			if r.failed {
				failed++
			} else if r.isFallback {
				fallbackCount++
				first = slices.MinFunc([]time.Time{first, r.sent}, time.Time.Compare)
				last = slices.MaxFunc([]time.Time{last, r.completed}, time.Time.Compare)
			}
		}
		// Each process starts with one second of quota.
		fallbackQuota := int(float64(len(d.replicas)*fallbackRate) * (1 + max(0, last.Sub(first).Seconds())))
		withinQuota = withinQuota && fallbackCount <= fallbackQuota
		droppedCounts[p.name] = dropped
		fmt.Printf("| %s | %d | %d | %.1f s | %.1f s | %d | %d |\n", p.name, count, failed, slowest.Seconds(), p.end.Sub(p.faultEnd).Seconds(), fallbackCount, fallbackQuota)
	}
	fmt.Println()
	d.reportInvariant(withinQuota, "Admissions without Redis stay within the fallback quota")
	if dropped, hasRun := droppedCounts[rollingRestart]; hasRun {
		d.reportInvariant(dropped == 0, "A draining shutdown drops no call: %d failed", dropped)
	}
	if dropped, hasRun := droppedCounts[repeatedReload]; hasRun {
		d.reportInvariant(dropped == 0, "A reload drops no call: %d failed", dropped)
	}
}

// countExcess returns the sum of the counts in got, and the sum of the amounts by which each count
// exceeds the corresponding count in allowed.
func countExcess(got, allowed map[call]int) (total, above int) {
	for key, count := range got {
		total, above = total+count, above+max(0, count-allowed[key])
	}
	return total, above
}

// countAuditedCalls counts the ALLOW decisions and the successful results in auditLog.
func countAuditedCalls(auditLog []string) (allowed, executed map[call]int) {
	allowed, executed = map[call]int{}, map[call]int{}
	for _, line := range auditLog {
		event := harness.Event{Value: rawjson.MustParse(line)}
		key := call{harness.Text(event.Value, "span", "trace_id"), event.Field("tool_name")}
		if event.Field("decision") == "ALLOW" {
			allowed[key]++
		} else if event.Field("event_type") == "ToolExecuted" && event.Field("outcome") == "ok" {
			executed[key]++
		}
	}
	return allowed, executed
}

func (d *drill) checkAuditLog(toolCalls map[call]int, auditLog []string) {
	allowed, executed := countAuditedCalls(auditLog)
	maps.DeleteFunc(executed, func(key call, _ int) bool { return key.tool == fetchFunction || key.tool == policy.IntentTool })
	calls, unrecorded := countExcess(toolCalls, allowed)
	d.reportInvariant(calls > 0 && unrecorded == 0, "Every call has an audit event: %d reached the tool server, %d without a decision", calls, unrecorded)
	results, unrecorded := countExcess(d.load.results, executed)
	d.reportInvariant(results > 0 && unrecorded == 0, "Every result has an audit event: %d reached an agent, %d without an event", results, unrecorded)
	_, repeated := countExcess(executed, toolCalls)
	d.reportInvariant(repeated == 0, "No commit is applied twice: %d more audited results than calls", repeated)
	d.checkChain()
}

func (d *drill) checkChain() {
	output, code := d.testEnv.Run("audit", "verify")
	d.reportInvariant(code == 0, "The chain verifies: %s", strings.Split(output, "\n")[0])
}

func (d *drill) checkLabels(toolCalls map[call]int) {
	var tainted, lost, leaked int
	for key := range d.load.results {
		if key.tool == "read" {
			tainted, leaked = tainted+1, leaked+toolCalls[call{key.run, "send"}]
			if !strings.Contains(d.balancer.Do(http.MethodGet, "/runs/"+key.run, harness.TokenA, "").Body, "RETRIEVED_CONTENT") {
				lost++
			}
		}
	}
	d.reportInvariant(tainted > 0 && lost+leaked == 0, "No label is lost: %d runs were tainted, %d lost the label, %d sent mail", tainted, lost, leaked)
}

func (d *drill) checkApprovals(toolCalls map[call]int) {
	var used, reused int
	for key, count := range toolCalls {
		if key.tool == "erase" {
			used, reused = used+1, reused+count-1
		}
	}
	d.reportInvariant(used > 0 && reused == 0, "No approval is used twice: %d confirmed, each raced by three calls; %d used, %d again", d.load.approved, used, reused)
}

func (d *drill) checkEventStream(auditLog []string) {
	var events []string
	testenv.WaitUntil(d.t, "the event stream has delivered every event", func() bool {
		d.load.withLock(func() { events = d.load.events })
		return len(events) >= len(auditLog)
	})
	d.reportInvariant(slices.Equal(events, auditLog), "The event stream equals the audit log: %d events streamed, %d stored", len(events), len(auditLog))
}

// checkQuotas first consumes the remainder of each quota, because a lost write appears as restored
// quota.
func (d *drill) checkQuotas(lossy bool) {
	time.Sleep(time.Second) // a process caches a denial for one second
	tenants, admitted, over := d.load.tenant.Load()+1, 0, 0
	for tenant := range tenants {
		testenv.WaitUntil(d.t, "the quota is exhausted", func() bool { return d.load.checkQuota(tenant) == "rate_limited" })
		admitted, over = admitted+d.load.admitted[tenant], over+max(0, d.load.admitted[tenant]-quota)
	}
	d.reportRedisInvariant(lossy, over == 0, "Admissions by Redis never exceed the limit: %d admitted for %d tenants of %d each, %d over", admitted, tenants, quota, over)
}

// reportRedisInvariant reports an invariant that a lost write can violate. If lossy is true, it is only printed.
func (d *drill) reportRedisInvariant(lossy, isSatisfied bool, format string, args ...any) {
	if lossy {
		fmt.Printf("%-6s Apart from lost writes: %s\n", "INFO", fmt.Sprintf(format, args...))
	} else {
		d.reportInvariant(isSatisfied, format, args...)
	}
}
