package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
	"github.com/sentinel/sentinel/ratelimit"
)

func identifyAcme(*http.Request) (tenant, plan string, err error) { return "acme", "", nil }

func startMeteringGuard(t *testing.T, options ...ratelimit.Option) *ratelimit.Guard {
	return startGuard(t, ratelimit.NewConfig(map[string]ratelimit.Policy{
		"requests": {Limit: 100, Window: "1h"},
		"tokens":   {Limit: 10_000, Window: "1h"},
		"active":   {Limit: 1, LeaseSeconds: 3},
		"second":   {Rate: "10/s", Burst: 1},
		"once":     {Rate: "0/s", Burst: 1},
	}), append(options, ratelimit.WithKeyFunc(identifyAcme))...)
}

func newAcmeRequest(cost int64, endpointIDs ...string) ratelimit.Request {
	return ratelimit.Request{EndpointIDs: endpointIDs, Tenant: "acme", Cost: cost}
}

// formatUsage returns what acme has spent of requests, tokens and active.
func formatUsage(t *testing.T, guard *ratelimit.Guard) string {
	var counts []any
	for _, id := range []string{"requests", "tokens", "active"} {
		decision, err := guard.Peek(t.Context(), newAcmeRequest(1, id))
		require.NoError(t, err)
		counts = append(counts, decision.Limit-decision.Remaining)
	}
	return fmt.Sprint(counts...)
}

func TestMiddlewareSettlement(t *testing.T) {
	metered := ratelimit.Route{EndpointIDs: []string{"requests", "tokens", "active"}, Cost: 50, MaxCost: 900}
	login := ratelimit.Route{EndpointIDs: []string{"requests"}, CountOn: []int{http.StatusUnauthorized}}
	writeStatus := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
	}
	abortHandler := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for name, test := range map[string]struct {
		route          ratelimit.Route
		handler        http.HandlerFunc
		isDisconnected bool
		expected       string
	}{
		"reported cost":      {metered, func(_ http.ResponseWriter, r *http.Request) { ratelimit.SetCost(r.Context(), 120) }, false, "1 120 0"},
		"negative cost":      {metered, func(_ http.ResponseWriter, r *http.Request) { ratelimit.SetCost(r.Context(), -1) }, false, "1 900 0"},
		"no cost":            {metered, writeStatus(200), false, "1 900 0"},
		"error":              {metered, writeStatus(500), false, "1 0 0"},
		"metered disconnect": {metered, writeStatus(500), true, "1 900 0"},
		"metered panic":      {metered, abortHandler, false, "1 900 0"},
		"wrong password":     {login, writeStatus(401), false, "1 0 0"},
		"right password":     {login, func(http.ResponseWriter, *http.Request) {}, false, "0 0 0"},
		"login disconnect":   {login, writeStatus(500), true, "1 0 0"},
		"login panic":        {login, abortHandler, false, "1 0 0"},
	} {
		guard := startMeteringGuard(t)
		ctx, cancel := context.WithCancel(t.Context())
		if test.isDisconnected {
			cancel()
		}
		func() {
			defer func() { assert.Equal(t, name+" panics", recover() != nil, strings.HasSuffix(name, "panic")) }()
			guard.Middleware(test.route)(test.handler).ServeHTTP(httptest.NewRecorder(), newRequestFrom("192.0.2.1:1").WithContext(ctx))
		}()
		cancel()
		assert.Equal(t, name, formatUsage(t, guard), test.expected)
	}
}

func TestMiddlewareRenewsLeaseUntilLastWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := startMeteringGuard(t)
		guard.ForN(5, "tokens", "active")(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "2")
			fmt.Fprint(w, "a")
			time.Sleep(time.Minute)
			assert.Equal(t, "usage during the response", formatUsage(t, guard), "0 5 1")
			fmt.Fprint(w, "b")
			assert.Equal(t, "usage after the last byte", formatUsage(t, guard), "0 5 0")
		})).ServeHTTP(httptest.NewRecorder(), newRequestFrom("192.0.2.1:1"))
	})
}

func TestHijackedConnectionKeepsLeaseAfterHandlerReturns(t *testing.T) {
	guard, connections := startMeteringGuard(t), make(chan net.Conn)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var conn net.Conn
		guard.For("active")(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ = http.NewResponseController(w).Hijack()
		})).ServeHTTP(w, r)
		connections <- conn
	}))
	defer server.Close()
	client, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	defer client.Close()
	fmt.Fprint(client, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	conn := <-connections
	assert.Equal(t, "usage while open", formatUsage(t, guard), "0 0 1")
	require.NoError(t, conn.Close())
	assert.Equal(t, "usage after Close", formatUsage(t, guard), "0 0 0")
}

func TestMiddlewareNeedsTenantSource(t *testing.T) {
	guard := startGuard(t, ratelimit.NewConfig(map[string]ratelimit.Policy{"api": {Rate: "1/s"}, "address": {Rate: "1/day", Key: []string{"address"}}}))
	assert.Equal(t, "statuses", collectStatuses(guard.For("address"), 2, newRequestFrom("192.0.2.1:1")), "200 429")
	defer func() {
		assert.Equal(t, "panic names WithKeyFunc", strings.Contains(fmt.Sprint(recover()), "WithKeyFunc"), true)
	}()
	guard.For("api")
}

func TestWaitPacesCallersWithLinearAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callerCount = 50
		registry := prometheus.NewRegistry()
		guard, start := startMeteringGuard(t, ratelimit.WithRegisterer(registry)), time.Now()
		var group sync.WaitGroup
		for range callerCount {
			group.Go(func() { assert.Equal(t, "error", guard.Wait(t.Context(), newAcmeRequest(1, "second")), nil) })
		}
		group.Wait()
		assert.Equal(t, "virtual time", time.Since(start).Round(100*time.Millisecond), 4900*time.Millisecond)
		families, err := registry.Gather()
		require.NoError(t, err)
		attemptCount := 0.0
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				attemptCount += metric.GetCounter().GetValue()
			}
		}
		if attemptCount < callerCount || attemptCount > 3*callerCount {
			t.Errorf("got %v attempts, expected from 1 to 3 for each of %d callers", attemptCount, callerCount)
		}
	})
}

func TestWaitFailsImmediatelyIfItCannotSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard, start := startMeteringGuard(t), time.Now()
		require.NoError(t, guard.Wait(t.Context(), newAcmeRequest(1, "once", "second")))
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		for expected, request := range map[string]ratelimit.Request{
			"exceeds the capacity":           newAcmeRequest(101, "requests"),
			"no retry can succeed":           newAcmeRequest(1, "once"),
			"exceeds the context's deadline": newAcmeRequest(1, "second"),
		} {
			err := guard.Wait(ctx, request)
			if _, isDenied := errors.AsType[*ratelimit.DeniedError](err); !isDenied || !strings.Contains(err.Error(), expected) {
				t.Errorf("got the error %v, expected a DeniedError with %q", err, expected)
			}
			assert.Equal(t, expected, errors.Is(err, context.DeadlineExceeded), request.EndpointIDs[0] == "second")
		}
		assert.Equal(t, "virtual time", time.Since(start), 0)

		ctx, cancel = context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		assert.Equal(t, "error after cancellation", guard.Wait(ctx, newAcmeRequest(1, "second")), context.Canceled)
	})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestRoundTripperHoldsLeaseUntilBodyIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := startMeteringGuard(t)
		client := &http.Client{Transport: guard.RoundTripper(roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/fail" {
				return nil, io.ErrUnexpectedEOF
			}
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("a"))}, nil
		}), ratelimit.Request{EndpointIDs: []string{"active"}})}
		start := time.Now()
		fetchAndClose := func(url string, closeDelay time.Duration) (elapsed time.Duration) {
			if response, err := client.Get(url); err == nil {
				time.AfterFunc(closeDelay, func() { _ = response.Body.Close() })
			}
			return time.Since(start).Truncate(time.Second)
		}
		fetchAndClose("http://a.example/fail", 0)
		assert.Equal(t, "time after a failed call", fetchAndClose("http://a.example", time.Minute), 0)
		assert.Equal(t, "time for another host", fetchAndClose("http://b.example", 0), 0)
		assert.Equal(t, "time for the same host", fetchAndClose("http://A.example", 0), time.Minute)
		synctest.Wait()
	})
}
