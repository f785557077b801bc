//go:build drill

package drill_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

const (
	agents, checkers = 4, 4
	serviceToken     = "token-of-the-service"
	quota            = 200 // requests per tenant, never refilled
	fallbackRate     = 5   // requests per second in each process
)

// request is the outcome of one request of the load.
type request struct {
	sent, completed time.Time
	failed          bool
	isFallback      bool // allowed by the fallback limiter
	isRedisFailure  bool // failed because Redis did not respond in time, which any load on the machine can cause
}

// load generates traffic and records the responses.
type load struct {
	balancer    *harness.Server
	testContext context.Context // outlasts stop
	stop        context.CancelFunc
	workers     sync.WaitGroup
	tenant      atomic.Int64 // the tenant whose quota is being consumed
	// successFlags has a flag for each workload, which a successful iteration sets.
	successFlags []*atomic.Bool

	mu       sync.Mutex
	requests []request
	results  map[call]int  // count of "ok" results
	approved int           // approvals that were confirmed
	admitted map[int64]int // requests that Redis allowed, by tenant
	events   []string

	reservations []reservation
	leases       []lease
	leaseDenials int
	// functionResults is the count of reports that /v1/report accepted.
	functionResults map[call]int
	// functionCalls is the count of calls that /v1/authorize allowed.
	functionCalls map[call]int
}

// call identifies a tool within a run.
type call struct{ run, tool string }

func startLoad(t *testing.T, balancer *harness.Server) *load {
	ctx, stop := context.WithCancel(t.Context())
	l := &load{balancer: balancer, testContext: t.Context(), stop: stop, results: map[call]int{}, admitted: map[int64]int{},
		functionCalls: map[call]int{}, functionResults: map[call]int{}}
	runInLoop := func(ctx context.Context, work func() (ok bool)) {
		for ctx.Err() == nil {
			if !work() {
				time.Sleep(50 * time.Millisecond)
			}
		}
	}
	startWorkers := func(count int, work func() bool) {
		hasSucceeded := new(atomic.Bool)
		l.successFlags = append(l.successFlags, hasSucceeded)
		for range count {
			l.workers.Go(func() {
				runInLoop(ctx, func() bool {
					ok := work()
					hasSucceeded.CompareAndSwap(false, ok)
					return ok
				})
			})
		}
	}
	startWorkers(agents, l.runEpisode)
	startWorkers(agents, l.runGrantEpisode)
	startWorkers(2, l.runFunctionEpisode)
	startWorkers(checkers, l.consumeQuota)
	startWorkers(2, l.reserveAndSettle)
	startWorkers(2*leaseLimit, l.holdLease)
	go runInLoop(t.Context(), l.readEventStream)
	t.Cleanup(l.workers.Wait)
	return l
}

// waitForProgress waits until each workload completes an iteration.
func (l *load) waitForProgress(t *testing.T) {
	for _, hasSucceeded := range l.successFlags {
		hasSucceeded.Store(false)
	}
	for _, hasSucceeded := range l.successFlags {
		testenv.WaitUntil(t, "each workload completes an iteration", hasSucceeded.Load)
	}
}

func (l *load) withLock(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *load) recordRequest(r request) (ok bool) {
	r.completed = time.Now()
	l.withLock(func() { l.requests = append(l.requests, r) })
	return !r.failed
}

func (l *load) sendPost(path, token, body string) (harness.Response, bool) {
	sent := time.Now()
	response := l.balancer.Do(http.MethodPost, path, token, body)
	isFallback := response.JSON().Get("allowed").Kind() == 't' && response.Text("reason") != "allowed"
	isRedisFailure := token == serviceToken && response.Status == http.StatusServiceUnavailable
	return response, l.recordRequest(request{sent: sent, failed: response.Status != http.StatusOK, isFallback: isFallback, isRedisFailure: isRedisFailure})
}

var (
	needsApproval = regexp.MustCompile(`needs approval ([0-9a-f]+)`)
	verdict       = regexp.MustCompile(`^ok$|denied by rule|needs approval|^Declared`)
)

// formatRunArguments returns arguments that identify run to the tool server.
func formatRunArguments(run string) string { return fmt.Sprintf(`{"id":%q}`, run) }

// task is an open run.
type task struct {
	*load
	runID string
	agent *harness.Agent
}

// runTask opens a run, passes it to work, and finishes it.
func (l *load) runTask(work func(task) bool) bool {
	opened, ok := l.sendPost("/runs", harness.TokenA, `{}`)
	if !ok {
		return false
	}
	defer l.sendPost("/runs/"+opened.Text("run_id")+"/finish", harness.TokenA, "")
	return work(task{l, opened.Text("run_id"), l.balancer.NewAgent(opened.Text("token"))})
}

func (t task) callTool(tool, arguments string) string {
	sent := time.Now()
	result := t.agent.Call(tool, arguments)
	t.recordRequest(request{sent: sent, failed: !verdict.MatchString(result)})
	if result == "ok" {
		t.withLock(func() { t.results[call{t.runID, tool}]++ })
	}
	return result
}

// approveCall approves the call that returned result. body is that of the approve request.
func (l *load) approveCall(result, body string) (ok bool) {
	if match := needsApproval.FindStringSubmatch(result); match != nil {
		_, ok = l.sendPost("/approvals/"+match[1]+"/approve", harness.AdminToken, body)
	}
	return ok
}

func runConcurrently(count int, work func()) {
	var group sync.WaitGroup
	for range count {
		group.Go(work)
	}
	group.Wait()
}

// runEpisode taints a run, attempts a denied call, and sends concurrent calls that compete for one
// approval.
func (l *load) runEpisode() bool {
	return l.runTask(func(t task) bool {
		arguments := formatRunArguments(t.runID)
		if t.callTool("read", arguments) != "ok" {
			return false
		}
		t.callTool("send", arguments)
		ok := l.approveCall(t.callTool("erase", arguments), "")
		if ok {
			l.withLock(func() { l.approved++ })
		}
		runConcurrently(3, func() { t.callTool("erase", arguments) })
		return ok
	})
}

// consumeQuota switches to a new tenant when a quota is exhausted, so that Redis always receives
// writes.
func (l *load) consumeQuota() bool {
	tenant := l.tenant.Load()
	reason := l.checkQuota(tenant)
	if reason == "rate_limited" {
		l.tenant.CompareAndSwap(tenant, tenant+1)
	}
	return reason == "allowed" || reason == "rate_limited"
}

func (l *load) checkQuota(tenant int64) (reason string) {
	response, _ := l.sendPost("/v1/check", serviceToken, fmt.Sprintf(`{"endpoint_id":"quota","tenant":"tenant-%d"}`, tenant))
	reason = response.Text("reason")
	if reason == "allowed" {
		l.withLock(func() { l.admitted[tenant]++ })
	}
	return reason
}

// readEventStream reads /events/stream from any replica, resuming after the last received event.
func (l *load) readEventStream() bool {
	var last int
	l.withLock(func() {
		if len(l.events) > 0 {
			last = harness.Event{Value: rawjson.MustParse(l.events[len(l.events)-1])}.ID()
		}
	})
	response, err := http.DefaultClient.Do(l.balancer.Request(http.MethodGet, "/events/stream", harness.AdminToken, nil, "Last-Event-ID", fmt.Sprint(last)))
	if err != nil {
		return false
	}
	defer response.Body.Close()
	for lines := bufio.NewReader(response.Body); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return false
		}
		if event, ok := strings.CutPrefix(line, "data: "); ok {
			l.withLock(func() { l.events = append(l.events, strings.TrimSpace(event)) })
		}
	}
}
