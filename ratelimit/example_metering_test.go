package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/sentinel/sentinel/ratelimit"
)

func ExampleNewConfig() {
	ctx := context.Background()
	guard, err := ratelimit.New(ctx, ratelimit.NewConfig(map[string]ratelimit.Policy{"api": {Rate: "100/hour"}}))
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	decision, _ := guard.Allow(ctx, "api", "ada")
	fmt.Println(decision.Allowed, decision.Remaining)
	// Output: true 99
}

func ExampleGuard_Reserve() {
	ctx := context.Background()
	guard, err := ratelimit.New(ctx, ratelimit.NewConfig(map[string]ratelimit.Policy{
		"requests": {Limit: 60, Window: "1h"},
		"tokens":   {Limit: 10_000, Window: "1h"},
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	requests := ratelimit.Request{EndpointIDs: []string{"requests"}, Tenant: "acme"}
	tokens := ratelimit.Request{EndpointIDs: []string{"tokens"}, Tenant: "acme", Cost: 500}
	reservation, err := guard.Reserve(ctx, requests, tokens)
	if err != nil || !reservation.Allowed {
		return
	}
	for range 2 {
		settled, _ := guard.Settle(ctx, reservation.ID, 120)
		fmt.Println("settled:", settled)
	}
	requestBalance, _ := guard.Peek(ctx, requests)
	tokenBalance, _ := guard.Peek(ctx, tokens)
	fmt.Println(requestBalance.Remaining, tokenBalance.Remaining)
	// Output:
	// settled: true
	// settled: false
	// 59 9880
}

func ExampleGuard_Update() {
	ctx := context.Background()
	guard, err := ratelimit.New(ctx, ratelimit.NewConfig(map[string]ratelimit.Policy{"api": {Limit: 10}}))
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	before, _ := guard.AllowN(ctx, "api", "acme", 4)
	if err := guard.Update(ratelimit.NewConfig(map[string]ratelimit.Policy{"api": {Limit: 20}})); err != nil {
		log.Print(err)
	}
	updated, _ := guard.Allow(ctx, "api", "acme")
	if err := guard.Reset(ctx, "api", "acme"); err != nil {
		log.Print(err)
	}
	reset, _ := guard.Allow(ctx, "api", "acme")
	fmt.Println(before.Remaining, updated.Remaining, reset.Remaining)
	// Output: 6 15 19
}

func ExampleGuard_Middleware() {
	guard, err := ratelimit.New(context.Background(), ratelimit.NewConfig(map[string]ratelimit.Policy{
		"login": {Rate: "2/15min", Key: []string{"address"}},
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	countFailures := guard.Middleware(ratelimit.Route{EndpointIDs: []string{"login"}, CountOn: []int{http.StatusUnauthorized}})
	login := countFailures(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	for _, password := range []string{"right", "wrong", "right", "wrong", "wrong"} {
		request, response := httptest.NewRequest(http.MethodPost, "/login", nil), httptest.NewRecorder()
		request.SetBasicAuth("ada", password)
		login.ServeHTTP(response, request)
		fmt.Print(response.Code, " ")
	}
	// Output: 200 401 200 401 429
}

func ExampleSetCost() {
	identifyTenant := func(*http.Request) (tenant, plan string, err error) {
		return "acme", "", nil // look up the request's API key or session here
	}
	guard, err := ratelimit.New(context.Background(),
		ratelimit.NewConfig(map[string]ratelimit.Policy{"rows": {Limit: 1000, Window: "1h"}}), ratelimit.WithKeyFunc(identifyTenant))
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	meterRows := guard.Middleware(ratelimit.Route{EndpointIDs: []string{"rows"}, MaxCost: 500})
	export := meterRows(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { ratelimit.SetCost(r.Context(), 600) }))
	for range 3 {
		response := httptest.NewRecorder()
		export.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/export", nil))
		fmt.Print(response.Code, " ")
	}
	// Output: 200 200 429
}

func ExampleGuard_RoundTripper() {
	guard, err := ratelimit.New(context.Background(), ratelimit.NewConfig(map[string]ratelimit.Policy{"partner": {Rate: "1/hour"}}))
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()
	partner := httptest.NewServer(http.NotFoundHandler())
	defer partner.Close()

	client := &http.Client{Timeout: time.Minute, Transport: guard.RoundTripper(nil, ratelimit.Request{EndpointIDs: []string{"partner"}})}
	for range 2 {
		response, err := client.Get(partner.URL)
		if denied, ok := errors.AsType[*ratelimit.DeniedError](err); ok {
			fmt.Println("retry after", denied.Decision.RetryAfter.Round(time.Hour))
		} else if err == nil {
			fmt.Println(response.Status)
			response.Body.Close()
		}
	}
	// Output:
	// 404 Not Found
	// retry after 1h0m0s
}
