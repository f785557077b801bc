package harness

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// OpenTerminal returns a pseudo-terminal whose reads return input, followed by EOF.
func OpenTerminal(tb testing.TB, input string) *os.File {
	tb.Helper()
	controller, terminal, err := pty.Open()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		_ = terminal.Close()
		_ = controller.Close()
	})
	const endOfFile = "\x04"
	if _, err := controller.WriteString(input + endOfFile); err != nil {
		tb.Fatal(err)
	}
	return terminal
}

// IsOperatorCommand reports whether args name a command group that has commands
// which need a terminal or the admin token.
func IsOperatorCommand(args []string) bool {
	return len(args) > 0 && slices.Contains([]string{"approvals", "catalogue", "grants", "keys", "limits", "login", "logout", "runs", "token"}, args[0])
}

// newOperatorCommand is like [TestEnv.Command], but attaches a terminal to an operator command if the
// environment has no admin token.
func (e *TestEnv) newOperatorCommand(args ...string) *exec.Cmd {
	cmd := e.Command(args...)
	hasAdminToken := slices.ContainsFunc(e.Env, func(variable string) bool { return strings.HasPrefix(variable, "SENTINEL_ADMIN_TOKEN=") })
	if IsOperatorCommand(args) && !hasAdminToken {
		cmd.Stdin = OpenTerminal(e.tb, "")
	}
	return cmd
}

// StartOnTerminal is like [TestEnv.Start], but attaches a terminal to the command's standard input.
func (e *TestEnv) StartOnTerminal(args ...string) *Process {
	e.tb.Helper()
	p := e.newProcess(args...)
	p.Cmd.Stdin = OpenTerminal(e.tb, "")
	p.startCommand()
	return p
}
