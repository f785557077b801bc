package envoy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/config/envoyservice"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func assertLoadError(t *testing.T, cfg *envoyservice.Config, expected string) {
	t.Helper()
	if _, err := LoadRules(cfg); err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got %v, expected an error that contains %q", err, expected)
	}
}

func TestFileErrors(t *testing.T) {
	for descriptors, expected := range map[string]string{
		`{key: a, ratelimit: {}}`:                              `a.yaml:2: descriptors[0].ratelimit: unknown key; did you mean "rate_limit"?`,
		`{key: a, rate_limit: {unit: day, shadow_mode: true}}`: "rate_limit.shadow_mode: unknown key",
		`{value: a}`:                                                  "key: is required",
		`{key: "a*"}`:                                                 "only a value can have a wildcard",
		`{key: a, value: [b]}`:                                        "value: must be text",
		`{key: a}, {key: a, value: ""}`:                               "descriptors[1]: has the same key and value",
		`{key: a, value: b, share_threshold: true}`:                   "requires a value that contains *",
		`{key: a, shadow_mode: maybe}`:                                "shadow_mode: must be true or false",
		`{key: a, metadata: 1}`:                                       "metadata: must be a mapping",
		`{key: a, rate_limit: {unit: unknown}}`:                       "unit: must be second, minute",
		`{key: a, rate_limit: {unit: day, unlimited: true}}`:          "does not apply to an unlimited",
		`{key: a, rate_limit: {unit: day, requests_per_unit: -1}}`:    "must be from 0 to 4294967295",
		`{key: a, rate_limit: {unit: day, requests_per_unit: 5e9}}`:   "must be from 0 to 4294967295",
		`{key: a, rate_limit: {unit: day, replaces: [{}]}}`:           "replaces[0].name: is required",
		`{key: a, rate_limit: {name: b, replaces: [{name: b}]}}`:      "cannot replace itself",
		`{key: a, descriptors: [{key: b, rate_limit: {unit: days}}]}`: "descriptors[0].descriptors[0].rate_limit.unit: must be",
	} {
		assertLoadError(t, newConfig(t, envoyservice.Config{}, map[string]string{"a.yaml": "domain: d\ndescriptors: [" + descriptors + "]"}), expected)
	}
	assertLoadError(t, newConfig(t, envoyservice.Config{}, map[string]string{"a.yaml": ""}), "domain: is required")
	assertLoadError(t, newConfig(t, envoyservice.Config{}, nil), "contains no files")
}

func TestRepeatedDomain(t *testing.T) {
	cfg := newConfig(t, envoyservice.Config{}, map[string]string{
		"a.yaml": shopFile, "team/b.yml": "domain: shop\ndescriptors: [{key: team, rate_limit: {unit: day}}]",
	})
	assertLoadError(t, cfg, "b.yml:1: domain: is also defined in "+filepath.Join(cfg.ConfigDirectory, "a.yaml"))
	cfg.MergeDomains = true
	rules, err := LoadRules(cfg)
	require.NoError(t, err)
	assert.Equal(t, "limits", rules.LimitCount(), strings.Count(shopFile, "rate_limit")+1)
}

func TestConfigMapVolume(t *testing.T) {
	const version = "..2027_01_09_10_00_00.123"
	cfg := newConfig(t, envoyservice.Config{}, map[string]string{version + "/shop.yaml": shopFile, version + "/team/other.yaml": "domain: other"})
	for name, target := range map[string]string{"..data": version, "shop.yaml": "..data/shop.yaml", "team": "..data/team"} {
		require.NoError(t, os.Symlink(target, filepath.Join(cfg.ConfigDirectory, name)))
	}
	rules, err := LoadRules(cfg)
	require.NoError(t, err)
	assert.Equal(t, "domains", rules.DomainCount(), 2)

	require.NoError(t, os.Symlink(".", filepath.Join(cfg.ConfigDirectory, "cycle")))
	assertLoadError(t, cfg, "cycle is a symbolic link to a directory that contains it")
}
