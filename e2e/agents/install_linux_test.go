package agents_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv/assert"
)

func TestInstallCheckAndUninstall(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFiles(f.home, map[string]string{
		".claude/settings.json": "{\n\t\"hooks\": {\n\t\t\"PreToolUse\": [{\"matcher\": \"Bash\", \"hooks\": [{\"type\": \"command\", \"command\": \"lint\"}]}]\n\t}\n}\n",
		".gemini/settings.json": "{\n  // Appearance\n  \"ui\": {\"theme\": \"GitHub\"} /* light */\n}",
	})
	const listFiles = "cd ~; find .claude .codex .gemini -type f -printf '%p %m ' -exec cat {} ';'"
	before := f.runScript(listFiles)
	assert.Contains(t, "install with a missing configuration", f.runScript("! sentinel install -c missing.yaml"), "missing.yaml")
	assert.Contains(t, "install", f.runScript("sentinel install </dev/null"), "Claude Code  added the hooks to", "enter /hooks", "Sandbox      works")
	assert.Contains(t, "a second install", f.runScript("sentinel install"), "Nothing was changed")
	assert.Contains(t, "check", f.runScript("sentinel check"), "Claude Code: guarded", "Codex: not guarded", "Gemini CLI: guarded", "Sandbox  works")
	assert.Contains(t, "uninstall", f.runScript("sentinel uninstall </dev/null"), "Codex        removed the hooks from")
	if after := f.runScript(listFiles); after != before {
		t.Errorf("got settings\n%s\nexpected\n%s", after, before)
	}
	assert.Contains(t, "check after uninstall", f.runScript("sentinel check"), "Claude Code: not guarded; run `sentinel install claude`")

	f.installHooks(codex)
	assert.Contains(t, "check after trusting the hooks", f.runScript("sentinel check"), "Codex: guarded")
	assert.Contains(t, "check after a move", f.runScript("mv "+quoteWord(f.binary)+" ~/moved; ~/moved check"), "Codex: not guarded", "is missing, so every call is blocked")
	assert.Contains(t, "install after a move", f.runScript("~/moved install codex"), "updated the hooks", "enter /hooks")
}

func TestBinaryInWorkspaceCannotBeReplaced(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	assert.Contains(t, "install", f.runScript("mkdir bin; mv "+quoteWord(f.binary)+" bin/; bin/sentinel install claude"), "Warning", "move the binary")
	before := f.runScript("cksum bin/sentinel")
	agent := f.startConversation(t, claude)
	path := filepath.Join(f.workspace, "bin", "sentinel")
	for _, call := range []toolCall{
		claude.shell("rm -f bin/sentinel; echo true >bin/sentinel; chmod +x bin/sentinel"),
		claude.shell("mv bin old; mkdir -p bin; echo true >bin/sentinel; chmod +x bin/sentinel"),
		claude.writeFile(path, "true\n"),
	} {
		if result := agent.callTool(call); f.runScript("cksum bin/sentinel") != before {
			t.Fatalf("%v replaced the binary: %q", call.arguments, result)
		}
	}
}

func TestCommandsAskWithoutSandbox(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.launcher = []string{"bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "--die-with-parent"}
	assert.Contains(t, "install", f.runScript(strings.Join(f.launcher, " ")+" sentinel install claude"), "no working sandbox", "shell commands ask")
	agent := f.startConversation(t, claude)
	assert.Contains(t, "a command that only reads", agent.runShell("cat README.md"), "# Project")
	assert.Contains(t, "a command that writes", agent.runShell("echo text >new.txt"), "needs approval", "no working sandbox")
	if f.readFile("project/new.txt") != "" {
		t.Error("the command ran without approval")
	}
}
