package ratelimit_test

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/ratelimit"
)

func startBenchmarkGuard(b *testing.B) *ratelimit.Guard {
	cfg := ratelimit.NewConfig(map[string]ratelimit.Policy{"api": {Rate: "1000000000/s"}})
	guard, err := ratelimit.New(b.Context(), cfg, ratelimit.WithRegisterer(prometheus.NewRegistry()))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = guard.Close() })
	return guard
}

func BenchmarkAllowMemoryStore(b *testing.B) {
	guard, ctx := startBenchmarkGuard(b), b.Context()
	for b.Loop() {
		if decision, err := guard.Allow(ctx, "api", "acme"); !decision.Allowed {
			b.Fatalf("Allow = %+v, %v", decision, err)
		}
	}
}

func BenchmarkReserveAndSettleMemoryStore(b *testing.B) {
	guard, ctx := startBenchmarkGuard(b), b.Context()
	request := ratelimit.Request{EndpointIDs: []string{"api"}, Tenant: "acme", Cost: 5}
	for b.Loop() {
		reservation, _ := guard.Reserve(ctx, request)
		if isSettled, err := guard.Settle(ctx, reservation.ID, 3); !isSettled {
			b.Fatalf("Settle = %t, %v after %+v", isSettled, err, reservation)
		}
	}
}
