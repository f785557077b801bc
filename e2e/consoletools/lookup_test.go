package consoletools_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

var statusByOutcome = map[string]int{"allowed": 200, "limited": 429, "blocked": 403, "address_denied": 403, "invalid_key": 401}

func lookUpCaller(server *harness.Server, values map[string]string) harness.Response {
	return server.Do(http.MethodPost, "/console/limits/look", harness.AdminToken, rawjson.From(map[string]any{"values": values}).String())
}

// findPredictions returns the predictions of report for the route or the single policy target.
func findPredictions(report harness.Response, target string) (predictions []rawjson.Value) {
	for _, prediction := range report.JSON().Get("predictions").Items() {
		if route := harness.Text(prediction, "route"); route == target || route == "" && harness.Text(prediction, "endpoint_id") == target {
			predictions = append(predictions, prediction)
		}
	}
	return predictions
}

func TestLookupPredictsNextRequest(t *testing.T) {
	t.Parallel()
	for name, redisURL := range map[string]string{"memory": "memory://", "Redis": testenv.StartRedis(t).URL()} {
		t.Run(name, func(t *testing.T) { testLookup(t, redisURL) })
	}
}

func testLookup(t *testing.T, redisURL string) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Cost", "25") }))
	defer upstream.Close()
	const byKey = "identity: api_key, "
	server := newTestEnv(t, fmt.Sprintf("app: {redis_url: %q, redis_timeout_ms: 5000, anonymous_cookie_secret: fedcba9876543210fedcba9876543210}\npolicies:\n", redisURL)+
		formatPolicy("units", byKey+"algorithm: token_bucket, rate: 1/day, burst: 8")+
		formatPolicy("planned", byKey+oncePerHour+", plans: {pro: {limit: 2}}")+
		formatPolicy("trial", byKey+oncePerHour+", shadow: true")+
		formatPolicy("monthly", byKey+"algorithm: quota, limit: 10, period: month")+
		formatPolicy("leases", byKey+"algorithm: concurrency, limit: 1, lease_seconds: 600")+
		formatPolicy("team", byKey+oncePerHour+`, key: [tenant, "header:X-Team"]`)+
		formatPolicy("login", "identity: anonymous, "+oncePerHour+", deny_addresses: [192.0.2.9]")+
		formatPolicy("token", oncePerHour+", plans: {pro: {limit: 2}}")+
		fmt.Sprintf(`proxy: {listen: '127.0.0.1:0', upstream: %q, routes: [{match: /export, endpoint_id: [units, leases], cost: 5}, {match: /planned, endpoint_id: planned},
  {match: /trial, endpoint_id: trial}, {match: /debt, endpoint_id: monthly, cost_from: "header:X-Cost", max_cost: 10},
  {match: /team, endpoint_id: team}, {match: /login, endpoint_id: login}]}`, upstream.URL)).Serve()
	proxy := &harness.Server{Process: server.Process, URL: server.WaitForOutput(`Proxy:?\s+(http\S+)`)}

	// assertPredictions compares the prediction before each request with its response, and returns the last response.
	assertPredictions := func(path string, values map[string]string, headers []string, expectedStatuses ...int) (response harness.Response) {
		t.Helper()
		for i, expected := range expectedStatuses {
			report := lookUpCaller(server, values)
			predictions := findPredictions(report, path)
			if len(predictions) != 1 {
				t.Fatalf("%s: expected one prediction in %s", path, report.Body)
			}
			response = proxy.Do(http.MethodGet, path, "", "", headers...)
			assert.Equal(t, fmt.Sprintf("%s: status %d", path, i), response.Status, expected)
			assert.Equal(t, fmt.Sprintf("%s: prediction %d", path, i), statusByOutcome[harness.Text(predictions[0], "outcome")], expected)
		}
		return response
	}
	key := createKey(server, `{"tenant": "acme", "plan": "pro"}`)
	tenant, keyHeader := map[string]string{"tenant": "acme"}, []string{"X-Api-Key", key.Text("key")}
	assertPredictions("/export", tenant, keyHeader, 200, 429)
	assert.Equal(t, "outcome at cost 1", harness.Text(findPredictions(lookUpCaller(server, tenant), "units")[0], "outcome"), "allowed")
	assertPredictions("/planned", tenant, keyHeader, 200, 200, 429)
	assertPredictions("/trial", tenant, keyHeader, 200, 200)
	assert.Equal(t, "shadowed", findPredictions(lookUpCaller(server, tenant), "/trial")[0].Get("shadowed").String(), "true")
	assertPredictions("/debt", map[string]string{"tenant": key.Text("key")}, keyHeader, 200, 429)
	assertPredictions("/team", map[string]string{"tenant": "acme", "header:X-Team": "A/b"}, append(keyHeader, "X-Team", "a/B"), 200, 429)
	assert.Equal(t, "missing parts", findPredictions(lookUpCaller(server, tenant), "/team")[0].Get("missing_parts").String(), `["header:X-Team"]`)

	setOverride := func(endpointID, limits string) {
		server.Do(http.MethodPut, "/v1/limits/"+endpointID+"/tenants/acme", harness.AdminToken, limits)
	}
	setOverride("planned", `{"limit": 3}`)
	assertPredictions("/planned", tenant, keyHeader, 200, 429)
	setOverride("planned", `{"blocked": true}`)
	assertPredictions("/planned", tenant, keyHeader, 403)
	setOverride("units", `{"unlimited": true}`)
	assertPredictions("/export", tenant, keyHeader, 200)
	checkTenant(server, "leases", "acme")
	assertPredictions("/export", tenant, keyHeader, 429)

	checkTenant(server, "token", "acme")
	var outcomes []string
	for _, prediction := range findPredictions(lookUpCaller(server, tenant), "token") {
		outcomes = append(outcomes, harness.Text(prediction, "plan")+":"+harness.Text(prediction, "outcome"))
	}
	assert.Equal(t, "outcomes for an unknown plan", strings.Join(outcomes, " "), ":limited pro:allowed")

	issued := assertPredictions("/login", map[string]string{"address": "192.0.2.1"}, []string{"X-Forwarded-For", "192.0.2.1"}, 200)
	cookie, _, _ := strings.Cut(issued.Header.Get("Set-Cookie"), ";")
	_, cookieValue, _ := strings.Cut(cookie, "=")
	for i, expected := range []int{200, 429} {
		address := fmt.Sprintf("192.0.2.%d", i+2)
		assertPredictions("/login", map[string]string{"address": address, "cookie": cookieValue}, []string{"X-Forwarded-For", address, "Cookie", cookie}, expected)
	}
	assertPredictions("/login", map[string]string{"address": "192.0.2.9"}, []string{"X-Forwarded-For", "192.0.2.9"}, 403)

	server.Do(http.MethodDelete, "/keys/"+key.Text("id"), harness.AdminToken, "")
	testenv.WaitUntil(t, "the key is rejected", func() bool { return proxy.Do(http.MethodGet, "/trial", "", "", keyHeader...).Status == 401 })
	assertPredictions("/trial", map[string]string{"tenant": key.Text("id")}, keyHeader, 401)

	assert.Equal(t, "acme is recorded", lookUpCaller(server, tenant).JSON().Get("recorded").String(), "true")
	assert.Equal(t, "acne is recorded", lookUpCaller(server, map[string]string{"tenant": "acne"}).JSON().Get("recorded").String(), "false")
	for _, values := range []map[string]string{{}, {"address": "192.0.2"}, {"cookie": "forged"}, {"tenant": "a\x00"}} {
		assert.Equal(t, fmt.Sprint("status for ", values), lookUpCaller(server, values).Status, http.StatusUnprocessableEntity)
	}
}
