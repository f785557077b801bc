package agents_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
)

// fixture is a temporary home directory with every client's settings, a Git repository and a copy of
// the sentinel binary.
type fixture struct {
	t         *testing.T
	home      string
	workspace string
	binary    string
	env       []string
	launcher  []string // a command that runs the client
	mcpServer *harness.ToolServer
}

func newFixture(t *testing.T) *fixture {
	if os.Getenv(smallDiskVariable) == "" {
		testenv.SkipMissingDependency(t, "bubblewrap with unprivileged user namespaces")
	}
	home := filepath.Join(t.TempDir(), "home")
	f := &fixture{t: t, home: home, workspace: filepath.Join(home, "project"), mcpServer: harness.NewToolServer(t, "send")}
	f.binary = filepath.Join(home, `user's "tools"`, "bin", "sentinel")
	searchPath := strings.Join([]string{filepath.Dir(f.binary), findGoDirectory(t), filepath.Dir(testenv.RequireProgram(t, "node")), "/usr/bin", "/bin", filepath.Dir(testenv.RequireProgram(t, "bwrap"))}, ":")
	f.env = []string{"HOME=" + home, "TMPDIR=" + t.TempDir(), "SHELL=/bin/bash", "LANG=C.UTF-8", "PATH=" + searchPath, testenv.GetNodeCacheVariable()}
	for _, c := range allClients {
		f.writeFiles(home, c.buildHomeFiles(home, object{"type": "http", "url": f.mcpServer.URL}))
	}
	f.writeFiles(home, map[string]string{
		".profile":          "export PATH=" + quoteWord(searchPath) + "\n", // Codex starts a login shell
		".gitconfig":        "[user]\nname = Test\nemail = test@example.com\n",
		"project/README.md": "# Project\n",
	})
	f.runScript("install -D " + quoteWord(harness.Build(t, "./cmd/sentinel")) + " " + quoteWord(f.binary))
	f.runScript("git init -q -b main && git add . && git commit -qm Initial")
	return f
}

func findGoDirectory(t *testing.T) string {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(strings.TrimSpace(string(root)), "bin")
}

func quoteWord(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// writeFiles writes each of files, whose keys are relative to directory.
func (f *fixture) writeFiles(directory string, files map[string]string) {
	f.t.Helper()
	for name, content := range files {
		path := filepath.Join(directory, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			f.t.Fatal(err)
		}
	}
}

// readFile returns the content of a file in the home directory, or "" if it is missing.
func (f *fixture) readFile(name string) string {
	content, _ := os.ReadFile(filepath.Join(f.home, name))
	return string(content)
}

func (f *fixture) newCommand(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = f.workspace, f.env
	return cmd
}

// runScript runs script as the user would: unconfined, in the workspace, at a terminal. It must succeed.
func (f *fixture) runScript(script string) string {
	f.t.Helper()
	cmd := f.newCommand("bash", "-ec", script)
	cmd.Stdin = harness.OpenTerminal(f.t, "")
	output, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// installHooks runs `sentinel install` for clients, and does the steps that it leaves to the user.
func (f *fixture) installHooks(clients ...*client) {
	f.t.Helper()
	for _, c := range clients {
		f.runScript(quoteWord(f.binary) + " install " + c.name)
		if c == codex {
			f.trustCodexHooks()
		}
	}
}

// trustCodexHooks does what Codex's /hooks dialog does: it stores the hash that Codex lists for each hook.
func (f *fixture) trustCodexHooks() {
	f.t.Helper()
	cmd := f.newCommand(codex.findProgram(f.t), "app-server")
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, cmd.Start()); err != nil {
		f.t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	fmt.Fprintln(stdin, `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"test","version":"1"}}}
{"method":"initialized"}
{"id":2,"method":"hooks/list","params":{}}`)
	var response object
	for decoder := json.NewDecoder(stdout); response["id"] != 2.0; {
		response = nil
		if err := decoder.Decode(&response); err != nil {
			f.t.Fatal(err)
		}
	}
	config := f.readFile(".codex/config.toml")
	walkJSON(response, func(value any) {
		if hook, ok := value.(object); ok && hook["currentHash"] != nil {
			config += fmt.Sprintf("[hooks.state.%q]\ntrusted_hash = %q\n", hook["key"], hook["currentHash"])
		}
	})
	f.writeFiles(f.home, map[string]string{".codex/config.toml": config})
}

// findApprovalID returns the id of the approval that a blocked call's result names.
func findApprovalID(t *testing.T, result string) string {
	t.Helper()
	match := regexp.MustCompile(`needs approval ([\w-]+)`).FindStringSubmatch(result)
	if match == nil {
		t.Fatalf("got result %q, expected it to name an approval", result)
	}
	return match[1]
}
