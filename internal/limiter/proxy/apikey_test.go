package proxy

import (
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const apiKeyConfig = `
app: {redis_url: "memory://", jwt_secret: 0123456789abcdef0123456789abcdef, jwt_algorithm_allowlist: [HS256]}
policies:
  token: &base {endpoint_id: token, algorithm: token_bucket, rate: 99/s, fail_mode: fail_open, fallback_rate_per_process_micro: 1, policy_version: 1}
  key: {<<: *base, endpoint_id: key, identity: api_key}
  user: {<<: *base, endpoint_id: user, key: "header:X-User"}
proxy:
  listen: 127.0.0.1:0
  routes: [{match: /key, endpoint_id: key}, {match: /both, endpoint_id: [key, token]}, {match: /user, endpoint_id: user}]
  upstream: `

// tenantNameVerifier accepts each key as the name of its tenant, until failure is set.
type tenantNameVerifier struct{ failure atomic.Pointer[error] }

func (v *tenantNameVerifier) Identify(key string) (authn.Claims, error) {
	if failure := v.failure.Load(); failure != nil {
		return authn.Claims{}, *failure
	}
	return authn.Claims{Tenant: key}, nil
}

func startAPIKeyProxy(t *testing.T, keys authn.APIKeyVerifier, application http.HandlerFunc) fixture {
	upstream := startHTTP2Server(t, application)
	s, err := loadSettings(t, apiKeyConfig+upstream.URL)
	require.NoError(t, err)
	log := slog.New(slog.DiscardHandler)
	counters, err := limiter.New(t.Context(), s.Config, limiter.Options{Log: log})
	require.NoError(t, err)
	limits := httplimit.New(counters, authn.NewTokenVerifier(t.Context(), s.App.JWTConfig(), nil, log), &s.App)
	limits.APIKeys = keys
	handler, err := New(s.Proxy, limits, Options{Log: log, revalidationInterval: 10 * time.Millisecond})
	require.NoError(t, err)
	server := startHTTP2Server(t, handler)
	token, err := s.App.JWTConfig().NewSigner("").Sign("acme", time.Hour)
	require.NoError(t, err)
	return fixture{t, server.URL, "Authorization: Bearer " + token, upstream}
}

func TestCredentialAndKeyHeaders(t *testing.T) {
	keys := new(tenantNameVerifier)
	f := startAPIKeyProxy(t, keys, func(http.ResponseWriter, *http.Request) {})
	assertStatusLine := func(expected, path string, headers ...string) {
		t.Helper()
		line, err := f.sendRawHeader(append([]string{"GET " + path + " HTTP/1.1"}, headers...)...).ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, "status of "+path, line[len("HTTP/1.1 "):][:3], expected)
	}
	assertStatusLine("200", "/both", "X-API-Key: acme", f.bearer)
	assertStatusLine("401", "/both", "X-API-Key: globex", f.bearer)
	assertStatusLine("401", "/both", "X-API-Key: acme")
	assertStatusLine("401", "/key", "X-API-Key: acme", "X-API-Key: globex")
	assertStatusLine("400", "/user", "X-User: alice", "X-User: bob")
	keys.failure.Store(&authn.ErrAPIKeysUnavailable)
	assertStatusLine("503", "/key", "X-API-Key: acme")
}

func TestStreamEndsWhenAPIKeyIsRevoked(t *testing.T) {
	keys := new(tenantNameVerifier)
	f := startAPIKeyProxy(t, keys, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	stream := f.sendRawHeader("GET /key HTTP/1.1", "X-API-Key: acme")
	line, err := stream.ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "status line", line, "HTTP/1.1 200 OK\r\n")
	keys.failure.Store(&authn.ErrUnknownAPIKey)
	_, err = io.ReadAll(stream)
	require.NoError(t, err)
}
