package keys_test

import (
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

func TestOverrideLifecycle(t *testing.T) {
	const path = "/v1/limits/api/tenants/acme"
	env := newTestEnv(t, "policies:\n"+formatPolicy("api", "algorithm: sliding_window, limit: 5, window: 1h"))
	server := env.Serve()
	getRemaining := func() string { return checkTenant(server, "api", "acme").JSON().Get("remaining").String() }
	assert.Equal(t, "remaining before the override", getRemaining(), "4")
	assertStatus(t, "PUT", server.Do("PUT", path, harness.AdminToken, `{"limit": 100}`), 200)
	assert.Equal(t, "remaining under the override", getRemaining(), "98")

	for _, body := range []string{``, `{}`, `[]`, `null`, `{"limit": 0}`, `{"limit": "9"}`, `{"rate": "1/s"}`, `{"limt": 1}`, `{"limit": 1, "blocked": true}`, `{"blocked": true, "unlimited": true}`} {
		assertStatus(t, "PUT "+body, server.Do("PUT", path, harness.AdminToken, body), 422)
	}
	assertStatus(t, "PUT of an unknown policy", server.Do("PUT", "/v1/limits/other/tenants/acme", harness.AdminToken, `{"limit": 1}`), 404)
	assertStatus(t, "PUT by a tenant", server.Do("PUT", path, harness.TokenA, `{"limit": 1}`), 403)
	assertStatus(t, "PUT with the service token", server.Do("PUT", path, serviceToken, `{"limit": 1}`), 401)

	env.Output("limits", "set", "api", "--tenant", "b/c", "--blocked")
	page := server.Do("GET", "/v1/limits?limit=1", harness.AdminToken, "")
	assert.Contains(t, "first page", page.Body, `"limits":{"limit":100}`)
	assert.Contains(t, "second page", server.Do("GET", "/v1/limits?cursor="+page.Text("next_cursor"), harness.AdminToken, "").Body, `"overrides":[{"endpoint_id":"api","tenant":"b/c"`)

	server.Stop()
	server = env.Serve()
	assert.Equal(t, "limit after a restart", checkTenant(server, "api", "acme").Text("headers", "X-Ratelimit-Limit"), "100")

	server.Stop()
	env.WriteFile("sentinel.yaml", "policies:\n"+formatPolicy("api", "algorithm: quota, limit: 7, period: month"))
	server = env.Serve()
	assert.Equal(t, "limit under another algorithm", checkTenant(server, "api", "acme").Text("headers", "X-Ratelimit-Limit"), "7")
	assert.Equal(t, "blocked under another algorithm", checkTenant(server, "api", "b/c").Text("reason"), "blocked")
	assert.Contains(t, "listing", env.Output("limits", "list"), "the override was set for sliding_window")

	env.WriteFile("sentinel.yaml", "policies:\n"+formatPolicy("other", "algorithm: quota, limit: 7, period: month"))
	assert.Contains(t, "listing without the policy", env.Output("limits", "list", "api"), "no policy has the endpoint id")
	env.Output("limits", "unset", "api", "--tenant", "acme")
	assert.Equal(t, "audit event count", strings.Count(env.Output("audit", "export"), `"event_type":"LimitOverridden"`), 3)
}
