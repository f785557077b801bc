package setup_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/cli/setup"
	"github.com/sentinel/sentinel/internal/config/toolserver"
)

func describeServer(server toolserver.Config) string {
	text := fmt.Sprint(server.Name, " ", server.Command, " ", server.Args, " ", server.Env, " in ", server.Cwd)
	if server.Command == "" {
		text = fmt.Sprint(server.Name, " ", string(server.URL), " ", string(server.Headers["Authorization"]), " ", string(server.Headers["X-Key"]))
	}
	if server.Tools.Include != nil {
		text += fmt.Sprint(" include ", server.Tools.Include)
	}
	if server.Tools.Exclude != nil {
		text += fmt.Sprint(" exclude ", server.Tools.Exclude)
	}
	return strings.Join(strings.Fields(text), " ")
}

// In each case, PROJECT stands for the project directory, and the variable TOKEN is t0.
func TestConvertClientFormats(t *testing.T) {
	for _, c := range []struct {
		file, content string
		servers       []string
		report        string
	}{
		{".codex/config.toml", `model = "x"
[mcp_servers.a]
command = "a"
args = ["${TOKEN}"]
env_vars = ["TOKEN", "UNSET"]
env = {PORT = 1}
enabled_tools = ["x", "y"]
disabled_tools = ["y"]
[mcp_servers.b]
url = "https://b.test/mcp"
bearer_token_env_var = "TOKEN"
env_http_headers = {X-Key = "TOKEN"}
[mcp_servers.off]
command = "off"
enabled = false`, []string{"a a [${TOKEN}] map[PORT:1 TOKEN:t0 UNSET:] in PROJECT include [x y] exclude [y]", "b https://b.test/mcp Bearer t0 t0"}, "env_vars = ['TOKEN', 'UNSET']"},
		{".mcp.json", `{"mcpServers": {
			"a": {"command": "a", "args": ["${TOKEN}", "${UNSET:-8}", "$TOKEN", "H:${AUTH}"], "env": {"AUTH": "Bearer ${TOKEN}"}},
			"denied": {"url": "${UNSET:-https://b.test}/mcp"}, "off": {"command": "off"}}}`,
			[]string{"a a [t0 8 $TOKEN H:${AUTH}] map[AUTH:Bearer t0] in PROJECT", "denied https://b.test/mcp exclude [drop]"}, "off: skipped, because it is disabled"},
		{".mcp.json", `{"a": {"command": "${CLAUDE_PLUGIN_ROOT}/bin/a"}}`, []string{"a PROJECT/bin/a [] map[] in PROJECT"}, "{\n  \"sentinel\""},
		{".claude.json", `{"mcpServers": {"a": {"command": "user"}, "b": {"command": "b"}, "c": {"command": "c"}}, "projects": {
			"PROJECT": {"mcpServers": {"a": {"command": "local"}}, "disabledMcpServers": ["c"]}, "/elsewhere": {"mcpServers": {"d": {"command": "d"}}}}}`,
			[]string{"b b [] map[] in", "a local [] map[] in PROJECT"}, "d: skipped, because it belongs to the project /elsewhere"},
		{".cursor/mcp.json", `{"mcpServers": {"a": {"command": "a", "args": ["${workspaceFolder}${/}src"], "env": {"K": "${env:TOKEN}"}}}}`,
			[]string{"a a [PROJECT/src] map[K:t0] in PROJECT"}, `"TOKEN": "${env:TOKEN}"`},
		{".gemini/settings.json", `{"mcp": {"excluded": ["off"]}, "mcpServers": {"off": {"command": "off"},
			"a": {"httpUrl": "https://a.test/mcp", "headers": {"X-Key": "$TOKEN/${TOKEN}"}, "includeTools": ["x(y)"], "excludeTools": ["z"]}}}`,
			[]string{"a https://a.test/mcp t0/t0 include [x] exclude [z]"}, `"TOKEN": "${TOKEN}"`},
		{"mcp_config.json", `{"mcpServers": {"a": {"serverUrl": "https://a.test/${env:TOKEN}", "disabledTools": ["x"]}}}`,
			[]string{"a https://a.test/t0 exclude [x]"}, `"mcpServers"`},
		{"cline_mcp_settings.json", `{"mcpServers": {"old": {"url": "https://a.test", "transportType": "sse"},
			"a": {"transport": {"type": "stdio", "command": "a", "args": ["./docs"]}, "autoApprove": []}}}`,
			[]string{"a a [./docs] map[] in PROJECT"}, "old: skipped, because it uses HTTP+SSE"},
		{".zed/settings.json", `{"agent": {"profiles": {"write": {"context_servers": {"a": {"tools": {"x": false, "y": true}}}}}}, "context_servers": {
			"a": {"command": {"path": "a", "args": ["1"]}}, "b": {"command": "b", "args": ["2"]}, "extension": {"settings": {}}}}`,
			[]string{"a a [1] map[] in PROJECT exclude [x]", "b b [2] map[] in PROJECT"}, `"context_servers"`},
		{"opencode.jsonc", `{"tools": {"a_drop": false, "b*": false}, "permission": {"b_get": "allow", "a_rm*": "deny", "bash": {"*": "ask"}}, "mcp": {
			"a": {"type": "local", "command": ["a", "1"], "environment": {"K": "{env:TOKEN}"}}, "b": {"type": "remote", "url": "https://b.test/mcp"}}}`,
			[]string{"a a [1] map[K:t0] in PROJECT exclude [drop rm*]", "b https://b.test/mcp include [get]"}, `"TOKEN": "{env:TOKEN}"`},
	} {
		t.Run(c.file, func(t *testing.T) {
			project := t.TempDir()
			t.Chdir(project)
			writeFile(t, ".claude/settings.local.json", `{"disabledMcpjsonServers": ["off"], "permissions": {"deny": ["mcp__denied__drop", "Bash"]}}`)
			cfg, report := convertAndLoad(t, writeFile(t, c.file, strings.ReplaceAll(c.content, "PROJECT", filepath.ToSlash(project))))
			var servers []string
			for _, server := range cfg.Servers {
				servers = append(servers, filepath.ToSlash(strings.ReplaceAll(describeServer(server), project, "PROJECT")))
			}
			if actual, expected := strings.Join(servers, "\n"), strings.Join(c.servers, "\n"); actual != expected {
				t.Errorf("servers:\n%s\nexpected:\n%s", actual, expected)
			}
			if !strings.Contains(report, c.report) {
				t.Errorf("the report lacks %q:\n%s", c.report, report)
			}
		})
	}
}

func TestTOMLErrorHasLocationAndOmitsContent(t *testing.T) {
	directory := t.TempDir()
	for content, expected := range map[string]string{
		"[mcp_servers.a]\ncommand = hunter2":                 "line 2, column 11: not valid TOML",
		"[mcp_servers.a]\ncommand = 'a'\nargs = 'hunter2'\n": "config.toml: mcp_servers.a.args: must be a list",
	} {
		_, err := setup.Write(setup.Options{File: filepath.Join(directory, "out.yaml"), From: writeFile(t, filepath.Join(directory, "config.toml"), content)})
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: error is %v, expected %q", content, err, expected)
		}
	}
}

func TestConvertDefaultsToUserConfigDirectory(t *testing.T) {
	home, project := t.TempDir(), t.TempDir()
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, home)
	}
	t.Chdir(project)
	if _, err := setup.Write(setup.Options{From: writeFile(t, ".mcp.json", `{"mcpServers": {"a": {"command": "a", "env": {"K": "hunter2"}}}}`)}); err != nil {
		t.Fatal(err)
	}
	configDir, _ := os.UserConfigDir()
	if content, err := os.ReadFile(filepath.Join(configDir, "sentinel", "sentinel.yaml")); !strings.Contains(string(content), "hunter2") {
		t.Errorf("the user's configuration is %q (%v), expected the converted server", content, err)
	}
	if entries, _ := os.ReadDir(project); len(entries) != 1 {
		t.Errorf("the project contains %v, expected only .mcp.json", entries)
	}
}
