package config_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/config"
)

func loadOperatorSettings(t *testing.T, text string) (*config.Config, error) {
	dir := t.TempDir()
	file := filepath.Join(dir, "sentinel.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Load(config.Sources{File: file, Environ: []string{"SENTINEL_DATA_DIR=" + dir}})
}

func TestInvalidOperatorSettings(t *testing.T) {
	const app = "app: {jwt_issuer: 'https://login.example', "
	for text, expected := range map[string]string{
		app + "admin_audience: a, mcp_audience: a}":           "must differ from mcp_audience",
		app + "admin_audience: a, jwt_audience: [b, a]}":      "must differ from mcp_audience",
		app + "admin_audience: ''}":                           "is blank",
		app + "admin_audience: a}\nroles: {admin: ['']}":      "is blank",
		app + "admin_audience: a}\nroles: {approvers: [a]}":   "approver",
		app + "admin_audience: a}\napprovers: [requester]":    "requires users who sign in",
		app + "admin_audience: a, admin_scopes: ['a b']}":     "must be one OAuth scope",
		app + "mcp_scopes: [a]}":                              "has no effect without mcp_audience",
		"app: {admin_audience: a, jwt_issuer: 'http://host'}": "requires jwt_issuer",
		"roles: {admin: [a]}":                                 "has no effect without app.admin_audience",
		"public_url: sentinel.example":                        "must be the URL at which",
		"public_url: https://sentinel.example/mcp/":           "without the final /mcp",
		"public_url: https://user@sentinel.example":           "must not contain",
	} {
		if _, err := loadOperatorSettings(t, text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: error = %v, expected %q", text, err, expected)
		}
	}
}

func TestPublicURLIsNormalized(t *testing.T) {
	cfg, err := loadOperatorSettings(t, "public_url: HTTPS://Sentinel.Example:443/gateway/")
	if err != nil {
		t.Fatal(err)
	}
	if cfg.PublicURL != "https://sentinel.example/gateway" || !slices.Contains(cfg.AllowedHosts, "sentinel.example") {
		t.Errorf("PublicURL = %q, AllowedHosts = %q", cfg.PublicURL, cfg.AllowedHosts)
	}
}
