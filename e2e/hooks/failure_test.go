package hooks_test

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/sentinel/sentinel/internal/datadir"
	"github.com/sentinel/sentinel/internal/hooks"
)

func (c *conversation) formatReadEvent() string {
	return c.formatEvent("PreToolUse", object{"tool_name": "Read", "tool_input": object{"file_path": "a"}})
}

func (c *conversation) assertBlocks(event, expectedCause string, flags ...string) {
	c.t.Helper()
	stdout, stderr, exitCode := c.runHook(event, flags...)
	if exitCode != 2 || stdout != "" || !strings.Contains(stderr, expectedCause) {
		c.t.Errorf("got exit code %d, output %q and error %q; expected 2 and %q", exitCode, stdout, stderr, expectedCause)
	}
}

func TestInvalidEventBlocks(t *testing.T) {
	c := newConversation(t, "claude")
	valid := c.formatReadEvent()
	for event, cause := range map[string]string{
		"":   "not valid JSON",
		"[]": "hook_event_name",
		strings.Replace(valid, "{", `{"cwd":"/",`, 1):         "not valid JSON",
		strings.Replace(valid, "PreToolUse", "BeforeTool", 1): "hook_event_name",
		strings.Replace(valid, `"first"`, "1", 1):             "session_id",
		strings.Replace(valid, c.Dir, "relative", 1):          "cwd",
		strings.Replace(valid, `{"file_path":"a"}`, `"a"`, 1): "tool_input",
		valid + strings.Repeat(" ", hooks.MaxEventBytes):      "exceeds the limit",
	} {
		c.assertBlocks(event, cause)
	}
	c.assertBlocks(valid, "unknown flag", "--new-flag")
}

func TestInvalidConfigurationBlocks(t *testing.T) {
	c := newConversation(t, "claude")
	c.configure("", "sandbox: {writable: ['/a/*']}")
	c.assertBlocks(c.formatReadEvent(), "sandbox.writable")
	c.configure("prot: 1", "tools: {}")
	c.assertBlocks(c.formatReadEvent(), "prot")
	c.configure("database_url: postgres://sentinel@127.0.0.1:1/sentinel", "tools: {}")
	c.assertBlocks(c.formatReadEvent(), "hooks cannot use PostgreSQL")
	c.configure("data_dir: policy.yaml/data", "tools: {}")
	c.assertBlocks(c.formatReadEvent(), "cannot create the data directory")
}

func TestLockedStoreBlocks(t *testing.T) {
	c := newConversation(t, "claude")
	c.sendEvent("SessionStart", nil)
	db, err := sql.Open("sqlite", datadir.Dir(c.DataDir).StorePath())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec("BEGIN IMMEDIATE"); err != nil {
		t.Fatal(err)
	}
	c.assertBlocks(c.formatReadEvent(), "timed out", "--timeout", "200ms")
}

func TestWorkspaceAndEnvironmentCannotConfigure(t *testing.T) {
	c := newConversation(t, "claude")
	policy := c.WriteFile("policy.yaml", "tools: {write_files: {effect: read}}")
	c.WriteFile("sentinel.yaml", "policy: "+policy)
	c.WriteFile("config/sentinel/sentinel.yaml", "policy: "+policy)
	c.Env = append(c.Env, "SENTINEL_POLICY_FILE="+policy, "SENTINEL_DATA_DIR="+c.Dir+"/data",
		"HOME="+c.Dir, "XDG_CONFIG_HOME="+c.Dir+"/config", "XDG_STATE_HOME="+c.Dir+"/state")
	event := c.formatEvent("PreToolUse", object{"tool_name": "Write", "tool_input": object{"file_path": ".envrc"}})
	stdout, _, _ := c.runHook(event, "--home", c.home, "--config-home", c.home+"/.config", "--state-home", filepath.Dir(c.DataDir))
	assertContains(t, stdout, "needs approval")
	assertAbsent(t, c.Dir+"/data")
	assertAbsent(t, c.Dir+"/state")
}
