package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const systemPath = "PATH=/usr/local/bin:/usr/bin:/bin"

// fixture is a home directory that contains a workspace.
type fixture struct {
	Spec
	t    testing.TB
	root string
}

func newFixture(t testing.TB) *fixture {
	if _, err := findSystemProgram("bwrap", Spec{Workspace: "/nonexistent"}); err != nil || IsConfined() {
		testenv.SkipMissingDependency(t, "bubblewrap")
	}
	root, err := os.MkdirTemp("", "sandbox") //nolint:usetesting // the path of t.TempDir is too long for sockets
	require.NoError(t, err)
	t.Cleanup(func() { _ = exec.Command("sh", "-c", `chmod -R u+rwx "$0"; rm -rf "$0"`, root).Run() })
	home := filepath.Join(root, "home")
	f := &fixture{t: t, root: root, Spec: Spec{
		Workspace: home + "/project", Home: home, StateDirectory: home + "/.state/conversation", CacheDirectory: home + "/.cache/sentinel",
		Env: []string{systemPath},
	}}
	require.NoError(t, os.MkdirAll(f.Workspace, 0o755))
	f.runOnHost(`printf '[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n' >~/.gitconfig`)
	return f
}

// runOnHost runs script unconfined in the workspace, and requires every command to succeed.
func (f *fixture) runOnHost(script string) string {
	f.t.Helper()
	command := exec.Command("bash", "-exc", script)
	command.Dir, command.Env = f.Workspace, append([]string{"HOME=" + f.Home}, f.Env...)
	var trace bytes.Buffer
	command.Stderr = &trace
	output, err := command.Output()
	if err != nil {
		f.t.Fatalf("host script failed: %v\n%s%s", err, output, &trace)
	}
	return string(output)
}

func (f *fixture) run(script string) (Result, string) {
	f.t.Helper()
	var output bytes.Buffer
	result, err := Run(f.t.Context(), f.Spec, BuildShellCommand("bash", script), Stdio{Stdout: &output, Stderr: &output})
	require.NoError(f.t, err)
	return result, output.String()
}

// requireSuccess requires every command of script to succeed. `denied COMMAND` requires a failure.
func (f *fixture) requireSuccess(script string) Result {
	f.t.Helper()
	result, output := f.run(`denied() { if (eval "$1"); then echo "not denied: $1"; exit 1; fi; }; set -ex; ` + script)
	if result.ExitCode != 0 {
		f.t.Fatalf("exit code = %d, expected 0; output:\n%s", result.ExitCode, output[max(0, len(output)-1000):])
	}
	return result
}

// runningCommand is a confined script that has printed its first line.
type runningCommand struct {
	stdin  *os.File
	output *bufio.Reader
	cancel context.CancelFunc
	result chan Result
}

func (f *fixture) start(script string) *runningCommand {
	f.t.Helper()
	stdinReader, stdinWriter, err := os.Pipe()
	require.NoError(f.t, err)
	outputReader, outputWriter, err := os.Pipe()
	require.NoError(f.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	c := &runningCommand{stdinWriter, bufio.NewReader(outputReader), cancel, make(chan Result, 1)}
	spec := f.Spec
	go func() {
		result, err := Run(ctx, spec, BuildShellCommand("bash", script), Stdio{stdinReader, outputWriter, outputWriter})
		if err != nil {
			f.t.Error(err)
		}
		closeFiles(stdinReader, outputWriter)
		c.result <- result
		close(c.result)
	}()
	f.t.Cleanup(func() {
		cancel()
		<-c.result
		closeFiles(stdinWriter, outputReader)
	})
	if line, _ := c.output.ReadString('\n'); line != "ready\n" {
		f.t.Fatalf("first line = %q, expected ready", line)
	}
	return c
}

// finish closes the script's input, and returns its result and remaining output.
func (c *runningCommand) finish() (Result, string) {
	closeFiles(c.stdin)
	output, _ := io.ReadAll(c.output)
	return <-c.result, string(output)
}

// addProgram gives the fixture the test's own PATH, which must have the program name.
func (f *fixture) addProgram(name string) {
	testenv.RequireProgram(f.t, name)
	f.Env[0] = "PATH=" + os.Getenv("PATH")
}

func (f *fixture) listQuarantined(result Result) (paths []string) {
	for _, file := range result.Quarantined {
		paths = append(paths, strings.TrimPrefix(file.Path, f.Workspace+"/"))
	}
	return paths
}

func TestSuiteAsUnprivilegedUser(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("the other tests already run as an unprivileged user")
	}
	t.Parallel()
	f := newFixture(t)
	executable, err := os.Executable()
	require.NoError(t, err)
	copied := filepath.Join(f.root, "sandbox.test")
	require.NoError(t, exec.Command("install", "-m", "755", executable, copied).Run())
	require.NoError(t, os.Chmod(f.root, 0o755))
	// The toolchains on root's PATH may be unreadable to this user.
	command := exec.Command(copied, "-test.skip", "TestToolchain")
	command.Dir, command.Env = "/", []string{systemPath}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
