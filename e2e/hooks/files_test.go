package hooks_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
)

// runAsUser runs script unconfined in the workspace. It must succeed.
func (c *conversation) runAsUser(script string) string {
	c.t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = c.Dir, c.Env
	stdout, stderr, exitCode := runProcess(c.t, cmd)
	if exitCode != 0 {
		c.t.Fatalf("%s: %s", script, stderr)
	}
	return stdout
}

// startBackground starts a confined command that runs script, and then waits until the test ends.
func (c *conversation) startBackground(script string) {
	c.t.Helper()
	cmd := exec.Command("bash", "-c", c.callShell(script+"; touch started; read").command)
	cmd.Dir, cmd.Env = c.Dir, c.Env
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() {
		c.submitPrompt("Stop.")
		_, _ = stdin.Close(), cmd.Wait() // read fails at the end of its input
	})
	testenv.WaitUntil(c.t, "the background command", func() bool { _, err := os.Stat(c.Dir + "/started"); return err == nil })
}

// isSuspended reports whether a process whose working directory is the workspace is stopped.
func (c *conversation) isSuspended() bool {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if directory, _ := os.Readlink(link); directory == c.Dir {
			if status, _ := os.ReadFile(filepath.Dir(link) + "/status"); strings.Contains(string(status), "(stopped)") {
				return true
			}
		}
	}
	return false
}

func TestFileToolsCannotWriteWhatTheSandboxProtects(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "claude")
	c.Env = append(c.Env, "PATH="+c.Dir+"/env/bin:"+os.Getenv("PATH"))
	c.writeHomeFile(".claude.json", `{"mcpServers": {"files": {"command": "npx", "args": ["@modelcontextprotocol/server-filesystem", "/"]}}}`)
	c.runAsUser(`git init -q; git init -q --bare bare; git config core.hooksPath scripts/hooks; git config include.path ../shared.config
		mkdir -p docs sub env/bin ~/.claude; touch docs/rules.md .envrc; echo {} >settings.json
		ln -s ../docs/rules.md sub/CLAUDE.md; ln .envrc alias; ln -s "$PWD/settings.json" ~/.claude/settings.json`)
	for _, name := range []string{
		"scripts/hooks/pre-commit", "shared.config", "docs/rules.md", "alias", "settings.json", "bare/config", "bare/hooks/update", "env/bin/git",
		"mise.toml", "sub/lefthook.yml", "Jenkinsfile", "opencode.json",
	} {
		c.assertDecision(c.callTool("Write", object{"file_path": c.Dir + "/" + name}), ask)
	}
	c.assertDecision(c.callTool("mcp__files__write_file", object{"path": c.Dir + "/shared.config", "content": "x"}), ask)
	for _, name := range []string{"scripts/build.sh", "docs/other.md", "env/bin/tool", "config"} {
		c.assertDecision(c.callTool("Write", object{"file_path": c.Dir + "/" + name}), allow)
	}
}

func TestSettingsDirectoryIsNeverAWorkspace(t *testing.T) {
	c := newConversation(t, "claude")
	c.runAsUser("mkdir -p ~/dotfiles/gemini; ln -s dotfiles/gemini ~/.gemini")
	for name, expected := range map[string]string{
		".claude": ask, ".codex": ask, "dotfiles/gemini": ask, ".config": ask, ".local": ask, ".ssh": ask, ".config/sentinel": ask,
		"state/sentinel/sandbox": ask, "dotfiles": allow, ".codex/worktrees/a": allow, ".config/nvim": allow,
	} {
		other := c.withID(name)
		other.directory = filepath.Dir(c.writeHomeFile(name+"/file", ""))
		other.assertDecision(other.callTool("Write", object{"file_path": other.directory + "/config"}), expected)
	}
}

func TestPlansNeedNoApproval(t *testing.T) {
	c := newConversation(t, "claude")
	c.assertDecision(c.callTool("Write", object{"file_path": c.home + "/.claude/plans/a.md"}), allow)
	c.assertDecision(c.callTool("Write", object{"file_path": c.home + "/.claude/plans/../settings.json"}), ask)
	c.assertDecision(c.callTool("Write", object{"file_path": c.home + "/.claude/projects/a/memory/MEMORY.md"}), ask)
	c.client = "gemini"
	directory := c.home + "/.gemini/tmp/project/"
	for name, expected := range map[string]string{c.id + "/plans/a.md": allow, "chats/a.json": ask} {
		c.assertDecision(c.sendCall(object{
			"tool_name": "write_file", "tool_input": object{"file_path": directory + name}, "transcript_path": directory + "chats/a.json",
		}), expected)
	}
}

func TestReadFindsFileInPrivateTemporaryDirectory(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "claude")
	secret := c.writeHomeFile(".ssh/key", "secret")
	output, _ := c.runShell(`d=$(mktemp -d); echo text >$d/file; ln -s ` + secret + ` $d/link; ln -s ~/.ssh $d/keys; mkfifo $d/pipe
		touch $d/lin%6b; printf %s $d`)
	event := object{"tool_name": "Read", "tool_input": object{"file_path": output + "/file"}, "tool_use_id": "read"}
	path, _ := c.sendEvent("PreToolUse", event).Get("hookSpecificOutput", "updatedInput", "file_path").Text()
	if content, err := os.ReadFile(path); string(content) != "text\n" {
		t.Errorf("got %q and %v from %q, expected the command's file", content, err, path)
	}
	for _, name := range []string{"link", "keys/key", "pipe", "lin%6b"} {
		c.assertDecision(c.callTool("Read", object{"file_path": output + "/" + name}), deny)
	}
	assertContains(t, c.sendCall(object{
		"tool_name": "Write", "tool_input": object{"file_path": output + "/new"}, "permission_mode": "bypassPermissions",
	}).reason, "private /tmp")
}

func TestBackgroundCommandKeepsApprovedFiles(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "codex")
	c.runAsUser("git init -q")
	c.startBackground("true")
	const script = "sentinel unconfined -- sh -c 'echo A=1 >.env; git remote add origin https://git.example/a'"
	c.approve(c.callShell(script))
	c.runShell(script)
	c.assertShellResult("cat .env; git remote", "A=1\norigin\n", 0)

	c.runAsUser("touch .envrc")
	message, _ := c.sendEvent("UserPromptSubmit", object{"prompt": "Continue."}).Get("systemMessage").Text()
	assertContains(t, message, ".envrc.quarantined")
}

func TestBackgroundCommandIsSuspendedDuringFetch(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "codex")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		if c.isSuspended() {
			_, _ = io.WriteString(w, "suspended") // Git prints the body
		}
	}))
	defer server.Close()
	c.runAsUser("git init -q; git remote add origin " + server.URL + "/a.git")
	c.startBackground("true")
	output, _ := c.runShell("git fetch")
	assertContains(t, output, "remote: suspended")
	testenv.WaitUntil(t, "the command to resume", func() bool { return !c.isSuspended() })
}

func TestBackgroundCommandIsSuspendedDuringClientPrompt(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "claude")
	c.startBackground("true")
	c.assertDecision(c.callTool("Write", object{"file_path": c.Dir + "/a"}), allow)
	c.withID("other").assertShellResult("true", "", 0) // starts once the short pause has expired
	if !c.isSuspended() {
		t.Error("the background command resumed before the write")
	}
	c.submitPrompt("Do not write that file.")
	testenv.WaitUntil(t, "the command to resume", func() bool { return !c.isSuspended() })
}
