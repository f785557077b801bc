// Package observability_test tests notifications, traces, observe mode and the audit export with the real binary.
package observability_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const mailPolicy = `tools:
  read: {effect: read}
  send: {effect: write, targets: {to: email}}
`

// newGateway returns an environment with the tools read and send, in which no call waits for approval.
func newGateway(t *testing.T, policy, settings string, variables ...string) (*harness.TestEnv, *harness.ToolServer) {
	tools := harness.NewToolServer(t, "read", "send")
	env := harness.NewTestEnv(t, append(variables, "SENTINEL_APPROVAL_WAIT_SECONDS=0")...).WithTenants().WithGateway(tools, policy, settings)
	return env, tools
}

// requestApproval makes a call to recipient in a tainted run, and returns the id of its approval.
func requestApproval(t *testing.T, call func(tool, arguments string) string, recipient string) string {
	t.Helper()
	call("read", `{}`)
	text := call("send", `{"to": "`+recipient+`"}`)
	_, rest, found := strings.Cut(text, "needs approval ")
	if !found {
		t.Fatalf("send to %s: got %q, expected it to need approval", recipient, text)
	}
	return rest[:12]
}

func postAsOperator(t *testing.T, server *harness.Server, path string) {
	t.Helper()
	if response := server.Do(http.MethodPost, path, harness.AdminToken, ""); response.Status != http.StatusOK {
		t.Fatalf("POST %s: got %+v, expected status 200", path, response)
	}
}

func assertOmits(t *testing.T, label, text string, forbidden ...string) {
	t.Helper()
	for _, part := range forbidden {
		if strings.Contains(text, part) {
			t.Errorf("%s: got %q, expected it not to contain %q", label, text, part)
		}
	}
}
