// Package metering_test tests reservations and settlements through the sentinel binary.
package metering_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	serviceToken = "token-of-the-service"
	tokenLimit   = 10_000
	loginLimit   = 5
)

const configTemplate = `
app: {redis_url: %q, redis_timeout_ms: 20000}
policies:
  tokens: &base {endpoint_id: tokens, key: global, algorithm: sliding_window, window: 1h, limit: 10000,
    fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
  requests: {<<: *base, endpoint_id: requests, limit: 500}
  login: {<<: *base, endpoint_id: login, key: address, limit: 5}
  active: {endpoint_id: active, key: global, algorithm: concurrency, limit: 1, lease_seconds: 2,
    fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
  window: {<<: *base, endpoint_id: window, limit: 1000}
  bucket: {endpoint_id: bucket, key: global, algorithm: token_bucket, rate: 1/day, burst: 1000,
    fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
  quota: {endpoint_id: quota, key: global, algorithm: quota, limit: 1000, period: month,
    fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
proxy:
  listen: 127.0.0.1:0
  upstream: %s
  routes:
    - {match: /chat, endpoint_id: [requests, tokens], cost: 100, cost_from: llm_usage, max_cost: 4000}
    - {match: /login, endpoint_id: login, count_on: [401]}
    - {match: /stream, endpoint_id: active}
    - {match: /bucket, endpoint_id: bucket, cost_from: llm_usage, max_cost: 500}
    - {match: /window, endpoint_id: window, cost_from: "header:X-Cost", max_cost: 500}
    - {match: /quota, endpoint_id: quota, cost_from: llm_usage, max_cost: 8000}
`

// replica is a sentinel process, with a client for each of its listeners.
type replica struct{ api, proxy *harness.Server }

func startReplica(t *testing.T, storeURL, upstreamURL string) replica {
	testEnv := harness.NewTestEnv(t, "SENTINEL_SERVICE_TOKEN="+serviceToken)
	testEnv.WriteFile("sentinel.yaml", fmt.Sprintf(configTemplate, storeURL, upstreamURL))
	server := testEnv.Serve()
	return replica{server, &harness.Server{Process: server.Process, URL: server.WaitForOutput(`Proxy +(\S+)\n`)}}
}

func startUpstream(t *testing.T, handler http.HandlerFunc) string {
	upstream := httptest.NewServer(handler)
	t.Cleanup(upstream.Close)
	return upstream.URL
}

// runOnBothStores runs test with one process on the memory store, and with two processes on Redis.
func runOnBothStores(t *testing.T, test func(t *testing.T, start func(upstream http.HandlerFunc) [2]replica)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) {
		test(t, func(upstream http.HandlerFunc) [2]replica {
			only := startReplica(t, "memory://", startUpstream(t, upstream))
			return [2]replica{only, only}
		})
	})
	t.Run("redis", func(t *testing.T) {
		test(t, func(upstream http.HandlerFunc) [2]replica {
			storeURL, upstreamURL := testenv.StartRedis(t).URL(), startUpstream(t, upstream)
			return [2]replica{startReplica(t, storeURL, upstreamURL), startReplica(t, storeURL, upstreamURL)}
		})
	})
}

func (r replica) post(path, body string) harness.Response {
	return r.api.Do(http.MethodPost, path, serviceToken, body)
}

func (r replica) getRemaining(endpointID, tenant string) string {
	return r.post("/v1/peek", fmt.Sprintf(`{"endpoint_id": %q, "tenant": %q}`, endpointID, tenant)).JSON().Get("remaining").String()
}

func TestStreamedUsageExceedsLimitOnlyByRequestsInFlight(t *testing.T) {
	runOnBothStores(t, func(t *testing.T, start func(http.HandlerFunc) [2]replica) {
		const clientCount, responseTokens, estimate = 4, 700, 100
		var servedTokens atomic.Int64
		replicas := start(func(w http.ResponseWriter, _ *http.Request) {
			servedTokens.Add(responseTokens)
			w.Header().Set("Content-Type", "text/event-stream")
			for _, event := range []string{
				`{"type":"message_start","message":{"usage":{"input_tokens":150,"cache_read_input_tokens":50,"output_tokens":1}}}`,
				`{"type":"content_block_delta","delta":{"type":"text_delta","text":"\"usage\":{\"output_tokens\":1}"}}`,
				`{"type":"message_delta","usage":{"output_tokens":500}}`, `{"type":"message_stop"}`,
			} {
				fmt.Fprintf(w, "data: %s\n\n", event)
				w.(http.Flusher).Flush()
			}
		})
		var group sync.WaitGroup
		for i := range clientCount {
			group.Go(func() {
				status := http.StatusOK
				for status == http.StatusOK {
					status = replicas[i%2].proxy.Do(http.MethodPost, "/chat", "", "{}").Status
				}
				assert.Equal(t, "final status", status, http.StatusTooManyRequests)
			})
		}
		group.Wait()
		served := servedTokens.Load()
		if maximum := int64(tokenLimit + clientCount*(responseTokens-estimate)); served <= tokenLimit-estimate || served > maximum {
			t.Errorf("served %d tokens, expected from %d to %d", served, tokenLimit-estimate, maximum)
		}
		assert.Equal(t, "remaining requests", replicas[0].getRemaining("requests", "global"), fmt.Sprint(500-served/responseTokens))
	})
}

func TestParallelWrongPasswordsGetExactlyTheLimit(t *testing.T) {
	runOnBothStores(t, func(t *testing.T, start func(http.HandlerFunc) [2]replica) {
		const guessCount = 50
		var forwardedCount, deniedCount atomic.Int64
		areAllDecided := make(chan struct{})
		replicas := start(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery != "right" {
				forwardedCount.Add(1)
				<-areAllDecided
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
		for i := range 4 * loginLimit {
			assert.Equal(t, "status of a right password", replicas[i%2].proxy.Do(http.MethodPost, "/login?right", "", "").Status, http.StatusOK)
		}
		var group sync.WaitGroup
		for i := range guessCount {
			group.Go(func() {
				if replicas[i%2].proxy.Do(http.MethodPost, "/login?wrong", "", "").Status == http.StatusTooManyRequests {
					deniedCount.Add(1)
				}
			})
		}
		releaseGuesses := sync.OnceFunc(func() { close(areAllDecided) })
		defer releaseGuesses()
		testenv.WaitUntil(t, "every guess is decided", func() bool { return forwardedCount.Load()+deniedCount.Load() == guessCount })
		releaseGuesses()
		group.Wait()
		assert.Equal(t, "forwarded guesses", forwardedCount.Load(), loginLimit)
		assert.Equal(t, "remaining attempts", replicas[0].getRemaining("login", "127.0.0.1"), "0")
	})
}

func TestRepeatedOrForgedSettlementChangesNothing(t *testing.T) {
	runOnBothStores(t, func(t *testing.T, start func(http.HandlerFunc) [2]replica) {
		replicas := start(nil)
		reserved := replicas[0].post("/v1/reserve", `{"checks": [{"endpoint_id": "requests", "tenant": "a"}, {"endpoint_id": "tokens", "tenant": "a", "cost": 500}]}`)
		assert.Equal(t, "result count", len(reserved.JSON().Get("results").Items()), 2)
		reservation := reserved.Text("reservation")
		settle := func(reservation string, cost int) string {
			return replicas[1].post("/v1/settle", fmt.Sprintf(`{"reservation": %q, "cost": %d}`, reservation, cost)).Body
		}
		for i := range len(reservation) - 1 { // the last character may contain padding bits
			replacement := "A"
			if reservation[i] == 'A' {
				replacement = "B"
			}
			if body := settle(reservation[:i]+replacement+reservation[i+1:], 0); strings.Contains(body, "true") {
				t.Errorf("a reservation with character %d changed got %s", i, body)
			}
		}
		assert.Equal(t, "tokens after forgeries", replicas[0].getRemaining("tokens", "a"), "9500")
		assert.Equal(t, "first settlement", settle(reservation, 120), `{"settled":true}`)
		assert.Equal(t, "repeated settlement", settle(reservation, 0), `{"settled":false}`)
		assert.Equal(t, "remaining tokens", replicas[0].getRemaining("tokens", "a"), "9880")
		assert.Equal(t, "remaining requests", replicas[0].getRemaining("requests", "a"), "499")
	})
}

func TestUnsettledLeaseExpires(t *testing.T) {
	runOnBothStores(t, func(t *testing.T, start func(http.HandlerFunc) [2]replica) {
		replicas := start(nil)
		const body = `{"endpoint_id": "active", "tenant": "a"}`
		reservation := replicas[0].post("/v1/reserve", body).Text("reservation")
		testenv.WaitUntil(t, "the lease expires", func() bool { return replicas[1].getRemaining("active", "a") == "1" })
		assert.Equal(t, "renewal", replicas[1].post("/v1/renew", fmt.Sprintf(`{"reservation": %q}`, reservation)).Body, `{"renewed":false}`)
	})
}

func TestKilledProcessLosesItsLease(t *testing.T) {
	t.Parallel()
	storeURL := testenv.StartRedis(t).URL()
	upstreamURL := startUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "endless" {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	})
	killed, survivor := startReplica(t, storeURL, upstreamURL), startReplica(t, storeURL, upstreamURL)
	killed.api.WaitForOutput(`forward auth cannot settle.*active`)
	stream, err := http.DefaultClient.Do(killed.proxy.Request(http.MethodGet, "/stream?endless", "", nil))
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	getStatus := func() int { return survivor.proxy.Do(http.MethodGet, "/stream", "", "").Status }
	assert.Equal(t, "status during the stream", getStatus(), http.StatusTooManyRequests)
	killed.api.Kill()
	testenv.WaitUntil(t, "the lease expires", func() bool { return getStatus() == http.StatusOK })
}

func TestCheckAPILists(t *testing.T) {
	t.Parallel()
	server := startReplica(t, "memory://", startUpstream(t, nil))
	const item = `{"endpoint_id": "requests", "tenant": "a"}`
	denied := server.post("/v1/reserve", `{"checks": [`+item+`, {"endpoint_id": "tokens", "tenant": "a", "cost": 10001}]}`).JSON()
	results := denied.Get("results").Items()
	assert.Equal(t, "decisions", fmt.Sprint(denied.Get("allowed"), results[0].Get("allowed"), results[1].Get("allowed"), denied.Get("reservation").Exists()), "false true false false")

	reservation := server.post("/v1/reserve", `{"endpoint_id": ["tokens", "active"], "tenant": "a", "cost": 50}`).Text("reservation")
	for _, test := range [][3]string{
		{"/v1/check", `{"checks": []}`, "checks: must be a list of 1 to 16"},
		{"/v1/check", `{"checks": [` + strings.Repeat(item+",", 16) + item + `]}`, "checks: must be a list of 1 to 16"},
		{"/v1/check", `{"checks": [` + strings.Repeat(`{"endpoint_id": ["requests", "tokens"], "tenant": "a"},`, 8) + item + `]}`, "at most 16 policies in total"},
		{"/v1/check", `{"checks": [7]}`, "checks[0]: must be an object"},
		{"/v1/check", `{"checks": [` + item + `], "cost": 2}`, "cost: cannot be combined with checks"},
		{"/v1/peek", `{"checks": [` + item + `, {"endpoint_id": "tokens", "costs": 2}]}`, "checks[1].costs: unknown key"},
		{"/v1/peek", `{"checks": [` + item + `, {"endpoint_id": "tokens"}]}`, "checks[1]: the tenant must not be blank"},
		{"/v1/settle", `{"cost": 1}`, "reservation: is required"},
		{"/v1/settle", `{"reservation": "x"}`, "malformed"},
		{"/v1/settle", `{"reservation": "` + reservation + `", "cost": -1}`, "cost: must be an integer from 0"},
		{"/v1/settle", `{"reservation": "` + reservation + `", "costs": {"login": 1}}`, `no check with the endpoint id "login"`},
	} {
		if response := server.post(test[0], test[1]); response.Status != http.StatusUnprocessableEntity || !strings.Contains(response.Text("detail"), test[2]) {
			t.Errorf("%s %.80s: got %d %s, expected 422 with %q", test[0], test[1], response.Status, response.Body, test[2])
		}
	}
	assert.Equal(t, "settlement without a cost", server.post("/v1/settle", `{"reservation": "`+reservation+`"}`).Body, `{"settled":true}`)
	assert.Equal(t, "balances", fmt.Sprintln(server.getRemaining("requests", "a"), server.getRemaining("tokens", "a"), server.getRemaining("active", "a")), "500 9950 1\n")
	for _, path := range []string{"/v1/reserve", "/v1/settle", "/v1/peek", "/v1/renew"} {
		assert.Equal(t, path+" without the token", server.api.Do(http.MethodPost, path, "", item).Status, http.StatusUnauthorized)
	}
}
