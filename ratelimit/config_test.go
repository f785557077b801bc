package ratelimit_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
	"github.com/sentinel/sentinel/ratelimit"
)

func loadConfigText(t *testing.T, name, text string) (ratelimit.Config, error) {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return ratelimit.LoadConfig(path)
}

func readExampleConfig(t *testing.T) string {
	data, err := os.ReadFile(testenv.GetRepositoryPath("sentinel.example.json"))
	require.NoError(t, err)
	return string(data)
}

func TestLoadConfigMatchesReference(t *testing.T) {
	data, err := os.ReadFile(testenv.RequireDataPath(t, "limiter", "configs.jsonl"))
	require.NoError(t, err)
	count := 0
	for line := range bytes.Lines(data) {
		var recorded struct {
			Name   string
			Valid  bool
			Config json.RawMessage
		}
		require.NoError(t, json.Unmarshal(line, &recorded))
		if _, err := loadConfigText(t, "sentinel.json", string(recorded.Config)); (err == nil) != recorded.Valid {
			t.Errorf("%s: error = %v, expected valid = %t", recorded.Name, err, recorded.Valid)
		}
		count++
	}
	assert.Equal(t, "configurations", count, 94)
}

func TestLoadConfigEncodingVariants(t *testing.T) {
	text := readExampleConfig(t)
	expected, err := loadConfigText(t, "a.json", text)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"bom.json":  "\uFEFF" + text,
		"crlf.json": strings.ReplaceAll(text, "\n", "\r\n"),
		"tabs.json": strings.ReplaceAll(text, "  ", "\t"),
		"as.yaml":   text,
	} {
		if got, err := loadConfigText(t, name, text); err != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("%s: config = %+v, error = %v, expected %+v", name, got, err, expected)
		}
	}
}

func TestLoadConfigErrorMessages(t *testing.T) {
	for _, test := range []struct{ old, replacement, expected string }{
		{`"limit": 1000`, `"limit": true`, "a.json:15: policies.pdftalk.ingest.limit: must be a number"},
		{`"limit": 1000`, `"limit": 1000, "limit": 5`, "limit: repeated key"},
		{`"limit": 1000`, `"limit": 307445734562`, "limit: must be at most 75059993"},
		{`"limit": 1000`, `"limt": 1000`, `limt: unknown key; did you mean "limit"?`},
		{`"sliding_window"`, `"sliding-window"`, `did you mean "sliding_window"?`},
		{`"capacity_micro": 10000000`, `"capacity_micro": 10`, "at least 1000000, which is one token"},
		{`"anon-dev-only`, `"dev-only`, "anonymous_cookie_secret: must differ from jwt_secret"},
		{`localhost:6379/0`, `:dev-only/x@localhost`, "a.json:3: app.redis_url: is not a Redis URL"},
		{`"app": {`, `"app": {"redis_timeout_ms": 0,`, "redis_timeout_ms: must be at least 1"},
		{`"app": {`, `"app": {"jwt_audience": "",`, "jwt_audience: is blank"},
		{`"app": {`, `"app": {"jwt_issuer": [],`, "jwt_issuer: is blank"},
		{`"app": {`, `"app": {"cors_origins": ["https://a.example/"],`, "cors_origins[0]: must be"},
		{`"app": {`, `"app": {"cors_origins": ["https://*.a.example"],`, "cors_origins[0]: would match nothing"},
		{`"app": {`, `"app": {"cors_origins": ["https://a.example:443"],`, "cors_origins[0]: would match nothing"},
		{`"app": {`, `"app": {"cors_origins": ["http://a.example:80"],`, "cors_origins[0]: would match nothing"},
		{`"app": {`, `"app": {"cors_origins": ["https://café.example"],`, "cors_origins[0]: would match nothing"},
	} {
		_, err := loadConfigText(t, "a.json", strings.Replace(readExampleConfig(t), test.old, test.replacement, 1))
		if err == nil || !strings.Contains(err.Error(), test.expected) || strings.Contains(err.Error(), "dev-only") {
			t.Errorf("%s: error = %v, expected %q and no secret", test.replacement, err, test.expected)
		}
	}
}

func TestEnvironmentOverridesFile(t *testing.T) {
	t.Setenv("SENTINEL_REDIS_URL", "rediss://:hunter2@cache.example")
	t.Setenv("SENTINEL_JWT_SECRET", " ")
	t.Setenv("SENTINEL_ANONYMOUS_COOKIE_SECRET", strings.Repeat("hunter2", 5))
	cfg, err := loadConfigText(t, "a.json", readExampleConfig(t))
	require.NoError(t, err)
	assert.Equal(t, "the URL", string(cfg.App.RedisURL), "rediss://:hunter2@cache.example")
	assert.Equal(t, "a blank variable", string(cfg.App.JWTSecret), jwtSecret)
	assert.Equal(t, "the cookie secret", string(cfg.App.AnonymousCookieSecret), strings.Repeat("hunter2", 5))

	encoded, _ := json.Marshal(cfg)
	if printed := fmt.Sprintf("%v %+v %#v %s", cfg, &cfg, cfg, encoded); strings.Contains(printed, "hunter2") || strings.Contains(printed, jwtSecret) {
		t.Errorf("formatted config contains a secret: %s", printed)
	}

	t.Setenv("SENTINEL_JWT_SECRET", "short")
	if _, err := loadConfigText(t, "a.json", readExampleConfig(t)); err == nil || !strings.Contains(err.Error(), "SENTINEL_JWT_SECRET") {
		t.Errorf("error = %v, expected it to name SENTINEL_JWT_SECRET", err)
	}
}

func TestLoadConfigAcceptsServerKeys(t *testing.T) {
	cfg, err := loadConfigText(t, "a.json", strings.Replace(readExampleConfig(t), `"app": {`,
		`"app": {"mcp_audience": "mcp", "allow_any_tenant": true, "cors_origins": ["*"],`, 1))
	require.NoError(t, err)
	cfg.App.RedisURL = "memory://"
	startGuard(t, cfg)
}

func TestConfigBuiltInCode(t *testing.T) {
	cfg := newConfig("memory://", newWindowPolicy("api", 1))
	guard := startGuard(t, cfg)
	cfg.Policies["api"], cfg.App.JWTAlgorithmAllowlist[0] = newWindowPolicy("api", 100), "HS512"
	assert.Equal(t, "admitted after a change", collectStatuses(guard.For("api"), 2, newTenantRequest("acme")), "200 429")

	cfg.Policies["api"], cfg.App.JWTSecret = newWindowPolicy("api", 0), ""
	_, err := ratelimit.New(t.Context(), cfg)
	if err == nil || !strings.Contains(err.Error(), "policies.api.limit: is required") || !strings.Contains(err.Error(), "app.jwt_secret: is required") {
		t.Errorf("error = %v, expected both limit and jwt_secret to be required", err)
	}
}
