package ratelimit_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/ratelimit"
)

func TestSettlementIsRetriedAfterStoreFailure(t *testing.T) {
	cfg := ratelimit.NewConfig(map[string]ratelimit.Policy{"tokens": {Limit: 1000, Window: "1h"}})
	url := testenv.StartRedis(t).URL()
	cfg.App.RedisURL, cfg.App.RedisTimeoutMS = ratelimit.Secret(url), 30_000
	guard, err := ratelimit.New(t.Context(), cfg, ratelimit.WithLogger(slog.New(slog.DiscardHandler)), ratelimit.WithRegisterer(prometheus.NewRegistry()))
	if err != nil {
		t.Fatal(err)
	}
	defer guard.Close()
	options, _ := redis.ParseURL(url)
	client := redis.NewClient(options)
	defer client.Close()
	setScriptPermission := func(rule string) {
		if err := client.ACLSetUser(t.Context(), "default", rule).Err(); err != nil {
			t.Fatal(err)
		}
	}

	keyFunc := func(*http.Request) (tenant, plan string, err error) { return "acme", "", nil }
	limit := guard.Middleware(ratelimit.Route{EndpointIDs: []string{"tokens"}, KeyFunc: keyFunc, Cost: 50, MaxCost: 900})
	limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		ratelimit.SetCost(r.Context(), 300)
		setScriptPermission("-@scripting")
	})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	setScriptPermission("+@scripting")

	testenv.WaitUntil(t, "the estimate of 50 is corrected to 300", func() bool {
		decision, err := guard.Peek(t.Context(), ratelimit.Request{EndpointIDs: []string{"tokens"}, Tenant: "acme"})
		return err == nil && decision.Remaining == 700
	})
}
