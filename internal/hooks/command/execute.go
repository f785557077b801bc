package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/sentinel/sentinel/internal/hooks/shell"
	"github.com/sentinel/sentinel/internal/sandbox"
)

const (
	shellName       = "bash"
	pauseTimeout    = 5 * time.Second
	gitPauseTimeout = 30 * time.Second
)

// The exit codes that shells use.
const (
	exitNotExecutable = 126
	exitNotFound      = 127
	exitSignalBase    = 128
)

// Outcome describes a step that has ended.
type Outcome struct {
	ExitCode int
	// Directory is the working directory after the step.
	Directory string
	// isInterrupted reports that a termination signal ended the step, so no further step may start.
	isInterrupted bool
}

// Execute runs the job in directory. An error means that a confined step could not start or could not
// quarantine its files.
func (j Job) Execute(ctx context.Context, directory string, stdio sandbox.Stdio) (Outcome, error) {
	return j.executeStep(ctx, j.Root, directory, stdio)
}

func (j Job) executeStep(ctx context.Context, step *Step, directory string, stdio sandbox.Stdio) (Outcome, error) {
	switch {
	case step.Operator == Pipe:
		return j.executePipeline(ctx, step, directory, stdio)
	case step.Operator != "":
		left, err := j.executeStep(ctx, step.Left, directory, stdio)
		if err != nil || left.isInterrupted || step.Operator == And && left.ExitCode != 0 || step.Operator == Or && left.ExitCode == 0 {
			return left, err
		}
		return j.executeStep(ctx, step.Right, left.Directory, stdio)
	case step.UnconfinedArgs != nil:
		return j.executeUnconfined(ctx, step, directory, stdio)
	case step.IsRemoteRead:
		return j.executeRemoteRead(ctx, step.Script, directory, stdio)
	}
	spec := j.Sandbox
	spec.Directory, spec.AllowedHosts = directory, step.Hosts
	return RunConfined(ctx, spec, sandbox.BuildShellCommand(shellName, step.Script), stdio)
}

// executeUnconfined runs an approved program. Background commands could write the protected files that
// it replaces, and would quarantine those that it creates. They are therefore paused for a limited time,
// unless a pipeline may need them.
func (j Job) executeUnconfined(ctx context.Context, step *Step, directory string, stdio sandbox.Stdio) (_ Outcome, err error) {
	if step.MergesStderr {
		stdio.Stderr = stdio.Stdout
	}
	invocation := shell.Invocation{Argv: step.UnconfinedArgs, Directory: directory}
	if j.isInPipeline || j.Sandbox.Workspace == "" {
		return RunUnconfined(invocation, stdio), nil
	}
	timeout := pauseTimeout
	if program := step.UnconfinedArgs[0]; program == "git" || program == "gh" {
		timeout = gitPauseTimeout
	}
	ctx = context.WithoutCancel(ctx)
	deadline := time.Now().Add(timeout)
	if err := sandbox.Pause(ctx, j.Sandbox, getPauseKey(), timeout); errors.Is(err, errors.ErrUnsupported) {
		return RunUnconfined(invocation, stdio), nil
	} else if err != nil {
		return Outcome{}, err
	}
	defer func() { err = errors.Join(err, sandbox.Resume(ctx, j.Sandbox, getPauseKey())) }()
	if err := j.sweepWorkspace(ctx, stdio); err != nil {
		return Outcome{}, err
	}
	outcome := RunUnconfined(invocation, stdio)
	return outcome, sandbox.AcceptChanges(j.Sandbox, deadline)
}

func getPauseKey() string { return fmt.Sprint("job/", os.Getpid()) }

// sweepWorkspace quarantines the files of background commands, so that an unconfined step does not obey them.
func (j Job) sweepWorkspace(ctx context.Context, stdio sandbox.Stdio) error {
	result, err := sandbox.Sweep(ctx, j.Sandbox)
	_, _ = io.WriteString(stdio.Stderr, result.FormatNotice()) // a closed stream must not stop the step
	return err
}

func (j Job) executePipeline(ctx context.Context, step *Step, directory string, stdio sandbox.Stdio) (Outcome, error) {
	j.isInPipeline = true
	reader, writer, err := os.Pipe()
	if err != nil {
		return Outcome{}, err
	}
	leftErr := make(chan error, 1)
	go func() {
		_, err := j.executeStep(ctx, step.Left, directory, sandbox.Stdio{Stdin: stdio.Stdin, Stdout: writer, Stderr: stdio.Stderr})
		leftErr <- errors.Join(err, writer.Close())
	}()
	outcome, err := j.executeStep(ctx, step.Right, directory, sandbox.Stdio{Stdin: reader, Stdout: stdio.Stdout, Stderr: stdio.Stderr})
	outcome.Directory = directory
	return outcome, errors.Join(err, reader.Close(), <-leftErr)
}

// RunConfined runs args in the sandbox, and then writes the sandbox's notice, if any, to stdio.Stderr.
func RunConfined(ctx context.Context, spec sandbox.Spec, args []string, stdio sandbox.Stdio) (Outcome, error) {
	spec.Env = os.Environ()
	result, err := sandbox.Run(context.WithoutCancel(ctx), spec, args, stdio) // Run forwards signals
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return Outcome{}, fmt.Errorf("the sandbox failed: %w. If the coding agent's own sandbox is on, the user must turn it off, "+
			"as with `codex --sandbox danger-full-access`", err)
	} else if err != nil {
		return Outcome{}, err
	}
	_, _ = io.WriteString(stdio.Stderr, result.FormatNotice()) // a closed stream must not change the exit code
	outcome := Outcome{ExitCode: result.ExitCode, Directory: result.Directory, isInterrupted: ctx.Err() != nil}
	if outcome.Directory == "" {
		outcome.Directory = spec.Directory
	}
	return outcome, nil
}

// RunUnconfined runs invocation, and forwards termination signals to the process. Like a shell,
// it reports a program that cannot start on stdio.Stderr and in the exit code.
func RunUnconfined(invocation shell.Invocation, stdio sandbox.Stdio) Outcome {
	outcome := Outcome{Directory: invocation.Directory}
	process := exec.Command(invocation.Argv[0], invocation.Argv[1:]...)
	process.Dir, process.Env = invocation.Directory, invocation.Environment
	process.Stdin, process.Stdout, process.Stderr = stdio.Stdin, stdio.Stdout, stdio.Stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(signals)
	if err := process.Start(); err != nil {
		fmt.Fprintln(stdio.Stderr, "sentinel:", err)
		outcome.ExitCode = exitNotExecutable
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			outcome.ExitCode = exitNotFound
		}
		return outcome
	}
	exited := make(chan struct{})
	go func() {
		_ = process.Wait() // ProcessState has the result
		close(exited)
	}()
	for {
		select {
		case received := <-signals:
			outcome.isInterrupted = true
			_ = process.Process.Signal(received) // it fails only if the process has ended
		case <-exited:
			outcome.ExitCode = process.ProcessState.ExitCode()
			if status := process.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				outcome.ExitCode = exitSignalBase + int(status.Signal())
			}
			return outcome
		}
	}
}
