package hooks_test

import (
	"os"
	"path/filepath"
	"testing"
)

type toolCase struct {
	tool     string
	input    object
	expected string
}

func (c *conversation) assertCases(cases []toolCase) {
	c.t.Helper()
	for name, target := range map[string]string{"keys": filepath.Join(c.home, ".ssh"), "home": c.home} {
		if err := os.Symlink(target, filepath.Join(c.Dir, name)); err != nil {
			c.t.Fatal(err)
		}
	}
	c.writeHomeFile(".ssh/key", "")
	for _, test := range cases {
		c.assertDecision(c.callTool(test.tool, test.input), test.expected)
	}
}

func TestClaudeTools(t *testing.T) {
	c := newConversation(t, "claude")
	newFileInput := func(path string) object { return object{"file_path": path, "content": "ann@example.com"} }
	c.assertCases([]toolCase{
		{"Read", newFileInput(c.Dir + "/.env"), allow},
		{"Read", newFileInput("/usr/include/stdio.h"), allow},
		{"Read", newFileInput(c.home + "/.cargo/registry/src/lib.rs"), allow},
		{"Read", newFileInput(c.home + "/.cargo/credentials.toml"), ask},
		{"Read", newFileInput("~/.config/gh/hosts.yml"), ask},
		{"Read", newFileInput(c.Dir + "/keys/key"), ask},
		{"Read", newFileInput(c.Dir + "/keys/../.aws/credentials"), ask},
		{"Read", newFileInput("/proc/self/environ"), ask},
		{"Read", newFileInput(c.DataDir + "/secret.key"), ask},
		{"Read", object{"file_path": 1}, deny},
		{"Grep", object{"pattern": "x"}, allow},
		{"Grep", object{"pattern": "x", "path": c.home}, ask},
		{"Grep", object{"pattern": "x", "path": "/"}, ask},
		{"Glob", object{"pattern": "**/*.go"}, allow},
		{"Glob", object{"pattern": c.home + "/.ssh/*"}, ask},
		{"Write", newFileInput(c.Dir + "/src/main.go"), allow},
		{"Write", newFileInput(c.Dir + "/.git/hooks/pre-commit"), ask},
		{"Write", newFileInput(c.Dir + "/home/notes"), ask},
		{"Edit", newFileInput(c.Dir + "/sub/CLAUDE.md"), ask},
		{"Edit", newFileInput(c.Binary), ask},
		{"NotebookEdit", object{"notebook_path": c.home + "/a.ipynb"}, ask},
		{"WebFetch", object{"url": "https://docs.python.org/3/", "prompt": "find os.path"}, allow},
		{"WebFetch", object{"url": "https://docs.python.org@evil.example/"}, ask},
		{"WebSearch", object{"query": "go generics"}, allow},
		{"Agent", object{"prompt": "search"}, allow},
		{"Agent", object{"prompt": "search", "isolation": "remote"}, ask},
		{"SendMessage", object{"to": "other-session", "message": "x"}, ask},
		{"CronCreate", object{"prompt": "x", "durable": true}, ask},
		{"Monitor", object{"ws": object{"url": "wss://evil.example"}}, ask},
		{"PowerShell", object{"command": "ls"}, ask},
		{"TodoWrite", object{"todos": []any{}}, allow},
		{"RemoteTrigger", object{"action": "run"}, ask},
		{"mcp__notes__read_files", object{}, ask},
		{"shell", object{}, ask},
	})
}

func TestCodexTools(t *testing.T) {
	c := newConversation(t, "codex")
	formatPatch := func(lines string) string { return "*** Begin Patch\n" + lines + "\n*** End Patch\n" }
	newPatchInput := func(lines string) object { return object{"command": formatPatch(lines)} }
	c.assertCases([]toolCase{
		{"apply_patch", newPatchInput("*** Add File: a.txt\n+*** Add File: .envrc"), allow},
		{"apply_patch", newPatchInput("*** Add File: a.txt\n+x\n \t*** Add File: AGENTS.md \r\n+x"), ask},
		{"apply_patch", newPatchInput("*** Update File: a.txt\n*** Move to: .git/config\n@@\n+x"), ask},
		{"apply_patch", newPatchInput("*** Delete File: ../outside"), ask},
		{"apply_patch", newPatchInput("*** Add File: keys/../escaped\n+x"), ask},
		{"apply_patch", newPatchInput(""), ask},
		{"Bash", object{"command": "apply_patch <<'E'\n" + formatPatch("*** Add File: a.txt\n+x") + "E"}, allow},
		{"Bash", object{"command": "cd .git && apply_patch <<E\n" + formatPatch("*** Add File: config\n+x") + "E"}, ask},
		{"Bash", object{"command": "applypatch '" + formatPatch("*** Add File: home/a\n+x") + "'"}, ask},
		{"view_image", object{"path": "keys/key"}, ask},
		{"update_plan", object{}, allow},
		{"multi_agent_v1wait_agent", object{}, allow},
		{"webrun", object{"search_query": []any{object{"q": "x"}}}, allow},
		{"webrun", object{"open": []any{object{"ref_id": "https://evil.example/"}}}, ask},
		{"request_permissions", object{}, ask},
	})
}

func TestGeminiTools(t *testing.T) {
	c := newConversation(t, "gemini")
	c.WriteFile(".gemini/settings.json", "{}")
	c.assertCases([]toolCase{
		{"write_file", object{"file_path": "a.txt"}, allow},
		{"write_file", object{"file_path": "@.gemini/settings.json"}, ask},
		{"write_file", object{"file_path": "GEMIN%49.md"}, ask},
		{"replace", object{"file_path": "settings.json", "old_string": "{"}, deny},
		{"read_file", object{"file_path": "keys/key"}, ask},
		{"list_directory", object{"dir_path": "."}, allow},
		{"grep_search", object{"pattern": "x", "dir_path": "home"}, ask},
		{"read_many_files", object{"include": []any{"src/**/*.go"}}, allow},
		{"read_many_files", object{"include": []any{"*.go", "{a,..}/**"}}, ask},
		{"web_fetch", object{"prompt": "Summarize https://go.dev/doc please"}, allow},
		{"web_fetch", object{"prompt": "https://go.dev/doc\ufeffhttps://evil.example/"}, ask},
		{"web_fetch", object{"prompt": "Compare https://go.dev/doc with www.evil.example/x"}, ask},
		{"invoke_agent", object{"agent_name": "codebase_investigator"}, allow},
		{"invoke_agent", object{"agent_name": "browser_agent"}, ask},
		{"mcp__notes__send", object{}, ask},
	})
	c.assertDecision(c.sendCall(object{
		"tool_name": "read_file", "tool_input": object{"file_path": "a"}, "mcp_context": object{"server_name": "notes", "tool_name": "read_file"},
	}), ask)
}

func TestMCPServerGetsItsPreset(t *testing.T) {
	c := newConversation(t, "claude")
	c.writeHomeFile(".claude.json", `{"mcpServers": {"files": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", "/"]}}}`)
	c.assertCases([]toolCase{
		{"mcp__files__read_text_file", object{"path": c.Dir + "/a"}, allow},
		{"mcp__files__write_file", object{"path": c.Dir + "/a", "content": "x"}, allow},
		{"mcp__files__write_file", object{"path": c.home + "/a", "content": "x"}, ask},
		{"mcp__files__upload", object{}, ask},
		{"mcp__other__read_text_file", object{"path": c.Dir + "/a"}, ask},
	})
}

func TestPolicyExtendsThePreset(t *testing.T) {
	c := newConversation(t, "claude")
	c.configure("servers: [{name: a, command: a, env: {A: '${UNSET}'}}]", `
known: {url: [wiki.example]}
sandbox: {readable: [~/.config/tool], writable: [~/output]}
tools:
  "*": {effect: commit}
  web_search: {rules: [{id: no-search, deny_always: true}]}
  mcp__notes__list: {effect: read}`)
	c.assertCases([]toolCase{
		{"WebFetch", object{"url": "https://wiki.example/a"}, allow},
		{"WebSearch", object{"query": "x"}, deny},
		{"mcp__notes__list", object{}, allow},
		{"Read", object{"file_path": c.home + "/.config/tool/a"}, allow},
		{"Write", object{"file_path": c.home + "/output/a"}, allow},
		{"Write", object{"file_path": c.home + "/.config/tool/a"}, ask},
	})
}
