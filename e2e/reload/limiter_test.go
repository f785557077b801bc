package reload_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	servicev3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestProxiedStreamFinishesOnOldUpstream(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	first := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		select {
		case <-release:
			fmt.Fprint(w, "first")
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(first.Close)
	second := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "second") }))
	t.Cleanup(second.Close)
	testEnv := newTestEnv(t)
	writeUpstream := func(url string) {
		testEnv.WriteFile("sentinel.yaml", fmt.Sprintf("policies: {%s}\nproxy: {listen: '127.0.0.1:0', upstream: %q, routes: [{match: /, endpoint_id: api}]}", formatLimitPolicy("api", 10), url))
	}
	writeUpstream(first.URL)
	server := testEnv.Serve()
	proxy := getProxy(server)
	stream, err := http.DefaultClient.Do(proxy.Request(http.MethodGet, "/", "", nil))
	require.NoError(t, err)
	defer stream.Body.Close()
	writeUpstream(second.URL)
	reloadBySignal(t, server, "applied")
	assert.Equal(t, "body of a new request", proxy.Do(http.MethodGet, "/", "", "").Body, "second")
	close(release)
	body, err := io.ReadAll(stream.Body)
	require.NoError(t, err)
	assert.Equal(t, "body of the stream", string(body), "first")
}

func TestFirstLimitPolicyStartsPolling(t *testing.T) {
	t.Parallel()
	tools := harness.NewToolServer(t, "a")
	testEnv := newTestEnv(t).WithGateway(tools, allowAllPolicy, "")
	server := testEnv.Serve()
	testEnv.WithGateway(tools, allowAllPolicy, "policies: {"+strings.Replace(formatLimitPolicy("api", 10), "key: global", "identity: api_key", 1)+"}")
	reloadBySignal(t, server, "applied")
	key := server.Do(http.MethodPost, "/keys", harness.AdminToken, `{"tenant":"acme"}`).Text("key")
	getLimit := func() string {
		return server.Do(http.MethodGet, "/v1/auth/api", key, "").Header.Get("X-RateLimit-Limit")
	}
	assert.Equal(t, "limit of the key", getLimit(), "10")
	otherProcess := testEnv.Serve()
	assert.Equal(t, "PUT status", otherProcess.Do(http.MethodPut, "/v1/limits/api/tenants/acme", harness.AdminToken, `{"limit":5000}`).Status, http.StatusOK)
	testenv.WaitUntil(t, "the override applies", func() bool { return getLimit() == "5000" })
}

// writeCertificate writes a self-signed certificate for 127.0.0.1 and its key, and returns a client
// configuration that trusts only that certificate.
func writeCertificate(t *testing.T, testEnv *harness.TestEnv) *tls.Config {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	testEnv.WriteFile("cert.pem", string(encoded))
	testEnv.WriteFile("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(encoded)
	return &tls.Config{RootCAs: roots}
}

func TestCertificatesAndEnvoyRulesApply(t *testing.T) {
	t.Parallel()
	testEnv := newTestEnv(t)
	writeRules := func(limit int) {
		testEnv.WriteFile("rules/nested/edge.yaml", fmt.Sprintf("{domain: edge, descriptors: [{key: a, rate_limit: {unit: year, requests_per_unit: %d}}]}", limit))
	}
	writeRules(10)
	clientTLS := writeCertificate(t, testEnv)
	testEnv.WriteFile("sentinel.yaml", "tls_cert: cert.pem\ntls_key: key.pem\n"+
		"envoy: {listen: '127.0.0.1:0', config_directory: rules, tls_cert: cert.pem, tls_key: key.pem}")
	server := testEnv.Serve()
	chargeDescriptor := func() (remaining uint32) {
		connection, err := grpc.NewClient(server.WaitForOutput(`Envoy +(\S+)\n`), grpc.WithTransportCredentials(credentials.NewTLS(clientTLS)))
		require.NoError(t, err)
		defer connection.Close()
		response, err := servicev3.NewRateLimitServiceClient(connection).ShouldRateLimit(t.Context(), &servicev3.RateLimitRequest{
			Domain: "edge", Descriptors: []*ratelimitv3.RateLimitDescriptor{{Entries: []*ratelimitv3.RateLimitDescriptor_Entry{{Key: "a", Value: "1"}}}},
		})
		require.NoError(t, err)
		return response.Statuses[0].LimitRemaining
	}
	assert.Equal(t, "remaining with the first rules", chargeDescriptor(), 9)

	clientTLS = writeCertificate(t, testEnv)
	server = server.WithClient(&http.Client{Transport: &http.Transport{TLSClientConfig: clientTLS}})
	testenv.WaitUntil(t, "the new certificate is served", func() bool { return countReloads(server, "applied") > 0 })
	expectReload(t, server, "applied", func() { writeRules(20) })
	assert.Equal(t, "remaining with the second rules", chargeDescriptor(), 18)
}
