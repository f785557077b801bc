package consoletools_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

const (
	memorySettings = "app: {redis_url: 'memory://', anonymous_cookie_secret: fedcba9876543210fedcba9876543210}\npolicies:\n"
	oncePerHour    = "algorithm: sliding_window, limit: 1, window: 1h"
)

func createKey(server *harness.Server, body string) harness.Response {
	return server.Do(http.MethodPost, "/keys", harness.AdminToken, body)
}

func testEndpointOrder(t *testing.T, browser *harness.Browser) {
	configText := memorySettings
	for i := range 30 {
		configText += formatPolicy(fmt.Sprintf("api%02d", i), oncePerHour)
	}
	server := newTestEnv(t, configText).Serve()
	checkTenant(server, "api27", "acme")
	checkTenant(server, "api27", "acme")
	tab := openPage(t, browser, server, "limits")
	tab.WaitForText(".charts > :first-child", "api27", "1 denied")
	tab.WaitForText(".decisions .pager", "1–6 of 31")
	typeInto(tab, ".decisions input", "api13")
	waitForCount(tab, ".charts > *", 1)
	assert.Equal(t, "URL", tab.Eval("location.hash"), "#/limits?search=api13")

	typeInto(tab, ".lookup input", "acme\r")
	tab.WaitForText(".quota", "api27 Policy, cost 1 429 Denied", "29 other results")
	server.Do(http.MethodPost, "/console/limits/reset", harness.AdminToken, `{"endpoint_id": "api27", "tenant": "acme"}`)
	tab.Click(".reset-quota")
	tab.Click("#confirm")
	tab.WaitForText("body", "Nothing changed", "Nothing recorded")
	assert.Equal(t, "focus is in the lookup", tab.Eval(`document.activeElement.closest('.lookup') !== null`), "true")
}

func testAPIKeys(t *testing.T, browser *harness.Browser) {
	server := newTestEnv(t, memorySettings+formatPolicy("api", "identity: api_key, algorithm: sliding_window, limit: 9, window: 1h")).Serve()
	tab := openPage(t, browser, server, "limits/keys")
	tab.Click("#create-key")
	tab.Type("-\r")
	tab.WaitForText(".form-error", "not a single -")
	tab.Type("acme\t" + markup + "\r")
	tab.WaitForText(".new-key", "sentinel_key_")
	key := tab.Text(".new-key")
	authenticate := func() int { return server.Do(http.MethodGet, "/v1/auth/api", "", "", "X-Api-Key", key).Status }
	assert.Equal(t, "status with the new key", authenticate(), http.StatusOK)
	tab.Click("#close-key")
	waitForCount(tab, "dialog", 0)
	tab.WaitForText("tbody", markup, "-acme", "Active")
	assert.Equal(t, "the page contains the key", strings.Contains(tab.Eval("document.body.textContent"), key), false)
	assert.Equal(t, "focused element", tab.Eval("document.activeElement.id"), "create-key")

	for i := range 50 {
		createKey(server, fmt.Sprintf(`{"tenant": "tenant%d"}`, i))
	}
	tab.WaitForText("tbody", "tenant49")
	tab.Click(".pager button:last-child")
	tab.WaitForText(".pager", "1 key on this page")
	typeInto(tab, ".filters input", "ONERROR")
	reloadPage(tab)
	waitForCount(tab, "tbody tr", 1)
	tab.Click(".revoke")
	tab.Click("#confirm")
	tab.WaitForText("main", "No key matches")
	testenv.WaitUntil(t, "the key is rejected", func() bool { return authenticate() == http.StatusUnauthorized })
}

func testOverrides(t *testing.T, browser *harness.Browser) {
	const tenant = "a/b?" + markup
	server := newTestEnv(t, memorySettings+formatPolicy("api", oncePerHour)).Serve()
	tab := openPage(t, browser, server, "limits/overrides")
	tab.WaitForText("main", "No overrides")
	tab.Click("#set-override")
	typeInto(tab, "dialog [name=tenant]", tenant+"\r")
	tab.WaitForText(".form-error", "sets no limit parameters")
	typeInto(tab, "dialog [name=limit]", "5\r")
	tab.WaitForText("tbody", tenant, "limit 5")
	tab.Click(".edit")
	typeInto(tab, "dialog [name=window]", "2h\r")
	tab.WaitForText("tbody", "limit 5 window 2h")
	for range 2 {
		assert.Equal(t, "reason with the override", checkTenant(server, "api", tenant).Text("reason"), "allowed")
	}
	assert.Equal(t, "focused element", tab.Eval("document.activeElement.textContent"), "Edit")
	tab.Click(".delete")
	tab.Click("#confirm")
	tab.WaitForText("main", "No overrides")
	assert.Equal(t, "reason without the override", checkTenant(server, "api", tenant).Text("reason"), "rate_limited")
}
