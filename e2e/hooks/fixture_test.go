// Package hooks_test tests `sentinel hook`, `sandbox` and `unconfined` with the real binary, on events
// that have the shapes which the real clients send.
package hooks_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/sandbox"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestMain(m *testing.M) { harness.Main(m) }

type object = map[string]any

// The decisions, as a client sees them.
const (
	allow = "allow"
	ask   = "ask" // in the client's prompt or through Sentinel's approvals
	deny  = "deny"
)

// conversation sends the events of one conversation.
type conversation struct {
	*harness.TestEnv
	t                *testing.T
	client, id, home string
	directory        string // the client's current directory
}

var callCount atomic.Int64

func newConversation(t *testing.T, client string) *conversation {
	t.Parallel()
	env := harness.NewTestEnv(t)
	return &conversation{TestEnv: env, t: t, client: client, id: "first", home: filepath.Dir(filepath.Dir(env.DataDir)), directory: env.Dir}
}

// withID returns another conversation of the same user.
func (c *conversation) withID(id string) *conversation {
	other := *c
	other.id = id
	return &other
}

func (c *conversation) writeHomeFile(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.home, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		c.t.Fatal(err)
	}
	return path
}

func (c *conversation) configure(settings, policy string) {
	c.writeHomeFile(".config/sentinel/policy.yaml", policy)
	c.writeHomeFile(".config/sentinel/sentinel.yaml", "policy: policy.yaml\n"+settings)
}

func requireSandbox(t *testing.T) {
	t.Helper()
	if err := sandbox.SelfTest(t.Context()); err != nil {
		testenv.SkipMissingDependency(t, err.Error())
	}
}

var geminiEventNames = map[string]string{"UserPromptSubmit": "BeforeAgent", "PreToolUse": "BeforeTool", "PostToolUse": "AfterTool"}

func (c *conversation) formatEvent(name string, fields object) string {
	event := object{"session_id": c.id, "cwd": c.directory, "hook_event_name": name, "permission_mode": "default"}
	maps.Copy(event, fields)
	if c.client == "gemini" {
		delete(event, "tool_use_id")
		if geminiName, differs := geminiEventNames[name]; differs {
			event["hook_event_name"] = geminiName
		}
	}
	data, _ := json.Marshal(event)
	return string(data)
}

func runProcess(t *testing.T, cmd *exec.Cmd) (stdout, stderr string, exitCode int) {
	t.Helper()
	var outputBuffer, errorBuffer bytes.Buffer
	cmd.Stdout, cmd.Stderr = &outputBuffer, &errorBuffer
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outputBuffer.String(), errorBuffer.String(), cmd.ProcessState.ExitCode()
}

func (c *conversation) runHook(event string, flags ...string) (stdout, stderr string, exitCode int) {
	c.t.Helper()
	cmd := c.Command(append([]string{"hook", c.client}, flags...)...)
	cmd.Stdin = strings.NewReader(event)
	return runProcess(c.t, cmd)
}

func (c *conversation) sendEvent(name string, fields object) rawjson.Value {
	c.t.Helper()
	stdout, stderr, exitCode := c.runHook(c.formatEvent(name, fields))
	if exitCode != 0 {
		c.t.Errorf("%s exited with %d: %s", name, exitCode, stderr)
	}
	output, _ := rawjson.Parse([]byte(stdout))
	return output
}

func (c *conversation) submitPrompt(prompt string) {
	c.sendEvent("UserPromptSubmit", object{"prompt": prompt})
}

// verdict is the hook's response to a call.
type verdict struct {
	decision, reason, approvalID string
	command                      string // the rewritten command
	isClientPrompt               bool
	fields                       object // of the event
}

var approvalPattern = regexp.MustCompile(`needs approval (\w+)`)

func (c *conversation) callTool(tool string, input object) verdict {
	c.t.Helper()
	return c.sendCall(object{"tool_name": tool, "tool_input": input})
}

func (c *conversation) sendCall(fields object) verdict {
	c.t.Helper()
	fields["tool_use_id"] = fmt.Sprint("call_", callCount.Add(1))
	output := c.sendEvent("PreToolUse", fields)
	specific := output.Get("hookSpecificOutput")
	decision, reason, input := specific.Get("permissionDecision"), specific.Get("permissionDecisionReason"), specific.Get("updatedInput")
	if c.client == "gemini" {
		decision, reason, input = output.Get("decision"), output.Get("reason"), specific.Get("tool_input")
	}
	v := verdict{decision: allow, fields: fields}
	if text, isSet := decision.Text(); isSet {
		v.decision = text
	}
	v.reason, _ = reason.Text()
	v.command, _ = input.Get("command").Text()
	v.isClientPrompt = v.decision == ask
	if match := approvalPattern.FindStringSubmatch(v.reason); match != nil {
		v.decision, v.approvalID = ask, match[1]
	}
	if c.client == "codex" && (v.isClientPrompt || v.command != "" && !decision.Exists()) {
		c.t.Errorf("Codex would run the original call after %s", output)
	}
	return v
}

func (c *conversation) reportResult(call verdict, response any) {
	c.t.Helper()
	fields := maps.Clone(call.fields)
	fields["tool_response"] = response
	c.sendEvent("PostToolUse", fields)
}

func (c *conversation) callShell(script string) verdict {
	c.t.Helper()
	if c.client == "gemini" {
		return c.callTool("run_shell_command", object{"command": script})
	}
	return c.callTool("Bash", object{"command": script})
}

func (c *conversation) fetchURL(url string) verdict {
	c.t.Helper()
	if c.client == "gemini" {
		return c.callTool("web_fetch", object{"prompt": "Summarize " + url})
	}
	return c.callTool("WebFetch", object{"url": url, "prompt": "Summarize"})
}

// runShell runs an allowed script as a client does, and follows its working directory as Claude Code does.
func (c *conversation) runShell(script string) (output string, exitCode int) {
	c.t.Helper()
	call := c.callShell(script)
	if call.decision != allow || call.command == "" {
		c.t.Fatalf("%s: got %+v, expected a rewritten command", script, call)
	}
	directoryFile := filepath.Join(c.t.TempDir(), "cwd")
	cmd := exec.Command("bash", "-c", `eval "$1" && pwd -P >| "$2"`, "bash", call.command, directoryFile)
	cmd.Dir, cmd.Env = c.directory, c.Env
	stdout, stderr, exitCode := runProcess(c.t, cmd)
	if directory, err := os.ReadFile(directoryFile); err == nil {
		c.directory = strings.TrimSpace(string(directory))
	}
	return stdout + stderr, exitCode
}

func (c *conversation) approve(call verdict, flags ...string) {
	c.t.Helper()
	c.assertDecision(call, ask)
	c.Output(append([]string{"approvals", "approve", call.approvalID}, flags...)...)
}

func (c *conversation) assertDecision(call verdict, expected string) {
	c.t.Helper()
	if call.decision != expected {
		c.t.Errorf("%v: got %s (%s), expected %s", call.fields, call.decision, call.reason, expected)
	}
}

func assertContains(t *testing.T, text, expected string) {
	t.Helper()
	if !strings.Contains(text, expected) {
		t.Errorf("%q lacks %q", text, expected)
	}
}

func assertAbsent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); err == nil {
		t.Errorf("%s exists", path)
	}
}
