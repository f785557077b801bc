package docs_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// programs lists the programs that run unmodified, in addition to sentinel and curl.
var programs = strings.Fields("cat chmod cp grep head jq mkdir mv openssl touch")

// shell interprets commands in process, so that it can move servers to free ports and confine each
// command to the test environment.
type shell struct {
	*docsFixture
	runner     *interp.Runner
	outputFile *os.File
	statuses   []string // HTTP statuses of the requests of the current command
}

// newShell returns a shell in a new [docsFixture], with the agent token in $TOKEN.
func newShell(t *testing.T) *shell {
	for _, name := range append([]string{"curl"}, programs...) {
		testenv.RequireProgram(t, name)
	}
	outputFile, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, outputFile.Close()) })
	s := &shell{docsFixture: newDocsFixture(t), outputFile: outputFile}
	s.runner, err = interp.New(
		interp.Dir(s.testEnv.Dir), interp.Env(expand.ListEnviron(append(s.testEnv.Env, "TOKEN="+s.token)...)),
		interp.Params("-u", "-o", "pipefail"), interp.StdIO(nil, outputFile, outputFile),
		interp.ExecHandlers(s.wrapExecHandler), interp.OpenHandler(s.openFile))
	require.NoError(t, err)
	return s
}

func (s *shell) readOutput() string {
	text, err := os.ReadFile(s.outputFile.Name())
	require.NoError(s.t, err)
	return string(text)
}

var documentedStatuses = regexp.MustCompile(`^.*?# ((?:\d{3}\b[, ]*)+)`)

// runScript runs script. Each command must succeed and each request must return 2xx, unless a trailing
// comment lists the expected statuses, as in "# 200, 429".
func (s *shell) runScript(script string) error {
	script = s.substitutePlaceholders(script)
	parsed, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return err
	}
	for _, statement := range parsed.Stmts {
		command, rest := script[statement.Pos().Offset():statement.End().Offset()], script[statement.End().Offset():]
		if isUnchecked(command) {
			continue
		}
		before := len(s.readOutput())
		s.statuses, statement.Background = nil, false // runSentinel already leaves a server running in the background
		err := s.runner.Run(s.t.Context(), statement)
		if documented := documentedStatuses.FindStringSubmatch(rest); err == nil && documented != nil {
			if expected := strings.Fields(strings.ReplaceAll(documented[1], ",", " ")); !slices.Equal(s.statuses, expected) {
				err = fmt.Errorf("got statuses %v, expected %v", s.statuses, expected)
			}
		} else if err == nil && slices.ContainsFunc(s.statuses, func(status string) bool { return status[0] != '2' }) {
			err = fmt.Errorf("got statuses %v, expected 2xx", s.statuses)
		}
		if err != nil {
			return fmt.Errorf("%s\n%w\n%s", command, err, s.readOutput()[before:])
		}
	}
	return nil
}

var (
	promptPattern   = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*)\n([^$\n].*)?`)
	variablePattern = regexp.MustCompile(`[0-9a-f]{8,}|\w*\d\w*|…| +`)
)

// replaySession runs the commands of a terminal transcript, and checks the first output line of each.
func (s *shell) replaySession(session string) error {
	steps := promptPattern.FindAllStringSubmatch(session, -1)
	if len(steps) == 0 {
		return fmt.Errorf("no line starts with %q", "$ ")
	}
	for _, step := range steps {
		before := len(s.readOutput())
		if err := s.runScript(step[1]); err != nil {
			return err
		}
		printed := s.readOutput()[before:]
		if !isUnchecked(step[1]) && !strings.Contains(variablePattern.ReplaceAllString(printed, ""), variablePattern.ReplaceAllString(step[2], "")) {
			return fmt.Errorf("%s\nexpected an output line that matches %q, got:\n%s", step[1], step[2], printed)
		}
	}
	return nil
}

// checkSampleKeys checks that each JSON key of sample occurs in the server log, the audit log or the
// shell output.
func (s *shell) checkSampleKeys(sample string) error {
	printed := strings.ToLower(s.server.Log() + s.testEnv.Output("audit", "export") + s.readOutput())
	for _, key := range regexp.MustCompile(`("[\w-]+") *:`).FindAllStringSubmatch(sample, -1) {
		if !strings.Contains(printed, strings.ToLower(key[1])) {
			return fmt.Errorf("the sample output has the key %s, which no earlier command prints", key[1])
		}
	}
	return nil
}

func (s *shell) openFile(ctx context.Context, path string, flag int, mode os.FileMode) (io.ReadWriteCloser, error) {
	if err := s.checkWithinHome(ctx, path); err != nil {
		return nil, err
	}
	return interp.DefaultOpenHandler()(ctx, path, flag, mode)
}

func (s *shell) checkWithinHome(ctx context.Context, paths ...string) error {
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			path = filepath.Join(interp.HandlerCtx(ctx).Dir, path)
		}
		if path != os.DevNull && !strings.HasPrefix(filepath.Clean(path), filepath.Dir(s.testEnv.Dir)) {
			return fmt.Errorf("path %s is outside the test home directory", path)
		}
	}
	return nil
}

func (s *shell) wrapExecHandler(next interp.ExecHandlerFunc) interp.ExecHandlerFunc {
	return func(ctx context.Context, args []string) error {
		switch {
		case args[0] == "sentinel":
			return s.runSentinel(interp.HandlerCtx(ctx), args[1:])
		case args[0] == "curl":
			return s.runCurl(ctx, args, next)
		case !slices.Contains(programs, args[0]):
			return fmt.Errorf("%s is not among the programs of e2e/docs; add it, or give a reason in unchecked", args[0])
		}
		if err := s.checkWithinHome(ctx, args[1:]...); err != nil {
			return err
		}
		return next(ctx, args)
	}
}

// runSentinel runs a sentinel command to completion, or a long-running command until it is ready.
func (s *shell) runSentinel(caller interp.HandlerContext, args []string) error {
	testEnv := *s.testEnv
	testEnv.Dir, testEnv.Env = caller.Dir, nil
	for name, variable := range caller.Env.Each {
		if variable.Exported {
			testEnv.Env = append(testEnv.Env, name+"="+variable.String())
		}
	}
	testEnv.Env = append(testEnv.Env, "SENTINEL_REDIS_URL="+s.redis)
	if caller.Env.Get("SENTINEL_DATABASE_URL").IsSet() {
		testEnv.Env = append(testEnv.Env, "SENTINEL_DATABASE_URL="+s.database())
	}
	var process *harness.Process
	switch command := strings.Join(args, " ") + " "; {
	case strings.HasPrefix(command, "serve "):
		s.server.Stop()
		s.server = testEnv.Serve(args[1:]...)
		process = s.server.Process
	case strings.HasPrefix(command, "demo "):
		process = testEnv.Start(args...)
		process.WaitForOutput("#token=")
	case strings.HasPrefix(command, "approvals watch "):
		process = testEnv.Start(args...)
		process.WaitForOutput("Tool: ")
	default:
		if strings.HasPrefix(command, "init --from ") {
			// A new user has no default configuration yet, and init does not overwrite one.
			require.NoError(s.t, os.Remove(filepath.Join(s.testEnv.Dir, "../.config/sentinel/sentinel.yaml")))
		}
		if command == "install " {
			require.NoError(s.t, os.MkdirAll(filepath.Join(s.testEnv.Dir, "../.claude"), 0o700)) // an agent to find
		}
		if strings.HasPrefix(command, "store copy ") {
			s.server.Stop()
		}
		cmd := testEnv.Command(args...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = caller.Stdin, caller.Stdout, caller.Stderr
		if harness.IsOperatorCommand(args) {
			cmd.Stdin = harness.OpenTerminal(s.t, "y\n")
		}
		return cmd.Run()
	}
	_, err := io.WriteString(caller.Stdout, process.Log())
	return err
}

var documentedAddress = regexp.MustCompile(`^(?:http://)?(?:localhost|127\.0\.0\.1):(8765|8080)\b`)

// runCurl runs curl with the documented port of Sentinel or its proxy replaced by the actual address.
func (s *shell) runCurl(ctx context.Context, args []string, next interp.ExecHandlerFunc) error {
	i := slices.IndexFunc(args, documentedAddress.MatchString)
	if i < 0 {
		return fmt.Errorf("the curl URL must match %s", documentedAddress)
	}
	address := s.server.URL
	if documentedAddress.FindStringSubmatch(args[i])[1] == "8080" {
		address = s.server.WaitForOutput(`Proxy +(\S+)`)
	}
	args[i] = documentedAddress.ReplaceAllString(args[i], address)
	headers := filepath.Join(s.t.TempDir(), "headers")
	if err := next(ctx, append(args, "--silent", "--show-error", "--max-time", "30", "--dump-header", headers)); err != nil {
		return err
	}
	response, err := os.ReadFile(headers)
	if err == nil {
		s.statuses = append(s.statuses, strings.Fields(string(response))[1])
	}
	return err
}
