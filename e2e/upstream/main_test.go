// Package upstream_test tests sign-in to tool servers with the real binary, an official SDK's server, a
// browser and the official conformance suite.
package upstream_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestMain(m *testing.M) {
	if driverURL := os.Getenv(driverVariable); driverURL != "" {
		os.Exit(forwardScenario(driverURL))
	}
	harness.Main(m)
}

const allowAllPolicy = "policy_version: 1\ntools: {\"*\": {effect: read}}\n"

// newGatewayEnv writes a configuration whose servers key is the YAML servers, followed by extraSettings.
func newGatewayEnv(t *testing.T, servers, extraSettings string) *harness.TestEnv {
	env := harness.NewTestEnv(t, "SENTINEL_ADMIN_TOKEN="+harness.AdminToken)
	env.WriteFile("policy.yaml", allowAllPolicy)
	env.WriteFile("sentinel.yaml", "policy: policy.yaml\nservers: "+servers+"\n"+extraSettings)
	return env
}

// startLogin starts `sentinel login` for the server crm. authorizationURL is empty if the command failed
// before it printed one.
func startLogin(env *harness.TestEnv, flags ...string) (login *harness.Process, authorizationURL string) {
	login = env.StartOnTerminal(append([]string{"login", "crm", "--no-browser"}, flags...)...)
	return login, login.WaitForOutput(`\n  (http\S+)\n|sentinel: .*\n`)
}

// openURL follows the redirects from address, as a browser does.
func openURL(t *testing.T, address string) harness.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return harness.Response{Status: response.StatusCode, Header: response.Header}
}

// runLogin signs in to the server crm as user of its authorization server.
func runLogin(t *testing.T, env *harness.TestEnv, user string, flags ...string) {
	t.Helper()
	login, authorizationURL := startLogin(env, flags...)
	openURL(t, authorizationURL+"&user="+user)
	require.Equal(t, "exit code of login", login.Wait(), 0)
}

func assertContains(t *testing.T, label, text, expected string) {
	t.Helper()
	if !strings.Contains(text, expected) {
		t.Fatalf("%s: got %q, expected it to contain %q", label, text, expected)
	}
}
