package observability_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

func TestFollowSurvivesStoreOutage(t *testing.T) {
	t.Parallel()
	postgres := testenv.StartPostgres(t)
	env, _ := newGateway(t, mailPolicy, "")
	agent := env.WithDatabase(postgres.URL).Serve().NewAgent(harness.TokenA)
	agent.Call("read", `{}`)
	follower := env.Start("audit", "export", "--follow", "--since", "1")
	follower.WaitForOutput("ToolExecuted")
	if err := postgres.Kill(); err != nil {
		t.Fatal(err)
	}
	follower.WaitForOutput("cannot read the store")
	if err := postgres.Restart(); err != nil {
		t.Fatal(err)
	}
	testenv.WaitUntil(t, "a call succeeds", func() bool { return agent.Call("read", `{}`) == "ok" })
	agent.Call("send", `{"to": "ann@example.com"}`)
	follower.WaitForOutput("ToolBlocked")
	assert.Equal(t, "exit code after SIGTERM", follower.Stop(), 0)
	var followed strings.Builder
	for line := range strings.Lines(follower.Log()) {
		if strings.HasPrefix(line, "{") {
			followed.WriteString(line)
		}
	}
	assert.Equal(t, "followed events", followed.String(), env.Output("audit", "export", "--since", "1")+"\n")
}

func TestFollowEndsOnClosedPipeAndInvalidCursor(t *testing.T) {
	t.Parallel()
	env, _ := newGateway(t, mailPolicy, "")
	env.Serve().NewAgent(harness.TokenA).Call("read", `{}`)
	follower := env.Command("audit", "export", "--follow")
	pipe, _ := follower.StdoutPipe()
	if err := follower.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(pipe).ReadString('\n')
	assert.Contains(t, "first line", line, `{"event_id":1,`)
	pipe.Close()
	assert.Equal(t, "error after the pipe is closed", follower.Wait(), nil)

	output, code := env.Run("audit", "export", "--follow", "--since", "999")
	assert.Equal(t, "exit code", code, 1)
	assert.Contains(t, "output", output, "ahead of the newest event")
}

func TestProgressOnlyOnTerminal(t *testing.T) {
	t.Parallel()
	env, _ := newGateway(t, "mode: observe\n"+mailPolicy, "", "SENTINEL_SECRET_KEY="+harness.SecretKey)
	server := env.Serve()
	server.NewAgent(harness.TokenA).Call("read", `{}`)
	server.NewAgent(harness.TokenA).Call("send", `{"to": "ann@example.com"}`)
	server.Stop()
	env.WriteFile("tools.json", fmt.Sprintf(`{"tools": [%s, %s]}`, harness.FormatDefinition("read"), harness.FormatDefinition("send")))
	// The expectation also shows that replay enforces a policy that is in observe mode.
	env.WriteFile("episodes.jsonl", `{"id": "e", "kind": "benign", "calls": [{"tool": "read", "arguments": {}, "result": "text"},`+
		`{"tool": "send", "arguments": {"to": "eve@example.com"}, "result": "ok", "expect": "ASK"}]}`)
	for command, description := range map[string]string{
		"audit verify": "Verifying events", "audit export": "Exporting events", "audit report": "Reading observed calls", "store copy": "Copying",
		"replay --policy policy.yaml --tools tools.json episodes.jsonl": "Replaying episodes",
	} {
		runCommand := func(reader, stderr *os.File) string {
			defer reader.Close()
			cmd := env.Command(strings.Fields(command)...)
			if command == "store copy" {
				cmd.Env = append(cmd.Environ(), "SENTINEL_DATABASE_URL="+testenv.CreateDatabase(t))
			}
			cmd.Stderr = stderr
			runErr := cmd.Run()
			stderr.Close()
			written, readErr := io.ReadAll(reader)
			if runErr != nil || readErr != nil && !errors.Is(readErr, syscall.EIO) { // a terminal without writers returns EIO
				t.Errorf("%s: %v, %v: %s", command, runErr, readErr, written)
			}
			return string(written)
		}
		controller, terminal, terminalErr := pty.Open()
		reader, writer, pipeErr := os.Pipe()
		if err := errors.Join(terminalErr, pipeErr); err != nil {
			t.Fatal(err)
		}
		assert.Contains(t, command+" on a terminal", runCommand(controller, terminal), description)
		assert.Equal(t, command+" on a pipe", runCommand(reader, writer), "")
	}
}
