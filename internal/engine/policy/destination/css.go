package destination

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// scanCSS checks url(), @import and image-set() anywhere in source, which covers
// style elements, style attributes and SVG presentation attributes.
func (e *markupExtractor) scanCSS(source string) {
	source = decodeCSSEscapes(source)
	lower := lowerASCII(source)
	for rest := range iterateSuffixesAfter(lower, "url(") {
		e.scanCSSURL(source[len(source)-len(rest):])
	}
	checkAllStrings := strings.Contains(lower, "image-set(")
	for rest := range iterateSuffixesAfter(lower, "@import") {
		operand := strings.TrimLeft(source[len(source)-len(rest):], htmlWhitespace)
		checkAllStrings = checkAllStrings || strings.HasPrefix(operand, "/*")
		e.scanCSSString(operand)
	}
	if checkAllStrings { // comments, options and custom properties can precede the URL
		for i := range len(source) {
			e.scanCSSString(source[i:])
		}
	}
}

// scanCSSURL checks the url() argument at the start of source.
func (e *markupExtractor) scanCSSURL(source string) {
	source = strings.TrimLeft(source, htmlWhitespace)
	if !e.scanCSSString(source) {
		e.scanCSSToken(source, ")")
	}
}

// scanCSSString checks the string at the start of source, and reports whether there is one.
func (e *markupExtractor) scanCSSString(source string) bool {
	if source == "" || source[0] != '"' && source[0] != '\'' {
		return false
	}
	e.scanCSSToken(source[1:], source[:1])
	return true
}

// scanCSSToken checks source up to terminator. The end of a style attribute or element also ends a
// token, so an unterminated token extends into the following HTML.
func (e *markupExtractor) scanCSSToken(source, terminator string) {
	token, _, _ := strings.Cut(source, terminator)
	e.reportURL(token, candidate)
}

// decodeCSSEscapes decodes the escapes of CSS Syntax Level 3. An escaped quote or
// closing parenthesis is percent-encoded, so that it does not end a token.
func decodeCSSEscapes(source string) string {
	const maxHexDigits = 6
	if !strings.Contains(source, `\`) {
		return source
	}
	source = newlineNormalizer.Replace(source)
	var decoded strings.Builder
	for {
		literal, rest, _ := strings.Cut(source, `\`)
		decoded.WriteString(literal)
		if rest == "" {
			return decoded.String()
		}
		r, size := utf8.DecodeRuneInString(rest)
		if digits := getLeadingDigits(rest[:min(len(rest), maxHexDigits)], hexDigits); digits != "" {
			codePoint, _ := strconv.ParseInt(digits, 16, 32) // six hex digits always fit
			r, size = rune(codePoint), len(digits)
			if size < len(rest) && strings.IndexByte(htmlWhitespace, rest[size]) >= 0 {
				size++
			}
		} else if r == '\f' {
			r = '\n' // CSS preprocessing makes a form feed a newline
		}
		switch r {
		case '"', '\'', ')':
			fmt.Fprintf(&decoded, "%%%X", r)
		case '\n', '\r': // a line continuation, or a character that URL parsers remove
		default:
			decoded.WriteRune(r)
		}
		source = rest[size:]
	}
}

// checkSVGStyles reports a style element that has child nodes. In SVG, its style
// sheet is the concatenation of its text nodes, so a comment can split any token.
func (e *markupExtractor) checkSVGStyles(document string) {
	_, svg, _ := strings.Cut(lowerASCII(document), "<svg")
	for rest := range iterateSuffixesAfter(svg, "<style") {
		content, _, _ := strings.Cut(rest, "</style")
		e.chargeWork(len(content))
		attributes, sheet, _ := strings.Cut(content, ">")
		sheet = strings.TrimSpace(sheet)
		if inner, isCDATA := strings.CutPrefix(sheet, "<![cdata["); isCDATA && strings.HasSuffix(inner, "]]>") {
			sheet = strings.TrimSuffix(inner, "]]>")
		}
		if strings.Contains(sheet, "<") || !simpleAttributes.MatchString(attributes) || attributes == content {
			e.reportUnsafe("<svg><style>")
		}
	}
}

// simpleAttributes matches attributes that leave no quote open, so that the next > ends the tag.
var simpleAttributes = lazyregexp.New(`^(\s+[\w:-]+(=("[^"]*"|'[^']*'|[\w/-]+))?)*\s*/?$`)

// iterateSuffixesAfter yields the rest of text after each occurrence of marker.
func iterateSuffixesAfter(text, marker string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for {
			_, rest, found := strings.Cut(text, marker)
			if !found || !yield(rest) {
				return
			}
			text = rest
		}
	}
}
