package shell

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// maxCommandBytes limits the commands that are parsed, and so the parser's recursion.
const maxCommandBytes = 8 << 10

// parseStatements parses command. ok is false if it has a comment, or a control character other than a
// tab or newline, since shells disagree on those.
func parseStatements(command string) (statements []*syntax.Stmt, ok bool) {
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
	if len(command) > maxCommandBytes || !utf8.ValidString(command) || strings.ContainsFunc(command, isControl) || strings.Contains(command, "\\\n") {
		return nil, false
	}
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(command), "")
	if err != nil {
		return nil, false
	}
	ok = len(file.Stmts) > 0
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Comment:
			ok = false
		case *syntax.Stmt:
			ok = ok && !node.Background && !node.Coprocess && !node.Negated
		}
		return ok
	})
	return file.Stmts, ok
}

// readArguments returns the words of command, if it is a simple command with no assignment or expansion.
func readArguments(command syntax.Command) (argv []string, ok bool) {
	call, isCall := command.(*syntax.CallExpr)
	if !isCall || len(call.Assigns) > 0 {
		return nil, false
	}
	for _, word := range call.Args {
		text, isLiteral := readLiteral(word)
		if !isLiteral {
			return nil, false
		}
		argv = append(argv, text)
	}
	return argv, len(argv) > 0
}

// readLiteral returns the text of word without its quotes. ok is false if a shell may expand it.
func readLiteral(word *syntax.Word) (text string, ok bool) {
	var builder strings.Builder
	for _, part := range word.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text, ok = part.Value, isInertUnquoted(part.Value)
		case *syntax.SglQuoted:
			text, ok = part.Value, !part.Dollar
		case *syntax.DblQuoted:
			text, ok = readDoubleQuoted(part)
		default:
			ok = false
		}
		if !ok {
			return "", false
		}
		builder.WriteString(text)
	}
	return builder.String(), true
}

// isInertUnquoted reports whether text has no glob, brace, escape or tilde expansion, and no =command
// expansion of zsh.
func isInertUnquoted(text string) bool {
	isSpecial := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-./,:=@%+~", r)
	}
	return !strings.ContainsFunc(text, isSpecial) && !strings.HasPrefix(text, "~") && !strings.HasPrefix(text, "=") &&
		!containsAny(text, "=~", ":~", "==", ":=")
}

func readDoubleQuoted(quoted *syntax.DblQuoted) (text string, ok bool) {
	for _, part := range quoted.Parts {
		literal, isLiteral := part.(*syntax.Lit)
		if !isLiteral {
			return "", false
		}
		text += literal.Value
	}
	// A dollar sign at the end, as in a regular expression, starts no expansion.
	return text, !quoted.Dollar && !containsAny(strings.TrimSuffix(text, "$"), "$", "`", `\\`, `\"`, `\!`) && !strings.HasSuffix(text, `\$`)
}

func containsAny(text string, substrings ...string) bool {
	for _, substring := range substrings {
		if strings.Contains(text, substring) {
			return true
		}
	}
	return false
}

// isStandardDescriptor reports whether descriptor, which may be nil, is absent, 1 or 2.
func isStandardDescriptor(descriptor *syntax.Lit) bool {
	return descriptor == nil || descriptor.Value == "1" || descriptor.Value == "2"
}
