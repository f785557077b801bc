package keys_test

import (
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sentinel/sentinel/internal/testenv/assert"
)

const oncePerDay = "algorithm: token_bucket, rate: 1/day, "

func signToken(t *testing.T, organization string, user any) string {
	claims := jwt.MapClaims{"org": organization, "sub": user, "exp": time.Now().Add(time.Hour).Unix()}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(jwtSecret))
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func TestCompositeKey(t *testing.T) {
	server := newTestEnv(t, "app: {redis_url: 'memory://', jwt_secret: "+jwtSecret+", jwt_algorithm_allowlist: [HS256], tenant_claim: org}\npolicies:\n"+
		formatPolicy("user", oncePerDay+`key: [tenant, "claim:sub"], tenants: {staff: {unlimited: true}, banned: {blocked: true}}`)+
		formatProxy(t, "{match: /, endpoint_id: user}")).Serve()
	proxy := findProxy(server)
	for _, test := range []struct {
		organization string
		user         any
		expected     int
	}{
		{"a", "alice", 200}, {"a", "alice", 429}, {"a", "bob", 200}, {"b", "alice", 200},
		{"a/x", "y", 200}, {"a", "x/y", 200}, {"a", "x%2Fy", 200},
		{"a", 7, 200}, {"a", "7", 429}, {"a", nil, 200}, {"a", true, 429}, {"a", []string{"c", "d"}, 401},
		{"staff", "alice", 200}, {"staff", "alice", 200}, {"banned", "alice", 403},
	} {
		assertStatus(t, test.organization, proxy.Do("GET", "/", signToken(t, test.organization, test.user), ""), test.expected)
	}
	assertStatus(t, "no token", proxy.Do("GET", "/", "", ""), 401)
	assertStatus(t, "forward auth", server.Do("GET", "/v1/auth/user", signToken(t, "a", "bob"), ""), 429)
	for keyText, expected := range map[string]string{"a/alice": "rate_limited", "a%2Fx/y": "rate_limited", "a/carol": "allowed", "banned/carol": "blocked"} {
		assert.Equal(t, "reason of "+keyText, checkTenant(server, "user", keyText).Text("reason"), expected)
	}
}

func TestKeysWithoutCredential(t *testing.T) {
	env := newTestEnv(t, "policies:\n"+formatPolicy("header", oncePerDay+`key: "header:x-user"`)+formatPolicy("path", oncePerDay+`key: "path:org"`)+
		formatPolicy("file", oncePerDay+`key: "path:file"`)+formatPolicy("address", oncePerDay+"key: address")+formatPolicy("global", oncePerDay+"key: global")+
		formatProxy(t, "{match: /header, endpoint_id: header}", `{match: "/orgs/{org}/", endpoint_id: path}`, `{match: "/files/{file...}", endpoint_id: file}`,
			"{match: /address, endpoint_id: address}", `{match: "/global/{org}", endpoint_id: [global, path]}`))
	server := env.Serve()
	proxy := findProxy(server)
	for _, test := range []struct {
		path     string
		headers  []string
		expected int
	}{
		{"/header", []string{"X-User", "alice"}, 200},
		{"/header", []string{"X-User", "ALICE"}, 429},
		{"/header", []string{"X-User", "%2561lice"}, 429},
		{"/header", []string{"X-User", "bob", "X_User", "alice"}, 400},
		{"/header", []string{"X-User", strings.Repeat("x", 1025)}, 400},
		{"/header", nil, 200},
		{"/header", []string{"X-User", ""}, 429},
		{"/orgs/acme/a", nil, 200},
		{"/orgs/acme", nil, 429},
		{"/ORGS/%41cme/b", nil, 429},
		{"/orgs/acme%20/b", nil, 429},
		{"/orgs/acme;v=1/b", nil, 400},
		{"/orgs/other/../acme/b", nil, 400},
		{"/orgs/globex/b", nil, 200},
		{"/files/a/b", nil, 200},
		{"/files/a%2Fb/", nil, 429},
		{"/files/a//b", nil, 400},
		{"/address", []string{"X-Forwarded-For", "192.0.2.1"}, 200},
		{"/address", []string{"X-Forwarded-For", "::ffff:192.0.2.1"}, 429},
		{"/address", []string{"X-Forwarded-For", "2001:db8::1"}, 200},
		{"/address", []string{"X-Forwarded-For", "2001:db8::2"}, 429},
		{"/global/first", nil, 200},
		{"/global/second", nil, 429},
	} {
		assertStatus(t, test.path+" "+strings.Join(test.headers, " "), proxy.Do("GET", test.path, "", "", test.headers...), test.expected)
	}
	assertStatus(t, "forward auth by header", server.Do("GET", "/v1/auth/header", "", "", "X-User", "alice"), 429)
	assertStatus(t, "forward auth by path", server.Do("GET", "/v1/auth/path", "", "", "X-Forwarded-Uri", "/orgs/acme/c"), 429)
	for id, keyText := range map[string]string{"header": "Alice", "address": "2001:db8::3", "global": "anything"} {
		assert.Equal(t, "check API reason of "+id, checkTenant(server, id, keyText).Text("reason"), "rate_limited")
	}

	report := env.Output("check", "--offline")
	assert.Contains(t, "report", report, `proxy route "/header": a caller gets a fresh bucket of policies.header`)
	assert.Equal(t, "warning count", strings.Count(report, "fresh bucket"), 3)
}

func TestPathKeyNeedsWildcard(t *testing.T) {
	env := newTestEnv(t, "policies:\n"+formatPolicy("path", oncePerDay+`key: "path:org"`)+formatProxy(t, `{match: "/orgs/{id}", endpoint_id: path}`))
	output, code := env.Run("check", "--offline")
	assert.Equal(t, "exit code", code, 2)
	assert.Contains(t, "error", output, `has no wildcard {org}`)
}

func TestAddressLists(t *testing.T) {
	const lists = `allow_addresses: [192.0.2.0/24, "2001:db8::/32", "::ffff:198.51.100.0/120"], deny_addresses: [192.0.2.9, "2001:db8:bad::/48"]`
	server := newTestEnv(t, "policies:\n"+formatPolicy("internal", "algorithm: token_bucket, rate: 99/s, key: global, "+lists)+
		formatProxy(t, "{match: /route, unlimited: true, "+lists+"}", "{match: /policy, endpoint_id: internal}", "{match: /, unlimited: true}")).Serve()
	proxy := findProxy(server)
	for address, expected := range map[string]int{
		"192.0.2.1": 200, "::ffff:192.0.2.1": 200, "2001:db8::1": 200, "198.51.100.7": 200,
		"192.0.2.9": 403, "::ffff:192.0.2.9": 403, "2001:db8:bad::1": 403, "203.0.113.1": 403, "2002:c000:201::1": 403, "invalid": 403,
	} {
		for _, path := range []string{"/route", "/ROUTE/", "/x/../route", "/policy"} {
			assertStatus(t, address+" "+path, proxy.Do("GET", path, "", "", "X-Forwarded-For", address), expected)
		}
		assertStatus(t, address+" forward auth", server.Do("GET", "/v1/auth/internal", "", "", "X-Forwarded-For", address), expected)
	}
	assertStatus(t, "preflight", proxy.Do("OPTIONS", "/policy", "", "", "Origin", "https://a.example", "Access-Control-Request-Method", "GET"), 403)
}
