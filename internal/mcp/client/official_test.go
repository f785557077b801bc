package client

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
	"github.com/sentinel/sentinel/internal/testenv"
)

func newNamedCall(name, arguments string) mcp.Request {
	return mcp.Request{Method: mcp.ToolsCall, Params: rawjson.MustParse(`{"name":"` + name + `","arguments":` + arguments + `}`)}
}

func assertResultContains(t *testing.T, service mcp.Service, request mcp.Request, expected string) {
	t.Helper()
	if got := mustCall(t, service, request).String(); !strings.Contains(got, expected) {
		t.Errorf("%s: result = %.500s, expected to contain %q", request.Params, got, expected)
	}
}

func TestTypeScriptEverythingServer(t *testing.T) {
	t.Parallel()
	program := testenv.NodeBin(t, "mcp-server-everything")
	t.Run("stdio", func(t *testing.T) { testEverythingServer(t, toolserver.Config{Command: program}) })
	t.Run("http", func(t *testing.T) {
		// The server has no option to listen on loopback only.
		const onLoopback = `data:text/javascript,import net from "net"; const listen = net.Server.prototype.listen;` +
			`net.Server.prototype.listen = function (port, done) { return listen.call(this, port, "127.0.0.1", done) }`
		testEverythingServer(t, startHTTPProcess(t, func(address string) *exec.Cmd {
			_, port, _ := net.SplitHostPort(address)
			command := exec.CommandContext(t.Context(), "node", "--import", onLoopback, program, "streamableHttp")
			command.Env = append(os.Environ(), "PORT="+port)
			return command
		}))
	})
}

// startHTTPProcess runs a server process on a free loopback address until the test ends.
func startHTTPProcess(t *testing.T, commandFor func(address string) *exec.Cmd) toolserver.Config {
	return toolserver.Config{URL: strictdecode.Secret("http://" + testenv.StartListeningServer(t, commandFor) + "/mcp")}
}

func testEverythingServer(t *testing.T, config toolserver.Config) {
	config.AllowSampling = true
	server := startServer(t, config, Options{})
	service := server.For(account.ID{Tenant: "a"})
	assertResultText(t, service, newNamedCall("echo", `{"message":"hi"}`), "Echo: hi")

	var h notificationRecorder
	mustCall(t, service, withProgress(newNamedCall("trigger-long-running-operation", `{"duration":0.03,"steps":3}`), h.recordNotification))
	if len(h.findParams(mcp.Progress)) != 3 {
		t.Errorf("notifications = %v, expected 3", h.all)
	}

	elicit := withClient(newInteractiveClient(""), newNamedCall("trigger-elicitation-request", `{}`))
	assertResultContains(t, service, buildContinuation(t, elicit, mustCall(t, service, elicit), mcp.Elicit, decline), "declined")
	sample := withClient(newInteractiveClient(""), newNamedCall("trigger-sampling-request", `{"prompt":"?"}`))
	const sampled = `{"role":"assistant","model":"m","content":{"type":"text","text":"forty-two"}}`
	assertResultContains(t, service, buildContinuation(t, sample, mustCall(t, service, sample), mcp.Sample, sampled), "forty-two")

	l := startListener(t, service, mcp.Filter{Resources: []string{"demo://resource/dynamic/text/1"}})
	mustCall(t, service, newNamedCall("toggle-subscriber-updates", `{}`))
	l.waitForNotifications(t, mcp.ResourceUpdated, 1)
	mustCall(t, service, newNamedCall("toggle-subscriber-updates", `{}`))
	if status := server.Status(); status.CheckedAt.IsZero() || status != (Status{Up: true, CheckedAt: status.CheckedAt, Era: "legacy", Version: mcp.LegacyVersion}) {
		t.Errorf("status = %+v", status)
	}
}

func TestFilesystemServerAppliesRootChanges(t *testing.T) {
	t.Parallel()
	var root atomic.Value
	root.Store(t.TempDir())
	server := startServer(t, toolserver.Config{Command: testenv.NodeBin(t, "mcp-server-filesystem")}, Options{Roots: func(context.Context) (rawjson.Value, error) {
		return rawjson.From(map[string]any{"roots": []any{map[string]any{"uri": "file://" + root.Load().(string)}}}), nil
	}})
	for range 2 {
		testenv.WaitUntil(t, "the root is allowed", func() bool {
			return strings.Contains(extractText(mustCall(t, server.For(account.ID{Tenant: "a"}), newNamedCall("list_allowed_directories", `{}`))), root.Load().(string))
		})
		root.Store(t.TempDir())
		server.RootsChanged()
	}
}

func TestMemoryServerPersistsEntities(t *testing.T) {
	t.Parallel()
	file := strictdecode.Scalar(filepath.Join(t.TempDir(), "memory.jsonl"))
	server := startServer(t, toolserver.Config{Command: testenv.NodeBin(t, "mcp-server-memory"), Env: map[string]strictdecode.Scalar{"MEMORY_FILE_PATH": file}}, Options{})
	mustCall(t, server.For(account.ID{Tenant: "a"}), newNamedCall("create_entities", `{"entities":[{"name":"Lovelace","entityType":"t","observations":[]}]}`))
	if saved, err := os.ReadFile(string(file)); !strings.Contains(string(saved), "Lovelace") {
		t.Errorf("file content = %s, error = %v", saved, err)
	}
}

func TestGoConformanceServer(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "everything-server")
	build := exec.Command(testenv.RequireProgram(t, "go"), "build", "-o", program, testenv.ConformanceServer)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	overHTTP := func(flag string) toolserver.Config {
		return startHTTPProcess(t, func(address string) *exec.Cmd {
			return exec.CommandContext(t.Context(), program, "-http", address, flag)
		})
	}
	for _, c := range []struct {
		config toolserver.Config
		era    string
	}{
		{toolserver.Config{Command: program}, "modern"},
		{overHTTP("-stateless=true"), "modern"},
		{overHTTP("-stateless=false"), "legacy"},
	} {
		server := startServer(t, c.config, Options{})
		service := server.For(account.ID{Tenant: "a"})
		// As in the gateway, tools/list is sent first, and the first client then selects the era of a child
		// process.
		mustCall(t, service, mcp.Request{Method: mcp.ToolsList})
		read := mcp.Request{Method: mcp.ResourcesRead, Params: rawjson.MustParse(`{"uri":"test://static-text"}`)}
		assertResultContains(t, service, withClient(newInteractiveClient(""), read), "static text")
		assertResultContains(t, service, mcp.Request{Method: mcp.PromptsGet, Params: rawjson.MustParse(`{"name":"test_simple_prompt"}`)}, "simple prompt")
		first := withClient(newInteractiveClient(""), newNamedCall("test_input_required_result_elicitation", `{}`))
		assertResultContains(t, service, buildContinuation(t, first, mustCall(t, service, first), mcp.Elicit, `{"action":"accept","content":{"name":"Ada"}}`), "Ada")
		l := startListener(t, service, mcp.Filter{ToolsChanged: true})
		before := len(l.findParams(mcp.ToolsChanged))
		mustCall(t, service, newNamedCall("test_trigger_tool_change", `{}`))
		l.waitForNotifications(t, mcp.ToolsChanged, before+1)
		if server.Status().Era != c.era {
			t.Errorf("status = %+v, expected era %s", server.Status(), c.era)
		}
	}
}
