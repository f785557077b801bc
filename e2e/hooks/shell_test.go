package hooks_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
)

func (c *conversation) assertShellResult(script, expectedOutput string, expectedCode int) {
	c.t.Helper()
	if output, exitCode := c.runShell(script); output != expectedOutput || exitCode != expectedCode {
		c.t.Errorf("%s: got %q and exit code %d, expected %q and %d", script, output, exitCode, expectedOutput, expectedCode)
	}
}

func TestRewrittenCommandKeepsItsBehaviourAndStaysConfined(t *testing.T) {
	for _, client := range []string{"claude", "codex", "gemini"} {
		t.Run(client, func(t *testing.T) {
			requireSandbox(t)
			c := newConversation(t, client)
			c.assertShellResult("echo 'a  b' \"$(echo c)\"; echo d >&2; exit 7", "a  b c\nd\n", 7)
			c.assertShellResult("cat <<'E' >a\n$x ' \\\nE\ncat a # '", "$x ' \\\n", 0)
			marker := filepath.Join(c.home, "marker")
			c.runShell(fmt.Sprintf(`'}' ; touch %[1]s; echo "'; touch %[1]s; '" '$(touch %[1]s)' > %[1]s`, marker))
			assertAbsent(t, marker)
		})
	}
}

func TestWorkingDirectoryCarriesOver(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "claude")
	c.assertShellResult(`mkdir "a $ b" && cd "a $ b" && echo made`, "made\n", 0)
	c.assertShellResult("pwd", c.Dir+"/a $ b\n", 0)
	c.assertShellResult("cd ..; exit 3", "", 3)
	c.assertShellResult("cd .. && touch c && pwd", c.Dir+"\n", 0)
}

func TestUnconfinedAsksEveryTimeAndCoversOnlyItsCommand(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "codex")
	script := fmt.Sprintf(`touch %[1]s/before; mkdir sub && cd sub && sentinel unconfined -- sh -c 'touch ~/approved; pwd' 2>&1 | tee %[1]s/after`, c.home)
	call := c.callShell(script)
	if output, exitCode := c.Run("approvals", "approve", call.approvalID, "--scope", "run"); exitCode == 0 {
		t.Fatalf("a grant covers an unconfined command: %s", output)
	}
	c.approve(call)
	output, _ := c.runShell(script)
	assertContains(t, output, c.Dir+"/sub\n")
	if _, err := os.Stat(c.home + "/approved"); err != nil {
		t.Error(err)
	}
	assertAbsent(t, c.home+"/before")
	assertAbsent(t, c.home+"/after")
	c.assertDecision(c.callShell(script), ask)
}

func TestInvocationInsideTheSandboxGainsNothing(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "codex")
	binary, err := os.ReadFile(c.Binary)
	if err == nil {
		err = os.WriteFile(c.Dir+"/copy", binary, 0o700)
	}
	if err != nil {
		t.Fatal(err)
	}
	marker := c.home + "/marker"
	c.approve(c.callShell("sentinel unconfined -- touch " + marker))
	approved := c.callShell("sentinel unconfined -- touch " + marker).command
	invocation, _, _ := strings.Cut(approved, ";")
	c.runShell(strings.Replace(invocation, c.Binary, "./copy", 1))
	output, _ := c.runShell("./copy unconfined -- touch " + marker)
	assertContains(t, output, "inside the sandbox")
	c.runShell("unset $(compgen -e); ./copy unconfined -- /bin/touch " + marker)
	assertAbsent(t, marker)
}

func TestHostAsksOnceAndCoversOnlyItsCommand(t *testing.T) {
	requireSandbox(t)
	testenv.RequireProgram(t, "curl")
	c := newConversation(t, "gemini")
	var requestCount atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "request ", requestCount.Add(1)) }))
	defer server.Close()
	host := server.Listener.Addr().String()
	c.submitPrompt("Read " + server.URL)
	script := fmt.Sprintf("sentinel sandbox --allow-host %s -- curl -s %s", host, server.URL)
	c.approve(c.callShell(script), "--scope", "run")
	output, _ := c.runShell(script + "/other; curl -s " + server.URL)
	assertContains(t, output, "request 1")
	if count := requestCount.Load(); count != 1 {
		t.Errorf("the server received %d requests, expected 1", count)
	}
	c.assertDecision(c.withID("other").callShell(script), ask)
	c.assertDecision(c.callShell("sentinel sandbox --allow-host go.dev -- true"), ask)
	c.configure("", "known: {url: [registry.example]}")
	c.assertDecision(c.callShell("sentinel sandbox --allow-host=REGISTRY.example -- true"), allow)
}

func TestSandboxAtATerminal(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "")
	secret := c.writeHomeFile("notes", "secret")
	output, exitCode := c.Run("sandbox", "--", "sh", "-c", "touch made; cat "+secret+"; exit 5")
	if _, err := os.Stat(c.Dir + "/made"); err != nil || exitCode != 5 || strings.Contains(output, "secret") {
		t.Errorf("got %v, exit code %d and %q", err, exitCode, output)
	}
}

func TestWithoutASandboxOnlyProvenReadsRun(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "codex")
	c.WriteFile("a.txt", "text")
	// The hook runs where it cannot create a user namespace.
	callConfined := func(script string) string {
		event := c.formatEvent("PreToolUse", object{"tool_name": "Bash", "tool_input": object{"command": script}})
		cmd := exec.Command("bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", c.Binary, "hook", "codex")
		cmd.Env, cmd.Stdin = c.Env, strings.NewReader(event)
		stdout, stderr, _ := runProcess(t, cmd)
		return stdout + stderr
	}
	if output := callConfined("cat a.txt | wc -l"); output != "" {
		t.Errorf("got %s, expected the command to run unchanged", output)
	}
	for _, script := range []string{"make", "cat ~/.ssh/id_rsa", "sentinel sandbox -- cat a.txt; make"} {
		assertContains(t, callConfined(script), "would run unconfined")
	}
}

func TestFetchFromARecordedRemoteNeedsNoApproval(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "claude")
	var requestCount atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requestCount.Add(1) }))
	defer server.Close()
	c.runAsUser("git init -q && git remote add origin " + server.URL + "/a.git")
	c.sendEvent("SessionStart", nil)
	c.runAsUser("git remote add later " + server.URL + "/b.git")
	c.runShell("git fetch later")
	c.runShell("git fetch origin; true")
	if count := requestCount.Load(); count != 0 {
		t.Errorf("confined commands sent %d requests", count)
	}
	if output, _ := c.runShell("git fetch origin"); requestCount.Load() == 0 {
		t.Errorf("git fetch sent no request: %s", output)
	}
}

func TestBackgroundCommandCannotRedirectAWrite(t *testing.T) {
	requireSandbox(t)
	c := newConversation(t, "codex")
	path, outside := c.Dir+"/target", c.writeHomeFile("notes", "original")
	swapping := c.callShell("until [ -e stop ]; do touch started; ln -sf " + outside + " target; sleep 0.01; rm -f target; sleep 0.03; done")
	background := exec.Command("bash", "-c", swapping.command)
	background.Dir, background.Env = c.Dir, c.Env
	if err := background.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		c.WriteFile("stop", "")
		_ = background.Wait() // the loop's exit code is irrelevant
	}()
	testenv.WaitUntil(t, "the background command", func() bool { _, err := os.Stat(c.Dir + "/started"); return err == nil })
	for allowedCount := 0; allowedCount < 5; {
		call := c.callTool("apply_patch", object{"command": "*** Begin Patch\n*** Add File: target\n+x\n*** End Patch"})
		if call.decision != allow {
			continue
		}
		allowedCount++
		_ = os.Remove(c.Dir + "/started") // a running loop would create it again
		c.Output("version")               // the client's delay before its write
		assertAbsent(t, c.Dir+"/started")
		assertAbsent(t, path)
		c.reportResult(call, "")
	}
}
