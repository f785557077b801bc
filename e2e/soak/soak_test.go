//go:build drill

// Package soak_test applies a long load of connecting and disconnecting clients to one process, and
// checks for resource leaks. scripts/soak runs it.
package soak_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/rawjson"
)

var totalCalls = flag.Int64("calls", 1_000_000, "how many tool calls to make")

const (
	clients = 32
	// The calls are divided into equal stages, of which the first warmUp stages are not measured.
	stageCount, warmUp = 8, 2
	// staticTenantCount is the number of tenants with a static token. Each has a stdio server process.
	staticTenantCount = 16
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == stdioArgument {
		serveStdio()
		return
	}
	harness.Main(m)
}

func TestSoak(t *testing.T) {
	s := startSoak(t)
	s.fillCaches()
	printHeading()
	var baseline sample
	var measured []sample
	for i := range int64(stageCount) {
		r := s.runStage(*totalCalls * (i + 1) / stageCount)
		if i < warmUp {
			r.printRow("Warming up", s.calls.Load())
		} else {
			r.printRow("Under load", s.calls.Load())
			measured = append(measured, r)
		}
		if i == warmUp-1 {
			baseline = s.waitForIdle()
			baseline.printRow("At rest", s.calls.Load())
		}
	}
	end := s.waitForBaseline(baseline)
	end.printRow("At rest", s.calls.Load())

	fmt.Println()
	for _, name := range slices.Sorted(maps.Keys(s.scenarioCounts)) {
		fmt.Printf("%8d %s\n", s.scenarioCounts[name].Load(), name)
	}
	checkNoGrowth(t, measured)
	checkNoLeak(t, baseline, end)
}

// soak is a Sentinel process with its tool servers and upstream.
type soak struct {
	t              *testing.T
	server         *harness.Server
	operator       *http.Client // sends the requests that belong to no simulated client
	proxyURL       string
	testEnv        *harness.TestEnv
	upstreamURLs   [2]string
	tools          []*harness.ToolServer
	calls          atomic.Int64
	serial         atomic.Int64 // source of unique ids
	scheduleIndex  atomic.Int64
	scenarioCounts map[string]*atomic.Int64

	reloadMutex sync.Mutex
	generation  int // the number of the configuration in the files
}

const policyTemplate = `policy_version: %d
intents: true
known: {email: ["*@corp.example"]}
tools:
  "*": {effect: read}
  "*_send": {effect: write, targets: {to: email}}
  "*_erase": {effect: commit}
`

const (
	serviceToken = "token-of-the-service"
	jwtSecret    = "a-secret-that-is-for-the-soak-alone"
	mcpAudience  = "https://tools.example/mcp"
	apiAudience  = "https://api.example"
)

// settings uses the shortest configurable timeouts, so that abandoned state expires within seconds.
const settings = `servers:
  - {name: legacy, prefix: legacy_, url: %q}
  - {name: modern, prefix: modern_, url: %q}
  - {name: stdio, prefix: stdio_, command: %q, args: [` + stdioArgument + `]}
  - {name: reloaded, prefix: reloaded_, shared: true, command: %[3]q, args: [` + stdioArgument + `], env: {GENERATION: "%[4]d"}}
policy: policy.yaml
log_level: ERROR
approval_wait_seconds: 2
app:
  redis_url: memory://
  jwt_secret: ` + jwtSecret + `
  jwt_algorithm_allowlist: [HS256]
  jwt_audience: ` + apiAudience + `
  mcp_audience: ` + mcpAudience + `
  allow_any_tenant: true
  anonymous_cookie_secret: another-secret-that-is-for-the-soak
policies:
  tenant: {endpoint_id: tenant, algorithm: token_bucket, rate: 1/s, burst: 1, fail_mode: fail_closed,
    fallback_rate_per_process_micro: 1, policy_version: 1}
  anonymous: {endpoint_id: anonymous, identity: anonymous, algorithm: sliding_window, limit: 1, window_size_micro: 1000000,
    fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
  tokens: {endpoint_id: tokens, algorithm: token_bucket, rate: 1000/s, burst: 1000, fail_mode: fail_closed,
    fallback_rate_per_process_micro: 1, policy_version: 1}
  leases: {endpoint_id: leases, algorithm: concurrency, limit: 100, lease_seconds: 1, fail_mode: fail_closed,
    fallback_rate_per_process_micro: 1, policy_version: 1}
  key_tokens: {endpoint_id: key_tokens, identity: api_key, algorithm: token_bucket, rate: 1000/s, burst: 1000, fail_mode: fail_closed,
    fallback_rate_per_process_micro: 1, policy_version: %[4]d}
  key_leases: {endpoint_id: key_leases, identity: api_key, algorithm: concurrency, limit: 100, lease_seconds: 1, fail_mode: fail_closed,
    fallback_rate_per_process_micro: 1, policy_version: 1}
proxy:
  listen: 127.0.0.1:0
  upstream: %s
  routes:
    - {match: /tenant/, endpoint_id: tenant}
    - {match: /anonymous/, endpoint_id: anonymous}
    - {match: /metered/, endpoint_id: [key_tokens, key_leases], cost: 10, cost_from: llm_usage, max_cost: 100}
`

// writeConfiguration replaces the configuration and the policy with their next generation.
func (s *soak) writeConfiguration() error {
	self, err := os.Executable()
	s.generation++
	return errors.Join(err,
		s.replaceFile("policy.yaml", fmt.Sprintf(policyTemplate, s.generation)),
		s.replaceFile("sentinel.yaml", fmt.Sprintf(settings, s.tools[0].URL, s.tools[1].URL, self, s.generation, s.upstreamURLs[s.generation%2])))
}

func (s *soak) replaceFile(name, content string) error {
	return os.Rename(s.testEnv.WriteFile(".replacement", content), filepath.Join(s.testEnv.Dir, name))
}

func formatStaticToken(i int) string { return fmt.Sprint("token-of-regular-", i) }

func startSoak(t *testing.T) *soak {
	s := &soak{t: t, tools: []*harness.ToolServer{startTools(t, harness.Legacy), startTools(t, harness.Modern)}, scenarioCounts: map[string]*atomic.Int64{}}
	for _, kind := range scenarios {
		s.scenarioCounts[kind.name] = new(atomic.Int64)
	}
	tokens := map[string]string{}
	for i := range staticTenantCount {
		tokens[fmt.Sprint("regular-", i)] = formatStaticToken(i)
	}
	s.testEnv = harness.NewTestEnv(t, "SENTINEL_SERVICE_TOKEN="+serviceToken, "SENTINEL_ADMIN_TOKEN="+harness.AdminToken, "SENTINEL_API_TOKENS="+rawjson.From(tokens).String(),
		"SENTINEL_RATE_LIMIT_PER_MINUTE=10000000", "SENTINEL_MAX_ACTIVE_RUNS=10000", "SENTINEL_RUN_IDLE_SECONDS=30", "FORWARDED_ALLOW_IPS=127.0.0.1")
	s.upstreamURLs = [2]string{startApplication(t), startApplication(t)}
	if err := s.writeConfiguration(); err != nil {
		t.Fatal(err)
	}
	s.operator = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	s.server = s.testEnv.Serve().WithClient(s.operator)
	s.proxyURL = s.server.WaitForOutput(`Proxy +(http://\S+)\n`)
	return s
}

// runClients runs scenarios on concurrent clients until next returns false.
func (s *soak) runClients(next func() (kind scenario, ok bool)) {
	var group sync.WaitGroup
	for range clients {
		group.Go(func() {
			for kind, ok := next(); ok && !s.t.Failed(); kind, ok = next() {
				if err := s.runScenario(kind); err != nil {
					s.t.Errorf("%s: %v", kind.name, err)
				}
			}
		})
	}
	group.Wait()
	if s.t.Failed() {
		s.t.FailNow()
	}
}

// fillCaches fills the caches that never shrink, so that memory is constant even in a short run: 1024
// sessions per tool server, and 32 MiB of verified JWTs per audience.
func (s *soak) fillCaches() {
	repeatScenario := func(count int64, do func(*simulatedClient) error) {
		var made atomic.Int64
		s.runClients(func() (scenario, bool) { return scenario{name: "filling caches", do: do}, made.Add(1) <= count })
	}
	repeatScenario(1100, func(c *simulatedClient) error {
		return c.callServers(c.NewAgent(c.newTenantToken(mcpAudience)), len(httpServers), httpServers)
	})
	repeatScenario(32<<20/jwtPadding, func(c *simulatedClient) error {
		return errors.Join(
			checkStatus(c.Do(http.MethodGet, "/capabilities", c.newTenantToken(mcpAudience), ""), http.StatusOK),
			checkStatus(c.newProxyClient().Do(http.MethodGet, "/tenant/", c.newTenantToken(apiAudience), ""), http.StatusOK))
	})
	s.calls.Store(0)
}

// runStage runs scenarios until the total call count reaches callTarget, and returns the median
// sample.
func (s *soak) runStage(callTarget int64) sample {
	var schedule []scenario
	for _, kind := range scenarios {
		schedule = append(schedule, slices.Repeat([]scenario{kind}, kind.weight)...)
	}
	done, medianSample := make(chan struct{}), make(chan sample, 1)
	go func() {
		var samples []sample
		for ticks := time.Tick(100 * time.Millisecond); ; {
			samples = append(samples, s.takeSample())
			for _, tools := range s.tools {
				tools.ClearReceived()
			}
			select {
			case <-ticks:
			case <-done:
				medianSample <- computeMedian(samples)
				return
			}
		}
	}()
	stop := sync.OnceValue(func() sample {
		close(done)
		return <-medianSample
	})
	defer stop()
	s.runClients(func() (scenario, bool) {
		if s.calls.Load() >= callTarget {
			return scenario{}, false
		}
		kind := schedule[int(s.scheduleIndex.Add(1))%len(schedule)]
		s.scenarioCounts[kind.name].Add(1)
		return kind, true
	})
	return stop()
}
