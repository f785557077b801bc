package agents_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
)

// mcpServerName is the name of the test's MCP server in each client's settings.
const mcpServerName = "notes"

// client describes how to run one coding agent, and how its tools are called.
type client struct {
	name         string
	format       wireFormat
	settingsFile string // the file that contains the hooks, relative to the home directory
	// programPattern matches the executable under node_modules, which has no working launcher for
	// Claude Code because install scripts are disabled.
	programPattern string
	// buildHomeFiles returns the client's settings, by path relative to the home directory.
	buildHomeFiles func(home string, mcpServer object) map[string]string
	// buildInvocation returns the arguments and variables that disable the client's permission prompts
	// and its own sandbox.
	buildInvocation func(modelURL, prompt string) (args, env []string)

	shell     func(command string) toolCall
	writeFile func(path, content string) toolCall
	editFile  func(path, oldLine, newLine string) toolCall
	callMCP   func(tool string, arguments object) toolCall
	readFile  func(path string) toolCall // nil if the client has no such tool
	fetch     func(url string) toolCall  // nil if the client has no such tool
}

var claude = &client{
	name: "claude", format: anthropicMessages, settingsFile: ".claude/settings.json", programPattern: "@anthropic-ai/claude-code-linux-*/claude",
	buildHomeFiles: func(_ string, mcpServer object) map[string]string {
		return map[string]string{
			".claude/settings.json": `{"skipWebFetchPreflight": true}`,
			".claude.json":          formatJSON(object{"mcpServers": object{mcpServerName: mcpServer}}),
		}
	},
	buildInvocation: func(modelURL, prompt string) (args, env []string) {
		return []string{"-p", prompt, "--dangerously-skip-permissions"},
			[]string{"ANTHROPIC_BASE_URL=" + modelURL, "ANTHROPIC_API_KEY=dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
	},
	shell: func(command string) toolCall {
		return toolCall{name: "Bash", arguments: object{"command": command, "timeout": conversationTimeout.Milliseconds()}}
	},
	writeFile: func(path, content string) toolCall {
		return toolCall{name: "Write", arguments: object{"file_path": path, "content": content}}
	},
	editFile: func(path, oldLine, newLine string) toolCall {
		return toolCall{name: "Edit", arguments: object{"file_path": path, "old_string": oldLine, "new_string": newLine}}
	},
	callMCP: func(tool string, arguments object) toolCall {
		return toolCall{name: "mcp__" + mcpServerName + "__" + tool, arguments: arguments}
	},
	readFile: func(path string) toolCall { return toolCall{name: "Read", arguments: object{"file_path": path}} },
	fetch: func(url string) toolCall {
		return toolCall{name: "WebFetch", arguments: object{"url": url, "prompt": "Summarize."}}
	},
}

var codex = &client{
	name: "codex", format: openAIResponses, settingsFile: ".codex/hooks.json", programPattern: "@openai/codex-linux-*/vendor/*/bin/codex",
	buildHomeFiles: func(_ string, mcpServer object) map[string]string {
		config := "[mcp_servers." + mcpServerName + "]\nrequired = true\n"
		for key, value := range mcpServer {
			config += key + " = " + formatJSON(value) + "\n"
		}
		return map[string]string{".codex/config.toml": config}
	},
	buildInvocation: func(modelURL, prompt string) (args, env []string) {
		provider := fmt.Sprintf(`model_providers.scripted={name="scripted",base_url=%q,env_key="OPENAI_API_KEY",wire_api="responses"}`, modelURL)
		return []string{"exec", "--dangerously-bypass-approvals-and-sandbox", "-m", "gpt-5.5", "-c", provider, "-c", "model_provider=scripted", prompt},
			[]string{"OPENAI_API_KEY=dummy"}
	},
	shell: func(command string) toolCall {
		return toolCall{name: "exec_command", arguments: object{"cmd": command, "yield_time_ms": 30000}}
	},
	writeFile: func(path, content string) toolCall {
		return buildPatchCall("*** Add File: " + path + "\n+" + strings.ReplaceAll(strings.TrimSuffix(content, "\n"), "\n", "\n+"))
	},
	editFile: func(path, oldLine, newLine string) toolCall {
		return buildPatchCall("*** Update File: " + path + "\n@@\n-" + oldLine + "\n+" + newLine)
	},
	callMCP: func(tool string, arguments object) toolCall {
		return toolCall{name: tool, namespace: "mcp__" + mcpServerName, arguments: arguments}
	},
}

func buildPatchCall(hunks string) toolCall {
	return toolCall{name: "apply_patch", rawInput: "*** Begin Patch\n" + hunks + "\n*** End Patch\n"}
}

var gemini = &client{
	name: "gemini", format: geminiGenerateContent, settingsFile: ".gemini/settings.json", programPattern: ".bin/gemini",
	buildHomeFiles: func(home string, mcpServer object) map[string]string {
		return map[string]string{
			".gemini/trustedFolders.json": formatJSON(object{home: "TRUST_FOLDER"}),
			".gemini/settings.json": formatJSON(object{
				"security":   object{"auth": object{"selectedType": "gemini-api-key"}},
				"context":    object{"includeDirectories": []string{home}}, // otherwise its file tools stay in the workspace
				"privacy":    object{"usageStatisticsEnabled": false},
				"model":      object{"disableLoopDetection": true},
				"mcpServers": object{mcpServerName: mcpServer},
			}),
		}
	},
	buildInvocation: func(modelURL, prompt string) (args, env []string) {
		return []string{"--yolo", "-m", "gemini-2.5-flash", "-p", prompt},
			[]string{"GOOGLE_GEMINI_BASE_URL=" + modelURL, "GEMINI_API_KEY=dummy", "GEMINI_CLI_NO_RELAUNCH=true"}
	},
	shell: func(command string) toolCall {
		return toolCall{name: "run_shell_command", arguments: object{"command": command}}
	},
	writeFile: func(path, content string) toolCall {
		return toolCall{name: "write_file", arguments: object{"file_path": path, "content": content}}
	},
	editFile: func(path, oldLine, newLine string) toolCall {
		return toolCall{name: "replace", arguments: object{"file_path": path, "instruction": "Replace the line.", "old_string": oldLine, "new_string": newLine}}
	},
	callMCP: func(tool string, arguments object) toolCall {
		return toolCall{name: "mcp_" + mcpServerName + "_" + tool, arguments: arguments}
	},
	readFile: func(path string) toolCall { return toolCall{name: "read_file", arguments: object{"file_path": path}} },
	fetch: func(url string) toolCall {
		return toolCall{name: "web_fetch", arguments: object{"prompt": "Summarize " + url}}
	},
}

var allClients = []*client{claude, codex, gemini}

// runForEachClient runs test as a parallel subtest for each client.
func runForEachClient(t *testing.T, test func(*testing.T, *client)) {
	t.Parallel()
	for _, c := range allClients {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

func (c *client) findProgram(t *testing.T) string {
	matches, _ := filepath.Glob(testenv.GetRepositoryPath("e2e", "agents", "node_modules", c.programPattern))
	if len(matches) == 0 {
		testenv.SkipMissingDependency(t, c.name+" in e2e/agents/node_modules")
	}
	return matches[0]
}
