package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
)

// The tokens that [TestEnv.WithTenants] configures.
const (
	AdminToken = "operator-token"
	TokenA     = "token-of-a"
	TokenB     = "token-of-b"
)

// TestEnv is an isolated user environment: a working directory, a data directory and environment
// variables.
type TestEnv struct {
	tb      testing.TB
	Binary  string
	Dir     string // the working directory
	DataDir string // the default data directory
	Env     []string
}

// NewTestEnv returns an empty environment with the additional variables in env.
func NewTestEnv(tb testing.TB, env ...string) *TestEnv {
	tb.Helper()
	user := tb.TempDir()
	return &TestEnv{tb: tb, Binary: BuildSentinel(tb), Dir: tb.TempDir(), DataDir: filepath.Join(user, "state", "sentinel"), Env: append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + user, "XDG_STATE_HOME=" + filepath.Join(user, "state"),
		"GORACE=halt_on_error=1 atexit_sleep_ms=0", testenv.GetNodeCacheVariable(),
	}, env...)}
}

// WithTenants configures the tenants a and b, and the operator.
func (e *TestEnv) WithTenants() *TestEnv {
	e.Env = append(e.Env, "SENTINEL_ADMIN_TOKEN="+AdminToken, fmt.Sprintf(`SENTINEL_API_TOKENS={"a": %q, "b": %q}`, TokenA, TokenB))
	return e
}

// WriteFile writes content to name in the working directory, and returns the absolute path.
func (e *TestEnv) WriteFile(name, content string) string {
	e.tb.Helper()
	path := filepath.Join(e.Dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		e.tb.Fatal(err)
	}
	return path
}

// Command returns an unstarted sentinel command with args.
func (e *TestEnv) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(e.Binary, args...)
	cmd.Dir, cmd.Env = e.Dir, e.Env
	return cmd
}

// Run runs a command to completion, and returns its combined output and exit code.
func (e *TestEnv) Run(args ...string) (output string, code int) {
	e.tb.Helper()
	cmd := e.newOperatorCommand(args...)
	outputBytes, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		e.tb.Fatal(err)
	}
	return string(outputBytes), cmd.ProcessState.ExitCode()
}

// Output runs a command that must succeed, and returns its standard output, trimmed.
func (e *TestEnv) Output(args ...string) string {
	e.tb.Helper()
	cmd, stderr := e.newOperatorCommand(args...), new(bytes.Buffer)
	cmd.Stderr = stderr
	outputBytes, err := cmd.Output()
	if err != nil {
		e.tb.Fatalf("sentinel %v: %v\n%s%s", args, err, outputBytes, stderr)
	}
	return strings.TrimSpace(string(outputBytes))
}

// SecretKey is the secret key that [TestEnv.WithDatabase] configures.
const SecretKey = "a key that all of the replicas share"

// WithDatabase configures the PostgreSQL store at url.
func (e *TestEnv) WithDatabase(url string) *TestEnv {
	e.Env = append(e.Env, "SENTINEL_DATABASE_URL="+url, "SENTINEL_SECRET_KEY="+SecretKey)
	return e
}

// WithGateway writes a configuration that serves tools under policy. extraSettings is YAML that is
// appended to the configuration.
func (e *TestEnv) WithGateway(tools *ToolServer, policy, extraSettings string) *TestEnv {
	e.WriteFile("policy.yaml", policy)
	e.WriteFile("sentinel.yaml", fmt.Sprintf("servers: [{name: tools, url: %q}]\npolicy: policy.yaml\n%s", tools.URL, extraSettings))
	return e
}
