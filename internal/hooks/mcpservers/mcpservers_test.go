//go:build unix

package mcpservers_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/hooks/mcpservers"
)

func TestIdentify(t *testing.T) {
	const (
		playwright = `{"mcpServers": {"my.server": {"command": "npx", "args": ["-y", "@playwright/mcp@latest"]}}}`
		sentinel   = `{"mcpServers": {"my.server": {"command": "SELF", "args": ["stdio", "--data-dir", "HOME/data", "--known", "/x", "--", "tool", "-c", "x"]}}}`
		configured = `{"mcpServers": {"my.server": {"command": "SELF", "args": ["stdio", "--data-dir", "HOME/data", "-c", "HOME/gateway.yaml"]}}}`
		github     = `{"mcpServers": {"my.server": {"url": "https://api.githubcopilot.com/mcp/"}}}`
		user       = ".claude.json"
		project    = "code/app/.mcp.json"
	)
	type files = map[string]string
	unrecognised := mcpservers.Server{}
	executable, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		client, source string
		files          files
		expected       mcpservers.Server
	}{
		"npm package":             {"claude", "user", files{user: playwright}, mcpservers.Server{Preset: "playwright"}},
		"local scope":             {"claude", "local", files{user: `{"projects": {"HOME/code/app": ` + playwright + `}}`}, mcpservers.Server{Preset: "playwright"}},
		"another project's entry": {"claude", "", files{user: `{"projects": {"HOME/data": ` + playwright + `}}`}, unrecognised},
		"plugin's server":         {"claude", "plugin", files{user: playwright}, unrecognised},
		"npm alias":               {"claude", "", files{user: strings.Replace(playwright, "latest", "npm:other", 1)}, unrecognised},
		"another registry":        {"claude", "", files{user: strings.Replace(playwright, "-y", "--registry=http://x", 1)}, unrecognised},
		"Codex":                   {"codex", "", files{".codex/config.toml": "[mcp_servers.my-server]\ncommand = 'uvx'\nargs = ['mcp-server-git==1.2']"}, mcpservers.Server{Preset: "git"}},
		"Gemini": {"gemini", "", files{".gemini/settings.json": `// comment
			{"mcpServers": {"my_server": {"command": "docker", "args": ["run", "-i", "-e", "A", "ghcr.io/github/github-mcp-server:v2"]}}}`}, mcpservers.Server{Preset: "github"}},

		"project's URL":                  {"claude", "project", files{project: github}, mcpservers.Server{Preset: "github"}},
		"project's similar URL":          {"claude", "", files{project: strings.Replace(github, ".com", ".com.example", 1)}, unrecognised},
		"project's header":               {"claude", "", files{project: strings.Replace(github, `"url"`, `"headers": {"Authorization": "x"}, "url"`, 1)}, unrecognised},
		"project's command":              {"claude", "", files{project: playwright}, unrecognised},
		"project's Sentinel":             {"claude", "", files{project: sentinel}, unrecognised},
		"shadowed by the project":        {"claude", "", files{user: sentinel, project: github}, unrecognised},
		"shadowed by an ancestor":        {"claude", "", files{user: sentinel, "code/.mcp.json": playwright}, unrecognised},
		"malformed project list":         {"claude", "", files{user: sentinel, project: "{"}, unrecognised},
		"field set by the project":       {"codex", "", files{".codex/config.toml": "[mcp_servers.my_server]\ncommand = 'mcp-server-git'", "code/app/.codex/config.toml": "[mcp_servers.my_server]\ncwd = '.'"}, unrecognised},
		"Sentinel":                       {"claude", "", files{user: sentinel}, mcpservers.Server{IsSentinel: true}},
		"Sentinel on another store":      {"claude", "", files{user: strings.Replace(sentinel, "HOME/data", "HOME/code", 1)}, unrecognised},
		"policy outside the workspace":   {"claude", "", files{user: configured, "gateway.yaml": "policy: p.yaml", "p.yaml": ""}, mcpservers.Server{IsSentinel: true}},
		"policy in the workspace":        {"claude", "", files{user: configured, "gateway.yaml": "policy: code/app/p.yaml", "code/app/p.yaml": ""}, unrecognised},
		"configuration in the workspace": {"claude", "", files{user: strings.Replace(configured, "gateway", "code/app/gateway", 1), "code/app/gateway.yaml": "port: 1"}, unrecognised},
		"another executable":             {"claude", "", files{user: strings.Replace(sentinel, "SELF", "HOME/sentinel", 1), "sentinel": ""}, unrecognised},
		"another subcommand":             {"claude", "", files{user: strings.Replace(sentinel, `"stdio"`, `"sandbox", "stdio"`, 1)}, unrecognised},
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			t.Setenv("HOME", home)
			t.Setenv("XDG_CONFIG_HOME", "")
			test.files["code/app/README"], test.files["data/store.db"] = "", ""
			for path, text := range test.files {
				path, text = filepath.Join(home, path), strings.NewReplacer("HOME", home, "SELF", executable).Replace(text)
				if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
					t.Fatal(err)
				}
			}
			hookConfig := new(config.Config)
			hookConfig.DataDir = filepath.Join(home, "data")
			actual := mcpservers.Identify(mcpservers.Query{
				Client: test.client, Name: "my_server", Source: test.source, Workspace: filepath.Join(home, "code", "app"),
				Environment: []string{"HOME=" + home}, Config: hookConfig,
			})
			if actual != test.expected {
				t.Errorf("server: got %+v, expected %+v", actual, test.expected)
			}
		})
	}
}
