package httplimit

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

func resolveConfig(text string) (cfg ratelimits.Config, err error) {
	root, err := strictdecode.Parse("sentinel.yaml", []byte(text))
	if err != nil {
		return cfg, err
	}
	root.Decode(&cfg)
	cfg.Resolve(root, func(string) string { return "" })
	return cfg, root.Err()
}

func startLimiter(t testing.TB, cfg ratelimits.Config) *Limiter {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	limits, err := limiter.New(t.Context(), cfg, limiter.Options{Log: log, Registerer: prometheus.NewRegistry()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = limits.Close() })
	return New(limits, authn.NewTokenVerifier(t.Context(), cfg.App.JWTConfig(), cfg.CollectPlans(), log), &cfg.App)
}

func TestCheckRequestChargesPoliciesAtomically(t *testing.T) {
	cfg, err := resolveConfig(`
app: {redis_url: "memory://", jwt_secret: 0123456789abcdef0123456789abcdef, jwt_algorithm_allowlist: [HS256], anonymous_cookie_secret: fedcba9876543210fedcba9876543210}
policies:
  loose: &base {endpoint_id: loose, algorithm: sliding_window, limit: 3, fail_mode: fail_open, fallback_rate_per_process_micro: 1, policy_version: 1}
  tight: {<<: *base, endpoint_id: tight, identity: anonymous, limit: 1}`)
	if err != nil {
		t.Fatal(err)
	}
	l := startLimiter(t, cfg)
	endpoints, err := l.Endpoints("tight", "loose")
	if err != nil {
		t.Fatal(err)
	}
	token, _ := cfg.App.JWTConfig().NewSigner("").Sign("acme", time.Hour)
	signed := &http.Request{Header: http.Header{"Authorization": {"Bearer " + token}}}
	for i, step := range []struct {
		request  *http.Request
		expected int
	}{{&http.Request{}, 401}, {signed, 200}, {signed, 429}, {signed, 429}} {
		if got := l.CheckRequest(step.request, 1, endpoints...); got.Status != step.expected {
			t.Errorf("step %d: verdict = %+v, expected status %d", i, got, step.expected)
		}
	}
	if got, _ := l.AllowN(t.Context(), "loose", "acme", 1); got.Remaining != 1 {
		t.Errorf("denials were charged: %+v", got)
	}
}

func FuzzAcceptedConfigAllowsFirstRequest(f *testing.F) {
	const required = "fail_mode: fail_open, fallback_rate_per_process_micro: 1, policy_version: 1"
	for _, params := range []string{
		`algorithm: token_bucket, rate: 5/min, burst: 9, plans: {pro: {rate: 1000000000/day}, off: {rate: 0/s}}`,
		`algorithm: token_bucket, capacity_micro: 1500000, refill_rate_micro_per_sec: 0, tenants: {acme: {capacity_micro: 1073741824, refill_rate_micro_per_sec: 1}}`,
		`algorithm: sliding_window, limit: 1, window_size_micro: 4503599627370496, plans: {pro: {limit: 40, window_size_micro: 1000}}`,
		`algorithm: sliding_window, limit: 3, identity: anonymous, shadow: true`,
	} {
		f.Add("app: {redis_url: 'memory://', headers: ietf, anonymous_cookie_secret: fedcba9876543210fedcba9876543210}\n" +
			"policies: {a: {endpoint_id: a, " + required + ", " + params + "}}")
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "_file") {
			return
		}
		cfg, err := resolveConfig(text)
		if err != nil {
			return
		}
		cfg.App.RedisURL, cfg.App.JWKSURL = ratelimits.MemoryURL, "" // open no connection
		l := startLimiter(t, cfg)
		assertFirstRequestAllowed := func(client string, v Verdict) {
			v.SetHeaders(http.Header{})
			if v.Reason != limiter.ReasonAllowed || v.Remaining != v.Limit-1 || v.Reset < 0 {
				t.Errorf("%s: first verdict = %+v", client, v)
			}
		}
		for id, policy := range cfg.Policies {
			if policy.Identity == ratelimits.Anonymous {
				endpoint, _ := l.Endpoint(id)
				assertFirstRequestAllowed("anonymous client", l.CheckRequest(&http.Request{}, 1, endpoint))
				continue
			}
			planByTenant := map[string]string{"new\x00": ""} // no configured tenant name contains NUL
			for plan := range policy.Plans {
				planByTenant["new\x00"+plan] = plan
			}
			for tenant := range policy.Tenants {
				planByTenant[tenant] = ""
			}
			for tenant, plan := range planByTenant {
				checks, err := l.BuildChecks([]limiter.Request{{EndpointIDs: []string{id}, Tenant: tenant, Plan: plan, Cost: 1}})
				if err != nil {
					t.Fatal(err)
				}
				outcome, _ := l.CheckList(t.Context(), checks)
				assertFirstRequestAllowed(tenant, l.NewListVerdict(checks, &outcome))
			}
		}
	})
}
