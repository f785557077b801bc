package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	reloadLimitPolicy = "policies: {api: {endpoint_id: api, key: global, algorithm: sliding_window, window: 1m, limit: 5, " +
		"fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}}\n"
	reloadProxy = "proxy: {listen: '127.0.0.1:8080', upstream: 'http://127.0.0.1:1', routes: [{match: /, endpoint_id: api}]}\n"
	reloadApp   = "app: {redis_url: 'memory://', jwt_secret: a-secret-of-at-least-thirty-two-bytes, jwt_algorithm_allowlist: [HS256], jwt_audience: first}\n"
)

// newTextLoader returns a function that writes text to one configuration file and loads it.
func newTextLoader(t *testing.T) func(text string) *Config {
	file := filepath.Join(t.TempDir(), "sentinel.yaml")
	return func(text string) *Config {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		loaded, err := Load(Sources{File: file})
		if err != nil {
			t.Fatal(err)
		}
		return loaded
	}
}

func TestMergeReloadable(t *testing.T) {
	const base = reloadLimitPolicy + reloadProxy + reloadApp
	const servers = "servers: [{name: a, url: 'http://127.0.0.1:1'}]\n"
	loadText := newTextLoader(t)
	for _, test := range []struct{ before, after, expected string }{
		{base, base + servers + "port: 1\nlog_level: DEBUG", "log_level servers"},
		{base + "port: 1", base + "log_level: DEBUG", "log_level"},
		{base, base + "tls_cert: a\ntls_key: b\nlog_level: DEBUG", "log_level"},
		{base + "tls_cert: a\ntls_key: b", base + "log_level: DEBUG", "log_level"},
		{base, strings.NewReplacer("8080", "8082", ":1'", ":2'", "first", "second").Replace(base), "proxy.upstream"},
		{base, strings.NewReplacer("key: global", "key: address", "limit: 5", "limit: 6").Replace(base) + servers, "servers"},
		{servers, servers + reloadApp + "log_level: DEBUG", "log_level"},
		{servers + reloadApp, servers + "log_level: DEBUG", "log_level"},
		// The new roles are invalid without the new admin_audience.
		{base, strings.Replace(base, "first", "first, admin_audience: console", 1) + servers + "roles: {admin: [a]}", "servers"},
		// The running proxy needs the removed policy.
		{base, reloadApp + servers, "servers"},
	} {
		before := loadText(test.before)
		merged := before.MergeReloadable(loadText(test.after), Sources{})
		if actual := strings.Join(before.ListChangedKeys(merged), " "); actual != test.expected {
			t.Errorf("applied keys from\n%s\nto\n%s\ngot %q, expected %q", test.before, test.after, actual, test.expected)
		}
	}
}

func TestListRestartKeys(t *testing.T) {
	const base = reloadLimitPolicy + reloadProxy + reloadApp
	loadText := newTextLoader(t)
	for _, test := range []struct{ text, expected string }{
		{base, ""},
		{base + "log_level: DEBUG\ndownstream_timeout_seconds: 5\napi_token: another-token", ""},
		{strings.Replace(base, "limit: 5", "limit: 6", 1), ""},
		{strings.Replace(base, "127.0.0.1:1", "127.0.0.1:2", 1), ""},
		{base + "port: 1\ndata_dir: elsewhere", "data_dir port"},
		{base + "tls_cert: a\ntls_key: b", "tls_cert"},
		{reloadLimitPolicy + reloadApp, "proxy"},
		{strings.Replace(base, "8080", "8082", 1), "proxy.listen"},
		{strings.Replace(base, "first", "second", 1), "app.jwt_audience"},
		{strings.Replace(base, "a-secret", "b-secret", 1), "app.jwt_secret"},
		{strings.Replace(base, "key: global", "key: address", 1), "policies.api.key"},
	} {
		if actual := strings.Join(loadText(base).ListRestartKeys(loadText(test.text)), " "); actual != test.expected {
			t.Errorf("restart keys for\n%s\ngot %q, expected %q", test.text, actual, test.expected)
		}
	}
}
