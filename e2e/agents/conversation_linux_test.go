package agents_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/testenv/assert"
)

const conversationTimeout = 10 * time.Minute

// runningCommandPattern matches the result of a slow command in Codex, whose model must poll for the rest.
var runningCommandPattern = regexp.MustCompile(`Process running with session ID (\d+)`)

// conversation is a running client that waits for the scripted model's next call.
type conversation struct {
	t      *testing.T
	client *client
	model  *scriptedModel
	output bytes.Buffer // may be read once exited is closed
	exited chan struct{}
}

// startConversation starts agent in the workspace, and ends the conversation when t ends.
func (f *fixture) startConversation(t *testing.T, agent *client) *conversation {
	t.Helper()
	c := &conversation{t: t, client: agent, model: startModel(t, agent.format), exited: make(chan struct{})}
	program := agent.findProgram(t)
	ctx, cancel := context.WithTimeout(context.Background(), conversationTimeout)
	t.Cleanup(cancel)
	args, env := agent.buildInvocation(c.model.url, "Work on the project.")
	argv := slices.Concat(f.launcher, []string{program}, args)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = f.workspace, slices.Concat(f.env, env), &c.output, &c.output
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}, time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(c.exited)
		_ = cmd.Wait() // a premature exit fails waitForResult
	}()
	t.Cleanup(func() {
		close(c.model.calls)
		<-c.exited
	})
	c.waitForResult()
	return c
}

// callTool makes the model call a tool, and returns the result that the client sends back.
func (c *conversation) callTool(call toolCall) string {
	c.t.Helper()
	c.startCall(call)
	result := c.waitForResult()
	if match := runningCommandPattern.FindStringSubmatch(result); match != nil {
		return result + c.callTool(toolCall{name: "write_stdin", arguments: object{"session_id": json.Number(match[1]), "yield_time_ms": 30000}})
	}
	return result
}

func (c *conversation) runShell(command string) string {
	c.t.Helper()
	return c.callTool(c.client.shell(command))
}

func (c *conversation) startCall(call toolCall) {
	select {
	case c.model.calls <- call:
	case <-c.exited:
	}
}

func (c *conversation) waitForResult() string {
	c.t.Helper()
	select {
	case result := <-c.model.results:
		return result
	case <-c.exited:
		c.t.Fatalf("%s exited before the script ended:\n%s", c.client.name, c.output.String())
		return ""
	}
}

// assertSucceeds runs command, and fails the test unless its exit code is zero.
func (c *conversation) assertSucceeds(command string) {
	c.t.Helper()
	result := c.runShell(command + ` && echo "exit code"=$?`)
	assert.Contains(c.t, command, result, "exit code=0")
}
