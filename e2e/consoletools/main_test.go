// Package consoletools_test tests the console's Tools and Limits pages with the real binary.
package consoletools_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	serviceToken = "service-token-0123456789abcdef0123456789"
	readPolicy   = `{policy_version: 1, tools: {"*": {effect: read}}}`
	markup       = `<img src=x onerror=alert(1)>`
)

// TestPages groups the browser tests, so that they share one Chromium process.
func TestPages(t *testing.T) {
	t.Parallel()
	browser := harness.NewBrowser(t)
	for name, test := range map[string]func(*testing.T, *harness.Browser){
		"server health":     testServerHealth,
		"Redis outage":      testRedisOutage,
		"served definition": testServedDefinition,
		"bulk review":       testBulkReview,
		"endpoint order":    testEndpointOrder,
		"API keys":          testAPIKeys,
		"overrides":         testOverrides,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, browser)
		})
	}
}

func newTestEnv(t *testing.T, configText string, variables ...string) *harness.TestEnv {
	env := harness.NewTestEnv(t, append(variables, "SENTINEL_SERVICE_TOKEN="+serviceToken, "FORWARDED_ALLOW_IPS=127.0.0.1")...).WithTenants()
	env.WriteFile("sentinel.yaml", configText)
	return env
}

// formatPolicy returns the YAML entry of the rate limit policy id, with settings and the other required keys.
func formatPolicy(id, settings string) string {
	return fmt.Sprintf("  %s: {endpoint_id: %[1]s, fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1, %s}\n", id, settings)
}

// openPage signs in as the operator, and opens the page at the URL fragment path.
func openPage(t *testing.T, browser *harness.Browser, server *harness.Server, path string) *harness.Tab {
	tab := browser.Open(t, server.URL+"/#token="+harness.AdminToken)
	tab.WaitForText(".status", "Live")
	tab.Eval(fmt.Sprintf("location.hash = %q", "#/"+path))
	return tab
}

func typeInto(tab *harness.Tab, selector, text string) {
	tab.Click(selector)
	tab.Type(text)
}

func waitForCount(tab *harness.Tab, selector string, expected int) {
	tab.WaitForCondition(fmt.Sprintf("document.querySelectorAll(%q).length === %d", selector, expected))
}

// reloadPage returns once the previous document has been replaced.
func reloadPage(tab *harness.Tab) {
	tab.Eval("(window.isPreviousDocument = true, location.reload())")
	tab.WaitForCondition("!window.isPreviousDocument")
}

func checkTenant(server *harness.Server, endpointID, tenant string) harness.Response {
	return server.Do(http.MethodPost, "/v1/check", serviceToken, fmt.Sprintf(`{"endpoint_id": %q, "tenant": %q}`, endpointID, tenant))
}
