package redisstore

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/redisserver"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestTLS(t *testing.T) {
	t.Parallel()
	file := testenv.WriteCertificate(t, "redis.test")
	server := testenv.StartRedis(t, "--tls-port", redisserver.AnyPort, "--tls-cert-file", file, "--tls-key-file", file, "--tls-ca-cert-file", file)
	url := fmt.Sprintf("rediss://127.0.0.1:%s?tls_cert_file=%[2]s&tls_key_file=%[2]s", server.SecondPort, file)
	for _, options := range []string{"&tls_server_name=redis.test&tls_ca_file=" + testenv.WriteCertificate(t, "other.test"), "&tls_ca_file=" + file} {
		if err := getStartupError(t, url+options); err == nil || !strings.Contains(err.Error(), "not trusted") {
			t.Errorf("options %s: error = %v, expected an untrusted certificate", options, err)
		}
	}
	mustTake(t, openStore(t, url+"&skip_verify=true", longTimeout), newHourlyCharges("a", 5))
	s := openStore(t, url+"&tls_server_name=redis.test&tls_ca_file="+file, longTimeout)
	mustTake(t, s, newHourlyCharges("a", 5))

	// After a restart, the server has closed every idle connection in the pool.
	var release []func() error
	for range maxInFlight {
		conn := s.client.(*redis.Client).Conn()
		require.NoError(t, conn.Ping(t.Context()).Err())
		release = append(release, conn.Close)
	}
	for _, releaseConn := range release {
		require.NoError(t, releaseConn())
	}
	server.Restart()
	failures := 0
	testenv.WaitUntil(t, "service returns", func() bool {
		_, err := s.Take(t.Context(), newHourlyCharges("a", 5))
		if err != nil && !errors.Is(err, ErrCircuitOpen) {
			failures++
		}
		return err == nil
	})
	if failures > FailuresToOpen {
		t.Errorf("%d requests failed after a restart", failures)
	}
}
