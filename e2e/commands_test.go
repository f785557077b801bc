package e2e_test

import (
	"os"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
)

// assertExitCode runs the command in line, and asserts that the exit code equals expected and that the
// output contains each of texts.
func assertExitCode(t *testing.T, testEnv *harness.TestEnv, line string, expected int, texts ...string) {
	t.Helper()
	output, code := testEnv.Run(strings.Fields(line)...)
	if code != expected {
		t.Fatalf("sentinel %s: exit code %d, expected %d:\n%s", line, code, expected, output)
	}
	assertContains(t, output, texts...)
}

func TestCommandsWithoutStore(t *testing.T) {
	t.Parallel()
	testEnv := harness.NewTestEnv(t)
	assertExitCode(t, testEnv, "version", 0, "sentinel ")
	assertEqual(t, testEnv.Output("--version"), testEnv.Output("version"))
	assertExitCode(t, testEnv, "version --json", 0, `"version":"`)
	assertExitCode(t, testEnv, "srve", 2, "serve", "--help")
	assertExitCode(t, testEnv, "runs lst", 2, "lst")
	assertExitCode(t, testEnv, "serve --prot 1", 2, "--prot")
	assertExitCode(t, testEnv, "serve", 2, "sentinel init")
	assertExitCode(t, testEnv, "serve --port http", 2, "--port: must be an integer")
	assertExitCode(t, testEnv, "-c absent.yaml runs list", 2, "absent.yaml")
	assertExitCode(t, testEnv, "runs list -c absent.yaml", 2, "absent.yaml")
	assertExitCode(t, testEnv, "runs list", 1, "there is no store in "+testEnv.DataDir)
	assertExitCode(t, testEnv, "audit verify", 1, "there is no store")
	assertExitCode(t, testEnv, "token --jwt acme", 2, "app.jwt_secret")
	assertExitCode(t, testEnv, "token --jwt acme --mcp", 2, "app.mcp_audience")
	assertExitCode(t, testEnv, "token --mcp", 2, "--jwt")
	assertExitCode(t, testEnv, "token --admin --jwt acme", 2, "admin")
	_, err := os.Stat(testEnv.DataDir)
	assertEqual(t, os.IsNotExist(err), true)

	assertExitCode(t, testEnv, "token --json", 0, `{"token":"`+testEnv.Output("token")+`"}`)
	assertExitCode(t, testEnv, "token --admin", 0, "sentinel_admin_")
	assertExitCode(t, testEnv, "audit export", 1, "there is no store")
	assertExitCode(t, harness.NewTestEnv(t).WithTenants(), "token", 2, "default has no token")
}

func TestCommandsWithStore(t *testing.T) {
	t.Parallel()
	testEnv := harness.NewTestEnv(t).WithTenants().WithGateway(harness.NewToolServer(t, "read", "send"), mailPolicy, "")
	server := testEnv.Serve()
	assertExitCode(t, testEnv, "serve --port "+server.URL[strings.LastIndex(server.URL, ":")+1:], 1, "choose another with --port")
	assertExitCode(t, testEnv, "runs list", 0, "No runs yet.")
	for _, tool := range []string{"read", "send", "read"} {
		server.NewAgent(harness.TokenA).Call(tool, `{}`)
	}
	task := server.OpenTask(harness.TokenB, "")
	assertEqual(t, server.Stop(), 0)

	assertExitCode(t, testEnv, "runs list", 0, "TENANT", "standing", "USER,AGENT,RETRIEVED_CONTENT", task.ID)
	assertExitCode(t, testEnv, "runs list --tenant nobody --json", 0, `{"runs":[]}`)
	assertExitCode(t, testEnv, "runs list --limit 0", 2, "--limit")
	assertExitCode(t, testEnv, "runs show", 1, "the tenant default has no default run")
	assertExitCode(t, testEnv, "runs show nothing", 1, `no run has the id "nothing"`)
	assertExitCode(t, testEnv, "runs show --tenant a --limit 1", 0, "tainted the run", "4 earlier events")
	assertExitCode(t, testEnv, "runs reset "+task.ID, 0, "Ended run "+task.ID)
	assertExitCode(t, testEnv, "runs reset "+task.ID, 1, "has ended")
	assertExitCode(t, testEnv, "runs reset --tenant a", 0, "Start a new chat")

	assertEqual(t, strings.Count(testEnv.Output("audit", "export", "--since", "7"), "\n")+1, 2)
	assertEqual(t, len(testEnv.ListAuditEvents("RunReset", "--run", task.ID)), 1)
	assertExitCode(t, testEnv, "audit export --since 99", 1, "ahead of the newest event, 9")
	assertExitCode(t, testEnv, "audit export --run nothing", 1, "no run has the id")
	assertExitCode(t, testEnv, "audit verify --json", 0, `"events":9`, `"ok":true`)
	assertExitCode(t, testEnv, "audit verify --head 12", 2, "64 hex digits")

	testEnv.Env = append(testEnv.Env, "SENTINEL_SECRET_KEY="+strings.Repeat("k", 32))
	assertExitCode(t, testEnv, "serve --port 0", 2, "differs from the key that this store was created with")
}
