//go:build linux || darwin

package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/sentinel/sentinel/internal/sandbox/protect"
)

// childProcess is a command that is a direct child of this process.
type childProcess struct{ command *exec.Cmd }

// sendSignal signals the process group if the command leads one.
func (c childProcess) sendSignal(number syscall.Signal) {
	if c.command.SysProcAttr == nil {
		_ = c.command.Process.Signal(number) // fails once the command has ended
	} else {
		_ = syscall.Kill(-c.command.Process.Pid, number)
	}
}

func (c childProcess) wait() (status syscall.WaitStatus, directory string) {
	_ = c.command.Wait() // the status reports a failure
	c.sendSignal(syscall.SIGKILL)
	return c.command.ProcessState.Sys().(syscall.WaitStatus), ""
}

// runNested runs argv in the sandbox that confines this process, which allows no new namespaces.
func runNested(ctx context.Context, argv, extraEnv []string, stdio Stdio) (Result, error) {
	command := exec.Command(argv[0], argv[1:]...)
	command.Env = append(os.Environ(), extraEnv...)
	command.Stdin, command.Stdout, command.Stderr = stdio.Stdin, stdio.Stdout, stdio.Stderr
	signals, stopSignals := notifySignals()
	defer stopSignals()
	if err := command.Start(); err != nil {
		return Result{}, fmt.Errorf("cannot run %q: %w", argv[0], err)
	}
	return supervise(ctx, childProcess{command}, signals, &protect.Snapshot{}), nil
}
