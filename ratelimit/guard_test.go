package ratelimit_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
	"github.com/sentinel/sentinel/ratelimit"
)

const (
	jwtSecret    = "dev-only-secret-change-me-0123456789abcdef"
	cookieSecret = "anon-" + jwtSecret
)

// newWindowPolicy returns a fail-closed policy of limit requests per hour.
func newWindowPolicy(id string, limit int64) ratelimit.Policy {
	return ratelimit.Policy{
		EndpointID: id, Algorithm: ratelimit.SlidingWindow, Limit: limit, WindowSizeMicro: 3600e6,
		FailMode: ratelimit.FailClosed, FallbackRatePerProcessMicro: 2000, PolicyVersion: 1,
	}
}

// newNoRefillPolicy returns a token bucket policy that never refills.
func newNoRefillPolicy(id string, tokens int64) ratelimit.Policy {
	p := newWindowPolicy(id, 0)
	p.Algorithm, p.CapacityMicro, p.WindowSizeMicro = ratelimit.TokenBucket, tokens*1e6, 0
	return p
}

func makeAnonymous(p ratelimit.Policy) ratelimit.Policy {
	p.Identity = ratelimit.Anonymous
	return p
}

// newConfig returns a Config whose Redis timeout is long enough for a loaded machine.
func newConfig(url string, policies ...ratelimit.Policy) ratelimit.Config {
	cfg := ratelimit.Config{Policies: map[string]ratelimit.Policy{}, App: ratelimit.App{
		RedisURL: ratelimit.Secret(url), RedisTimeoutMS: 30_000,
		JWTSecret: jwtSecret, JWTAlgorithmAllowlist: []string{"HS256"}, AnonymousCookieSecret: cookieSecret,
	}}
	for _, p := range policies {
		cfg.Policies[p.EndpointID] = p
	}
	return cfg
}

func startGuard(t *testing.T, cfg ratelimit.Config, options ...ratelimit.Option) *ratelimit.Guard {
	t.Helper()
	guard, err := ratelimit.New(t.Context(), cfg, append([]ratelimit.Option{ratelimit.WithLogger(slog.New(slog.DiscardHandler))}, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = guard.Close() })
	return guard
}

func runOnBothStores(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("memory", func(t *testing.T) { test(t, "memory://") })
	t.Run("redis", func(t *testing.T) { test(t, testenv.StartRedis(t).URL()) })
}

func newTenantRequest(name string) *http.Request {
	claims := jwt.MapClaims{"sub": name, "exp": time.Now().Add(time.Hour).Unix()}
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(jwtSecret))
	return newRequestFrom("192.0.2.1:1", "Authorization", "Bearer "+token)
}

func newRequestFrom(address string, header ...string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", nil)
	r.RemoteAddr = address
	if header != nil {
		r.Header.Set(header[0], header[1])
	}
	return r
}

type middleware = func(http.Handler) http.Handler

func serveRequest(limit middleware, r *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		decision, ok := ratelimit.FromContext(r.Context())
		fmt.Fprint(w, ok, " ", decision.Reason, " ", decision.Remaining)
	})).ServeHTTP(response, r)
	return response
}

func collectStatuses(limit middleware, requestCount int, r *http.Request) string {
	var codes []string
	for range requestCount {
		codes = append(codes, fmt.Sprint(serveRequest(limit, r).Code))
	}
	return strings.Join(codes, " ")
}

func formatResponse(response *httptest.ResponseRecorder) string {
	text := fmt.Sprint(response.Code, " ", response.Body)
	for _, name := range []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "Retry-After", "WWW-Authenticate"} {
		if value := response.Header().Get(name); value != "" {
			text += " " + strings.TrimPrefix(name, "X-RateLimit-") + "=" + value
		}
	}
	return text
}

func TestResponses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refilling := newNoRefillPolicy("refilling", 2)
		refilling.RefillRateMicroPerSec = 400_000
		guard := startGuard(t, newConfig("memory://", refilling, newNoRefillPolicy("fixed", 1)))
		for _, step := range []struct {
			pause    time.Duration
			id       string
			request  *http.Request
			response string
		}{
			{0, "refilling", newRequestFrom("192.0.2.1:1", "X-Sentinel-Tenant", "acme"), `401 {"detail":"authentication required"} WWW-Authenticate=Bearer`},
			{0, "refilling", newTenantRequest("acme"), "200 true allowed 1 Limit=2 Remaining=1 Reset=3"},
			{0, "refilling", newTenantRequest("acme"), "200 true allowed 0 Limit=2 Remaining=0 Reset=5"},
			{0, "refilling", newTenantRequest("acme"), `429 {"detail":"rate limit exceeded"} Limit=2 Remaining=0 Reset=5 Retry-After=3`},
			{0, "refilling", newTenantRequest("Acme"), "200 true allowed 1 Limit=2 Remaining=1 Reset=3"},
			{3 * time.Second, "refilling", newTenantRequest("acme"), "200 true allowed 0 Limit=2 Remaining=0 Reset=5"},
			{0, "fixed", newTenantRequest("acme"), "200 true allowed 0 Limit=1 Remaining=0 Reset=0"},
			{0, "fixed", newTenantRequest("acme"), `429 {"detail":"rate limit exceeded"} Limit=1 Remaining=0 Reset=0`},
		} {
			time.Sleep(step.pause)
			assert.Equal(t, step.id, formatResponse(serveRequest(guard.For(step.id), step.request)), step.response)
		}
	})
}

func TestRetryAfterIsSufficientOnRedis(t *testing.T) {
	t.Parallel()
	shortWindow := newWindowPolicy("api", 40)
	shortWindow.WindowSizeMicro = 200_000
	guard := startGuard(t, newConfig(testenv.StartRedis(t).URL(), shortWindow))
	for range 3 {
		var decision ratelimit.Decision
		testenv.WaitUntil(t, "a denial", func() bool {
			for range 50 {
				decision = mustAllow(t, guard, "api", "acme")
				if !decision.Allowed {
					break
				}
			}
			return !decision.Allowed
		})
		time.Sleep(decision.RetryAfter) // the wait under test
		assert.Equal(t, "after waiting", mustAllow(t, guard, "api", "acme").Allowed, true)
	}
}

func mustAllow(t *testing.T, guard *ratelimit.Guard, id, tenant string) ratelimit.Decision {
	t.Helper()
	decision, err := guard.Allow(t.Context(), id, tenant)
	require.NoError(t, err)
	return decision
}

func TestAnonymous(t *testing.T) {
	runOnBothStores(t, func(t *testing.T, url string) {
		limit := startGuard(t, newConfig(url, makeAnonymous(newWindowPolicy("login", 3)))).AnonymousFor("login")

		first := httptest.NewRecorder()
		limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusUnauthorized) })).
			ServeHTTP(first, newRequestFrom("1.2.3.4:80", "Cookie", "sentinel_anon_id=é"))
		cookie, _, _ := strings.Cut(first.Header().Get("Set-Cookie"), ";")
		assert.Equal(t, "a cookie with the handler's 401", strings.HasPrefix(cookie, "sentinel_anon_id="), true)

		assert.Equal(t, "IPv4-mapped form of the address", collectStatuses(limit, 3, newRequestFrom("::ffff:1.2.3.4")), "200 200 429")
		assert.Equal(t, "a cookie with a denial", serveRequest(limit, newRequestFrom("1.2.3.4")).Header().Get("Set-Cookie"), "")
		assert.Equal(t, "cookie from an exhausted address", collectStatuses(limit, 3, newRequestFrom("1.2.3.4", "Cookie", cookie)), "429 429 429")
		for i, expected := range []string{"200 2", "200 1", "200 0", "429 0"} {
			response := serveRequest(limit, newRequestFrom(fmt.Sprint("5.5.5.", i), "Cookie", cookie))
			assert.Equal(t, "same cookie from a new address", fmt.Sprint(response.Code, " ", response.Header().Get("X-RateLimit-Remaining")), expected)
			assert.Equal(t, "a second cookie", response.Header().Get("Set-Cookie"), "")
		}
		assert.Equal(t, "the address where the cookie was denied", collectStatuses(limit, 4, newRequestFrom("5.5.5.3")), "200 200 200 429")

		admitted := 0
		for i := range 50 {
			admitted += strings.Count(collectStatuses(limit, 1, newRequestFrom(fmt.Sprintf("[2001:db8::%x]:1", i))), "200")
		}
		assert.Equal(t, "from one IPv6 network", admitted, 3)
	})
}

func TestTrustProxies(t *testing.T) {
	limit := startGuard(t, newConfig("memory://", makeAnonymous(newWindowPolicy("login", 1)))).AnonymousFor("login")
	limitBehindProxy := func(next http.Handler) http.Handler {
		return ratelimit.TrustProxies(netip.MustParsePrefix("10.0.0.0/8"))(limit(next))
	}
	for _, step := range []struct{ peer, forwarded, expected string }{
		{"10.0.0.1:1", "1.1.1.1", "200"}, {"10.0.0.1:1", "2.2.2.2", "200"}, {"10.0.0.2:1", "3.3.3.3, 1.1.1.1", "429"}, {"2.2.2.2:1", "4.4.4.4", "429"},
	} {
		assert.Equal(t, step.forwarded, collectStatuses(limitBehindProxy, 1, newRequestFrom(step.peer, "X-Forwarded-For", step.forwarded)), step.expected)
	}
}

func TestInvalidArguments(t *testing.T) {
	guard := startGuard(t, newConfig("memory://", newWindowPolicy("api.read", 1), makeAnonymous(newWindowPolicy("login", 1))))
	for expected, register := range map[string]func(){
		`did you mean "api.read"?`: func() { guard.For("api.reed") },
		"use AnonymousFor":         func() { guard.For("login") },
		"use For":                  func() { guard.AnonymousFor("api.read") },
	} {
		func() {
			defer func() { assert.Equal(t, expected, strings.Contains(fmt.Sprint(recover()), expected), true) }()
			register()
		}()
	}
	for _, arguments := range [][2]string{{"other", "acme"}, {"login", "acme"}, {"api.read", " "}} {
		if _, err := guard.Allow(t.Context(), arguments[0], arguments[1]); err == nil {
			t.Errorf("Allow(%q) succeeded, expected an error", arguments)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := guard.Allow(ended, "api.read", "acme")
	assert.Equal(t, "cancelled context", errors.Is(err, context.Canceled), true)
	assert.Equal(t, "allowed after the invalid calls", mustAllow(t, guard, "api.read", "acme").Allowed, true)
}

func TestRedisKeysMatchReference(t *testing.T) {
	type key struct {
		Sub, Identity, Key string
		ID                 string `json:"endpoint_id"`
		Version            int64  `json:"policy_version"`
	}
	var reference struct {
		Tenants   []key `json:"tenant_keys"`
		Anonymous []key `json:"anonymous_keys"`
		Cookies   []struct{ Value string }
	}
	data, _ := os.ReadFile(testenv.RequireDataPath(t, "limiter", "identities.json"))
	require.NoError(t, json.Unmarshal(data, &reference))
	server := testenv.StartRedis(t)
	for _, k := range reference.Tenants {
		p := newNoRefillPolicy(k.ID, 5)
		p.PolicyVersion = k.Version
		serveRequest(startGuard(t, newConfig(server.URL(), p)).For(k.ID), newTenantRequest(k.Sub))
	}
	login := startGuard(t, newConfig(server.URL(), makeAnonymous(newNoRefillPolicy("auth.login", 5)))).AnonymousFor("auth.login")
	serveRequest(login, newRequestFrom("203.0.113.7:1", "Cookie", "sentinel_anon_id="+reference.Cookies[1].Value))
	serveRequest(login, newRequestFrom("@"))

	client := redis.NewClient(&redis.Options{Addr: server.Address})
	defer client.Close()
	assert.Equal(t, "keys", client.DBSize(t.Context()).Val(), 6)
	for _, k := range reference.Tenants {
		assert.Equal(t, "the expiry of "+k.Sub, client.TTL(t.Context(), k.Key).Val(), -1)
	}
	for _, k := range reference.Anonymous {
		assert.Equal(t, "the expiry of "+k.Identity, client.TTL(t.Context(), k.Key).Val().Round(time.Hour), 30*24*time.Hour)
	}
}

func scrapeMetrics(registry *prometheus.Registry) string {
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	return response.Body.String()
}

func TestMetricsAndLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		registry := prometheus.NewRegistry()
		guard := startGuard(t, newConfig("memory://", newWindowPolicy("api", 2), makeAnonymous(newWindowPolicy("login", 1))),
			ratelimit.WithRegisterer(registry), ratelimit.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		collectStatuses(guard.For("api"), 1000, newTenantRequest("tenant-a"))
		collectStatuses(guard.AnonymousFor("login"), 2, newRequestFrom("203.0.113.7:1"))

		output := scrapeMetrics(registry) + log.String()
		for _, expected := range []string{
			`sentinel_decisions_total{decision_reason="allowed",endpoint_id="api"} 2`,
			`sentinel_decisions_total{decision_reason="rate_limited",endpoint_id="api"} 998`,
			`sentinel_evaluate_latency_microseconds_count{decision_reason="rate_limited",endpoint_id="api"} 998`,
			`sentinel_breaker_state 0`,
			`identity_mode=tenant_jwt identity_hash=80a707af\w{56} endpoint_id=api decision_reason=rate_limited latency_micro=0 breaker_state=closed`,
			`identity_mode=anonymous identity_hash=9100cc20\w{56} endpoint_id=login`,
			`is published in Sentinel's repository`, // the fixture uses the example's secrets
		} {
			assert.Equal(t, expected, regexp.MustCompile(expected).MatchString(output), true)
		}
		assert.Equal(t, "lines logged", strings.Count(log.String(), "\n"), 12)
		assert.Equal(t, "output contains a raw identity", strings.Contains(output, "tenant-a") || strings.Contains(output, "203.0.113"), false)
	})
}

func TestLinksNoServerCode(t *testing.T) {
	output, err := exec.Command(testenv.RequireProgram(t, "go"), "list", "-deps", ".").Output()
	require.NoError(t, err)
	assert.Equal(t, "linked", regexp.MustCompile(`(?m)^database/sql$|sqlite|pgx|mcp|modelcontextprotocol|console`).FindString(string(output)), "")
}
