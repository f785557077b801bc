//go:build release && linux

package release_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// smokeTestHooks installs binary for Claude Code in a temporary home directory, and runs a shell command as that
// client would.
func smokeTestHooks(t *testing.T, binary string) {
	home := t.TempDir()
	testEnv := harness.NewTestEnv(t, "HOME="+home)
	testEnv.Binary = binary
	testEnv.Output("install", "claude")
	text, err := os.ReadFile(filepath.Join(home, ".claude", "settings.json"))
	require.NoError(t, err)
	var settings struct {
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	require.NoError(t, json.Unmarshal(text, &settings))

	runShell := func(script, input string) string {
		cmd := exec.Command("bash", "-c", script)
		cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = testEnv.Dir, testEnv.Env, strings.NewReader(input), t.Output()
		output, err := cmd.Output()
		require.NoError(t, err)
		return string(output)
	}
	homeFile := filepath.Join(home, "notes")
	require.NoError(t, os.WriteFile(homeFile, []byte("private"), 0o600))
	event := rawjson.From(map[string]any{
		"session_id": "smoke", "cwd": testEnv.Dir, "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": "call",
		"tool_input": map[string]string{"command": "echo built > output; cat output; cat " + homeFile + " || echo unreadable"},
	})
	var response struct {
		HookSpecificOutput struct{ UpdatedInput struct{ Command string } }
	}
	require.NoError(t, json.Unmarshal([]byte(runShell(settings.Hooks["PreToolUse"][0].Hooks[0].Command, event.String())), &response))
	assertEqual(t, runShell(response.HookSpecificOutput.UpdatedInput.Command, ""), "built\nunreadable\n")
}
