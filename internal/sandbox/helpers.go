//go:build linux || darwin

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// The first arguments of the helper processes.
const (
	sweepArgument = "__sandbox-sweep"
	probeArgument = "__sandbox-probe"
)

func init() {
	if len(os.Args) < 4 {
		return
	}
	switch os.Args[1] {
	case sweepArgument:
		exitHelper(Sweep(context.Background(), Spec{CacheDirectory: os.Args[2], Workspace: os.Args[3]}))
	case probeArgument:
		exitHelper(Result{}, probeConfinement(os.Args[2], os.Args[3]))
	case wrapperArgument:
		exitHelper(runWrapped(os.Args[2], os.Args[3:]))
	}
}

func exitHelper(result Result, err error) {
	fmt.Fprint(os.Stderr, result.FormatNotice())
	if err != nil {
		fmt.Fprintln(os.Stderr, "sentinel:", err)
		os.Exit(1)
	}
	os.Exit(result.ExitCode)
}

// watchdogScript runs its arguments if descriptor 3 closes without a line. It runs in the
// background of a shell that exits, so killing the supervisor's descendants does not reach it.
const watchdogScript = `{ read -r line <&3 || exec "$@"; } &`

// startWatchdog starts a process that quarantines the command's files if this process is killed. It
// keeps stderr open meanwhile, so a caller that reads stderr to its end waits for the quarantine.
func (l *launch) startWatchdog(stderr io.Writer) (dismiss func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	command := exec.Command("/bin/sh", "-c", watchdogScript, "sentinel-watchdog", l.executable, sweepArgument, l.CacheDirectory, l.Workspace)
	command.Env, command.Dir, command.ExtraFiles = []string{}, "/", []*os.File{reader}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if file, isFile := stderr.(*os.File); isFile {
		command.Stderr = file
	}
	if err := command.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start the sandbox's watchdog: %w", err), writer.Close())
	}
	l.watchdog = writer
	return func() {
		_, _ = writer.WriteString("\n") // fails if the watchdog was killed
		closeFiles(writer)
		_ = command.Wait()
	}, nil
}
