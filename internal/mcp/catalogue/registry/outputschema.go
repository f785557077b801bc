package registry

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// isCompilableSchema reports whether the Ajv validator is guaranteed to compile schema. The official
// TypeScript client compiles every outputSchema with Ajv while listing tools, and one exception fails
// the entire list. A Go validator cannot decide this, because Ajv has additional keywords (id,
// nullable, $async) and uses ECMAScript regular expressions. The result is false for a nested $id, or
// a $ref that is not a fragment.
func isCompilableSchema(schema rawjson.Value) bool {
	checker := schemaChecker{anchors: map[string]any{}, seenRefs: map[string]bool{}}
	if json.Unmarshal(schema.Bytes(), &checker.root) != nil || !checker.collectAnchors(checker.root) || !checker.checkSchema(checker.root) {
		return false
	}
	for i := 0; i < len(checker.refs); i++ { //nolint:intrange // checkSchema appends to refs
		if i == maxSchemaRefs || !checker.checkRef(checker.refs[i]) {
			return false
		}
	}
	return true
}

// maxSchemaRefs bounds the distinct $ref values in a schema, since Ajv compiles their targets recursively.
const maxSchemaRefs = 200

type schemaChecker struct {
	root     any
	anchors  map[string]any
	refs     []string
	seenRefs map[string]bool
}

var anchorPattern = lazyregexp.New(`^[A-Za-z_][-A-Za-z0-9._]*$`)

// collectAnchors records the anchors nested in value. It returns false if value contains an invalid
// anchor, a duplicate anchor or a $id.
func (c *schemaChecker) collectAnchors(value any) bool {
	children, _ := value.([]any)
	if object, isObject := value.(map[string]any); isObject {
		if isType[string](object["$id"]) {
			return false
		}
		for _, keyword := range []string{"$anchor", "$dynamicAnchor"} {
			if name, isString := object[keyword].(string); isString {
				if !anchorPattern.MatchString(name) || c.anchors[name] != nil {
					return false
				}
				c.anchors[name] = object
			}
		}
		children = slices.Collect(maps.Values(object))
	}
	return allMatch(children, c.collectAnchors)
}

func (c *schemaChecker) checkSchema(schema any) bool {
	object, isObject := schema.(map[string]any)
	if !isObject {
		return isType[bool](schema)
	}
	for keyword, value := range object {
		if !c.checkKeyword(object, keyword, value) {
			return false
		}
	}
	return true
}

func (c *schemaChecker) checkKeyword(schema map[string]any, keyword string, value any) bool {
	items, isArray := value.([]any)
	members, isObject := value.(map[string]any)
	switch keyword {
	case "id", "$id", "$async", "formatMinimum", "formatMaximum", "formatExclusiveMinimum", "formatExclusiveMaximum":
		return false
	case "$ref":
		ref, isString := value.(string)
		if !c.seenRefs[ref] {
			c.seenRefs[ref] = true
			c.refs = append(c.refs, ref)
		}
		return isString
	case "type":
		return allMatch(getSchemaTypes(schema), isTypeName)
	case "nullable":
		types := getSchemaTypes(schema)
		return len(types) > 0 && (value == true || value == false && !slices.Contains(types, "null"))
	case "enum":
		return len(items) > 0
	case "required":
		return isArray && allMatch(items, isType[string])
	case "format":
		return isType[string](value)
	case "uniqueItems":
		return isType[bool](value)
	case "pattern":
		pattern, isString := value.(string)
		return isString && isECMAScriptPattern(pattern)
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
		"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties":
		return isType[float64](value)
	case "not", "if", "then", "else", "contains", "propertyNames", "additionalItems", "additionalProperties":
		return c.checkSchema(value)
	case "allOf", "anyOf", "oneOf":
		return len(items) > 0 && allMatch(items, c.checkSchema)
	case "items":
		return isArray && allMatch(items, c.checkSchema) || c.checkSchema(value)
	case "properties", "patternProperties", "dependencies":
		for name, member := range members {
			names, isNameList := member.([]any)
			isValid := keyword == "dependencies" && isNameList && allMatch(names, isType[string]) || c.checkSchema(member)
			if !isValid || keyword == "patternProperties" && !isECMAScriptPattern(name) {
				return false
			}
		}
		return isObject
	}
	return true
}

// checkRef reports whether ref resolves to a compilable schema, and is not part of a cycle of $ref keywords.
func (c *schemaChecker) checkRef(ref string) bool {
	target := c.resolveRef(ref)
	if !c.checkSchema(target) {
		return false
	}
	for range maxSchemaRefs {
		object, _ := target.(map[string]any)
		next, isRef := object["$ref"].(string)
		if !isRef {
			return true
		}
		target = c.resolveRef(next)
	}
	return false
}

var pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")

// resolveRef returns the value that the fragment ref identifies by JSON Pointer or by anchor, or nil.
func (c *schemaChecker) resolveRef(ref string) any {
	fragment, isFragment := strings.CutPrefix(ref, "#")
	if !isFragment {
		return nil
	}
	if fragment != "" && fragment[0] != '/' {
		return c.anchors[fragment]
	}
	value := c.root
	for _, segment := range strings.Split(fragment, "/")[1:] {
		name, err := url.PathUnescape(segment)
		if err != nil || name == "" {
			return nil
		}
		object, _ := value.(map[string]any)
		items, _ := value.([]any)
		value = object[pointerUnescaper.Replace(name)]
		if index, _ := strconv.Atoi(name); strconv.Itoa(index) == name && index >= 0 && index < len(items) {
			value = items[index]
		}
	}
	return value
}

func getSchemaTypes(schema map[string]any) []any {
	value, exists := schema["type"]
	if types, isArray := value.([]any); isArray || !exists {
		return types
	}
	return []any{value}
}

func isTypeName(value any) bool {
	name, _ := value.(string)
	return slices.Contains([]string{"object", "array", "string", "number", "integer", "boolean", "null"}, name)
}

func isType[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func allMatch(values []any, predicate func(any) bool) bool {
	return !slices.ContainsFunc(values, func(value any) bool { return !predicate(value) })
}
