package docs_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/e2e/schemas"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

var errSampleOutput = errors.New("the block is not a configuration, policy or episode")

// loadBlock infers the file type of b from its keys, and runs the sentinel command that loads that
// type.
func loadBlock(t *testing.T, b block) error {
	if b.language == "json" && !json.Valid([]byte(b.text)) {
		return errors.New("the block is not valid JSON")
	}
	var keys map[string]any
	if err := yaml.Unmarshal([]byte(b.text), &keys); err != nil {
		return err
	}
	hasAnyKey := func(names string) bool {
		for name := range strings.FieldsSeq(names) {
			if keys[name] != nil {
				return true
			}
		}
		return false
	}
	testEnv := newDocsEnv(t)
	switch {
	case hasAnyKey("domain"):
		testEnv.WriteFile("limits/block.yaml", b.text)
		return loadSettings(t, testEnv, map[string]any{"envoy": map[string]any{"config_directory": "limits"}})
	case hasAnyKey("envoy"):
		testEnv.WriteFile("limits/empty.yaml", "domain: empty")
		return loadSettings(t, testEnv, keys)
	case hasAnyKey("calls"):
		return runSuccessfully(testEnv, "replay", "--policy", "policy.yaml", "--tools", "tools.json", testEnv.WriteFile("block.jsonl", b.text))
	case hasAnyKey("policy_version use config known tools resources prompts") && !hasAnyKey("endpoint_id"):
		return loadPolicy(t, testEnv, "block."+b.language, b.text)
	case hasAnyKey("effect rules targets links vouches trusted_output private_output declassify rate_limit"):
		policy := marshalYAML(t, map[string]any{"tools": map[string]any{"tool": keys}})
		return loadPolicy(t, testEnv, "block.yaml", policy)
	case b.language == "yaml" || hasAnyKey("app policies servers"):
		for _, variable := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(b.text, -1) {
			testEnv.Env = append(testEnv.Env, variable[1]+"=https://value.example")
		}
		testEnv.Env = append(testEnv.Env, "WEBHOOK_SECRET=whsec_"+strings.Repeat("c2VudGluZWwh", 4))
		return loadSettings(t, testEnv, keys)
	}
	return errSampleOutput
}

// loadPolicy checks the policy text against its JSON Schema, and loads it from a file called name.
func loadPolicy(t *testing.T, testEnv *harness.TestEnv, name, text string) error {
	return errors.Join(schemas.GeneratePolicy(t).Validate(t, text),
		loadSettings(t, testEnv, map[string]any{"policy": testEnv.WriteFile(name, text)}))
}

// loadSettings merges settings over the default test configuration, and checks the result with its JSON
// Schema and with `sentinel check`.
func loadSettings(t *testing.T, testEnv *harness.TestEnv, settings map[string]any) error {
	var defaults struct {
		App, Policies map[string]any
		Servers       []any
	}
	require.NoError(t, yaml.Unmarshal([]byte(readFile(t, homeFiles+".config/sentinel/sentinel.yaml")), &defaults))
	merged := map[string]any{"policies": defaults.Policies, "servers": defaults.Servers}
	maps.Copy(merged, settings)
	if app, isTable := settings["app"].(map[string]any); isTable || settings["app"] == nil {
		maps.Copy(defaults.App, app)
		merged["app"] = defaults.App
	}
	testEnv.Env = append(testEnv.Env, `SENTINEL_API_TOKENS={"acme": "token-of-acme", "globex": "token-of-globex"}`)
	text := marshalYAML(t, merged)
	return errors.Join(schemas.GenerateConfiguration(t).Validate(t, text),
		runSuccessfully(testEnv, "check", "--offline", "-c", testEnv.WriteFile("settings.yaml", text)))
}

func marshalYAML(t *testing.T, value any) string {
	text, err := yaml.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func runSuccessfully(testEnv *harness.TestEnv, args ...string) error {
	if output, code := testEnv.Run(args...); code != 0 {
		return fmt.Errorf("sentinel %s: got exit code %d, expected 0:\n%s", args[0], code, output)
	}
	return nil
}
