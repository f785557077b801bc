package shell

import (
	"slices"
	"strings"
)

// optionSet lists the permitted options of a command. Each field has space-separated option names.
type optionSet struct {
	switches string // options that take no value
	valued   string // options that require a value
	// attached options take a value only after an equals sign.
	attached string
	// allowsCount permits a number as an option, as in head -20.
	allowsCount bool
}

type option struct{ name, value string }

type parsedArguments struct {
	options  []option
	operands []string
	// trailingWords are the options and values after the first operand. BSD programs read them as operands.
	trailingWords []string
}

func (p parsedArguments) hasOption(names ...string) bool {
	return slices.ContainsFunc(p.options, func(o option) bool { return slices.Contains(names, o.name) })
}

func isListed(names, name string) bool { return slices.Contains(strings.Fields(names), name) }

func isNumber(text string) bool {
	const maxDigits = 15
	return text != "" && len(text) <= maxDigits && strings.Trim(text, "0123456789") == ""
}

// parseArguments parses args as getopt_long does, without abbreviations. ok is false if args has an
// option that s lacks.
func (s optionSet) parseArguments(args []string) (parsed parsedArguments, ok bool) {
	for len(args) > 0 {
		word := args[0]
		if word == "--" {
			parsed.operands = append(parsed.operands, args[1:]...)
			break
		} else if word == "-" || !strings.HasPrefix(word, "-") {
			parsed.operands, args = append(parsed.operands, word), args[1:]
			continue
		}
		options, wordCount := s.parseOption(args)
		if wordCount == 0 {
			return parsed, false
		}
		if len(parsed.operands) > 0 {
			parsed.trailingWords = append(parsed.trailingWords, args[:wordCount]...)
		}
		parsed.options, args = append(parsed.options, options...), args[wordCount:]
	}
	return parsed, true
}

// parseOption parses the options in args[0], and returns how many words they use, or 0 if one is not
// permitted.
func (s optionSet) parseOption(args []string) (options []option, wordCount int) {
	word := args[0]
	if s.allowsCount && isNumber(word[1:]) {
		return nil, 1
	}
	name, value, hasValue := strings.Cut(word, "=")
	if !strings.HasPrefix(word, "--") {
		name, value = word[:2], word[2:]
		for isListed(s.switches, name) && value != "" {
			options = append(options, option{name: name})
			name, value = "-"+value[:1], value[1:]
		}
		hasValue = value != ""
	}
	switch {
	case isListed(s.attached, name), isListed(s.switches, name) && !hasValue, isListed(s.valued, name) && hasValue:
		return append(options, option{name, value}), 1
	case isListed(s.valued, name) && len(args) > 1:
		return append(options, option{name, args[1]}), 2
	}
	return nil, 0
}
