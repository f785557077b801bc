// Package sandbox_test tests confined tool servers with the real binary.
package sandbox_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestToolServerIsConfined(t *testing.T) {
	testenv.RequireProgram(t, "bwrap")
	env := harness.NewTestEnv(t)
	readable := t.TempDir()
	modules, err := filepath.EvalSymlinks(filepath.Join(testenv.NodeDir(t), "node_modules"))
	if err != nil {
		t.Fatal(err)
	}
	env.WriteFile("policy.yaml", "tools: {write_file: {effect: read, trusted_output: true}, read_text_file: {effect: read, trusted_output: true}} # CANARY\n")
	env.WriteFile("sentinel.yaml", fmt.Sprintf(`policy: policy.yaml
servers:
  - {name: files, command: %q, args: [., %q], sandbox: {read: [%[2]q, %q]}}
`, filepath.Join(modules, ".bin", "mcp-server-filesystem"), readable, modules))
	client := env.StartStdio("-c", "sentinel.yaml").Initialize(`{}`)
	for path, expected := range map[string]string{
		filepath.Join(env.Dir, "file"): "Successfully", filepath.Join(env.Dir, ".envrc"): "Successfully", filepath.Join(readable, "file"): "EROFS",
	} {
		if result := client.Call("write_file", fmt.Sprintf(`{"path":%q,"content":"x"}`, path)); !strings.Contains(result, expected) {
			t.Errorf("writing %s: result = %q, expected %q", path, result, expected)
		}
	}
	if result := client.Call("read_text_file", fmt.Sprintf(`{"path":%q}`, filepath.Join(env.Dir, "policy.yaml"))); strings.Contains(result, "CANARY") {
		t.Errorf("the server read the policy: %q", result)
	}
	client.Quit()
	testenv.WaitUntil(t, ".envrc is quarantined", func() bool {
		_, err := os.Stat(filepath.Join(env.Dir, ".envrc"))
		return os.IsNotExist(err)
	})
}

func TestInvalidSandboxIsRejected(t *testing.T) {
	for entry, expected := range map[string]string{
		`url: "https://mcp.example", sandbox: true`:         "applies only to a server with a command",
		`command: x, sandbox: {allow_hosts: ["*.example"]}`: "must be HOST or HOST:PORT",
		`command: x, sandbox: {read: ["~/notes"]}`:          "${HOME}",
		`command: x, sandbox: {writes: []}`:                 "write",
		`command: x, cwd: /, sandbox: true`:                 "cannot be the home directory",
	} {
		env := harness.NewTestEnv(t)
		env.WriteFile("sentinel.yaml", "servers: [{name: a, "+entry+"}]\n")
		if output, code := env.Run("check"); code != 2 || !strings.Contains(output, expected) {
			t.Errorf("%s: exit code = %d, output = %q, expected 2 and %q", entry, code, output, expected)
		}
	}
}
