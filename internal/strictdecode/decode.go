package strictdecode

import (
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// Unmarshaler is implemented by a type that decodes itself, for a key that accepts several forms.
type Unmarshaler interface {
	UnmarshalStrict(Value)
}

// Number is a number literal as written in the file, without underscores.
type Number string

// Scalar is text that may also be written as a bare number or boolean, such as
// a command's argument.
type Scalar string

// Decode fills the variable that target points to, and records each type mismatch. Absent and null
// values leave the variable unchanged, so defaults can be set first.
//
// Struct fields are named by a `key:"name"` tag, and an embedded struct's fields are promoted. An
// `any` receives nil, bool, string, [Number], []any or map[string]any.
func (v Value) Decode(target any) {
	variable := reflect.ValueOf(target).Elem()
	if v.node != nil && v.node.parent == nil && variable.Kind() == reflect.Struct {
		v.doc.rootType = variable.Type()
	}
	v.decodeValue(variable)
}

func (v Value) decodeValue(target reflect.Value) {
	if !v.IsPresent() {
		return
	}
	switch custom := target.Addr().Interface().(type) {
	case Unmarshaler:
		custom.UnmarshalStrict(v)
		return
	case *Scalar:
		if v.Kind() == Bool {
			*custom = Scalar(strings.ToLower(v.node.text))
		} else if v.Kind() == Numeric || v.requireKind(String) {
			*custom = Scalar(v.node.text)
		}
		return
	case *Number:
		if v.requireKind(Numeric) {
			*custom = v.parseNumber()
		}
		return
	}
	switch target.Kind() {
	case reflect.Pointer:
		if target.IsNil() {
			target.Set(reflect.New(target.Type().Elem()))
		}
		v.decodeValue(target.Elem())
	case reflect.Interface:
		generic := reflect.New(genericTypes[v.Kind()]).Elem()
		v.decodeValue(generic)
		target.Set(generic)
	case reflect.Bool:
		if v.isQuoted(booleanPattern) || v.requireKind(Bool) {
			target.SetBool(strings.EqualFold(v.node.text, "true"))
		}
	case reflect.String:
		if v.requireKind(String) {
			target.SetString(v.node.text)
		}
	case reflect.Int, reflect.Int64:
		if v.isQuoted(plainNumber) || v.requireKind(Numeric) {
			v.decodeInt(target)
		}
	case reflect.Slice:
		if v.requireKind(List) {
			v.decodeSlice(target)
		}
	case reflect.Map:
		if v.requireKind(Mapping) {
			v.decodeMap(target)
		}
	case reflect.Struct:
		if v.requireKind(Mapping) {
			v.decodeStruct(target)
		}
	default:
		panic("strictdecode: cannot decode into " + target.Type().String())
	}
}

var genericTypes = map[Kind]reflect.Type{
	Bool:    reflect.TypeFor[bool](),
	Numeric: reflect.TypeFor[Number](),
	String:  reflect.TypeFor[string](),
	List:    reflect.TypeFor[[]any](),
	Mapping: reflect.TypeFor[map[string]any](),
}

var booleanPattern = lazyregexp.New(`^(true|false)$`)

// isQuoted reports whether v is a string that matches pattern and its document is hand-written.
func (v Value) isQuoted(pattern *lazyregexp.Regexp) bool {
	return v.doc.isHandWritten && v.Kind() == String && pattern.MatchString(v.node.text)
}

// requireKind reports whether v has the expected kind, and records a problem if not.
func (v Value) requireKind(expected Kind) bool {
	actual, hint := v.Kind(), ""
	switch {
	case actual == expected:
		return true
	case expected == String && (actual == Bool || actual == Numeric):
		hint = "; put it in quotes"
	case expected == Bool && actual == String:
		hint = "; write true or false, without quotes"
	case expected == Numeric && actual == String:
		hint = "; write digits only, without quotes"
	case expected == List && actual != Mapping:
		hint = "; put it in [brackets]"
	}
	v.rejectf("must be %s, not %s%s", expected, actual, hint)
	return false
}

// plainNumber excludes YAML's octal, hexadecimal, .inf and .nan, since YAML reads 010 as 8.
var plainNumber = lazyregexp.New(`^[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$`)

func (v Value) parseNumber() Number {
	text := strings.ReplaceAll(v.node.text, "_", "")
	if !plainNumber.MatchString(text) {
		v.rejectf("must be a plain decimal number, with no leading zero")
		return "0"
	}
	return Number(text)
}

func (v Value) decodeInt(target reflect.Value) {
	text := string(v.parseNumber())
	integer, err := strconv.ParseInt(text, 10, target.Type().Bits())
	if err != nil {
		// 1e6 and 60.0 are integers too, if a float64 represents them exactly.
		float, _ := strconv.ParseFloat(text, 64)
		integer = int64(float)
		if math.Abs(float) >= 1<<53 || target.OverflowInt(integer) {
			v.rejectf("is too large")
			return
		}
		if float != math.Trunc(float) {
			v.rejectf("must be an integer")
			return
		}
	}
	target.SetInt(integer)
}

func (v Value) decodeSlice(target reflect.Value) {
	length := len(v.node.children)
	target.Set(reflect.MakeSlice(target.Type(), length, length))
	for i, item := range v.Items() {
		if !item.IsPresent() && target.Type().Elem().Kind() != reflect.Interface {
			item.rejectf("is empty; set a value or remove the key")
		}
		item.decodeValue(target.Index(i))
	}
}

func (v Value) decodeMap(target reflect.Value) {
	target.Set(reflect.MakeMapWithSize(target.Type(), len(v.node.children)))
	for key, member := range v.Members() {
		element := reflect.New(target.Type().Elem()).Elem()
		member.decodeValue(element)
		target.SetMapIndex(reflect.ValueOf(key).Convert(target.Type().Key()), element)
	}
}

func (v Value) decodeStruct(target reflect.Value) {
	fields := listFields(target.Type())
	for key, member := range v.Members() {
		if field, isKnown := fields[key]; isKnown {
			member.decodeValue(target.FieldByIndex(field.Index))
		} else if !v.isCommentKey(key) {
			member.Errorf("unknown key; %s", v.explainUnknownKey(target, key))
		}
	}
}
