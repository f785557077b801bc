// Package quotas_test tests quotas, leases and saved counters with several processes of the real binary.
package quotas_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestMain(m *testing.M) { harness.Main(m) }

const serviceToken = "service-token-0123456789abcdef0123456789"

func writeConfig(env *harness.TestEnv, redisURL string, monthlyLimit int) {
	env.WriteFile("sentinel.yaml", fmt.Sprintf(`
app: {redis_url: %q, redis_timeout_ms: 30000}
policies:
  monthly: {<<: &all {fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1},
            endpoint_id: monthly, algorithm: quota, limit: %d, period: month, time_zone: America/Santiago}
  jobs:    {<<: *all, endpoint_id: jobs, algorithm: concurrency, limit: 40, lease_seconds: 600}
  short:   {<<: *all, endpoint_id: short, algorithm: concurrency, limit: 1, lease_seconds: 1}
`, redisURL, monthlyLimit))
}

func newTestEnv(t *testing.T, redisURL string) *harness.TestEnv {
	env := harness.NewTestEnv(t, "SENTINEL_SERVICE_TOKEN="+serviceToken)
	writeConfig(env, redisURL, 100)
	return env
}

func postCheck(server *harness.Server, route, endpointID string, cost int) harness.Response {
	return server.Do("POST", route, serviceToken, fmt.Sprintf(`{"endpoint_id": %q, "tenant": "acme", "cost": %d}`, endpointID, cost))
}

func isAllowed(response harness.Response) bool {
	return response.JSON().Get("allowed").String() == "true"
}

func assertMonthlyRemaining(t *testing.T, server *harness.Server, expected string) {
	t.Helper()
	if got := postCheck(server, "/v1/peek", "monthly", 1).JSON().Get("remaining").String(); got != expected {
		t.Errorf("the monthly quota has %s remaining, expected %s", got, expected)
	}
}

func TestThreeProcessesAreExact(t *testing.T) {
	replicas := newTestEnv(t, testenv.StartRedis(t).URL()).ServeReplicas(3)
	var group sync.WaitGroup
	var leaseCount atomic.Int64
	for i := range 90 {
		group.Go(func() {
			if isAllowed(postCheck(replicas[i%3], "/v1/reserve", "jobs", 1)) {
				leaseCount.Add(1)
			}
		})
	}
	reservations := make([]string, 20)
	for i := range reservations {
		group.Go(func() { reservations[i] = postCheck(replicas[i%3], "/v1/reserve", "monthly", 5).Text("reservation") })
	}
	group.Wait()
	if leaseCount.Load() != 40 {
		t.Errorf("lease count = %d, expected 40", leaseCount.Load())
	}
	assertMonthlyRemaining(t, replicas[0], "0")
	for _, reservation := range reservations {
		for _, replica := range replicas {
			group.Go(func() {
				replica.Do("POST", "/v1/settle", serviceToken, fmt.Sprintf(`{"reservation": %q, "cost": 4}`, reservation))
			})
		}
	}
	group.Wait()
	assertMonthlyRemaining(t, replicas[1], "20")

	if !isAllowed(postCheck(replicas[0], "/v1/reserve", "short", 1)) {
		t.Error("the first lease was denied")
	}
	replicas[0].Kill()
	testenv.WaitUntil(t, "the lease of the killed process expires", func() bool { return isAllowed(postCheck(replicas[1], "/v1/reserve", "short", 1)) })
}

func TestEmbeddedStoreSurvivesRestarts(t *testing.T) {
	env := newTestEnv(t, "memory://")
	path := filepath.Join(env.DataDir, "counters.bin")
	readCounters := func() string {
		data, _ := os.ReadFile(path)
		return string(data)
	}
	server := env.Serve()
	const headerSize = 60
	emptyHeader := readCounters()[:headerSize]
	reservation := postCheck(server, "/v1/reserve", "monthly", 30).Text("reservation")
	testenv.WaitUntil(t, "a save is committed", func() bool { return !strings.HasPrefix(readCounters(), emptyHeader) })
	server.Kill()

	server = env.Serve()
	assertMonthlyRemaining(t, server, "70")
	server.Do("POST", "/v1/settle", serviceToken, fmt.Sprintf(`{"reservation": %q, "cost": 10}`, reservation))
	server.Stop()

	writeConfig(env, "memory://", 200)
	server = env.Serve()
	assertMonthlyRemaining(t, server, "190")
	server.Stop()

	damaged := readCounters()[:headerSize+1]
	if err := os.WriteFile(path, []byte(damaged), 0o600); err != nil {
		t.Fatal(err)
	}
	if output, code := env.Run("serve", "--port", "0"); code == 0 || !strings.Contains(output, path+": the file is damaged") || readCounters() != damaged {
		t.Errorf("exit code = %d, output = %s, expected an error that names the file, and an unchanged file", code, output)
	}
}
