// Package keys_test tests bucket keys, API keys, address lists and overrides with the real binary.
package keys_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	jwtSecret    = "5f1c0b7e9a2d4c68b3e7f0a1d9c2468e"
	serviceToken = "service-token-0123456789abcdef0123456789"
)

// formatPolicy returns the YAML entry of the policy id, with settings and the other required keys.
func formatPolicy(id, settings string) string {
	return fmt.Sprintf("  %s: {endpoint_id: %[1]s, fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1, %s}\n", id, settings)
}

// formatProxy starts an upstream that responds with the tenant and credentials that it receives, and
// returns the proxy section for it.
func formatProxy(t *testing.T, routes ...string) string {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		fmt.Fprint(w, r.Header.Get("X-Sentinel-Tenant"), r.Header.Get("X-Api-Key"), r.Header.Get("Authorization"))
	}))
	t.Cleanup(upstream.Close)
	return fmt.Sprintf("proxy: {listen: '127.0.0.1:0', upstream: %q, routes: [%s]}\n", upstream.URL, strings.Join(routes, ", "))
}

func newTestEnv(t *testing.T, configText string, variables ...string) *harness.TestEnv {
	env := harness.NewTestEnv(t, append(variables, "SENTINEL_SERVICE_TOKEN="+serviceToken, "FORWARDED_ALLOW_IPS=127.0.0.1")...).WithTenants()
	env.WriteFile("sentinel.yaml", configText)
	return env
}

// findProxy returns a client of the reverse proxy of server.
func findProxy(server *harness.Server) *harness.Server {
	return &harness.Server{Process: server.Process, URL: server.WaitForOutput(`Proxy:?\s+(http\S+)`)}
}

func checkTenant(server *harness.Server, endpointID, tenant string) harness.Response {
	return server.Do("POST", "/v1/check", serviceToken, fmt.Sprintf(`{"endpoint_id": %q, "tenant": %q}`, endpointID, tenant))
}

func assertStatus(t *testing.T, label string, response harness.Response, expected int) {
	t.Helper()
	if response.Status != expected {
		t.Errorf("%s: got %d %s, expected %d", label, response.Status, response.Body, expected)
	}
}
