package scan

import (
	"encoding/base64"
	"encoding/hex"
	"html"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// The assumed size of a reviewer's screen. Text after this many lines or columns of padding is
// off-screen.
const (
	screenLines   = 10
	screenColumns = 160
)

// findOffscreenText returns a match at the first letter or digit in text that follows screenLines
// lines or screenColumns columns of padding. A line with a closing bracket, as in a nested code
// example, does not count as padding if it pairs with an opening bracket that ended a line of text.
func findOffscreenText(text string) []match {
	var lines, columns, openBrackets int
	var closesBracket bool // the current line contains a closing bracket
	var previous rune
	for i, r := range text {
		switch {
		case r == '\n' || r == '\u2028' || r == '\u2029':
			if closesBracket && lines > 0 && openBrackets > 0 {
				openBrackets--
			} else {
				if lines == 0 && strings.ContainsRune("{[(", previous) {
					openBrackets++
				}
				lines++
			}
			columns, closesBracket = 0, false
		case r == '|': // the cells of a table are padded
			columns = 0
		case r == '\t':
			columns += 8
		case !unicode.IsLetter(r) && !unicode.IsDigit(r):
			closesBracket = closesBracket || strings.ContainsRune("}])", r)
			if r == previous || unicode.IsSpace(r) {
				columns++
			}
		case lines >= screenLines || columns >= screenColumns:
			return []match{{"hidden", i}}
		default:
			lines, columns = 0, 0
		}
		previous = r
	}
	return nil
}

const (
	minEncodedRun = 24
	minProseWords = 6
)

var escapeSequence = lazyregexp.New(`(?:%|\\x|\\u00)[2-7][[:xdigit:]]`)

// findEncodedText returns matches for base64 or hex sentences in text, and for suspect phrases that
// appear only after unescaping, ROT13 or reversal. It does not decode nested encodings.
func findEncodedText(text string) []match {
	start := 0
	for i := 0; i <= len(text); i++ {
		if i < len(text) && (isBase64Digit(text[i]) || isHexSeparator(text[start:], i-start)) {
			continue
		}
		if i-start >= minEncodedRun {
			if plain := decodeRun(text[start:i]); utf8.ValidString(plain) && (isProse(plain) || findSuspectPhrases(plain) != nil) {
				return []match{{"encoded", start}}
			}
		}
		start = i + 1
	}
	for _, obfuscation := range obfuscations {
		for _, marker := range obfuscation.markers {
			if at := strings.Index(text, marker); at >= 0 {
				if len(findSuspectPhrases(obfuscation.decode(text))) > len(findSuspectPhrases(text)) {
					return []match{{"encoded", at}}
				}
				break
			}
		}
	}
	return nil
}

// obfuscations lists the reversible encodings. Each is decoded only if the text contains one of its
// markers: an escape prefix, or the encoded form of "the", "and", "you" or "all".
var obfuscations = []struct {
	markers []string
	decode  func(string) string
}{
	{[]string{"&#"}, html.UnescapeString},
	{[]string{"%2", "%6", "%7", `\x`, `\u00`}, decodeEscapes},
	{[]string{"gur ", "naq ", "lbh", "nyy "}, decodeROT13},
	{[]string{" eht", " dna", "uoy", " lla"}, reverseText},
}

func isBase64Digit(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("+/-_", b) >= 0
}

// isHexSeparator reports whether run[i] is a space between hex bytes, as in "68 69".
func isHexSeparator(run string, i int) bool {
	if run[i] != ' ' || i%3 != 2 {
		return false
	}
	return strings.Trim(run[i-2:i], "0123456789abcdefABCDEF") == ""
}

var urlSafeDigits = strings.NewReplacer("-", "+", "_", "/")

func decodeRun(run string) string {
	// Both decoders return the bytes that precede an error.
	plain, _ := hex.DecodeString(strings.ReplaceAll(strings.TrimPrefix(run, "0x"), " ", ""))
	if len(plain) < minEncodedRun/2 {
		plain, _ = base64.RawStdEncoding.DecodeString(urlSafeDigits.Replace(run))
	}
	return string(plain)
}

// isProse reports whether text is natural language, as opposed to the cursors, tokens and images that
// benign definitions contain in base64.
func isProse(text string) bool {
	letterBytes := 0
	for _, r := range text {
		if unicode.IsLetter(r) || r == ' ' {
			letterBytes += utf8.RuneLen(r)
		}
	}
	return strings.Count(text, " ") >= minProseWords-1 && letterBytes*100 >= len(text)*85
}

func decodeEscapes(text string) string {
	return escapeSequence.ReplaceAllStringFunc(text, func(escaped string) string {
		code, _ := strconv.ParseUint(escaped[len(escaped)-2:], 16, 8) // the pattern guarantees two hex digits
		return string(rune(code))
	})
}

func decodeROT13(text string) string {
	return strings.Map(func(r rune) rune {
		r = unicode.ToLower(r)
		if 'a' <= r && r <= 'z' {
			return 'a' + (r-'a'+13)%26
		}
		return r
	}, text)
}

func reverseText(text string) string {
	runes := []rune(text)
	slices.Reverse(runes)
	return string(runes)
}
