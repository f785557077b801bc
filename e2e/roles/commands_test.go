package roles_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// withAdminToken returns a copy of env in which SENTINEL_ADMIN_TOKEN is token.
func withAdminToken(env *harness.TestEnv, token string) *harness.TestEnv {
	copied := *env
	copied.Env = append(slices.Clone(env.Env), "SENTINEL_ADMIN_TOKEN="+token)
	return &copied
}

func assertCommandFails(t *testing.T, env *harness.TestEnv, expectedText string, args ...string) {
	t.Helper()
	if output, code := env.Run(args...); code == 0 || !strings.Contains(output, expectedText) {
		t.Errorf("sentinel %v: exit code %d with %q, expected a failure with %q", args, code, output, expectedText)
	}
}

func TestOperatorJWTInCommandsAndAPI(t *testing.T) {
	t.Parallel()
	f := startTeam(t, providerOptions{}, "")
	dana, approverToken := f.newTaintedAgent("dana"), f.fetchOperatorToken("apollo")
	approver, auditor := withAdminToken(f.env, approverToken), withAdminToken(f.env, f.fetchOperatorToken("audrey"))
	id := requestApproval(t, dana, "first@example.org")

	assertCommandFails(t, auditor, "requires the role admin or approver", "approvals", "approve", id)
	assertCommandFails(t, approver, "requires the role admin,", "token", "--admin")
	assertCommandFails(t, withAdminToken(f.env, f.fetchAgentToken("ada")), "is rejected", "approvals", "approve", id)
	assertCommandFails(t, approver, "comment must be one line", "approvals", "approve", id, "--comment", "a\nb")
	assertCommandFails(t, approver, "your own agent", "approvals", "approve", requestApproval(t, f.newTaintedAgent("apollo"), "own@example.org"))
	configText, err := os.ReadFile(filepath.Join(f.env.Dir, "sentinel.yaml"))
	require.NoError(t, err)
	otherConfig := f.env.WriteFile("other.yaml", strings.Replace(string(configText), "[platform]", "[compliance]", 1))
	assertCommandFails(t, auditor, "are not those", "approvals", "approve", id, "-c", otherConfig)
	assertCommandFails(t, auditor, "other Sentinel processes are running", "serve", "--port", "0", "-c", otherConfig)

	approver.Output("approvals", "approve", id, "--comment", "ticket 12")
	denyPath := "/approvals/" + requestApproval(t, dana, "second@example.org") + "/deny"
	assertResponse(t, "long comment", f.server.Do("POST", denyPath, approverToken, `{"comment": "`+strings.Repeat("x", 501)+`"}`), 422, "at most 500 bytes")
	assertResponse(t, "deny", f.server.Do("POST", denyPath, approverToken, `{"comment": "wrong customer"}`), 200, `"resolved_by":"oidc:apollo"`)
	f.env.Output("approvals", "deny", requestApproval(t, dana, "third@example.org"))
	assert.Equal(t, "resolutions", f.describeResolutions(), "approved oidc:apollo token ticket 12; denied oidc:apollo api wrong customer; denied operator token")

	withAdminToken(f.env, f.fetchOperatorToken("ada")).Output("keys", "create", "--tenant", "acme")
	assert.Equal(t, "actor of the new API key", f.env.ListAuditEvents("APIKeyChanged")[0].Field("by"), "oidc:ada")
}
