package schemas

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

// Validate returns the violations of s in document, which is YAML or JSON.
func (s Schema) Validate(tb testing.TB, document string) error {
	tb.Helper()
	var decoded any
	if err := yaml.Unmarshal([]byte(document), &decoded); err != nil {
		return err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", convertToJSONValue(tb, s)); err != nil {
		tb.Fatal(err)
	}
	return compiler.MustCompile("schema.json").Validate(convertToJSONValue(tb, decoded))
}

func convertToJSONValue(tb testing.TB, value any) any {
	tb.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		tb.Fatal(err)
	}
	converted, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	if err != nil {
		tb.Fatal(err)
	}
	return converted
}
