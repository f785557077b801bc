package destination

import (
	"strings"

	"golang.org/x/net/html"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

const (
	htmlWhitespace = " \t\n\f\r"
	// maxSrcdocDepth limits the nesting of documents in srcdoc attributes.
	maxSrcdocDepth = 3
)

// An attributeSyntax specifies how an attribute's value contains URLs.
type attributeSyntax int

const (
	noURL attributeSyntax = iota
	singleURL
	spaceSeparatedURLs // with optional commas and descriptors, as in srcset
	animationValues    // SVG animation, which can set href
	refreshDirective
	nestedDocument
)

// lookupAttributeSyntax returns the syntax of the attribute name, which must be lower-case and have no
// prefix such as xlink:.
func lookupAttributeSyntax(name string) attributeSyntax {
	switch name {
	case "href", "src", "action", "formaction", "poster", "background", "data", "cite", "longdesc",
		"lowsrc", "dynsrc", "manifest", "codebase", "base":
		return singleURL
	case "srcset", "imagesrcset", "ping", "attributionsrc", "archive":
		return spaceSeparatedURLs
	case "to", "from", "by", "values":
		return animationValues
	case "content":
		return refreshDirective
	case "srcdoc":
		return nestedDocument
	}
	return noURL
}

var (
	refreshPrefix = lazyregexp.New(`(?i)^[\s\pZ\d.]*[\s\pZ;,][\s\pZ]*(url[\s\pZ]*=[\s\pZ]*)?`)
	// jsxHandler matches an unquoted JSX expression as HTML tokenizes it: an identifier
	// in braces, or a fragment that is a syntax error. Neither runs any code.
	jsxHandler = lazyregexp.New(`^\{([\w.]*\}|[^}]*)$`)
)

// indexTag returns the index of the first < that is followed by a letter, or -1.
func indexTag(text string) int {
	for i := 0; ; i++ {
		distance := strings.IndexByte(text[i:], '<')
		if distance < 0 || i+distance+1 == len(text) {
			return -1
		}
		i += distance
		if isLetter(rune(text[i+1])) {
			return i
		}
	}
}

// scanHTMLCandidates checks every name=value and CSS URL after the first tag in document. How a
// browser tokenizes them depends on the surrounding page, on scripting and on sanitizers, so the scan
// includes comments, raw text and quoted text.
func (e *markupExtractor) scanHTMLCandidates(document string, depth int) {
	start := indexTag(document)
	if start < 0 {
		return
	}
	if depth > maxSrcdocDepth {
		e.abortAsTooComplex()
	}
	document = document[start:]
	e.chargeWork(4 * len(document))
	for i := range len(document) {
		if document[i] != '=' {
			continue
		}
		before := strings.TrimRight(document[:i], htmlWhitespace)
		syntax := lookupAttributeSyntax(lowerASCII(before[len(strings.TrimRightFunc(before, isAlnum)):]))
		if syntax != noURL && !isCommentAssignment(document[i+1:]) {
			e.scanAttributeValue(syntax, strings.TrimLeft(document[i+1:], htmlWhitespace), depth)
		}
	}
	e.scanCSS(document)
	if decoded := decodeCharacterReferences(document); decoded != document {
		e.scanCSS(decoded)
	}
	e.checkSVGStyles(document)
}

// isCommentAssignment reports whether source, the text after an =, is code that assigns a comment
// string, as in data = "// note". The string must contain no userinfo or domain name.
func isCommentAssignment(source string) bool {
	comment, found := strings.CutPrefix(source, ` "// `)
	if !found {
		return false
	}
	comment = getPrefixBefore(comment, `"/\`)
	return isASCII(comment) && !strings.ContainsAny(comment, "@.%&")
}

// scanAttributeValue checks the quoted or unquoted value at the start of source.
func (e *markupExtractor) scanAttributeValue(syntax attributeSyntax, source string, depth int) {
	var value string
	isTerminated := true
	if strings.HasPrefix(source, `"`) || strings.HasPrefix(source, "'") {
		value, _, isTerminated = strings.Cut(source[1:], source[:1])
	} else {
		value = getPrefixBefore(source, htmlWhitespace+">")
	}
	e.chargeWork(4 * len(value))
	value = decodeCharacterReferences(value)
	if !isTerminated {
		// The page that embeds the text supplies the rest of the value. Append a backslash as a placeholder,
		// since a URL with a backslash is never trusted.
		value += `\…`
	}
	switch syntax {
	case singleURL:
		e.reportURL(value, candidate)
	case spaceSeparatedURLs:
		e.scanURLList(value)
	case animationValues:
		e.reportURL(value, candidate)
		for item := range strings.SplitSeq(value, ";") {
			e.reportURL(item, candidate)
		}
	case refreshDirective:
		if prefix := refreshPrefix.FindString(value); prefix != "" {
			e.reportURL(strings.Trim(value[len(prefix):], htmlWhitespace+`"'`), candidate)
		}
	case nestedDocument:
		e.scanHTMLCandidates(value, depth+1)
		e.parseHTML(value)
	}
}

// scanURLList checks each field of list. A comma is either part of a URL or the
// separator after a descriptor, so the text after each comma is checked too.
func (e *markupExtractor) scanURLList(list string) {
	for field := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(htmlWhitespace, r) }) {
		for field = strings.TrimRight(field, ","); field != ""; _, field, _ = strings.Cut(field, ",") {
			e.reportURL(field, candidate)
		}
	}
}

// parseHTML checks the elements of document for URLs, scripts and base URLs.
func (e *markupExtractor) parseHTML(document string) {
	if indexTag(document) < 0 {
		return
	}
	tokenizer := html.NewTokenizer(strings.NewReader(document))
	inScript := false
	for {
		switch tokenizer.Next() {
		case html.ErrorToken:
			return
		case html.EndTagToken:
			if name, _ := tokenizer.TagName(); inScript && string(name) == "script" {
				e.reportUnsafe("<script>")
			}
		case html.StartTagToken, html.SelfClosingTagToken:
			name, hasAttribute := tokenizer.TagName()
			element := string(name)
			// In SVG and MathML, elements such as title and style contain tags.
			tokenizer.NextIsNotRawText()
			hasSource := false
			for hasAttribute {
				var key, value []byte
				key, value, hasAttribute = tokenizer.TagAttr()
				hasSource = hasSource || string(key) == "src"
				e.checkAttribute(element, string(key), string(value))
			}
			inScript = inScript || element == "script" && !hasSource
		}
	}
}

func (e *markupExtractor) checkAttribute(element, name, value string) {
	switch {
	case value == "":
	case element == "base" && name == "href":
		e.reportUnsafe("<base href=" + value + ">") // it redirects every relative URL in the page
	case strings.HasPrefix(name, "on") && strings.ContainsAny(value, "(=`") && !jsxHandler.MatchString(value):
		e.reportUnsafe(name + "=" + value)
	case name == "href", name == "src", name == "xlink:href", name == "formaction", name == "poster", name == "background",
		element == "form" && name == "action", element == "object" && name == "data":
		e.reportURL(value, parsed)
	}
}
