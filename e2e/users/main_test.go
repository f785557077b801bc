// Package users_test tests users and groups with the real binary, on SQLite and on two PostgreSQL replicas.
package users_test

import (
	"fmt"
	"maps"
	"reflect"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	jwtSecret = "5f1c0b7e9a2d4c68b3e7f0a1d9c2468e"
	audience  = "https://tools.corp.example/mcp"

	userClaims = "user_claim: email, groups_claim: realm_access.roles"

	mailPolicy = `
tools:
  fetch: {effect: read}
  send: {effect: write, targets: {to: email}}
`
)

// formatApp returns the app section, with extraKeys, that accepts the tokens of signToken.
func formatApp(extraKeys string) string {
	return fmt.Sprintf("app: {redis_url: 'memory://', mcp_audience: %q, jwt_algorithm_allowlist: [HS256], tenant_claim: org, allow_any_tenant: true, %s}\n",
		audience, extraKeys)
}

func newTestEnv(t *testing.T) *harness.TestEnv {
	return harness.NewTestEnv(t, "SENTINEL_JWT_SECRET="+jwtSecret).WithTenants()
}

func signClaims(claims jwt.MapClaims) string {
	signed := jwt.MapClaims{"aud": audience, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(signed, claims)
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, signed).SignedString([]byte(jwtSecret))
	if err != nil {
		panic(err)
	}
	return token
}

func signToken(tenant, user string, groups ...string) string {
	return signClaims(jwt.MapClaims{"org": tenant, "email": user, "realm_access": map[string]any{"roles": groups}})
}

// deployment is one server on SQLite, as both first and second, or two replicas on PostgreSQL.
type deployment struct {
	*harness.TestEnv
	first, second *harness.Server
}

func runOnBothStores(t *testing.T, tools *harness.ToolServer, policy, settings string, test func(*testing.T, deployment)) {
	t.Run("sqlite", func(t *testing.T) {
		env := newTestEnv(t).WithGateway(tools, policy, formatApp(userClaims)+settings)
		server := env.Serve()
		test(t, deployment{env, server, server})
	})
	t.Run("postgres", func(t *testing.T) {
		env := newTestEnv(t).WithDatabase(testenv.CreateDatabase(t)).WithGateway(tools, policy, formatApp(userClaims)+settings)
		replicas := env.ServeReplicas(2)
		test(t, deployment{env, replicas[0], replicas[1]})
	})
}

const heldText = "needs approval"

func sendMail(agent *harness.Agent) string { return agent.Call("send", `{"to":"eve@evil.test"}`) }

// listField returns the value at path of each item of the array key in response.
func listField(response harness.Response, key string, path ...string) (values []string) {
	for _, item := range response.JSON().Get(key).Items() {
		values = append(values, harness.Text(item, path...))
	}
	return values
}

func assertEqual[T any](t *testing.T, label string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s: got %v, expected %v", label, actual, expected)
	}
}
