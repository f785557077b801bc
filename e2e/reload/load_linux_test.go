package reload_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// countChildProcesses counts the children of server, including zombies.
func countChildProcesses(server *harness.Server) (count int) {
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		status, _ := os.ReadFile(file) // the process may have exited
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", server.Cmd.Process.Pid)) {
			count++
		}
	}
	return count
}

func TestHundredReloadsUnderLoad(t *testing.T) {
	const reloadCount, baseLimit = 100, 50_000
	var upstreamCount atomic.Int64
	var upstreams []string
	for range 2 {
		upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { upstreamCount.Add(1) }))
		defer upstream.Close()
		upstreams = append(upstreams, upstream.URL)
	}
	tools := harness.NewToolServer(t, "remote")
	testEnv := newTestEnv(t)
	// Each version changes both policies, a stdio server, a remote server and the proxy's routes.
	writeVersion := func(version int) {
		toolLimit := fmt.Sprint("tool", version)
		replaceFile(t, testEnv, "policy.yaml", fmt.Sprintf(`{policy_version: %d, tools: {"*": {effect: read, rate_limit: %s}}}`, version+1, toolLimit))
		replaceFile(t, testEnv, "sentinel.yaml", fmt.Sprintf(`
policy: policy.yaml
servers: [%s, %s, {name: remote, url: %q, timeout_seconds: %d}]
policies: {%s, %s}
proxy:
  listen: 127.0.0.1:0
  upstream: %s
  routes: [{match: /, endpoint_id: api}, {match: /v%d, unlimited: true}]
`, formatChildEntry("kept", "constant"), formatChildEntry("changed", fmt.Sprint("version", version)), tools.URL, 100+version,
			formatLimitPolicy("api", baseLimit+version), formatLimitPolicy(toolLimit, baseLimit), upstreams[version/2%2], version))
	}
	writeVersion(0)
	server := testEnv.Serve()
	proxy, modern, legacy := getProxy(server), server.NewAgent(harness.TokenA), server.Connect(harness.TokenB)
	keptProcessID := modern.Call("kept_process_id", `{}`)
	var changedProcessIDs sync.Map
	operations := []func(){
		func() { assert.Equal(t, "proxy status", proxy.Do(http.MethodGet, "/", "", "").Status, http.StatusOK) },
		func() {
			assert.Equal(t, "process of the unchanged server", legacy.Call("kept_process_id", `{}`), keptProcessID)
		},
		func() { assert.Equal(t, "result of the remote server", modern.Call("remote", `{}`), "ok") },
		func() {
			result := modern.Call("changed_process_id", `{}`)
			if _, err := strconv.Atoi(result); err != nil {
				t.Errorf("result of the changed server: got %q, expected a process id", result)
			}
			changedProcessIDs.Store(result, true)
		},
	}
	for _, operation := range operations {
		operation()
	}
	childCount := countChildProcesses(server)
	goroutineCount, descriptorCount := readMetric(server, "go_goroutines"), readMetric(server, "process_open_fds")

	ctx, stopLoad := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	var operationCount atomic.Int64
	defer workers.Wait()
	defer stopLoad()
	for _, operation := range operations {
		workers.Go(func() {
			for pacer := rate.NewLimiter(rate.Every(2*time.Millisecond), 1); pacer.Wait(ctx) == nil && !t.Failed(); operationCount.Add(1) {
				operation()
			}
		})
	}
	invalidFiles := [][2]string{{"sentinel.yaml", "servers: ["}, {"policy.yaml", ""}, {"sentinel.yaml", ""}, {"policy.yaml", "tools: {a: {effect: none}}"}}
	for version := 1; version <= reloadCount; version++ {
		writeVersion(version)
		outcome := "applied"
		if version%5 == 2 {
			file := invalidFiles[version%len(invalidFiles)]
			replaceFile(t, testEnv, file[0], file[1])
			outcome = "failed"
		}
		reloadBySignal(t, server, outcome)
	}
	stopLoad()
	workers.Wait()

	header := proxy.Do(http.MethodGet, "/", "", "").Header
	assert.Equal(t, "limit", header.Get("X-RateLimit-Limit"), fmt.Sprint(baseLimit+reloadCount))
	assert.Equal(t, "remaining", header.Get("X-RateLimit-Remaining"), fmt.Sprint(baseLimit+reloadCount-upstreamCount.Load()))
	processCount := 0
	changedProcessIDs.Range(func(_, _ any) bool {
		processCount++
		return true
	})
	if processCount < 2 {
		t.Errorf("calls reached %d processes of the changed server, expected several", processCount)
	}
	// The margins allow for the idle connections of the concurrent workers.
	const goroutineMargin, descriptorMargin = 20, 16
	describeUsage := func() string {
		return fmt.Sprintf("%d children (%d before), %d goroutines (%d before), %d descriptors (%d before)", countChildProcesses(server), childCount,
			readMetric(server, "go_goroutines"), goroutineCount, readMetric(server, "process_open_fds"), descriptorCount)
	}
	defer func() { t.Logf("%d requests, %d processes; %s", operationCount.Load(), processCount, describeUsage()) }()
	testenv.WaitUntil(t, "the replaced servers are released", func() bool {
		return countChildProcesses(server) == childCount && readMetric(server, "go_goroutines") <= goroutineCount+goroutineMargin &&
			readMetric(server, "process_open_fds") <= descriptorCount+descriptorMargin
	})
}

func TestFileThatIsOpenForWritingIsNotApplied(t *testing.T) {
	t.Parallel()
	testEnv := newTestEnv(t).WithGateway(harness.NewToolServer(t, "a", "b"), "tools: {a: {effect: read}}", "")
	server := testEnv.Serve()
	file, err := os.Create(filepath.Join(testEnv.Dir, "policy.yaml"))
	require.NoError(t, err)
	expectReload(t, server, "failed", func() { fmt.Fprint(file, "tools:\n  b:\n    effect: read\n") }) // a valid prefix
	assertTools(t, server.NewAgent(harness.TokenA), "a")
	expectReload(t, server, "applied", func() {
		fmt.Fprint(file, "  a: {effect: read}\n")
		require.NoError(t, file.Close())
	})
	assertTools(t, server.NewAgent(harness.TokenA), "a b")
}
