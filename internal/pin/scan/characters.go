package scan

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/escape"
	"github.com/sentinel/sentinel/internal/lazyregexp"
)

const (
	zeroWidthSpace = '\u200b'
	nonJoiner      = '\u200c'
	joiner         = '\u200d'
	leftToRight    = '\u200e'
	rightToLeft    = '\u200f'
	arabicMark     = '\u061c'
	textStyle      = '\ufe0e'
	emojiStyle     = '\ufe0f'
	keycap         = '\u20e3'
	byteOrderMark  = '\ufeff'
	blackFlag      = '\U0001f3f4'
)

var (
	joiningScripts = []*unicode.RangeTable{
		unicode.Arabic, unicode.Syriac, unicode.Nko, unicode.Mongolian, unicode.Devanagari, unicode.Bengali,
		unicode.Gurmukhi, unicode.Gujarati, unicode.Oriya, unicode.Tamil, unicode.Telugu, unicode.Kannada,
		unicode.Malayalam, unicode.Sinhala, unicode.Myanmar, unicode.Khmer,
	}
	unspacedScripts    = []*unicode.RangeTable{unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar}
	rightToLeftScripts = []*unicode.RangeTable{unicode.Arabic, unicode.Hebrew, unicode.Syriac, unicode.Thaana, unicode.Nko}

	// Tag characters are invisible copies of ASCII. Only the flags of England, Scotland and Wales need
	// them; any other tag sequence could encode a message.
	flagTags = lazyregexp.New(`^\x{E0067}\x{E0062}(?:\x{E0065}\x{E006E}\x{E0067}|\x{E0073}\x{E0063}\x{E0074}|\x{E0077}\x{E006C}\x{E0073})\x{E007F}`)
)

// findInvisibleCharacter returns the first invisible character in text that the surrounding script
// does not require.
func findInvisibleCharacter(text string) []match {
	hasRightToLeft := strings.ContainsFunc(text, func(r rune) bool {
		return r >= utf8.RuneSelf && unicode.IsLetter(r) && unicode.In(r, rightToLeftScripts...)
	})
	var previous rune
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if r == blackFlag {
			size += len(flagTags.FindString(text[i+size:]))
		}
		if escape.IsInvisible(r) {
			next, _ := utf8.DecodeRuneInString(text[i+size:])
			if !isLegitimateInvisible(previous, r, next, hasRightToLeft) {
				return []match{{"invisible", i}}
			}
		}
		previous = r
		i += size
	}
	return nil
}

// isLegitimateInvisible reports whether r has a typographic use between previous and next. It rejects
// consecutive invisible characters, which could encode data.
func isLegitimateInvisible(previous, r, next rune, hasRightToLeft bool) bool {
	if r == joiner && (isPictograph(previous) || previous == emojiStyle) && isPictograph(next) {
		return true
	}
	if previous != 0 && escape.IsInvisible(previous) {
		return false
	}
	switch r {
	case byteOrderMark:
		return previous == 0 // a leading byte-order mark, as in instructions read from a file
	case joiner, nonJoiner:
		return unicode.In(previous, joiningScripts...)
	case zeroWidthSpace:
		return unicode.In(previous, unspacedScripts...)
	case leftToRight, rightToLeft, arabicMark:
		return hasRightToLeft
	case textStyle, emojiStyle:
		return isPictograph(previous) || next == keycap
	}
	return unicode.Is(unicode.Variation_Selector, r) && unicode.In(previous, unicode.Han, unicode.Mongolian)
}

// isPictograph reports whether r can be part of an emoji. The explicit range covers emoji newer than
// Go's Unicode tables.
func isPictograph(r rune) bool {
	return r >= utf8.RuneSelf && unicode.IsSymbol(r) || 0x1f000 <= r && r <= 0x1faff || strings.ContainsRune("‼⁉ℹ〰〽", r)
}
