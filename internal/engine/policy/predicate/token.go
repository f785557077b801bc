package predicate

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

type tokenKind uint8

// Token kinds, in the order of tokenPattern's capture groups.
const (
	endToken tokenKind = iota
	numberToken
	nameToken
	stringToken
	symbolToken
)

type token struct {
	kind   tokenKind
	text   string
	column int
}

func (t token) String() string {
	if t.kind == endToken {
		return "the end"
	}
	return fmt.Sprintf("%q at column %d", t.text, t.column)
}

var tokenPattern = lazyregexp.New(`(?s)^(?:` +
	`(-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)|` +
	`([\pL_][\pL\pN_]*)|` +
	`("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|` +
	`([=!<>]=|[<>(){}\[\],.$@]))`)

// tokeniseSource splits source into tokens. The last token is always an endToken.
func tokeniseSource(source string) ([]token, error) {
	var tokens []token
	for rest := strings.TrimSpace(source); rest != ""; rest = strings.TrimSpace(rest) {
		column := len(strings.TrimSpace(source)) - len(rest) + 1
		groups := tokenPattern.FindStringSubmatch(rest)
		if groups == nil {
			return nil, newCharacterError(rest, column)
		}
		kind := numberToken
		for groups[kind] == "" {
			kind++
		}
		tokens = append(tokens, token{kind, groups[0], column})
		rest = rest[len(groups[0]):]
	}
	return append(tokens, token{}), nil
}

func newCharacterError(rest string, column int) error {
	r, _ := utf8.DecodeRuneInString(rest)
	hint := ""
	switch r {
	case '"', '\'':
		hint = "; close the quote"
	case '=':
		hint = "; write == to compare"
	case '&', '|', '!':
		hint = "; write and, or, not"
	case '“', '”', '‘', '’':
		hint = "; use straight quotes"
	}
	return fmt.Errorf("unexpected %q at column %d%s", r, column, hint)
}

// A backslash escapes only a quote or a backslash, so that "\d" needs no extra escaping.
var unescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`)

func (t token) unquoteText() string { return unescaper.Replace(t.text[1 : len(t.text)-1]) }
