package install

import (
	"cmp"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// client describes where and how one coding agent stores its hooks.
type client struct {
	name, title string
	// getDirectory returns the client's configuration directory.
	getDirectory func(home string) string
	fileName     string
	events       []string
	// handler has the fields of a hook, other than its type and command.
	handler handler
	// needsWatchdog is set if the client runs the call when a hook times out.
	needsWatchdog bool
	// The extensions of JSON that the client's parser accepts. None accepts trailing commas.
	allowsBOM, allowsComments bool
	// findObstacles returns the reasons why the client would not run the hooks in file, each with its fix.
	findObstacles func(file *settingsFile) []string
	// note is a requirement that the settings alone cannot confirm.
	note string
}

// handler is a hook in a client's settings.
type handler struct {
	Name      string `json:"name,omitempty"`
	Type      string `json:"type"`
	Command   string `json:"command"`
	Timeout   int    `json:"timeout"`
	OnFailure string `json:"onFailure,omitempty"`
}

// hookTimeoutSeconds exceeds the longest deadline of `sentinel hook`, which includes the wait for an approval.
const hookTimeoutSeconds = 600

const geminiHookName = "sentinel"

var clients = []client{{
	name: "claude", title: "Claude Code", fileName: "settings.json",
	getDirectory: func(home string) string {
		return cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(home, ".claude"))
	},
	events:        []string{"SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure"},
	handler:       handler{Timeout: hookTimeoutSeconds, OnFailure: "block"},
	allowsBOM:     true,
	findObstacles: findClaudeObstacles,
}, {
	name: "codex", title: "Codex", fileName: "hooks.json",
	getDirectory:  func(home string) string { return cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex")) },
	events:        []string{"SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse"},
	handler:       handler{Timeout: hookTimeoutSeconds, OnFailure: "block"},
	findObstacles: findCodexObstacles,
	note:          "Sentinel's sandbox cannot start inside Codex's own; once the hooks are trusted, run `codex --sandbox danger-full-access`",
}, {
	name: "gemini", title: "Gemini CLI", fileName: "settings.json",
	getDirectory: func(home string) string { return filepath.Join(cmp.Or(os.Getenv("GEMINI_CLI_HOME"), home), ".gemini") },
	events:       []string{"SessionStart", "BeforeAgent", "BeforeTool", "AfterTool"},
	// The timeout is in milliseconds, and is the largest that a Node.js timer accepts.
	handler:        handler{Name: geminiHookName, Timeout: math.MaxInt32},
	needsWatchdog:  true,
	allowsComments: true,
	findObstacles:  findGeminiObstacles,
	note:           "Gemini CLI runs hooks only in directories that you have told it to trust",
}}

// ListClients returns the names of the supported clients.
func ListClients() (names []string) {
	for _, c := range clients {
		names = append(names, c.name)
	}
	return names
}

// selectClients returns the clients in names, or those that isDefault accepts if names is empty.
func selectClients(names []string, isDefault func(client) bool) []client {
	return slices.DeleteFunc(slices.Clone(clients), func(c client) bool {
		if len(names) == 0 {
			return !isDefault(c)
		}
		return !slices.Contains(names, c.name)
	})
}

func (c client) hasDirectory(home string) bool { return isPresent(c.getDirectory(home)) }

func (c client) isOnPath() bool {
	_, err := exec.LookPath(c.name)
	return err == nil
}

func isPresent(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
