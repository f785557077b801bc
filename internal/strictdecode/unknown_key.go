package strictdecode

import (
	"maps"
	"reflect"
	"slices"
	"sync"
)

var fieldsByType sync.Map // the results of listFields

// listFields returns the fields of structType that have a key tag, by key. The caller must not modify the map.
func listFields(structType reflect.Type) map[string]reflect.StructField {
	if cached, isCached := fieldsByType.Load(structType); isCached {
		return cached.(map[string]reflect.StructField)
	}
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(structType) {
		if key := field.Tag.Get("key"); key != "" {
			fields[key] = field
		}
	}
	fieldsByType.Store(structType, fields)
	return fields
}

// KeyExplainer is implemented by a struct in which users are likely to write keys of another file.
type KeyExplainer interface {
	// ExplainUnknownKey returns where key belongs, or "" to suggest the struct's own keys.
	ExplainUnknownKey(key string) string
}

// explainUnknownKey returns the hint for key, which is in the mapping v but is not a key of the struct target.
func (v Value) explainUnknownKey(target reflect.Value, key string) string {
	if explainer, ok := reflect.TypeAssert[KeyExplainer](target.Addr()); ok {
		if explanation := explainer.ExplainUnknownKey(key); explanation != "" {
			return explanation
		}
	}
	suggestion := SuggestName(key, slices.Sorted(maps.Keys(listFields(target.Type()))))
	if section := v.findKeySection(key); section != "" {
		return "a key of this name belongs " + section + "; at this level, " + suggestion
	}
	return suggestion
}

// findKeySection returns where the document accepts key, which the mapping v does not accept: at the top
// level, or in a section, which is a top-level key with a struct type. It returns "" if neither accepts key,
// or if v is nested more deeply than a section.
func (v Value) findKeySection(key string) string {
	if v.doc.rootType == nil || v.node.parent != nil && v.node.parent.parent != nil {
		return ""
	}
	topLevel := listFields(v.doc.rootType)
	if _, isKnown := topLevel[key]; isKnown {
		return "at the top level"
	}
	for _, name := range slices.Sorted(maps.Keys(topLevel)) {
		section := topLevel[name].Type
		if section.Kind() == reflect.Pointer {
			section = section.Elem()
		}
		if section.Kind() != reflect.Struct {
			continue
		}
		if _, isKnown := listFields(section)[key]; isKnown {
			return "under " + name
		}
	}
	return ""
}
