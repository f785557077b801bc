package server_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/server/route"
)

const rolesSecret = "5f1c0b7e9a2d4c68b3e7f0a1d9c2468e"

const rolesConfig = `
app: {redis_url: 'memory://', jwt_secret: ` + rolesSecret + `, jwt_algorithm_allowlist: [HS256], jwt_audience: [api, api-2], mcp_audience: mcp, admin_audience: console,
  allow_any_tenant: true, tenant_claim: org, user_claim: sub, groups_claim: groups}
roles: {admin: [platform], approver: [security], auditor: [compliance]}
`

func signUserToken(t *testing.T, group string, audiences ...string) string {
	claims := jwt.MapClaims{"sub": "alice", "org": "acme", "groups": []string{group}, "aud": audiences, "exp": time.Now().Add(time.Hour).Unix()}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(rolesSecret))
	if err != nil {
		t.Fatal(err)
	}
	return token
}

// listAdmittedRoutes sends token to every route that requires a credential, and returns the routes that
// respond with neither 401 nor 403.
func (r testServer) listAdmittedRoutes(token string) map[string]route.Route {
	admitted, wildcard := map[string]route.Route{}, regexp.MustCompile(`\{[^$}]+\}`)
	for pattern, byMethod := range r.BuildRoutes() {
		for method, target := range byMethod {
			if target.Roles == route.Public {
				continue
			}
			ctx, cancel := context.WithCancel(r.t.Context())
			recorder := disconnectingRecorder{httptest.NewRecorder(), cancel}
			r.handler.ServeHTTP(recorder, newRequest(ctx, method+" "+wildcard.ReplaceAllString(strings.TrimSuffix(pattern, "{$}"), "x"), token, ""))
			cancel()
			if recorder.Code != http.StatusUnauthorized && recorder.Code != http.StatusForbidden {
				admitted[method+" "+pattern] = target
			}
		}
	}
	return admitted
}

func TestRouteTableEnforcesRoles(t *testing.T) {
	const serviceToken = "service-token-0123456789abcdef0123456789"
	r := newTestServer(t, map[string]string{"sentinel.yaml": rolesConfig}, "SENTINEL_RATE_LIMIT_PER_MINUTE=100000", "SENTINEL_SERVICE_TOKEN="+serviceToken)
	mcpToken := signUserToken(t, "platform", "mcp")
	for name, token := range map[string]string{
		"tenant token":            agentToken,
		"run token":               r.expectStatus(200, "POST /runs", mcpToken, "").Text("token"),
		"API key":                 r.expectStatus(201, "POST /keys", adminToken, `{"tenant": "acme"}`).Text("key"),
		"service token":           serviceToken,
		"MCP JWT":                 mcpToken,
		"API JWT":                 signUserToken(t, "platform", "api"),
		"admin and MCP audiences": signUserToken(t, "platform", "console", "mcp"),
		"admin and API audiences": signUserToken(t, "platform", "console", "api-2"),
		"no audience":             signUserToken(t, "platform"),
		"no role":                 signUserToken(t, "sales", "console"),
	} {
		if token == "" {
			t.Fatalf("the %s is empty", name)
		}
		for admitted, target := range r.listAdmittedRoutes(token) {
			if !target.Roles.Has(route.Agents) {
				t.Errorf("%s opens the operator route %s", name, admitted)
			}
		}
	}

	sessionRoutes := []string{"POST /console/session", "DELETE /console/session"}
	for _, test := range []struct {
		group           string
		expectedWrites  []string
		forbiddenReads  []string
		expectedReading string
	}{
		{"compliance", []string{"POST /console/limits/look"}, []string{"GET /approvals"}, "GET /grants"}, // the POST changes nothing
		{"security", []string{"POST /approvals/{id}/approve", "POST /approvals/{id}/deny"}, []string{"GET /keys", "GET /grants", "GET /console/policy"}, "GET /approvals"},
	} {
		admitted := r.listAdmittedRoutes(signUserToken(t, test.group, "console"))
		expectedWrites := slices.Concat(sessionRoutes, test.expectedWrites)
		for name := range admitted {
			if !strings.HasPrefix(name, "GET ") && !slices.Contains(expectedWrites, name) || slices.Contains(test.forbiddenReads, name) {
				t.Errorf("the group %s opens %s", test.group, name)
			}
		}
		for _, name := range append(expectedWrites, test.expectedReading, "GET /events") {
			if _, isAdmitted := admitted[name]; !isAdmitted {
				t.Errorf("the group %s is rejected by %s", test.group, name)
			}
		}
	}

	adminRoutes := r.listAdmittedRoutes(signUserToken(t, "platform", "console"))
	for name := range r.listAdmittedRoutes(adminToken) {
		if _, isAdmitted := adminRoutes[name]; !isAdmitted {
			t.Errorf("%s admits the admin token, but not the role admin", name)
		}
	}
}

// A handler treats a caller without a tenant as an operator, unless it checks the caller's subject.
func TestConsoleUserHasOnlyOwnRoutes(t *testing.T) {
	r := newTestServer(t, map[string]string{"sentinel.yaml": rolesConfig})
	for pattern, byMethod := range r.BuildRoutes() {
		for method, target := range byMethod {
			isOwnData := pattern == "/console/session" || slices.ContainsFunc([]string{"/approvals", "/grants", "/console/connections"},
				func(prefix string) bool { return strings.HasPrefix(pattern, prefix) })
			if target.Roles.Has(authn.ConsoleUser) && !isOwnData {
				t.Errorf("%s %s allows a user without a role", method, pattern)
			}
		}
	}
}
