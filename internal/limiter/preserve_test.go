package limiter

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestOverrideOfDurationKeepsUsage(t *testing.T) {
	for store, url := range map[string]string{"memory": ratelimits.MemoryURL, "redis": testenv.StartRedis(t).URL()} {
		for _, test := range []struct{ name, settings, override, keySuffix string }{
			{"shorter window", "algorithm: sliding_window, window: 1day", `"window": "1h"`, ""},
			{"window between plans", "algorithm: sliding_window, window: 1day, plans: {a: {window_size_micro: 1000}}", `"window": "1h"`, ""},
			{"shorter period", "algorithm: quota, period: month", `"period": "day"`, ""},
			{"longer period", "algorithm: quota, period: day", `"period": "month"`, ""},
			{"shorter lease", "algorithm: concurrency, lease_seconds: 600", `"lease_seconds": 300`, ""},
			{"longer lease", "algorithm: concurrency, lease_seconds: 600", `"lease_seconds": 900`, ""},
			{"longer window of a user", `algorithm: sliding_window, window: 1h, key: [tenant, "claim:sub"]`, `"window": "1day"`, "/ada"},
			{"longer period of a user", `algorithm: quota, period: day, key: [tenant, "claim:sub"]`, `"period": "month"`, "/ada"},
		} {
			t.Run(store+"/"+test.name, func(t *testing.T) {
				l, key := startSinglePolicy(t, url, "limit: 10, "+test.settings), test.name+test.keySuffix
				e, _ := l.Endpoint("api")
				assertRemainingAfter(t, l, key, 4, 6)
				l.ApplyOverrides(t.Context(), []Override{{"api", test.name, e.Algorithm, `{"limit": 20, ` + test.override + "}"}}, false)
				assertRemainingAfter(t, l, key, 1, 15)
				assertRemainingAfter(t, l, key, 16, 15)
			})
		}
	}
}

func TestLeaseIsReleasedAfterOverrideLengthensIt(t *testing.T) {
	l := startSinglePolicy(t, ratelimits.MemoryURL, "algorithm: concurrency, limit: 5")
	e, _ := l.Endpoint("api")
	outcome, err := l.Reserve(t.Context(), []Check{{Endpoint: e, Caller: (&Request{Tenant: "acme", Cost: 4}).Caller()}})
	if err != nil {
		t.Fatal(err)
	}
	l.ApplyOverrides(t.Context(), []Override{{"api", "acme", e.Algorithm, `{"lease_seconds": 86400}`}}, false)
	meteredLimiter{l, t}.assertSettled(outcome.Reservation, Settlement{}, true)
	assertRemainingAfter(t, l, "acme", 1, 4)
}

func TestSlowerTenantLimitExtendsRedisTTL(t *testing.T) {
	const settings = "algorithm: token_bucket, rate: 10/min"
	overrides := []Override{{"api", "acme", ratelimits.TokenBucket, `{"rate": "10/day"}`}}
	for name, applyLimit := range map[string]func(l *Limiter, url string) error{
		"override": func(l *Limiter, _ string) error {
			l.ApplyOverrides(t.Context(), overrides, false)
			return nil
		},
		"reloaded tenant entry": func(l *Limiter, url string) error {
			return l.Update(resolveSinglePolicy(t, url, settings+", tenants: {acme: {rate: 10/day}}"))
		},
		"override set before startup": func(l *Limiter, _ string) error {
			l.overrides = nil
			l.ApplyOverrides(t.Context(), overrides, true)
			return nil
		},
	} {
		url := testenv.StartRedis(t).URL()
		l := startSinglePolicy(t, url, settings)
		assertRemainingAfter(t, l, "acme", 10, 0)
		if err := applyLimit(l, url); err != nil {
			t.Fatal(err)
		}
		options, err := redis.ParseURL(url)
		if err != nil {
			t.Fatal(err)
		}
		client := redis.NewClient(options)
		defer client.Close()
		key := fmt.Sprintf("sentinel:v1:%x:api:1", sha256.Sum256([]byte("acme")))
		if ttl := client.PTTL(t.Context(), key).Val(); ttl < 23*time.Hour {
			t.Errorf("%s: TTL = %s, expected the day in which the bucket refills", name, ttl)
		}
	}
}
