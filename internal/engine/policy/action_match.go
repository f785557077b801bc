package policy

import (
	"slices"
	"strings"
	"unicode"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/policy/predicate"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// matchBudget limits the work of matching one call against all declared actions, in bytes
// compared. Once it is exceeded, no action matches, so the call needs approval.
const matchBudget = 64 << 20

// actionMatcher compares the arguments of one call with the patterns of declared actions.
type actionMatcher struct {
	entry           *Entry
	call            Call
	baseDir         string
	remainingBudget int
}

// matchesAction reports whether the call has a matching argument for each of patterns and, for a
// commit, whether patterns identify the call's targets exactly.
func (m *actionMatcher) matchesAction(patterns rawjson.Value) bool {
	// Each pattern, and the check of a commit, searches the call's arguments.
	m.remainingBudget -= (len(patterns.Members()) + 1) * len(m.call.Arguments.Members())
	if m.remainingBudget < 0 {
		return false
	}
	for _, pattern := range patterns.Members() {
		if !m.matchesValue(pattern.Value, m.call.Arguments.Get(pattern.Name), m.entry.findTargetKind(pattern.Name), true) {
			return false
		}
	}
	if !m.entry.isCommit() {
		return true
	}
	for _, argument := range m.call.Arguments.Members() {
		kind := m.entry.findTargetKind(argument.Name)
		isIdentifying := kind != "" || !m.entry.hasTargetsKey
		if isIdentifying && !isMissing(argument.Value) && !m.matchesValue(patterns.Get(argument.Name), argument.Value, kind, false) {
			return false
		}
	}
	return true
}

// matchesValue reports whether value, an argument or a part of one, matches pattern. kind is the
// destination kind of value, or "". A pattern that contains * matches nothing unless allowsWildcards
// is set.
func (m *actionMatcher) matchesValue(pattern, value rawjson.Value, kind string, allowsWildcards bool) bool {
	const comparisonOverhead = 64
	m.remainingBudget -= comparisonOverhead + len(value.Bytes()) + len(pattern.Bytes())
	switch {
	case m.remainingBudget < 0:
		return false
	case isEmpty(pattern) || isEmpty(value):
		return isEmpty(pattern) && isEmpty(value) && pattern.Exists()
	}
	alternatives := listElements(pattern)
	return !slices.ContainsFunc(listElements(value), func(item rawjson.Value) bool {
		return !m.matchesElement(alternatives, item, kind, allowsWildcards)
	})
}

// matchesElement reports whether value matches any of alternatives.
func (m *actionMatcher) matchesElement(alternatives []rawjson.Value, value rawjson.Value, kind string, allowsWildcards bool) bool {
	text, isScalar := formatScalar(value)
	if isScalar && text != "" && hasNormalForm(kind) {
		return m.matchesDestinations(alternatives, text, kind, allowsWildcards)
	}
	foldedText := foldText(text)
	return slices.ContainsFunc(alternatives, func(alternative rawjson.Value) bool {
		m.remainingBudget -= len(text) + len(alternative.Bytes())
		patternText, isText := alternative.Text()
		switch {
		case m.remainingBudget < 0:
			return false
		case isText && strings.Contains(patternText, "*"):
			return allowsWildcards && (isScalar || patternText == "*") && MatchGlob(foldText(patternText), foldedText)
		case isText:
			return isScalar && foldText(patternText) == foldedText
		case alternative.Kind() == '0':
			return isScalar && isSameNumber(alternative.String(), text, value.Kind() == '0')
		case alternative.Kind() != value.Kind():
			return false
		case value.Kind() == '{':
			return m.matchesObject(alternative, value, allowsWildcards)
		case value.Kind() == '[':
			return m.matchesValue(alternative, value, "", allowsWildcards)
		}
		return true // equal booleans, or null
	})
}

// matchesObject reports whether the object value matches pattern. value must have no key that pattern
// lacks, since a nested argument can also be a destination.
func (m *actionMatcher) matchesObject(pattern, value rawjson.Value, allowsWildcards bool) bool {
	patterns := map[string]rawjson.Value{}
	for _, member := range pattern.Members() {
		patterns[member.Name] = member.Value
	}
	return len(value.Members()) == len(patterns) && !slices.ContainsFunc(value.Members(), func(member rawjson.Member) bool {
		return !m.matchesValue(patterns[member.Name], member.Value, "", allowsWildcards)
	})
}

// matchesDestinations reports whether each destination in text matches one of patterns, in normal form.
func (m *actionMatcher) matchesDestinations(patterns []rawjson.Value, text, kind string, allowsWildcards bool) bool {
	values := normaliseTarget(kind, text, m.baseDir)
	return len(values) > 0 && !slices.ContainsFunc(values, func(value run.Destination) bool {
		httpForm, hasHTTPForm := destination.ToHTTP(value)
		return !slices.ContainsFunc(patterns, func(pattern rawjson.Value) bool {
			const normalisationCost = 16
			m.remainingBudget -= normalisationCost * (len(pattern.Bytes()) + len(value.Text))
			patternText, _ := formatScalar(pattern)
			if m.remainingBudget < 0 {
				return false
			}
			if strings.Contains(patternText, "*") {
				return allowsWildcards && m.matchesWildcardDestination(patternText, value, text)
			}
			declared := normaliseTarget(kind, patternText, m.baseDir)
			return slices.Contains(declared, value) || hasHTTPForm && slices.Contains(declared, httpForm)
		})
	})
}

// matchesWildcardDestination compares pattern, which contains a *, with value, the normal form of
// text. Only a URL may match as written: a display name or a .. component could make an address or
// path match a pattern that excludes it.
func (m *actionMatcher) matchesWildcardDestination(pattern string, value run.Destination, text string) bool {
	matches := func(pattern, text string) bool { return MatchGlob(foldText(pattern), foldText(text)) }
	switch {
	case matches(pattern, value.Text):
		return true
	case value.Kind == destination.Path:
		normalised := normaliseTarget(value.Kind, pattern, m.baseDir)
		return len(normalised) == 1 && matches(normalised[0].Text, value.Text)
	}
	return value.Kind == destination.URL && matches(pattern, text)
}

// normaliseTarget returns the destinations in a target's text, or none if it is invalid.
func normaliseTarget(kind, text, baseDir string) []run.Destination {
	values, _ := destination.Normalise(kind, text)
	if kind == destination.Path && len(values) == 1 {
		values[0].Text = destination.Join(baseDir, values[0].Text)
	}
	return values
}

func hasNormalForm(kind string) bool {
	return kind == destination.Email || kind == destination.URL || kind == destination.Path
}

func isEmpty(v rawjson.Value) bool { return isMissing(v) || v.Kind() == '[' && len(v.Items()) == 0 }

// foldText converts text to lower case, except for homoglyphs such as the Kelvin sign.
func foldText(text string) string {
	return strings.Map(func(r rune) rune {
		if lower := unicode.ToLower(r); unicode.ToUpper(lower) == r {
			return lower
		}
		return r
	}, text)
}

// isSameNumber reports whether the JSON number literal equals text: numerically if isNumber is set,
// and otherwise as an id, in which leading zeros are significant.
func isSameNumber(literal, text string, isNumber bool) bool {
	const maxNumberLength = 100
	if normaliseNumber(literal) == text {
		return true
	}
	if !isNumber || len(literal) > maxNumberLength || len(text) > maxNumberLength {
		return false
	}
	declared, declaredErr := predicate.ParseNumber(literal)
	actual, actualErr := predicate.ParseNumber(text)
	return declaredErr == nil && actualErr == nil && declared.Cmp(actual) == 0
}
