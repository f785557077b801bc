package predicate

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// textTest is a built-in function with its constant second argument bound.
type textTest func(text string) (bool, error)

var textTests = map[string]func(constantText string) (textTest, error){"matches": compileRegexpTest, "any_matches": compileRegexpTest, "under": compileDirectoryTest}

func (p *parser) parseFunctionCall() (condition, error) {
	name := p.consumeToken().text
	prepare := textTests[name]
	if prepare == nil && name != "has" {
		return nil, fmt.Errorf("there is no function %s; %s", name, strictdecode.SuggestName(name, []string{"has", "matches", "any_matches", "under"}))
	}
	p.consumeToken()
	subject, err := p.parseOperand(true)
	if err != nil {
		return nil, err
	}
	if name == "has" {
		return newPresenceCondition(subject), p.requireToken(")")
	}
	if err := p.requireToken(","); err != nil {
		return nil, err
	}
	second, err := p.parseOperand(false)
	if err != nil {
		return nil, err
	}
	constantText, isText := second.constant.(string)
	if !isText {
		return nil, fmt.Errorf("the second argument of %s must be quoted text or a string declared in config", name)
	}
	test, err := prepare(constantText)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if name == "any_matches" {
		return newAnyStringCondition(subject, test), p.requireToken(")")
	}
	return func(s *scope) (bool, error) {
		v, err := subject.requireValue(s)
		if err != nil {
			return false, err
		}
		text, isText := asText(v)
		if !isText {
			return false, fmt.Errorf("%s is not a string", subject.name)
		}
		isTrue, err := test(text)
		return isTrue, subject.wrapError(err)
	}, p.requireToken(")")
}

// newAnyStringCondition returns a condition that is true if subject is a string that passes test, or contains
// such a string at any depth. It is false for a missing argument.
func newAnyStringCondition(subject operand, test textTest) condition {
	return func(s *scope) (bool, error) {
		v, err := subject.read(s)
		if err == nil && v == nil && subject.isRequired != nil && subject.isRequired(s) {
			err = errMissing
		}
		if err != nil {
			return false, subject.wrapError(err)
		}
		for text := range iterateStrings(v) {
			if isTrue, err := test(text); isTrue || err != nil {
				return isTrue, subject.wrapError(err)
			}
		}
		return false, nil
	}
}

// iterateStrings yields every string in v, including object keys.
func iterateStrings(v value) iter.Seq[string] {
	return func(yield func(string) bool) {
		if nested, isCompound := v.(compound); isCompound {
			decoder := jsontext.NewDecoder(bytes.NewBuffer(nested.raw.Bytes()), jsontext.AllowDuplicateNames(true))
			for {
				token, err := decoder.ReadToken() // fails only at the end, since raw is valid
				if err != nil || token.Kind() == '"' && !yield(token.String()) {
					return
				}
			}
		}
		items, isList := v.([]value)
		if !isList {
			items = []value{v}
		}
		for _, item := range items {
			if text, isText := asText(item); isText && !yield(text) {
				return
			}
		}
	}
}

func newPresenceCondition(subject operand) condition {
	return func(s *scope) (bool, error) {
		v, err := subject.read(s)
		return v != nil, subject.wrapError(err)
	}
}

func compileRegexpTest(pattern string) (textTest, error) {
	compiled, err := regexp.Compile(pattern)
	return func(text string) (bool, error) { return compiled.MatchString(text), nil }, err
}

func compileDirectoryTest(directory string) (textTest, error) {
	directory, err := cleanAbsolutePath(directory)
	if err != nil {
		return nil, fmt.Errorf("the directory %w", err)
	}
	return func(text string) (bool, error) {
		cleaned, err := cleanAbsolutePath(text)
		return destination.IsUnder(cleaned, directory), err
	}, nil
}

// cleanAbsolutePath returns text as a cleaned path. It rejects a relative path, which could resolve to any
// directory.
func cleanAbsolutePath(text string) (string, error) {
	cleaned, err := destination.CleanPath(text)
	if err == nil && !destination.IsAbsolute(cleaned) {
		err = errors.New("is not an absolute path")
	}
	return cleaned, err
}
