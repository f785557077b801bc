package predicate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// operand is one side of a comparison, or a function's argument.
type operand struct {
	name     string // used in error messages
	constant value  // nil unless the value is known at compile time
	read     func(*scope) (value, error)
	// isRequired reports whether any_matches fails if the value is missing. It is nil for an argument.
	isRequired func(*scope) bool
}

var errMissing = errors.New("is missing")

func newConstant(name string, v value) operand {
	return operand{name: name, constant: v, read: func(*scope) (value, error) { return v, nil }}
}

// requireValue returns the operand's value, or an error if the value is missing.
func (o operand) requireValue(s *scope) (value, error) {
	v, err := o.read(s)
	if err == nil && v == nil {
		err = errMissing
	}
	return v, o.wrapError(err)
}

func (o operand) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %w", o.name, err)
}

// parseOperand parses a set or a scalar. A name resolves to a call argument only if mayBeArgument is set,
// so that a call cannot supply both sides of a comparison.
func (p *parser) parseOperand(mayBeArgument bool) (operand, error) {
	if p.acceptTokens("{") {
		return p.parseSet()
	}
	return p.parseScalar(mayBeArgument)
}

func (p *parser) parseScalar(mayBeArgument bool) (operand, error) {
	switch next := p.peekToken(); {
	case next.kind == numberToken:
		parsed, err := ParseNumber(p.consumeToken().text)
		if err != nil {
			return operand{}, fmt.Errorf("%s %w", next, err)
		}
		return newConstant("the number", parsed), nil
	case next.kind == stringToken:
		return newConstant("the quoted text", p.consumeToken().unquoteText()), nil
	case next.text == "$" || next.text == "@":
		return p.parseSigilReference(mayBeArgument)
	case next.kind == nameToken && !slices.Contains(keywords, next.text):
		return p.parseReference(mayBeArgument)
	}
	return operand{}, p.newSyntaxError("a name, a number or quoted text")
}

func (p *parser) parseSet() (operand, error) {
	items := []value{}
	for !p.acceptTokens("}") {
		item, err := p.parseScalar(false)
		if err != nil {
			return operand{}, err
		}
		if _, isList := item.constant.([]value); item.constant == nil || isList {
			return operand{}, fmt.Errorf("a set may contain only scalar constants, and %s is not a scalar constant", item.name)
		}
		items = append(items, item.constant)
		if !p.acceptTokens(",") && p.peekToken().text != "}" {
			return operand{}, p.newSyntaxError("a comma or }")
		}
	}
	return newConstant("the set", items), nil
}

func (p *parser) parseReference(mayBeArgument bool) (operand, error) {
	name := p.consumeToken().text
	if builtin, found := p.resolveBuiltin(name); found {
		return builtin, nil
	}
	path, expression, err := p.parsePath(name)
	if err != nil {
		return operand{}, err
	}
	if v, declared := p.config[name]; declared {
		v = lookupConfigPath(v, path[1:])
		if v == nil {
			return operand{}, fmt.Errorf("config does not declare %s", expression)
		}
		return newConstant(expression, v), nil
	}
	if slices.Contains(callerNames, name) {
		if mayBeArgument {
			return p.newAmbiguousOperand(path, expression), nil
		}
		return newCallerOperand(path, expression)
	}
	if !mayBeArgument {
		hint := "declare it in config, quote it if it is a string, or move it to the left side if it is an argument"
		if nearest, ok := strictdecode.FindNearest(name, slices.Concat(slices.Sorted(maps.Keys(p.config)), builtinNames, callerNames)); ok {
			hint = fmt.Sprintf("did you mean %q?", nearest)
		}
		return operand{}, fmt.Errorf("%s is not declared in config; %s", name, hint)
	}
	return p.newArgumentOperand(path, expression), nil
}

func (p *parser) newArgumentOperand(path []pathSegment, expression string) operand {
	p.result.Arguments = appendUnique(p.result.Arguments, path[0].name)
	return operand{name: expression, read: func(s *scope) (value, error) { return s.readArgumentOnce(expression, path) }}
}

// pathSegment selects an object member by name, or an array item if index is not negative.
type pathSegment struct {
	name  string
	index int
}

func (p *parser) parsePath(first string) (path []pathSegment, expression string, err error) {
	path = []pathSegment{{first, -1}}
	for rest := p.tokens; ; {
		switch {
		case len(path) > maxDepth:
			return nil, "", fmt.Errorf("%s is nested more than %d levels deep", first, maxDepth)
		case p.acceptTokens("."):
			if p.peekToken().kind != nameToken {
				return nil, "", p.newSyntaxError("a name")
			}
			path = append(path, pathSegment{p.consumeToken().text, -1})
		case p.acceptTokens("["):
			next := pathSegment{index: -1}
			if p.peekToken().kind == stringToken {
				next.name = p.peekToken().unquoteText()
			} else if next.index, err = strconv.Atoi(p.peekToken().text); err != nil || next.index < 0 {
				return nil, "", p.newSyntaxError("an index or a quoted name")
			}
			p.consumeToken()
			if err := p.requireToken("]"); err != nil {
				return nil, "", err
			}
			path = append(path, next)
		default:
			texts := []string{first}
			for _, t := range rest[:len(rest)-len(p.tokens)] {
				texts = append(texts, t.text)
			}
			return path, strings.Join(texts, ""), nil
		}
	}
}

func readArgument(current rawjson.Value, path []pathSegment) (value, error) {
	for _, segment := range path {
		switch kind := current.Kind(); {
		case kind == 0 || kind == 'n':
			return nil, nil
		case kind == '{' && segment.index < 0:
			if _, found := current.FindCaseVariant(segment.name); found {
				return nil, errors.New("matches an argument key that differs only in case")
			}
			current = current.Get(segment.name)
		case kind == '[' && segment.index >= 0:
			items := current.Items()
			if segment.index >= len(items) {
				return nil, nil
			}
			current = items[segment.index]
		default:
			// Not treated as missing: a server might decode a JSON-encoded string into an object.
			return nil, errors.New("has a parent value that is not the expected object or array")
		}
	}
	return decodeValue(current)
}
