package ratelimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/ratelimit"
)

func TestRequestWithoutEstimateCountsAsMaxCostInFlight(t *testing.T) {
	cfg := ratelimit.NewConfig(map[string]ratelimit.Policy{"rows": {Key: []string{"global"}, Limit: 1000, Window: "1h"}})
	guard, err := ratelimit.New(t.Context(), cfg, ratelimit.WithRegisterer(prometheus.NewRegistry()))
	if err != nil {
		t.Fatal(err)
	}
	defer guard.Close()
	var handler http.Handler
	sendRequest := func() { handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)) }
	inFlightCount := 0
	// Each admitted request starts another before it ends.
	handler = guard.Middleware(ratelimit.Route{EndpointIDs: []string{"rows"}, MaxCost: 250})(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		inFlightCount++
		sendRequest()
		ratelimit.SetCost(r.Context(), 100)
	}))
	sendRequest()
	decision, err := guard.Peek(t.Context(), ratelimit.Request{EndpointIDs: []string{"rows"}, Tenant: "global"})
	if inFlightCount != 4 || decision.Remaining != 600 || err != nil {
		t.Errorf("%d requests were in flight, and Peek = %+v, %v; expected 4, with 600 remaining", inFlightCount, decision, err)
	}
}
