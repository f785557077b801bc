package ratelimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"

	"github.com/sentinel/sentinel/ratelimit"
)

func Example() {
	cfg, err := ratelimit.LoadConfig("sentinel.json")
	if err != nil {
		log.Fatal(err)
	}
	guard, err := ratelimit.New(context.Background(), cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	tailor := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		decision, _ := ratelimit.FromContext(r.Context())
		fmt.Fprintln(w, "requests left:", decision.Remaining)
	})
	mux := http.NewServeMux()
	mux.Handle("POST /tailor", guard.For("resumint.tailor")(tailor))

	behindBalancer := ratelimit.TrustProxies(netip.MustParsePrefix("10.0.0.0/8"))
	log.Print(http.ListenAndServe("127.0.0.1:8080", behindBalancer(mux)))
}

func ExampleGuard_Allow() {
	ctx := context.Background()
	guard, err := ratelimit.New(ctx, ratelimit.Config{
		App: ratelimit.App{
			RedisURL:              "memory://",
			JWTSecret:             "dev-only-secret-change-me-0123456789abcdef",
			JWTAlgorithmAllowlist: []string{"HS256"},
		},
		Policies: map[string]ratelimit.Policy{"reports.export": {
			EndpointID:                  "reports.export",
			Algorithm:                   ratelimit.SlidingWindow,
			Limit:                       2,
			FailMode:                    ratelimit.FailClosed,
			FallbackRatePerProcessMicro: 1_000_000,
			PolicyVersion:               1,
		}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	for range 3 {
		decision, _ := guard.Allow(ctx, "reports.export", "acme")
		fmt.Println(decision.Reason, decision.Remaining)
	}
	// Output:
	// allowed 1
	// allowed 0
	// rate_limited 0
}

func ExampleGuard_AnonymousFor() {
	guard, err := ratelimit.New(context.Background(), ratelimit.Config{
		App: ratelimit.App{RedisURL: "memory://", AnonymousCookieSecret: "anon-dev-only-secret-change-me-0123456789abcdef"},
		Policies: map[string]ratelimit.Policy{"auth.login": {
			EndpointID:                  "auth.login",
			Identity:                    ratelimit.Anonymous,
			Algorithm:                   ratelimit.TokenBucket,
			CapacityMicro:               1_000_000, // one request,
			RefillRateMicroPerSec:       10_000,    // then one every 100 seconds
			FailMode:                    ratelimit.FailOpen,
			FallbackRatePerProcessMicro: 1_000_000,
			PolicyVersion:               1,
		}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	login := guard.AnonymousFor("auth.login")(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for range 2 {
		response := httptest.NewRecorder()
		login.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/login", nil))
		fmt.Println(response.Code, "cookies:", len(response.Header().Values("Set-Cookie")))
	}
	// Output:
	// 200 cookies: 1
	// 429 cookies: 0
}
