package limiter

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/testenv"
)

const requiredPolicyKeys = "endpoint_id: api, fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1"

// resolveSinglePolicy returns a configuration whose only policy, api, has settings.
func resolveSinglePolicy(t *testing.T, redisURL, settings string) ratelimits.Config {
	t.Helper()
	cfg, err := resolveConfig(t, fmt.Sprintf("{app: {redis_url: %q, redis_timeout_ms: 30000}, policies: {api: {%s, %s}}}", redisURL, requiredPolicyKeys, settings), nil)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func startSinglePolicy(t *testing.T, redisURL, settings string) *Limiter {
	t.Helper()
	l, err := New(t.Context(), resolveSinglePolicy(t, redisURL, settings), Options{Log: slog.New(slog.DiscardHandler), Registerer: prometheus.NewRegistry()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	l.ApplyOverrides(t.Context(), nil, true)
	return l
}

func assertRemainingAfter(t *testing.T, l *Limiter, tenant string, cost, expected int64) {
	t.Helper()
	if d, err := l.AllowN(t.Context(), "api", tenant, cost); err != nil || d.Remaining != expected {
		t.Errorf("AllowN(%q, %d) = %+v, %v; expected %d remaining", tenant, cost, d, err, expected)
	}
}

func TestUpdateUnderLoadKeepsCounters(t *testing.T) {
	const limit = 2000
	l := startSinglePolicy(t, ratelimits.MemoryURL, fmt.Sprint("algorithm: token_bucket, rate: 0/s, burst: ", limit))
	cfg := l.policies.Load().config
	var allowedCount atomic.Int64
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for i := range limit {
				if i%20 == 0 && l.Update(cfg) != nil {
					t.Error("Update failed")
				}
				if d, _ := l.AllowN(t.Context(), "api", "acme", 1); d.Allowed {
					allowedCount.Add(1)
				}
			}
		})
	}
	clients.Wait()
	if allowedCount.Load() != limit {
		t.Errorf("%d requests were allowed, expected %d", allowedCount.Load(), limit)
	}
}

func TestUpdateReachesHeldEndpoints(t *testing.T) {
	l := startSinglePolicy(t, ratelimits.MemoryURL, "algorithm: sliding_window, limit: 5")
	held, _ := l.Endpoints("api")
	assertRemainingAfter(t, l, "acme", 3, 2)
	if err := l.Update(resolveSinglePolicy(t, ratelimits.MemoryURL, "algorithm: sliding_window, limit: 50")); err != nil {
		t.Fatal(err)
	}
	assertRemainingAfter(t, l, "acme", 1, 46)
	var buffer [1]*Endpoint
	if maxCost := l.Refresh(buffer[:0], held)[0].MaxCost; maxCost != 50 {
		t.Errorf("the refreshed MaxCost is %d, expected 50", maxCost)
	}
	if count := testing.AllocsPerRun(10, func() { l.Refresh(buffer[:0], held) }); count != 0 {
		t.Errorf("Refresh makes %v allocations, expected 0", count)
	}
}

func TestRejectedUpdateChangesNothing(t *testing.T) {
	l := startSinglePolicy(t, ratelimits.MemoryURL, "algorithm: sliding_window, limit: 5")
	err := l.Update(resolveSinglePolicy(t, "redis://cache.invalid", "algorithm: sliding_window, limit: 50, key: global"))
	for _, setting := range []string{"app.redis_url", "policies.api.identity", "policies.api.key"} {
		if err == nil || !strings.Contains(err.Error(), setting) {
			t.Errorf("Update error = %v, expected it to name %s", err, setting)
		}
	}
	assertRemainingAfter(t, l, "acme", 1, 4)
}

func TestSlowerOverrideKeepsUsage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := startSinglePolicy(t, ratelimits.MemoryURL, "algorithm: token_bucket, rate: 10/s")
		time.Sleep(time.Second)
		assertRemainingAfter(t, l, "acme", 10, 0)
		l.ApplyOverrides(t.Context(), []Override{{"api", "acme", ratelimits.TokenBucket, `{"rate": "10/day"}`}}, false)
		time.Sleep(time.Hour)
		for i := range 20_000 { // new buckets make the store evict the expired ones
			assertRemainingAfter(t, l, fmt.Sprint(i), 1, 9)
		}
		assertRemainingAfter(t, l, "acme", 1, 0)
	})
}

func TestOverrideOfWindowKeepsUsageOnReplicas(t *testing.T) {
	redisURL := testenv.StartRedis(t).URL()
	const settings = "algorithm: sliding_window, limit: 10, window: 1h"
	replicas := []*Limiter{startSinglePolicy(t, redisURL, settings), startSinglePolicy(t, redisURL, settings), startSinglePolicy(t, redisURL, settings)}
	applyOnAll := func(limits string) {
		var group sync.WaitGroup
		for _, l := range replicas {
			group.Go(func() {
				l.ApplyOverrides(t.Context(), []Override{{"api", "acme", ratelimits.SlidingWindow, limits}}, false)
			})
		}
		group.Wait()
	}
	assertRemainingAfter(t, replicas[0], "acme", 4, 6)
	applyOnAll(`{"limit": 100, "window": "1day"}`)
	assertRemainingAfter(t, replicas[1], "acme", 1, 95)
	applyOnAll("")
	assertRemainingAfter(t, replicas[2], "acme", 1, 4)
}

func TestKeyValidation(t *testing.T) {
	for settings, expected := range map[string]string{
		`key: []`:                               "from 1 to 8 items",
		`key: user`:                             "is not a supported key",
		`key: "tenant:a"`:                       "takes no name",
		`key: "claim:"`:                         "must have a claim name",
		`key: "path:{org}"`:                     "name of a route's wildcard",
		`key: "header: X"`:                      "must have a header name",
		`key: ["header:x-a", "header:X-A"]`:     "is listed twice",
		`key: [global, tenant]`:                 "cannot be combined",
		`identity: none`:                        "is none",
		`identity: anonymous, key: tenant`:      "an anonymous client does not have",
		`identity: api_key, key: "claim:sub"`:   "an API key does not have",
		`allow_addresses: []`:                   "is empty",
		`deny_addresses: [10.0.0.0/33]`:         "must be an IP address",
		`plans: {a: {blocked: true, limit: 1}}`: "unlimited or blocked",
	} {
		_, err := resolveConfig(t, fmt.Sprintf("policies: {api: {%s, algorithm: sliding_window, limit: 1, %s}}", requiredPolicyKeys, settings), nil)
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: error = %v, expected %q", settings, err, expected)
		}
	}
}

func TestUnlimitedAndBlockedInLists(t *testing.T) {
	l := startSinglePolicy(t, ratelimits.MemoryURL, "algorithm: sliding_window, limit: 2, tenants: {staff: {unlimited: true}, banned: {blocked: true}}")
	e, _ := l.Endpoint("api")
	reserve := func(tenants ...string) Outcome {
		var checks []Check
		for _, tenant := range tenants {
			checks = append(checks, Check{Endpoint: e, Caller: (&Request{Tenant: tenant, Cost: 1}).Caller()})
		}
		outcome, err := l.Reserve(t.Context(), checks)
		if err != nil {
			t.Fatal(err)
		}
		return outcome
	}
	if outcome := reserve("acme", "staff", "banned"); outcome.Decision != (Decision{Reason: ReasonBlocked}) || outcome.Index != 2 {
		t.Errorf("outcome = %+v, expected the third check to block the list", outcome)
	}
	for _, tenants := range [][]string{{"staff", "staff", "staff"}, {"staff", "acme"}} {
		if settled, err := l.Settle(t.Context(), reserve(tenants...).Reservation, Settlement{}); !settled || err != nil {
			t.Errorf("Settle for %q = %t, %v; expected true", tenants, settled, err)
		}
	}
	if outcome := reserve("acme"); !outcome.Decision.Allowed || outcome.Decision.Remaining != 0 {
		t.Errorf("outcome = %+v, expected the last request of acme to be allowed", outcome)
	}
}

// FuzzAcceptedOverrideAllowsFirstRequest checks each algorithm's parameters, as an operator can send them.
func FuzzAcceptedOverrideAllowsFirstRequest(f *testing.F) {
	policies := []string{"algorithm: token_bucket, rate: 5/s", "algorithm: sliding_window, limit: 5, window: 1m", "algorithm: quota, limit: 5, period: day", "algorithm: concurrency, limit: 5"}
	for i, limits := range []string{`{"rate":"1/day","burst":3}`, `{"limit":9,"window":"2h"}`, `{"period":"month","time_zone":"Asia/Tokyo"}`, `{"lease_seconds":1}`, `{"blocked":true}`, `{"unlimited":true}`} {
		f.Add(uint8(i), limits)
	}
	f.Fuzz(func(t *testing.T, policyIndex uint8, limits string) {
		l := startSinglePolicy(t, ratelimits.MemoryURL, policies[int(policyIndex)%len(policies)])
		e, _ := l.Endpoint("api")
		override := Override{"api", "acme", e.Algorithm, limits}
		parsed, err := parseOverride(&l.policies.Load().config, override)
		if err != nil {
			return
		}
		l.ApplyOverrides(t.Context(), []Override{override}, false)
		if d, err := l.AllowN(t.Context(), "api", "acme", 1); err != nil || d.Allowed == parsed.Blocked {
			t.Errorf("AllowN under the override %s = %+v, %v; expected a denial only if it is blocked", limits, d, err)
		}
	})
}
