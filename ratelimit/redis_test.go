package ratelimit_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
	"github.com/sentinel/sentinel/ratelimit"
)

const childVariable = "RATELIMIT_TEST_CHILD_REDIS"

func TestMain(m *testing.M) {
	if url := os.Getenv(childVariable); url != "" {
		if err := runChild(url); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// runChild reads lines of "policies tenant plan cost requests", makes the requests
// concurrently, and prints how many were admitted.
func runChild(url string) error {
	tiered, daily := newRatePolicy("tiered", "1/day", 10), newWindowPolicy("daily", 20)
	tiered.Plans, tiered.Tenants = map[string]ratelimit.Limits{"pro": {Burst: 1e9}}, map[string]ratelimit.Limits{"vip": {Burst: 70}}
	daily.Plans = map[string]ratelimit.Limits{"pro": {Limit: 300, WindowSizeMicro: 86_400e6}}
	cfg := newConfig(url, tiered, daily, makeShadow(newWindowPolicy("trial", 40)),
		newWindowPolicy("window.25", 25), newNoRefillPolicy("bucket.25", 25), newWindowPolicy("window.1000", 1000), newNoRefillPolicy("bucket.1000", 1000))
	guard, err := ratelimit.New(context.Background(), cfg, ratelimit.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	defer guard.Close()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var ids string
		var request ratelimit.Request
		var requests int
		if _, err := fmt.Sscan(lines.Text(), &ids, &request.Tenant, &request.Plan, &request.Cost, &requests); err != nil {
			return err
		}
		request.EndpointIDs = strings.Split(ids, ",")
		var group sync.WaitGroup
		var admitted atomic.Int64
		for range requests {
			group.Go(func() {
				if decision, _ := guard.Check(context.Background(), request); decision.Allowed && !decision.Shadowed {
					admitted.Add(1)
				}
			})
		}
		group.Wait()
		fmt.Println(admitted.Load())
	}
	return nil
}

func TestLimitIsExactAcrossProcesses(t *testing.T) {
	t.Parallel()
	url := testenv.StartRedis(t).URL()
	var inputs []io.Writer
	var outputs []*bufio.Reader
	for range 3 {
		command := exec.Command(os.Args[0])
		command.Env, command.Stderr = append(os.Environ(), childVariable+"="+url), os.Stderr
		input, _ := command.StdinPipe()
		output, _ := command.StdoutPipe()
		require.NoError(t, command.Start())
		defer func() { require.NoError(t, command.Wait()) }()
		defer input.Close()
		inputs, outputs = append(inputs, input), append(outputs, bufio.NewReader(output))
	}
	for _, round := range []struct {
		request        string
		each, expected int
	}{
		{"window.25 acme - 1", 0, 0}, // a reply to this line confirms that each child process has started
		{"window.25 acme - 1", 17, 25}, {"bucket.25 acme - 1", 17, 25}, {"window.1000 acme - 1", 600, 1000}, {"bucket.1000 acme - 1", 600, 1000},
		{"tiered a - 3", 50, 3}, {"tiered a pro 10000000", 50, 99}, {"tiered vip pro 1", 50, 70},
		{"tiered,daily b - 1", 50, 10}, {"daily b - 1", 50, 10}, {"daily,tiered b pro 7", 50, 40},
		{"trial,bucket.1000 c - 1", 50, 40}, {"bucket.1000 c - 10", 50, 85},
	} {
		fmt.Fprintln(io.MultiWriter(inputs...), round.request, round.each)
		total := 0
		for _, output := range outputs {
			var admitted int
			_, err := fmt.Fscanln(output, &admitted)
			require.NoError(t, err)
			total += admitted
		}
		assert.Equal(t, round.request, total, round.expected)
	}
}

func TestTwoAlgorithmsUnderOneVersion(t *testing.T) {
	t.Parallel()
	url := testenv.StartRedis(t).URL()
	before := startGuard(t, newConfig(url, newWindowPolicy("api", 3))).For("api")
	after := startGuard(t, newConfig(url, newNoRefillPolicy("api", 5))).For("api")
	var got []string
	for range 6 {
		got = append(got, collectStatuses(before, 1, newTenantRequest("acme")), collectStatuses(after, 1, newTenantRequest("acme")))
	}
	assert.Equal(t, "alternating statuses", strings.Join(got, " "), "200 200 200 200 200 200 429 200 429 200 429 429")
}

func TestOverridesDoNotExtendTheTTLOfOtherTenants(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	zeroRate := map[string]ratelimit.Limits{"suspended": {Rate: "0/s", Burst: 1}}
	byTenant, byPlan, slowTenant := newRatePolicy("tenant", "10/min", 10), newRatePolicy("plan", "10/min", 10), newRatePolicy("slow", "10/min", 10)
	byTenant.Tenants, byPlan.Plans = zeroRate, zeroRate
	slowTenant.Tenants = map[string]ratelimit.Limits{"suspended": {Rate: "1/day", Burst: 1000}}
	longWindow := newWindowPolicy("window", 10)
	longWindow.WindowSizeMicro = 60e6
	longWindow.Tenants = map[string]ratelimit.Limits{"suspended": {Limit: 1, WindowSizeMicro: 86_400e6}}
	guard := startGuard(t, newConfig(server.URL(), byTenant, byPlan, slowTenant, longWindow))
	collectTTLs := func(request ratelimit.Request) (ttls []time.Duration) {
		require.NoError(t, server.Client.FlushAll(t.Context()).Err())
		_, err := guard.Check(t.Context(), request)
		require.NoError(t, err)
		for _, key := range server.Client.Keys(t.Context(), "*").Val() {
			ttls = append(ttls, server.Client.PTTL(t.Context(), key).Val())
		}
		return ttls
	}
	for _, id := range []string{"tenant", "plan", "slow", "window"} {
		ttls := collectTTLs(ratelimit.Request{EndpointIDs: []string{id}, Tenant: "ordinary", Cost: 1})
		if len(ttls) != 1 || ttls[0] <= 0 || ttls[0] > 3*time.Minute {
			t.Errorf("policy %s: TTLs are %v, expected one of at most 3m", id, ttls)
		}
	}
	for _, id := range []string{"tenant", "plan"} {
		ttls := collectTTLs(ratelimit.Request{EndpointIDs: []string{id}, Tenant: "suspended", Plan: "suspended", Cost: 1})
		if len(ttls) != 1 || ttls[0] != -1 {
			t.Errorf("policy %s: TTLs of a zero-rate bucket are %v, expected one key without a TTL", id, ttls)
		}
	}
}

func makeFailOpen(p ratelimit.Policy, fallback int64) ratelimit.Policy {
	p.FailMode, p.FallbackRatePerProcessMicro = ratelimit.FailOpen, fallback
	return p
}

func TestOutage(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		begin func(*testenv.Redis) (end func())
		cause ratelimit.Reason
	}{
		"killed":       {func(r *testenv.Redis) func() { r.Kill(); return r.Restart }, ratelimit.ReasonRedisConnectionError},
		"unresponsive": {(*testenv.Redis).Freeze, ratelimit.ReasonRedisTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, registry := testenv.StartRedis(t), prometheus.NewRegistry()
			cfg := newConfig(server.URL(), newWindowPolicy("closed", 1000), makeFailOpen(newWindowPolicy("open", 1000), 2000), makeFailOpen(newWindowPolicy("spare", 1000), 2000))
			if test.cause == ratelimit.ReasonRedisTimeout {
				cfg.App.RedisTimeoutMS = 300
			}
			guard := startGuard(t, cfg, ratelimit.WithRegisterer(registry))
			healthy := func() bool { return mustAllow(t, guard, "closed", "acme").Reason == ratelimit.ReasonAllowed }
			testenv.WaitUntil(t, "Redis is available", healthy)

			end := test.begin(server)
			assert.Equal(t, "failing closed", formatResponse(serveRequest(guard.For("closed"), newTenantRequest("acme"))), `503 {"detail":"rate limiter unavailable"} Retry-After=1`)
			assert.Equal(t, "fail-closed reason", mustAllow(t, guard, "closed", "acme").Reason, ratelimit.ReasonFailClosed)
			assert.Equal(t, "failing open", serveRequest(guard.For("open"), newTenantRequest("acme")).Body.String(), fmt.Sprint("true ", test.cause, " 0"))
			assert.Equal(t, "over the fallback rate", mustAllow(t, guard, "open", "other").Reason, ratelimit.ReasonEmergencyLocalLimit)
			testenv.WaitUntil(t, "the breaker opens", func() bool {
				return mustAllow(t, guard, "closed", "acme").Reason == ratelimit.ReasonCircuitOpen
			})
			assert.Equal(t, "the gauge", strings.Contains(scrapeMetrics(registry), "sentinel_breaker_state 1"), true)
			assert.Equal(t, "fail-open with the breaker open", collectStatuses(guard.For("spare"), 2, newTenantRequest("acme")), "200 429")
			assert.Equal(t, "ready", guard.Ready(t.Context()) == nil, false)

			end()
			testenv.WaitUntil(t, "ready again without traffic", func() bool { return guard.Ready(t.Context()) == nil })
			testenv.WaitUntil(t, "service returns", healthy)
			assert.Equal(t, "the gauge afterwards", strings.Contains(scrapeMetrics(registry), "sentinel_breaker_state 0"), true)
		})
	}
}

func TestRedisDownAtStart(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	server.Kill()
	guard := startGuard(t, newConfig(server.URL(), newWindowPolicy("api", 5)))
	assert.Equal(t, "ready", guard.Ready(t.Context()) == nil, false)
	assert.Equal(t, "unavailable", mustAllow(t, guard, "api", "acme").Unavailable(), true)
	server.Restart()
	testenv.WaitUntil(t, "service begins", func() bool { return mustAllow(t, guard, "api", "acme").Allowed })
}

func TestFallbackRate(t *testing.T) {
	server := testenv.StartRedis(t)
	synctest.Test(t, func(t *testing.T) {
		guard := startGuard(t, newConfig(server.URL(), makeFailOpen(newWindowPolicy("slow", 100), 2000), makeFailOpen(newWindowPolicy("shared", 2), 5e6)))
		require.NoError(t, guard.Close()) // every Redis command fails, with no socket to block the fake clock

		for range 3 {
			assert.Equal(t, "one request", mustAllow(t, guard, "slow", "acme").Allowed, true)
			time.Sleep(499 * time.Second)
			assert.Equal(t, "request before the refill", mustAllow(t, guard, "slow", "acme"), ratelimit.Decision{
				Reason: ratelimit.ReasonEmergencyLocalLimit, Limit: 1, RetryAfter: time.Second, Reset: time.Second,
			})
			time.Sleep(time.Second)
		}
		for _, step := range [][2]string{{"a", "200 200 429"}, {"b", "200 200 429"}, {"c", "200 429 429"}} {
			assert.Equal(t, "fallback rate 5/s, tenant limit 2", collectStatuses(guard.For("shared"), 3, newTenantRequest(step[0])), step[1])
		}
	})
}

func TestFallbackChargesOneTokenForAnyCost(t *testing.T) {
	server := testenv.StartRedis(t)
	synctest.Test(t, func(t *testing.T) {
		guard := startGuard(t, newConfig(server.URL(), makeFailOpen(newRatePolicy("api", "5000/day", 5000), 1e6)))
		require.NoError(t, guard.Close()) // every Redis command fails, with no socket to block the fake clock

		assert.Equal(t, "cost 4000", collectStatuses(guard.ForN(4000, "api"), 1, newTenantRequest("a")), "200")
		assert.Equal(t, "another tenant in the same second", collectStatuses(guard.For("api"), 1, newTenantRequest("b")), "429")
		time.Sleep(time.Second)
		assert.Equal(t, "another tenant one second later", collectStatuses(guard.For("api"), 1, newTenantRequest("b")), "200")
		time.Sleep(time.Second)
		assert.Equal(t, "cost 4000 over the tenant's own limit", collectStatuses(guard.ForN(4000, "api"), 1, newTenantRequest("a")), "429")
	})
}
