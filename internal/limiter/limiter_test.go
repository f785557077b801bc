package limiter

import (
	"context"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/strictdecode"
	"github.com/sentinel/sentinel/internal/testenv"
)

func resolveConfig(t *testing.T, text string, env map[string]string) (ratelimits.Config, error) {
	t.Helper()
	root, err := strictdecode.Parse("sentinel.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		ratelimits.Config
		Port int `key:"port"`
	}
	root.Decode(&file)
	file.Resolve(root, func(name string) string { return env[name] })
	return file.Config, root.Err()
}

func TestResolve(t *testing.T) {
	const policy = "policies: {a: {endpoint_id: a, algorithm: sliding_window, limit: 1, fail_mode: fail_open, fallback_rate_per_process_micro: 1, policy_version: 1"
	for _, test := range []struct {
		text                       string
		env                        map[string]string
		expectedURL, expectedError string
	}{
		{text: "port: 1", expectedURL: ratelimits.MemoryURL},
		{text: policy + "}}", expectedURL: ratelimits.MemoryURL},
		{text: "port: 1", env: map[string]string{ratelimits.EnvRedisURL: "redis://cache"}, expectedURL: "redis://cache"},
		{text: "app: {}", expectedError: "app.redis_url: is required"},
		{text: policy + ", identity: anonymous}}", expectedError: "app.anonymous_cookie_secret: is required"},
		{text: "app: {redis_url: 'memory://', mcp_audience: x}", expectedError: "app.jwt_secret: is required"},
		{text: "app: {redis_url: 'memory://', mcp_audience: x}", expectedError: "app.jwt_algorithm_allowlist: must name"},
		{text: "app: {redis_url: 'memory://', allow_any_tenant: true}", expectedError: "without mcp_audience"},
	} {
		cfg, err := resolveConfig(t, test.text, test.env)
		if test.expectedError == "" && (err != nil || string(cfg.App.RedisURL) != test.expectedURL) ||
			test.expectedError != "" && (err == nil || !strings.Contains(err.Error(), test.expectedError)) {
			t.Errorf("%s: Resolve error = %v", test.text, err)
		}
	}
}

func TestInheritedErrorIsReportedOnce(t *testing.T) {
	_, err := resolveConfig(t, `policies: {a: {endpoint_id: a, algorithm: token_bucket, rate: 9/fortnight, plans: {pro: {burst: 7}},
  fail_mode: fail_open, fallback_rate_per_process_micro: 1, policy_version: 1}}`, nil)
	if err == nil || !strings.Contains(err.Error(), "policies.a.rate: must be") || strings.Contains(err.Error(), "plans") {
		t.Errorf("error = %v, expected an error for the base rate only", err)
	}
}

func startLimiter(t *testing.T, url string) *Limiter {
	t.Helper()
	cfg, err := resolveConfig(t, "app: {redis_timeout_ms: 30000}", map[string]string{ratelimits.EnvRedisURL: url})
	if err != nil {
		t.Fatal(err)
	}
	l, err := New(t.Context(), cfg, Options{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func TestGlobalLimit(t *testing.T) {
	server := testenv.StartRedis(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assertAllowedCount := func(label string, l *Limiter, globalLimit GlobalLimit, id string, limit int64, expected int) {
		t.Helper()
		admitted := 0
		for range 10 {
			if allowed, wait := l.AllowGlobal(ctx, globalLimit, id, limit); allowed {
				admitted++
			} else if wait <= 0 || wait > time.Minute {
				t.Errorf("%s: retryAfter = %s, expected at most a minute", label, wait)
			}
		}
		if admitted != expected {
			t.Errorf("%s: admitted %d, expected %d", label, admitted, expected)
		}
	}
	local, shared, replica := startLimiter(t, ratelimits.MemoryURL), startLimiter(t, server.URL()), startLimiter(t, server.URL())
	for _, l := range []*Limiter{local, shared} {
		for globalLimit := range GlobalLimit(len(globalLimitNamespaces)) {
			assertAllowedCount("separate namespace", l, globalLimit, "a", 3, 3)
		}
		assertAllowedCount("a raised limit", l, TenantLimit, "a", 5, 2)
		assertAllowedCount("no limit", l, TenantLimit, "a", 0, 10)
		assertAllowedCount("a huge limit", l, TenantLimit, "b", math.MaxInt64, 10)
	}
	for _, l := range []*Limiter{local, shared, shared} {
		spent, _ := l.GetGlobalUsage(t.Context(), TenantLimit, "a", 9)
		unused, _ := l.GetGlobalUsage(t.Context(), TenantLimit, "z", 9)
		if spent != 5 || unused != 0 {
			t.Errorf("usage = %d and %d, expected 5 and 0", spent, unused)
		}
	}
	assertAllowedCount("another replica", replica, TenantLimit, "a", 6, 1)
	server.Kill()
	assertAllowedCount("while Redis is down", shared, TenantLimit, "c", 3, 3)
	assertAllowedCount("second replica while Redis is down", replica, TenantLimit, "c", 3, 3)
}
