// Package helm_test lints and renders the Helm chart, and starts Sentinel as the rendered Deployment does.
package helm_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestMain(m *testing.M) { harness.Main(m) }

func findFreePort(t *testing.T) string {
	t.Helper()
	_, port, err := net.SplitHostPort(testenv.FreeAddress(t))
	if err != nil {
		t.Fatal(err)
	}
	return port
}

func assertProbesPass(t *testing.T, server *harness.Server, spec container) {
	t.Helper()
	for _, path := range []string{spec.LivenessProbe.HTTPGet.Path, spec.ReadinessProbe.HTTPGet.Path} {
		if response := server.Do("GET", path, "", ""); response.Status != http.StatusOK {
			t.Errorf("GET %s: status = %d, expected 200", path, response.Status)
		}
	}
}

func TestLintPasses(t *testing.T) {
	const allObjects = `{store: postgres, replicaCount: 3, existingSecret: sentinel, metrics: {podMonitor: true},
  ingress: {enabled: true, host: sentinel.example, tlsSecretName: tls, className: nginx}, envoyFiles: {a.yaml: {domain: a}}}`
	for _, values := range []string{"{}", allObjects} {
		if output, err := runHelm(t, values, "lint", "--strict"); err != nil {
			t.Errorf("helm lint with %s: %v\n%s", values, err, output)
		}
	}
}

func TestSingleReplicaValuesStart(t *testing.T) {
	manifests := renderManifests(t, fmt.Sprintf("{metrics: {port: %s}, config: {servers: [{name: tools, url: %q}]}}",
		findFreePort(t), harness.NewToolServer(t, "search").URL))
	if _, exists := manifests["PersistentVolumeClaim/sentinel"]; !exists {
		t.Error("the SQLite store has no PersistentVolumeClaim")
	}
	server, spec := startPod(t, manifests, nil)
	assertProbesPass(t, server, spec)
}

func TestReplicaValuesStart(t *testing.T) {
	tools := harness.NewToolServer(t, "search", "erase")
	ports := map[string]string{"metrics": findFreePort(t), "proxy": findFreePort(t), "grpc": findFreePort(t)}
	manifests := renderManifests(t, fmt.Sprintf(`
store: postgres
replicaCount: 2
existingSecret: sentinel
metrics: {port: %s}
env: {SENTINEL_MAX_BODY_BYTES: 10000000}
config:
  servers: [{name: tools, url: "${TOOLS_URL}"}]
  shutdown_delay_seconds: 0
  policies:
    monthly: {endpoint_id: monthly, algorithm: quota, limit: 1000000000000, period: month, key: global,
      fail_mode: fail_closed, fallback_rate_per_process_micro: 1000000, policy_version: 1}
  proxy: {listen: "0.0.0.0:%s", upstream: "${TOOLS_URL}", routes: [{match: /, endpoint_id: monthly}]}
  envoy: {listen: "0.0.0.0:%s"}
policy:
  policy_version: 1
  tools:
    search: {effect: read}
    erase: {effect: commit, rules: [{id: never, deny_always: true}]}
envoyFiles:
  edge.yaml: "domain: edge\ndescriptors: [{key: user, rate_limit: {unit: minute, requests_per_unit: 5}}]"
`, ports["metrics"], ports["proxy"], ports["grpc"]))
	server, spec := startPod(t, manifests, map[string]string{
		"SENTINEL_DATABASE_URL": testenv.CreateDatabase(t), "SENTINEL_REDIS_URL": testenv.StartRedis(t).URL(),
		"SENTINEL_SECRET_KEY": harness.SecretKey, "SENTINEL_ADMIN_TOKEN": harness.AdminToken,
		"SENTINEL_API_TOKEN": harness.TokenA, "TOOLS_URL": tools.URL,
	})
	assertProbesPass(t, server, spec)

	if result := server.Connect(harness.TokenA).Call("erase", "{}"); !strings.Contains(result, "never") {
		t.Errorf("result of erase = %q, expected a denial by the rule never", result)
	}
	for _, port := range spec.Ports {
		if ports[port.Name] == fmt.Sprint(port.ContainerPort) {
			connection, err := net.Dial("tcp", "127.0.0.1:"+ports[port.Name])
			if err != nil {
				t.Fatalf("container port %s: %v", port.Name, err)
			}
			connection.Close()
			delete(ports, port.Name)
		}
	}
	if len(ports) > 0 {
		t.Errorf("the container does not declare the ports %v", ports)
	}
}

func TestInvalidValuesAreRejected(t *testing.T) {
	for values, expected := range map[string]string{
		"replicaCount: 2":          "requires store: postgres",
		"store: postgres":          "existingSecret must name a Secret that has SENTINEL_DATABASE_URL",
		"config: {port: 80}":       "config.port is set by the chart",
		"ingress: {enabled: true}": "ingress.host is required",
		"replicas: 2":              "replicas",
	} {
		if output, err := runHelm(t, values, "template", "sentinel"); err == nil || !strings.Contains(string(output), expected) {
			t.Errorf("helm template with %s: error = %v, output = %s; expected %q", values, err, output, expected)
		}
	}
}
