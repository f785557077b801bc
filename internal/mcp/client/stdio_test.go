package client

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/strictdecode"
	"github.com/sentinel/sentinel/internal/testenv"
)

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBuffer) newLogger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: level}))
}

func TestChildOutputRateLimitedAndRedacted(t *testing.T) {
	t.Parallel()
	for fault, expected := range map[string]string{"banner": "Starting now  with [redacted]", "flood": "with the key [redacted]"} {
		var log logBuffer
		config := newChildConfig("scripted-legacy", fault)
		config.Env["API_KEY"] = "hunter2"
		server := startServer(t, config, Options{Logger: log.newLogger(slog.LevelDebug)})
		if _, err := server.For(account.ID{Tenant: "a"}).Describe(t.Context()); err != nil {
			t.Fatal(err)
		}
		testenv.WaitUntil(t, "the output is logged", func() bool { return strings.Contains(log.String(), expected) })
		mustCall(t, server.For(account.ID{Tenant: "a"}), newMirrorCall("{}"))
		server.Close()
		if text := log.String(); strings.Contains(text, "hunter2") || strings.Count(text, "\n") > 200 {
			t.Errorf("%s: the log contains a secret or exceeds 200 lines: %.2000s", fault, text)
		}
	}
}

func TestChildOutputLoggedOnStartupFailureOnly(t *testing.T) {
	t.Parallel()
	var log logBuffer
	server := startServer(t, newChildConfig("scripted-legacy"), Options{Logger: log.newLogger(slog.LevelDebug)})
	_, _ = server.For(account.ID{Tenant: "a"}).Call(t.Context(), newToolCall("print-arguments", "an argument", 0))
	server.Close()
	if strings.Contains(log.String(), "an argument") {
		t.Errorf("the log contains a call argument: %s", log.String())
	}

	config := newChildConfig("scripted-legacy", "flood", "exits")
	config.Args = append(config.Args, "--api-key", "hunter2")
	_, err := startServer(t, config, Options{Logger: log.newLogger(slog.LevelInfo)}).For(account.ID{Tenant: "a"}).Describe(t.Context())
	if !errors.Is(err, ErrUnavailable) || !strings.Contains(log.String(), "cannot use [flood exits --api-key [redacted]]") {
		t.Errorf("error = %v, log = %s", err, log.String())
	}
}

func TestLegacyFallbackAfterProbeFailure(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"ignores-probe", "exits-on-probe"} {
		server := startServer(t, newChildConfig("scripted-legacy", fault), Options{})
		server.limits.probeTimeout = 50 * time.Millisecond
		mustCall(t, server.For(account.ID{Tenant: "a"}), newMirrorCall("{}"))
		if status := server.Status(); status.CheckedAt.IsZero() || status != (Status{Up: true, CheckedAt: status.CheckedAt, Era: "legacy", Version: "2025-06-18"}) {
			t.Errorf("%s: status = %+v", fault, status)
		}
		server.limits.probeTimeout = time.Hour // the era is cached, so no probe is sent
		mustCall(t, server.For(account.ID{Tenant: "b"}), newMirrorCall("{}"))
	}
}

func TestUnsupportedRevisionRejected(t *testing.T) {
	t.Parallel()
	_, err := startServer(t, newChildConfig("scripted-legacy", "future"), Options{}).For(account.ID{Tenant: "a"}).Describe(t.Context())
	if !errors.Is(err, errNoCommonVersion) {
		t.Errorf("unexpected error value: %v", err)
	}
}

func TestSlowStartupContinuesAfterCallerTimeout(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"scripted-legacy", "scripted-modern", "modern"} {
		startFile := filepath.Join(t.TempDir(), "downloaded")
		config := newChildConfig(role)
		config.Env["START_FILE"] = strictdecode.Scalar(startFile)
		server := startServer(t, config, Options{Timeout: 100 * time.Millisecond})
		server.limits.startupTimeout = time.Minute
		if _, err := server.For(account.ID{Tenant: "a"}).Describe(t.Context()); !errors.Is(err, ErrTimeout) {
			t.Fatalf("%s: error = %v, expected ErrTimeout", role, err)
		}
		if err := os.WriteFile(startFile, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		testenv.WaitUntil(t, "the server is up without a waiting caller", func() bool { return server.Status().Up })
		if status := server.Status(); !strings.HasSuffix(role, status.Era) {
			t.Errorf("%s: status = %+v", role, status)
		}
	}
}

func TestCrashFailsCallAndRestartsProcess(t *testing.T) {
	forEachServer(t, "stdio", func(t *testing.T, config toolserver.Config) {
		server := startServer(t, config, Options{})
		if _, err := server.For(account.ID{Tenant: "a"}).Call(t.Context(), newToolCall("crash", "", 0)); !errors.Is(err, ErrUnavailable) {
			t.Fatalf("unexpected error value: %v", err)
		}
		assertResultText(t, server.For(account.ID{Tenant: "a"}), newToolCall("echo", "back", 1), "back")
		if status := server.Status(); !status.Up || status.Restarts != 1 || !strings.Contains(status.LastError, "exit status 3") {
			t.Errorf("status = %+v", status)
		}
	})
}

func TestUnresponsiveChildTimesOutAndRestarts(t *testing.T) {
	t.Parallel()
	const timeout = 100 * time.Millisecond
	if _, err := startServer(t, newChildConfig("scripted-legacy", "no-response"), Options{Timeout: timeout}).For(account.ID{Tenant: "a"}).Describe(t.Context()); !errors.Is(err, ErrTimeout) {
		t.Errorf("connect error = %v, expected ErrTimeout", err)
	}

	server := startServer(t, newChildConfig("scripted-legacy"), Options{Timeout: timeout})
	server.limits.startupTimeout = time.Second
	testenv.WaitUntil(t, "the unresponsive process is replaced", func() bool {
		_, _ = server.For(account.ID{Tenant: "a"}).Call(t.Context(), newToolCall("block-forever", "", 0))
		return server.Status().Restarts > 0
	})
}

func TestMissingCommandError(t *testing.T) {
	t.Parallel()
	server := startServer(t, toolserver.Config{Command: "no-such-program"}, Options{})
	_, err := server.For(account.ID{Tenant: "a"}).Describe(t.Context())
	if status := server.Status(); !errors.Is(err, ErrUnavailable) || status.Up || !strings.Contains(status.LastError, "not found") {
		t.Errorf("error = %v, status = %+v", err, status)
	}
}

func TestChildEnvironmentOmitsReservedVariables(t *testing.T) {
	t.Setenv("SENTINEL_API_TOKEN", "ours")
	t.Setenv("OTHER", "inherited")
	for inherit, other := range map[bool]string{false: "", true: "inherited"} {
		config := newChildConfig("legacy")
		config.InheritEnv, config.Env["GIVEN"] = inherit, "given"
		service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
		for name, expected := range map[string]string{"SENTINEL_API_TOKEN": "", "OTHER": other, "GIVEN": "given", "PATH": os.Getenv("PATH")} {
			assertResultText(t, service, newToolCall("env", name, 0), expected)
		}
	}
}

func countConnections(server *Server) int {
	server.mu.Lock()
	defer server.mu.Unlock()
	return len(server.connections)
}

func TestIdleProcessStopsWithoutListeners(t *testing.T) {
	t.Parallel()
	server := startServer(t, newChildConfig("legacy"), Options{})
	server.limits.idleTimeout = 20 * time.Millisecond
	startListener(t, server.For(account.ID{Tenant: "listener"}), mcp.Filter{ToolsChanged: true})
	kept := extractText(mustCall(t, server.For(account.ID{Tenant: "listener"}), newToolCall("identity", "", 0)))
	stopped := extractText(mustCall(t, server.For(account.ID{Tenant: "idle"}), newToolCall("identity", "", 0)))
	testenv.WaitUntil(t, "the idle process has stopped", func() bool { return countConnections(server) == 1 })
	assertResultText(t, server.For(account.ID{Tenant: "listener"}), newToolCall("identity", "", 0), kept)
	if repeated := extractText(mustCall(t, server.For(account.ID{Tenant: "idle"}), newToolCall("identity", "", 0))); repeated == stopped || server.Status().Restarts != 0 {
		t.Errorf("process id = %s, then %s, status = %+v; expected a new process and no restart", stopped, repeated, server.Status())
	}
}

func TestConnectionLimitEvictsOnlyIdleProcess(t *testing.T) {
	t.Parallel()
	server := startServer(t, newChildConfig("legacy"), Options{})
	server.limits.maxConnections = 1
	cancel := startBlockingCall(t, server.For(account.ID{Tenant: "a"}), mcp.Client{})
	if _, err := server.For(account.ID{Tenant: "b"}).Describe(t.Context()); !errors.Is(err, ErrUnavailable) {
		t.Errorf("over the connection limit: error = %v, expected ErrUnavailable", err)
	}
	_ = cancel()
	if extractText(mustCall(t, server.For(account.ID{Tenant: "b"}), newToolCall("echo", "room", 1))) != "room" || countConnections(server) != 1 {
		t.Errorf("connection count = %d, expected 1", countConnections(server))
	}
}
