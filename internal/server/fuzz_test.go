package server_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
)

func FuzzAllowedHostIsLoopback(f *testing.F) {
	for _, seed := range []string{"localhost:8765", "127.0.0.1", "[::1]:80", "LOCALHOST", "localhost.example", "127.0.0.1.example:80", "example:localhost"} {
		f.Add(seed)
	}
	r := newTestServer(f, minimalConfig)
	f.Fuzz(func(t *testing.T, host string) {
		page, err := url.Parse("http://" + host)
		if err != nil || page.Host != host {
			return
		}
		address, _ := netip.ParseAddr(page.Hostname())
		isLoopback := address.IsLoopback() || strings.EqualFold(page.Hostname(), "localhost")
		if r.IsAllowedHost(host) && !isLoopback {
			t.Fatalf("Host %q is allowed, but is not a loopback host", host)
		}
	})
}

// For any query and body, the response is a success, or a client error with a detail.
func FuzzQueryAndBodyValidation(f *testing.F) {
	r := newTestServer(f, map[string]string{"sentinel.yaml": `
run_scope: task
app: {redis_url: "memory://"}
policies:
  api: {endpoint_id: api, algorithm: sliding_window, limit: 2, fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
`}, "SENTINEL_RATE_LIMIT_PER_MINUTE=0", "SENTINEL_SERVICE_TOKEN=service-token")
	run := "/runs/" + r.expectStatus(200, "POST /runs", agentToken, "").Text("run_id")
	routes := []struct{ method, path, token, query, body string }{
		{"GET", "/runs", adminToken, "status=running&limit=1&cursor=9&tenant=default", ""},
		{"GET", "/events", agentToken, "since=0&limit=99999999999999999999&trace_id=%00", ""},
		{"GET", run + "/audit", agentToken, "format=json", ""},
		{"GET", "/approvals", adminToken, "watch=0", ""},
		{"GET", "/console" + run, adminToken, "before=3&at=9223372036854775807", ""},
		{"GET", "/console/limits", adminToken, "steps=7", ""},
		{"GET", "/console/usage", adminToken, "tenant=%ff", ""},
		{"GET", "/downstream", adminToken, "tenant=a;b", ""},
		{"POST", "/runs", agentToken, "", `{"key":"k","known":{"email":["a@b.example",1]}}`},
		{"POST", "/approvals/none/approve", adminToken, "", `{"remember":true}`},
		{"POST", "/catalogue/approve", adminToken, "", `{"server":"s","kind":"tool","name":"n","fingerprint":"f"}`},
		{"POST", "/console/limits/look", adminToken, "", `{"values":{"tenant":"acme"},"plan":"pro"}`},
		{"POST", "/v1/check", "service-token", "", `{"endpoint_id":["api"],"tenant":"acme","cost":3}`},
	}
	for i, route := range routes {
		f.Add(uint(i), route.query, route.body)
	}
	f.Fuzz(func(t *testing.T, routeIndex uint, query, body string) {
		route := routes[routeIndex%uint(len(routes))]
		request := httptest.NewRequest(route.method, route.path, strings.NewReader(body))
		request.URL.RawQuery = query
		request.Header.Set("Authorization", "Bearer "+route.token)
		response := disconnectingRecorder{httptest.NewRecorder(), func() {}}
		r.handler.ServeHTTP(response, request)
		var got struct{ Detail string }
		err := json.NewDecoder(response.Body).Decode(&got)
		if err != nil || response.Code >= http.StatusInternalServerError || response.Code != http.StatusOK && got.Detail == "" {
			t.Fatalf("%s %s: status = %d, detail = %q, error = %v; expected success or a client error with a detail", route.method, route.path, response.Code, got.Detail, err)
		}
	})
}
