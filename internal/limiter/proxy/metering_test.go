package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const meteringTemplate = `
app: {redis_url: "memory://"}
policies:
  tokens: &base {endpoint_id: tokens, key: global, algorithm: sliding_window, limit: 100000, fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
  monthly: {<<: *base, endpoint_id: monthly}
  requests: {<<: *base, endpoint_id: requests, limit: 100}
  active: {<<: *base, endpoint_id: active, algorithm: concurrency, limit: 2, lease_seconds: 600}
proxy:
  listen: 127.0.0.1:8080
  upstream: UPSTREAM
  routes:
    - {match: /chat, endpoint_id: [requests, tokens, active], cost: 50, cost_from: llm_usage, max_cost: 900}
    - {match: /header, endpoint_id: [requests, tokens], cost: 50, cost_from: "header:x-cost", max_cost: 900}
    - {match: /login, endpoint_id: [requests, tokens], count_on: [401], cost_applies_to: tokens}
    - {match: /, endpoint_id: tokens, cost: 7}
`

func TestLLMRouteWithEstimateOfOneGetsWarning(t *testing.T) {
	for settings, expectedCount := range map[string]int{"tokens], cost: 50,": 0, "tokens, active], cost: 1,": 0, "tokens],": 0, "tokens], cost: 1,": 1} {
		s, err := loadSettings(t, strings.NewReplacer("UPSTREAM", "http://app", "tokens, active], cost: 50,", settings).Replace(meteringTemplate))
		require.NoError(t, err)
		assert.Equal(t, "warning count for "+settings, len(s.Proxy.ListEstimateWarnings(&s.Config)), expectedCount)
	}
}

type meteringFixture struct {
	fixture
	limits *limiter.Limiter
}

func startMeteringProxy(t *testing.T, application http.HandlerFunc) meteringFixture {
	upstream := startHTTP2Server(t, application)
	s, err := loadSettings(t, strings.Replace(meteringTemplate, "UPSTREAM", upstream.URL, 1))
	require.NoError(t, err)
	log := slog.New(slog.DiscardHandler)
	limits, err := limiter.New(t.Context(), s.Config, limiter.Options{Log: log})
	require.NoError(t, err)
	handler, err := New(s.Proxy, httplimit.New(limits, authn.NewTokenVerifier(t.Context(), s.App.JWTConfig(), nil, log), &s.App), Options{Log: log})
	require.NoError(t, err)
	server := startHTTP2Server(t, handler)
	return meteringFixture{fixture{T: t, url: server.URL, upstream: upstream}, limits}
}

// formatUsage returns what has been spent of requests, tokens and active.
func (f meteringFixture) formatUsage() string {
	var counts []any
	for _, id := range []string{"requests", "tokens", "active"} {
		decision, err := f.limits.Peek(f.Context(), id, limiter.Subject{Tenant: "global"})
		require.NoError(f.T, err)
		counts = append(counts, decision.Limit-decision.Remaining)
	}
	return fmt.Sprint(counts...)
}

func (f meteringFixture) waitForUsage(expected string) {
	f.Helper()
	testenv.WaitUntil(f.T, "the usage is "+expected, func() bool { return f.formatUsage() == expected })
}

func newFixedResponse(status int, body string, headerPairs ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headerPairs); i += 2 {
			w.Header().Add(headerPairs[i], headerPairs[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestSettlementPrecedesEndOfResponse(t *testing.T) {
	const json, usage = "application/json", `{"usage":{"total_tokens":120}}`
	for name, test := range map[string]struct {
		path     string
		upstream http.HandlerFunc
		expected string
	}{
		"usage":           {"/chat", newFixedResponse(200, usage, "Content-Type", json), "1 120 0"},
		"above max_cost":  {"/chat", newFixedResponse(200, `{"usage":{"total_tokens":5000}}`, "Content-Type", json), "1 5000 0"},
		"no usage":        {"/chat", newFixedResponse(200, "{}", "Content-Type", json), "1 900 0"},
		"no body":         {"/chat", newFixedResponse(204, ""), "1 900 0"},
		"plain text":      {"/chat", newFixedResponse(200, usage, "Content-Type", "text/plain"), "1 900 0"},
		"range":           {"/chat", newFixedResponse(206, usage, "Content-Type", json), "1 900 0"},
		"error":           {"/chat", newFixedResponse(500, `{"error":{}}`, "Content-Type", json), "1 0 0"},
		"error and usage": {"/chat", newFixedResponse(400, usage, "Content-Type", json), "1 120 0"},
		"no response":     {"/chat", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "1 50 0"},
		"broken body":     {"/chat", newFixedResponse(200, `{"a":"`+strings.Repeat("x", 9000), "Content-Type", json, "Content-Length", "9999"), "1 900 0"},
		"compression": {"/chat", func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "Accept-Encoding", r.Header.Get("Accept-Encoding"), "identity")
			newFixedResponse(200, usage, "Content-Type", json)(w, r)
		}, "1 120 0"},
		"header":          {"/header", newFixedResponse(200, "a", "X-Cost", "2.5"), "1 3 0"},
		"negative header": {"/header", newFixedResponse(200, "a", "X-Cost", "-2"), "1 900 0"},
		"repeated header": {"/header", newFixedResponse(200, "a", "X-Cost", "1", "X-Cost", "2"), "1 900 0"},
		"trailer":         {"/header", newFixedResponse(200, "a", "Trailer", "X-Cost", "X-Cost", "33"), "1 33 0"},
		"unannounced trailer": {"/header", func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"X-Cost", "34")
		}, "1 34 0"},
		"counted status":          {"/login", newFixedResponse(401, "a"), "1 1 0"},
		"other status":            {"/login", newFixedResponse(303, "a"), "1 0 0"},
		"variant of a fixed cost": {"/login/", newFixedResponse(200, "a"), "1 7 0"},
		"variant with a report":   {"/HEADER", newFixedResponse(200, "a", "X-Cost", "1"), "1 900 0"},
	} {
		t.Run(name, func(t *testing.T) {
			f := startMeteringProxy(t, test.upstream)
			f.sendRequest("POST "+test.path, nil, "Accept-Encoding: gzip").readText()
			assert.Equal(t, "usage", f.formatUsage(), test.expected)
		})
	}
}

func TestUnreachableUpstreamIsRefunded(t *testing.T) {
	f := startMeteringProxy(t, nil)
	f.upstream.Close()
	assert.Equal(t, "status", f.sendRequest("POST /chat", nil).status, http.StatusBadGateway)
	assert.Equal(t, "status", f.sendRequest("POST /login", nil).status, http.StatusBadGateway)
	assert.Equal(t, "usage", f.formatUsage(), "2 0 0")
}

func TestStreamIsSettledAtItsTerminalEvent(t *testing.T) {
	events := make(chan string)
	f := startMeteringProxy(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		for event := range events {
			fmt.Fprintln(w, event)
			w.(http.Flusher).Flush()
		}
	})
	defer close(events)
	lines := bufio.NewScanner(f.sendRequest("POST /chat", nil).body)
	for _, step := range [][2]string{{`data: {"choices":[],"usage":{"total_tokens":75}}`, "1 50 1"}, {"data: [DONE]", "1 75 0"}} {
		events <- step[0]
		lines.Scan()
		assert.Equal(t, "forwarded line", lines.Text(), step[0])
		assert.Equal(t, "usage", f.formatUsage(), step[1])
	}
}

func TestDisconnectIsNotRefunded(t *testing.T) {
	for _, test := range []struct {
		path, firstEvent, expected string
	}{
		{"/chat", "", "1 900 0"},
		{"/chat", `data: {"type":"message_start","message":{"usage":{"input_tokens":9,"output_tokens":1}}}`, "1 900 0"},
		{"/chat", `data: {"type":"message_start","message":{"usage":{"input_tokens":7000}}}`, "1 7000 0"},
		{"/login", "", "1 1 0"},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		isCancelled := make(chan struct{})
		f := startMeteringProxy(t, func(w http.ResponseWriter, r *http.Request) {
			defer close(isCancelled)
			if test.firstEvent == "" {
				cancel()
			} else {
				newFixedResponse(200, test.firstEvent+"\n", "Content-Type", "text/event-stream")(w, r)
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
		})
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.url+test.path, nil)
		require.NoError(t, err)
		if response, err := http.DefaultTransport.RoundTrip(request); err == nil {
			bufio.NewScanner(response.Body).Scan()
			require.NoError(t, response.Body.Close())
		}
		cancel()
		<-isCancelled
		f.waitForUsage(test.expected)
	}
}

func TestWebSocketHoldsLeaseUntilClosed(t *testing.T) {
	f := startMeteringProxy(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		require.NoError(t, err)
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})
	response := f.sendRequest("GET /chat", nil, "Connection: Upgrade", "Upgrade: websocket")
	assert.Equal(t, "usage while open", f.formatUsage(), "1 50 1")
	require.NoError(t, response.body.(io.Closer).Close())
	f.waitForUsage("1 900 0")
}

func TestGRPCCodeSelectsCountOnStatus(t *testing.T) {
	for code, expected := range map[string]int{"0": 200, "16": 401, "7": 403, "4": 0, "": 0} {
		response := &http.Response{StatusCode: http.StatusOK, Request: newHTTP2Request(grpcContentType), Trailer: http.Header{grpcStatusHeader: {code}}}
		assert.Equal(t, "status of code "+code, getResponseStatus(response), expected)
	}
}

func TestMeteringConfigErrors(t *testing.T) {
	for _, test := range []struct{ old, replacement, expected string }{
		{"[requests, tokens, active]", "[tokens, monthly]", "cost_applies_to: is required, because the response's cost could apply to any of tokens, monthly"},
		{"[requests, tokens, active]", "active", "names only concurrency policies"},
		{"llm_usage, max_cost: 900", "llm_usage", "max_cost: is required with cost_from"},
		{"cost_from: llm_usage, ", "", "max_cost: applies only with cost_from"},
		{"llm_usage", "usage", "cost_from: must be llm_usage"},
		{"header:x-cost", "header: x-cost", "cost_from: must be llm_usage"},
		{"max_cost: 900", "max_cost: 0", "max_cost: must be"},
		{"cost: 50", "cost: 901", "must not exceed max_cost"},
		{"[401]", "[]", "count_on: must be a list"},
		{"[401]", "[4010]", "count_on[0]: must be an HTTP status"},
		{"cost_applies_to: tokens", "cost_applies_to: monthly", "not in the route's endpoint_id"},
		{"cost_applies_to: tokens", "cost_applies_to: [tokens, tokens]", "cost_applies_to[1]: is listed twice"},
		{"cost: 50", "cost_applies_to: active", "always takes one lease"},
		{"endpoint_id: tokens, cost: 7", "unlimited: true, count_on: [401]", "count_on: does not apply to an unlimited route"},
	} {
		text := strings.Replace(strings.Replace(meteringTemplate, "UPSTREAM", "http://app:3000", 1), test.old, test.replacement, 1)
		if _, err := loadSettings(t, text); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("%s: got the error %v, expected %q", test.replacement, err, test.expected)
		}
	}
}
