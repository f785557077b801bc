package keys_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

func newAPIKeyEnv(t *testing.T, redisURL string, variables ...string) *harness.TestEnv {
	return newTestEnv(t, fmt.Sprintf("app: {redis_url: %q, redis_timeout_ms: 10000}\npolicies:\n", redisURL)+
		formatPolicy("api", "identity: api_key, algorithm: token_bucket, rate: 10/day, plans: {pro: {rate: 100000/day}}")+
		formatProxy(t, "{match: /, endpoint_id: api}"), variables...)
}

func TestAPIKeyCommands(t *testing.T) {
	env := newAPIKeyEnv(t, "memory://", "SENTINEL_RATE_LIMIT_PER_MINUTE=20")
	created := rawjson.MustParse(env.Output("keys", "create", "--tenant", "acme", "--name", "CI", "--ttl", "1h", "--json"))
	id, key := harness.Text(created, "id"), harness.Text(created, "key")
	server := env.Serve()
	proxy := findProxy(server)

	assert.Equal(t, "upstream's view of X-API-Key", proxy.Do("GET", "/", "", "", "X-API-Key", key, "X-Sentinel-Tenant", "forged").Body, "acme")
	assert.Equal(t, "upstream's view of a bearer key", proxy.Do("GET", "/", key, "").Body, "acme")
	assert.Equal(t, "upstream's own credential", proxy.Do("GET", "/", "other", "", "X-API-Key", key).Body, "acmeBearer other")
	assert.Equal(t, "forward auth tenant", server.Do("GET", "/v1/auth/api", key, "").Header.Get("X-Sentinel-Tenant"), "acme")
	for _, target := range []string{"GET /keys", "POST /keys", "POST /mcp", "GET /runs", "POST /v1/check", "PUT /v1/limits/api/tenants/acme"} {
		method, path, _ := strings.Cut(target, " ")
		assertStatus(t, target+" with an API key", server.Do(method, path, key, "", "X-API-Key", key), 401)
	}
	assertStatus(t, "POST /keys by a tenant", server.Do("POST", "/keys", harness.TokenA, `{"tenant": "a"}`), 403)

	statusCounts := map[int]int{}
	for range 21 {
		statusCounts[proxy.Do("GET", "/", authn.GenerateAPIKey(), "", "X-Forwarded-For", "192.0.2.1").Status]++
	}
	assert.Equal(t, "statuses of unknown keys", fmt.Sprint(statusCounts), "map[401:20 429:1]")

	listing := env.Output("keys", "list", "--search", "ci")
	assert.Contains(t, "listing", listing, id)
	env.Output("keys", "revoke", id)
	testenv.WaitUntil(t, "the revocation", func() bool { return proxy.Do("GET", "/", key, "").Status == 401 })
	assert.Equal(t, "listing after the revocation", env.Output("keys", "list"), "No keys.")
	auditLog := env.Output("audit", "export")
	assert.Equal(t, "audit event count", strings.Count(auditLog, `"key_id":"`+id), 2)
	assert.Equal(t, "the key is disclosed", strings.Contains(server.Log()+auditLog+listing, key), false)
}

func TestAPIKeysAndOverridesOnReplicas(t *testing.T) {
	env := newAPIKeyEnv(t, testenv.StartRedis(t).URL()).WithDatabase(testenv.CreateDatabase(t))
	replicas := env.ServeReplicas(2)
	first, secondProxy := replicas[0], findProxy(replicas[1])

	var created harness.Response
	for range 3 {
		created = first.Do("POST", "/keys", harness.AdminToken, `{"tenant": "acme", "plan": "pro"}`)
		assertStatus(t, "POST /keys", created, 201)
		assert.Equal(t, "limit of a new key on the other replica", secondProxy.Do("GET", "/", created.Text("key"), "").Header.Get("X-Ratelimit-Limit"), "100000")
	}
	page := first.Do("GET", "/keys?limit=2&search=ACM", harness.AdminToken, "")
	assert.Equal(t, "first page size", len(page.JSON().Get("keys").Items()), 2)
	page = first.Do("GET", "/keys?limit=2&tenant=acme&cursor="+page.Text("next_cursor"), harness.AdminToken, "")
	assert.Equal(t, "second page size", len(page.JSON().Get("keys").Items()), 1)
	assert.Equal(t, "search for a LIKE wildcard", len(first.Do("GET", "/keys?search=a_me", harness.AdminToken, "").JSON().Get("keys").Items()), 0)
	for _, body := range []string{``, `{"tenant": " a"}`, `{"tenant": "a", "plan": "\u0000"}`, `{"tenant": "a", "expires_at": "2001-01-01T00:00:00Z"}`, `{"tenant": "a", "expires_at": "soon"}`} {
		assertStatus(t, "POST /keys "+body, first.Do("POST", "/keys", harness.AdminToken, body), 422)
	}
	assertStatus(t, "search for a NUL", first.Do("GET", "/keys?search=%00", harness.AdminToken, ""), 422)

	waitForStatus := func(expected int) {
		t.Helper()
		testenv.WaitUntil(t, fmt.Sprint("status ", expected), func() bool { return secondProxy.Do("GET", "/", created.Text("key"), "").Status == expected })
	}
	assertStatus(t, "PUT blocked", first.Do("PUT", "/v1/limits/api/tenants/acme", harness.AdminToken, `{"blocked": true}`), 200)
	waitForStatus(403)
	env.Output("limits", "set", "api", "--tenant", "acme", "--rate", "1/day")
	waitForStatus(429)
	assert.Contains(t, "limits show", env.Output("limits", "show", "api", "--tenant", "acme"), "The limit is an override")
	assertStatus(t, "DELETE override", first.Do("DELETE", "/v1/limits/api/tenants/acme", harness.AdminToken, ""), 204)
	waitForStatus(200)
	assertStatus(t, "DELETE key", first.Do("DELETE", "/keys/"+created.Text("id"), harness.AdminToken, ""), 204)
	waitForStatus(401)
	assertStatus(t, "repeated DELETE key", first.Do("DELETE", "/keys/"+created.Text("id"), harness.AdminToken, ""), 404)
}
