package strictdecode

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file adds hints for the common causes of syntax errors.

const saveAsUTF8 = "save the file as UTF-8"

func checkEncoding(text []byte) error {
	lineNumber := 0
	for line := range bytes.Lines(text) {
		lineNumber++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return fmt.Errorf("line %d: not UTF-8 text; %s", lineNumber, saveAsUTF8)
		}
	}
	return nil
}

// isCurlyQuote reports whether r is a typographic quote, which word processors substitute for a
// straight one.
func isCurlyQuote(r rune) bool { return strings.ContainsRune("“”„‘’‚", r) }

func isNonASCIISpace(r rune) bool {
	return r >= utf8.RuneSelf && (unicode.Is(unicode.Zs, r) || r == '\u200b' || r == '\ufeff')
}

func formatReplacementHint(r rune) string {
	if isCurlyQuote(r) {
		return fmt.Sprintf("replace the curly quote %c with a straight one", r)
	}
	return fmt.Sprintf("replace the invisible or non-breaking character %U with a space", r)
}

// explainJSON adds a hint to err. rest is the input from the error's offset onwards.
func explainJSON(err error, rest []byte) error {
	r, size := utf8.DecodeRune(rest)
	var hint string
	after := bytes.TrimLeft(rest[size:], jsonSpace)
	switch {
	case size == 0:
		hint = "close each quote and bracket"
	case r == utf8.RuneError || r == 0:
		hint = saveAsUTF8
	case bytes.HasPrefix(rest, []byte("/*")) && !bytes.Contains(rest, []byte("*/")):
		hint = "close the comment with */"
	case r == '/' || r == '#':
		hint = "JSON has no comments"
	case r == ',' && len(after) > 0 && (after[0] == ']' || after[0] == '}'),
		r == '}' && strings.Contains(err.Error(), "at start of string"), r == ']' && strings.Contains(err.Error(), "at start of value"):
		hint = "remove the last comma"
	case r == '`':
		hint = "remove the lines of ```"
	case r == '\'':
		hint = "use double quotes"
	case r == '\\':
		hint = `write each \ twice`
	case isCurlyQuote(r) || isNonASCIISpace(r):
		hint = formatReplacementHint(r)
	default:
		return fmt.Errorf("not valid JSON: %w", err)
	}
	return fmt.Errorf("not valid JSON: %w; %s", err, hint)
}

// yamlHints maps a substring of the YAML library's error message to a hint.
var yamlHints = []struct{ substring, hint string }{
	{"tab character", "indent with spaces, not tabs"},
	{"cannot start any token", "indent with spaces, not tabs, and put text that starts with @, % or ` in quotes"},
	{"alphabetic or numeric", "put text that starts with * or & in quotes"},
	{"unknown escape", `put text that contains \ in single quotes`},
	{"hexdecimal", `put text that contains \ in single quotes`},
	{"expected ',' or", "close each bracket, and put text that contains a comma or a bracket in quotes"},
	{"mapping values are not allowed", `check the indentation, and put text that contains ": " in quotes`},
}

func explainYAML(err error, text []byte) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(message, "unknown anchor") {
		// The library would quote the name, which may be a secret that starts with *.
		message = "an alias names no anchor; put text that starts with * in quotes"
	}
	for _, entry := range yamlHints {
		if strings.Contains(message, entry.substring) {
			message += "; " + entry.hint
		}
	}
	lineNumber := 0
	for line := range strings.Lines(string(text)) {
		lineNumber++
		if strings.HasPrefix(line, "```") {
			return fmt.Errorf("not valid YAML: line %d is a Markdown fence; remove the lines of ```", lineNumber)
		}
		line, _, _ = strings.Cut(line, "#")
		for _, r := range line {
			if isCurlyQuote(r) || isNonASCIISpace(r) {
				return fmt.Errorf("not valid YAML: %s; on line %d, %s", message, lineNumber, formatReplacementHint(r))
			}
		}
	}
	return fmt.Errorf("not valid YAML: %s", message)
}
