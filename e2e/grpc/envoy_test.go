package grpc_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	servicev3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const (
	domainFile      = "domain: shop\ndescriptors: [{key: user, rate_limit: {unit: year, requests_per_unit: 2}}]\n"
	descriptorValue = "private-user-name"
	envoyPattern    = `Envoy +(\S+)\n`
)

// newEnvoyEnv returns an environment whose envoy section has envoySettings, followed by otherSettings.
func newEnvoyEnv(t *testing.T, envoySettings, otherSettings string) *harness.TestEnv {
	testEnv := harness.NewTestEnv(t)
	testEnv.WriteFile("limits/shop.yaml", domainFile)
	testEnv.WriteFile("sentinel.yaml", fmt.Sprintf("envoy: {listen: \"127.0.0.1:0\", config_directory: limits, %s}\n%s", envoySettings, otherSettings))
	return testEnv
}

func callEnvoyService(t *testing.T, conn *grpc.ClientConn) (string, error) {
	response, err := servicev3.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), &servicev3.RateLimitRequest{
		Domain:      "shop",
		Descriptors: []*commonv3.RateLimitDescriptor{{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "user", Value: descriptorValue}}}},
	})
	return response.GetOverallCode().String(), err
}

func assertContains(t *testing.T, text, expected string) {
	t.Helper()
	if !strings.Contains(text, expected) {
		t.Errorf("expected %q in:\n%s", expected, text)
	}
}

func TestEnvoyReplicasShareRedis(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	settings := fmt.Sprintf("app: {redis_url: %q, redis_timeout_ms: 1000}\nmetrics_listen: 127.0.0.1:0\nlog_level: DEBUG\n", redis.URL())
	var server *harness.Server
	var conn *grpc.ClientConn
	for _, expected := range []string{"OK", "OK", "OVER_LIMIT"} {
		server = newEnvoyEnv(t, "", settings).Serve()
		conn = openConnection(t, server.WaitForOutput(envoyPattern), nil)
		code, err := callEnvoyService(t, conn)
		require.NoError(t, err)
		assert.Equal(t, "code", code, expected)
	}
	keys := redis.Client.Keys(t.Context(), "sentinel:envoy:*").Val()
	if len(keys) != 1 || strings.Contains(keys[0], descriptorValue) || redis.Client.TTL(t.Context(), keys[0]).Val() <= 0 {
		t.Errorf("got the keys %q, expected one hashed key with an expiry", keys)
	}

	redis.Kill()
	_, err := callEnvoyService(t, conn)
	assertCode(t, "Redis is down", err, codes.Unavailable)
	server.WaitForOutput("the rate-limit store failed")

	response, err := http.Get(server.WaitForOutput(`Metrics +(\S+)\n`))
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assertContains(t, string(metrics), `sentinel_envoy_hits_total{domain="shop",result="over_limit",rule="user"} 1`)
	assertContains(t, string(metrics), `sentinel_envoy_request_duration_seconds_count{result="unavailable"} 1`)
	assert.Equal(t, "value is in the log or metrics", strings.Contains(server.Log()+string(metrics), descriptorValue), false)
}

func TestEnvoyServesDuringShutdownDelay(t *testing.T) {
	t.Parallel()
	server := newEnvoyEnv(t, "", "shutdown_delay_seconds: 3\n").Serve()
	conn := openConnection(t, server.WaitForOutput(envoyPattern), nil)
	for _, service := range []string{"", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"} {
		response, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{Service: service})
		require.NoError(t, err)
		assert.Equal(t, "health of "+service, response.GetStatus(), healthv1.HealthCheckResponse_SERVING)
	}
	require.NoError(t, server.Cmd.Process.Signal(syscall.SIGTERM))
	testenv.WaitUntil(t, "the health check fails", func() bool {
		response, _ := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{})
		return response.GetStatus() == healthv1.HealthCheckResponse_NOT_SERVING
	})
	_, err := callEnvoyService(t, conn)
	require.NoError(t, err)
	assert.Equal(t, "exit code", server.Wait(), 0)
}

func TestEnvoyMutualTLS(t *testing.T) {
	t.Parallel()
	serverFile := testenv.WriteCertificate(t, "127.0.0.1")
	allowedFile, otherNameFile := testenv.WriteCertificate(t, "envoy.test"), testenv.WriteCertificate(t, "other.test")
	testEnv := newEnvoyEnv(t, fmt.Sprintf("tls_cert: %q, tls_key: %[1]q, client_ca: clients.pem, client_san: envoy.test", serverFile), "")
	var authorities []byte
	for _, file := range []string{allowedFile, otherNameFile} {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		authorities = append(authorities, text...)
	}
	testEnv.WriteFile("clients.pem", string(authorities))
	address := testEnv.Serve().WaitForOutput(envoyPattern)
	newClientTLS := func(file string) *tls.Config {
		return &tls.Config{RootCAs: testenv.LoadCertificate(t, serverFile).RootCAs, Certificates: testenv.LoadCertificate(t, file).Certificates}
	}
	for name, tlsConfig := range map[string]*tls.Config{
		"cleartext": nil, "no certificate": {RootCAs: newClientTLS(allowedFile).RootCAs},
		"other name": newClientTLS(otherNameFile), "other issuer": newClientTLS(testenv.WriteCertificate(t, "envoy.test")),
	} {
		_, err := callEnvoyService(t, openConnection(t, address, tlsConfig))
		assertCode(t, name, err, codes.Unavailable)
	}
	_, err := callEnvoyService(t, openConnection(t, address, newClientTLS(allowedFile)))
	require.NoError(t, err)
}

func TestCheckValidatesEnvoySection(t *testing.T) {
	t.Parallel()
	testEnv := newEnvoyEnv(t, "", "")
	assertContains(t, testEnv.Output("check"), "1 domain, 1 rate limit")
	testEnv.WriteFile("limits/shop.yaml", strings.Replace(domainFile, "unit: year", "unit: year, burst: 5", 1))
	for _, args := range [][]string{{"check"}, {"serve", "--port", "0"}} {
		output, code := testEnv.Run(args...)
		assert.Equal(t, args[0]+" fails", code != 0, true)
		assertContains(t, output, "shop.yaml:2: descriptors[0].rate_limit.burst: unknown key")
	}
	testEnv.WriteFile("limits/shop.yaml", domainFile)
	for section, expected := range map[string]string{
		`{listen: "127.0.0.1:0"}`:                          "envoy.config_directory: is required",
		`{config_directory: missing}`:                      "envoy.config_directory: stat ",
		`{config_directory: limits, listen: 8081a}`:        "envoy.listen: must be a host and port",
		`{config_directory: limits, client_ca: a.pem}`:     "envoy.client_ca: requires envoy.tls_cert",
		`{config_directory: limits, client_ca: ""}`:        "envoy.client_ca: is blank",
		`{config_directory: limits, listen: "0.0.0.0:81"}`: "any client that can connect can change any counter",
	} {
		testEnv.WriteFile("sentinel.yaml", "envoy: "+section)
		output, _ := testEnv.Run("check")
		assertContains(t, output, expected)
	}
}
