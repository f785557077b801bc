package registry

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// The official clients validate a list as a unit, so one invalid definition would make them reject the
// definitions of every server. A repair removes invalid optional fields and fills in required ones. It
// adds no text that the pinned definition lacks.

// repairFunc returns the valid form of a value, or an absent value if the value cannot be repaired.
type repairFunc func(rawjson.Value) rawjson.Value

// fieldRepairs maps the names of an object's fields to their repairs. Other fields are kept.
type fieldRepairs map[string]repairFunc

// repairObject is a [repairFunc]. If object is already valid, its bytes are returned unchanged.
func (repairs fieldRepairs) repairObject(object rawjson.Value) rawjson.Value {
	if object.Kind() != '{' {
		return rawjson.Value{}
	}
	for _, member := range object.Members() {
		if repair := repairs[member.Name]; repair != nil {
			if repaired := repair(member.Value); !isSameJSON(repaired, member.Value) {
				object = object.With(member.Name, repaired)
			}
		}
	}
	return object
}

func isSameJSON(a, b rawjson.Value) bool { return slices.Equal(a.Bytes(), b.Bytes()) }

func keepIf(isValid func(rawjson.Value) bool) repairFunc {
	return func(value rawjson.Value) rawjson.Value {
		if isValid(value) {
			return value
		}
		return rawjson.Value{}
	}
}

func keepEnum(allowed ...string) repairFunc {
	return keepIf(func(value rawjson.Value) bool {
		text, _ := value.Text()
		return slices.Contains(allowed, text)
	})
}

// repairArrayOf returns a [repairFunc] that applies repairItem to each array item, and removes the
// items that cannot be repaired.
func repairArrayOf(repairItem repairFunc) repairFunc {
	return func(array rawjson.Value) rawjson.Value {
		if array.Kind() != '[' {
			return rawjson.Value{}
		}
		items := array.Items()
		var repairedItems []rawjson.Value
		for _, item := range items {
			if repaired := repairItem(item); repaired.Exists() {
				repairedItems = append(repairedItems, repaired)
			}
		}
		if slices.EqualFunc(items, repairedItems, isSameJSON) {
			return array
		}
		return rawjson.Array(repairedItems...)
	}
}

// requireString returns a [repairFunc] that applies repairs to an object, and treats the object as
// invalid unless the member named field is a string.
func requireString(field string, repairs fieldRepairs) repairFunc {
	return func(object rawjson.Value) rawjson.Value {
		if object.Get(field).Kind() != '"' {
			return rawjson.Value{}
		}
		return repairs.repairObject(object)
	}
}

var (
	keepString  = keepIf(func(value rawjson.Value) bool { return value.Kind() == '"' })
	keepNumber  = keepIf(isFiniteNumber)
	keepObject  = keepIf(func(value rawjson.Value) bool { return value.Kind() == '{' })
	keepBoolean = keepIf(isBoolean)

	repairIcons = repairArrayOf(requireString("src", fieldRepairs{
		"mimeType": keepString, "sizes": repairArrayOf(keepString), "theme": keepEnum("light", "dark"),
	}))
	toolRepairs = fieldRepairs{
		"title": keepString, "description": keepString, "icons": repairIcons, "_meta": keepObject,
		"inputSchema":  schemaRootRepairs.repairObject,
		"outputSchema": repairOutputSchema,
		"execution":    fieldRepairs{"taskSupport": keepEnum("required", "optional", "forbidden")}.repairObject,
		"annotations": fieldRepairs{
			"title": keepString, "readOnlyHint": keepBoolean, "destructiveHint": keepBoolean,
			"idempotentHint": keepBoolean, "openWorldHint": keepBoolean,
		}.repairObject,
	}
	schemaRootRepairs = fieldRepairs{"$schema": keepString, "properties": repairProperties, "required": repairArrayOf(keepString)}
	promptRepairs     = fieldRepairs{
		"title": keepString, "description": keepString, "icons": repairIcons, "_meta": keepObject,
		"arguments": repairArrayOf(requireString("name", fieldRepairs{"title": keepString, "description": keepString, "required": keepBoolean})),
	}
	resourceRepairs = fieldRepairs{
		"title": keepString, "description": keepString, "icons": repairIcons, "_meta": keepObject,
		"mimeType": keepString, "size": keepNumber,
		"annotations": fieldRepairs{
			"audience": repairArrayOf(keepEnum("user", "assistant")), "priority": keepIf(isPriority), "lastModified": keepIf(isTimestamp),
		}.repairObject,
	}
)

func isBoolean(value rawjson.Value) bool { return value.Kind() == 't' || value.Kind() == 'f' }

func isFiniteNumber(value rawjson.Value) bool {
	_, err := strconv.ParseFloat(value.String(), 64)
	return err == nil
}

func isPriority(value rawjson.Value) bool {
	priority, err := strconv.ParseFloat(value.String(), 64)
	return err == nil && priority >= 0 && priority <= 1
}

// timestampPattern excludes the forms that [time.Parse] accepts and RFC 3339 does not.
var timestampPattern = lazyregexp.New(`T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)

func isTimestamp(value rawjson.Value) bool {
	text, _ := value.Text()
	_, err := time.Parse(time.RFC3339, text)
	return err == nil && timestampPattern.MatchString(text)
}

// repairProperties replaces each value that is not a schema with {}, so that the argument stays declared.
func repairProperties(properties rawjson.Value) rawjson.Value {
	members, changed := slices.Clone(properties.Members()), false
	for i, member := range members {
		if member.Value.Kind() != '{' && !isBoolean(member.Value) {
			members[i].Value, changed = rawjson.Object(), true
		}
	}
	if changed {
		return rawjson.Object(members...)
	}
	return keepObject(properties)
}

// repairOutputSchema removes a schema that a client could not compile. It also removes $id, because
// clients cache validators by $id, so one tool's schema could replace that of another tool.
func repairOutputSchema(schema rawjson.Value) rawjson.Value {
	return keepIf(isCompilableSchema)(schemaRootRepairs.repairObject(schema).Without("$id"))
}

var errInputSchemaType = errors.New(`its inputSchema has a type other than "object", which clients reject`)

// repairDefinition returns definition in a form that clients accept. If definition cannot be repaired,
// it is returned unchanged with an error that gives the reason.
func repairDefinition(kind pin.Kind, definition rawjson.Value) (rawjson.Value, error) {
	switch kind {
	case pin.Tool:
		return repairTool(definition)
	case pin.Prompt:
		return promptRepairs.repairObject(definition), nil
	case pin.Template:
		return repairResource(definition, "uriTemplate"), nil
	default:
		return definition, nil
	}
}

// repairTool sets the type of inputSchema to "object" if the schema allows objects, since arguments
// are always an object.
func repairTool(definition rawjson.Value) (rawjson.Value, error) {
	tool := toolRepairs.repairObject(definition)
	schema := tool.Get("inputSchema")
	schemaType := schema.Get("type")
	isObjectType := func(value rawjson.Value) bool { return keepEnum("object")(value).Exists() }
	switch {
	case isObjectType(schemaType):
		return tool, nil
	case !schemaType.Exists() || schemaType.Kind() == 'n' || slices.ContainsFunc(schemaType.Items(), isObjectType):
		return tool.With("inputSchema", schema.With("type", rawjson.String("object"))), nil
	}
	return definition, errInputSchemaType
}

// repairResource repairs a resource or a template. A missing name defaults to the value of uriField.
func repairResource(resource rawjson.Value, uriField string) rawjson.Value {
	if resource.Get("name").Kind() != '"' {
		resource = resource.With("name", resource.Get(uriField))
	}
	return resourceRepairs.repairObject(resource)
}

// findChangedFields returns the sorted names of the fields that differ between two objects.
func findChangedFields(original, repaired rawjson.Value) []string {
	values := map[string]rawjson.Value{}
	for _, member := range original.Members() {
		values[member.Name] = member.Value
	}
	for _, member := range repaired.Members() {
		if isSameJSON(values[member.Name], member.Value) {
			delete(values, member.Name)
		} else {
			values[member.Name] = member.Value
		}
	}
	return slices.Sorted(maps.Keys(values))
}
