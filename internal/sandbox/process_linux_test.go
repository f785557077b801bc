package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestStreamsExitCodeAndDirectory(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`git init -q; mkdir -p a/b`)
	f.Directory = f.Workspace + "/a"
	var stdout, stderr bytes.Buffer
	result, err := Run(t.Context(), f.Spec, BuildShellCommand("bash", `cat; printf 'error\xff' >&2; cd b; exit 3`), Stdio{strings.NewReader("input"), &stdout, &stderr})
	if err != nil || result.ExitCode != 3 || result.Directory != f.Workspace+"/a/b" || stdout.String() != "input" || stderr.String() != "error\xff" {
		t.Errorf("result = %+v, error = %v, stdout = %q, stderr = %q", result, err, &stdout, &stderr)
	}
	for script, expected := range map[string]string{`cd b && git status`: f.Workspace + "/a/b", `cd /tmp`: ""} {
		if result, _ := f.run(script); result.Directory != expected {
			t.Errorf("%s: directory = %q, expected %q", script, result.Directory, expected)
		}
	}
	if result, _ := f.run(`kill -USR1 $$`); result.Signal != syscall.SIGUSR1 || result.ExitCode != 138 {
		t.Errorf("result = %+v, expected SIGUSR1", result)
	}
	if result, err := Run(t.Context(), f.Spec, []string{"no-such-program"}, Stdio{}); err != nil || result.ExitCode != 127 {
		t.Errorf("exit code = %d, error = %v, expected 127", result.ExitCode, err)
	}
}

func TestChildrenEndWithCommand(t *testing.T) {
	f := newFixture(t)
	f.requireSuccess(`mkfifo started; setsid flock lock sh -c 'echo >started; exec sleep 600' >/dev/null 2>&1 & read <started`)
	f.runOnHost(`flock --nonblock lock true`)
}

func TestSignalToSupervisor(t *testing.T) {
	for number, expectedOutput := range map[syscall.Signal]string{syscall.SIGTERM: "trapped", syscall.SIGKILL: "quarantined"} {
		f := newFixture(t)
		command := newWrappedCommand(f, `trap 'echo trapped; exit 5' TERM; echo x >.envrc; flock lock sh -c 'echo ready; exec sleep 600' & wait`)
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		command.Stdout, command.Stderr, command.SysProcAttr = writer, writer, &syscall.SysProcAttr{Setpgid: true}
		require.NoError(t, command.Start())
		closeFiles(writer)
		lines := bufio.NewReader(reader)
		_, _ = lines.ReadString('\n')
		require.NoError(t, syscall.Kill(-command.Process.Pid, number))
		output, _ := io.ReadAll(lines)
		_ = command.Wait()
		closeFiles(reader)
		if !strings.Contains(string(output), expectedOutput) || (number == syscall.SIGTERM && command.ProcessState.ExitCode() != 5) {
			t.Errorf("%v: %v with output %q, expected %q", number, command.ProcessState, output, expectedOutput)
		}
		f.runOnHost(`test ! -e .envrc; flock --nonblock lock true`)
	}
}

func TestTerminal(t *testing.T) {
	f := newFixture(t)
	command := newWrappedCommand(f, `set -e; test -t 0 -a -t 1; stty size </dev/tty; read line; echo "got $line"; `+formatPython(`
import fcntl, termios
denied(lambda: fcntl.ioctl(1, termios.TIOCSTI, b"x"))`)+`echo ready; exec sleep 600`)
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 31, Cols: 97})
	require.NoError(t, err)
	defer terminal.Close()
	lines := bufio.NewScanner(terminal)
	for _, step := range [][2]string{{"31 97", "text\r"}, {"got text", ""}, {"ready", "\x03"}} {
		var output string
		for !strings.Contains(output, step[0]) {
			if !lines.Scan() {
				t.Fatalf("output = %q, expected %q", output, step[0])
			}
			output += lines.Text()
		}
		_, _ = terminal.WriteString(step[1])
	}
	_ = command.Wait()
	if code := command.ProcessState.ExitCode(); code != 130 {
		t.Errorf("exit code after Ctrl-C = %d, expected 130", code)
	}
}

func TestPauseSuspendsRunningAndNewCommands(t *testing.T) {
	f := newFixture(t)
	// Each loop also tries to resume the other.
	f.start(`touch log; for i in 1 2; do while :; do kill -CONT -1; echo >>log; done & done; echo ready; wait`)
	getLogSize := func() int64 {
		info, err := os.Stat(f.Workspace + "/log")
		require.NoError(t, err)
		return info.Size()
	}
	require.NoError(t, Pause(t.Context(), f.Spec, "first", time.Hour))
	require.NoError(t, Pause(t.Context(), f.Spec, "second", time.Hour))
	size := getLogSize()
	require.NoError(t, Resume(t.Context(), f.Spec, "first"))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := Run(ctx, f.Spec, []string{"true"}, Stdio{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Run during a pause: error = %v, expected a timeout", err)
	}
	if current := getLogSize(); current != size {
		t.Errorf("log size during a pause = %d, expected %d", current, size)
	}
	require.NoError(t, Pause(t.Context(), f.Spec, "second", time.Millisecond))
	testenv.WaitUntil(t, "the pause expires", func() bool { return getLogSize() > size })
	f.requireSuccess(`true`)
}

func TestPauseKillsCommandWithWakeupTimer(t *testing.T) {
	if !pathExists("/proc/self/timers") {
		t.Skip("the kernel does not list timers")
	}
	f := newFixture(t)
	command := f.start(formatPython(`
import signal, struct, time
assert ctypes.CDLL(None).timer_create(1, struct.pack("Pii48x", 0, signal.SIGCONT, 0), ctypes.byref(ctypes.c_void_p())) == 0
print("ready", flush=True); time.sleep(600)`))
	require.NoError(t, Pause(t.Context(), f.Spec, "key", time.Hour))
	if result, output := command.finish(); result.Signal != syscall.SIGKILL || !strings.Contains(output, "could not be suspended") {
		t.Errorf("result = %+v, output = %q, expected SIGKILL", result, output)
	}
}
