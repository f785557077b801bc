// Package reload_test tests reloading through the sentinel binary.
package reload_test

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// childArgument makes the test binary run as a stdio tool server.
const childArgument = "serve-process-id"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == childArgument {
		serveProcessID()
		return
	}
	harness.Main(m)
}

// serveProcessID is a legacy stdio server with the tool process_id, which returns the id of the process.
func serveProcessID() {
	results := map[string]string{
		mcp.Initialize: `{"protocolVersion":"` + mcp.LegacyVersion + `","capabilities":{"tools":{}},"serverInfo":{"name":"child","version":"1"}}`,
		mcp.ToolsList:  `{"tools":[` + harness.FormatDefinition("process_id") + `]}`,
		mcp.ToolsCall:  fmt.Sprintf(`{"content":[{"type":"text","text":"%d"}]}`, os.Getpid()),
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		request, err := mcp.Parse(lines.Bytes())
		if err != nil || !request.IsRequest() {
			continue
		}
		response := mcp.Message{ID: request.ID, Error: mcp.Errorf(mcp.CodeMethodNotFound, "no such method")}
		if result, isKnown := results[request.Method]; isKnown {
			response = mcp.Message{ID: request.ID, Result: rawjson.MustParse(result)}
		}
		fmt.Printf("%s\n", response.AppendTo(nil))
	}
}

// formatChildEntry returns the entry of a shared serveProcessID server, whose tool is NAME_process_id.
func formatChildEntry(name, argument string) string {
	return fmt.Sprintf("{name: %s, prefix: %[1]s_, shared: true, command: %q, args: [%s, %q]}", name, os.Args[0], childArgument, argument)
}

const allowAllPolicy = `tools: {"*": {effect: read}}`

// formatLimitPolicy returns a rate limit policy with one global counter, which does not refill during a test.
func formatLimitPolicy(id string, limit int) string {
	return fmt.Sprintf("%s: {endpoint_id: %[1]s, key: global, algorithm: sliding_window, window: 24h, limit: %d, "+
		"fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}", id, limit)
}

func newTestEnv(t *testing.T) *harness.TestEnv {
	t.Helper()
	return harness.NewTestEnv(t, "SENTINEL_RATE_LIMIT_PER_MINUTE=0").WithTenants()
}

// replaceFile renames a new file over name.
func replaceFile(t *testing.T, testEnv *harness.TestEnv, name, content string) {
	t.Helper()
	require.NoError(t, os.Rename(testEnv.WriteFile(".replacement", content), filepath.Join(testEnv.Dir, name)))
}

func readMetric(server *harness.Server, series string) int {
	value, _ := strconv.Atoi(server.GetMetric(series))
	return value
}

func countReloads(server *harness.Server, outcome string) int {
	return readMetric(server, `sentinel_config_reloads_total{outcome="`+outcome+`"}`)
}

// expectReload calls change, and waits for a reload with outcome.
func expectReload(t *testing.T, server *harness.Server, outcome string, change func()) {
	t.Helper()
	previousCount := countReloads(server, outcome)
	change()
	testenv.WaitUntil(t, "a reload has the outcome "+outcome, func() bool { return countReloads(server, outcome) > previousCount })
}

// reloadBySignal sends SIGHUP, and waits for a reload with outcome.
func reloadBySignal(t *testing.T, server *harness.Server, outcome string) {
	t.Helper()
	expectReload(t, server, outcome, func() { require.NoError(t, server.Cmd.Process.Signal(syscall.SIGHUP)) })
}

func getProxy(server *harness.Server) *harness.Server {
	return &harness.Server{Process: server.Process, URL: server.WaitForOutput(`Proxy +(\S+)\n`)}
}

func getEvents(server *harness.Server) string {
	return server.Do(http.MethodGet, "/events", harness.AdminToken, "").Body
}

func assertTools(t *testing.T, agent *harness.Agent, expected string) {
	t.Helper()
	assert.Equal(t, "tools", strings.Join(agent.ListTools(), " "), expected)
}
