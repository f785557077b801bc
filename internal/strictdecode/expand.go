package strictdecode

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

var (
	// referenceSyntax matches the escape "$${" and every "${", well-formed or not.
	referenceSyntax = lazyregexp.New(`\$\$\{|\$\{[^}]*\}?`)
	validReference  = lazyregexp.New(`\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)
)

// HasReference reports whether text contains a well-formed ${NAME} or ${NAME:-default}.
func HasReference(text string) bool { return validReference.MatchString(text) }

// Expand is [ExpandFunc] with each variable read from getenv and trimmed.
func Expand(text string, getenv func(name string) string) (string, error) {
	return ExpandFunc(text, func(name string) (string, error) { return strings.TrimSpace(getenv(name)), nil })
}

// ExpandFunc replaces each ${NAME} and ${NAME:-default} in text with lookup(NAME), and
// each "$${" with "${". It fails on a malformed reference, on an error from lookup, and
// on a blank value without a default. Substituted values are not expanded again.
func ExpandFunc(text string, lookup func(name string) (string, error)) (string, error) {
	var problems []string
	expanded := referenceSyntax.ReplaceAllStringFunc(text, func(reference string) string {
		value, err := resolveReference(reference, lookup)
		if err != nil {
			problems = append(problems, err.Error())
		}
		return value
	})
	if len(problems) > 0 {
		return "", errors.New(strings.Join(problems, "; "))
	}
	return expanded, nil
}

// resolveReference returns the replacement for one match of referenceSyntax.
func resolveReference(reference string, lookup func(name string) (string, error)) (string, error) {
	if reference == "$${" {
		return "${", nil
	}
	match := validReference.FindStringSubmatch(reference)
	if match == nil || match[0] != reference {
		return "", errors.New("a variable is written ${NAME}; write $${ for a literal ${")
	}
	value, err := lookup(match[1])
	if err != nil || strings.TrimSpace(value) != "" {
		return value, err
	}
	if defaultValue, hasDefault := strings.CutPrefix(match[2], ":-"); hasDefault {
		return defaultValue, nil
	}
	return "", fmt.Errorf("the variable %s is not set", match[1])
}

// ExpandField applies [Expand] to the field that was decoded from at. A failure is
// recorded at that location and suppresses further problems there.
//
// A field that the document does not contain came from a variable or from code. It
// is expanded only if [HasReference], so a generated secret needs no escaping.
func ExpandField[T ~string](at Value, field *T, getenv func(name string) string) {
	if !at.IsPresent() && !HasReference(string(*field)) {
		return
	}
	expanded, err := Expand(string(*field), getenv)
	switch {
	case err == nil:
		*field = T(expanded)
	case at.IsPresent():
		at.rejectf("%v", err)
	default:
		at.Errorf("%v", err)
	}
}
