package strictdecode

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// maxProblems limits the number of problems that [Value.Err] lists.
const maxProblems = 50

// Value is a location in a document, which need not exist in the file. All Values of one document
// share its list of problems.
type Value struct {
	doc  *document
	node *node // nil if the location does not exist
	// If node is nil: the nearest existing ancestor, and the path from that ancestor.
	ancestor     *node
	relativePath string
}

type document struct {
	name          string
	isHandWritten bool // see [Parse]
	problems      []problem
	rootType      reflect.Type // the struct that the top level is decoded into, or nil
}

type problem struct {
	at      Value
	message string
}

func (v Value) withNode(found *node) Value { return Value{doc: v.doc, node: found} }

func (v Value) findNearestNode() *node { return cmp.Or(v.node, v.ancestor) }

func (v Value) newMissingChild(step string) Value {
	return Value{doc: v.doc, ancestor: v.findNearestNode(), relativePath: v.relativePath + step}
}

// At returns the value at the path of keys below v.
func (v Value) At(keys ...string) Value {
	for _, key := range keys {
		if v.node != nil && v.node.byKey[key] != nil {
			v = v.withNode(v.node.byKey[key])
		} else {
			v = v.newMissingChild(formatKeySegment(key))
		}
	}
	return v
}

// Index returns item i of a list.
func (v Value) Index(i int) Value {
	if v.Kind() == List && i < len(v.node.children) {
		return v.withNode(v.node.children[i])
	}
	return v.newMissingChild(formatIndexSegment(i))
}

// Items yields a list's indexes and items.
func (v Value) Items() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		if v.Kind() != List {
			return
		}
		for i, item := range v.node.children {
			if !yield(i, v.withNode(item)) {
				return
			}
		}
	}
}

// Members yields a mapping's keys and values in the file's order.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if v.Kind() != Mapping {
			return
		}
		for _, member := range v.node.children {
			if v.node.byKey[member.key] == member && !yield(member.key, v.withNode(member)) {
				return
			}
		}
	}
}

// JSON returns the source text of v in a JSON document, and nil in a YAML document.
func (v Value) JSON() []byte {
	if v.node == nil {
		return nil
	}
	return v.node.json
}

// Text returns a scalar's text as it is written, without quotes, or "" if v is not a scalar.
func (v Value) Text() string {
	if !v.IsPresent() {
		return ""
	}
	return v.node.text
}

// Kind returns the type of v, which is [Absent] if v does not exist.
func (v Value) Kind() Kind {
	if v.node == nil {
		return Absent
	}
	return v.node.kind
}

// IsPresent reports whether v exists and is not null.
func (v Value) IsPresent() bool { return v.Kind() != Absent }

// IsNull reports whether v's key exists with a null or empty value.
func (v Value) IsNull() bool { return v.node != nil && v.node.kind == Absent }

// IsEmpty reports whether the key of v exists in a YAML file with no value, which is how a template
// renders an unset variable. It returns false for an explicit null.
func (v Value) IsEmpty() bool { return v.IsNull() && v.node.text == "" }

// Line returns the line number of v, or of its nearest existing ancestor.
func (v Value) Line() int {
	if nearest := v.findNearestNode(); nearest != nil {
		return nearest.line
	}
	return 0
}

func (v Value) formatPath() string {
	path := v.relativePath
	if nearest := v.findNearestNode(); nearest != nil {
		path = nearest.formatPath() + path
	}
	return strings.TrimPrefix(path, ".")
}

// Errorf records a problem at v. The problem is dropped if Decode rejected v or an ancestor, so that
// the resulting zero value is not reported a second time.
func (v Value) Errorf(format string, args ...any) {
	for outer := v.findNearestNode(); outer != nil; outer = outer.parent {
		if outer.isRejected {
			return
		}
	}
	v.doc.problems = append(v.doc.problems, problem{v, fmt.Sprintf(format, args...)})
}

func (v Value) rejectf(format string, args ...any) {
	v.Errorf(format, args...)
	v.node.isRejected = true
}

// Err returns all problems of the document, one per line as "file:line: key: message", or nil.
func (v Value) Err() error {
	problems := v.doc.problems
	slices.SortStableFunc(problems, func(a, b problem) int { return cmp.Compare(a.at.Line(), b.at.Line()) })
	var errs []error
	for _, p := range problems[:min(len(problems), maxProblems)] {
		location := v.doc.name
		if location != "" && p.at.Line() > 0 {
			location += ":" + strconv.Itoa(p.at.Line())
		}
		parts := slices.DeleteFunc([]string{location, p.at.formatPath(), p.message}, func(s string) bool { return s == "" })
		errs = append(errs, errors.New(strings.Join(parts, ": ")))
	}
	if more := len(problems) - maxProblems; more > 0 {
		errs = append(errs, fmt.Errorf("and %d more problems", more))
	}
	return errors.Join(errs...)
}

func (v Value) reportDuplicateKeys() {
	for _, child := range v.node.children {
		if first := v.node.byKey[child.key]; v.node.kind == Mapping && first != child {
			v.withNode(child).Errorf("repeated key, first set on line %d; keep one", first.line)
		}
		v.withNode(child).reportDuplicateKeys()
	}
}
