package upstream_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// driverVariable makes the test binary act as the suite's client command. Its value is the URL at which the
// test runs the scenario.
const driverVariable = "UPSTREAM_TEST_DRIVER_URL"

// forwardScenario sends the suite's scenario to the test, and returns the exit code.
func forwardScenario(driverURL string) int {
	response, err := http.PostForm(driverURL, url.Values{
		"url": {os.Args[len(os.Args)-1]}, "scenario": {os.Getenv("MCP_CONFORMANCE_SCENARIO")}, "context": {os.Getenv("MCP_CONFORMANCE_CONTEXT")},
	})
	if err != nil {
		return 1
	}
	defer response.Body.Close()
	return 0
}

// runScenario acts as a user who signs in whenever Sentinel requires it, at most three times.
func runScenario(t *testing.T, scenario, serverURL string, context rawjson.Value) {
	var oauth string
	switch client := fmt.Sprintf("client_id: %s, client_secret: %s", context.Get("client_id"), context.Get("client_secret")); scenario {
	case "auth/basic-cimd":
		oauth = "oauth: {client_metadata_url: 'https://conformance-test.local/client-metadata.json'}"
	case "auth/pre-registration":
		oauth = "oauth: {grant: authorization_code, " + client + "}"
	case "auth/client-credentials-basic":
		oauth = "oauth: {" + client + "}"
	}
	env := newGatewayEnv(t, fmt.Sprintf("[{name: crm, url: %q, %s}]", serverURL, oauth), "")
	for range 3 {
		client := env.StartStdio("-c", "sentinel.yaml").Initialize(`{}`)
		result := client.Call("test-tool", `{}`)
		client.Quit()
		if result == "test" || !strings.Contains(result+client.Log(), "sign-in") {
			return
		}
		login, authorizationURL := startLogin(env)
		if authorizationURL != "" {
			openURL(t, authorizationURL)
		}
		if login.Wait() != 0 {
			t.Log(login.Log())
			return
		}
	}
}

func TestAuthorizationConformance(t *testing.T) {
	for _, c := range []struct {
		name          string
		args          []string
		expectedCount int
		failing       []string // see docs/upstream-oauth.md
	}{
		{"legacy", []string{"--suite", "auth", "--spec-version", string(harness.Legacy)}, 14, nil},
		{"modern", []string{"--suite", "auth", "--spec-version", string(harness.Modern)}, 14, nil},
		{"modern only", []string{"--suite", "draft", "--spec-version", string(harness.Modern)}, 11, nil},
		{"backcompat", []string{"--suite", "backcompat"}, 2, []string{"2025-03-26-oauth-endpoint-fallback"}},
		{"client credentials", []string{"--scenario", "auth/client-credentials-basic"}, 1, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			results := runSuite(t, c.args)
			files, _ := filepath.Glob(filepath.Join(results, "auth", "*", "checks.json"))
			require.Equal(t, "scenario count", len(files), c.expectedCount)
			for _, file := range files {
				scenario := regexp.MustCompile(`-\d{4}-\d\d-\d\dT.*`).ReplaceAllString(filepath.Base(filepath.Dir(file)), "")
				if problems := listProblems(file); (len(problems) > 0) != slices.Contains(c.failing, scenario) {
					t.Errorf("%s: got the problems %q; the scenarios expected to fail are %v", scenario, problems, c.failing)
				}
			}
		})
	}
}

// runSuite runs the client scenarios that args select, and returns the results directory.
func runSuite(t *testing.T, args []string) string {
	program := testenv.NodeBin(t, "conformance")
	harness.BuildSentinel(t)
	semaphore := make(chan struct{}, 4)
	driver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.FormValue("scenario"), "auth/") {
			return
		}
		semaphore <- struct{}{}
		defer func() { <-semaphore }()
		context, _ := rawjson.Parse([]byte(r.FormValue("context")))
		t.Run(r.FormValue("scenario"), func(t *testing.T) { runScenario(t, r.FormValue("scenario"), r.FormValue("url"), context) })
	}))
	defer driver.Close()
	self, _ := os.Executable()
	suite := exec.CommandContext(t.Context(), program, append([]string{"client", "--command", self, "--timeout", "300000", "-o", "."}, args...)...)
	suite.Dir, suite.Env = t.TempDir(), append(os.Environ(), driverVariable+"="+driver.URL)
	output, _ := suite.CombinedOutput() // the result files show which scenarios failed
	t.Logf("%s", output[max(0, len(output)-2000):])
	return suite.Dir
}

// listProblems returns the failures and warnings in a scenario's result file.
func listProblems(file string) (problems []string) {
	text, _ := os.ReadFile(file)
	checks, _ := rawjson.Parse(text)
	if len(checks.Items()) == 0 {
		return []string{"no checks"}
	}
	for _, check := range checks.Items() {
		if status := harness.Text(check, "status"); status == "FAILURE" || status == "WARNING" {
			problems = append(problems, harness.Text(check, "id")+": "+harness.Text(check, "description"))
		}
	}
	return problems
}
