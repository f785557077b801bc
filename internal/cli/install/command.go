package install

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// failureMarker starts the reason that a registered command prints if the hook fails. It also
// distinguishes Sentinel's hooks from the user's.
const failureMarker = "SENTINEL blocked this: its hook"

// watchdogProgram is absolute because a project's settings can change PATH.
const watchdogProgram = "/usr/bin/timeout"

// buildCommand returns the shell command that runs the hook. Clients run the call unless a hook exits
// with 2 and prints a reason, so the command converts every other failure to that. It tests the
// binary's size first, because a shell runs an empty file successfully.
func (c client) buildCommand(binary string, hookFlags []string) string {
	words := slices.Concat([]string{binary, "hook", c.name}, hookFlags)
	if c.needsWatchdog && isPresent(watchdogProgram) {
		words = slices.Concat([]string{watchdogProgram, "-s", "KILL", fmt.Sprint(hookTimeoutSeconds)}, words)
	}
	for i, word := range words {
		words[i] = quoteWord(word)
	}
	reason := failureMarker + " is missing, crashed or timed out. The user can run sentinel install again, or sentinel uninstall."
	return fmt.Sprintf("test -s %s && %s || { test $? = 2 || echo %s >&2; exit 2; }", quoteWord(binary), strings.Join(words, " "), quoteWord(reason))
}

// quoteWord quotes word for a POSIX shell. It ends the quotation after each dollar sign, because
// clients substitute variables in the command's text without regard to quotes.
func quoteWord(word string) string {
	const plainCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	if word != "" && strings.Trim(word, plainCharacters) == "" {
		return word
	}
	return "'" + strings.NewReplacer("'", `'\''`, "$", "$''").Replace(word) + "'"
}

// parseBinary returns the binary's path in a command from [client.buildCommand], or "" if command has
// another form.
func parseBinary(command string) string {
	script, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		return ""
	}
	for node := range syntax.Preorder(script) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) == 3 && call.Args[0].Lit() == "test" {
			fields, _ := expand.Fields(nil, call.Args[2]) // an error yields no fields
			return strings.Join(fields, " ")
		}
	}
	return ""
}
