// Package predicate compiles and evaluates the conditions of a policy's rules.
//
// A condition that cannot be evaluated returns an error, never false, so that its rule can deny the
// call. Errors include argument names but never argument values.
package predicate

import (
	"slices"

	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Predicate is a compiled condition. It is safe for concurrent use.
type Predicate struct {
	// Arguments lists the top-level arguments that the condition references by name.
	Arguments []string
	// Sources lists the arguments from which the condition's derived fields are computed.
	Sources []string
	// UnprefixedCallerNames lists the names that the condition reads as either an argument or a caller's value.
	UnprefixedCallerNames []string
	// ReadsLabels reports whether the condition depends on the run's labels.
	ReadsLabels bool

	perRecipient bool
	evaluate     condition
}

type condition func(*scope) (bool, error)

// Input is the data that a condition reads.
type Input struct {
	Arguments rawjson.Value
	// DeclaredArguments lists the arguments that the tool's schema declares.
	DeclaredArguments []string
	Labels            run.Labels
	Caller            Caller
}

// scope is the state of one evaluation.
type scope struct {
	Input
	recipient value // the current value of recipient_domain; nil if there are no recipients

	// Caches shared by the evaluations for all recipients of one call.
	domains         []value
	cachedResults   map[*condition]bool
	cachedArguments map[string]value // argument values, keyed by path expression
}

// readArgumentOnce decodes the argument at path once for all of a call's recipients.
func (s *scope) readArgumentOnce(key string, path []pathSegment) (value, error) {
	if cached, found := s.cachedArguments[key]; found {
		return cached, nil
	}
	argument, err := readArgument(s.Arguments, path)
	if err == nil && s.cachedArguments != nil {
		s.cachedArguments[key] = argument
	}
	return argument, err
}

// loadRecipientDomains returns the call's recipient domains, caching the result.
func (s *scope) loadRecipientDomains() (_ []value, err error) {
	if s.domains == nil {
		s.domains, err = parseRecipientDomains(s.Arguments)
	}
	return s.domains, err
}

// memoizeCondition memoizes test, so that it is evaluated once for all of a call's recipients.
func memoizeCondition(test condition) condition {
	return func(s *scope) (isTrue bool, err error) {
		isTrue, known := s.cachedResults[&test]
		if !known {
			isTrue, err = test(s)
			if s.cachedResults != nil {
				s.cachedResults[&test] = isTrue
			}
		}
		return isTrue, err
	}
}

// Matches evaluates the condition for one call.
func (p *Predicate) Matches(input Input) (bool, error) {
	s := &scope{Input: input}
	if !p.perRecipient {
		return p.evaluate(s)
	}
	domains, err := s.loadRecipientDomains()
	if err != nil {
		return false, err
	}
	if len(domains) == 0 {
		return p.evaluate(s)
	}
	// Evaluate every domain, so that an error denies the call regardless of recipient order.
	matched := false
	s.cachedResults, s.cachedArguments = map[*condition]bool{}, map[string]value{}
	for _, s.recipient = range domains {
		isTrue, err := p.evaluate(s)
		if err != nil {
			return false, err
		}
		matched = matched || isTrue
	}
	return matched, nil
}

func appendUnique(names []string, more ...string) []string {
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
