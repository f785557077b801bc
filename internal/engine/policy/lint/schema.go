package lint

import (
	"slices"
	"strconv"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/spec"

	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// filterMember matches the member names in the output of [spec.FilterSelector.String].
var filterMember = lazyregexp.New(`@\["(\w+)"\]`)

// findMissingSelector describes the first selector of query that the JSON Schema excludes. It returns "" if
// there is no such selector, or if schema is not specific enough to tell.
func findMissingSelector(schema rawjson.Value, query *jsonpath.Path) string {
	schemas := []rawjson.Value{schema}
	for _, segment := range query.Query().Segments() {
		if segment.IsDescendant() {
			break
		}
		var next []rawjson.Value
		for _, selector := range segment.Selectors() {
			selected := selectSubschemas(schemas, selector)
			if len(selected) == 0 {
				return "[" + selector.String() + "]"
			}
			if filter, ok := selector.(*spec.FilterSelector); ok {
				for _, match := range filterMember.FindAllStringSubmatch(filter.String(), -1) {
					if len(selectSubschemas(selected, spec.Name(match[1]))) == 0 {
						return "by " + strconv.Quote(match[1])
					}
				}
			}
			next = append(next, selected...)
		}
		schemas = next
	}
	return ""
}

// selectSubschemas returns the subschemas of schemas that selector can match. An absent schema allows any
// value.
func selectSubschemas(schemas []rawjson.Value, selector spec.Selector) []rawjson.Value {
	unconstrained := []rawjson.Value{{}}
	var selected []rawjson.Value
	for _, schema := range schemas {
		kind, _ := schema.Get("type").Text()
		properties := schema.Get("properties")
		if kind == "" || kind == "object" && (!properties.Exists() || allowsExtraProperties(schema)) {
			return unconstrained
		}
		switch selector := selector.(type) {
		case spec.Name:
			if member := properties.Get(string(selector)); member.Exists() {
				selected = append(selected, member)
			}
			continue
		case spec.WildcardSelector, *spec.FilterSelector:
			for _, member := range properties.Members() {
				selected = append(selected, member.Value)
			}
		}
		if kind == "array" {
			selected = append(selected, schema.Get("items"))
		}
	}
	return selected
}

// allowsExtraProperties reports whether an object schema may declare members other than those in "properties".
func allowsExtraProperties(schema rawjson.Value) bool {
	keys := []string{"additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf"}
	return slices.ContainsFunc(keys, func(key string) bool { return schema.Get(key).Exists() && schema.Get(key).Kind() != 'f' })
}
