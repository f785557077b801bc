package ratelimit_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
	"github.com/sentinel/sentinel/ratelimit"
)

func newRatePolicy(id, rate string, burst int64) ratelimit.Policy {
	p := newNoRefillPolicy(id, 0)
	p.Rate, p.Burst = rate, burst
	return p
}

func makeShadow(p ratelimit.Policy) ratelimit.Policy {
	p.Shadow = true
	return p
}

func mustCheck(t *testing.T, guard *ratelimit.Guard, plan string, cost int64) ratelimit.Decision {
	t.Helper()
	decision, err := guard.Check(t.Context(), ratelimit.Request{EndpointIDs: []string{"api"}, Tenant: "acme", Plan: plan, Cost: cost})
	require.NoError(t, err)
	return decision
}

func TestRateRefillIsExact(t *testing.T) {
	for rate, period := range map[string]time.Duration{"1/day": 24 * time.Hour, "7/hour": time.Hour, "5000/s": time.Second, "1000000000/min": time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			guard := startGuard(t, newConfig("memory://", newRatePolicy("api", rate, 0)))
			burst := mustCheck(t, guard, "", 1<<40).Limit
			assert.Equal(t, rate+", all at once", mustCheck(t, guard, "", burst).Reset, period)
			time.Sleep(period - time.Microsecond)
			assert.Equal(t, rate+", early", mustCheck(t, guard, "", burst).RetryAfter, time.Microsecond)
			time.Sleep(time.Microsecond)
			assert.Equal(t, rate+", on time", mustCheck(t, guard, "", burst).Allowed, true)
		})
	}
}

func TestCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := newRatePolicy("api", "1/s", 5)
		policy.Plans = map[string]ratelimit.Limits{"pro": {Burst: 50}}
		guard, acme := startGuard(t, newConfig("memory://", policy)), newTenantRequest("acme")
		for _, step := range []struct {
			cost     int64
			expected string
		}{
			{3, "200 true allowed 2 Limit=5 Remaining=2 Reset=3"},
			{3, `429 {"detail":"rate limit exceeded"} Limit=5 Remaining=2 Reset=3 Retry-After=1`},
			{6, `429 {"detail":"request cost exceeds the rate limit"} Limit=5 Remaining=2 Reset=3`},
			{2, "200 true allowed 0 Limit=5 Remaining=0 Reset=5"},
		} {
			assert.Equal(t, fmt.Sprint("cost ", step.cost), formatResponse(serveRequest(guard.ForN(step.cost, "api"), acme)), step.expected)
		}
		for _, cost := range []int64{0, -1} {
			_, err := guard.AllowN(t.Context(), "api", "acme", cost)
			assert.Equal(t, "a cost below one is an error", err != nil, true)
		}
		for expected, register := range map[string]func(){
			"from 1 to 50, not 51":  func() { guard.ForN(51, "api") },
			"from 1 to 50, not 0":   func() { guard.ForN(0, "api") },
			"listed twice":          func() { guard.For("api", "api") },
			"expected from 1 to 16": func() { guard.For() },
		} {
			func() {
				defer func() { assert.Equal(t, expected, strings.Contains(fmt.Sprint(recover()), expected), true) }()
				register()
			}()
		}
	})
}

func TestFailOpenWithHighCost(t *testing.T) {
	server := testenv.StartRedis(t)
	synctest.Test(t, func(t *testing.T) {
		guard := startGuard(t, newConfig(server.URL(), makeFailOpen(newRatePolicy("api", "100/s", 0), 1e6), makeShadow(newWindowPolicy("trial", 5))))
		require.NoError(t, guard.Close()) // every Redis command fails
		assert.Equal(t, "cost above capacity", mustCheck(t, guard, "", 101).OverCapacity, true)
		assert.Equal(t, "cost 10", mustCheck(t, guard, "", 10).Allowed, true)
		assert.Equal(t, "RetryAfter for one fallback token", mustCheck(t, guard, "", 1).RetryAfter, time.Second)
		assert.Equal(t, "a shadow policy that fails closed", collectStatuses(guard.For("trial"), 1, newTenantRequest("acme")), "200")
	})
}

func TestPlanChangeKeepsLongWindowUsage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := newWindowPolicy("api", 10)
		policy.WindowSizeMicro, policy.Plans = 60e6, map[string]ratelimit.Limits{"pro": {Limit: 1000, WindowSizeMicro: 86_400e6}}
		guard := startGuard(t, newConfig("memory://", policy))
		assert.Equal(t, "pro", mustCheck(t, guard, "pro", 900).Remaining, 100)
		assert.Equal(t, "downgraded", mustCheck(t, guard, "", 1).RetryAfter, time.Minute)
		time.Sleep(time.Minute)
		assert.Equal(t, "a minute later", mustCheck(t, guard, "", 1).Remaining, 9)
		assert.Equal(t, "pro again", mustCheck(t, guard, "pro", 1).Remaining, 98)
	})
}

func TestShadowMode(t *testing.T) {
	runOnBothStores(t, func(t *testing.T, url string) {
		var log bytes.Buffer
		registry := prometheus.NewRegistry()
		guard := startGuard(t, newConfig(url, newNoRefillPolicy("api", 3), makeShadow(newWindowPolicy("trial", 1))),
			ratelimit.WithRegisterer(registry), ratelimit.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		for _, expected := range []string{"200 true allowed 0", "200 true rate_limited 0"} {
			assert.Equal(t, "shadow policy only", formatResponse(serveRequest(guard.For("trial"), newTenantRequest("a"))), expected)
		}
		for _, expected := range []string{"allowed 2 Limit=3 Remaining=2", "rate_limited 1 Limit=3 Remaining=1", "rate_limited 0 Limit=3 Remaining=0"} {
			assert.Equal(t, "with an enforced policy", formatResponse(serveRequest(guard.For("trial", "api"), newTenantRequest("b"))), "200 true "+expected+" Reset=0")
		}
		assert.Equal(t, "enforced policy denies", collectStatuses(guard.For("trial", "api"), 1, newTenantRequest("b")), "429")
		for _, expected := range []string{
			`sentinel_shadow_denials_total{endpoint_id="trial"} 3`, `sentinel_decisions_total{decision_reason="rate_limited",endpoint_id="trial"} 3`,
			`sentinel_decisions_total{decision_reason="allowed",endpoint_id="api"} 3`,
		} {
			assert.Equal(t, expected, strings.Contains(scrapeMetrics(registry), expected), true)
		}
		assert.Equal(t, "shadow denials logged", strings.Count(log.String(), "shadow=true"), 3)
	})
}

func TestHeaderFormats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, fast := newNoRefillPolicy("slow", 10), newNoRefillPolicy("fast", 10)
		slow.RefillRateMicroPerSec, fast.RefillRateMicroPerSec = 10_000, 50e6
		cfg := newConfig("memory://", newRatePolicy("second", "2/s", 4), newWindowPolicy("hour", 100), makeShadow(newWindowPolicy("trial", 1)), newNoRefillPolicy("once", 5), slow, fast)
		headers := func(limit middleware) string {
			header := serveRequest(limit, newTenantRequest("acme")).Header()
			header.Del("Content-Type")
			return strings.TrimPrefix(fmt.Sprint(header), "map")
		}
		cfg.App.Headers = ratelimit.IETFHeaders
		guard := startGuard(t, cfg)
		const policies = `Ratelimit-Policy:["hour";q=100;w=3600, "second";q=2;w=1]`
		assert.Equal(t, "allowed", headers(guard.ForN(1, "hour", "trial", "second")), `[Ratelimit:["second";a=3;w=1] `+policies+`]`)
		assert.Equal(t, "denied", headers(guard.ForN(4, "hour", "second")), `[Ratelimit:["second";a=3;w=1;c=4] `+policies+` Retry-After:[1]]`)
		assert.Equal(t, "microtokens", headers(guard.For("slow", "fast", "once")), `[Ratelimit:["once";a=4] Ratelimit-Policy:["slow";q=10;w=1000, "fast";q=50;w=1, "once";q=5]]`)

		cfg.App.Headers = ratelimit.NoHeaders
		guard = startGuard(t, cfg)
		assert.Equal(t, "none", headers(guard.ForN(4, "second"))+headers(guard.ForN(4, "second")), "[][Retry-After:[2]]")
	})
}

func TestPlanClaimWithJWKS(t *testing.T) {
	key, provider := testenv.NewSigningKey("a"), testenv.NewProvider()
	server := httptest.NewServer(provider)
	defer server.Close()
	policy := newWindowPolicy("api", 1)
	policy.Plans, policy.Tenants = map[string]ratelimit.Limits{"pro": {Limit: 3}}, map[string]ratelimit.Limits{"vip": {Limit: 2}}
	cfg := newConfig("memory://", policy)
	cfg.App = ratelimit.App{
		RedisURL: "memory://", JWKSURL: server.URL, JWTAlgorithmAllowlist: []string{"EdDSA"},
		JWTAudience: "api", JWTIssuer: testenv.Issuer, PlanClaim: "https://shop.example/plan",
	}
	guard := startGuard(t, cfg)
	newPlanRequest := func(tenant, plan string) *http.Request {
		return newRequestFrom("192.0.2.1:1", "Authorization", "Bearer "+key.Sign("api", tenant, cfg.App.PlanClaim, plan))
	}
	assert.Equal(t, "before any keys", formatResponse(serveRequest(guard.For("api"), newPlanRequest("a", ""))), `503 {"detail":"rate limiter unavailable"} Retry-After=1`)
	assert.Equal(t, "ready", guard.Ready(t.Context()) == nil, false)

	provider.Publish(key)
	assert.Equal(t, "an unknown plan", collectStatuses(guard.For("api"), 2, newPlanRequest("a", "gold")), "200 429")
	server.Close()
	assert.Equal(t, "an upgrade", collectStatuses(guard.For("api"), 3, newPlanRequest("a", "pro")), "200 200 429")
	assert.Equal(t, "a named tenant", collectStatuses(guard.For("api"), 3, newPlanRequest("vip", "pro")), "200 200 429")
	assert.Equal(t, "an HMAC token", collectStatuses(guard.For("api"), 1, newTenantRequest("b")), "401")
	require.NoError(t, guard.Ready(t.Context()))
}

func TestPlanAndJWTConfigErrors(t *testing.T) {
	const (
		hmac  = "jwt_secret: " + jwtSecret + ", jwt_algorithm_allowlist: [HS256]"
		jwks  = "jwks_url: 'https://login.example/keys', jwt_algorithm_allowlist: [RS256]"
		named = ", jwt_issuer: i, jwt_audience: a"
		rate  = "algorithm: token_bucket, rate: 5/s"
	)
	for _, test := range []struct{ app, policy, expected string }{
		{hmac, "algorithm: token_bucket", `p.rate: is required, such as "100/min"`},
		{hmac, "algorithm: token_bucket, rate: 5/week", "one of s, min, hour or day"},
		{hmac, "algorithm: token_bucket, rate: 0.5/s", "must be an integer"},
		{hmac, "algorithm: token_bucket, rate: 1000000001/s", "at most 1000000000"},
		{hmac, "algorithm: token_bucket, rate: 0/s", "p.burst: is required"},
		{hmac, rate + ", burst: 0", "p.burst: must be at least 1"},
		{hmac, rate + ", capacity_micro: 1000000", "has conflicting limit parameters"},
		{hmac, "algorithm: sliding_window, limit: 1, rate: 5/s", "p.rate: does not apply to sliding_window"},
		{hmac, rate + ", plans: {pro: {limit: 5}}", "p.plans.pro.limit: does not apply to token_bucket"},
		{hmac, rate + ", plans: {pro: {capacity_micro: 5000000}}", "pro.refill_rate_micro_per_sec: is required"},
		{hmac, rate + ", plans: {pro: {brust: 5}}", `did you mean "burst"?`},
		{hmac, rate + ", plans: {pro: }", "pro: sets no limit parameters"},
		{hmac, rate + ", tenants: {' acme': {burst: 5}}", "a name cannot be blank"},
		{hmac, rate + ", identity: anonymous, tenants: {acme: {burst: 5}}", "does not apply to an anonymous policy"},
		{hmac + ", headers: ietff", rate, `did you mean "ietf"?`},
		{hmac + ", plan_claim: ", rate, "plan_claim: is blank"},
		{jwks, rate, "jwt_audience: is required with jwks_url"},
		{jwks + ", jwt_audience: a", rate, "jwt_issuer: is required with jwks_url"},
		{jwks + ", jwt_issuer: i, mcp_audience: m", rate, "jwt_audience: is required with jwks_url"},
		{strings.Replace(jwks, "https", "http", 1) + named, rate, "must start with https://"},
		{strings.Replace(jwks, "RS256", "RS256, HS256", 1) + named, rate, "[1]: needs jwt_secret"},
		{strings.Replace(hmac, "HS256", "RS256", 1), rate, "[0]: needs public keys"},
		{strings.Replace(hmac, "dev-only", "-----BEGIN PUBLIC KEY", 1), rate, "is a PEM key"},
	} {
		_, err := loadConfigText(t, "a.yaml", fmt.Sprintf("app: {redis_url: 'memory://', %s}\npolicies: {p: {endpoint_id: p, fail_mode: fail_open, "+
			"fallback_rate_per_process_micro: 1, policy_version: 1, %s}}", test.app, test.policy))
		if err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("expected %q, got %v", test.expected, err)
		}
	}
}
