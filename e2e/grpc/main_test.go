// Package grpc_test tests the real binary's gRPC interfaces, the reverse proxy and Envoy's rate limit
// service, with grpc-go clients and servers.
package grpc_test

import (
	"crypto/tls"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestMain(m *testing.M) { harness.Main(m) }

// newCredentials returns TLS credentials, or cleartext credentials if tlsConfig is nil.
func newCredentials(tlsConfig *tls.Config) credentials.TransportCredentials {
	if tlsConfig == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(tlsConfig)
}

func openConnection(t *testing.T, address string, tlsConfig *tls.Config) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(newCredentials(tlsConfig)), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func assertCode(t *testing.T, label string, err error, expected codes.Code) {
	t.Helper()
	if status.Code(err) != expected {
		t.Errorf("%s: got %v, expected the code %v", label, err, expected)
	}
}
