package schemas

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite the files in the schemas directory")

func TestCommittedSchemasAreCurrent(t *testing.T) {
	for name, schema := range map[string]Schema{"sentinel.schema.json": GenerateConfiguration(t), "policy.schema.json": GeneratePolicy(t)} {
		path := testenv.GetRepositoryPath("schemas", name)
		expected, err := json.MarshalIndent(schema, "", "  ")
		if err != nil {
			t.Fatal(err)
		}
		expected = append(expected, '\n')
		if *update {
			if err := os.WriteFile(path, expected, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if readFile(t, path) != string(expected) {
			t.Errorf("%s is out of date; run `go test ./e2e/schemas -update`", name)
		}
	}
}

// e2e/docs validates the manual's examples too.
func TestShippedFilesAreValid(t *testing.T) {
	configuration, policy := GenerateConfiguration(t), GeneratePolicy(t)
	for pattern, schema := range map[string]Schema{
		"internal/engine/policy/presets/*.yaml": policy,
		"sentinel.example.json":                 configuration,
		"deploy/sentinel.yaml":                  configuration,
	} {
		files, err := filepath.Glob(testenv.GetRepositoryPath(pattern))
		if err != nil || len(files) == 0 {
			t.Fatalf("no file matches %s: %v", pattern, err)
		}
		for _, file := range files {
			if err := schema.Validate(t, readFile(t, file)); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
}

func TestValidateDetectsMistakes(t *testing.T) {
	configuration, policy := GenerateConfiguration(t), GeneratePolicy(t)
	for _, c := range []struct {
		schema   Schema
		document string
		isValid  bool
	}{
		{configuration, `{port: "8765", dashboard: "false", host: null, $schema: x}`, true},
		{configuration, `{prot: 8765}`, false},
		{configuration, `{port: eighty}`, false},
		{configuration, `{dashboard: "yes"}`, false},
		{configuration, `{servers: [{name: a, args: [-p, 80, true]}]}`, true},
		{configuration, `{servers: [{name: a, arguments: []}]}`, false},
		{configuration, `{policies: {a: {algorithm: quota}}}`, true},
		{configuration, `{policies: {a: {algorithm: leaky_bucket}}}`, false},
		{policy, `{tools: {a: {effect: read}}}`, true},
		{policy, `{tools: {a: {effect: reed}}}`, false},
		{policy, `{tools: {a: {rules: [{id: 1, deny_when: x}]}}}`, false},
	} {
		if err := c.schema.Validate(t, c.document); (err == nil) != c.isValid {
			t.Errorf("%s: error = %v, expected valid = %t", c.document, err, c.isValid)
		}
	}
}
