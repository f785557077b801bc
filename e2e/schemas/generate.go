// Package schemas generates the JSON Schemas in the repository's schemas directory. Keys and types come
// from the structs that the files are decoded into, and descriptions from the manual's tables.
package schemas

import (
	"cmp"
	"reflect"
	"testing"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/predicate"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Schema is a JSON Schema of draft 7, the newest that all common editors support.
type Schema map[string]any

// GenerateConfiguration returns the schema of the configuration file.
func GenerateConfiguration(tb testing.TB) Schema {
	return generateDocument(tb, "Sentinel configuration", reflect.TypeFor[config.Config](), "configuration.md")
}

// GeneratePolicy returns the schema of a tool policy file.
func GeneratePolicy(tb testing.TB) Schema {
	return generateDocument(tb, "Sentinel tool policy", policy.DocumentType(), "policy.md")
}

func generateDocument(tb testing.TB, title string, documentType reflect.Type, page string) Schema {
	schema := generateValue(tb, documentType, page)
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", title
	return schema
}

// generateValue returns the schema of the values that strictdecode accepts for valueType, whose keys are
// documented in page. Null leaves any key unset, and integers and booleans may be quoted.
func generateValue(tb testing.TB, valueType reflect.Type, page string) Schema {
	switch valueType {
	case reflect.TypeFor[strictdecode.Scalar]():
		return allowTypes("string", "number", "boolean")
	case reflect.TypeFor[strictdecode.Strings]():
		return allowTypes("string", "array").with("items", Schema{"type": "string"})
	case reflect.TypeFor[toolserver.Sandbox]():
		return generateObject(tb, valueType, page).with("type", []string{"object", "boolean", "string", "null"}).with("pattern", "^(true|false)$")
	case reflect.TypeFor[reverseproxy.CostSource]():
		return allowTypes("string").with("pattern", "^("+string(reverseproxy.LLMUsage)+"|header:.+)$")
	case reflect.TypeFor[predicate.Config]():
		return allowTypes("object")
	}
	if reflect.PointerTo(valueType).Implements(reflect.TypeFor[strictdecode.Unmarshaler]()) {
		tb.Fatalf("%s decodes itself; add its schema to generateValue", valueType)
	}
	switch valueType.Kind() {
	case reflect.Pointer:
		return generateValue(tb, valueType.Elem(), page)
	case reflect.Bool:
		return allowTypes("boolean", "string").with("pattern", "^(true|false)$")
	case reflect.Int, reflect.Int64:
		return allowTypes("integer", "string").with("pattern", "^[-+]?[0-9][0-9_.eE+]*$")
	case reflect.String:
		return allowTypes("string").withValues(listConstants(tb, valueType))
	case reflect.Slice:
		return allowTypes("array").with("items", generateValue(tb, valueType.Elem(), page))
	case reflect.Map:
		return allowTypes("object").with("additionalProperties", generateValue(tb, valueType.Elem(), page))
	case reflect.Struct:
		return generateObject(tb, valueType, page)
	default:
		return Schema{}
	}
}

func generateObject(tb testing.TB, structType reflect.Type, page string) Schema {
	properties := Schema{}
	for _, field := range reflect.VisibleFields(structType) {
		key := field.Tag.Get("key")
		if key == "" || rejectedKeys[key] {
			continue
		}
		property := generateValue(tb, field.Type, cmp.Or(sectionPages[key], page))
		if field.Type.Kind() == reflect.String {
			property.withValues(untypedValues[key])
		}
		if description := findDescription(tb, page, key); description != "" {
			property["description"] = description
		}
		properties[key] = property
	}
	return allowTypes("object").with("properties", properties).with("additionalProperties", false).
		with("patternProperties", Schema{`^(//|_comment|\$comment|\$schema)$`: Schema{}})
}

// rejectedKeys are decoded only so that the error can explain their removal.
var rejectedKeys = map[string]bool{"real_web_fetch": true}

// untypedValues are the valid values of the keys that are decoded as plain strings.
var untypedValues = map[string][]string{
	"effect":    {"read", "write", "commit"},
	"links":     {"check", "ignore"},
	"secrets":   {"check", "results", "ignore"},
	"open_page": {"observe", "interact"},
	"period":    {"second", "minute", "hour", "day", "month"},
}

func allowTypes(names ...string) Schema { return Schema{"type": append(names, "null")} }

func (s Schema) with(keyword string, value any) Schema {
	s[keyword] = value
	return s
}

// withValues restricts s to values and null. It does nothing if values is empty.
func (s Schema) withValues(values []string) Schema {
	if len(values) == 0 {
		return s
	}
	var enum []any
	for _, value := range values {
		enum = append(enum, value)
	}
	return s.with("enum", append(enum, nil))
}
