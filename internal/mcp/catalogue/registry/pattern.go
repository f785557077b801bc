package registry

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// The tokens of an ECMAScript regular expression with the u flag (ECMA-262, section 22.2.1).
var (
	quantifierToken      = lazyregexp.New(`^(?:[*+?]|\{(\d{1,9})(?:,(\d{0,9}))?\})\??`)
	groupOpeningToken    = lazyregexp.New(`^\((?:\?(?::|(<?[=!])|<([A-Za-z_$][\w$]*)>))?`)
	assertionToken       = lazyregexp.New(`^(?:[|^$]|\\[bB])`)
	backreferenceToken   = lazyregexp.New(`^\\(?:([1-9]\d*)|k<([\w$]+)>)`)
	classEscapeToken     = lazyregexp.New(`^\\(?:[dDsSwW]|[pP]\{([\w=]+)\})`)
	characterEscapeToken = lazyregexp.New(`^\\(?:x([[:xdigit:]]{2})|u([[:xdigit:]]{4})|u\{([[:xdigit:]]{1,6})\}|c([A-Za-z])|(0\d?|[fnrtv^$\\.*+?()[\]{}|/]))`)
)

const maxPatternBytes = 8 << 10

// isECMAScriptPattern reports whether new RegExp(pattern, "u") is guaranteed to succeed. It returns
// false for a few valid constructs, such as modifiers and rare Unicode properties.
func isECMAScriptPattern(pattern string) bool {
	if len(pattern) > maxPatternBytes {
		return false
	}
	parser := patternParser{rest: pattern}
	for parser.rest != "" {
		if !parser.parseTerm() {
			return false
		}
	}
	isUndefined := func(name string) bool { return !slices.Contains(parser.groupNames, name) }
	return len(parser.openGroups) == 0 && parser.maxBackreference <= len(parser.groupNames) && !slices.ContainsFunc(parser.referencedNames, isUndefined)
}

type patternParser struct {
	rest             string
	isQuantifiable   bool     // the previous term is an atom
	openGroups       []bool   // for each open group, whether it is quantifiable once closed
	groupNames       []string // the name of each capturing group; empty if unnamed
	referencedNames  []string
	maxBackreference int
}

// consumeToken matches token at the start of p.rest, advances p.rest past the match, and returns the
// submatches. It returns nil if token does not match.
func (p *patternParser) consumeToken(token *lazyregexp.Regexp) []string {
	match := token.FindStringSubmatch(p.rest)
	if match != nil {
		p.rest = p.rest[len(match[0]):]
	}
	return match
}

func (p *patternParser) consumePrefix(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *patternParser) parseTerm() (ok bool) {
	followsAtom := p.isQuantifiable
	p.isQuantifiable = false
	if match := p.consumeToken(quantifierToken); match != nil {
		minimum, _ := strconv.Atoi(match[1])
		maximum, _ := strconv.Atoi(match[2])
		return followsAtom && (match[2] == "" || minimum <= maximum)
	}
	if match := p.consumeToken(groupOpeningToken); match != nil {
		isLookaround, name := match[1] != "", match[2]
		isDuplicate := name != "" && slices.Contains(p.groupNames, name)
		p.openGroups = append(p.openGroups, !isLookaround)
		if name != "" || match[0] == "(" {
			p.groupNames = append(p.groupNames, name)
		}
		return !isDuplicate
	}
	if p.consumeToken(assertionToken) != nil {
		return true
	}
	if last := len(p.openGroups) - 1; last >= 0 && p.consumePrefix(")") {
		p.isQuantifiable, p.openGroups = p.openGroups[last], p.openGroups[:last]
		return true
	}
	p.isQuantifiable = true
	if match := p.consumeToken(backreferenceToken); match != nil {
		number, _ := strconv.Atoi(match[1]) // Atoi returns math.MaxInt on overflow
		p.maxBackreference = max(p.maxBackreference, number)
		if match[2] != "" {
			p.referencedNames = append(p.referencedNames, match[2])
		}
		return true
	}
	if p.consumePrefix("[") {
		return p.parseClass()
	}
	if strings.IndexByte(")]{}", p.rest[0]) >= 0 {
		return false
	}
	_, ok = p.parseCharacter()
	return ok
}

// parseClass parses a character class after its opening bracket.
func (p *patternParser) parseClass() bool {
	p.consumePrefix("^")
	for !p.consumePrefix("]") {
		low, ok := p.parseClassAtom()
		if ok && !strings.HasPrefix(p.rest, "-]") && p.consumePrefix("-") {
			high, isValid := p.parseClassAtom()
			ok = isValid && low != characterSet && low <= high
		}
		if !ok {
			return false
		}
	}
	return true
}

func (p *patternParser) parseClassAtom() (character rune, ok bool) {
	switch {
	case p.consumePrefix(`\-`):
		return '-', true
	case p.consumePrefix(`\b`):
		return '\b', true
	}
	return p.parseCharacter()
}

// characterSet is the result of parseCharacter for an escape such as \d, which cannot be a range
// endpoint.
const characterSet rune = -1

var controlEscapes = map[string]rune{"0": 0, "f": '\f', "n": '\n', "r": '\r', "t": '\t', "v": '\v'}

func (p *patternParser) parseCharacter() (character rune, ok bool) {
	if match := p.consumeToken(classEscapeToken); match != nil {
		return characterSet, match[1] == "" || isUnicodeProperty(match[1])
	}
	match := p.consumeToken(characterEscapeToken)
	if match == nil {
		character, size := utf8.DecodeRuneInString(p.rest)
		p.rest = p.rest[size:]
		return character, size > 0 && character != '\\'
	}
	hexDigits, controlLetter, escaped := match[1]+match[2]+match[3], match[4], match[5]
	if hexDigits != "" {
		// Two escaped surrogates form one code point, which this parser does not compute.
		codePoint, _ := strconv.ParseInt(hexDigits, 16, 32)
		return rune(codePoint), utf8.ValidRune(rune(codePoint))
	}
	if controlLetter != "" {
		return rune(controlLetter[0] % 32), true
	}
	if control, found := controlEscapes[escaped]; found {
		return control, true
	}
	return rune(escaped[0]), len(escaped) == 1
}

var binaryProperties = []string{
	"ASCII", "Alphabetic", "Any", "Emoji", "Emoji_Component", "Emoji_Presentation", "Extended_Pictographic",
	"ID_Continue", "ID_Start", "Lowercase", "Uppercase", "White_Space",
}

func isUnicodeProperty(property string) bool {
	if key, script, _ := strings.Cut(property, "="); key == "Script" || key == "sc" {
		return unicode.Scripts[script] != nil
	}
	return unicode.Categories[property] != nil || unicode.CategoryAliases[property] != "" || slices.Contains(binaryProperties, property)
}
