package predicate

import (
	"errors"
	"math/big"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// value is a bool, *big.Rat, string, host, []value, Config or compound. Nil represents a missing
// or null argument.
type value any

// host is a normalised host name. A string compared with a host is normalised first.
type host string

// compound is an array or object argument. Every comparison with a compound is an error.
type compound struct{ raw rawjson.Value }

func decodeValue(raw rawjson.Value) (value, error) {
	switch raw.Kind() {
	case 0, 'n':
		return nil, nil
	case 't', 'f':
		return raw.Kind() == 't', nil
	case '0':
		return ParseNumber(raw.String())
	case '"':
		text, _ := raw.Text()
		return text, nil
	}
	return compound{raw}, nil
}

func asText(v value) (string, bool) {
	if name, isHost := v.(host); isHost {
		return string(name), true
	}
	text, isText := v.(string)
	return text, isText
}

// maxDigits limits the length of a number, because parsing takes quadratic time.
const maxDigits = 400

var (
	errInvalidNumber = errors.New("is not a finite decimal number")
	errIncomparable  = errors.New("has a type that the operator cannot compare with the other operand")

	plainNumber = lazyregexp.New(`^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,4})?$`)
	// looseNumber matches strings that a lenient server could coerce to a number.
	looseNumber = lazyregexp.New(`(?i)^[\s\pZ]*[-+]?(s?nan|inf|infinity|[\p{Nd}_,.\s]*\p{Nd}[_,.]*(e[-+]?[\p{Nd}_]+)?|0[xob][0-9a-f_]+)[\s\pZ]*$`)
)

// ParseNumber returns the exact value of the decimal number text.
func ParseNumber(text string) (*big.Rat, error) {
	if len(text) > maxDigits || !plainNumber.MatchString(text) {
		return nil, errInvalidNumber
	}
	number, isValid := new(big.Rat).SetString(text)
	if !isValid {
		return nil, errInvalidNumber
	}
	return number, nil
}

func asNumber(v value) (*big.Rat, error) {
	switch v := v.(type) {
	case *big.Rat:
		return v, nil
	case string:
		return ParseNumber(v)
	}
	return nil, errInvalidNumber
}

var comparisons = map[string]func(a, b value) (bool, error){
	"==": isEqual,
	"!=": func(a, b value) (bool, error) { same, err := isEqual(a, b); return !same, err },
	"<":  func(a, b value) (bool, error) { sign, err := compareOrder(a, b); return sign < 0, err },
	"<=": func(a, b value) (bool, error) { sign, err := compareOrder(a, b); return sign <= 0, err },
	">":  func(a, b value) (bool, error) { sign, err := compareOrder(a, b); return sign > 0, err },
	">=": func(a, b value) (bool, error) { sign, err := compareOrder(a, b); return sign >= 0, err },
	"in": isMember,
}

func isEqual(a, b value) (bool, error) {
	switch a := a.(type) {
	case bool:
		switch b := b.(type) {
		case bool:
			return a == b, nil
		case *big.Rat:
			return false, nil
		}
	case *big.Rat:
		return equalsNumber(a, b)
	case host:
		if text, isText := asText(b); isText {
			normal, err := destination.Host(text)
			return err == nil && normal == string(a), nil
		}
	case string:
		switch b := b.(type) {
		case string:
			return a == b, nil
		case host, *big.Rat:
			return isEqual(b, a)
		}
	case []value:
		if b, isList := b.([]value); isList {
			if within, err := isSubset(a, b); err != nil || !within {
				return false, err
			}
			return isSubset(b, a)
		}
	}
	// Comparing a string with a boolean is also an error: many servers coerce "true" and "yes" to true.
	return false, errIncomparable
}

func equalsNumber(number *big.Rat, other value) (bool, error) {
	if _, isBool := other.(bool); isBool {
		return false, nil
	}
	parsed, err := asNumber(other)
	if err == nil {
		return number.Cmp(parsed) == 0, nil
	}
	if text, isText := other.(string); isText && len(text) <= maxDigits && !looseNumber.MatchString(text) {
		return false, nil
	}
	return false, err
}

// compareOrder compares a and b numerically, or lexically if both are non-numeric strings, such as dates.
func compareOrder(a, b value) (int, error) {
	textA, isTextA := a.(string)
	textB, isTextB := b.(string)
	if isTextA && isTextB && !plainNumber.MatchString(textA) && !plainNumber.MatchString(textB) {
		return strings.Compare(textA, textB), nil
	}
	x, err := asNumber(a)
	if err != nil {
		return 0, err
	}
	y, err := asNumber(b)
	if err != nil {
		return 0, err
	}
	return x.Cmp(y), nil
}

func isMember(item, list value) (bool, error) {
	items, isList := list.([]value)
	switch item.(type) {
	case compound, []value, Config:
		isList = false
	}
	if !isList {
		return false, errIncomparable
	}
	var comparisonErr error
	for _, candidate := range items {
		same, err := isEqual(item, candidate)
		if err != nil {
			comparisonErr = err
		} else if same {
			return true, nil
		}
	}
	return false, comparisonErr
}

func isSubset(items, list []value) (bool, error) {
	for _, item := range items {
		if found, err := isMember(item, list); err != nil || !found {
			return false, err
		}
	}
	return true, nil
}
