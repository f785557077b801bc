package predicate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// callerNames are the names of the caller's values. Tools and config may use the same names.
var callerNames = []string{"user", "groups", "claims"}

// Caller is the authenticated sender of a call.
type Caller struct {
	User string // empty if the caller has no user
	account.Attributes
	// IsConfigured reports that the gateway reads users or groups from JWTs, even if this caller has none.
	IsConfigured bool
}

// parseSigilReference parses @NAME, which is always the caller's value, or $.NAME or $["NAME"], which is
// always an argument.
func (p *parser) parseSigilReference(mayBeArgument bool) (operand, error) {
	if p.acceptTokens("@") {
		if !slices.Contains(callerNames, p.peekToken().text) {
			return operand{}, p.newSyntaxError("user, groups or claims")
		}
		path, expression, err := p.parsePath(p.consumeToken().text)
		if err != nil {
			return operand{}, err
		}
		return newCallerOperand(path, expression)
	}
	path, expression, err := p.parsePath(p.consumeToken().text)
	switch {
	case err != nil:
		return operand{}, err
	case len(path) < 2 || path[1].index >= 0:
		return operand{}, errors.New("$ must be followed by an argument's name, as in $.user")
	case !mayBeArgument:
		return operand{}, fmt.Errorf("%s is an argument; move it to the left side", expression)
	}
	return p.newArgumentOperand(path[1:], expression), nil
}

// newCallerOperand returns the operand for the caller's value at path, whose first name is in callerNames.
func newCallerOperand(path []pathSegment, expression string) (operand, error) {
	if name := path[0].name; (name == "claims") != (len(path) > 1) {
		return operand{}, fmt.Errorf("the caller has no value %s; expected user, groups or claims.NAME", expression)
	}
	return operand{name: expression, isRequired: func(*scope) bool { return true }, read: func(s *scope) (value, error) { return s.Caller.readValue(path) }}, nil
}

// newAmbiguousOperand returns the operand for a path that starts with one of callerNames, where an
// argument is allowed too. The agent chooses the arguments, so their presence never selects the meaning:
// if both meanings are possible, the evaluation fails.
func (p *parser) newAmbiguousOperand(path []pathSegment, expression string) operand {
	name := path[0].name
	p.result.Sources = appendUnique(p.result.Sources, name)
	p.result.UnprefixedCallerNames = appendUnique(p.result.UnprefixedCallerNames, name)
	callerOperand, pathErr := newCallerOperand(path, expression)
	isArgument := func(s *scope) bool { return !s.Caller.IsConfigured && slices.Contains(s.DeclaredArguments, name) }
	isCallerValue := func(s *scope) bool { return s.Caller.IsConfigured }
	return operand{name: expression, isRequired: isCallerValue, read: func(s *scope) (value, error) {
		switch {
		case isArgument(s):
			return s.readArgumentOnce(expression, path)
		case slices.Contains(s.DeclaredArguments, name) || hasMember(s.Arguments, name):
			return nil, fmt.Errorf("could be an argument or the caller's value; write $.%s for the argument, or @%s for the caller's value", name, name)
		case !isCallerValue(s):
			return nil, nil
		case pathErr != nil:
			return nil, errors.New("is not one of the caller's values user, groups and claims.NAME")
		}
		return callerOperand.read(s)
	}}
}

func hasMember(object rawjson.Value, name string) bool {
	return slices.ContainsFunc(object.Members(), func(member rawjson.Member) bool { return strings.EqualFold(member.Name, name) })
}

// readValue returns the value at path, or nil if c has none.
func (c Caller) readValue(path []pathSegment) (value, error) {
	switch name := path[0].name; {
	case name == "claims":
		return readClaim(c.Claims, path[1:])
	case name == "user" && c.User != "":
		return c.User, nil
	case name == "groups" && c.Groups != nil:
		groups := make([]value, len(c.Groups))
		for i, group := range c.Groups {
			groups[i] = group
		}
		return groups, nil
	}
	return nil, nil
}

// readClaim returns the claim at path. Unlike an argument, an array is a list, so the in operator accepts it.
func readClaim(claims rawjson.Value, path []pathSegment) (value, error) {
	claim, err := readArgument(claims, path)
	nested, isCompound := claim.(compound)
	if !isCompound || nested.raw.Kind() != '[' {
		return claim, err
	}
	items := []value{}
	for _, raw := range nested.raw.Items() {
		item, err := decodeValue(raw)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
