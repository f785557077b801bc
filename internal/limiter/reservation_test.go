package limiter

import (
	"encoding/base64"
	"errors"
	"log/slog"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/testenv"
)

const meteredConfig = `
app: {redis_timeout_ms: 30000}
policies:
  requests: {<<: &all {fail_mode: fail_open, fallback_rate_per_process_micro: 1000000000, policy_version: 1},
             endpoint_id: requests, algorithm: sliding_window, limit: 10, window: 1h}
  tokens:   {<<: *all, endpoint_id: tokens, algorithm: token_bucket, rate: 1/30day, burst: 1000}
  monthly:  {<<: *all, endpoint_id: monthly, algorithm: quota, limit: 1000000000000000, period: month, time_zone: Asia/Tokyo, plans: {free: {limit: 5}}}
  jobs:     {<<: *all, endpoint_id: jobs, algorithm: concurrency, limit: 2, lease_seconds: 600}
  trial:    {<<: *all, endpoint_id: trial, algorithm: quota, limit: 3, period: month, shadow: true}
  strict:   {<<: *all, endpoint_id: strict, algorithm: concurrency, limit: 2, fail_mode: fail_closed}
`

// meteredLimiter charges the policies of meteredConfig to a tenant that is named after the test.
type meteredLimiter struct {
	*Limiter
	t *testing.T
}

func startMeteredLimiter(t *testing.T, redisURL string) meteredLimiter {
	cfg, err := resolveConfig(t, meteredConfig, map[string]string{ratelimits.EnvRedisURL: redisURL})
	if err != nil {
		t.Fatal(err)
	}
	l, err := New(t.Context(), cfg, Options{Log: slog.New(slog.DiscardHandler), Registerer: prometheus.NewRegistry()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return meteredLimiter{l, t}
}

func (l meteredLimiter) newCheck(id string, cost int64) Check {
	e, _ := l.Endpoint(id)
	return Check{Endpoint: e, Caller: Caller{Claims: authn.Claims{Tenant: l.t.Name()}, Cost: cost}}
}

func (l meteredLimiter) mustReserve(checks ...Check) Outcome {
	l.t.Helper()
	outcome, err := l.Reserve(l.t.Context(), checks)
	if err != nil {
		l.t.Error(err)
	}
	return outcome
}

func (l meteredLimiter) assertSettled(reservation string, settlement Settlement, expected bool) {
	l.t.Helper()
	if settled, err := l.Settle(l.t.Context(), reservation, settlement); settled != expected || err != nil {
		l.t.Errorf("Settle = %t, %v, expected %t", settled, err, expected)
	}
}

func (l meteredLimiter) assertUsed(expected map[string]int64) {
	l.t.Helper()
	for id, used := range expected {
		outcome, err := l.PeekList(l.t.Context(), []Check{l.newCheck(id, 1)})
		if d := outcome.Decision; err != nil || d.Limit-d.Remaining != used {
			l.t.Errorf("%s: decision = %+v, error = %v, expected %d used", id, d, err, used)
		}
	}
}

func TestReservations(t *testing.T) {
	for name, url := range map[string]string{"memory": ratelimits.MemoryURL, "redis": testenv.StartRedis(t).URL()} {
		for subject, test := range map[string]func(meteredLimiter){
			"one cost": testCostAppliesToLargestEstimate, "cost by policy": testCostByPolicy, "forgery": testForgedReservationChangesNothing,
			"list": testListIsAtomic, "shadow": testShadowReservation, "login": testParallelLogins,
		} {
			t.Run(name+"/"+subject, func(t *testing.T) { test(startMeteredLimiter(t, url)) })
		}
	}
}

func testCostAppliesToLargestEstimate(l meteredLimiter) {
	outcome := l.mustReserve(l.newCheck("requests", 1), l.newCheck("tokens", 500), l.newCheck("monthly", 500), l.newCheck("jobs", 1))
	l.assertUsed(map[string]int64{"requests": 1, "tokens": 500, "monthly": 500, "jobs": 1})
	if renewed, err := l.Renew(l.t.Context(), outcome.Reservation); !renewed || outcome.RenewInterval != 200*time.Second {
		l.t.Errorf("Renew = %t, %v, RenewInterval = %s, expected a renewal and 200 s", renewed, err, outcome.RenewInterval)
	}
	l.assertSettled(outcome.Reservation, Settlement{Cost: new(int64(120))}, true)
	l.assertSettled(outcome.Reservation, Settlement{Cost: new(int64(0))}, false)
	l.assertUsed(map[string]int64{"requests": 1, "tokens": 120, "monthly": 120, "jobs": 0})
}

func testCostByPolicy(l meteredLimiter) {
	metered := l.newCheck("requests", 2)
	metered.Metered = true
	reservation := l.mustReserve(metered, l.newCheck("tokens", 500), l.newCheck("monthly", 7)).Reservation
	for _, invalid := range []Settlement{{Cost: new(int64(-1))}, {Costs: map[string]int64{"jobs": 1}}, {Costs: map[string]int64{"tokens": math.MaxInt64}}} {
		if _, err := l.Settle(l.t.Context(), reservation, invalid); err == nil {
			l.t.Errorf("Settle(%+v) succeeded, expected an error", invalid)
		}
	}
	l.assertSettled(reservation, Settlement{Cost: new(int64(0)), Costs: map[string]int64{"monthly": 1e15 - 1}}, true)
	l.assertUsed(map[string]int64{"requests": 0, "tokens": 500, "monthly": 1e15 - 1})
}

func testForgedReservationChangesNothing(l meteredLimiter) {
	reservation := l.mustReserve(l.newCheck("tokens", 500), l.newCheck("monthly", 500)).Reservation
	data, _ := base64.RawURLEncoding.DecodeString(reservation)
	if len(reservation) > 512 || strings.Contains(string(data), l.t.Name()) {
		l.t.Errorf("the reservation %q is longer than 512 bytes, or contains the tenant", data)
	}
	forgeries := []string{"", "not a reservation", reservation + "A", strings.Repeat("A", MaxReservationBytes+1)}
	for i := range data {
		for _, mask := range []byte{0x01, 0x80} {
			data[i] ^= mask
			forgeries = append(forgeries, base64.RawURLEncoding.EncodeToString(data))
			data[i] ^= mask
		}
		forgeries = append(forgeries, reservation[:i])
	}
	for _, forgery := range forgeries {
		if settled, err := l.Settle(l.t.Context(), forgery, Settlement{Cost: new(int64(0))}); settled || err != nil && !errors.Is(err, ErrInvalidReservation) {
			l.t.Fatalf("Settle(%q) = %t, %v, expected no settlement and no store failure", forgery, settled, err)
		}
	}
	l.assertSettled(reservation, Settlement{}, true)
	l.assertUsed(map[string]int64{"tokens": 500, "monthly": 500})
}

func testListIsAtomic(l meteredLimiter) {
	denied := l.mustReserve(l.newCheck("tokens", 5), l.newCheck("requests", 6), l.newCheck("requests", 6))
	if denied.Decision.Allowed || denied.Index != 1 || !denied.Decision.OverCapacity || denied.Reservation != "" || !denied.Results[0].Allowed || denied.Results[2].Allowed {
		l.t.Errorf("outcome = %+v, expected a denial by the sum of the two requests checks", denied)
	}
	l.mustReserve(l.newCheck("tokens", math.MaxInt64), l.newCheck("tokens", math.MaxInt64))
	l.assertUsed(map[string]int64{"tokens": 0, "requests": 0})

	allowed := l.mustReserve(l.newCheck("requests", 4), l.newCheck("requests", 1), l.newCheck("jobs", 2))
	if d := l.mustReserve(l.newCheck("jobs", 1)).Decision; d.Allowed || d.RetryAfter != time.Second {
		l.t.Errorf("decision = %+v, expected a denial with a RetryAfter of 1 s", d)
	}
	l.assertSettled(allowed.Reservation, Settlement{Cost: new(int64(2))}, true)
	l.assertUsed(map[string]int64{"requests": 3, "jobs": 0})
}

func testShadowReservation(l meteredLimiter) {
	first := l.mustReserve(l.newCheck("tokens", 3), l.newCheck("trial", 3))
	second := l.mustReserve(l.newCheck("tokens", 3), l.newCheck("trial", 3))
	if first.Decision.Shadowed || !second.Decision.Allowed || !second.Decision.Shadowed || !second.Results[1].Allowed {
		l.t.Errorf("outcomes = %+v, %+v, expected only the second to be shadowed", first, second)
	}
	l.assertSettled(second.Reservation, Settlement{Cost: new(int64(0))}, true)
	l.assertUsed(map[string]int64{"tokens": 3, "trial": 3})
	l.assertSettled(first.Reservation, Settlement{Cost: new(int64(1))}, true)
	l.assertUsed(map[string]int64{"tokens": 1, "trial": 1})
}

func testParallelLogins(l meteredLimiter) {
	check := l.newCheck("monthly", 1)
	check.Caller.Plan = "free"
	for range 20 {
		l.assertSettled(l.mustReserve(check).Reservation, Settlement{Cost: new(int64(0))}, true)
	}
	var admitted atomic.Int64
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() {
			if outcome := l.mustReserve(check); outcome.Decision.Allowed {
				admitted.Add(1)
				l.assertSettled(outcome.Reservation, Settlement{}, true)
			}
		})
	}
	group.Wait()
	if admitted.Load() != 5 {
		l.t.Errorf("admitted count = %d, expected 5", admitted.Load())
	}
}

func TestReservationsDuringStoreFailure(t *testing.T) {
	l := startMeteredLimiter(t, testenv.StartRedis(t).URL())
	before := l.mustReserve(l.newCheck("jobs", 1))
	_ = l.Close()
	if _, err := l.Settle(t.Context(), before.Reservation, Settlement{}); !errors.Is(err, ErrStore) {
		t.Errorf("Settle error = %v, expected ErrStore", err)
	}
	if closed := l.mustReserve(l.newCheck("jobs", 1), l.newCheck("strict", 1)); !closed.Decision.Unavailable() || closed.Index != 1 {
		t.Errorf("outcome = %+v, expected the second check to fail closed", closed)
	}
	local := l.mustReserve(l.newCheck("jobs", 2))
	if d := l.mustReserve(l.newCheck("jobs", 1)).Decision; d.Reason != ReasonEmergencyLocalLimit {
		t.Errorf("decision = %+v, expected a local denial", d)
	}
	l.assertSettled(local.Reservation, Settlement{}, true)
	if d := l.mustReserve(l.newCheck("jobs", 2)).Decision; !d.Allowed {
		t.Errorf("decision = %+v, expected an admission after the release", d)
	}
}
